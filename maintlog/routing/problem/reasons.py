"""Why a plan leaves a stop out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.routing.problem.checker import exceeds, route_violations
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.schedule import make_schedule

_EVEN_ALONE = {
    "capacity": "its demand is above the capacity of every crew that may serve it",
    "road": "the roads that would lead to it and back are closed",
    "window": "no crew can reach it within its time window",
    "distance": "it is too far: even alone it is over the limit on distance",
    "shift": "even alone it does not fit in a shift",
    "duration": "even alone it does not fit in a shift",
    "break": "even alone it leaves no room for the break",
}
"""For a stop that no crew could serve with nothing else to do, by the rule; the plainest first."""


class Unassigned(NamedTuple):
    """A stop that is in no route: its id, and the reason in words."""

    stop: int | str
    reason: str


def explain(problem: Problem, plan: Sequence[np.ndarray], left_out: np.ndarray) -> list[Unassigned]:
    """The reason for each of the stops at these positions."""
    if not len(left_out):
        return []
    kinds = problem.crews.kinds()
    loads = np.zeros(len(problem.crews))
    loads[: len(plan)] = [problem.demand[route].sum() for route in plan]
    return [
        Unassigned(problem.stops.ids[stop], _reason(problem, stop, kinds, loads))
        for stop in left_out.tolist()
    ]


def _reason(problem: Problem, stop: int, kinds: np.ndarray, loads: np.ndarray) -> str:
    may_serve = np.ones(len(kinds), bool) if problem.allowed is None else problem.allowed[stop]
    if not may_serve.any():
        return _why_nobody(problem, stop)
    faults = {kind: _faults_alone(problem, stop, kind) for kind in set(kinds[may_serve].tolist())}
    if all(faults.values()):
        nearest_miss = min(faults.values(), key=len)
        return next(reason for rule, reason in _EVEN_ALONE.items() if rule in nearest_miss)
    if np.isfinite(prize := problem.prize[stop]):
        return f"fitting it in would cost more than its prize of {prize:,g}"
    able = may_serve & np.isin(kinds, [kind for kind, broken in faults.items() if not broken])
    return _why_full(problem, stop, able, loads)


def _faults_alone(problem: Problem, stop: int, crew: int) -> set[str]:
    """`crew` stands for its kind, whatever it is allowed to serve itself."""
    route = np.array([stop])
    violations = route_violations(problem, route, make_schedule(problem, crew, route))
    return {violation.rule for violation in violations} - {"allowed"}


def _why_nobody(problem: Problem, stop: int) -> str:
    stops = problem.stops
    skill = stops.skills[stop] if stops.skills and problem.crews.skills else ""
    if skill and stops.pins and stops.pins[stop]:
        return f"it is pinned to {stops.pins[stop]}, who lacks the skill {skill}"
    return f"no crew has the skill {skill}" if skill else "no crew is allowed to serve it"


def _why_full(problem: Problem, stop: int, able: np.ndarray, loads: np.ndarray) -> str:
    crews = problem.crews
    lacking = "time"
    if exceeds(loads + problem.demand[stop], crews.capacity)[able].all():
        lacking = "capacity"
    elif np.isfinite(problem.latest[stop]):
        lacking = "time within its window"
    elif np.isinf(np.minimum(crews.max_duration, crews.shift_end)[able]).all():
        lacking = "distance" if np.isfinite(crews.max_distance[able]).any() else "room"
    who = "no crew" if able.all() else "no crew that could serve it"
    return f"{who} has enough {lacking} left"
