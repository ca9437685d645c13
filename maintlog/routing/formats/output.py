"""Solutions as files: tables, TSPLIB tours, CVRPLIB solutions and GeoJSON."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, write_text
from maintlog.io.spreadsheets.output import write_table
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.metrics import GEOGRAPHIC
from maintlog.routing.problem.solution import DECIMALS, Solution
from maintlog.routing.problem.stops import Stops

_ROUTE_PROPERTIES = {  # GeoJSON's names for the columns of a route's last row.
    "problem": "problem",
    "route": "route",
    "distance": "distance",
    "load": "load",
    "arrival": "duration",
}


def check_output(path: PathLike, problems: Sequence[Problem]) -> None:
    """Refuses a format that cannot hold these problems' solutions."""
    suffix = Path(path).suffix.lower()
    if suffix in (".tour", ".sol") and len(problems) != 1:
        raise InputError(f"{path}: a {suffix} file holds one solution, not {len(problems)}")
    if suffix == ".tour" and not problems[0].single:
        raise InputError(f"{path}: a .tour file holds one tour; use .sol for several routes")
    is_geographic = all(problem.stops.metric in GEOGRAPHIC for problem in problems)
    if suffix == ".geojson" and not is_geographic:
        raise InputError(f"{path}: GeoJSON needs stops with a latitude and a longitude")


def write_solutions(path: PathLike, solutions: Sequence[Solution]) -> None:
    """Writes routes to a file.

    Args:
        path: Its suffix chooses the format. `.tour` is TSPLIB's, for one tour; `.sol` is CVRPLIB's,
            for one solution; `.geojson` needs latitudes and longitudes. `.csv`, `.tsv` and `.xlsx`
            give a table, with a row for each visit and each return to the depot.
        solutions: Results of `solve`.

    Raises:
        InputError: If the format cannot hold these solutions.
    """
    check_output(path, [solution.problem for solution in solutions])
    suffix = Path(path).suffix.lower()
    if suffix in (".tour", ".sol"):
        lines = _tour_lines(solutions[0]) if suffix == ".tour" else _sol_lines(solutions[0])
        write_text(path, "\n".join(lines) + "\n")
    elif suffix == ".geojson":
        features = [feature for solution in solutions for feature in _features(solution)]
        write_text(path, json.dumps({"type": "FeatureCollection", "features": features}) + "\n")
    else:
        rows = [row for solution in solutions for route in _visits(solution) for row in route]
        headings = list(dict.fromkeys(heading for row in rows for heading in row))
        cells = [[row.get(heading, "") for heading in headings] for row in rows]
        write_table(path, headings, cells)


def _tour_lines(solution: Solution) -> list[str]:
    stops = solution.problem.stops
    has_tsplib_ids = isinstance(stops.ids[0], int) and min(stops.ids) != 0
    nodes = solution.routes[0] if has_tsplib_ids else solution.rings[0] + 1
    head = [f"NAME : {stops.name}.tour", "TYPE : TOUR", f"DIMENSION : {len(nodes)}", "TOUR_SECTION"]
    return [*head, *map(str, nodes), "-1", "EOF"]


def _sol_lines(solution: Solution) -> list[str]:
    """As in CVRPLIB, the depot is 0 and the customers count from 1 in the file's order."""
    lines = []
    for number, route in enumerate(solution.visits, 1):
        customers = route + (route < solution.problem.depot)
        lines.append(f"Route #{number}: {' '.join(map(str, customers))}")
    return [*lines, f"Cost {solution.cost}"]


def _visits(solution: Solution) -> Iterator[list[dict[str, Any]]]:
    """Each route's rows. The last is the return to the depot, and so holds the route's totals."""
    stops = solution.problem.stops
    given = _given_columns(stops)
    distance_type = np.int64 if stops.whole else np.float64
    for number, ring in enumerate(solution.rings, 1):
        totals = _running_totals(solution.problem, ring, distance_type)
        rows = []
        for order, node in enumerate(np.append(ring, ring[0])):
            row = {"problem": stops.name, "route": number, "order": order, "id": stops.ids[node]}
            row |= {name: column[order].item() for name, column in totals.items()}
            for heading, cells in given:
                while heading in row:
                    heading += " (given)"
                row[heading] = cells[node]
            rows.append(row)
        yield rows


def _running_totals(
    problem: Problem, ring: np.ndarray, distance_type: type
) -> dict[str, np.ndarray]:
    """The columns that are computed, from the depot round to the depot again."""
    legs: np.ndarray = np.append(0, problem.stops.legs(ring)).astype(distance_type)
    columns = {"leg": legs, "distance": legs.cumsum()}
    if problem.speed:
        earlier_service = np.append(0, problem.service[ring].cumsum())
        columns["arrival"] = legs.cumsum() / problem.speed + earlier_service
    if problem.stops.demand is not None:
        demand = problem.demand[np.append(ring, ring[0])]
        columns["load"] = demand.cumsum().round(DECIMALS)
    return columns


def _given_columns(stops: Stops) -> list[tuple[str, list]]:
    axes = ("lat", "lon") if stops.metric in GEOGRAPHIC else ("x", "y", "z")
    columns = [] if stops.coords is None else list(zip(axes, stops.coords.T, strict=False))
    columns += [("demand", stops.demand), ("service", stops.service)]
    numbers = [
        (name, np.nan_to_num(values).tolist()) for name, values in columns if values is not None
    ]
    return [*numbers, *stops.others]


def _features(solution: Solution) -> Iterator[dict[str, Any]]:
    """A line for each route, with its totals, and a point for each visit."""
    on_map = solution.problem.stops.on_map()
    assert on_map is not None
    longitude, latitude = on_map.T
    places = np.column_stack([np.where(longitude > 180, longitude - 360, longitude), latitude])

    def feature(kind: str, coordinates: np.ndarray, properties: dict[str, Any]) -> dict[str, Any]:
        geometry = {"type": kind, "coordinates": coordinates.tolist()}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    for index, (ring, rows) in enumerate(zip(solution.rings, _visits(solution), strict=True)):
        *visits, last = rows
        totals = {
            name: last[column] for column, name in _ROUTE_PROPERTIES.items() if column in last
        }
        yield feature("LineString", places[np.append(ring, ring[0])], totals)
        first_point = 0 if index == 0 else 1  # The depot is drawn once.
        for node, row in zip(ring[first_point:], visits[first_point:], strict=True):
            yield feature("Point", places[node], row)
