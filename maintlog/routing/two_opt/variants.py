"""Wrappers through which training and evaluation run a researcher's variant of `TwoOpt`.

A variant's *extra cost* is the amount by which its reward falls short of the stock reward, the
shortening of the best tour. Its state may be of any type, so it is read only through `observe`.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, Level, PyTree, Step, Wrapper
from maintlog.routing.two_opt.environment import Search, TwoOpt
from maintlog.routing.two_opt.instance import Instance


def has_own_mask(env: Environment) -> bool:
    """Whether `env`, or any environment that it wraps, overrides the stock `mask`."""
    while isinstance(env, Wrapper) and type(env).mask is Wrapper.mask:
        env = env.env
    return type(env).mask is not TwoOpt.mask


def _search(env: Environment, params: Instance, state: PyTree) -> Search:
    return env.observe(params, state, Level.FULL)


class TrainingEpisodes(Wrapper):
    """Applies a config's horizon and reward clipping to a variant.

    Only the shortening of the best tour is clipped. Clipping the whole reward would hide the
    extra cost of every move that gains much.

    Attributes:
        horizon: The steps after which an episode is truncated, in place of the variant's own.
        max_gain: The most shortening that is rewarded in one step.
    """

    def __init__(self, env: Environment, horizon: int, max_gain: float) -> None:
        super().__init__(env)
        self.horizon = horizon
        self.max_gain = max_gain

    def step(self, params: Instance, state: PyTree, action: Array, key: Array) -> Step:
        step = self.env.step(params, state, action, key)
        before = _search(self.env, params, state)
        after = _search(self.env, params, step.state)
        excess_gain = jnp.maximum(before.best_length - after.best_length - self.max_gain, 0)
        return step._replace(
            reward=step.reward - excess_gain, truncated=after.steps >= self.horizon
        )


class ScoredState(NamedTuple):
    """A variant's own state, beside its best tour and its extra cost so far.

    `best_length + extra_cost` is the initial tour's length minus the sum of the rewards. The score
    stands still once the episode has terminated.
    """

    inner: PyTree
    best_tour: Array
    best_length: Array
    extra_cost: Array
    terminated: Array


class Scored(Wrapper):
    """Keeps an episode's score in its state, a `ScoredState`. Policies see no difference."""

    def reset(self, params: Instance, key: Array) -> ScoredState:
        inner = self.env.reset(params, key)
        search = _search(self.env, params, inner)
        return ScoredState(
            inner, search.best_tour, search.best_length, jnp.float32(0), jnp.bool_(False)
        )

    def step(self, params: Instance, state: ScoredState, action: Array, key: Array) -> Step:
        step = self.env.step(params, state.inner, action, key)
        search = _search(self.env, params, step.state)
        gain = state.best_length - search.best_length
        scored = ScoredState(
            inner=step.state,
            best_tour=jnp.where(state.terminated, state.best_tour, search.best_tour),
            best_length=jnp.where(state.terminated, state.best_length, search.best_length),
            extra_cost=state.extra_cost + jnp.where(state.terminated, 0, gain - step.reward),
            terminated=state.terminated | step.terminated,
        )
        return step._replace(state=scored)

    def observe(self, params: Instance, state: ScoredState, level: Level) -> Search:
        return self.env.observe(params, state.inner, level)
