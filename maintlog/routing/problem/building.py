"""Joins a file's limits and the user's into a problem, and refuses what makes none."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.io.spreadsheets.units import Amount
from maintlog.routing.problem.checker import exceeds
from maintlog.routing.problem.crews import ANYWHERE, Crews
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.skills import allowed_crews
from maintlog.routing.problem.standard import MIN_SALESMAN_STOPS
from maintlog.routing.problem.stops import MAX_STOPS, Stops

_MAX_LIMIT = 1e18
_ROUTE_LIMITS = {"capacity": "capacity", "shift": "max_duration", "max_distance": "max_distance"}
"""The options that limit every route, and what `Crews` calls each."""


class Fleet(TypedDict, total=False):
    """What a user may ask for. Each replaces what the file says.

    Attributes:
        depot: The id of the stop where routes start and end, or the ids of several.
        capacity: The most demand on a route.
        vehicles: The most routes. They are dealt to the depots in turn.
        salesmen: As `vehicles`, but by default the longest route is minimised. With the objective
            `total` each of them visits at least two stops.
        objective: The `total` cost, or the `longest` route's duration.
        speed: Distance per unit of time; service times and the shift are in that unit.
        shift: The longest that a route may take.
        max_distance: The farthest that a route may go.
    """

    depot: int | str | Sequence[int | str] | None
    capacity: float | None
    vehicles: int | None
    salesmen: int | None
    objective: Literal["total", "longest"] | None
    speed: Amount | None
    shift: Amount | None
    max_distance: Amount | None


def make_problem(stops: Stops, **fleet: Unpack[Fleet]) -> Problem:
    """Settles every rule. Limits are bare numbers here, in the stops' units.

    Raises:
        InputError: For what is ambiguous or plainly a mistake.
    """
    if unknown := fleet.keys() - Fleet.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in fleet.items() if value is not None}
    asked: dict[str, Any] = stops.limits | given
    asked.setdefault("objective", "longest" if "salesmen" in given else "total")
    if conflict := _conflict(stops, asked):
        raise InputError(f"{stops.origin}: {conflict}")

    one_route = _is_one_route(stops, asked)
    depots = _find_depots(stops, asked.get("depot"), one_route)
    is_mtsp = "salesmen" in asked and asked["objective"] == "total"
    min_stops = MIN_SALESMAN_STOPS if is_mtsp else 0
    earliest, latest = _filled(stops, stops.earliest, 0), _filled(stops, stops.latest, np.inf)
    crews = stops.crews or _like_vehicles(stops, asked, depots, min_stops)
    crews = _within_limits(stops, crews, asked, earliest, latest)
    problem = Problem(
        stops=stops,
        crews=crews,
        depots=depots,
        single=False,
        demand=_demand(stops, depots, np.isfinite(crews.capacity).any()),
        service=_filled(stops, stops.service, 0),
        earliest=earliest,
        latest=latest,
        prize=_filled(stops, stops.prize, np.inf),
        allowed=allowed_crews(stops, crews),
        crew_costs=stops.crew_costs,
        min_stops=min_stops,
        objective=asked["objective"],
        speed=asked.get("speed") if stops.durations is None else None,
    )
    if cause := _unknown_times(problem) or _impossible_load(problem):
        raise InputError(f"{stops.origin}: {cause}")
    return dataclasses.replace(problem, single=one_route and not _has_schedule(problem))


def _filled(stops: Stops, column: np.ndarray | None, default: float) -> np.ndarray:
    return np.full(len(stops), float(default)) if column is None else column


def _fleet_sizes(asked: dict[str, Any]) -> list[int]:
    return [asked[name] for name in ("vehicles", "salesmen") if name in asked]


def _limits_routes(stops: Stops, asked: dict[str, Any]) -> bool:
    """Whether something may keep one vehicle from serving all."""
    has_deadlines = stops.latest is not None and np.isfinite(stops.latest).any()
    return bool(has_deadlines) or not asked.keys().isdisjoint(_ROUTE_LIMITS)


def _is_one_route(stops: Stops, asked: dict[str, Any]) -> bool:
    several = "salesmen" in asked or asked.get("vehicles", 1) > 1 or stops.crews is not None
    return not several and not _limits_routes(stops, asked)


def _has_schedule(problem: Problem) -> bool:
    """Whether one route has more to it than the order of its stops."""
    has_prizes = np.isfinite(problem.prize[problem.customers()]).any()
    return bool(len(problem.depots) > 1 or problem.earliest.any() or has_prizes)


def _conflict(stops: Stops, asked: dict[str, Any]) -> str | None:
    """Why the options make no problem, if they do not."""
    for name in (*_ROUTE_LIMITS, "speed"):
        if not 0 < asked.get(name, 1) < _MAX_LIMIT:
            return f"{name} must be a positive number, not {asked[name]:g}"
    fleet_sizes = _fleet_sizes(asked)
    for size in fleet_sizes:
        check_range("the number of vehicles or salesmen", size, 1, MAX_STOPS)
    if stops.crews and fleet_sizes:
        return f"it has {len(stops.crews)} crews of its own; leave out --vehicles and --salesmen"
    objective = asked["objective"]
    is_counted = fleet_sizes or stops.crews
    if objective not in ("total", "longest") or (objective == "longest" and not is_counted):
        return "the objective is total, or with --salesmen, --vehicles or --crews longest"
    if stops.durations is not None and asked.get("speed") != stops.limits.get("speed"):
        return "give --speed or --durations, not both"
    if "capacity" in asked and stops.demand is None:
        return "--capacity needs a column named demand"
    shares_out = objective == "longest" or _limits_routes(stops, asked)
    several_depots = np.size(asked.get("depot", stops.depots)) > 1
    if asked.get("vehicles", 1) > 1 and not (shares_out or several_depots):
        return "--vehicles needs --capacity or --shift; to share the stops out use --salesmen"
    return None


def _unknown_times(problem: Problem) -> str | None:
    crews = problem.crews
    limits = (crews.max_duration, crews.shift_end, problem.latest)
    has_hours = any(np.isfinite(limit).any() for limit in limits) or problem.earliest.any()
    weighs_service = problem.objective == "longest" and problem.service.any()
    if not problem.timed and (has_hours or weighs_service or crews.break_length.any()):
        return "to weigh distance against shifts, windows or service, give --speed or --durations"
    return None


def _find_depots(stops: Stops, asked: Any, one_route: bool) -> np.ndarray:
    """The crews' homes, and the stops that the user names or else the file marks."""
    depots = list(stops.depots)
    if asked is not None:
        named = [_position(stops, name) for name in np.atleast_1d(asked).tolist()]
        # Of several marked depots, those that are not named still are no customers.
        if len(depots) > 1 and stops.crews is None and not set(depots) <= set(named):
            raise InputError(
                f"{stops.origin}: it marks {len(depots)} depots; name them all, or give --crews"
            )
        depots = named + depots if stops.crews else named
    if stops.crews:
        ends = stops.crews.end[stops.crews.end != ANYWHERE]
        depots += [*stops.crews.start, *ends]
    return np.array(list(dict.fromkeys(depots or [_guess_depot(stops, one_route)])), int)


