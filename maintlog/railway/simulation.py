"""Logs of simulated sections."""

import functools

import jax
import numpy as np
from jax import Array

from maintlog.core import rollout
from maintlog.core.environment import PyTree
from maintlog.core.errors import check_range
from maintlog.core.keys import fold_rows, seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.blocks import in_blocks
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import MOST_ROWS
from maintlog.railway.logs import EMPTY_ACTION, Log
from maintlog.railway.policies import choose_problem, load_policy
from maintlog.railway.pomdp.baselines import epsilon_greedy
from maintlog.railway.pomdp.environment import Params, Track, make_params
from maintlog.railway.pomdp.problem import Problem

_BLOCK = 512  # Sections at a time. One size compiles once, however many there are.


def simulate(
    problem: Problem | PathLike | None = None,
    policy: Policy | PathLike = "qmdp",
    *,
    sections: int = 500,
    explore: float = 0.0,
    seed: int = 0,
) -> Log:
    """Plays one episode for each section, and logs what its owner would have seen.

    Args:
        problem: A problem or its file. By default that of `policy`, if it is a run directory or a
            problem file, or else the built-in one.
        policy: As `load_policy` takes it.
        sections: How many to simulate. They are named from `1` up.
        explore: The probability of a uniformly random action at each step.
        seed: Decides the random numbers.

    Returns:
        A log with `problem.horizon` rows for each section, of which the last has no action.

    Raises:
        InputError: If an argument is out of range, or the problem or the policy cannot be used.
    """
    problem = choose_problem(problem, [policy])
    horizon = problem.horizon
    check_range("sections", sections, 1, MOST_ROWS // horizon)
    check_range("explore", explore, 0, 1)
    env = Track.of(problem)
    behaviour = epsilon_greedy(load_policy(policy, problem), explore, env.actions)

    @jax.jit
    def play(weights: PyTree, params: Params, key: Array, numbers: Array) -> tuple[Array, Array]:
        keys = fold_rows(key, numbers)
        played = rollout.from_start(env, behaviour.with_weights(weights), params, keys, horizon)
        return played.observation.measurement.T, played.action[..., 0].T

    play_block = functools.partial(play, behaviour.weights, make_params(problem), seed_key(seed))
    measurement, action = in_blocks(play_block, lambda rows: (rows,), np.arange(sections), _BLOCK)
    action[:, -1] = EMPTY_ACTION
    return Log(
        actions=problem.actions,
        sections=[str(number + 1) for number in range(sections)],
        starts=np.arange(sections + 1) * horizon,
        time=np.tile(np.arange(horizon, dtype=float), sections),
        measurement=measurement.ravel().astype(float),
        action=action.ravel(),
    )
