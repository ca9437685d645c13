"""Regret: the cost above a lower bound, with most of the noise taken out.

With an engineer of its own each asset has a known least cost, and their sum is a lower bound.
Charge every period, for every asset, what the thing done to it is expected to cost above the best
thing for it alone. For a policy that does not see hidden states, the discounted sum of these
regrets has the same mean as the cost less the bound, and far less noise.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Step
from maintlog.dispatch.problem.environment import Ledger, Observation, Params, asset_costs
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.wear.degradation import FAILED, REPAIRING


class Regrets(NamedTuple):
    """A network's tables of regret.

    Attributes:
        leave: `[M, C]`, the regret of leaving an asset in a condition alone for a period.
        repair: `[M, C]`, the regret of starting its repair.
        bound: The lower bound. It counts the first period in full, as rewards do.
        values: `[M, C]`, each asset's least expected cost. Only `variant_regret` needs it.
    """

    leave: Array
    repair: Array
    bound: Array
    values: Array | None = None


def make_regrets(params: Params, for_variant: bool = False) -> Regrets:
    """The tables of a network whose degradation is a `HiddenChain`."""
    costs = RepairCosts.of(params)
    chain = params.degradation
    values = chain.values(costs)
    new_asset_value = values[:, 0]
    conditions = values.shape[1]
    is_failed = jnp.arange(conditions) == conditions - 1
    preventive, corrective = costs.repair_values(new_asset_value)
    leave_values = is_failed * costs.downtime[:, None] + costs.discount * chain.expect(values)
    repair_values = jnp.where(is_failed, corrective[:, None], preventive[:, None])
    return Regrets(
        leave=leave_values - values,
        repair=repair_values - values,
        bound=new_asset_value.sum(),
        values=values if for_variant else None,
    )


def regret(params: Params, regrets: Regrets, observation: Observation, ledger: Ledger) -> Array:
    """The regret of one period, from the observation at its start and what was done."""
    entries = jnp.arange(len(observation.status)), params.degradation.conditions(observation)
    by_asset = jnp.where(ledger.begun, regrets.repair[entries], regrets.leave[entries])
    # The whole of a repair is charged in the period in which it begins.
    return jnp.sum(by_asset * (observation.status != REPAIRING)) + ledger.travel


def variant_regret(
    params: Params,
    regrets: Regrets,
    observation: Observation,
    step: Step,
    next_observation: Observation,
) -> Array:
    """`regret`, plus whatever a variant's reward charges beyond the network's own costs.

    Those costs are worked out again, as a variant may have put its charge in the ledger too.
    """
    ledger = step.info
    down = (observation.status >= FAILED) | ledger.begun
    stock_cost = asset_costs(params, observation.status, ledger.begun, down).sum() + ledger.travel
    extra_cost = -step.reward - stock_cost
    # Regret counts on the least cost to come, which an episode that terminates does not pay.
    unpaid = params.discount * _least_cost_to_come(params, regrets, next_observation)
    stock_regret = regret(params, regrets, observation, ledger)
    return stock_regret + extra_cost - jnp.where(step.terminated, unpaid, 0)


def _least_cost_to_come(params: Params, regrets: Regrets, observation: Observation) -> Array:
    """The lower bound from `observation` on, with the downtime of the repairs under way."""
    assert regrets.values is not None
    assets = jnp.arange(len(observation.status))
    values = regrets.values[assets, params.degradation.conditions(observation)]
    is_repairer = observation.repairing[:, None] & (observation.location[:, None] == assets)
    periods_left = jnp.max(is_repairer * observation.busy[:, None], axis=0)
    discount = params.discount**periods_left
    downtime = params.downtime_cost * (1 - discount) / (1 - params.discount)
    return jnp.sum(downtime + discount * values)
