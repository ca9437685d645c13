"""A plan of several routes, as rings of linked nodes, with its cost and its penalties.

The nodes are the customers, followed by a depot for each vehicle. `remove` and `insert` change only
the links and a route's totals; `settle` then brings its schedule and its price up to date. The
search's variables are those of a `sequential.Machine`, `m`:

nodes                       next, previous, route, leg (the distance to the next), and `schedule`'s
routes                      the totals; the `Price` when last settled; and whether it is unsettled
settled                     how many entries of the routes' journal have been settled
inserted                    the one node that is new in the unsettled route, or -1
travel, charges, missing    the plan's cost of distance, its charges, and required stops left out
overloaded, overdue         how many routes break their capacity, and how many another limit
load_weight, time_weight    multiply those two kinds of penalty
target                      the duration beyond which any route is penalised
penalty_change              of the move under way
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import Machine, Table, at
from maintlog.routing.solver import schedule
from maintlog.routing.solver.problem_data import (
    BARRED,
    REQUIRED,
    ProblemData,
    Rules,
    Tuning,
    Vehicles,
)
from maintlog.routing.solver.schedule import Head, Schedule, Tail

# In place of its route a stop may be left out, out for the move under way, or another core's.
ABSENT, LIFTED, FOREIGN = -1, -2, -3

_SPARE_ENTRIES = 4096  # In a journal, beyond one for each row.


class Price(NamedTuple):
    """What a route costs, and how far it is from feasible. What no rule needs is None.

    Attributes:
        travel: The cost of its distance.
        charges: Its fixed cost, and the costs of its pairs of stop and vehicle.
        overload: Its load beyond the capacity.
        excess: Its time warp, and its distance beyond the limit.
        duration: The least that it can take.
        faults: Its closed roads and barred stops, and the stops that it has too few.
    """

    travel: Any
    charges: Any
    overload: Any
    excess: Any
    duration: Any
    faults: Any


class Plan:
    """The linked routes, at first all empty."""

    def __init__(
        self, m: Machine, data: ProblemData, rules: Rules, tuning: Tuning, fleet_size: int
    ) -> None:
        self.m = m
        self.data = data
        self.rules = rules
        self.tuning = tuning
        self.first_depot = rules.first_depot
        self.schedule = None if rules.earliest is None else Schedule(rules)
        self.nodes = self._node_table(fleet_size)
        self.routes = self._route_table(fleet_size)
        m.travel = m.charges = m.missing = m.overloaded = m.overdue = m.settled = 0
        m.inserted = -1
        m.penalty_change = 0.0

    def distance(self, start: Array, end: Array, vehicle: Vehicles) -> Array:
        """From one node to another. From a depot to itself it is 0: the vehicle stays."""
        return self._leg(self.data.distance, start, end, vehicle)

    def travel(self, start: Array, end: Array, vehicle: Vehicles) -> Array:
        """As `distance`, for the time."""
        return self._leg(self.data.travel, start, end, vehicle)

    def remove(self, node: Array) -> None:
        """Lifts a customer out of its route."""
        nodes = self.nodes
        before, after, route = (nodes.get(field, node) for field in ("previous", "next", "route"))
        vehicle = self.rules.vehicles.of(route)
        shortcut = self.distance(before, after, vehicle)
        legs = nodes.get("leg", before), nodes.get("leg", node), shortcut
        self._update_totals(route, -1, (before, node, after), legs)
        self._write(before, next=after, leg=shortcut)
        self._write(after, previous=before)
        self._write(node, route=LIFTED)

    def insert(self, node: Array, before: Array) -> None:
        """Puts a customer after the node `before`."""
        nodes = self.nodes
        after, route, shortcut = (nodes.get(field, before) for field in ("next", "route", "leg"))
        vehicle = self.rules.vehicles.of(route)
        leg_in = self.distance(before, node, vehicle)
        leg_out = self.distance(node, after, vehicle)
        self._update_totals(route, 1, (before, node, after), (leg_in, leg_out, shortcut))
        self._write(before, next=node, leg=leg_in)
        self._write(after, previous=node)
        self._write(node, next=after, previous=before, route=route, leg=leg_out)

    def leave_out(self, node: Array) -> None:
        """Makes a lifted customer absent, at its price."""
        self._write(node, next=ABSENT, route=ABSENT)
        self._charge_absence(node, 1)

    def pick_up(self, node: Array) -> None:
        """Makes an absent customer lifted."""
        self._write(node, route=LIFTED)
        self._charge_absence(node, -1)

    def is_required(self, node: Array) -> Array:
        if self.rules.prize is None:
            return jnp.bool_(True)
        return at(self.rules.prize, node) == REQUIRED

    def unsettle(self, route: Array) -> None:
        """Has the route settled by the next `settle`."""
        self.routes.note(route, 1 - self.routes.get("is_unsettled", route))
        self.routes.set(route, is_unsettled=1)

    def settle(self) -> None:
        """Prices the routes that have changed, and adds the differences to the plan's cost."""
        m, routes = self.m, self.routes

        @m.loop(lambda: m.settled < routes.noted)
        def _() -> None:
            route = routes.entry(m.settled)
            m.settled += 1
            vehicle = self.rules.vehicles.of(route)
            if self.schedule:
                self._reschedule(route, vehicle)
            new = self._price(route, vehicle)
            old = Price(
                *(
                    None if value is None else routes.get(field, route)
                    for field, value in new._asdict().items()
                )
            )
            was_overdue = routes.get("is_overdue", route)
            is_overdue = jnp.int32(_is_overdue(new, vehicle))
            priced = {field: value for field, value in new._asdict().items() if value is not None}
            routes.set(route, **priced, is_overdue=is_overdue, is_unsettled=0)
            m.travel += new.travel - old.travel
            if new.charges is not None:
                m.charges += new.charges - old.charges
            m.overloaded += jnp.sign(new.overload) - jnp.sign(old.overload)
            m.overdue += is_overdue - was_overdue
            m.penalty_change += self._penalty_change(old, new, vehicle)

    def _penalty_change(self, old: Price, new: Price, vehicle: Vehicles) -> Array:
        m, tuning = self.m, self.tuning
        penalty = 0.0
        if new.excess is not None:
            penalty += tuning.time_penalty * (new.excess - old.excess)
        if new.duration is not None:
            limit = jnp.minimum(vehicle.max_duration, m.target)
            overtime = jnp.maximum(new.duration, limit) - jnp.maximum(old.duration, limit)
            penalty += tuning.time_penalty * overtime
        if new.faults is not None:
            penalty += tuning.fault_penalty * (new.faults - old.faults)
        overload = tuning.load_penalty * (new.overload - old.overload)
        return m.load_weight * overload + m.time_weight * penalty

    def _price(self, route: Array, vehicle: Vehicles) -> Price:
        rules = self.rules

        def total(field: str) -> Any:
            return self.routes.get(field, route) if field in self.routes.fields else None

        length, size = total("length"), total("size")
        is_used = size > 0
        warp, duration = None, total("time")
        if self.schedule:
            warp, duration = self._whole_schedule(route, vehicle)
        elif duration is not None:
            duration += at(rules.service, vehicle.start)
        overlength = shortfall = None
        if vehicle.max_length is not None:
            overlength = jnp.maximum(length - vehicle.max_length, 0)
        if rules.min_stops is not None:
            shortfall = jnp.maximum(rules.min_stops - size, 0)
        return Price(
            travel=length if vehicle.unit_cost is None else jnp.int32(vehicle.unit_cost * length),
            charges=_sum(_if_used(vehicle.fixed_cost, is_used), total("pair_costs")),
            overload=jnp.maximum(total("load") - vehicle.capacity, 0),
            excess=_sum(_if_used(warp, is_used), overlength),
            duration=None if vehicle.max_duration is None else duration * is_used,
            faults=_sum(total("barred"), shortfall),
        )

    def _whole_schedule(self, route: Array, vehicle: Vehicles) -> tuple[Array, Array]:
        assert self.schedule
        depot = self.first_depot + route
        last = self.nodes.get("previous", depot)
        heads = self.schedule.load(Head, self.nodes.get, last)
        _, tails = self.schedule.at_depot(vehicle)
        return self.schedule.join(heads, self._travel_on(last, depot, vehicle), tails, vehicle)

    def _reschedule(self, route: Array, vehicle: Vehicles) -> None:
        """Renews the heads from the change to the route's end, and the tails back to its start."""
        timing, nodes = self.schedule, self.nodes
        assert timing

        def heads(node: Array) -> dict[str, Array]:
            before = nodes.get("previous", node)
            travel = self._travel_on(before, node, vehicle)
            earlier = timing.load(Head, nodes.get, before)
            return schedule.columns(
                timing.extend_heads(earlier, travel, timing.task(node), vehicle)
            )

        def tails(node: Array) -> dict[str, Array]:
            after = nodes.get("next", node)
            travel = self._travel_on(node, after, vehicle)
            later = timing.load(Tail, nodes.get, after)
            return schedule.columns(timing.extend_tails(timing.task(node), travel, later, vehicle))

        self._propagate(route, "next", heads)
        self._propagate(route, "previous", tails)

    def _propagate(
        self, route: Array, link: str, summaries: Callable[[Array], dict[str, Array]]
    ) -> None:
        """After one insertion it stops where waiting has absorbed the change."""
        m, nodes = self.m, self.nodes
        is_whole = m.inserted < 0
        m.walker = jnp.where(is_whole, nodes.get(link, self.first_depot + route), m.inserted)

        @m.loop(lambda: m.walker < self.first_depot)
        def _() -> None:
            node = m.walker
            values = summaries(node)
            goes_on = is_whole | (node == m.inserted)
            if self.rules.vehicles.max_duration is None:
                for field, value in values.items():
                    goes_on |= nodes.get(field, node) != value
            else:  # The time spent busy changes all along the route.
                goes_on = jnp.bool_(True)
            m.walker = jnp.where(goes_on, nodes.get(link, node), self.first_depot)
            self._write(node, **values)

    def _travel_on(self, start: Array, end: Array, vehicle: Vehicles) -> Array:
        """The time of a leg that is in the plan."""
        if self.data.durations is None:
            return self.nodes.get("leg", start)
        return self.travel(start, end, vehicle)

    def _leg(
        self, table: Callable[[Array, Array], Array], start: Array, end: Array, vehicle: Vehicles
    ) -> Array:
        value = table(self.rules.place(start, vehicle.start), self.rules.place(end, vehicle.end))
        return jnp.where(start == end, 0, value)

    def _update_totals(
        self, route: Array, sign: int, nodes: tuple[Array, ...], legs: tuple[Array, ...]
    ) -> None:
        """Adds the middle one of three nodes to a route's totals, or with -1 takes it off."""
        rules, routes = self.rules, self.routes
        before, node, after = nodes
        leg_in, leg_out, shortcut = legs
        detour = leg_in + leg_out - shortcut
        added: dict[str, Any] = {"load": at(rules.demand, node), "length": detour, "size": 1}
        if "time" in routes.fields:
            if self.data.durations is not None:
                vehicle = rules.vehicles.of(route)
                detour = self.travel(before, node, vehicle) + self.travel(node, after, vehicle)
                detour -= self.travel(before, after, vehicle)
            added["time"] = detour + at(rules.service, node)
        if rules.closed_length is not None:
            added["barred"] = closed_legs(rules, *legs)
        if rules.pair_costs is not None:
            cost = rules.pair_cost(node, route)
            added["pair_costs"] = jnp.maximum(cost, 0)
            added["barred"] = added.get("barred", 0) + (cost == BARRED)
        routes.set(
            route,
            **{field: routes.get(field, route) + sign * value for field, value in added.items()},
        )
        self.unsettle(route)

    def _charge_absence(self, node: Array, sign: int) -> None:
        self.m.missing += sign * self.is_required(node)
        if self.tuning.urgency is not None:
            self.m.penalty_change += sign * at(self.tuning.urgency, node)
        if self.rules.prize is not None:
            self.m.charges += sign * jnp.maximum(at(self.rules.prize, node), 0)

    def _write(self, node: Array, **values: Array | int) -> None:
        self.nodes.note(node)
        self.nodes.set(node, **values)

    def _node_table(self, fleet_size: int) -> Table:
        nodes = jnp.arange(self.first_depot + fleet_size)
        columns: dict[str, Any] = {"next": nodes, "previous": nodes, "route": FOREIGN, "leg": 0}
        if self.schedule:
            vehicle = self.rules.vehicles.of(jnp.maximum(nodes - self.first_depot, 0))
            for parts in self.schedule.at_depot(vehicle):
                columns |= schedule.columns(parts)
        return Table(self.m, "nodes", columns, 2 * len(nodes) + _SPARE_ENTRIES)

    def _route_table(self, fleet_size: int) -> Table:
        rules, vehicles = self.rules, self.rules.vehicles
        has_pairs = rules.pair_costs is not None
        has_bars = has_pairs or rules.closed_length is not None
        is_needed = {
            **dict.fromkeys(("load", "length", "size", "travel", "overload"), True),
            **dict.fromkeys(("is_overdue", "is_unsettled"), True),
            "time": vehicles.max_duration is not None and not self.schedule,
            "pair_costs": has_pairs,
            "barred": has_bars,
            "charges": has_pairs or vehicles.fixed_cost is not None,
            "excess": bool(self.schedule) or vehicles.max_length is not None,
            "duration": vehicles.max_duration is not None,
            "faults": has_bars or rules.min_stops is not None,
        }
        zeros = jnp.zeros(fleet_size, jnp.int32)
        columns = {field: zeros for field, needed in is_needed.items() if needed}
        return Table(self.m, "routes", columns, fleet_size + _SPARE_ENTRIES)


def closed_legs(rules: Rules, leg_in: Array, leg_out: Array, shortcut: Array) -> Array:
    """The closed roads that a route gains, when two legs take the place of one."""
    closed_in, closed_out, was_closed = (
        jnp.int32(leg >= rules.closed_length) for leg in (leg_in, leg_out, shortcut)
    )
    return closed_in + closed_out - was_closed


def _is_overdue(price: Price, vehicle: Vehicles) -> Array:
    is_overdue = jnp.bool_(False)
    for value, limit in (
        (price.excess, 0),
        (price.faults, 0),
        (price.duration, vehicle.max_duration),
    ):
        if value is not None:
            is_overdue |= value > limit
    return is_overdue


def _if_used(value: Array | None, is_used: Array) -> Array | None:
    return None if value is None else value * is_used


def _sum(*terms: Array | None) -> Any:
    """Of the terms that apply, or None if none does."""
    given = [term for term in terms if term is not None]
    return sum(given) if given else None
