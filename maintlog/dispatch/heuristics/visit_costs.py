"""What the scheduler works out once for a network: the cost of each visit, by its time."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.dispatch.problem.environment import Observation, Params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.timing import renewal
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.wear import sojourns
from maintlog.dispatch.wear.degradation import FAILED

LOOK_AHEAD = 200
"""The strides that are planned. A stride is one period, unless journeys are very long."""

NOT_DUE = 10**8
"""The time of a visit that is not to be made."""

# Further on, a coarse forecast only tells whether a later time would be better.
_FAR_STRIDES = 64
_FAR_LIVES = 6  # The typical lives that it spans, so that its end stands for never.
_ROUND_LIFE_SHARE = 0.7  # A round that took more of a typical life would come too late anyway.
_TOLL_SHARE = 0.3  # A period of travel takes time from other assets: this share of a cost rate.
_OVERDUE_SHARE = 0.3  # Of the downtime up to a late visit, that is charged, as plans will change.
_LEAST_WASTED_SHARE = 1e-3
_USUAL_VISITS, _OVERLOADED_VISITS = 12, 24  # In a round. Longer ones are too hard to search.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class VisitCosts:
    """The scheduler's context.

    Attributes:
        params: The network.
        stride: The periods between the times in `cost`. It is static, so dividing by it is quick.
        cost: `[M, C, LOOK_AHEAD + 1]`, of a repair just then, above one at the best time.
        due: `[M, C]`, that best time, in periods; or `NOT_DUE`.
        soonest: `int32[M, C]`, the strides before which a renewal costs more than none at all.
        affordable: `[M, C]`, the price of an engineer's period above which it no longer pays.
        toll: The cost of a period's travel: money, and time that other assets may need.
    """

    params: Params
    stride: int = dataclasses.field(metadata={"static": True})
    cost: Array
    due: Array
    soonest: Array
    affordable: Array
    toll: Array

    def due_times(self, observation: Observation) -> Array:
        """`int32[M]`: the best time for each asset's repair, in periods from now.

        While failed assets queue, an engineer's time has the price of their downtime. A renewal
        that cannot pay that price is not due.
        """
        queue_downtime = jnp.sum(self.params.downtime_cost * (observation.status == FAILED))
        price = queue_downtime / len(observation.busy)
        cells = jnp.arange(len(self.due)), self.params.degradation.conditions(observation)
        return jnp.where(price <= self.affordable[cells], self.due[cells], NOT_DUE)


def choose_visits(network: Network) -> int:
    """The length of an engineer's round.

    A crew that could not keep up by serving assets in turn needs longer rounds, whose journeys are
    shorter. Beyond the more urgent half of the fleet, a round would only renew too early.
    """
    assets_each = len(network.assets) / network.engineers
    visit_time = network.travel_times.mean() + np.mean([asset.pm_time for asset in network.assets])
    if assets_each * visit_time <= _typical_life(network):
        return _USUAL_VISITS
    return int(np.clip(assets_each / 2, _USUAL_VISITS, _OVERLOADED_VISITS))


def choose_strides(network: Network, visits: int, span: int = 1) -> tuple[int, int]:
    """The stride that lets the plan span a round of `visits`, and that of the coarse forecast.

    The plan also covers at least `span` periods.
    """
    typical_life = _typical_life(network)
    travel = network.travel_times
    round_length = min(visits * travel.mean(), _ROUND_LIFE_SHARE * typical_life)
    longest_return_trip = 2 * travel.max()
    stride = math.ceil(max(round_length, longest_return_trip, span) / LOOK_AHEAD)
    far_span = max(_FAR_LIVES * typical_life, 2 * LOOK_AHEAD * stride)
    return stride, math.ceil(far_span / _FAR_STRIDES)


def visit_costs(params: Params, stride: int, far_stride: int) -> VisitCosts:
    """The tables of a network, from its model's forecasts."""
    model = params.degradation
    repair_costs = RepairCosts.of(params)
    times, failure_cdf = _forecasts(params, stride, far_stride)
    planned_times = times[: LOOK_AHEAD + 1]

    journey = renewal.usual_journey(params.travel)
    _, premiums = renewal.repair_costs(params, journey)
    premium = premiums[:, None]
    waiting = renewal.waiting_costs(times, failure_cdf, premium, model.running_worth(repair_costs))
    best_time = renewal.best_time(times, waiting, premium)
    cost = (waiting - waiting.min(axis=-1, keepdims=True))[..., : len(planned_times)]

    # Where a visit must be late, a failure will wait for it too.
    overdue_risk = failure_cdf[..., : len(planned_times)] * (planned_times > best_time[..., None])
    stride_downtime = _OVERDUE_SHARE * stride * params.downtime_cost[:, None, None]
    cost += stride_downtime * jnp.cumsum(overdue_risk, axis=-1)

    # A failed asset is always wanted back, also where its downtime is cheaper than its upkeep.
    cost_rate = model.new_value(repair_costs) * (1 - params.discount)
    delay_cost = jnp.maximum(params.downtime_cost - cost_rate, cost_rate)
    is_failed = failure_cdf[..., 0] >= 1
    cost = jnp.where(is_failed[..., None], delay_cost[:, None, None] * planned_times, cost)

    due = jnp.where(best_time < planned_times[-1], best_time, NOT_DUE)
    due = jnp.where(is_failed, 0, due).astype(jnp.int32)
    toll = params.travel_cost + _TOLL_SHARE * jnp.mean(cost_rate)
    beats_never = waiting[..., : len(planned_times)] <= waiting[..., -1:]
    soonest = jnp.where(is_failed, 0, beats_never.argmax(axis=-1)).astype(jnp.int32)
    gain = _gain_per_added_visit(times, failure_cdf, waiting)
    affordable = jnp.where(is_failed, jnp.inf, gain / (journey + params.pm_time)[:, None])
    return VisitCosts(params, stride, cost, due, soonest, affordable, toll)


