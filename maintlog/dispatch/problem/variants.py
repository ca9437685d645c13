"""Runs a researcher's variant of the environment, whose state and observation may be its own."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, Level, PyTree, Step, Wrapper
from maintlog.core.errors import InputError
from maintlog.core.keys import seed_key
from maintlog.core.rollout import Transition
from maintlog.dispatch.problem.environment import Ledger, Maintenance, Observation, Params

_STOCK_FIELDS = tuple(name for name in Observation._fields if name != "extra")
_METHODS = ("reset", "step", "observe", "reveal", "stages", "mask")
_NOT_ENDED = 2**31 - 1


class _TimedState(NamedTuple):
    """A variant's state, the periods played, and how many of them it took to terminate."""

    inner: PyTree
    period: Array
    length: Array


class _TimeLimit(Wrapper):
    """Truncates a variant's episodes at `horizon`, in place of its own, and notes their ends."""

    def __init__(self, env: Environment, horizon: int) -> None:
        super().__init__(env)
        self.horizon = horizon

    def reset(self, params: Params, key: Array) -> _TimedState:
        return _TimedState(self.env.reset(params, key), jnp.int32(0), jnp.int32(_NOT_ENDED))

    def step(self, params: Params, state: _TimedState, action: Array, key: Array) -> Step:
        step = self.env.step(params, state.inner, action, key)
        _check_fields(self.env, "the info of a step", step.info, Ledger._fields)
        if jnp.ndim(step.reward):
            raise InputError(
                f"{type(self.env).__name__}: the reward must be a scalar, "
                f"not of shape {jnp.shape(step.reward)}"
            )
        terminated = jnp.asarray(step.terminated, bool)
        period = state.period + 1
        length = jnp.minimum(state.length, jnp.where(terminated, period, _NOT_ENDED))
        next_state = _TimedState(step.state, period, length)
        return Step(next_state, step.reward, terminated, period >= self.horizon, step.info)

    def observe(self, params: Params, state: _TimedState, level: Level) -> Observation:
        observation = self.env.observe(params, state.inner, level)
        _check_fields(self.env, "the observation", observation, _STOCK_FIELDS)
        return observation


def with_horizon(env: Environment | None, horizon: int) -> Environment:
    """The variant `env`, or else the stock environment, truncated after `horizon` periods."""
    if env is None:
        return Maintenance(horizon)
    if isinstance(env, type) or not all(hasattr(env, name) for name in _METHODS):
        raise InputError(
            f"env: expected an instance of an environment, such as a Wrapper of "
            f"dispatch.Maintenance(), not {env!r}"
        )
    return _TimeLimit(env, horizon)


def is_running(transition: Transition) -> Array:
    """`bool[B]`, under `with_horizon`: whether no earlier period has terminated the episode."""
    state = transition.step.state
    if isinstance(state, _TimedState):
        return state.period <= state.length
    return jnp.ones_like(transition.step.terminated)


def blank_observation(env: Environment | None, params: Params) -> Observation:
    """Zeros in the shapes of what `env` shows at level L0, for making weights."""
    played = with_horizon(env, 1)

    def first_observation(params: Params, key: Array) -> Observation:
        return played.observe(params, played.reset(params, key), Level.OBSERVED)

    return jax.tree.map(jnp.zeros_like, jax.eval_shape(first_observation, params, seed_key(0)))


def added_fields(observation: Observation) -> list[PyTree]:
    """What a variant has added to an observation: `extra`, and any fields of its own."""
    return [getattr(observation, name) for name in observation._fields if name not in _STOCK_FIELDS]


def without_added_fields(observation: Observation) -> Observation:
    """An observation as the stock environment would show it."""
    return Observation(**{name: getattr(observation, name) for name in _STOCK_FIELDS})


def _check_fields(env: Environment, what: str, value: PyTree, names: tuple[str, ...]) -> None:
    missing = [name for name in names if name not in getattr(value, "_fields", ())]
    if missing:
        raise InputError(
            f"{type(env).__name__}: {what} must be a named tuple with the fields of the stock "
            f"environment's; it lacks {', '.join(missing)}"
        )
