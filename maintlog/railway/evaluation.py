"""Compares policies for a track on common random numbers."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import evaluator, rollout
from maintlog.core.environment import Environment, Instances
from maintlog.core.errors import check_range
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.core.statistics import interval
from maintlog.io.files import PathLike
from maintlog.railway.policies import choose_problem, fixed_action, load_policy
from maintlog.railway.pomdp.environment import Track, choose_environment, make_params
from maintlog.railway.pomdp.problem import Problem
from maintlog.railway.pomdp.values import advantages_by_model, exact_reward

_MOST_EPISODES = 10**8
# Episodes that a core plays at a time. A network's activations take more of its cache than a rule.
_NETWORK_BLOCK = 512
_RULE_BLOCK = 4096


@dataclasses.dataclass(frozen=True)
class Result:
    """A policy's expected total discounted reward over an episode. Higher is better.

    Attributes:
        policy: Its name.
        reward: The MDP's optimum, less what each action lost against the MDP's best. That has the
            mean of the returns and far less noise, and for a fixed action it is exact. On a variant
            of the environment neither holds, and it is `raw_reward`.
        stderr: The standard error of `reward`.
        ci95: The half-width of its 95% interval.
        difference: `reward` less that of the first policy, on common random numbers.
        difference_ci95: The half-width of the 95% interval of that paired difference.
        raw_reward: The mean of the returns themselves.
        raw_stderr: The standard error of `raw_reward`.
        steps_per_second: Of all episodes together, without compilation.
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
    env: Environment | None = None,
    on_progress: OnProgress | None = None,
) -> list[Result]:
    """Estimates the reward of each policy from whole episodes, on common random numbers.

    On the stock track it uses the performance difference lemma: a policy's value is the MDP's
    optimum plus the expected sum of the MDP's advantages of the actions taken. On a variant it
    averages the environment's own returns. If the problem has a posterior, each episode follows one
    of its models, and the rewards are means over them.

    Args:
        problem: A problem or its file. By default that of the first run directory or problem file
            among `policies`, or else the built-in one.
        policies: As `load_policy` takes them.
        episodes: How many each policy plays.
        seed: Decides the random numbers.
        env: Your own variant of `Track.of(problem)`, as `Track` describes. `mdp` and `qmdp` still
            plan with the problem alone, so `mdp` is then no bound.
        on_progress: Is told the fraction done.

    Returns:
        A result for each policy, in order.

    Raises:
        InputError: If the problem, a policy or `env` cannot be used.
    """
    check_range("episodes", episodes, 2, _MOST_EPISODES)
    problem = choose_problem(problem, policies)
    env = choose_environment(problem, env)
    is_stock = env == Track.of(problem)
    loaded = [load_policy(source, problem) for source in policies]
    instances = Instances(make_params(problem), None)
    score = _make_score(problem, with_advantage=is_stock)

    results = []
    for index, (source, policy) in enumerate(zip(policies, loaded, strict=True)):
        played = evaluator.play(
            env,
            policy,
            instances,
            episodes=episodes,
            steps=problem.horizon,
            seed=seed,
            block=_NETWORK_BLOCK if policy.batched else _RULE_BLOCK,
            score=score,
            on_progress=part_of(on_progress, index, len(loaded)),
        )
        totals = played.totals.astype(float)
        returns = totals[:, -1]
        estimates = _low_variance_estimates(problem, source, totals[:, 0]) if is_stock else returns
        if index == 0:
            first_estimates = estimates
        results.append(
            _summarise(policy.name, estimates, first_estimates, returns, played.steps_per_second)
        )
    return results


def _make_score(problem: Problem, with_advantage: bool) -> evaluator.Score:
    """What to sum, discounted: the MDP's advantage if wanted, and in the last column the reward."""
    advantage_table = advantages_by_model(problem)

    def score(transition: rollout.Transition, period: Array) -> Array:
        columns = [transition.step.reward]
        if with_advantage:
            action = transition.action[:, 0]
            condition = transition.step.info
            model = transition.step.state.model if problem.posterior else 0
            columns.insert(0, jnp.asarray(advantage_table)[:, period][model, action, condition])
        return problem.discount**period * jnp.stack(columns, axis=-1)

    return score


def _low_variance_estimates(
    problem: Problem, source: Policy | PathLike, summed_advantages: np.ndarray
) -> np.ndarray:
    """Each episode's estimate of the policy's value on the stock track."""
    action = fixed_action(source, problem)
    if action is None:
        return exact_reward(problem) + summed_advantages
    return np.full_like(summed_advantages, exact_reward(problem, action))


def _summarise(
    name: str,
    estimates: np.ndarray,
    first_estimates: np.ndarray,
    returns: np.ndarray,
    steps_per_second: float,
) -> Result:
    reward, ci95 = interval(estimates)
    difference, difference_ci95 = interval(estimates - first_estimates)
    return Result(
        policy=name,
        reward=reward,
        stderr=_standard_error(estimates),
        ci95=ci95,
        difference=difference,
        difference_ci95=difference_ci95,
        raw_reward=float(returns.mean()),
        raw_stderr=_standard_error(returns),
        steps_per_second=steps_per_second,
    )


def _standard_error(values: np.ndarray) -> float:
    # The shift makes it exactly 0 for equal values, whose mean may be rounded.
    return float(np.std(values - values[0], ddof=1) / len(values) ** 0.5)
