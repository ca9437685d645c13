"""The travelling maintainer heuristic (thesis section 7.4.2)."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.dispatch.heuristics.ranking import unclaimed
from maintlog.dispatch.problem.environment import Observation, Params, in_turn
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.timing.timing_costs import TimingCosts, look_up, timing_costs
from maintlog.dispatch.timing.visit_orders import all_orders, likely_repair_time, timetable
from maintlog.dispatch.wear.degradation import ALERT, FAILED

_LEVELS = {"tmh": Level.MODEL, "tmh:l2": Level.MODEL, "tmh:l1": Level.MOMENTS}
_MOST_ORDERED = 5  # Assets whose every order is tried. The work is its factorial.
_URGENCY_PERIODS = 8  # An asset's urgency is the cost of putting it off by so long.
_LEAST_URGENCY = 1e-9  # Ranks by distance the assets whose delay costs nothing.
_LEAST_LOOK_AHEAD = 32  # Periods.
_MOST_LOOK_AHEAD = 256  # The tables at L1 grow with its square.


def tmh_policy(name: str, network: Network) -> Policy:
    """Tries every order of visiting the five most urgent assets, and starts the cheapest.

    An asset's deadline is its expected failure at `tmh:L1`. At `tmh` (L2) it is the best age to
    repair that asset alone, and passing it costs what it is expected to. A repair is put off for
    as long as waiting a period is cheaper for the whole schedule.
    """
    level = _LEVELS.get(name.lower())
    if level is None:
        raise InputError(f"{name}: the heuristic's forms are tmh:L1 and tmh:L2")
    look_ahead = _look_ahead(network)

    def prepare(weights: PyTree, params: Params) -> tuple[Params, TimingCosts]:
        costs = RepairCosts.of(params)
        if level == Level.MODEL:
            failure_cdf = params.degradation.forecasts(look_ahead)
            new_asset_value = params.degradation.new_value(costs)
        else:
            # Condition c is a certain failure c periods from now.
            assets = len(params.travel)
            failure_cdf = jnp.triu(jnp.ones((assets, look_ahead + 1, look_ahead + 1)))
            new_asset_value = jnp.zeros(assets)
        return params, timing_costs(costs, failure_cdf, new_asset_value)

    def act(
        weights: PyTree,
        context: tuple[Params, TimingCosts],
        memory: PyTree,
        observation: Observation,
        key: Array,
    ) -> tuple[Array, PyTree]:
        params, timing = context
        if level == Level.MODEL:
            conditions = params.degradation.conditions(observation)
        else:
            conditions = _periods_to_expected_failure(params, observation, look_ahead)
        choose = functools.partial(_choose, params, timing, conditions)
        action, _ = in_turn(params, observation, choose)
        return action, memory

    return Policy(name, act, prepare, level=level)


def _periods_to_expected_failure(
    params: Params, observation: Observation, look_ahead: int
) -> Array:
    """`int32[M]`: 0 for a failed asset, and at least 1 for any other, even if it is overdue."""
    periods_left = jnp.round(params.degradation.mean) - observation.periods + 1
    clipped = jnp.clip(periods_left, 1, look_ahead).astype(jnp.int32)
    return jnp.where(observation.status == FAILED, 0, clipped)


def _choose(
    params: Params,
    timing: TimingCosts,
    conditions: Array,
    observation: Observation,
    engineer: Array,
) -> Array:
    """One engineer's pick: the start of the cheapest order of visits."""
    here = observation.location[engineer]
    repair = len(observation.status)
    needs_visit = (observation.status == ALERT) | (observation.status == FAILED)
    due = needs_visit & unclaimed(observation, engineer)
    orders = all_orders(_most_urgent(timing, conditions, due, params.travel[here]))

    def repair_time(asset: Array, arrival: Array) -> Array:
        risk = look_up(timing.risk, asset, conditions[asset], arrival)
        return likely_repair_time(risk, params.pm_time[asset], params.cm_time[asset])

    visits = timetable(
        params.travel, orders, here, jnp.int32(0), lambda asset: due[asset], repair_time
    )
    lateness = jnp.float32(0)
    lateness_after_wait = jnp.float32(0)
    for asset, made, arrival in visits:
        lateness += made * look_up(timing.late, asset, conditions[asset], arrival)
        lateness_after_wait += made * look_up(timing.late, asset, conditions[asset], arrival + 1)

    first = orders[0]
    starts_here = first == here
    repair_now = lateness + look_up(timing.early, here, conditions[here], 0)
    costs = jnp.where(starts_here, jnp.minimum(repair_now, lateness_after_wait), lateness)
    # Of equal orders the first wins, and that starts with the most urgent asset.
    best = jnp.argmin(jnp.where(due[first], costs, jnp.inf))
    picks = jnp.where(starts_here & (repair_now <= lateness_after_wait), repair, first)
    return jnp.where(due.any(), picks[best], here)


def _most_urgent(timing: TimingCosts, conditions: Array, due: Array, journey: Array) -> Array:
    """The few assets with the highest cost of delay over distance, with those `due` first."""
    assets = jnp.arange(len(due))
    put_off = look_up(timing.late, assets, conditions, journey + _URGENCY_PERIODS)
    urgency = put_off - look_up(timing.late, assets, conditions, journey)
    priority = (jnp.maximum(urgency, 0) + _LEAST_URGENCY) / (1 + journey)
    return jax.lax.top_k(jnp.where(due, priority, -1), min(_MOST_ORDERED, len(due)))[1]


def _look_ahead(network: Network) -> int:
    """`H`: periods enough for two journeys and two repairs, within limits."""
    longest_journey = int(network.travel_times.max())
    longest_repair = max(max(asset.pm_time, asset.cm_time) for asset in network.assets)
    wanted = 2 * (longest_journey + longest_repair)
    return min(max(_LEAST_LOOK_AHEAD, wanted), _MOST_LOOK_AHEAD)
