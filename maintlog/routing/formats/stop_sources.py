"""Stops from whatever `solve` is given: tables, files, arrays, or batches of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.sources import Source
from maintlog.routing.formats.road_tables import is_table
from maintlog.routing.problem.metrics import GREAT_CIRCLE, MATRIX, STRAIGHT
from maintlog.routing.problem.stops import Stops, as_numbers


def gather_stops(
    given: Any, columns: dict[str, Any], matrix: bool, lat_lon: bool
) -> tuple[Sequence[Source | Stops], bool]:
    """The instances, with arrays made into stops, and whether they were given as a batch."""
    is_batch = isinstance(given, list | tuple)
    sources = given if is_batch else [given]
    columns = {name: column for name, column in columns.items() if column is not None}
    is_described = [isinstance(one, Stops) or _has_headings(one) for one in sources]
    if not (sources and all(is_described)):
        array = as_numbers(given, "the stops", "solve")
        return _from_array(array, columns, matrix, lat_lon), array.ndim == 3
    if lat_lon or columns:
        names = ", ".join([*columns, *["lat_lon"] * lat_lon])
        raise InputError(f"{names}: only for arrays; a file has its own columns")
    return sources, is_batch


def _has_headings(source: Any) -> bool:
    """A data frame of bare coordinates or distances, under any headings, counts as an array."""
    if not hasattr(source, "columns"):
        return is_table(source)
    rows, width = source.shape
    is_bare = width == 2 or (width == rows and {"x", "lat"}.isdisjoint(source.columns))
    return not is_bare or np.asarray(source).dtype.kind not in "iuf"


def _from_array(
    array: np.ndarray, columns: dict[str, Any], matrix: bool, lat_lon: bool
) -> list[Stops]:
    has_shape = array.ndim in (2, 3) and array.shape[-1] == (array.shape[-2] if matrix else 2)
    if not has_shape or not array.size:
        shape = "stops, stops" if matrix else "stops, 2"
        raise InputError(
            f"the stops must have the shape [{shape}] or [instances, {shape}], "
            f"not {list(array.shape)}"
        )
    batch = array.reshape(-1, *array.shape[-2:])
    instances, count, _ = batch.shape
    columns = {name: _per_stop(name, column, instances, count) for name, column in columns.items()}
    ids = list(range(count))
    found = []
    for index, values in enumerate(batch):
        name = f"instance {index}" if array.ndim == 3 else "the stops"
        fields = {field: column[index] for field, column in columns.items()}
        if matrix:
            fields |= {"metric": MATRIX, "matrix": values, "limits": {"speed": 1.0}}
        else:
            fields |= {"metric": GREAT_CIRCLE if lat_lon else STRAIGHT, "coords": values}
            fields["length_unit"] = "km" if lat_lon else ""
        found.append(Stops(name, name, ids, **fields))
    return found


def _per_stop(name: str, column: Any, instances: int, count: int) -> np.ndarray:
    """`[instances, count]`, from a column that all instances share or one for each."""
    values = as_numbers(column, name, "solve")
    if values.shape not in ((instances, count), (count,)):
        raise InputError(
            f"{name} must have one number for each stop, not the shape {list(values.shape)}"
        )
    return np.broadcast_to(values, (instances, count))
