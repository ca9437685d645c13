"""A replay memory of environments that step together, held on the device.

Each step is packed into one row of 32-bit words, so that storing it is one write and fetching it
one read, however many arrays it has.
"""

import dataclasses
import itertools
import math

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree


@dataclasses.dataclass(frozen=True)
class Replay:
    """Functions on a ring, `[environments, capacity, words]`. The caller counts what it writes.

    Attributes:
        step: A tree of `[environments, ...]` shapes, with types of at most 32 bits.
        capacity: The latest steps kept of each environment.
    """

    step: PyTree
    capacity: int

    def empty(self) -> Array:
        return jnp.zeros(
            (jax.tree.leaves(self.step)[0].shape[0], self.capacity, sum(self._sizes())), jnp.int32
        )

    def add(self, ring: Array, step: PyTree, written: Array) -> Array:
        """Stores `step` after the `written` steps before it."""
        words = jnp.concatenate(
            [_to_words(leaf).reshape(len(ring), -1) for leaf in jax.tree.leaves(step)], axis=1
        )
        return jax.lax.dynamic_update_index_in_dim(ring, words, written % self.capacity, 1)

    def sample(self, ring: Array, keys: Array, written: Array, count: int, length: int) -> PyTree:
        """Runs of consecutive steps, drawn uniformly: `[environments * count, length, ...]`."""
        held = jnp.minimum(written, self.capacity)
        choices = jnp.maximum(held - length + 1, 1).astype(jnp.uint32)
        draws = jax.vmap(lambda key: jax.random.bits(key, (count,), jnp.uint32))(keys)
        starts = written - held + (draws % choices).astype(jnp.int32)
        slots = (starts[..., None] + jnp.arange(length)) % self.capacity
        words = jax.lax.collapse(jax.vmap(lambda one, at: one[at])(ring, slots), 0, 2)
        parts = jnp.split(words, list(itertools.accumulate(self._sizes()[:-1])), axis=-1)
        leaves, structure = jax.tree.flatten(self.step)
        return jax.tree.unflatten(
            structure,
            (
                _from_words(part, leaf.dtype).reshape(-1, length, *leaf.shape[1:])
                for part, leaf in zip(parts, leaves, strict=True)
            ),
        )

    def _sizes(self) -> list[int]:
        return [math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(self.step)]


def _to_words(leaf: Array) -> Array:
    return (
        leaf.astype(jnp.float32).view(jnp.int32)
        if jnp.issubdtype(leaf.dtype, jnp.floating)
        else leaf.astype(jnp.int32)
    )


def _from_words(words: Array, dtype: jnp.dtype) -> Array:
    return (words.view(jnp.float32) if jnp.issubdtype(dtype, jnp.floating) else words).astype(dtype)
