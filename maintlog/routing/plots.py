"""Maps of routes, and comparisons of policies."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.statistics import Comparison
from maintlog.io.figures import figure, plot_costs
from maintlog.io.files import PathLike
from maintlog.routing.problem.metrics import GEOGRAPHIC
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.stops import Stops

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAP_INCHES = 6
_MAX_MAPS = 100
_MAX_LABELS = 60
_CROWDED_STOPS = 300  # With more, markers and lines shrink.
_MIN_COSINE = 0.05  # Keeps a map near a pole from collapsing.


def check_drawable(stops: Sequence[Stops]) -> None:
    """Refuses too many maps, and stops without coordinates."""
    if len(stops) > _MAX_MAPS:
        raise InputError(f"a plot holds at most {_MAX_MAPS} maps")
    for one in stops:
        if one.coords is None:
            raise InputError(f"{one.origin}: has no coordinates to draw")


def plot_solutions(path: PathLike, solutions: Sequence[Solution]) -> None:
    """Draws a map of each solution: routes in colours, and the depot or first stop as a square.

    Args:
        path: The image to write. Its suffix chooses the format.
        solutions: Results of `solve`, at most 100.

    Raises:
        InputError: If there are too many, or their stops have no coordinates.
    """
    check_drawable([solution.problem.stops for solution in solutions])
    columns = math.ceil(math.sqrt(len(solutions)))
    rows = math.ceil(len(solutions) / columns)
    with figure(path, _MAP_INCHES * columns, _MAP_INCHES * rows) as drawing:
        for number, solution in enumerate(solutions, 1):
            _draw_map(drawing.add_subplot(rows, columns, number), solution)


def plot_results(path: PathLike, results: Sequence[Comparison]) -> None:
    """Draws each policy's mean cost, with its interval.

    Args:
        path: The image to write. Its suffix chooses the format.
        results: Those of `evaluate`.
    """
    plot_costs(path, [result.policy for result in results], results)


def _draw_map(axes: "Axes", solution: Solution) -> None:
    stops = solution.problem.stops
    places = stops.on_map()
    assert places is not None
    size = min(1.0, (_CROWDED_STOPS / len(stops)) ** 0.5)
    for ring in solution.rings:
        x, y = places[np.append(ring, ring[0])].T
        axes.plot(x, y, "o-", markersize=3 * size, linewidth=max(size, 0.4))
    axes.plot(*places[solution.problem.depot], "s", color="black")
    if len(stops) <= _MAX_LABELS:
        for name, place in zip(stops.ids, places, strict=True):
            axes.annotate(str(name), place, (3, 3), textcoords="offset points", fontsize=6)
    aspect = 1.0
    if stops.metric in GEOGRAPHIC:  # A degree of longitude shrinks toward the poles.
        latitude = math.radians(places[:, 1].mean())
        aspect = 1 / max(math.cos(latitude), _MIN_COSINE)
    axes.set(title=f"{stops.name}: {solution.cost:,.8g}", aspect=aspect)
