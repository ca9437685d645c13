"""The search for several routes, or an asymmetric one: annealing with soft limits.

A route may exceed its limits for a penalty, whose weight adapts so that the search keeps returning
to feasible plans. `plan` lists the variables.
"""

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import Machine
from maintlog.routing.solver.plan import Rules
from maintlog.routing.solver.problem_data import ProblemData
from maintlog.routing.solver.ruin_recreate import RuinAndRecreate
from maintlog.routing.solver.two_opt_star import try_two_opt_star

_TWO_OPT_TRIES = 6  # In each iteration. Most are rejected at the cost of a few reads.
_TARGET_SHIFT_BITS = 8  # The longest route aims at 1 / 2**8 below the best plan's.

_FEASIBLE_SHARE = 0.5  # Of the iterations. The penalty weight drifts until it gives this.
_WEIGHT_DRIFT = 2e-3
_MIN_WEIGHT = 0.01
_MAX_WEIGHT = 1e4
_SWEEP_GROWTH = 1.002
_SWEEP_END = 30


def search(
    state: dict[str, Array], data: ProblemData, rules: Rules, iterations: Array, temperature: Array
) -> dict[str, Array]:
    """Each iteration tries a few 2-opt and 2-opt* moves, then ruins and recreates the plan."""
    m = Machine(state)
    plan = RuinAndRecreate(m, data, rules)

    def threshold() -> Array:
        """The most that a move may cost, by Metropolis's rule."""
        return temperature * m.exponential()

    @m.repeat("iteration", iterations)
    def _() -> None:
        target = jnp.minimum(m.best_longest - (m.best_longest >> _TARGET_SHIFT_BITS), rules.shift)
        m.time_limit = jnp.where(rules.minimise_longest, target, rules.shift)

        m.length_change, m.penalty_change = 0, 0.0
        m.repeat("attempt", _TWO_OPT_TRIES)(lambda: try_two_opt_star(plan, threshold()))
        m.gap += m.length_change

        m.length_change, m.penalty_change = 0, 0.0
        plan.ruin()
        allowed_cost = threshold()
        plan.recreate(allowed_cost)
        is_complete = m.reinserted == m.removed_count
        accepted = is_complete & (m.length_change + m.penalty_change <= allowed_cost)
        m.when(is_complete & (m.infeasible_routes == 0))(plan.keep_if_best)
        m.gap += jnp.where(accepted, m.length_change, 0)
        m.when(~accepted)(plan.undo)

        m.penalty_weight = _next_weight(m.penalty_weight, m.infeasible_routes == 0, rules)

    return {name: m.variables()[name] for name in state}


def _next_weight(weight: Array, is_feasible: Array, rules: Rules) -> Array:
    drift = _WEIGHT_DRIFT * (_FEASIBLE_SHARE - is_feasible)
    adapted = jnp.clip(weight * (1 + drift), _MIN_WEIGHT, _MAX_WEIGHT)
    # No plan stays below the target for the longest route, so there the weight sweeps up instead.
    swept = jnp.where((weight > _SWEEP_END) & is_feasible, 1, weight * _SWEEP_GROWTH)
    return jnp.where(rules.minimise_longest, jnp.minimum(swept, _MAX_WEIGHT), adapted)
