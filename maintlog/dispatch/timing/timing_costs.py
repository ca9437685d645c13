"""What it costs to come early or late to an asset, from its chance of failing in each period."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.dispatch.timing.repair_costs import RepairCosts


class TimingCosts(NamedTuple):
    """`[M, C, H + 1]`, by asset, condition and periods from now.

    Attributes:
        risk: The chance of being failed by then.
        late: The extra cost if no repair can start before then.
        early: The further cost of repairing just then, in place of at the best time after.
    """

    risk: Array
    late: Array
    early: Array


def make_outlook(stakes: RepairCosts, forecasts: Array, new: Array) -> TimingCosts:
    """Solves when to repair each asset alone, given `Degradation.forecasts` and a new one's cost.

    Past the forecast, its last hazard is taken to hold.
    """
    renew, failed = (cost[:, None] for cost in stakes.renewals(new))
    risk, discount = jnp.moveaxis(forecasts, -1, 0), stakes.discount
    alive, failing = 1 - risk, jnp.diff(risk, axis=0)

    def sooner(later: Array, period: tuple[Array, Array]) -> tuple[Array, Array]:
        best = jnp.minimum(period[0] * renew, discount * (period[1] * failed + later))
        return best, best

    # All future cost of the chance that is still working, when repaired at the best time.
    last = alive[-1] * jnp.minimum(
        renew, stakes.run_out(failing[-1] / jnp.maximum(alive[-2], 1e-6), failed)
    )
    working = jnp.concatenate(
        [jax.lax.scan(sooner, last, (alive[:-1], failing), reverse=True)[1], last[None]]
    )
    weights = discount ** jnp.arange(len(risk))[:, None, None]
    down = weights * risk * stakes.downtime[:, None]
    _, downtime = jax.lax.scan(
        lambda total, more: (total + more, total), jnp.zeros_like(last), down
    )
    available = downtime + weights * (risk * failed + working)
    wasted = risk * (stakes.repairs(new)[1][:, None] - failed)
    tables = (
        risk,
        jnp.maximum(available - available[0], 0),
        weights * (alive * renew - working + wasted),
    )
    return TimingCosts(*(jnp.moveaxis(table, 0, -1) for table in tables))


def at(table: Array, assets: Array, conditions: Array, periods: Array | int) -> Array:
    """Entries of an outlook's table. A time past its end counts as the end."""
    _, count, length = table.shape
    index = (assets * count + conditions) * length + jnp.minimum(periods, length - 1)
    return table.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
