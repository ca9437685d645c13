"""Compares policies on a researcher's environment, on common random numbers."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from maintlog.core import evaluator
from maintlog.core.environment import Environment, Instances, Level, PyTree, Step, Wrapper
from maintlog.core.errors import InputError, check_range
from maintlog.core.policy import Policy
from maintlog.core.rollout import Transition
from maintlog.core.statistics import Comparison, compare
from maintlog.custom.baselines import constant_policy, random_policy
from maintlog.custom.problem import Problem, make_problem
from maintlog.custom.training import restore, trained_problem
from maintlog.io.files import PathLike

_BLOCK = 512  # Episodes that a core plays at a time, few enough for its cache.


def evaluate(
    env: Environment | None,
    policies: Sequence[Policy | PathLike],
    *,
    params: PyTree = None,
    horizon: int | None = None,
    discount: float | None = None,
    episodes: int = 10_000,
    seed: int = 0,
    on_progress: evaluator.OnProgress | None = None,
) -> list[Comparison]:
    """Simulates each policy on your own environment.

    An episode's cost is minus the sum of `discount**t * reward`, with `t` from 0, over `horizon`
    steps or until it terminates.

    Args:
        env: The rules. None, inside `maintlog.importing`, is that of the first run directory.
        policies: Each a `Policy`, a run directory, `random`, or `always-K` for pick `K` at every
            stage.
        params: The arrays that the functions of `env` are given.
        horizon: Steps in an episode. By default that of the first run directory, or `env.horizon`.
        discount: Per step. By default that of the first run directory, `env.discount`, or 1.
        episodes: How many each policy plays.
        seed: Decides the random numbers, which all policies share.
        on_progress: Is told the fraction done, about twice a second.

    Returns:
        For each policy its mean cost, and its paired difference from the first policy.
    """
    check_range("episodes", episodes, 1, 10**8)
    runs = [source for source in policies if not isinstance(source, Policy) and _is_run(source)]
    if runs:
        trained = trained_problem(runs[0], env, params)
        env, params = trained.env, trained.params
        horizon = trained.horizon if horizon is None else horizon
        discount = trained.discount if discount is None else discount
    problem = make_problem(env, params, horizon, discount)
    loaded = [_load_policy(source, problem) for source in policies]

    def discounted_cost(transition: Transition, period: Array) -> Array:
        return -(problem.discount**period) * transition.step.reward

    results, all_costs = [], []
    for index, policy in enumerate(loaded):
        played = evaluator.play(
            _Absorbing(problem.env),
            policy,
            Instances.shared(problem.params),
            episodes=episodes,
            steps=problem.horizon,
            seed=seed,
            block=_BLOCK,
            score=discounted_cost,
            on_progress=evaluator.part_of(on_progress, index, len(loaded)),
        )
        all_costs.append(played.totals.astype(float))
        results.append(compare(policy.name, all_costs[-1], all_costs[0], played.steps_per_second))
    return results


def _is_run(source: PathLike) -> bool:
    return Path(source, "run.json").is_file()


def _load_policy(source: Policy | PathLike, problem: Problem) -> Policy:
    if isinstance(source, Policy):
        return source
    if _is_run(source):
        return restore(source, problem.env, params=problem.params)
    shape = problem.stages, problem.choices
    if source == "random":
        return random_policy(problem.env, shape)
    for pick in range(problem.choices):
        if source == f"always-{pick}":
            return constant_policy(problem.env, shape, pick)
    raise InputError(
        f"{source}: no such run directory or policy; the policies are random, "
        f"and always-0 to always-{problem.choices - 1}"
    )


class _Ending(NamedTuple):
    inner: PyTree
    over: Array


class _Absorbing(Wrapper):
    """Once an episode has terminated, its steps earn nothing."""

    def reset(self, params: PyTree, key: Array) -> _Ending:
        return _Ending(self.env.reset(params, key), jnp.bool_(False))

    def step(self, params: PyTree, state: _Ending, action: Array, key: Array) -> Step:
        step = self.env.step(params, state.inner, action, key)
        after = _Ending(step.state, jnp.logical_or(state.over, step.terminated))
        return step._replace(state=after, reward=jnp.where(state.over, 0.0, step.reward))

    def observe(self, params: PyTree, state: _Ending, level: Level) -> PyTree:
        return self.env.observe(params, state.inner, level)
