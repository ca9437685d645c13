"""Maps of routes, and comparisons of policies."""

import math
from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.statistics import Comparison
from maintlog.io.figures import figure, plot_costs
from maintlog.io.files import PathLike
from maintlog.routing.problem.metrics import GREAT_CIRCLE
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.stops import Stops

_MOST_MAPS = 100
_MOST_LABELS = 60


def check_drawable(stops: Sequence[Stops]) -> None:
    if len(stops) > _MOST_MAPS:
        raise InputError(f"a plot holds at most {_MOST_MAPS} maps")
    for one in stops:
        if one.coords is None:
            raise InputError(f"{one.origin}: has no coordinates to draw")


def plot_solutions(path: PathLike, solutions: Sequence[Solution]) -> None:
    """Draws each route in its own colour, and the depot or first stop as a square."""
    check_drawable([solution.problem.stops for solution in solutions])
    across = math.ceil(math.sqrt(len(solutions)))
    down = math.ceil(len(solutions) / across)
    with figure(path, 6 * across, 6 * down) as drawing:
        for index, solution in enumerate(solutions):
            axes, stops = drawing.add_subplot(down, across, index + 1), solution.problem.stops
            places, size = stops.on_map(), min(1.0, (300 / len(stops)) ** 0.5)
            assert places is not None
            for ring in solution.rings:
                axes.plot(
                    *places[np.append(ring, ring[0])].T,
                    "o-",
                    markersize=3 * size,
                    linewidth=max(size, 0.4),
                )
            axes.plot(*places[solution.problem.depot], "s", color="black")
            for name, place in (
                zip(stops.ids, places, strict=True) if len(stops) <= _MOST_LABELS else ()
            ):
                axes.annotate(str(name), place, (3, 3), textcoords="offset points", fontsize=6)
            squeeze = (
                math.cos(math.radians(places[:, 1].mean()))
                if stops.metric in (GREAT_CIRCLE, "GEO")
                else 1
            )
            axes.set(title=f"{stops.name}: {solution.cost:,.8g}", aspect=1 / max(squeeze, 0.05))


def plot_results(path: PathLike, results: Sequence[Comparison]) -> None:
    """Draws each policy's mean length."""
    plot_costs(path, [result.policy for result in results], results)
