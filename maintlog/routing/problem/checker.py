"""Verifies a plan against every rule, in the file's own numbers and apart from the search."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.schedule import Schedule, make_schedule, overrun

_LOAD_TOLERANCE = 1e-12  # Sums of decimal numbers need this much room, for their binary form.


class Violation(NamedTuple):
    """A broken rule: its short name, and a sentence that says where and by how much."""

    rule: str
    message: str


def exceeds(load: Any, capacity: Any) -> Any:
    """Whether loads are over capacities by more than their rounding."""
    return load > capacity * (1 + _LOAD_TOLERANCE)


def check_plan(problem: Problem, plan: Sequence[np.ndarray]) -> list[Violation]:
    """Every rule that is broken if crew `k` serves `plan[k]`. Stops may be left out."""
    if faults := list(_form_violations(problem, plan)):
        return faults
    for crew, route in enumerate(plan):
        if len(route):
            faults += route_violations(problem, route, make_schedule(problem, crew, route))
    sizes = [len(route) for route in plan] + [0] * (len(problem.crews) > len(plan))
    if min(sizes) < problem.min_stops:
        faults.append(Violation("min_stops", f"a route has fewer than {problem.min_stops} stops"))
    return faults


def route_violations(problem: Problem, route: np.ndarray, schedule: Schedule) -> list[Violation]:
    """The rules that one route breaks."""
    crew = problem.crews.ids[schedule.crew]
    faults = [*_stop_faults(problem, route, schedule), *_limit_faults(problem, route, schedule)]
    return [Violation(rule, f"crew {crew!r} {fault}") for rule, fault in faults]


def _form_violations(problem: Problem, plan: Sequence[np.ndarray]) -> Iterator[Violation]:
    stops = problem.stops
    if any(len(route) for route in plan[len(problem.crews) :]):
        yield Violation("vehicles", f"there are more routes than the {len(problem.crews)} crews")
    visits = np.concatenate([[], *plan]).astype(int)
    if not np.isin(visits, problem.customers()).all():
        yield Violation("customers", "a route has a stop that is not a customer")
        return
    for stop in np.flatnonzero(np.bincount(visits) > 1):
        yield Violation("once", f"stop {stops.ids[stop]!r} is served twice")


def _stop_faults(
    problem: Problem, route: np.ndarray, schedule: Schedule
) -> Iterator[tuple[str, str]]:
    ids, path = problem.stops.ids, schedule.path
    if problem.allowed is not None:
        for stop in route[~problem.allowed[route, schedule.crew]]:
            yield "allowed", f"may not serve stop {ids[stop]!r}"
    is_closed = np.isinf(schedule.legs[1:] + problem.travel(path[:-1], path[1:]))
    for leg in np.flatnonzero(is_closed):
        yield "road", f"takes the closed road from {ids[path[leg]]!r} to {ids[path[leg + 1]]!r}"
    for stop, start in zip(route, schedule.start[1:], strict=False):
        if late := overrun(start, problem.latest[stop]):
            yield "window", f"starts stop {ids[stop]!r} late by {late:,.6g}"


def _limit_faults(
    problem: Problem, route: np.ndarray, schedule: Schedule
) -> Iterator[tuple[str, str]]:
    crews, crew = problem.crews, schedule.crew
    load = problem.demand[route].sum()
    if exceeds(load, crews.capacity[crew]):
        yield "capacity", f"carries {load:,.6g}, over its capacity of {crews.capacity[crew]:,g}"
    if overrun(schedule.distance, limit := crews.max_distance[crew]):
        yield "distance", f"drives {schedule.distance:,.6g}, over its limit of {limit:,g}"
    if overrun(schedule.duration, limit := crews.max_duration[crew]):
        yield "duration", f"takes {schedule.duration:,.6g}, over its limit of {limit:,g}"
    if late := overrun(schedule.departure[-1], crews.shift_end[crew]):
        yield "shift", f"finishes {late:,.6g} after its shift"
    if late := overrun(schedule.break_start or 0, crews.break_latest[crew]):
        yield "break", f"starts its break late by {late:,.6g}"
