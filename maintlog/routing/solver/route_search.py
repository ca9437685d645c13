"""The search for several routes, or an asymmetric one: annealing with soft limits.

A route may exceed its limits at a price, which adapts so that the search keeps returning to
feasible plans.
"""

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import Machine
from maintlog.routing.solver.plan import Rules
from maintlog.routing.solver.problem_data import Landscape
from maintlog.routing.solver.ruin_recreate import Ruin
from maintlog.routing.solver.two_opt_star import exchange_tails

_FEASIBLE_SHARE = 0.5
_EXCHANGES = 6
_STRICTEST = 30


def search(
    state: dict[str, Array], land: Landscape, rules: Rules, steps: Array, heat: Array
) -> dict[str, Array]:
    """`record` is the best feasible plan's longest route if that counts, else 0; or `NEVER`."""
    m = Machine(state)
    fleet = Ruin(m, land, rules)

    @m.repeat("step", steps)
    def _() -> None:
        m.change, m.fines = 0, 0.0
        m.limit = jnp.where(
            rules.balance, jnp.minimum(m.record - (m.record >> 8), rules.shift), rules.shift
        )
        m.repeat("exchange", _EXCHANGES)(lambda: exchange_tails(fleet, heat * m.exponential()))
        m.gap += m.change
        m.stamp, m.taken, m.change, m.fines = m.stamp + 1, 0, 0, 0.0
        fleet.ruin()
        m.placed, allowance = 0, heat * m.exponential()

        # Further stops can only add to the cost, unless they fill up a route that has too few.
        @m.loop(
            lambda: (m.placed < m.taken) & ((m.change + m.fines <= allowance) | (rules.least > 0))
        )
        def _() -> None:
            node = m.order[m.placed]
            fleet.insert(node, fleet.best_place(node))
            m.placed += 1

        whole = m.placed == m.taken
        accepted = whole & (m.change + m.fines <= allowance)
        m.when(whole & (m.faults == 0))(fleet.keep_if_best)
        m.gap += jnp.where(accepted, m.change, 0)
        m.when(~accepted)(fleet.undo)
        drift = 2e-3 * (_FEASIBLE_SHARE - (m.faults == 0))
        adapted = jnp.clip(m.strictness * (1 + drift), 0.01, 1e4)
        # No plan is ever below the record, so its price sweeps from lenient to strict instead.
        swept = jnp.where((m.strictness > _STRICTEST) & (m.faults == 0), 1, m.strictness * 1.002)
        m.strictness = jnp.where(rules.balance, jnp.minimum(swept, 1e4), adapted)

    return {name: m.variables()[name] for name in state}
