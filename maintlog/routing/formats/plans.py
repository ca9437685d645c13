"""Reads earlier plans, in any form that `write_solutions` or `--out` gives them."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.io.files import PathLike, read_text
from maintlog.io.spreadsheets.tables import named, read_table
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.stops import MAX_STOPS

_Routes: TypeAlias = dict[str, list[str]]
"""The ids of each crew's stops, in order, by the crew's id."""

_MAX_MEGABYTES = 50
_MAX_ROWS = 3 * MAX_STOPS  # Each stop may have a route, with a row for both of its ends.
_COLUMNS = {"id": ("id", "stop"), **named("crew", "route", "order")}
_SOL_ROUTE = re.compile(r"^\s*Route\s*#?\s*\d+\s*:([\d \t]*)\r?$", re.MULTILINE | re.IGNORECASE)


def sol_numbers(problem: Problem) -> np.ndarray:
    """`[n]`, the stop of each number in a `.sol` file: the depots from 0, then the customers."""
    return np.append(np.sort(problem.depots), problem.customers())


def tour_numbers(problem: Problem) -> np.ndarray:
    """`[n]`, each stop's number in a `.tour` file: TSPLIB's own, or else counted from 1."""
    ids = np.array(problem.stops.ids)
    has_tsplib_ids = ids.dtype.kind == "i" and ids.min() != 0
    return ids if has_tsplib_ids else np.arange(1, len(ids) + 1)


def read_plan(path: PathLike, problem: Problem) -> list[np.ndarray]:
    """The routes of a CVRPLIB solution, whose route `k` is crew `k`'s."""
    stop_of = sol_numbers(problem)
    lines = _SOL_ROUTE.findall(read_text(path, _MAX_MEGABYTES))
    routes = [[int(word) for word in line.split()] for line in lines]
    if not routes:
        raise InputError(f"{path}: no line such as 'Route #1: 4 2 3'")
    for number in (number for route in routes for number in route):
        if not len(problem.depots) <= number < len(stop_of):
            raise InputError(f"{path}: {number} is not a customer of {problem.stops.origin}")
    return [stop_of[np.array(route, int)] for route in routes]


def with_start(problem: Problem, earlier: PathLike | Solution) -> Problem:
    """The problem with an earlier plan as its start. Stops and crews are matched by their ids."""
    origin = "the earlier plan" if isinstance(earlier, Solution) else str(earlier)
    routes = _read_routes(earlier, problem)
    # A table puts an apostrophe before an id that a spreadsheet would take for a formula.
    position = {
        spelling: stop
        for stop, name in enumerate(problem.stops.ids)
        for spelling in (f"'{name}", str(name))
    }
    crew_ids = list(map(str, problem.crews.ids))
    unplaced = set(problem.customers().tolist())
    initial = []
    for crew in crew_ids:
        names = routes.get(crew) or routes.get(f"'{crew}", [])
        stops = dict.fromkeys(position.get(name) for name in names)
        initial.append(np.array([stop for stop in stops if stop in unplaced], int))
        unplaced -= stops.keys()
    if len(problem.customers()) and not any(map(len, initial)):
        raise InputError(f"{origin}: has no route of these crews with any of these stops")
    gone = {
        "stops": [name for names in routes.values() for name in names if name not in position],
        "crews": [crew for crew in routes if {crew, crew[1:]}.isdisjoint(crew_ids)],
    }
    notes = [
        f"{origin}: its {what} {listing(list(dict.fromkeys(names)))} are not in this problem"
        for what, names in gone.items()
        if names
    ]
    stops_with_notes = dataclasses.replace(problem.stops, notes=(*problem.stops.notes, *notes))
    return dataclasses.replace(problem, stops=stops_with_notes, initial=initial)


def _read_routes(earlier: PathLike | Solution, problem: Problem) -> _Routes:
    if isinstance(earlier, Solution):
        return _by_crew(earlier.crews, earlier.routes)
    ids = np.array(problem.stops.ids, object)
    suffix = Path(earlier).suffix.lower()
    if suffix == ".sol":
        return _by_crew(problem.crews.ids, [ids[route] for route in read_plan(earlier, problem)])
    if suffix == ".tour":
        id_of = dict(zip(map(str, tour_numbers(problem)), ids, strict=True))
        words = read_text(earlier, _MAX_MEGABYTES).partition("TOUR_SECTION")[2].split()
        return _by_crew(problem.crews.ids, [[id_of[word] for word in words if word in id_of]])
    return _read_json(earlier) if suffix in (".json", ".geojson") else _read_rows(earlier)


def _by_crew(crews: Any, routes: Any) -> _Routes:
    return {str(crew): list(map(str, route)) for crew, route in zip(crews, routes, strict=False)}


def _read_json(path: PathLike) -> _Routes:
    text = read_text(path, _MAX_MEGABYTES)
    try:
        content = json.loads(text)
        if "features" in content:
            rows = [feature["properties"] for feature in content["features"]]
            visits = [row for row in rows if "order" in row]
            return _grouped([row.get("crew", row["route"]) for row in visits], visits)
        (solution,) = content["solutions"]
        crews = solution.get("crews") or range(1, len(solution["routes"]) + 1)
        return _by_crew(crews, solution["routes"])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(f"{path}: is not one plan as `route solve` writes it") from None


def _read_rows(path: PathLike) -> _Routes:
    table = read_table(path, _COLUMNS, ("id", "route"), _MAX_ROWS, instead=[("id", "crew")])
    owners = table.text("crew" if "crew" in table.columns else "route")
    order = np.arange(len(table))
    if "order" in table.columns:
        order = table.numbers("order", blank=np.inf)[:, 0].argsort(kind="stable")
    ids = table.text("id")
    return _grouped([owners[row] for row in order], [{"id": ids[row]} for row in order])


def _grouped(owners: list[Any], visits: list[dict[str, Any]]) -> _Routes:
    routes: _Routes = {}
    for owner, visit in zip(owners, visits, strict=True):
        if owner != "":
            routes.setdefault(str(owner), []).append(str(visit["id"]))
    return routes
