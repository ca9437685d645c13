"""The moves that removing a few stops cannot make: 2-opt within a route, and 2-opt* across two."""

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import at
from maintlog.routing.solver.plan import NEIGHBOURS, Plan

_NEAR = 10
_LONG = 100  # A move walks its routes, so in longer ones it is tried more rarely.


def exchange_tails(plan: Plan, allowance: Array) -> None:
    """Joins a random stop `a` to a neighbour `b`, if that costs less than `allowance`.

    From `b` the route goes on as before or, if `turned`, backwards. The stop that `b` leaves,
    `loose`, is joined to what followed `a`.
    """
    m, rules = plan.m, plan.rules
    a = m.below(plan.depot)
    b = at(plan.land.neighbours, a * NEIGHBOURS + 1 + m.below(jnp.minimum(_NEAR, plan.depot - 1)))
    one, other = m.route[a], m.route[b]
    same = one == other
    turned = same | (rules.symmetric & (m.below(2) == 0))
    cut, loose = jnp.where(turned, b, m.previous[b]), jnp.where(turned, m.next[b], m.previous[b])
    joins, legs = (plan.distance(a, b), plan.distance(loose, m.next[a])), (m.leg[a], m.leg[cut])
    change = sum(joins) - sum(legs)
    new = (b < plan.depot) & (b != m.next[a]) & (rules.symmetric | ~same)

    @m.when(new & (change < allowance) & (m.below(m.size[one]) < _LONG))
    def _() -> None:
        totals = [(m.load[route], m.time[route], m.size[route]) for route in (one, other)]
        tails = [_tail(plan, node) for node in (a, cut)]
        heads = [
            (total[0] - tail[0], total[1] - tail[1] - leg, total[2] - tail[2])
            for total, tail, leg in zip(totals, tails, legs, strict=True)
        ]
        moved, left = (
            [jnp.where(turned, *pair) for pair in zip(*parts, strict=True)]
            for parts in ((heads[1], tails[1]), (tails[1], heads[1]))
        )
        fines = -sum(plan.fine(*total) for total in totals)
        for first, second, join in zip((heads[0], left), (moved, tails[0]), joins, strict=True):
            fines += plan.fine(
                first[0] + second[0], first[1] + second[1] + join, first[2] + second[2]
            )
        between = tails[0][2] - tails[1][2]

        @m.when(jnp.where(same, between > 0, change + m.strictness * fines < allowance))
        def _() -> None:
            # Three shifts of stops: turn a stretch round, move b's part, and move a's tail.
            start = jnp.where(same, a, plan.depot + other)
            counts = (
                turned * (jnp.where(same, between, totals[1][2]) - 1),
                ~same * moved[2],
                ~same * tails[0][2],
            )
            m.source, m.target = m.next[start], start

            @m.repeat("shift", 3)
            def _() -> None:
                @m.repeat(
                    "shifted",
                    jnp.where(m.shift == 0, counts[0], jnp.where(m.shift == 1, *counts[1:])),
                )
                def _() -> None:
                    plan.remove(node := m.next[m.source])
                    plan.insert(node, m.target)
                    m.target = jnp.where(m.shift == 0, m.target, node)

                m.source, m.target = (
                    jnp.where(m.shift == 0, *pair) for pair in ((loose, m.target), (a, loose))
                )


def _tail(plan: Plan, start: Array) -> tuple[Array, Array, Array]:
    """The load, time and number of the stops after `start`."""
    m, rules = plan.m, plan.rules
    m.node, m.carried, m.spent, m.counted = m.next[start], 0, 0, 0

    @m.loop(lambda: m.node < plan.depot)
    def _() -> None:
        m.carried += at(rules.demand, m.node)
        m.spent += at(rules.service, m.node) + m.leg[m.node]
        m.node, m.counted = m.next[m.node], m.counted + 1

    return m.carried, m.spent, m.counted
