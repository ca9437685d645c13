"""A plan of several routes, as rings of linked nodes, and the penalty for breaking its limits.

The nodes are the customers, followed by a copy of the depot for each route. The search's variables
are those of a `sequential.Machine`, `m`:

next, previous     each node's neighbours in its ring
route              each node's route, or -1 while it is removed
leg                the distance from each node to its next
load, time, size   each route's totals
open_routes        the routes in use, and a spare one if the fleet allows
infeasible_routes  how many break a limit
penalty_weight     multiplies all penalties
time_limit         the time beyond which a route is penalised
length_change      of the move under way; and its weighted `penalty_change`
best               `next` in the best feasible plan
best_longest       that plan's longest route if that counts, else 0; or `NEVER` without one
gap                the plan's length beyond that plan's
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.sequential import Cells, Machine, at
from maintlog.routing.solver.problem_data import ProblemData

NEIGHBOURS = 48
"""The width of a stop's list, which starts with the stop itself."""
NEVER = 2**30
"""A limit that is never reached."""
MAX_REMOVED = 64
"""The most stops that are out of the plan at a time."""
TIME_PENALTY = 3.0
"""For each unit of time beyond the limit, in units of distance."""


class Totals(NamedTuple):
    """The demand, the time for travel and service, and the number of stops of a route or a part."""

    load: Any
    time: Any
    size: Any


class Rules(NamedTuple):
    """A problem's limits, in whole units. Times are in units of distance.

    Attributes:
        demand: Of each stop.
        service: The time spent at each.
        capacity: The most demand on a route.
        shift: The longest that it may take.
        vehicles: The most routes.
        min_stops: The fewest stops on each of them.
        minimise_longest: Whether the longest route is minimised before the total.
        symmetric: Whether a segment is as long in either direction.
        max_string_length: The most stops removed in a row.
        max_strings: The most such strings in an iteration.
        load_penalty: For each unit of load beyond the capacity.
        stop_penalty: For each stop too few.
    """

    demand: Array
    service: Array
    capacity: Array
    shift: Array
    vehicles: Array
    min_stops: Array
    minimise_longest: Array
    symmetric: Array
    max_string_length: Array
    max_strings: Array
    load_penalty: Array
    stop_penalty: Array

    def broken_by(self, route: Totals) -> Array:
        """Whether a route is infeasible."""
        too_much = (route.load > self.capacity) | (route.time > self.shift)
        return too_much | (route.size < self.min_stops)


def initial_state(
    routes: list[np.ndarray], legs: list[np.ndarray], rules: Rules, size: int, seed: int
) -> dict[str, np.ndarray]:
    """The variables of a plan, given its routes and their legs, padded for `size` stops."""
    depot = sum(map(len, routes))
    nodes = np.arange(2 * size, dtype=np.int32)
    state = {
        "next": nodes.copy(),
        "previous": nodes.copy(),
        "route": nodes - depot,
        "leg": np.zeros_like(nodes),
    }
    for name in ("load", "time", "size", "last_ruined"):
        state[name] = np.zeros(size, np.int32)
    for name in ("removed", "removed_after", "insertion_order", "sort_key"):
        state[name] = np.zeros(MAX_REMOVED, np.int32)
    for route, (stops, lengths) in enumerate(zip(routes, legs, strict=True)):
        ring = np.append(depot + route, stops)
        state["next"][ring] = np.roll(ring, -1)
        state["previous"][ring] = np.roll(ring, 1)
        state["route"][ring] = route
        state["leg"][ring] = lengths
        state["size"][route] = len(stops)
        state["load"][route] = rules.demand[stops].sum()
        state["time"][route] = lengths.sum() + rules.service[stops].sum()
    is_infeasible = rules.broken_by(Totals(state["load"], state["time"], state["size"]))
    infeasible_routes = is_infeasible[: rules.vehicles].sum()
    vehicles = int(rules.vehicles)
    uses_whole_fleet = rules.min_stops or rules.minimise_longest
    longest = state["time"].max() if rules.minimise_longest else 0
    scalars = {
        "random": seed,
        "gap": 0,
        "open_routes": vehicles if uses_whole_fleet else min(len(routes) + 1, vehicles),
        "infeasible_routes": infeasible_routes,
        "best_longest": NEVER if infeasible_routes else longest,
        "ruins": 0,
    }
    state |= {name: np.array(value, np.int32) for name, value in scalars.items()}
    return state | {"best": state["next"], "penalty_weight": np.array(1, np.float32)}


