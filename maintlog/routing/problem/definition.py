"""Stops and the rules for serving them, checked before any search."""

import dataclasses
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.routing.problem.standard import MIN_SALESMAN_STOPS
from maintlog.routing.problem.stops import MAX_STOPS, Stops

TOLERANCE = 1 + 1e-12
"""Sums of decimal numbers are compared with this much room, for their rounding in binary."""

_MAX_LIMIT = 1e18
_EDGE_OFFSET = 1e-7  # SciPy would take a distance of 0 for a missing edge.


class Fleet(TypedDict, total=False):
    """What a user may ask for. Each replaces what the file says.

    Attributes:
        depot: The id of the stop where routes start and end.
        capacity: The most demand on a route.
        vehicles: The most routes.
        salesmen: As `vehicles`, but by default the longest route is minimised. With the objective
            `total` each of them visits at least two stops.
        objective: The `total` distance, or the `longest` route's duration.
        speed: Distance per unit of time; service times and the shift are in that unit.
        shift: The longest that a route may take.
    """

    depot: int | str | None
    capacity: float | None
    vehicles: int | None
    salesmen: int | None
    objective: Literal["total", "longest"] | None
    speed: float | None
    shift: float | None


@dataclasses.dataclass(frozen=True)
class Problem:
    """Stops, with every rule settled. Limits that do not apply are infinite.

    Attributes:
        stops: As they were given.
        depot: Its position, or where a single tour starts.
        single: Whether this is one tour with no limit: a TSP.
        demand: `[n]`, with 0 for the depot and wherever none was given.
        service: `[n]`, the time spent at each stop.
        capacity: The most demand on a route.
        vehicles: The most routes.
        min_stops: The fewest stops for each of the vehicles.
        objective: `total` or `longest`.
        speed: None where times are unknown, and distances stand in for them.
        shift: The longest that a route may take.
    """

    stops: Stops
    depot: int
    single: bool
    demand: np.ndarray
    service: np.ndarray
    capacity: float
    vehicles: int
    min_stops: int
    objective: str
    speed: float | None
    shift: float

    def customers(self) -> np.ndarray:
        """The positions of all stops but the depot."""
        return np.delete(np.arange(len(self.stops)), self.depot)

    def ring(self, route: np.ndarray) -> np.ndarray:
        """The route with the depot first."""
        return np.append(self.depot, route).astype(int)

    def duration(self, route: np.ndarray) -> float:
        """Of a route from the depot and back, with the service at every stop and the depot."""
        ring = self.ring(route)
        distance = self.stops.legs(ring).sum()
        if not self.speed:
            return float(distance)
        return float(distance / self.speed + self.service[ring].sum())

    def violation(self, routes: list[np.ndarray]) -> str | None:
        """The worst way in which `routes` break a limit, or None if they are feasible."""
        heaviest = max((self.demand[route].sum() for route in routes), default=0)
        if heaviest > self.capacity * TOLERANCE:
            return f"a route with a load of {heaviest:,.6g}"
        longest = max(map(self.duration, routes), default=0)
        if longest > self.shift * TOLERANCE:
            return f"a route that takes {longest:,.6g}"
        fewest = min(map(len, routes)) if len(routes) >= self.vehicles else 0
        if fewest < self.min_stops:
            return f"a route with fewer than {self.min_stops} stops"
        return None


def make_problem(stops: Stops, **fleet: Unpack[Fleet]) -> Problem:
    """Joins the file's limits and the user's.

    Raises:
        InputError: For what is ambiguous or plainly impossible.
    """
    if unknown := fleet.keys() - Fleet.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in fleet.items() if value is not None}
    asked: dict[str, Any] = stops.limits | given
    asked.setdefault("objective", "longest" if "salesmen" in given else "total")
    if conflict := _conflict(stops, asked):
        raise InputError(f"{stops.origin}: {conflict}")

    single = asked.keys().isdisjoint({"vehicles", "salesmen", "capacity", "shift"})
    depot = _find_depot(stops, asked.get("depot"), single)
    demand = _demand(stops, depot, "capacity" in asked)
    customers = len(stops) - 1
    vehicles = 1 if single else int(min(_fleet_sizes(asked), default=MAX_STOPS))
    is_mtsp = "salesmen" in asked and asked["objective"] == "total"
    min_stops = MIN_SALESMAN_STOPS if is_mtsp else 0
    if min_stops * vehicles > customers:
        raise InputError(
            f"{stops.origin}: impossible: {vehicles} salesmen need {min_stops * vehicles} stops "
            "besides the depot"
        )
    problem = Problem(
        stops=stops,
        depot=depot,
        single=single,
        demand=demand,
        service=np.zeros(len(stops)) if stops.service is None else stops.service,
        capacity=asked.get("capacity", np.inf),
        vehicles=max(1, min(vehicles, customers)),
        min_stops=min_stops,
        objective=asked["objective"],
        speed=asked.get("speed"),
        shift=asked.get("shift", np.inf),
    )
    if cause := _impossible_load(problem) or _impossible_shift(problem):
        raise InputError(f"{stops.origin}: impossible: {cause}")
    return problem


