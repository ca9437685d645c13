"""Logs of simulated sections."""

import functools

import jax
import numpy as np

from maintlog.core import rollout
from maintlog.core.environment import PyTree
from maintlog.core.errors import check_range
from maintlog.core.keys import fold_rows, seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.blocks import in_blocks
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import MOST_ROWS
from maintlog.railway.logs import Log
from maintlog.railway.policies import choose_problem, load_policy
from maintlog.railway.pomdp.baselines import exploring
from maintlog.railway.pomdp.environment import Params, Track, make_params
from maintlog.railway.pomdp.problem import Problem


def simulate(
    problem: Problem | PathLike | None = None,
    policy: Policy | PathLike = "qmdp",
    *,
    sections: int = 500,
    explore: float = 0.0,
    seed: int = 0,
) -> Log:
    """One episode for each section. `explore` is the chance of a random action at each step."""
    problem = choose_problem(problem, [policy])
    check_range("sections", sections, 1, MOST_ROWS // problem.horizon)
    check_range("explore", explore, 0, 1)
    env = Track.of(problem)
    acting = exploring(load_policy(policy, problem), explore, len(problem.actions))

    @jax.jit
    def play(weights: PyTree, params: Params, key: jax.Array, numbers: jax.Array) -> PyTree:
        keys = fold_rows(key, numbers)
        played = rollout.from_start(env, acting.with_weights(weights), params, keys, env.horizon)
        return played.observation.measurement.T, played.action[..., 0].T

    bound = functools.partial(play, acting.weights, make_params(problem), seed_key(seed))
    measurement, action = in_blocks(bound, lambda rows: (rows,), np.arange(sections), 512)
    return Log(
        actions=problem.actions,
        sections=[str(number + 1) for number in range(sections)],
        starts=np.arange(sections + 1) * env.horizon,
        time=np.tile(np.arange(env.horizon, dtype=float), sections),
        measurement=measurement.ravel().astype(float),
        action=np.where(np.arange(env.horizon) < env.horizon - 1, action, -1).ravel(),
    )
