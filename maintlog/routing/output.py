"""Solutions and comparisons as files and figures."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.figures import draw_costs, figure
from maintlog.io.files import PathLike, write_text
from maintlog.io.output import write_table
from maintlog.routing.evaluation import Result
from maintlog.routing.solving import Solution


def write_solutions(path: PathLike, solutions: Sequence[Solution]) -> None:
    """Writes a TSPLIB `.tour`, or a table with the stops in order and their other columns."""
    if Path(path).suffix.lower() == ".tour":
        if len(solutions) != 1:
            raise InputError(f"{path}: a .tour file holds one tour")
        (solution,) = solutions
        nodes = solution.routes[0] if solution.stops.rounded else solution.tour + 1
        head = [
            f"NAME : {solution.stops.name}.tour",
            "TYPE : TOUR",
            f"DIMENSION : {len(nodes)}",
            "TOUR_SECTION",
        ]
        write_text(path, "\n".join([*head, *map(str, nodes), "-1", "EOF", ""]))
        return
    tables = [_columns(solution) for solution in solutions]
    keys = list(dict.fromkeys(key for table in tables for key in table))
    rows = [
        [table[key][stop] if key in table else "" for key in keys]
        for table, solution in zip(tables, solutions, strict=True)
        for stop in solution.tour
    ]
    write_table(path, [heading for heading, _ in keys], rows)


def _columns(solution: Solution) -> dict[tuple[str, int], Sequence]:
    """Columns by heading and by how often that heading came before, in the file's row order."""
    stops, place = solution.stops, np.argsort(solution.tour)
    columns = [
        ("problem", [stops.name] * len(place)),
        ("order", (place + 1).tolist()),
        ("id", stops.ids),
        *zip("xy", stops.coords.T.tolist(), strict=True),
        ("to_next", stops.legs(solution.tour)[place].tolist()),
        *stops.others,
    ]
    headings = [heading for heading, _ in columns]
    return {
        (heading, headings[:index].count(heading)): cells
        for index, (heading, cells) in enumerate(columns)
    }


def plot_solutions(path: PathLike, solutions: Sequence[Solution]) -> None:
    """Draws each tour, with its first stop marked."""
    across = math.ceil(math.sqrt(len(solutions)))
    down = math.ceil(len(solutions) / across)
    with figure(path, 5 * across, 5 * down) as drawing:
        for index, solution in enumerate(solutions):
            axes = drawing.add_subplot(down, across, index + 1)
            x, y = solution.stops.coords[[*solution.tour, solution.tour[0]]].T
            axes.plot(x, y, "o-", markersize=3, linewidth=1)
            axes.plot(x[0], y[0], "s", color="black")
            axes.set(title=f"{solution.stops.name}: {solution.cost:,.6g}", aspect="equal")


def plot_results(path: PathLike, results: Sequence[Result]) -> None:
    """Draws each policy's mean length."""
    with figure(path, 7, 1 + 0.4 * len(results)) as drawing:
        draw_costs(drawing.add_subplot(), [result.policy for result in results], results)
