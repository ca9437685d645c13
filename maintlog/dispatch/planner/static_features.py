"""What the planner works out once for a network, and the scales of its features.

The constants here are part of the shipped weights, which must be trained again if one changes.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.dispatch.planner import feature_names
from maintlog.dispatch.problem.environment import Params
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.timing.timing_costs import TimingCosts, timing_costs
from maintlog.dispatch.wear.sojourns import MOST_AGES

# The longest times, in strides, that are still common in the generated networks.
_LONG_JOURNEY = 12
_LONG_REPAIR = 6
_LONG_WARNING = 40
_JOURNEY_PERCENTILE = 90  # A few remote assets do not set the stride.

_LOOK_AHEAD = 32  # Strides of forecast.
_NEW_RISK_TIME = 8
_MOST_ANCHORS = 40
_PREMIUM_STRIDES = 8  # Spread over a typical warning, a failure's premium is a cost per stride.

# These bring features to about the size of the others.
_PREMIUM_SCALE = 4
_WORKLOAD_SCALE = 16
_LEAST_SCALED_WORKLOAD = 0.1

_COST_SLOPE = 4  # Of `squash_cost` at zero.
_TIME_SCALE = 4  # The time that `squash_time` takes to 1.


class StaticFeatures(NamedTuple):
    """A network as the planner sees it. The names of the fields are checkpoint keys.

    Attributes:
        exact: The network.
        params: The same, with times in strides of `stride` periods, as all that follows has.
        stride: The periods that count as one.
        outlook: The assets' timing costs, in `unit`.
        profile: `[M, C, 21]`, the `STATIC_FEATURES` of each asset in each condition.
        unit: A typical cost of a stride's delay.
        exposure: `[M]`, how much it matters to be near each asset in the long run.
        workload: `[M]`, the share of an engineer's time that keeping each asset going takes.
        present: `bool[M]`, whether an asset has any cost. Others are never visited.
        anchors: `[M, A]`, the travel to the `anchor_assets`, which stand for all in `exposure`.
    """

    exact: Params
    params: Params
    stride: Array
    outlook: TimingCosts
    profile: Array
    unit: Array
    exposure: Array
    workload: Array
    present: Array
    anchors: Array


def choose_stride(params: Params) -> int:
    """How many periods the planner takes for one, to bring times into the range it has learned."""
    journey = np.percentile(params.travel, _JOURNEY_PERCENTILE)
    repair = np.median(params.cm_time)
    warning = np.minimum(np.median(params.degradation.residual.mean), MOST_AGES)
    return math.ceil(max(journey / _LONG_JOURNEY, repair / _LONG_REPAIR, warning / _LONG_WARNING))


def static_features(exact: Params, stride: int = 1) -> StaticFeatures:
    """Works out the tables of the network `exact`, with `stride` periods counted as one."""
    period_costs = RepairCosts.of(exact)
    new_asset_value = exact.degradation.new_value(period_costs)
    costs = period_costs.per_stride(stride)
    params = exact._replace(
        travel=to_strides(exact.travel, stride),
        pm_time=to_strides(exact.pm_time, stride),
        cm_time=to_strides(exact.cm_time, stride),
        travel_cost=stride * exact.travel_cost,
    )

    renewal_value, failure_value = costs.stopping_values(new_asset_value)
    failure_premium = failure_value - renewal_value
    downtime_rate = costs.downtime - (1 - costs.discount) * failure_value
    delay_cost = jnp.maximum(failure_premium, 0) / _PREMIUM_STRIDES + downtime_rate
    # The mean is weighted by the cost itself, so that cheap assets and padding do not shrink it.
    unit = jnp.maximum(delay_cost @ delay_cost / (delay_cost.sum() + 1e-30), 1e-20)

    failure_cdf = params.degradation.forecasts(_LOOK_AHEAD, stride)
    risk, late, early = timing_costs(costs, failure_cdf, new_asset_value)
    timing = TimingCosts(risk, late / unit, early / unit)
    present = params.pm_cost + params.cm_cost + params.downtime_cost > 0
    new_failure_cdf = risk[:, 0]
    workload = _workload(params, present, new_failure_cdf)

    scaled_workload = _WORKLOAD_SCALE * workload + _LEAST_SCALED_WORKLOAD
    by_asset = {
        "failure_premium": squash_cost(failure_premium / unit / _PREMIUM_SCALE),
        "downtime_rate": squash_cost(downtime_rate / unit),
        "workload": squash_cost(workload),
        "downtime_rate_per_workload": squash_cost(downtime_rate / unit / scaled_workload),
        "pm_time": squash_time(params.pm_time),
        "cm_time": squash_time(params.cm_time),
        "new_risk": new_failure_cdf[:, _NEW_RISK_TIME],
    }
    return StaticFeatures(
        exact=exact,
        params=params,
        stride=jnp.int32(stride),
        outlook=timing,
        profile=_profile(timing, by_asset),
        unit=unit,
        exposure=delay_cost / unit * new_failure_cdf[:, -1],
        workload=workload,
        present=present,
        anchors=params.travel[:, anchor_assets(len(present))],
    )


def to_strides(periods: Array, stride: Array | int) -> Array:
    """Rounds to whole strides, but never to none."""
    return jnp.maximum((periods + stride // 2) // stride, periods > 0)


def anchor_assets(assets: int) -> np.ndarray:
    """A fixed sample, which keeps a decision's work in proportion to the number of assets."""
    return np.sort(np.random.RandomState(0).permutation(assets)[:_MOST_ANCHORS])


def squash_cost(cost: Array) -> Array:
    """Linear for small costs, which keeps them apart, and a square root for large ones."""
    return _COST_SLOPE * cost * jax.lax.rsqrt(1 + _COST_SLOPE**2 * jnp.abs(cost))


def squash_time(strides: Array) -> Array:
    """Brings any time between -2 and 2."""
    return 2 * strides / (jnp.abs(strides) + _TIME_SCALE)


def _workload(params: Params, present: Array, new_failure_cdf: Array) -> Array:
    """`[M]`: each asset's failure rate, times the duration of a mean journey and a repair."""
    failure_rate = new_failure_cdf[:, -1] / jnp.sum(1 - new_failure_cdf, axis=1)
    mean_journey = present @ params.travel / jnp.maximum(present.sum() - 1, 1)
    return failure_rate * (mean_journey + params.pm_time)


def _profile(timing: TimingCosts, by_asset: dict[str, Array]) -> Array:
    """`[M, C, 21]`: samples of the timing costs, and the `[M]` features `by_asset`."""
    columns = {}
    for time in feature_names.RISK_TIMES:
        columns[f"risk_{time}"] = timing.risk[..., time]
    for time in feature_names.LATENESS_TIMES:
        columns[f"lateness_{time}"] = squash_cost(timing.late[..., time] / time**0.5)
    for time in feature_names.EARLINESS_TIMES:
        columns[f"earliness_{time}"] = squash_cost(timing.early[..., time])
    for name, column in by_asset.items():
        columns[name] = jnp.broadcast_to(column[:, None], timing.risk.shape[:2])
    return jnp.stack([columns[name] for name in feature_names.STATIC_FEATURES], -1)
