"""Maps and timelines of routes, and comparisons of policies."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.statistics import Comparison
from maintlog.io.figures import figure, plot_costs
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets import units
from maintlog.routing.formats.timetable import show_time
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.schedule import Schedule
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.stops import Stops

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAP_INCHES = 6
_MAX_MAPS = 100
_MAX_LABELS = 60
_CROWDED_STOPS = 300  # With more, markers and lines shrink.
_MIN_COSINE = 0.05  # Keeps a map near a pole from collapsing.
_MAX_HOUR_MARKS = 10
_FEWEST_LANES = 3  # A lone crew's bars would otherwise fill the height.
_BAR_HEIGHT = 0.6
_DARKER = 0.6
_JOB_LABEL: dict[str, Any] = {"fontsize": 7, "color": "white", "weight": "bold"}
_BARS: dict[str, dict[str, Any]] = {
    "waiting": {"facecolor": "0.8"},
    "job": {"edgecolor": "white", "linewidth": 0.5},
    "break": {"facecolor": "white", "edgecolor": "0.3", "hatch": "////", "linewidth": 0.5},
}


def check_drawable(stops: Sequence[Stops]) -> None:
    """Refuses too many maps, and stops without coordinates."""
    if len(stops) > _MAX_MAPS:
        raise InputError(f"a plot holds at most {_MAX_MAPS} maps")
    for one in stops:
        if one.coords is None:
            raise InputError(f"{one.origin}: has no coordinates to draw")


def plot_solutions(path: PathLike, solutions: Sequence[Solution]) -> None:
    """Draws a map of each solution and, where there are shifts or windows, a timeline beside it.

    Routes are in colours, depots are squares, and stops that are left out are crosses.

    Args:
        path: The image to write. Its suffix chooses the format.
        solutions: Results of `solve`, at most 100.

    Raises:
        InputError: If there are too many, or their stops have no coordinates.
    """
    check_drawable([solution.problem.stops for solution in solutions])
    has_timelines = any(_has_timeline(solution.problem) for solution in solutions)
    panels = 2 if has_timelines else 1
    columns = math.ceil(math.sqrt(len(solutions) / panels)) * panels
    rows = math.ceil(len(solutions) * panels / columns)
    with figure(path, _MAP_INCHES * columns, _MAP_INCHES * rows) as drawing:
        for index, solution in enumerate(solutions):
            _draw_map(drawing.add_subplot(rows, columns, panels * index + 1), solution)
            if _has_timeline(solution.problem):
                _draw_timeline(drawing.add_subplot(rows, columns, panels * index + 2), solution)


def plot_results(path: PathLike, results: Sequence[Comparison]) -> None:
    """Draws each policy's mean cost, with its interval.

    Args:
        path: The image to write. Its suffix chooses the format.
        results: Those of `evaluate`.
    """
    plot_costs(path, [result.policy for result in results], results)


def _has_timeline(problem: Problem) -> bool:
    return problem.has_hours or bool(np.isfinite(problem.crews.max_duration).any())


def _draw_map(axes: "Axes", solution: Solution) -> None:
    problem = solution.problem
    stops = problem.stops
    places = stops.on_map()
    assert places is not None
    size = min(1.0, (_CROWDED_STOPS / len(stops)) ** 0.5)
    for index, schedule in enumerate(solution.schedules):
        x, y = places[schedule.path].T
        axes.plot(x, y, "o-", markersize=3 * size, linewidth=max(size, 0.4), color=_colour(index))
    axes.plot(*places[problem.depots].T, "s", color="black")
    if len(left_out := solution.left_out):
        label = f"{len(left_out):,} left out"
        axes.plot(*places[left_out].T, "x", color="black", markersize=6 * size, label=label)
        axes.legend(fontsize=7)
    if len(stops) <= _MAX_LABELS:
        for name, place in zip(stops.ids, places, strict=True):
            axes.annotate(str(name), place, (3, 3), textcoords="offset points", fontsize=6)
    aspect = 1.0
    if stops.geographic:  # A degree of longitude shrinks toward the poles.
        latitude = math.radians(places[:, 1].mean())
        aspect = 1 / max(math.cos(latitude), _MIN_COSINE)
    axes.set(title=f"{stops.name}: {solution.cost:,.8g}", aspect=aspect)


def _draw_timeline(axes: "Axes", solution: Solution) -> None:
    """A lane for each route: its jobs as bars in the route's colour, on a line of its driving."""
    problem, stops = solution.problem, solution.problem.stops
    for lane, schedule in enumerate(solution.schedules):
        colour = _colour(lane)
        axes.plot([schedule.arrival[0], schedule.departure[-1]], [lane] * 2, color=colour, zorder=0)
        for kind, spans in _spans(problem, schedule).items():
            style: dict[str, Any] = {"facecolor": colour} | _BARS[kind]
            height = _BAR_HEIGHT if kind != "waiting" else _BAR_HEIGHT / 3
            axes.broken_barh(spans, (lane - height / 2, height), **style)
        if len(stops) <= _MAX_LABELS:
            middles = (schedule.start + schedule.departure) / 2
            for stop, middle in zip(solution.plan[schedule.crew], middles[1:], strict=False):
                name = str(stops.ids[stop])
                axes.text(middle, lane, name, rotation=90, ha="center", va="center", **_JOB_LABEL)
    lanes = len(solution.schedules)
    if lanes <= _MAX_LABELS:
        axes.set_yticks(range(lanes), list(map(str, solution.crews)))
    axes.set(ylim=(max(lanes, _FEWEST_LANES) - 0.5, -0.5), xlabel=f"time {stops.time_unit}".strip())
    if stops.clock:
        _mark_hours(axes, stops)
    axes.plot([], [], color="grey", label="driving")
    for kind, bar in _BARS.items():
        if kind != "break" or problem.crews.break_length.any():
            style = {"facecolor": "grey", "label": kind} | bar
            axes.fill([], [], **style)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize=8)


def _spans(problem: Problem, schedule: Schedule) -> dict[str, list[tuple[float, float]]]:
    """The start and the length of each time at which a crew is not driving."""
    waits = zip(schedule.arrival, schedule.start - schedule.arrival, strict=True)
    jobs = zip(schedule.start, schedule.departure - schedule.start, strict=True)
    spans = {"waiting": list(waits), "job": list(jobs), "break": []}
    if schedule.break_start is not None:
        spans["break"] = [(schedule.break_start, problem.crews.break_length[schedule.crew])]
    return {kind: [span for span in found if span[1]] for kind, found in spans.items()}


def _mark_hours(axes: "Axes", stops: Stops) -> None:
    hour = units.factor("h", stops.time_unit)
    first, last = np.array(axes.get_xlim()) / hour
    step = math.ceil((last - first) / _MAX_HOUR_MARKS)
    marks = hour * np.arange(math.ceil(first), last, step)
    axes.set_xticks(marks, [str(show_time(stops, mark)) for mark in marks])
    axes.set(xlabel="")
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)


def _colour(route: int) -> Any:
    """Ten hues and then the same ones darker, on all of which white text can be read."""
    from matplotlib import colormaps  # Slow to import.

    shade, hue = divmod(route % 20, 10)
    return np.array(colormaps["tab10"](hue)[:3]) * (_DARKER if shade else 1)
