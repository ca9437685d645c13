"""Stops and the rules for serving them, checked before any search."""

import dataclasses
from typing import Literal, TypedDict, Unpack

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.routing.problem.stops import MOST_STOPS, Stops
from maintlog.routing.two_opt.instance import LEAST_STOPS

TOLERANCE = 1 + 1e-12
"""Sums of decimal numbers are compared with this much room, for their rounding in binary."""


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
    """Limits that do not apply are infinite.

    Attributes:
        depot: Its position, or where a single tour starts.
        single: Whether this is one tour with no limit: a TSP.
        least: The fewest stops for each of the vehicles.
        speed: None where times are unknown, and distances stand in for them.
    """

    stops: Stops
    depot: int
    single: bool
    demand: np.ndarray
    service: np.ndarray
    capacity: float
    vehicles: int
    least: int
    objective: str
    speed: float | None
    shift: float

    def ring(self, route: np.ndarray) -> np.ndarray:
        return np.append(self.depot, route).astype(int)

    def duration(self, route: np.ndarray) -> float:
        """Of a route from the depot and back, with the service at every stop and the depot."""
        travel = self.stops.legs(self.ring(route)).sum()
        return float(
            travel / self.speed + self.service[self.ring(route)].sum() if self.speed else travel
        )

    def fault(self, routes: list[np.ndarray]) -> str | None:
        """The worst way in which `routes` break a limit."""
        load = max((self.demand[route].sum() for route in routes), default=0)
        if load > self.capacity * TOLERANCE:
            return f"a route with a load of {load:,.6g}"
        if (longest := max(map(self.duration, routes), default=0)) > self.shift * TOLERANCE:
            return f"a route that takes {longest:,.6g}"
        if self.least and (len(routes) < self.vehicles or min(map(len, routes)) < self.least):
            return f"a route with fewer than {self.least} stops"
        return None


def pose(stops: Stops, **fleet: Unpack[Fleet]) -> Problem:
    """Raises `InputError` for what is ambiguous or plainly impossible."""
    if unknown := fleet.keys() - Fleet.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    asked: dict = stops.limits | {name: value for name, value in fleet.items() if value is not None}

    def refuse(cause: str) -> InputError:
        return InputError(f"{stops.origin}: {cause}")

    for name in ("capacity", "speed", "shift"):
        if not 0 < asked.get(name, 1) < 1e18:
            raise refuse(f"{name} must be a positive number, not {asked[name]:g}")
    crews = [asked[name] for name in ("vehicles", "salesmen") if name in asked]
    for count in crews:
        check_range("the number of vehicles or salesmen", count, 1, MOST_STOPS)
    objective = asked.get("objective", "longest" if fleet.get("salesmen") else "total")
    if objective not in ("total", "longest") or (objective == "longest" and not crews):
        raise refuse("the objective is total, or with --salesmen or --vehicles longest")
    if "capacity" in asked and stops.demand is None:
        raise refuse("--capacity needs a column named demand")
    if (
        "capacity" not in asked
        and "vehicles" in asked
        and objective == "total"
        and "shift" not in asked
    ):
        raise refuse(
            "--vehicles needs --capacity or --shift; to share the stops out use --salesmen"
        )
    single = not crews and not {"capacity", "shift"} & asked.keys()
    service = np.zeros(len(stops)) if stops.service is None else stops.service
    if "speed" not in asked and ("shift" in asked or (objective == "longest" and service.any())):
        raise refuse("to weigh distance against the shift or service times, give --speed")
    depot = _depot(stops, asked.get("depot"), single)
    demand = np.zeros(len(stops)) if stops.demand is None else stops.demand.copy()
    if "capacity" in asked and demand[depot] > 0:
        raise refuse(f"the depot {stops.ids[depot]!r} has a demand")
    demand[depot] = 0
    if "capacity" in asked and np.isnan(demand).any():
        raise refuse(f"the demand of stop {stops.ids[np.isnan(demand).argmax()]!r} is empty")
    least = LEAST_STOPS * ("salesmen" in asked and objective == "total")
    vehicles = 1 if single else int(min(crews, default=MOST_STOPS))
    if least * vehicles > len(stops) - 1:
        raise refuse(
            f"impossible: {vehicles} salesmen need {least * vehicles} stops besides the depot"
        )
    problem = Problem(
        stops=stops,
        depot=depot,
        single=single,
        demand=np.nan_to_num(demand),
        service=service,
        capacity=asked.get("capacity", np.inf),
        vehicles=max(1, min(vehicles, len(stops) - 1)),
        least=least,
        objective=objective,
        speed=asked.get("speed"),
        shift=asked.get("shift", np.inf),
    )
    if cause := _impossible(problem):
        raise refuse(f"impossible: {cause}")
    return problem


def _depot(stops: Stops, asked: int | str | None, single: bool) -> int:
    if asked is not None:
        if str(asked) not in (ids := list(map(str, stops.ids))):
            raise InputError(f"{stops.origin}: the depot {asked!r} is not one of its stops")
        return ids.index(str(asked))
    if stops.depot is not None:
        return stops.depot
    if stops.demand is not None:
        empty = np.isnan(stops.demand)
        if len(without := np.flatnonzero(empty if empty.any() else stops.demand == 0)) == 1:
            return int(without[0])
    if single:
        return 0
    raise InputError(
        f"{stops.origin}: several routes need a depot; "
        "name it with --depot, or mark it in a depot column"
    )


def _impossible(problem: Problem) -> str | None:
    stops = problem.stops
    demand = problem.demand
    capacity = problem.capacity
    vehicles = problem.vehicles
    if demand.max() > capacity * TOLERANCE:
        return (
            f"stop {stops.ids[demand.argmax()]!r} has a demand of {demand.max():,g}, "
            f"above the capacity of {capacity:,g}"
        )
    if demand.sum() > vehicles * capacity * TOLERANCE:
        return (
            f"a fleet of {vehicles} carries {vehicles * capacity:,g}, "
            f"but the demand is {demand.sum():,g}"
        )
    if problem.shift == np.inf or len(stops) == 1:
        return None
    assert problem.speed
    nodes, depot = np.arange(len(stops)), np.array(problem.depot)
    trips = stops.between(depot, nodes) + stops.between(nodes, depot)
    if stops.matrix is not None:  # The direct way need not be the shortest.
        from scipy.sparse.csgraph import dijkstra  # Slow to import.

        trips = sum(
            dijkstra(edges + 1e-7, indices=depot) for edges in (stops.matrix, stops.matrix.T)
        ) - 2e-7 * len(stops)
    times = trips / problem.speed + problem.service + problem.service[depot] * (nodes != depot)
    if times.max() > problem.shift * TOLERANCE:
        return (
            f"stop {stops.ids[times.argmax()]!r} alone takes {times.max():,.6g} there and back, "
            f"but the shift is {problem.shift:,g}"
        )
    if (work := problem.service.sum()) > vehicles * problem.shift * TOLERANCE:
        return f"service alone takes {work:,.6g}, more than {vehicles} shifts of {problem.shift:,g}"
    return None
