"""Finds where a stop costs least, by pricing many places at once in vector instructions."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from maintlog.core.xla.sequential import Columns, at, read
from maintlog.routing.solver.plan import Plan, closed_legs
from maintlog.routing.solver.problem_data import BARRED, ProblemData, Rules, Tuning
from maintlog.routing.solver.schedule import Head, Schedule, Tail

_BLINK_ODDS = 64  # One place in so many is overlooked, for variety. A power of two.
_PLACE_MASK = 63  # Enough low bits to number both sides of all anchors.
_NO_PLACE = 1e30  # The cost of a place that cannot be taken.


class _Terms(NamedTuple):
    """What changes from one insertion to the next."""

    node: Array
    blink: Array
    load_weight: Array
    time_weight: Array
    target: Array


def cheapest_place(plan: Plan, node: Array) -> tuple[Array, Array]:
    """The best place for a lifted stop on either side of the nodes in `m.anchors`.

    Args:
        plan: A settled plan.
        node: The stop.

    Returns:
        The node that the stop would follow, and what that would cost.
    """
    m = plan.m
    terms = _Terms(node, m.below(_BLINK_ODDS), m.load_weight, m.time_weight, m.target)
    pricing = functools.partial(_least_key, plan.nodes.fields, plan.routes.fields)
    problem = plan.data, plan.rules, plan.tuning
    key = read(pricing, *problem, terms, m.anchors, plan.nodes.cells, plan.routes.cells)
    anchor = m.anchors[(key & _PLACE_MASK) >> 1]
    before = jnp.where(key & 1, plan.nodes.get("previous", anchor), anchor)
    return before, lax.bitcast_convert_type(_sortable(key & ~_PLACE_MASK), jnp.float32)


def _sortable(bits: Array) -> Array:
    """Makes the bits of floats sort as the floats do. It is its own inverse."""
    return bits ^ lax.shift_right_logical(bits >> 31, 1)


def _least_key(
    node_fields: tuple[str, ...],
    route_fields: tuple[str, ...],
    data: ProblemData,
    rules: Rules,
    tuning: Tuning,
    terms: _Terms,
    anchors: Array,
    node_array: Array,
    route_array: Array,
) -> Array:
    """The least cost, as sortable bits of which the last say which place has it."""
    nodes = Columns(node_array, node_fields)
    route = nodes.get("route", anchors)
    prices = _Prices(data, rules, tuning, terms, nodes, Columns(route_array, route_fields), route)
    cost_before = prices.between(nodes.get("previous", anchors), anchors)
    cost_after = prices.between(anchors, nodes.get("next", anchors))
    cost = jnp.minimum(cost_before, cost_after) + prices.anywhere_on_route()
    places = 2 * jnp.arange(len(anchors)) + (cost_before < cost_after)
    return jnp.min(_sortable(lax.bitcast_convert_type(cost, jnp.int32)) & ~_PLACE_MASK | places)


class _Prices:
    """What one stop would add to the cost and the penalties of each of several routes."""

    def __init__(
        self,
        data: ProblemData,
        rules: Rules,
        tuning: Tuning,
        terms: _Terms,
        nodes: Columns,
        routes: Columns,
        route: Array,
    ) -> None:
        self.data = data
        self.rules = rules
        self.tuning = tuning
        self.terms = terms
        self.nodes = nodes
        self.routes = routes
        self.is_foreign = route < 0
        self.route = route
        self.vehicle = rules.vehicles.of(self.route)

    def anywhere_on_route(self) -> Array:
        """The part of the cost that does not depend on the place."""
        rules, tuning, terms, vehicle = self.rules, self.tuning, self.terms, self.vehicle
        demand = at(rules.demand, terms.node)
        overload = jnp.clip(self._total("load") + demand - vehicle.capacity, 0, demand)
        cost = terms.load_weight * tuning.load_penalty * overload
        is_barred = self.is_foreign
        if jnp.ndim(vehicle.capacity):
            is_barred |= demand > vehicle.capacity
        if vehicle.fixed_cost is not None:
            fixed_cost = vehicle.fixed_cost * (self._total("size") == 0)
            cost += rules.charge_unit * fixed_cost
        if rules.pair_costs is not None:
            pair_cost = rules.pair_cost(terms.node, self.route)
            cost += rules.charge_unit * pair_cost
            is_barred |= pair_cost == BARRED
        if rules.min_stops is not None:
            is_short = self._total("size") < rules.min_stops
            cost -= terms.time_weight * tuning.fault_penalty * is_short
        return jnp.where(is_barred, _NO_PLACE, cost)

    def between(self, before: Array, after: Array) -> Array:
        """The rest of the cost."""
        data, rules, tuning, vehicle = self.data, self.rules, self.tuning, self.vehicle
        node = self.terms.node
        origin = rules.place(before, vehicle.start)
        destination = rules.place(after, vehicle.end)
        # Where it can, the leg in is read from the stop's own row, which is in the cache.
        ends = (jnp.where(rules.symmetric, *pair) for pair in ((node, origin), (origin, node)))
        leg_in = data.distance(origin, node) if data.matrix is None else data.distance(*ends)
        leg_out = data.distance(node, destination)
        shortcut = self.nodes.get("leg", before)
        detour = leg_in + leg_out - shortcut
        times = leg_in, leg_out, shortcut
        if data.durations is not None:
            direct = jnp.where(before == after, 0, data.travel(origin, destination))
            times = data.travel(origin, node), data.travel(node, destination), direct

        penalty = tuning.time_penalty * self._added_excess(before, after, detour, *times)
        if rules.closed_length is not None:
            penalty += tuning.fault_penalty * closed_legs(rules, leg_in, leg_out, shortcut)
        cost = jnp.float32(detour) if vehicle.unit_cost is None else vehicle.unit_cost * detour
        if "excess" in self.routes.fields or {"duration", "barred"} & set(self.routes.fields):
            cost += self.terms.time_weight * penalty
        return jnp.where(before & (_BLINK_ODDS - 1) == self.terms.blink, _NO_PLACE, cost)

    def _added_excess(
        self,
        before: Array,
        after: Array,
        detour: Array,
        time_in: Array,
        time_out: Array,
        time_direct: Array,
    ) -> Any:
        """The time warp, distance and duration that the route would gain beyond its limits."""
        rules, vehicle, node = self.rules, self.vehicle, self.terms.node
        excess: Any = -self._total("excess") if "excess" in self.routes.fields else 0
        if vehicle.max_length is not None:
            excess += jnp.maximum(self._total("length") + detour - vehicle.max_length, 0)
        if rules.earliest is not None:
            timing = Schedule(rules)
            heads = timing.load(Head, self.nodes.get, before)
            heads = timing.extend_heads(heads, time_in, timing.task(node), vehicle)
            tails = timing.load(Tail, self.nodes.get, after)
            warp, duration = timing.join(heads, time_out, tails, vehicle)
            excess += warp
        elif vehicle.max_duration is not None:
            service = at(rules.service, node) + at(rules.service, vehicle.start)
            duration = self._total("time") + time_in + time_out - time_direct + service
        if vehicle.max_duration is not None:
            limit = jnp.minimum(vehicle.max_duration, self.terms.target)
            excess += jnp.maximum(duration, limit) - jnp.maximum(self._total("duration"), limit)
        return excess

    def _total(self, field: str) -> Array:
        return self.routes.get(field, self.route)
