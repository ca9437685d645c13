"""When a crew is where. This shares no code with the search, whose plans it checks."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from maintlog.routing.problem.definition import Problem

TIME_TOLERANCE = 1e-9
"""The relative room for times and distances, which are long sums of rounded numbers."""


@dataclasses.dataclass(frozen=True)
class Schedule:
    """One crew's day, at `m` places. It is as short as its stops' order allows, and then as early.

    Attributes:
        crew: Its position in the crews.
        path: `[m]` positions in the stops: its start, its customers and, unless open, its end.
        legs: `[m]`, the distance to each from the one before, with 0 first.
        arrival: `[m]`, when it reaches each. The first is when the route begins.
        start: `[m]`, when service starts there.
        departure: `[m]`, when service ends there. The last is when the route finishes.
        waiting: `[m]`, the idle time before each start, without the break.
        break_before: The index in `path` of the place that follows the break, if it has one.
        break_start: When that break starts.
    """

    crew: int
    path: np.ndarray
    legs: np.ndarray
    arrival: np.ndarray
    start: np.ndarray
    departure: np.ndarray
    waiting: np.ndarray
    break_before: int | None
    break_start: float | None

    @property
    def distance(self) -> float:
        """The route's length."""
        return float(self.legs.sum())

    @property
    def duration(self) -> float:
        """The time from its beginning to its finish."""
        return float(self.departure[-1] - self.arrival[0])


class _Place(NamedTuple):
    """What a route meets at a place. `travel` is the time to it from the one before."""

    travel: float
    earliest: float
    latest: float
    service: float


class _Break(NamedTuple):
    length: float
    earliest: float
    latest: float


class _Drive(NamedTuple):
    """One run along a route.

    Attributes:
        times: The arrival, start, departure and waiting at each place.
        break_before: As in `Schedule`.
        break_start: As in `Schedule`.
        lateness: The sum of all times by which starts, the break's too, are late.
        delay: How much later it could have begun, only to wait less (Savelsbergh's forward slack).
    """

    times: list[tuple[float, float, float, float]]
    break_before: int | None
    break_start: float | None
    lateness: float
    delay: float

    @property
    def finish(self) -> float:
        return self.times[-1][2]

    @property
    def duration(self) -> float:
        return self.finish - self.times[0][0]


def make_schedule(
    problem: Problem, crew: int, route: np.ndarray, soonest: bool = False
) -> Schedule:
    """The best times for a route. If none keep every rule, those that are least late.

    With `soonest` the route sets out at once, however long it must then wait.
    """
    crews = problem.crews
    path = problem.path(crew, route)
    places = _places(problem, path, len(route))
    begin = float(crews.shift_start[crew])
    rest = _Break(crews.break_length[crew], crews.break_earliest[crew], crews.break_latest[crew])
    drive_from = _drive if soonest else _shortest_drive
    drive = drive_from(places, begin, rest, None)
    if rest.length and overrun(drive.finish, rest.latest):
        drives = [drive_from(places, begin, rest, leg) for leg in range(1, len(places))]
        if not soonest:  # A crew that sets out after its break has had it at home.
            drives.append(drive_from(places, max(begin, rest.earliest + rest.length), rest, None))
        drive = min(drives, key=lambda drive: _rank(drive, rest, crews.shift_end[crew]))
    arrival, start, departure, waiting = np.array(drive.times).T
    legs = np.append(0, problem.stops.between(path[:-1], path[1:]))
    return Schedule(
        crew, path, legs, arrival, start, departure, waiting, drive.break_before, drive.break_start
    )


def overrun(value: float, limit: float) -> float:
    """By how much a time or a distance is over its limit, or 0 if that is only rounding."""
    return value - limit if value > limit * (1 + TIME_TOLERANCE) else 0.0


def _places(problem: Problem, path: np.ndarray, customers: int) -> list[_Place]:
    """The depots' hours are part of the crew's shift, so only customers have windows here."""
    travel = np.append(0, problem.travel(path[:-1], path[1:]))
    travel[np.isinf(travel)] = 0  # A closed road is a fault of its own.
    order = np.arange(len(path))
    is_end = order > customers
    is_depot = is_end | (order == 0)
    earliest = np.where(is_depot, 0, problem.earliest[path])
    latest = np.where(is_depot, np.inf, problem.latest[path])
    service = np.where(is_end | (not problem.timed), 0, problem.service[path])
    return list(map(_Place._make, np.column_stack([travel, earliest, latest, service]).tolist()))


def _shortest_drive(places: list[_Place], begin: float, rest: _Break, leg: int | None) -> _Drive:
    drive = _drive(places, begin, rest, leg)
    return _drive(places, begin + drive.delay, rest, leg) if drive.delay else drive


def _drive(places: list[_Place], now: float, rest: _Break, leg: int | None) -> _Drive:
    """Begins `now`, and takes the break on the way to the place with the index `leg`."""
    times = []
    break_start = None
    waited = lateness = 0.0
    slack = math.inf
    for index, place in enumerate(places):
        arrival = ready = now + place.travel
        waited_before = waited
        if index == leg:
            lateness += overrun(now, rest.latest)
            slack = min(slack, waited + rest.latest - now)
            waited += max(rest.earliest - arrival, 0)
            ready = max(arrival, rest.earliest) + rest.length
            break_start = _break_start(now, arrival, rest)
            if break_start < arrival:
                arrival = ready
        start = max(ready, place.earliest)
        waited += start - ready
        lateness += overrun(start, place.latest)
        slack = min(slack, waited + place.latest - start)
        now = start + place.service
        times.append((arrival, start, now, waited - waited_before))
    return _Drive(times, leg, break_start, lateness, max(min(slack, waited), 0))


def _break_start(leaving: float, arriving: float, rest: _Break) -> float:
    """Before the drive if it is time; or else after it; or, if that is too late, on the way."""
    if leaving >= rest.earliest:
        return leaving
    return min(max(arriving, rest.earliest), rest.latest)


def _rank(drive: _Drive, rest: _Break, shift_end: float) -> tuple[float, ...]:
    """The least late; then the shortest, the earliest, and that with the most central break."""
    lateness = drive.lateness + overrun(drive.finish, shift_end)
    middle = (rest.earliest + rest.latest) / 2
    off_centre = 0 if drive.break_start is None else abs(drive.break_start - middle)
    # Eleven digits make ties of times that differ only by their rounding.
    return lateness, float(f"{drive.duration:.11g}"), float(f"{drive.finish:.11g}"), off_centre
