"""The travelling maintainer heuristic (thesis section 7.4.2)."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.dispatch.heuristics.ranking import unclaimed
from maintlog.dispatch.problem.environment import Observation, Params, in_turn
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.timing.timing_costs import TimingCosts, at, make_outlook
from maintlog.dispatch.wear.degradation import ALERT, FAILED

_LEVELS = {"tmh": Level.MODEL, "tmh:l2": Level.MODEL, "tmh:l1": Level.MOMENTS}
_MOST_PERMUTED = 5
_URGENCY_PERIODS = 8


def tmh_policy(name: str, network: Network) -> Policy:
    """Tries every order of visiting the five most urgent assets, and starts the cheapest.

    An asset's deadline is its expected failure at `tmh:L1`. At `tmh` (L2) it is the best age to
    repair that asset alone, and passing it costs what it is expected to. A repair is put off for
    as long as waiting a period is cheaper for the whole schedule.
    """
    if (level := _LEVELS.get(name.lower())) is None:
        raise InputError(f"{name}: the heuristic's forms are tmh:L1 and tmh:L2")
    horizon = _look_ahead(network)

    def prepare(weights: PyTree, params: Params) -> tuple[Params, TimingCosts]:
        stakes = RepairCosts.of(params)
        if level == Level.MODEL:
            return params, make_outlook(
                stakes, params.degradation.forecasts(horizon), params.degradation.new_value(stakes)
            )
        # Condition c is a certain failure c periods from now.
        certain = jnp.triu(jnp.ones((len(params.travel), horizon + 1, horizon + 1)))
        return params, make_outlook(stakes, certain, jnp.zeros(len(params.travel)))

    def act(
        weights: PyTree,
        context: tuple[Params, TimingCosts],
        memory: PyTree,
        observation: Observation,
        key: Array,
    ) -> tuple[Array, PyTree]:
        params, outlook = context
        if level == Level.MODEL:
            conditions = params.degradation.conditions(observation)
        else:
            left = jnp.clip(
                jnp.round(params.degradation.mean) - observation.periods + 1, 1, horizon
            )
            conditions = jnp.where(observation.status == FAILED, 0, left.astype(jnp.int32))
        choose = functools.partial(_choose, params, outlook, conditions)
        return in_turn(params, observation, choose)[0], memory

    return Policy(name, act, prepare, level=level)


def _choose(
    params: Params, outlook: TimingCosts, conditions: Array, seen: Observation, engineer: Array
) -> Array:
    assets, here = jnp.arange(len(seen.status)), seen.location[engineer]
    away = params.travel[here]
    loss = at(outlook.late, assets, conditions, away + _URGENCY_PERIODS) - at(
        outlook.late, assets, conditions, away
    )
    due = ((seen.status == ALERT) | (seen.status == FAILED)) & unclaimed(seen, engineer)
    size = min(_MOST_PERMUTED, len(assets))
    _, urgent = jax.lax.top_k(jnp.where(due, (jnp.maximum(loss, 0) + 1e-9) / (1 + away), -1), size)
    visits = urgent[np.array(list(itertools.permutations(range(size)))).T]

    # `tight` is the lateness of each order without a pause, and `paused` with one period's.
    place, time, tight, paused = here, jnp.int32(0), jnp.float32(0), jnp.float32(0)
    for asset in visits:
        time += due[asset] * params.travel[place, asset]
        tight += due[asset] * at(outlook.late, asset, conditions[asset], time)
        paused += due[asset] * at(outlook.late, asset, conditions[asset], time + 1)
        failed = at(outlook.risk, asset, conditions[asset], time) > 0.5
        time += due[asset] * jnp.where(failed, params.cm_time[asset], params.pm_time[asset])
        place = jnp.where(due[asset], asset, place)
    first = visits[0]
    now = tight + at(outlook.early, here, conditions[here], 0)
    # Of equal orders the first wins, and that starts with the most urgent asset.
    best = jnp.argmin(
        jnp.where(due[first], jnp.where(first == here, jnp.minimum(now, paused), tight), jnp.inf)
    )
    repair = (first == here) & (now <= paused)
    return jnp.where(due.any(), jnp.where(repair, len(assets), first)[best], here)


def _look_ahead(network: Network) -> int:
    """`H`: periods enough for two journeys and two repairs, within limits."""
    longest = int(network.travel_times.max()) + max(
        max(asset.pm_time, asset.cm_time) for asset in network.assets
    )
    return min(max(32, 2 * longest), 256)
