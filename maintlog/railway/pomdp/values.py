"""Exact values of the underlying MDP, in which the condition is known. All are in float64."""

import numpy as np

from maintlog.railway.pomdp.problem import Problem

# Relative value iteration stops at this change, or at this many sweeps if the chain mixes slowly.
_TOLERANCE = 1e-11
_MOST_SWEEPS = 20_000


def action_values(
    problem: Problem, terminal_values: np.ndarray | None = None, always: int | None = None
) -> np.ndarray:
    """`Q[time, action, state]`, by backward induction.

    Args:
        problem: The MDP and its horizon.
        terminal_values: `[S]`, each state's value at the horizon; by default 0.
        always: The action that is taken at all later times; by default the best.
    """
    reward, discounted_transition = _bellman_terms(problem)
    state_values = np.zeros(problem.states) if terminal_values is None else terminal_values
    latest_first = []
    for _ in range(problem.horizon):
        q_values = reward + discounted_transition @ state_values
        latest_first.append(q_values)
        state_values = _state_values(q_values, always)
    return np.array(latest_first[::-1])


def advantages(q_values: np.ndarray) -> np.ndarray:
    """`float32[time, action, state]`: each action's value less the best one's, so at most 0."""
    return (q_values - q_values.max(axis=1, keepdims=True)).astype(np.float32)


def advantages_by_model(problem: Problem) -> np.ndarray:
    """`float32[model, time, action, state]`: the `advantages` in each of `problem.models()`."""
    return np.stack([advantages(action_values(model)) for model in problem.models()])


def exact_reward(problem: Problem, always: int | None = None) -> float:
    """The optimum of one who sees the condition, or the value of a fixed action.

    Both come from backward induction on the underlying MDP.

    Args:
        problem: The model, the rewards, the horizon and the discount.
        always: The number of the action to take in every period; by default the best is taken.

    Returns:
        The expected total discounted reward of an episode. With a posterior it is the mean over the
        models, so the optimum is that of one who also knows which is true.
    """
    if problem.posterior:
        return float(np.mean([exact_reward(model, always) for model in problem.models()]))
    initial, _ = problem.probabilities()
    first_q_values = action_values(problem, always=always)[0]
    return float(initial @ _state_values(first_q_values, always))


def service_values(problem: Problem) -> np.ndarray:
    """`Q[action, state]` for track that stays in service.

    It counts one horizon's rewards, and how much less the state at its end is worth than the best.
    """
    return action_values(problem, _relative_values(problem))[0]


def _relative_values(problem: Problem) -> np.ndarray:
    """`[S]` infinite-horizon values less the best state's, by relative value iteration."""
    reward, discounted_transition = _bellman_terms(problem)
    values = np.zeros(problem.states)
    for _ in range(_MOST_SWEEPS):
        previous = values
        backed_up = (reward + discounted_transition @ previous).max(axis=0)
        # Half steps converge on periodic chains too.
        values = (previous + backed_up - backed_up.max()) / 2
        if np.allclose(values, previous, rtol=_TOLERANCE, atol=0):
            break
    return values


def _bellman_terms(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The `[A, S]` rewards, and the `[A, S, S]` transitions times the discount."""
    _, transition = problem.probabilities()
    return np.array(problem.reward), problem.discount * transition


def _state_values(q_values: np.ndarray, always: int | None) -> np.ndarray:
    return q_values.max(axis=0) if always is None else q_values[always]
