"""Random keys. Every key is folded from a number, so no result depends on how work is split.

Keys draw the same numbers as JAX's default generator, Threefry-2x32. On a CPU, JAX compiles that
as a loop over memory, which would take most of a simulation's time; written out, it fuses and
vectorises. (JAX's Philox does not compile under `shard_map` in jax 0.10.)
"""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.random import define_prng_impl

from maintlog.core.errors import check_seed

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_FEW = 8


def seed_key(seed: int) -> Array:
    """The root of all keys."""
    check_seed(seed)
    return jax.random.key(seed, impl=_THREEFRY)


def fold_rows(key: Array, numbers: Array) -> Array:
    """One key for each of `numbers`."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)


def fold_each(keys: Array, number: int | Array) -> Array:
    """Folds one number into each of `keys`."""
    return jax.vmap(jax.random.fold_in, (0, None))(keys, number)


def scramble(words: Array) -> Array:
    """Random-looking `uint32`s from consecutive ones, far more cheaply than from keys."""
    for factor in (0x7FEB352D, 0x2C1B3C6D):
        words = (words ^ (words >> 15)) * factor
    return words


@jax.jit
def _hash(key: Array, counter: Array) -> tuple[Array, Array]:
    words = (key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA)
    left, right = words[0], words[1] + counter.astype(jnp.uint32)
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            left += right
            right = left ^ ((right << bits) | (right >> (32 - bits)))
        left, right = left + words[group % 3], right + words[(group + 1) % 3] + group
    return left, right


def _apart(hashed: Array) -> Array:
    """After jax 0.10, LLVM can take hours over a hash that is fused into a vectorised loop."""
    return hashed if jax.__version_info__ < (0, 11) else jax.lax.optimization_barrier(hashed)


def _counters(shape: tuple[int, ...]) -> Array:
    return jnp.arange(math.prod(shape)).reshape(shape)


def _fold_in(key: Array, number: int | Array) -> Array:
    return _apart(jnp.stack(_hash(key, number), axis=-1))


def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    def draw(counters: Array) -> Array:
        left, right = (half.astype(f"uint{width}") for half in _hash(key, counters))
        return (left << 32) | right if width == 64 else left ^ right

    size = math.prod(shape)
    if 1 < size <= _FEW:
        # Under vmap each of these is vectorised across the batch, and XLA stores the stack
        # where it would otherwise hash again in every operation that reads it.
        return jnp.stack([draw(jnp.int32(counter)) for counter in range(size)]).reshape(shape)
    return draw(_counters(shape))


_THREEFRY = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jnp.array([0, seed], jnp.uint32),
    split=lambda key, shape: _fold_in(key, _counters(shape)),
    random_bits=lambda key, width, shape: _apart(_bits(key, width, shape)),
    fold_in=_fold_in,
    name="unrolled_threefry",
    tag="ufry",
)
