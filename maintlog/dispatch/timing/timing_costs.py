"""What it costs to come early or late to an asset, from its chance of failing in each period."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.dispatch.timing.repair_costs import RepairCosts

_LEAST_SURVIVAL = 1e-6  # Keeps the last hazard finite for an asset that has surely failed.


class TimingCosts(NamedTuple):
    """`[M, C, H + 1]` tables, by asset, condition and periods from now.

    Attributes:
        risk: The chance of being failed by then.
        late: The lateness: the extra cost if no repair can start before then.
        early: The earliness: the further cost of repairing just then, in place of at the best time
            after.
    """

    risk: Array
    late: Array
    early: Array


def timing_costs(costs: RepairCosts, failure_cdf: Array, new_asset_value: Array) -> TimingCosts:
    """Earliness and lateness costs of each asset, by single-asset optimal stopping.

    Past the forecast, its last hazard is taken to hold.

    Args:
        costs: Discounted repair and downtime costs, each `[M]`.
        failure_cdf: `[M, C, H + 1]`, the chance that an asset in a condition has failed within
            `h` periods.
        new_asset_value: `[M]`, the expected discounted cost from a renewal onward.

    Returns:
        The tables, discounted to now.
    """
    renewal_value, failure_value = (
        value[:, None] for value in costs.stopping_values(new_asset_value)
    )
    risk = jnp.moveaxis(failure_cdf, -1, 0)  # From here on, time is the first axis.
    survival = 1 - risk
    working_value = _working_value(costs, risk, survival, renewal_value, failure_value)

    discounts = costs.discount ** jnp.arange(len(risk))[:, None, None]
    downtime_before = _sums_before(discounts * risk * costs.downtime[:, None])
    value_if_free_from = downtime_before + discounts * (risk * failure_value + working_value)
    late = jnp.maximum(value_if_free_from - value_if_free_from[0], 0)

    # Repairing a failed asset is a loss where leaving it down would be cheaper.
    _, corrective_value = costs.repair_values(new_asset_value)
    needless_repair = risk * (corrective_value[:, None] - failure_value)
    early = discounts * (survival * renewal_value - working_value + needless_repair)
    return TimingCosts(*(jnp.moveaxis(table, 0, -1) for table in (risk, late, early)))


def look_up(table: Array, assets: Array, conditions: Array, periods: Array | int) -> Array:
    """Entries of an `[M, C, H + 1]` table. A time past its end counts as the end."""
    _, condition_count, length = table.shape
    index = (assets * condition_count + conditions) * length + jnp.minimum(periods, length - 1)
    return table.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _working_value(
    costs: RepairCosts, risk: Array, survival: Array, renewal_value: Array, failure_value: Array
) -> Array:
    """`[H + 1, M, C]`: survival to each time, times the least cost from then on if working."""
    failure_pmf = jnp.diff(risk, axis=0)

    def step_back(later_value: Array, period: tuple[Array, Array]) -> tuple[Array, Array]:
        surviving, failing = period
        renew = surviving * renewal_value
        wait = costs.discount * (failing * failure_value + later_value)
        value = jnp.minimum(renew, wait)
        return value, value

    last_hazard = failure_pmf[-1] / jnp.maximum(survival[-2], _LEAST_SURVIVAL)
    run_to_failure = costs.waiting_value(last_hazard, failure_value)
    last = survival[-1] * jnp.minimum(renewal_value, run_to_failure)
    _, earlier = jax.lax.scan(step_back, last, (survival[:-1], failure_pmf), reverse=True)
    return jnp.concatenate([earlier, last[None]])


def _sums_before(terms: Array) -> Array:
    """The exclusive cumulative sum along the first axis."""
    zeros = jnp.zeros(terms.shape[1:], terms.dtype)
    return jax.lax.scan(lambda total, term: (total + term, total), zeros, terms)[1]
