"""The moves that removing a few stops cannot make: 2-opt, 2-opt*, and a change of vehicles.

Cutting a leg leaves a route's *head*, from the depot to the cut, and its *tail*, from there on. A
move is chosen on an estimate of its cost, and then made; the plan prices it exactly. The machine
holds the choice: the legs after `cut_a` and `cut_b` are cut, and joined as `reverses` says.
"""

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import at
from maintlog.routing.solver.plan import Plan
from maintlog.routing.solver.problem_data import BARRED
from maintlog.routing.solver.ruin_recreate import NEIGHBOURS
from maintlog.routing.solver.schedule import Head, Tail

_NEAR = 12  # A stop is joined to one of so many neighbours.
_LONG_ROUTE = 100  # A move walks its routes, so in longer ones it is tried more rarely.


def try_two_opt_star(plan: Plan, a: Array, allowed_cost: Array) -> None:
    """Sets `m.is_chosen` if joining `a` to a random neighbour `b` seems to cost little enough.

    From `b` the route goes on as before or, if `reverses`, backwards. The node that `b` leaves,
    `loose`, is joined to what followed `a`.
    """
    m, rules, nodes = plan.m, plan.rules, plan.nodes
    b = at(plan.data.neighbours, a * NEIGHBOURS + 1 + m.below(_NEAR))
    route_a = nodes.get("route", a)
    route_b = nodes.get("route", b)
    same_route = route_a == route_b
    reverses = same_route
    if not plan.schedule:
        reverses |= rules.symmetric & (m.below(2) == 0)
    after_a = nodes.get("next", a)
    before_b = nodes.get("previous", b)
    cut_b = jnp.where(reverses, b, before_b)
    loose = jnp.where(reverses, nodes.get("next", b), before_b)
    vehicle = rules.vehicles.of(route_a)
    added = plan.distance(a, b, vehicle) + plan.distance(loose, after_a, vehicle)
    length_change = added - nodes.get("leg", a) - nodes.get("leg", cut_b)
    is_move = (jnp.minimum(route_a, route_b) >= 0) & (b != after_a) & (b != a)
    is_move &= rules.symmetric | ~same_route
    is_due = m.below(plan.routes.get("size", route_a)) < _LONG_ROUTE

    @m.when(is_move & is_due & (length_change < allowed_cost))
    def _() -> None:
        cost = length_change
        if plan.schedule:
            cost += _time_penalty(plan, a, b, loose, after_a, same_route)

        @m.when(cost < allowed_cost)
        def _() -> None:
            load_a, size_a, barred_a = _tail(plan, a, route_b)
            load_b, size_b, barred_b = _tail(plan, cut_b, route_a)
            whole_a, whole_b = plan.routes.get("load", route_a), plan.routes.get("load", route_b)
            gained = jnp.where(reverses, whole_b - load_b, load_b) - load_a
            overload = sum(
                jnp.maximum(load + change, capacity) - jnp.maximum(load, capacity)
                for load, change, capacity in (
                    (whole_a, gained, vehicle.capacity),
                    (whole_b, -gained, rules.vehicles.of(route_b).capacity),
                )
            )
            penalty = m.load_weight * plan.tuning.load_penalty * overload
            is_promising = (cost + penalty < allowed_cost) & (barred_a + barred_b * ~reverses == 0)
            m.is_chosen = jnp.where(same_route, size_a > size_b, is_promising)
            m.cut_a, m.cut_b, m.reverses = a, cut_b, reverses


def choose_vehicle_change(plan: Plan, stop: Array, other: Array) -> None:
    """Gives the vehicle `other` the route of `stop`, or the tail after it.

    The vehicle gives its own route in return, or keeps it and drives the other after it.
    """
    m, nodes = plan.m, plan.nodes
    route = nodes.get("route", stop)
    other_depot = plan.first_depot + other
    m.cut_a = jnp.where(m.below(4) > 0, plan.first_depot + route, stop)
    m.cut_b = jnp.where(m.below(4) > 0, other_depot, nodes.get("previous", other_depot))
    m.reverses = False
    m.is_chosen = (route >= 0) & (route != other)