def _gain_per_added_visit(times: np.ndarray, failure_cdf: Array, waiting: Array) -> Array:
    """`[M, C]`: what the best renewal saves, over the visits that it adds in the long run.

    Those are the share of a whole life that it throws away. Just before a certain failure there
    are none, as the engineer would have come anyway.
    """
    running = renewal.running_time(times, failure_cdf)
    life_left = running[..., -1]
    used = jnp.take_along_axis(running, waiting.argmin(axis=-1, keepdims=True), axis=-1)[..., 0]
    wasted_share = (life_left - used) / life_left.max(axis=-1, keepdims=True)
    gain = waiting[..., -1] - waiting.min(axis=-1)
    return gain / jnp.maximum(wasted_share, _LEAST_WASTED_SHARE)


def _typical_life(network: Network) -> float:
    kinds = {asset.advance: asset for asset in network.assets}.values()
    mean_lives = [sum(sojourns.moments(stay)[0] for stay in kind.hidden_stays()) for kind in kinds]
    return min(float(np.median(mean_lives)), sojourns.MOST_AGES)


def _forecasts(params: Params, stride: int, far_stride: int) -> tuple[np.ndarray, Array]:
    """`[T]` times, the planned ones and then the coarse ones, and the `[M, C, T]` failure CDF."""
    planned_times = stride * np.arange(LOOK_AHEAD + 1)
    far_times = far_stride * np.arange(_FAR_STRIDES + 1)
    first_beyond = np.searchsorted(far_times, planned_times[-1], side="right")
    planned_cdf = params.degradation.forecasts(LOOK_AHEAD, stride)
    far_cdf = params.degradation.forecasts(_FAR_STRIDES, far_stride)
    times = np.append(planned_times, far_times[first_beyond:])
    return times, jnp.concatenate([planned_cdf, far_cdf[..., first_beyond:]], axis=-1)
