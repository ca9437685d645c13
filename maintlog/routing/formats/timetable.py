"""A solution as rows: one for each place on each route."""

from typing import Any

import numpy as np

from maintlog.io.spreadsheets import units
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.schedule import Schedule
from maintlog.routing.problem.solution import DECIMALS, Solution
from maintlog.routing.problem.stops import Stops

Row = dict[str, Any]

_WAITING_DECIMALS = 2  # Beside times of day, which are shown to the minute.


def show_time(stops: Stops, time: float) -> float | str:
    """As `HH:MM` where the stops' times are times of day. After midnight the hours count on."""
    if not stops.clock:
        return float(time)
    hours, minutes = divmod(round(time * units.factor(stops.time_unit, "min")), 60)
    return f"{hours:02}:{minutes:02}"


def timetable(solution: Solution) -> list[list[Row]]:
    """Each route's rows. The last holds its totals, and is its return unless the route is open."""
    problem = solution.problem
    routes = []
    for number, schedule in enumerate(solution.schedules, 1):
        head: Row = {"route": number}
        if problem.has_own_crews:
            head["crew"] = problem.crews.ids[schedule.crew]
        columns = _columns(problem, schedule)
        rows = zip(*columns.values(), strict=True)
        routes.append([head | dict(zip(columns, row, strict=True)) for row in rows])
    return routes


def _columns(problem: Problem, schedule: Schedule) -> dict[str, list[Any]]:
    stops, path = problem.stops, schedule.path
    legs: np.ndarray = schedule.legs.astype(np.int64 if stops.whole else np.float64)
    distance = legs.cumsum()
    columns = {
        "order": list(range(len(path))),
        "id": [stops.ids[stop] for stop in path],
        "leg": legs.tolist(),
        "distance": (distance.round(DECIMALS) if stops.step else distance).tolist(),
    }
    if problem.timed:
        columns["arrival"] = [show_time(stops, time) for time in schedule.arrival]
    if problem.has_hours:
        waiting = schedule.waiting.round(_WAITING_DECIMALS if stops.clock else DECIMALS)
        columns["waiting"] = waiting.tolist()
        columns["start"] = [show_time(stops, time) for time in schedule.start]
        columns["departure"] = [show_time(stops, time) for time in schedule.departure]
    if problem.crews.break_length.any():
        columns |= _break_columns(problem, schedule)
    if stops.demand is not None:
        columns["load"] = problem.demand[path].cumsum().round(DECIMALS).tolist()
    return columns


def _break_columns(problem: Problem, schedule: Schedule) -> dict[str, list[Any]]:
    """The break stands in the row of the place that follows it."""
    starts: list[Any] = [None] * len(schedule.path)
    ends = starts.copy()
    if schedule.break_before is not None and schedule.break_start is not None:
        end = schedule.break_start + problem.crews.break_length[schedule.crew]
        starts[schedule.break_before] = show_time(problem.stops, schedule.break_start)
        ends[schedule.break_before] = show_time(problem.stops, end)
    return {"break_start": starts, "break_end": ends}
