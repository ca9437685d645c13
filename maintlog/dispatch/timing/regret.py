"""Cost above a lower bound, with most of the luck taken out.

With an engineer of its own each asset has a known least cost, and their sum is a lower bound.
Charge every period, for every asset, what the thing done to it is expected to cost above the best
thing for it alone. For a policy that does not see hidden states, the discounted sum of these
regrets has the same mean as the cost less the bound, and far less noise.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from maintlog.dispatch.problem.environment import Ledger, Observation, Params
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.wear.degradation import REPAIRING


class Regrets(NamedTuple):
    """`[M, C]` regrets of leaving an asset and of repairing it, and the bound, a scalar."""

    leave: Array
    repair: Array
    bound: Array


def make_regrets(params: Params) -> Regrets:
    """For a `HiddenChain`. The bound counts the first period in full, as rewards do."""
    stakes, chain = RepairCosts.of(params), params.degradation
    values = chain.values(stakes)
    failed = jnp.arange(values.shape[1]) == values.shape[1] - 1
    preventive, corrective = (cost[:, None] for cost in stakes.repairs(values[:, 0]))
    leave = failed * stakes.downtime[:, None] + stakes.discount * chain.expect(values)
    return Regrets(
        leave - values, jnp.where(failed, corrective, preventive) - values, values[:, 0].sum()
    )


def regret(params: Params, regrets: Regrets, seen: Observation, ledger: Ledger) -> Array:
    """Of one period, from what was seen at its start and what was done."""
    where = jnp.arange(len(seen.status)), params.degradation.conditions(seen)
    each = jnp.where(ledger.begun, regrets.repair[where], regrets.leave[where])
    return jnp.sum(each * (seen.status != REPAIRING)) + ledger.travel
