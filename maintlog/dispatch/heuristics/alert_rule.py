"""Simple rules for forecast lives: repair what has failed, is too old or looks too risky."""

import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.policy import Policy
from maintlog.core.xla.rows import first_max
from maintlog.dispatch.heuristics.ranking import serve, unclaimed
from maintlog.dispatch.problem.environment import Observation, Params, in_turn
from maintlog.dispatch.wear.degradation import FAILED, HEALTHY, REPAIRING

_NO_ALERT = -1  # In the memory, which has the periods since each asset's alert was raised.
_TOP_PRIORITY = 1e9  # An engineer who stands at an alert repairs it.


def alert_policy(name: str) -> Policy:
    """Follows the `Rule` of a `Prognosis`. An alert stands until its asset is repaired."""
    return Policy(name, _act, start=_start, level=Level.MODEL)


def _start(weights: PyTree, params: Params, observation: Observation) -> Array:
    return jnp.full_like(observation.status, _NO_ALERT)


def _act(
    weights: PyTree, params: Params, alert_ages: Array, observation: Observation, key: Array
) -> tuple[Array, Array]:
    prognosis = params.degradation
    rule = prognosis.rule
    status = observation.status
    too_risky = prognosis.risks(observation) >= rule.risk
    too_old = observation.periods >= rule.age
    raised = (too_risky | too_old) & (status == HEALTHY)
    stands = (alert_ages > _NO_ALERT) & (observation.periods > 0)  # Not if it is new again.
    alerted = stands | (status == FAILED) | raised
    alert_ages = jnp.where(alerted & (status != REPAIRING), alert_ages + 1, _NO_ALERT)
    urgency = rule.weight * alert_ages + rule.failure_bonus * (status == FAILED)

    def choose(current: Observation, engineer: Array) -> Array:
        here = current.location[engineer]
        needs_repair = (alert_ages > _NO_ALERT) & (current.status != REPAIRING)
        open_jobs = needs_repair & unclaimed(current, engineer)
        is_here = jnp.arange(len(status)) == here
        priority = jnp.where(is_here, _TOP_PRIORITY, urgency - params.travel[here])
        if prognosis.site is not None:
            priority = jnp.where(prognosis.site == prognosis.site[here], _TOP_PRIORITY, priority)
        target = first_max(jnp.where(open_jobs, priority, -jnp.inf))
        return serve(target, here, len(status), open_jobs.any())

    action, started = in_turn(params, observation, choose)
    return action, jnp.where(started.status == REPAIRING, _NO_ALERT, alert_ages)