def relink(plan: Plan) -> None:
    """Makes the chosen move stop by stop, in three passes that share one loop, for a small kernel.

    The first reverses a segment, the second moves b's part to follow `a`, and the third moves a's
    old tail to follow `loose`. Each moves the stops after `m.source` to follow `m.follows`.
    """
    m, nodes = plan.m, plan.nodes
    a, cut_b, reverses = m.cut_a, m.cut_b, m.reverses
    route_a = nodes.get("route", a)
    route_b = nodes.get("route", cut_b)
    same_route = route_a == route_b
    loose = jnp.where(reverses, nodes.get("next", cut_b), cut_b)
    tail_a = _tail(plan, a, None)[1]
    tail_b = _tail(plan, cut_b, None)[1]
    size_b = plan.routes.get("size", route_b)
    reversed_count = reverses * (jnp.where(same_route, tail_a - tail_b, size_b) - 1)
    count_to_a = ~same_route * jnp.where(reverses, size_b - tail_b, tail_b)
    count_to_b = ~same_route * tail_a
    m.follows = jnp.where(same_route, a, plan.first_depot + route_b)
    m.source = nodes.get("next", m.follows)

    @m.repeat("phase", 3)
    def _() -> None:
        is_reversal = m.phase == 0
        moved_count = jnp.where(m.phase == 1, count_to_a, count_to_b)

        @m.repeat("moved", jnp.where(is_reversal, reversed_count, moved_count))
        def _() -> None:
            node = nodes.get("next", m.source)
            plan.remove(node)
            plan.insert(node, m.follows)
            m.follows = jnp.where(is_reversal, m.follows, node)

        m.source = jnp.where(is_reversal, loose, m.follows)
        m.follows = jnp.where(is_reversal, a, loose)


def _tail(plan: Plan, start: Array, route: Array | None) -> tuple[Array, Array, Array]:
    """The load and the number of the stops after `start`, and how many `route` may not take."""
    m, rules = plan.m, plan.rules
    m.node = plan.nodes.get("next", start)
    m.tail_load = m.tail_size = m.tail_barred = 0

    @m.loop(lambda: m.node < plan.first_depot)
    def _() -> None:
        m.tail_load += at(rules.demand, m.node)
        m.tail_size += 1
        if rules.pair_costs is not None and route is not None:
            m.tail_barred += rules.pair_cost(m.node, route) == BARRED
        m.node = plan.nodes.get("next", m.node)

    return m.tail_load, m.tail_size, m.tail_barred


def _time_penalty(
    plan: Plan, a: Array, b: Array, loose: Array, after_a: Array, same_route: Array
) -> Array:
    """An estimate, from the lateness where heads and tails meet. It overlooks breaks."""
    m, nodes, timing = plan.m, plan.nodes, plan.schedule
    assert timing
    route_a, route_b = nodes.get("route", a), nodes.get("route", b)
    vehicle = plan.rules.vehicles.of(route_a)

    def warp(start: Array, end: Array) -> Array:
        head = timing.load(Head, nodes.get, start)[0]
        tail = timing.load(Tail, nodes.get, end)[0]
        arrival = head.ready + plan.travel(start, end, vehicle)
        return head.warp + tail.warp + jnp.maximum(arrival - tail.latest, 0)

    excess = plan.routes.get("excess", route_a) + plan.routes.get("excess", route_b)
    exchanged = warp(a, b) + warp(loose, after_a) - excess
    # A reversal serves `b` before what followed `a`.
    turned = jnp.maximum(timing.task(b).earliest - timing.task(after_a).latest, 0)
    return m.time_weight * plan.tuning.time_penalty * jnp.where(same_route, turned, exchanged)
