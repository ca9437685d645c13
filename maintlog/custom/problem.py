"""A researcher's environment with its objective: the discounted sum of rewards over a horizon."""

import dataclasses
import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, Level, PyTree, Step, Wrapper
from maintlog.core.errors import InputError, check_range
from maintlog.core.keys import is_key, ordinary, seed_key, unrolled
from maintlog.io.runs.user_code import describe

_LONGEST_HORIZON = 10**7


@dataclasses.dataclass(frozen=True)
class Record:
    """What a run directory says of its problem. `params` is a description."""

    horizon: int
    discount: float
    params: str


@dataclasses.dataclass(frozen=True)
class Problem:
    """An episode lasts `horizon` steps, or until it terminates. Step `t` counts `discount**t`."""

    env: Environment
    params: PyTree
    horizon: int
    discount: float

    @property
    def record(self) -> Record:
        return Record(self.horizon, self.discount, describe(self.params))

    @property
    def stages(self) -> int:
        return self.env.stages(self.params)

    @functools.cached_property
    def choices(self) -> int:
        """The length of a mask."""
        return len(jax.eval_shape(self._first_step, seed_key(0))[2])

    def check(self) -> None:
        """Refuses an environment whose functions give the wrong shapes, without running it."""
        state, step, mask = jax.eval_shape(self._first_step, seed_key(0))
        name = type(self.env).__name__
        if not isinstance(step, Step):
            raise InputError(f"{name}.step must return a maintlog.core.Step")
        try:
            chex.assert_rank(mask, 1, custom_message="its mask must be a vector")
            scalars = [step.reward, step.terminated, step.truncated]
            chex.assert_rank(scalars, 0, custom_message="its reward and flags must be scalars")
            same = "reset and step must give states of the same shapes and types"
            chex.assert_trees_all_equal_shapes_and_dtypes(state, step.state, custom_message=same)
        except AssertionError as error:
            raise InputError(f"{name}: {error}") from None

    def _first_step(self, key: Array) -> tuple[PyTree, Step, Array]:
        params = jax.tree.map(jnp.asarray, self.params)
        picks = jnp.zeros(self.stages, jnp.int32)
        state = self.env.reset(params, key)
        mask = self.env.mask(params, self.env.observe(params, state, Level.OBSERVED), picks, 0)
        return state, self.env.step(params, state, picks, key), mask


def make_problem(env: Any, params: PyTree, horizon: int | None, discount: float | None) -> Problem:
    """A checked problem. `horizon` and `discount` are by default the environment's attributes."""
    needed = ("reset", "step", "mask", "observe", "reveal", "stages")
    if isinstance(env, type) or not all(hasattr(env, name) for name in needed):
        raise InputError(f"env: expected an instance of maintlog.core.Environment, not {env!r}")
    if horizon is None:
        horizon = getattr(env, "horizon", None)
    if horizon is None:
        raise InputError(f"{type(env).__name__} has no attribute horizon, and none is given")
    if discount is None:
        discount = getattr(env, "discount", 1.0)
    check_range("the horizon", horizon, 1, _LONGEST_HORIZON)
    check_range("the discount", discount, 0, 1)
    problem = Problem(env, params, int(horizon), float(discount))
    problem.check()
    return problem


class Timed(NamedTuple):
    """A state or an observation, with the number of steps that its episode has taken."""

    inner: PyTree
    time: Array


class FiniteHorizon(Wrapper):
    """The problem as learners see it: episodes terminate at the horizon, and show their time.

    Attributes:
        restart: Whether an episode that terminates begins anew in the same step.
    """

    def __init__(self, problem: Problem, reward_scale: float = 1.0, restart: bool = False) -> None:
        super().__init__(problem.env)
        self.horizon = problem.horizon
        self.reward_scale = reward_scale
        self.restart = restart

    def reset(self, params: PyTree, key: Array) -> Timed:
        return Timed(self.env.reset(params, key), jnp.int32(0))

    def step(self, params: PyTree, state: Timed, action: Array, key: Array) -> Step:
        step_key, reset_key = ordinary(jax.random.split(unrolled(key)))
        step = self.env.step(params, state.inner, action, step_key)
        after = Timed(step.state, state.time + 1)
        terminated = jnp.logical_or(step.terminated, after.time >= self.horizon)
        if self.restart:
            first = self.reset(params, reset_key)
            after = jax.tree.map(functools.partial(jnp.where, terminated), first, after)
        reward = self.reward_scale * jnp.asarray(step.reward, jnp.float32)
        return Step(after, reward, terminated, jnp.bool_(False))

    def observe(self, params: PyTree, state: Timed, level: Level) -> Timed:
        return timed_observation(self.env.observe(params, state.inner, level), state.time)

    def mask(self, params: PyTree, observation: Timed, picks: Array, stage: int | Array) -> Array:
        return self.env.mask(params, observation.inner, picks, stage)


def timed_observation(observation: PyTree, time: Array) -> Timed:
    """Without the keys that a fully observed state may hold, from which nothing can be learned."""
    return Timed(jax.tree.map(lambda leaf: None if is_key(leaf) else leaf, observation), time)