def read_routes(successors: np.ndarray, depot: int, vehicles: int) -> list[np.ndarray]:
    """The routes that have stops, from a state's `best` or `next`."""
    following = successors.tolist()
    routes = []
    for start in range(depot, depot + vehicles):
        stops = []
        node = following[start]
        while node != start:
            stops.append(node)
            node = following[node]
        if stops:
            routes.append(np.array(stops))
    return routes


class Plan:
    """Moves on the linked routes. Each adds to `m.length_change` and `m.penalty_change`."""

    def __init__(self, m: Machine, data: ProblemData, rules: Rules) -> None:
        self.m = m
        self.data = data
        self.rules = rules
        self.depot = data.stops - 1

    def distance(self, start: Array, end: Array) -> Array:
        """Between two nodes, either of which may be a copy of the depot."""
        return self.data.distance(jnp.minimum(start, self.depot), jnp.minimum(end, self.depot))

    def totals(self, route: Array) -> Totals:
        return Totals(self.m.load[route], self.m.time[route], self.m.size[route])

    def penalty(self, route: Totals) -> Array:
        """What a route pays for its excesses, before `m.penalty_weight`."""
        rules = self.rules
        return (
            rules.load_penalty * jnp.maximum(route.load - rules.capacity, 0)
            + TIME_PENALTY * jnp.maximum(route.time - self.m.time_limit, 0)
            + rules.stop_penalty * jnp.maximum(rules.min_stops - route.size, 0)
        )

    def remove(self, node: Array) -> Array:
        """Takes a customer out of its route, and returns the node that it followed."""
        m = self.m
        before = m.previous[node]
        after = m.next[node]
        route = m.route[node]
        shortcut = self.distance(before, after)
        self._update_totals(route, node, -1, shortcut - m.leg[before] - m.leg[node])
        m.next[before] = after
        m.previous[after] = before
        m.leg[before] = shortcut
        m.route[node] = -1
        return before

    def insert(self, node: Array, before: Array) -> None:
        """Puts a customer after the node `before`."""
        m = self.m
        after = m.next[before]
        route = m.route[before]
        leg_in = self.distance(before, node)
        leg_out = self.distance(node, after)
        self._update_totals(route, node, 1, leg_in + leg_out - m.leg[before])
        m.next[before] = node
        m.next[node] = after
        m.previous[after] = node
        m.previous[node] = before
        m.leg[before] = leg_in
        m.leg[node] = leg_out
        m.route[node] = route
        m.open_routes = jnp.clip(route + 2, m.open_routes, self.rules.vehicles)

    def keep_if_best(self) -> None:
        """Records a feasible plan, with the move under way, if it is the best so far."""
        m = self.m
        m.longest = 0

        @m.repeat("number", jnp.where(self.rules.minimise_longest, m.open_routes, 0))
        def _() -> None:
            m.longest = jnp.maximum(m.longest, m.time[m.number])

        is_shorter = m.gap + m.length_change < 0

        @m.when((m.longest < m.best_longest) | ((m.longest == m.best_longest) & is_shorter))
        def _() -> None:
            m.best = Cells(m.next.array)
            m.best_longest = m.longest
            m.gap = -m.length_change

    def _update_totals(self, route: Array, node: Array, sign: int, length_change: Array) -> None:
        """Adds the node to the route's totals, or with a `sign` of -1 takes it off."""
        m, rules = self.m, self.rules
        old = self.totals(route)
        new = Totals(
            load=old.load + sign * at(rules.demand, node),
            time=old.time + length_change + sign * at(rules.service, node),
            size=old.size + sign,
        )
        m.load[route], m.time[route], m.size[route] = new
        m.length_change += length_change
        m.infeasible_routes += jnp.int32(rules.broken_by(new)) - jnp.int32(rules.broken_by(old))
        m.penalty_change += m.penalty_weight * (self.penalty(new) - self.penalty(old))
