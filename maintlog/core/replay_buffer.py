"""The replay buffer of off-policy learners, held on the device."""

import dataclasses
import itertools
import math

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree


@dataclasses.dataclass(frozen=True)
class ReplayBuffer:
    """Pure functions on a ring of items, such as steps or episodes. The caller counts its writes.

    Attributes:
        capacity: How many of the latest items are kept.
        per_environment: Whether items have a leading axis of environments that step together, each
            of which gets a ring of its own. The ring's axis then comes second.
    """

    capacity: int
    per_environment: bool = False

    @property
    def _axis(self) -> int:
        return int(self.per_environment)

    def empty(self, item: PyTree) -> PyTree:
        """A ring of zeros, for items with the shapes and types of `item`."""

        def zeros(leaf: Array) -> Array:
            shape = (*leaf.shape[: self._axis], self.capacity, *leaf.shape[self._axis :])
            return jnp.zeros(shape, leaf.dtype)

        return jax.tree.map(zeros, item)

    def add(self, ring: PyTree, item: PyTree, written: Array) -> PyTree:
        """The ring with `item` stored after the `written` items before it."""
        slot = written % self.capacity

        def store(column: Array, leaf: Array) -> Array:
            return jax.lax.dynamic_update_index_in_dim(column, leaf, slot, self._axis)

        return jax.tree.map(store, ring, item)

    def sample(
        self, ring: PyTree, keys: Array, written: Array, count: int = 1, length: int = 1
    ) -> PyTree:
        """Sequences of consecutive items, drawn uniformly.

        Args:
            ring: From `empty` and `add`.
            keys: `[K]`. With `per_environment`, each draws from the ring of one environment.
            written: How many items have been added.
            count: The sequences that each key draws.
            length: The items in a sequence.

        Returns:
            Items with the leading axes `[K * count, length]`.
        """
        held = jnp.minimum(written, self.capacity)
        oldest = written - held
        possible_starts = jnp.maximum(held - length + 1, 1).astype(jnp.uint32)
        draws = jax.vmap(lambda key: jax.random.bits(key, (count,), jnp.uint32))(keys)
        starts = oldest + (draws % possible_starts).astype(jnp.int32)
        slots = (starts[..., None] + jnp.arange(length)) % self.capacity

        def gather(column: Array) -> Array:
            ring_axis = 0 if self.per_environment else None
            items = jax.vmap(lambda items, at: items[at], (ring_axis, 0))(column, slots)
            return jax.lax.collapse(items, 0, 2)

        return jax.tree.map(gather, ring)


def pack(steps: PyTree) -> Array:
    """`int32[B, words]`, from a tree of `[B, ...]` arrays with types of at most 32 bits.

    Storing a packed step is one write and fetching it one read, however many arrays it has.
    """
    rows = [_to_words(leaf).reshape(len(leaf), -1) for leaf in jax.tree.leaves(steps)]
    return jnp.concatenate(rows, axis=1)


def unpack(words: Array, like: PyTree) -> PyTree:
    """The inverse of `pack(like)`, for `words` with any leading axes."""
    leaves, structure = jax.tree.flatten(like)
    sizes = [math.prod(leaf.shape[1:]) for leaf in leaves]
    parts = jnp.split(words, list(itertools.accumulate(sizes[:-1])), axis=-1)
    arrays = [
        _from_words(part, leaf.dtype).reshape(*words.shape[:-1], *leaf.shape[1:])
        for part, leaf in zip(parts, leaves, strict=True)
    ]
    return jax.tree.unflatten(structure, arrays)


def _to_words(leaf: Array) -> Array:
    if jnp.issubdtype(leaf.dtype, jnp.floating):
        return leaf.astype(jnp.float32).view(jnp.int32)
    return leaf.astype(jnp.int32)


def _from_words(words: Array, dtype: jnp.dtype) -> Array:
    if jnp.issubdtype(dtype, jnp.floating):
        words = words.view(jnp.float32)
    return words.astype(dtype)
