"""The one shape that heuristics, tables and networks share."""

import dataclasses
from collections.abc import Callable
from typing import TypeAlias

from jax import Array

from maintlog.core.environment import Level, PyTree

Prepare: TypeAlias = Callable[[PyTree, PyTree], PyTree]
"""`(weights, params) -> context`"""
Start: TypeAlias = Callable[[PyTree, PyTree, PyTree], PyTree]
"""`(weights, context, observation) -> memory`"""
Act: TypeAlias = Callable[[PyTree, PyTree, PyTree, PyTree, Array], tuple[Array, PyTree]]
"""`(weights, context, memory, observation, key) -> (action, memory)`"""


def keep_params(weights: PyTree, params: PyTree) -> PyTree:
    """The `prepare` of a policy whose context is the revealed `params`."""
    return params


def no_memory(weights: PyTree, context: PyTree, observation: PyTree) -> PyTree:
    """The `start` of a policy that remembers nothing."""
    return ()


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
    """Pure functions that choose actions, and their weights.

    Attributes:
        name: The label in results.
        act: `(weights, context, memory, observation, key) -> (int32[stages], memory)`.
        prepare: `(weights, params) -> context`, the work needed once for an instance. By default
            the context is `params`.
        start: `(weights, context, observation) -> memory` at the first observation. By default
            there is no memory.
        weights: Handed to all three functions.
        level: What `params` and observations show to this policy.
        batched: Whether the functions take a whole batch, on a leading axis, so that they
            can share work across it. Otherwise they take one episode and are vmapped.
    """

    name: str
    act: Act
    prepare: Prepare = keep_params
    start: Start = no_memory
    weights: PyTree = dataclasses.field(default=(), repr=False)
    level: Level = Level.OBSERVED
    batched: bool = False

    def with_weights(self, weights: PyTree) -> "Policy":
        """The same policy with other weights, which may be traced."""
        return dataclasses.replace(self, weights=weights)
