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
from maintlog.routing.problem.metrics import GREAT_CIRCLE
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.stops import Stops


def check_output(path: PathLike, problems: Sequence[Problem]) -> None:
    """Refuses a format that cannot hold these problems' solutions."""
    suffix = Path(path).suffix.lower()
    if suffix in (".tour", ".sol") and len(problems) != 1:
        raise InputError(f"{path}: a {suffix} file holds one solution, not {len(problems)}")
    if suffix == ".tour" and not problems[0].single:
        raise InputError(f"{path}: a .tour file holds one tour; use .sol for several routes")
    if suffix == ".geojson" and any(
        one.stops.metric not in (GREAT_CIRCLE, "GEO") for one in problems
    ):
        raise InputError(f"{path}: GeoJSON needs stops with a latitude and a longitude")


def write_solutions(path: PathLike, solutions: Sequence[Solution]) -> None:
    """Writes `.tour`, `.sol`, `.geojson`, or a table with a row for each visit and each return."""
    check_output(path, [solution.problem for solution in solutions])
    suffix = Path(path).suffix.lower()
    if suffix in (".tour", ".sol"):
        write_text(path, "\n".join([*(_tour if suffix == ".tour" else _sol)(solutions[0]), ""]))
    elif suffix == ".geojson":
        features = [feature for solution in solutions for feature in _features(solution)]
        write_text(path, json.dumps({"type": "FeatureCollection", "features": features}) + "\n")
    else:
        rows = [row for solution in solutions for route in _visits(solution) for row in route]
        headings = list(dict.fromkeys(heading for row in rows for heading in row))
        write_table(
            path, headings, [[row.get(heading, "") for heading in headings] for row in rows]
        )


def _tour(solution: Solution) -> list[str]:
    stops, (ring,) = solution.problem.stops, solution.rings
    nodes = solution.routes[0] if isinstance(stops.ids[0], int) and min(stops.ids) else ring + 1
    head = [f"NAME : {stops.name}.tour", "TYPE : TOUR", f"DIMENSION : {len(nodes)}", "TOUR_SECTION"]
    return [*head, *map(str, nodes), "-1", "EOF"]


def _sol(solution: Solution) -> list[str]:
    """As in CVRPLIB, the depot is 0 and the customers count from 1 in the file's order."""
    numbers = (route + (route < solution.problem.depot) for route in solution.visits)
    lines = [
        f"Route #{index}: {' '.join(map(str, route))}" for index, route in enumerate(numbers, 1)
    ]
    return [*lines, f"Cost {solution.cost}"]


def _visits(solution: Solution) -> Iterator[list[dict[str, Any]]]:
    """Each route's rows. The last is the return to the depot, and so holds the route's totals."""
    problem, stops = solution.problem, solution.problem.stops
    given, whole = _given_columns(stops), stops.whole
    for number, ring in enumerate(solution.rings, 1):
        nodes, legs = np.append(ring, ring[0]), np.append(0, stops.legs(ring))
        legs = legs.astype(np.int64) if whole else legs
        columns = {"leg": legs, "distance": legs.cumsum()}
        if problem.speed:
            columns["arrival"] = legs.cumsum() / problem.speed + np.append(
                0, problem.service[ring].cumsum()
            )
        if stops.demand is not None:
            columns["load"] = problem.demand[nodes].cumsum().round(12)
        rows = []
        for order, node in enumerate(nodes):
            row = {"problem": stops.name, "route": number, "order": order, "id": stops.ids[node]}
            row |= {name: column[order].item() for name, column in columns.items()}
            for heading, cells in given:
                while heading in row:
                    heading += " (given)"
                row[heading] = cells[node]
            rows.append(row)
        yield rows


def _given_columns(stops: Stops) -> list[tuple[str, list]]:
    axes = ("lat", "lon") if stops.metric in (GREAT_CIRCLE, "GEO") else "xyz"
    columns = [] if stops.coords is None else list(zip(axes, stops.coords.T, strict=False))
    columns += [(name, getattr(stops, name)) for name in ("demand", "service")]
    numbers = [
        (name, np.nan_to_num(values).tolist()) for name, values in columns if values is not None
    ]
    return [*numbers, *stops.others]


def _features(solution: Solution) -> Iterator[dict[str, Any]]:
    """A line for each route, with its totals, and a point for each visit."""
    places = solution.problem.stops.on_map()
    assert places is not None
    places = np.c_[np.where(places[:, 0] > 180, places[:, 0] - 360, places[:, 0]), places[:, 1]]

    def feature(kind: str, coordinates: np.ndarray, properties: dict[str, Any]) -> dict[str, Any]:
        geometry = {"type": kind, "coordinates": coordinates.tolist()}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    for ring, rows in zip(solution.rings, _visits(solution), strict=True):
        names = {name: name for name in ("problem", "route", "distance", "load")}
        names["arrival"] = "duration"
        totals = {new: rows[-1][old] for old, new in names.items() if old in rows[-1]}
        yield feature("LineString", places[np.append(ring, ring[0])], totals)
        for node, row in list(zip(ring, rows, strict=False))[rows[0]["route"] > 1 :]:
            yield feature("Point", places[node], row)
