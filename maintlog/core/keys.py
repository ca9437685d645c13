"""Random keys. Every key is folded from a number, so no result depends on how work is split.

Environments, policies, modules and learners are handed ordinary JAX keys, of Threefry-2x32. On a
CPU, JAX compiles that hash as a loop over memory, which would take most of a simulation's time.
`unrolled` gives a key that draws the same numbers by the hash written out, which fuses and
vectorises. (JAX's Philox does not compile under `shard_map` in jax 0.10.)
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.random import define_prng_impl

from maintlog.core.errors import check_seed
from maintlog.core.xla.backend import on_cpu

_ORDINARY = "threefry2x32"
_KEY_SHAPE = (2,)
# The constants of Threefry-2x32 with 20 rounds (Salmon et al., 2011).
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA
_KEY_INJECTIONS = 5
_MOST_STACKED_DRAWS = 8


def seed_key(seed: int) -> Array:
    """The root of all keys.

    Args:
        seed: From 0 to 2**31 - 1.

    Returns:
        An ordinary key.
    """
    check_seed(seed)
    return jax.random.key(seed, impl=_ORDINARY)


def unrolled(key: Array) -> Array:
    """The same key, in a form that draws several times as fast on a CPU.

    Keys that are split or folded from it are unrolled too. It serves all of `jax.random` but
    `poisson`, and cannot be saved in a checkpoint. On an accelerator it is the ordinary key.

    Args:
        key: An array of keys. Those of another generator than Threefry are left as they are.

    Returns:
        Keys of the same shape, which draw the same numbers.
    """
    return _with_impl(key, _UNROLLED if on_cpu() else _ORDINARY)


def ordinary(key: Array) -> Array:
    """The inverse of `unrolled`, for keys on their way to a user's code."""
    return _with_impl(key, _ORDINARY)


def is_key(leaf: object) -> bool:
    """Whether `leaf` is an array of typed keys, or the shape of one."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def fold_rows(key: Array, numbers: Array) -> Array:
    """`[N]` unrolled keys, one for each of `[N]` `numbers`."""
    return jax.vmap(jax.random.fold_in, (None, 0))(unrolled(key), numbers)


def fold_each(keys: Array, number: int | Array) -> Array:
    """`[N]` unrolled keys, from folding one number into each of `[N]` `keys`."""
    return jax.vmap(jax.random.fold_in, (0, None))(unrolled(keys), number)


def scramble(words: Array) -> Array:
    """Random-looking `uint32`s from consecutive ones, far more cheaply than from keys."""
    for factor in (0x7FEB352D, 0x2C1B3C6D):
        words = (words ^ (words >> 15)) * factor
    return words


def _with_impl(key: Array, impl: Any) -> Array:
    words = jax.random.key_data(key)
    return jax.random.wrap_key_data(words, impl=impl) if words.shape[-1:] == _KEY_SHAPE else key


@jax.jit
def _threefry(key: Array, counter: Array) -> tuple[Array, Array]:
    schedule = (key[0], key[1], key[0] ^ key[1] ^ _PARITY)
    left = schedule[0]
    right = schedule[1] + counter.astype(jnp.uint32)
    for injection in range(1, _KEY_INJECTIONS + 1):
        for bits in _ROTATIONS[(injection - 1) % 2]:
            left += right
            right = left ^ ((right << bits) | (right >> (32 - bits)))
        left = left + schedule[injection % 3]
        right = right + schedule[(injection + 1) % 3] + injection
    return left, right


def _unfused(hashed: Array) -> Array:
    """After jax 0.10, LLVM can take hours over a hash that is fused into a vectorised loop."""
    return hashed if jax.__version_info__ < (0, 11) else jax.lax.optimization_barrier(hashed)


def _counters(shape: tuple[int, ...]) -> Array:
    return jnp.arange(math.prod(shape)).reshape(shape)


def _fold_in(key: Array, number: int | Array) -> Array:
    return _unfused(jnp.stack(_threefry(key, number), axis=-1))


def _random_bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    def draw(counters: Array) -> Array:
        left, right = (half.astype(f"uint{width}") for half in _threefry(key, counters))
        return (left << 32) | right if width == 64 else left ^ right

    size = math.prod(shape)
    if 1 < size <= _MOST_STACKED_DRAWS:
        # Under vmap each of these is vectorised across the batch, and XLA stores the stack
        # where it would otherwise hash again in every operation that reads it.
        return jnp.stack([draw(jnp.int32(counter)) for counter in range(size)]).reshape(shape)
    return draw(_counters(shape))


_UNROLLED = define_prng_impl(
    key_shape=_KEY_SHAPE,
    seed=lambda seed: jnp.array([0, seed], jnp.uint32),
    split=lambda key, shape: _fold_in(key, _counters(shape)),
    random_bits=lambda key, width, shape: _unfused(_random_bits(key, width, shape)),
    fold_in=_fold_in,
    name="unrolled_threefry",
    tag="ufry",
)