def _fleet_sizes(asked: dict[str, Any]) -> list[int]:
    return [asked[name] for name in ("vehicles", "salesmen") if name in asked]


def _conflict(stops: Stops, asked: dict[str, Any]) -> str | None:
    """Why the options make no problem, if they do not."""
    for name in ("capacity", "speed", "shift"):
        if not 0 < asked.get(name, 1) < _MAX_LIMIT:
            return f"{name} must be a positive number, not {asked[name]:g}"
    fleet_sizes = _fleet_sizes(asked)
    for size in fleet_sizes:
        check_range("the number of vehicles or salesmen", size, 1, MAX_STOPS)
    objective = asked["objective"]
    if objective not in ("total", "longest") or (objective == "longest" and not fleet_sizes):
        return "the objective is total, or with --salesmen or --vehicles longest"
    if "capacity" in asked and stops.demand is None:
        return "--capacity needs a column named demand"
    limits_routes = "capacity" in asked or "shift" in asked
    if "vehicles" in asked and objective == "total" and not limits_routes:
        return "--vehicles needs --capacity or --shift; to share the stops out use --salesmen"
    has_service = stops.service is not None and stops.service.any()
    needs_times = "shift" in asked or (objective == "longest" and has_service)
    if needs_times and "speed" not in asked:
        return "to weigh distance against the shift or service times, give --speed"
    return None


def _find_depot(stops: Stops, asked: int | str | None, single: bool) -> int:
    """The stop that the user names, or the file marks, or the only one without demand."""
    if asked is not None:
        ids = list(map(str, stops.ids))
        if str(asked) not in ids:
            raise InputError(f"{stops.origin}: the depot {asked!r} is not one of its stops")
        return ids.index(str(asked))
    if stops.depot is not None:
        return stops.depot
    if stops.demand is not None:
        is_empty = np.isnan(stops.demand)
        without_demand = np.flatnonzero(is_empty if is_empty.any() else stops.demand == 0)
        if len(without_demand) == 1:
            return int(without_demand[0])
    if single:
        return 0
    raise InputError(
        f"{stops.origin}: several routes need a depot; "
        "name it with --depot, or mark it in a depot column"
    )


def _demand(stops: Stops, depot: int, has_capacity: bool) -> np.ndarray:
    demand = np.zeros(len(stops)) if stops.demand is None else stops.demand.copy()
    if has_capacity and demand[depot] > 0:
        raise InputError(f"{stops.origin}: the depot {stops.ids[depot]!r} has a demand")
    demand[depot] = 0
    is_empty = np.isnan(demand)
    if has_capacity and is_empty.any():
        stop = stops.ids[is_empty.argmax()]
        raise InputError(f"{stops.origin}: the demand of stop {stop!r} is empty")
    return np.nan_to_num(demand)


def _impossible_load(problem: Problem) -> str | None:
    demand = problem.demand
    if demand.max() > problem.capacity * TOLERANCE:
        return (
            f"stop {problem.stops.ids[demand.argmax()]!r} has a demand of {demand.max():,g}, "
            f"above the capacity of {problem.capacity:,g}"
        )
    fleet_capacity = problem.vehicles * problem.capacity
    if demand.sum() > fleet_capacity * TOLERANCE:
        return (
            f"a fleet of {problem.vehicles} carries {fleet_capacity:,g}, "
            f"but the demand is {demand.sum():,g}"
        )
    return None


def _impossible_shift(problem: Problem) -> str | None:
    stops = problem.stops
    if problem.shift == np.inf or len(stops) == 1:
        return None
    assert problem.speed
    times = _round_trips(stops, problem.depot) / problem.speed + problem.service
    times[problem.customers()] += problem.service[problem.depot]
    if times.max() > problem.shift * TOLERANCE:
        return (
            f"stop {stops.ids[times.argmax()]!r} alone takes {times.max():,.6g} there and back, "
            f"but the shift is {problem.shift:,g}"
        )
    service = problem.service.sum()
    if service > problem.vehicles * problem.shift * TOLERANCE:
        return (
            f"service alone takes {service:,.6g}, "
            f"more than {problem.vehicles} shifts of {problem.shift:,g}"
        )
    return None


def _round_trips(stops: Stops, depot: int) -> np.ndarray:
    """`[n]` lower bounds on the distance from the depot to each stop and back."""
    if stops.matrix is None:
        return 2 * stops.between(np.array(depot), np.arange(len(stops)))
    from scipy.sparse.csgraph import dijkstra  # Slow to import.

    # In a matrix the direct way need not be the shortest.
    there = dijkstra(stops.matrix + _EDGE_OFFSET, indices=depot)
    back = dijkstra(stops.matrix.T + _EDGE_OFFSET, indices=depot)
    return there + back - 2 * _EDGE_OFFSET * len(stops)
