"""The moves that removing a few stops cannot make: 2-opt within a route, and 2-opt* across two.

Cutting an edge leaves a route's *head*, from the depot to the cut, and its *tail*, from there on.
"""

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import at
from maintlog.routing.solver.plan import NEIGHBOURS, Plan, Totals

_NEAR = 10  # A stop is joined to one of so many neighbours.
_LONG_ROUTE = 100  # A move walks its routes, so in longer ones it is tried more rarely.


def try_two_opt_star(plan: Plan, allowed_cost: Array) -> None:
    """Joins a random stop `a` to a neighbour `b`, if that costs less than `allowed_cost`.

    From `b` the route goes on as before or, if `reverses`, backwards. The stop that `b` leaves,
    `loose`, is joined to what followed `a`.
    """
    m, rules = plan.m, plan.rules
    a = m.below(plan.depot)
    rank = 1 + m.below(jnp.minimum(_NEAR, plan.depot - 1))
    b = at(plan.data.neighbours, a * NEIGHBOURS + rank)
    route_a = m.route[a]
    route_b = m.route[b]
    same_route = route_a == route_b
    reverses = same_route | (rules.symmetric & (m.below(2) == 0))
    cut_after = jnp.where(reverses, b, m.previous[b])
    loose = jnp.where(reverses, m.next[b], m.previous[b])
    added_a = plan.distance(a, b)
    added_b = plan.distance(loose, m.next[a])
    removed_a = m.leg[a]
    removed_b = m.leg[cut_after]
    length_change = (added_a + added_b) - (removed_a + removed_b)
    is_move = (b < plan.depot) & (b != m.next[a]) & (rules.symmetric | ~same_route)

    @m.when(is_move & (length_change < allowed_cost) & (m.below(m.size[route_a]) < _LONG_ROUTE))
    def _() -> None:
        whole_a = plan.totals(route_a)
        whole_b = plan.totals(route_b)
        tail_a = _tail(plan, a)
        tail_b = _tail(plan, cut_after)
        head_a = _head(whole_a, tail_a, removed_a)
        head_b = _head(whole_b, tail_b, removed_b)
        moved = _select(reverses, head_b, tail_b)
        staying = _select(reverses, tail_b, head_b)
        penalty_change = -(plan.penalty(whole_a) + plan.penalty(whole_b))
        penalty_change += plan.penalty(_join(head_a, added_a, moved))
        penalty_change += plan.penalty(_join(staying, added_b, tail_a))
        cost = length_change + m.penalty_weight * penalty_change
        segment_size = tail_a.size - tail_b.size  # Within one route, the stops after a up to b.

        @m.when(jnp.where(same_route, segment_size > 0, cost < allowed_cost))
        def _() -> None:
            _relink(
                plan,
                a,
                loose,
                reverse_after=jnp.where(same_route, a, plan.depot + route_b),
                reversed_count=reverses * (jnp.where(same_route, segment_size, whole_b.size) - 1),
                count_to_a=~same_route * moved.size,
                count_to_b=~same_route * tail_a.size,
            )


def _relink(
    plan: Plan,
    a: Array,
    loose: Array,
    reverse_after: Array,
    reversed_count: Array,
    count_to_a: Array,
    count_to_b: Array,
) -> None:
    """Makes the move stop by stop, in three passes that share one loop, to keep the kernel small.

    The first reverses a segment, the second moves b's part to follow `a`, and the third moves a's
    old tail to follow `loose`. Each moves the stops after `m.source` to follow `m.target`.
    """
    m = plan.m
    m.source = m.next[reverse_after]
    m.target = reverse_after

    @m.repeat("phase", 3)
    def _() -> None:
        is_reversal = m.phase == 0
        moved_count = jnp.where(m.phase == 1, count_to_a, count_to_b)

        @m.repeat("moved", jnp.where(is_reversal, reversed_count, moved_count))
        def _() -> None:
            node = m.next[m.source]
            plan.remove(node)
            plan.insert(node, m.target)
            m.target = jnp.where(is_reversal, m.target, node)

        m.source = jnp.where(is_reversal, loose, m.target)
        m.target = jnp.where(is_reversal, a, loose)


def _tail(plan: Plan, start: Array) -> Totals:
    """The totals of the stops after `start`, with the way back to the depot."""
    m, rules = plan.m, plan.rules
    m.node = m.next[start]
    m.tail_load = m.tail_time = m.tail_size = 0

    @m.loop(lambda: m.node < plan.depot)
    def _() -> None:
        m.tail_load += at(rules.demand, m.node)
        m.tail_time += at(rules.service, m.node) + m.leg[m.node]
        m.tail_size += 1
        m.node = m.next[m.node]

    return Totals(m.tail_load, m.tail_time, m.tail_size)


def _head(whole: Totals, tail: Totals, cut_edge: Array) -> Totals:
    return Totals(whole.load - tail.load, whole.time - tail.time - cut_edge, whole.size - tail.size)


def _join(head: Totals, edge: Array, tail: Totals) -> Totals:
    return Totals(head.load + tail.load, head.time + tail.time + edge, head.size + tail.size)


def _select(condition: Array, chosen: Totals, otherwise: Totals) -> Totals:
    return Totals(*(jnp.where(condition, *pair) for pair in zip(chosen, otherwise, strict=True)))
