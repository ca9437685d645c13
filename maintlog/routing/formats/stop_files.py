"""Reads stops from any supported file."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from maintlog.io.files import read_text
from maintlog.io.spreadsheets.sources import Source
from maintlog.io.spreadsheets.tables import Table
from maintlog.routing.formats.road_tables import read_matrix
from maintlog.routing.formats.solomon import is_solomon, read_solomon
from maintlog.routing.formats.stop_tables import (
    MEASURED,
    WORK_COLUMNS,
    open_stops,
    stops_from_table,
)
from maintlog.routing.formats.times import Times, settle_times
from maintlog.routing.formats.tsplib import read_tsplib
from maintlog.routing.problem.stops import Stops

_TSPLIB_SUFFIXES = (".tsp", ".atsp", ".vrp")
_TEXT_SUFFIXES = (".txt", ".dat", "")
_MAX_MEGABYTES = 400


def read_stops(path: Source, matrix: bool = False, *, rounding: str | None = None) -> Stops:
    """Reads the places to visit, with the work, the depots and the limits that the file gives.

    Args:
        path: TSPLIB or VRPLIB if it ends in `.tsp`, `.atsp` or `.vrp`, or a `.txt` file in
            Solomon's format. Any other file, a data frame or a dict of columns is a table, with a
            row for each stop and the columns `x` and `y`, or `lat` and `lon`.
        matrix: Whether the table is instead a square of distances from row to column, with ids
            along both edges. One triangle is enough.
        rounding: Of distances, in place of the format's own: `whole`, `dimacs` (cut to 0.1),
            `thousandths` or `exact`.

    Returns:
        The stops, in the file's order and units.

    Raises:
        InputError: If the file cannot be read, or asks for what the solver cannot honour.
    """
    stops = read_benchmark(path) or read_stop_table(path, matrix)[0]
    return dataclasses.replace(stops, rounding=rounding)


def read_benchmark(source: Source) -> Stops | None:
    """The stops of a file in TSPLIB's, VRPLIB's or Solomon's format; None for any other."""
    if not isinstance(source, str | os.PathLike):
        return None
    suffix = Path(source).suffix.lower()
    if suffix in _TSPLIB_SUFFIXES:
        return read_tsplib(source)
    if suffix not in _TEXT_SUFFIXES or not os.path.isfile(source):
        return None
    text = "\n".join(read_text(source, _MAX_MEGABYTES).splitlines())
    return read_solomon(source, text) if is_solomon(text) else None


def read_stop_table(
    source: Source,
    matrix: bool,
    has_roads: bool = False,
    others: Sequence[Table] = (),
    flag_unit: str = "",
) -> tuple[Stops, Table]:
    """Stops and their table. The `others` and the flags have a say in the unit of time."""
    square = read_matrix(source, WORK_COLUMNS, MEASURED) if matrix else None
    table = square.table if square else open_stops(source, has_roads)
    times = settle_times([table, *others], flag_unit, Times())
    if square is None:
        return stops_from_table(table, times), table
    stops = stops_from_table(table, times, square.values)
    return dataclasses.replace(stops, limits={"speed": 1.0}), table
