"""The environment protocol: pure functions of one instance, which callers vmap."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.keys import is_key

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

    Attributes:
        state: The next state.
        reward: A scalar; minus the cost.
        terminated: Whether the episode is over, so that no reward can follow.
        truncated: Whether it has only reached its length limit. Learners bootstrap through that,
            and stepping on is valid.
        info: Whatever else an evaluation may want to sum.
    """

    state: PyTree
    reward: Array
    terminated: Array
    truncated: Array
    info: PyTree = ()


class Environment(Protocol):
    """The rules of a problem, as pure functions of one instance, which callers vmap.

    What is fixed for an instance is in `params`. An action is `int32[stages]`: one pick for each
    stage, made in order, each under its own mask. Keys are ordinary JAX keys, and a state may hold
    one. A subclass need only define `reset`, `step` and `mask`.
    """

    def reset(self, params: PyTree, key: Array) -> PyTree:
        """The first state of an episode."""

    def step(self, params: PyTree, state: PyTree, action: Array, key: Array) -> Step:
        """Applies `action` and lets one period pass."""

    def mask(self, params: PyTree, observation: PyTree, picks: Array, stage: int | Array) -> Array:
        """`bool[choices]`: what may be picked at `stage`, after `picks[:stage]`.

        Needs no more of `params` and `observation` than `Level.OBSERVED` shows.
        """

    def observe(self, params: PyTree, state: PyTree, level: Level) -> PyTree:
        """The part of `state` that a policy at `level` may see. By default all of it."""
        return state

    def reveal(self, params: PyTree, level: Level) -> PyTree:
        """The part of `params` that a policy at `level` may see. By default all of it."""
        return params

    def stages(self, params: PyTree) -> int:
        """The number of picks in an action. By default one."""
        return 1


class Wrapper(Environment):
    """A variant of an environment. A subclass overrides what it changes.

    Every other method, and any attribute that it lacks, is that of the wrapped environment. A
    subclass that is a dataclass lists `env` among its fields.

    Attributes:
        env: The wrapped environment.
    """

    def __init__(self, env: Environment) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.env, name)

    def reset(self, params: PyTree, key: Array) -> PyTree:
        return self.env.reset(params, key)

    def step(self, params: PyTree, state: PyTree, action: Array, key: Array) -> Step:
        return self.env.step(params, state, action, key)

    def mask(self, params: PyTree, observation: PyTree, picks: Array, stage: int | Array) -> Array:
        return self.env.mask(params, observation, picks, stage)

    def observe(self, params: PyTree, state: PyTree, level: Level) -> PyTree:
        return self.env.observe(params, state, level)

    def reveal(self, params: PyTree, level: Level) -> PyTree:
        return self.env.reveal(params, level)

    def stages(self, params: PyTree) -> int:
        return self.env.stages(params)


@jax.tree_util.register_pytree_node_class
class Instances:
    """The `params` of a batch of episodes.

    Attributes:
        params: With a row for each episode, or shared by all.
        axis: 0 for rows, and None where they are shared.
    """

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

    def map(self, function: Callable[..., PyTree], *rows: PyTree) -> PyTree:
        """`function(params, *row)` for each episode."""
        in_axes = (self.axis, *[0] * len(rows))
        return jax.vmap(function, in_axes)(self.params, *rows)

    def apply(self, function: Callable[[PyTree], PyTree]) -> "Instances":
        """`function(params)` for each distinct instance."""
        batched = function if self.axis is None else jax.vmap(function)
        return Instances(batched(self.params), self.axis)


def flat_features(tree: PyTree) -> Array:
    """All the numbers in one episode's observation, or in a part of it, as a network's input.

    Args:
        tree: Arrays of any shapes. Keys are left out.

    Returns:
        `float32[F]`, in the order of the tree's leaves; empty if it has none.
    """
    leaves = [jnp.ravel(leaf) for leaf in jax.tree.leaves(tree) if not is_key(leaf)]
    return jnp.concatenate([jnp.zeros(0), *leaves], dtype=jnp.float32)
