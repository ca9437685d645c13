"""Reads stops from any supported file."""

import dataclasses
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, read_text
from maintlog.io.spreadsheets.tables import Table, named, read_square, read_table
from maintlog.routing.formats.solomon import is_solomon, read_solomon
from maintlog.routing.formats.tsplib import read_tsplib
from maintlog.routing.problem.metrics import GREAT_CIRCLE, MATRIX, STRAIGHT
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS, MAX_STOPS, Stops

_COLUMNS = {
    "id": ("id", "stop", "stop id", "node", "name", "asset", "customer", "site"),
    **named("x", "y", "demand"),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "lng", "long", "longitude"),
    "service": ("service", "service time"),
    "depot": ("depot", "is depot"),
    "window": (
        *("time window", "window start", "window end", "tw start", "tw end", "tw early", "tw late"),
        *("time window start", "time window end", "ready time", "due time", "earliest", "latest"),
    ),
}


def read_stops(path: PathLike, matrix: bool = False, *, rounding: str | None = None) -> Stops:
    """Reads the places to visit, with the demands, depot and limits that the file gives.

    Args:
        path: TSPLIB or VRPLIB if it ends in `.tsp`, `.atsp` or `.vrp`. Any other is a table, with
            a row for each stop and the columns `x` and `y`, or `lat` and `lon`.
        matrix: Whether the table is instead a square of distances from row to column, with ids
            along both edges. One triangle is enough.
        rounding: Of distances: `whole`, `dimacs` (cut to 0.1), `thousandths` or `exact`.

    Returns:
        The stops, in the file's order and units.

    Raises:
        InputError: If the file cannot be read, or asks for what the solver cannot honour.
    """
    return dataclasses.replace(_read_any(path, matrix), rounding=rounding)


def _read_any(path: PathLike, matrix: bool) -> Stops:
    suffix = Path(path).suffix.lower()
    if suffix in (".tsp", ".atsp", ".vrp"):
        return read_tsplib(path)
    if suffix == ".txt" and is_solomon(text := read_text(path, 200)):
        return read_solomon(path, text)
    return _read_matrix(path) if matrix else _read_list(path)


def _read_list(path: PathLike) -> Stops:
    advice = "or lat and lon; for a table of distances use --matrix"
    table = read_table(
        path, _COLUMNS, ("x", "y"), MAX_STOPS, instead=[("lat", "lon")], advice=advice
    )
    if "window" in table.columns:
        raise InputError(
            f"{path}: the column {table.header[table.columns['window']]}: time windows are not "
            "supported; remove it to plan without them"
        )
    ids = table.ids("id") if "id" in table.columns else [str(row + 1) for row in range(len(table))]
    axes = ("lat", "lon") if {"lat", "lon"} <= table.columns.keys() else ("x", "y")

    def column(name: str, blank: float) -> np.ndarray | None:
        return table.numbers(name, labels=ids, blank=blank)[:, 0] if name in table.columns else None

    used = [table.columns.get(name) for name in ("id", "demand", "service", *axes)]
    return Stops(
        name=Path(path).stem,
        origin=str(path),
        ids=ids,
        metric=GREAT_CIRCLE if axes[0] == "lat" else STRAIGHT,
        coords=table.numbers(*axes, labels=ids),
        demand=column("demand", np.nan),
        service=column("service", 0.0),
        depot=_depot(table, ids) if "depot" in table.columns else None,
        others=tuple(
            (heading, table.text(place))
            for place, heading in enumerate(table.header)
            if place not in used
        ),
    )


def _depot(table: Table, ids: list[str]) -> int | None:
    marked = np.flatnonzero(table.flags("depot"))
    if len(marked) > 1:
        raise table.refuse(
            marked[1],
            f"{ids[marked[0]]!r} and {ids[marked[1]]!r} are both depots; only one is supported",
        )
    return int(marked[0]) if len(marked) else None


def _read_matrix(path: PathLike) -> Stops:
    table = read_square(path, MAX_MATRIX_STOPS)
    ids = table.ids("id")
    first_column = table.columns["id"] + 1
    across = table.header[first_column:]
    if unmatched := set(ids) ^ set(across):
        raise InputError(
            f"{path}: not a square table of distances: {min(unmatched)!r} is along one edge only"
        )
    if len(ids) != len(across):
        raise InputError(f"{path}: not a square table of distances: an id is twice along the top")
    columns = {name: column for column, name in enumerate(across, first_column)}
    matrix = table.numbers(*(columns[name] for name in ids), labels=ids, blank=np.nan).copy()
    np.fill_diagonal(matrix, 0)
    empty = np.isnan(matrix)
    off_diagonal = ~np.eye(len(ids), dtype=bool)
    is_one_triangle = (empty != empty.T)[off_diagonal].all()
    if is_one_triangle:
        matrix = np.where(empty, matrix.T, matrix)
    elif empty.any():
        row, column = np.argwhere(empty)[0]
        raise table.refuse(row, f"the distance from {ids[row]!r} to {ids[column]!r} is empty")
    return Stops(Path(path).stem, str(path), ids, MATRIX, matrix=matrix, limits={"speed": 1.0})
