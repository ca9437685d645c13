"""Compares policies for a track on the same random numbers."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import evaluator, rollout
from maintlog.core.environment import Instances
from maintlog.core.errors import check_range
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.core.statistics import interval
from maintlog.io.files import PathLike
from maintlog.railway.policies import choose_problem, fixed_action, load_policy
from maintlog.railway.pomdp.environment import Track, make_params
from maintlog.railway.pomdp.problem import Problem
from maintlog.railway.pomdp.values import action_values, exact_reward


@dataclasses.dataclass(frozen=True)
class Result:
    """A policy's mean total reward.

    Attributes:
        reward: The MDP's optimum, less what each action lost against the MDP's best. That has the
            mean of the returns and far less noise. For a fixed action it is exact.
        ci95: The half-width of its 95% interval.
        difference: From the first policy, on the same random numbers.
        raw_reward: The mean of the returns themselves.
    """

    policy: str
    reward: float
    stderr: float
    ci95: float | None
    difference: float
    difference_ci95: float | None
    raw_reward: float
    raw_stderr: float
    steps_per_second: float


def evaluate(
    problem: Problem | PathLike | None = None,
    policies: Sequence[Policy | PathLike] = ("qmdp",),
    *,
    episodes: int = 100_000,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> list[Result]:
    """Plays whole episodes. `problem` is by default a run directory's own, or the built-in one."""
    check_range("episodes", episodes, 2, 10**8)
    problem = choose_problem(problem, policies)
    loaded, values = [load_policy(source, problem) for source in policies], action_values(problem)
    losses = (values - values.max(axis=1, keepdims=True)).astype(np.float32)
    params = make_params(problem)

    def score(transition: rollout.Transition, period: Array) -> Array:
        lost = jnp.asarray(losses)[period][transition.action[:, 0], transition.step.info]
        return problem.discount**period * jnp.stack([lost, transition.step.reward], -1)

    results, rewards = [], []
    for index, (source, policy) in enumerate(zip(policies, loaded, strict=True)):
        played = evaluator.play(
            Track.of(problem),
            policy,
            Instances(params, None),
            episodes=episodes,
            steps=problem.horizon,
            seed=seed,
            block=512 if policy.batched else 4096,
            score=score,
            on_progress=part_of(on_progress, index, len(loaded)),
        )
        lost, raw = played.totals.astype(float).T
        always = fixed_action(source, problem)
        rewards.append(exact_reward(problem, always) + lost * (always is None))
        (mean, ci95), difference = interval(rewards[-1]), interval(rewards[-1] - rewards[0])
        errors = [float(np.std(one - one[0], ddof=1) / episodes**0.5) for one in (rewards[-1], raw)]
        results.append(
            Result(
                policy.name,
                mean,
                errors[0],
                ci95,
                *difference,
                float(raw.mean()),
                errors[1],
                played.steps_per_second,
            )
        )
    return results
