"""Simple rules for forecast lives: repair what has failed, is too old or looks too risky."""

import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.policy import Policy
from maintlog.core.xla.rows import first_max
from maintlog.dispatch.heuristics.ranking import unclaimed
from maintlog.dispatch.problem.environment import Observation, Params, in_turn
from maintlog.dispatch.wear.degradation import FAILED, HEALTHY, REPAIRING

_QUIET = -1  # In the memory, which has the periods since each asset's alert was raised.
_HERE = 1e9  # An engineer who stands at an alert repairs it.


def alert_policy(name: str) -> Policy:
    """Follows the `Rule` of a `Prognosis`. An alert stands until its asset is repaired."""
    return Policy(name, _act, start=_start, level=Level.MODEL)


def _start(weights: PyTree, params: Params, seen: Observation) -> Array:
    return jnp.full_like(seen.status, _QUIET)


def _act(
    weights: PyTree, params: Params, waited: Array, observation: Observation, key: Array
) -> tuple[Array, Array]:
    model, status = params.degradation, observation.status
    rule, count = model.rule, len(status)
    raised = (model.risks(observation) >= rule.risk) | (observation.periods >= rule.age)
    alerted = (waited > _QUIET) | (status == FAILED) | (raised & (status == HEALTHY))
    waited = jnp.where(alerted & (status != REPAIRING), waited + 1, _QUIET)
    priority = rule.weight * waited + rule.failure_bonus * (status == FAILED)

    def choose(seen: Observation, engineer: Array) -> Array:
        here = seen.location[engineer]
        open_jobs = (waited > _QUIET) & (seen.status != REPAIRING) & unclaimed(seen, engineer)
        rank = jnp.where(jnp.arange(count) == here, _HERE, priority - params.travel[here])
        target = first_max(jnp.where(open_jobs, rank, -jnp.inf))
        return jnp.where(open_jobs.any(), jnp.where(target == here, count, target), here)

    action, after = in_turn(params, observation, choose)
    return action, jnp.where(after.status == REPAIRING, _QUIET, waited)
