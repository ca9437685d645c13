"""Solutions as files: tables, TSPLIB tours, CVRPLIB solutions and GeoJSON."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, write_text
from maintlog.io.spreadsheets.columns import plain
from maintlog.io.spreadsheets.output import write_table
from maintlog.routing.formats.plans import sol_numbers, tour_numbers
from maintlog.routing.formats.timetable import Row, timetable
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.stops import Stops

_ROUTE_PROPERTIES = ("problem", "route", "crew", "distance", "load")  # From its last row.


def check_output(path: PathLike, problems: Sequence[Problem]) -> None:
    """Refuses a format that cannot hold these problems' solutions."""
    suffix = Path(path).suffix.lower()
    if suffix in (".tour", ".sol") and len(problems) != 1:
        raise InputError(f"{path}: a {suffix} file holds one solution, not {len(problems)}")
    if suffix == ".tour" and not problems[0].single:
        raise InputError(f"{path}: a .tour file holds one tour; use .sol for several routes")
    is_geographic = all(problem.stops.geographic for problem in problems)
    if suffix == ".geojson" and not is_geographic:
        raise InputError(f"{path}: GeoJSON needs stops with a latitude and a longitude")


def write_solutions(path: PathLike, solutions: Sequence[Solution]) -> None:
    """Writes routes to a file.

    Args:
        path: Its suffix chooses the format. `.tour` is TSPLIB's, for one tour; `.sol` is CVRPLIB's,
            for one solution; `.geojson` needs latitudes and longitudes. `.csv`, `.tsv` and `.xlsx`
            give a table, with a row for each visit, each return to the depot, and each stop that
            is left out.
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
        rows: list[Row] = []
        for solution in solutions:
            routes, left_out = _rows(solution)
            rows += itertools.chain(*routes, left_out)
        headings = list(dict.fromkeys(heading for row in rows for heading in row))
        cells = [[row.get(heading, "") for heading in headings] for row in rows]
        write_table(path, headings, cells)


def _tour_lines(solution: Solution) -> list[str]:
    nodes = tour_numbers(solution.problem)[solution.rings[0]]
    name = solution.problem.stops.name
    head = [f"NAME : {name}.tour", "TYPE : TOUR", f"DIMENSION : {len(nodes)}", "TOUR_SECTION"]
    return [*head, *map(str, nodes), "-1", "EOF"]


def _sol_lines(solution: Solution) -> list[str]:
    """Where crews differ, route `k` is crew `k`'s, so empty routes are written too."""
    problem = solution.problem
    number_of = sol_numbers(problem).argsort()
    routes = solution.plan if problem.has_own_crews else solution.visits
    routes = routes + [np.zeros(0, int)] * (len(problem.stops.crews or ()) - len(routes))
    lines = [
        " ".join([f"Route #{crew}:", *map(str, number_of[route])])
        for crew, route in enumerate(routes, 1)
    ]
    return [*lines, f"Cost {solution.cost}"]


def _rows(solution: Solution) -> tuple[list[list[Row]], list[Row]]:
    """Each route's rows, and one for each stop that is left out; all with the stops' columns."""
    stops = solution.problem.stops
    given = _given_columns(stops)
    routes = timetable(solution)
    left_out: list[Row] = [{"id": stop, "reason": why} for stop, why in solution.unassigned]
    # No column of the stops may pass for one that is computed, or for the plan's crew.
    computed = {"problem", *(routes[0][0] if routes else ()), *(left_out[0] if left_out else ())}
    headings: list[str] = []
    for heading, _ in given:
        while heading in computed or heading in headings or plain(heading) == "crew":
            heading += " given" if plain(heading) == "crew" else " (given)"
        headings.append(heading)

    def completed(rows: list[Row], places: np.ndarray) -> list[Row]:
        return [
            {"problem": stops.name, **row}
            | {heading: cells[stop] for heading, (_, cells) in zip(headings, given, strict=True)}
            for row, stop in zip(rows, places, strict=True)
        ]

    paths = [schedule.path for schedule in solution.schedules]
    return list(map(completed, routes, paths)), completed(left_out, solution.left_out)


def _given_columns(stops: Stops) -> list[tuple[str, list]]:
    columns: list[tuple[str, Any]] = []
    if (on_map := stops.on_map()) is not None and stops.geographic:
        columns = [("lat", on_map[:, 1]), ("lon", on_map[:, 0])]
    elif stops.coords is not None:
        columns = list(zip("xyz", stops.coords.T, strict=False))
    columns += [("demand", stops.demand), ("service", stops.service)]
    numbers = [
        (name, np.nan_to_num(values).tolist()) for name, values in columns if values is not None
    ]
    return [*numbers, *stops.others]


def _features(solution: Solution) -> Iterator[dict[str, Any]]:
    """A line for each route, with its totals, and a point for each stop."""
    problem = solution.problem
    on_map = problem.stops.on_map()
    assert on_map is not None
    longitude, latitude = on_map.T
    turns = np.where(np.abs(longitude) > 180, np.sign(longitude), 0)
    places = np.column_stack([longitude - 360 * turns, latitude])

    def feature(kind: str, coordinates: list, properties: Row) -> dict[str, Any]:
        geometry = {"type": kind, "coordinates": coordinates}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    routes, left_out = _rows(solution)
    points: dict[int, Row] = {}
    for schedule, rows in zip(solution.schedules, routes, strict=True):
        totals = {name: rows[-1][name] for name in _ROUTE_PROPERTIES if name in rows[-1]}
        if problem.timed:
            totals["duration"] = schedule.duration
        lines = _cut_at_antimeridian(places[schedule.path])
        if len(lines) == 1:
            yield feature("LineString", lines[0], totals)
        else:
            yield feature("MultiLineString", lines, totals)
        for stop, row in zip(schedule.path.tolist(), rows, strict=True):
            if points.setdefault(stop, row) is row:  # A depot is drawn once.
                yield feature("Point", places[stop].tolist(), row)
    for stop, row in zip(solution.left_out, left_out, strict=True):
        yield feature("Point", places[stop].tolist(), row)


def _cut_at_antimeridian(places: np.ndarray) -> list[list[list[float]]]:
    """The parts of a line on each side, as RFC 7946 asks, so that none circles the globe."""
    lines = [[places[0].tolist()]]
    for (lon, lat), (next_lon, next_lat) in itertools.pairwise(places.tolist()):
        if abs(next_lon - lon) > 180:
            edge = math.copysign(180, lon)
            share = (edge - lon) / ((next_lon + 2 * edge - lon) or 1)
            crossing = lat + share * (next_lat - lat)
            lines[-1].append([edge, crossing])
            lines.append([[-edge, crossing]])
        lines[-1].append([next_lon, next_lat])
    return lines
