"""The environment protocol: pure functions of one instance, which callers vmap."""

import enum
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

PyTree: TypeAlias = Any


class Level(enum.IntEnum):
    """What a policy may know (thesis section 7.3.3). Each level includes those before it."""

    OBSERVED = 0
    """L0: the observed state, and nothing of the model."""
    MOMENTS = 1
    """L1: also summaries of the model, such as the mean life left after an alert."""
    MODEL = 2
    """L2: also the model."""
    FULL = 3
    """L3: also the hidden state."""


class Step(NamedTuple):
    """The outcome of an action.

    After `terminated` no reward can follow. After `truncated` the episode has only reached its
    length limit: learners bootstrap through it, and stepping on is valid. `info` holds
    whatever else an evaluation may want to sum.
    """

    state: PyTree
    reward: Array
    terminated: Array
    truncated: Array
    info: PyTree = ()


class Environment(Protocol):
    """The rules of a problem. What is fixed per instance is in `params`.

    An action is `int32[stages]`: one pick per stage, made in order, each under its own mask.
    """

    def reset(self, params: PyTree, key: Array) -> PyTree:
        """The first state of an episode."""

    def step(self, params: PyTree, state: PyTree, action: Array, key: Array) -> Step:
        """Applies `action` and lets one period pass."""

    def observe(self, params: PyTree, state: PyTree, level: Level) -> PyTree:
        """The part of `state` that a policy at `level` may see."""

    def reveal(self, params: PyTree, level: Level) -> PyTree:
        """The part of `params` that a policy at `level` may see."""

    def stages(self, params: PyTree) -> int:
        """The number of picks in an action."""

    def mask(self, params: PyTree, observation: PyTree, picks: Array, stage: int | Array) -> Array:
        """`bool[choices]`: what may be picked at `stage`, after `picks[:stage]`.

        Needs no more of `params` and `observation` than `Level.OBSERVED` shows.
        """


@jax.tree_util.register_pytree_node_class
class Instances:
    """The `params` of a batch of episodes: one row each (`axis=0`), or shared (`axis=None`)."""

    def __init__(self, params: PyTree, axis: int | None) -> None:
        self.params = params
        self.axis = axis

    @staticmethod
    def shared(params: PyTree) -> "Instances":
        """One instance for all episodes, as JAX arrays, which a traced index can read."""
        return Instances(jax.tree.map(jnp.asarray, params), None)

    def tree_flatten(self) -> tuple[tuple[PyTree], int | None]:
        return (self.params,), self.axis

    @classmethod
    def tree_unflatten(cls, axis: int | None, children: tuple[PyTree]) -> "Instances":
        return cls(children[0], axis)

    def map(self, function: Any, *rows: PyTree) -> PyTree:
        """`function(params, *row)` for each episode."""
        return jax.vmap(function, (self.axis, *[0] * len(rows)))(self.params, *rows)

    def apply(self, function: Any) -> "Instances":
        """`function(params)` for each distinct instance."""
        return Instances(
            (function if self.axis is None else jax.vmap(function))(self.params), self.axis
        )
