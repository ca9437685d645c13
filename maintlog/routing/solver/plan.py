"""A plan of several routes, as rings of linked nodes, and the price of breaking its limits."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.sequential import Cells, Machine, at
from maintlog.routing.solver.problem_data import Landscape

NEIGHBOURS = 48
NEVER = 2**30
"""A limit that is never reached."""
MOST_REMOVED = 64
TIME_PRICE = 3.0


class Rules(NamedTuple):
    """Times are in units of distance.

    Attributes:
        demand, service: Of each stop.
        vehicles: The most routes.
        least: The fewest stops on each of them.
        balance: Whether the longest route is minimised before the total.
        symmetric: Whether a stretch is as long in either direction.
        string: The most stops removed in a row.
        strings: The most such rows in a step.
        load_price: The usual cost of a unit of load beyond the capacity.
        stop_price: That of a stop too few.
    """

    demand: Array
    service: Array
    capacity: Array
    shift: Array
    vehicles: Array
    least: Array
    balance: Array
    symmetric: Array
    string: Array
    strings: Array
    load_price: Array
    stop_price: Array


def first_state(
    routes: list[np.ndarray], legs: list[np.ndarray], rules: Rules, size: int, seed: int
) -> dict[str, np.ndarray]:
    """Each route is a ring of linked nodes, with a copy of the depot of its own after the stops.

    `legs` are each route's distances. `gap` is the plan's length beyond the best feasible one's.
    """
    depot, nodes = sum(map(len, routes)), np.arange(2 * size, dtype=np.int32)
    state = {
        "next": nodes.copy(),
        "previous": nodes.copy(),
        "route": nodes - depot,
        "leg": 0 * nodes,
    }
    state |= {name: np.zeros(size, np.int32) for name in ("load", "time", "size", "ruined")}
    state |= {
        name: np.zeros(MOST_REMOVED, np.int32) for name in ("removed", "was_after", "order", "key")
    }
    for number, (stops, lengths) in enumerate(zip(routes, legs, strict=True)):
        ring = np.append(depot + number, stops)
        state["next"][ring], state["previous"][ring] = np.roll(ring, -1), np.roll(ring, 1)
        state["route"][ring], state["leg"][ring], state["size"][number] = (
            number,
            lengths,
            len(stops),
        )
        state["load"][number] = rules.demand[stops].sum()
        state["time"][number] = lengths.sum() + rules.service[stops].sum()
    faults = (
        (state["load"] > rules.capacity)
        | (state["time"] > rules.shift)
        | (state["size"] < rules.least)
    )
    count = faults[: rules.vehicles].sum()
    scalars = {
        "random": seed,
        "gap": 0,
        "open": rules.vehicles
        if rules.least or rules.balance
        else min(len(routes) + 1, int(rules.vehicles)),
        "faults": count,
        "record": NEVER if count else state["time"].max() * rules.balance,
        "stamp": 0,
    }
    return state | {
        "best": state["next"],
        "strictness": np.array(1, np.float32),
        **{name: np.array(value, np.int32) for name, value in scalars.items()},
    }


def read_routes(following: np.ndarray, depot: int, vehicles: int) -> list[np.ndarray]:
    """The routes that have stops, from a state's `best` or `next`."""
    links, routes = following.tolist(), []
    for start in range(depot, depot + vehicles):
        stops, node = [], links[start]
        while node != start:
            stops.append(node)
            node = links[node]
        routes += [np.array(stops)] if stops else []
    return routes


class Plan:
    """Moves on the linked routes. Each adds to `m.change`, in length, and to `m.fines`."""

    def __init__(self, m: Machine, land: Landscape, rules: Rules) -> None:
        self.m, self.land, self.rules, self.depot = m, land, rules, land.stops - 1

    def distance(self, start: Array, end: Array) -> Array:
        return self.land.distance(jnp.minimum(start, self.depot), jnp.minimum(end, self.depot))

    def fine(self, load: Array, time: Array, size: Array) -> Array:
        """What a route pays for its excesses, at a strictness of 1."""
        rules = self.rules
        return (
            rules.load_price * jnp.maximum(load - rules.capacity, 0)
            + TIME_PRICE * jnp.maximum(time - self.m.limit, 0)
            + rules.stop_price * jnp.maximum(rules.least - size, 0)
        )

    def book(self, route: Array, node: Array, sign: int, length: Array) -> None:
        """Adds the node to the route's totals, or takes it off."""
        m, rules = self.m, self.rules
        old = m.load[route], m.time[route], m.size[route]
        new = (
            old[0] + sign * at(rules.demand, node),
            old[1] + length + sign * at(rules.service, node),
            old[2] + sign,
        )
        m.load[route], m.time[route], m.size[route] = new
        was, now = (
            jnp.int32((load > rules.capacity) | (time > rules.shift) | (size < rules.least))
            for load, time, size in (old, new)
        )
        m.change, m.faults = m.change + length, m.faults + now - was
        m.fines += m.strictness * (self.fine(*new) - self.fine(*old))

    def remove(self, node: Array) -> Array:
        """Returns the node that it followed."""
        m = self.m
        before, after, route = m.previous[node], m.next[node], m.route[node]
        leg = self.distance(before, after)
        self.book(route, node, -1, leg - m.leg[before] - m.leg[node])
        m.next[before], m.previous[after], m.leg[before], m.route[node] = after, before, leg, -1
        return before

    def insert(self, node: Array, before: Array) -> None:
        m = self.m
        after, route = m.next[before], m.route[before]
        there, onward = self.distance(before, node), self.distance(node, after)
        self.book(route, node, 1, there + onward - m.leg[before])
        m.next[before], m.next[node], m.previous[after], m.previous[node] = (
            node,
            after,
            node,
            before,
        )
        m.leg[before], m.leg[node], m.route[node] = there, onward, route
        m.open = jnp.clip(route + 2, m.open, self.rules.vehicles)

    def keep_if_best(self) -> None:
        m = self.m
        m.longest = 0

        @m.repeat("number", jnp.where(self.rules.balance, m.open, 0))
        def _() -> None:
            m.longest = jnp.maximum(m.longest, m.time[m.number])

        @m.when((m.longest < m.record) | ((m.longest == m.record) & (m.gap + m.change < 0)))
        def _() -> None:
            m.best, m.record, m.gap = Cells(m.next.array), m.longest, -m.change
