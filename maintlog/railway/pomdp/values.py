"""Exact values where the condition is known, in float64."""

import numpy as np

from maintlog.railway.pomdp.problem import Problem

_MOST_SWEEPS = 20_000


def action_values(
    problem: Problem, after: np.ndarray | None = None, always: int | None = None
) -> np.ndarray:
    """`Q[time, action, state]` of acting best from then on, or of `always` taking one action.

    `after` is each state's value at the horizon, by default 0.
    """
    values, table = np.zeros(problem.states) if after is None else after, []
    reward, transition = np.array(problem.reward), problem.discount * problem.chances()[1]
    for _ in range(problem.horizon):
        table.append(reward + transition @ values)
        values = table[-1].max(axis=0) if always is None else table[-1][always]
    return np.array(table[::-1])


def exact_reward(problem: Problem, always: int | None = None) -> float:
    """The MDP's optimum, or the total reward of a fixed action."""
    first = action_values(problem, always=always)[0]
    return float(problem.chances()[0] @ (first.max(axis=0) if always is None else first[always]))


def service_values(problem: Problem) -> np.ndarray:
    """`Q[action, state]` for track that stays in service.

    It counts one horizon's rewards, and what the state at its end is worth less than the best.
    """
    reward, transition = np.array(problem.reward), problem.discount * problem.chances()[1]
    values = np.zeros(problem.states)
    for _ in range(_MOST_SWEEPS):
        swept = (reward + transition @ values).max(axis=0)
        values, before = (values + swept - swept.max()) / 2, values  # Half steps settle cycles too.
        if np.allclose(values, before, rtol=1e-11, atol=0):
            break
    return action_values(problem, values)[0]
