"""Stops, and all the rules for serving them."""

import dataclasses
import functools

import numpy as np

from maintlog.routing.problem.crews import ANYWHERE, Crews
from maintlog.routing.problem.rules import Rule
from maintlog.routing.problem.stops import Stops


@dataclasses.dataclass(frozen=True)
class Problem:
    """`n` stops and `K` crews, with every rule settled. Limits that do not apply are infinite.

    The best plan leaves out the fewest stops that have no prize; then, if that is the objective,
    has the shortest longest route; and then has the least cost.

    Attributes:
        stops: As they were given, with the crews' homes.
        crews: A fleet without a limit has one for each customer at each depot.
        depots: The positions of the stops that are not customers.
        single: Whether this is one tour with no limit: a TSP.
        demand: `[n]`, with 0 for depots and wherever none was given.
        service: `[n]`, the time spent at each stop. A depot's is spent before leaving it.
        earliest: `[n]`, the earliest start of each service.
        latest: `[n]`, its latest start.
        prize: `[n]`, what leaving each stop out costs; infinite if it must be served.
        allowed: `bool[n, K]`, which crews may serve each stop, or None if all may.
        crew_costs: `[n, K]`, what it costs that a crew serves a stop, or None.
        min_stops: The fewest stops for each of the crews.
        objective: `total` or `longest`.
        speed: None where times come from a table, or are unknown.
        initial: A route for each crew from which to start, or None. It may break rules.
    """

    stops: Stops
    crews: Crews
    depots: np.ndarray
    single: bool
    demand: np.ndarray
    service: np.ndarray
    earliest: np.ndarray
    latest: np.ndarray
    prize: np.ndarray
    allowed: np.ndarray | None
    crew_costs: np.ndarray | None
    min_stops: int
    objective: str
    speed: float | None
    initial: list[np.ndarray] | None = None

    @property
    def depot(self) -> int:
        """Where the first crew starts."""
        return int(self.crews.start[0])

    @property
    def vehicles(self) -> int:
        """The most routes."""
        return len(self.crews)

    @property
    def capacity(self) -> float:
        """The most demand on the first crew's route."""
        return float(self.crews.capacity[0])

    @property
    def shift(self) -> float:
        """The longest that the first crew's route may take."""
        return float(self.crews.max_duration[0])

    @property
    def timed(self) -> bool:
        """Whether times are known. If not, distances stand in, and service counts for nothing."""
        return self.speed is not None or self.stops.durations is not None

    @property
    def has_hours(self) -> bool:
        """Whether it matters when a route is driven, so that a crew may have to wait."""
        return not {Rule.WINDOWS, Rule.BREAKS}.isdisjoint(self._rules)

    @property
    def has_own_crews(self) -> bool:
        """Whether it matters whose each route is."""
        return self.stops.crews is not None or len(self.depots) > 1

    def customers(self) -> np.ndarray:
        """The positions of all stops but the depots."""
        return np.delete(np.arange(len(self.stops)), self.depots)

    def travel(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The times between positions that broadcast; infinite on a closed road."""
        if self.stops.durations is not None:
            return np.where(start != end, self.stops.durations[start, end], 0.0)
        return self.stops.between(start, end) / (self.speed or 1)

    def path(self, crew: int, route: np.ndarray) -> np.ndarray:
        """A crew's route with its start before it and, unless it is open, its end after it."""
        start, end = self.crews.start[crew], self.crews.end[crew]
        return np.concatenate([[start], route, [] if end == ANYWHERE else [end]]).astype(int)

    def rules(self) -> set[Rule]:
        """What it has beyond one depot, like vehicles, a capacity and a limit on duration."""
        return set(self._rules)

    @functools.cached_property
    def _rules(self) -> tuple[Rule, ...]:
        crews, stops, customers = self.crews, self.stops, self.customers()
        has_windows = self.earliest[customers].any() or np.isfinite(self.latest[customers]).any()
        has_hours = crews.shift_start.any() or np.isfinite(crews.shift_end).any()
        limits = (crews.capacity, crews.max_duration, crews.max_distance)
        tables = [table for table in (stops.matrix, stops.durations) if table is not None]
        applies = {
            Rule.WINDOWS: has_windows or has_hours,
            Rule.BREAKS: crews.break_length.any(),
            Rule.DURATIONS: stops.durations is not None,
            Rule.CLOSED_ROADS: any(np.isinf(table).any() for table in tables),
            Rule.DEPOTS: len(self.depots) > 1,
            Rule.OPEN_ROUTES: (crews.end == ANYWHERE).any(),
            Rule.MIXED_FLEET: any((limit != limit[0]).any() for limit in limits),
            Rule.VEHICLE_COSTS: crews.fixed_cost.any() or (crews.distance_cost != 1).any(),
            Rule.MAX_DISTANCE: np.isfinite(crews.max_distance).any(),
            Rule.ALLOWED: self.allowed is not None,
            Rule.PRIZES: np.isfinite(self.prize[customers]).any(),
            Rule.CREW_COSTS: self.crew_costs is not None,
            Rule.INITIAL: self.initial is not None,
        }
        return tuple(rule for rule, holds in applies.items() if holds)