def _position(stops: Stops, name: int | str) -> int:
    ids = list(map(str, stops.ids))
    if str(name) not in ids:
        raise InputError(f"{stops.origin}: the depot {name!r} is not one of its stops")
    return ids.index(str(name))


def _guess_depot(stops: Stops, one_route: bool) -> int:
    """The only stop without demand, or for one route the first."""
    if stops.demand is not None:
        is_empty = np.isnan(stops.demand)
        candidates = np.flatnonzero(is_empty if is_empty.any() else stops.demand == 0)
        # An empty cell further down may be an oversight, if the first stop's demand is 0.
        has_rival = is_empty.any() and stops.demand[0] == 0
        if len(candidates) == 1 and not has_rival:
            return int(candidates[0])
    if one_route:
        return 0
    raise InputError(
        f"{stops.origin}: several routes need a depot; "
        "name it with --depot, or mark it in a depot column"
    )


def _like_vehicles(
    stops: Stops, asked: dict[str, Any], depots: np.ndarray, min_stops: int
) -> Crews:
    """As many as were asked for, or else as may be needed, at each depot in turn."""
    customers = len(stops) - len(depots)
    enough = len(depots) * max(customers, 1)
    default = enough if _limits_routes(stops, asked) else len(depots)
    count = int(min(_fleet_sizes(asked), default=min(default, MAX_STOPS)))
    if min_stops * count > customers:
        raise InputError(
            f"{stops.origin}: impossible: {count} salesmen need {min_stops * count} stops "
            "besides the depot"
        )
    count = min(count, enough)
    return Crews(range(1, count + 1), start=np.resize(depots, count))


def _within_limits(
    stops: Stops, crews: Crews, asked: dict[str, Any], earliest: np.ndarray, latest: np.ndarray
) -> Crews:
    """With the limits on every route, and within the hours of their depots."""
    limits = {field: asked[name] for name, field in _ROUTE_LIMITS.items() if name in asked}
    closing = np.where(crews.end == ANYWHERE, np.inf, latest[crews.end])
    shift_start = np.maximum(crews.shift_start, earliest[crews.start])
    shift_end = np.minimum(crews.shift_end, closing)
    if (is_shut := shift_start > shift_end).any():
        crew = crews.ids[is_shut.argmax()]
        raise InputError(f"{stops.origin}: the depot of crew {crew!r} is shut during its shift")
    return dataclasses.replace(crews, **limits, shift_start=shift_start, shift_end=shift_end)


def _demand(stops: Stops, depots: np.ndarray, has_capacity: bool) -> np.ndarray:
    demand = _filled(stops, stops.demand, 0).copy()
    if has_capacity and (has_demand := demand[depots] > 0).any():
        depot = stops.ids[depots[has_demand.argmax()]]
        raise InputError(f"{stops.origin}: the depot {depot!r} has a demand")
    demand[depots] = 0
    is_empty = np.isnan(demand)
    if has_capacity and is_empty.any():
        stop = stops.ids[is_empty.argmax()]
        raise InputError(f"{stops.origin}: the demand of stop {stop!r} is empty")
    return np.nan_to_num(demand)


def _impossible_load(problem: Problem) -> str | None:
    """One capacity for all that is below a stop's demand is a mistake, not a full day."""
    demand = np.where(np.isinf(problem.prize), problem.demand, 0)
    if problem.stops.crews is None and exceeds(demand.max(), problem.capacity):
        return (
            f"impossible: stop {problem.stops.ids[demand.argmax()]!r} has a demand of "
            f"{demand.max():,g}, above the capacity of {problem.capacity:,g}"
        )
    return None
