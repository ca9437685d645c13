"""Stops from whatever `solve` is given: files, arrays, or batches of them."""

import os
from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.routing.formats.stop_files import read_stops
from maintlog.routing.problem.metrics import GREAT_CIRCLE, MATRIX, STRAIGHT
from maintlog.routing.problem.stops import Stops, as_numbers


def gather_stops(
    given: Any, columns: dict[str, Any], matrix: bool, lat_lon: bool
) -> tuple[list[Stops], bool]:
    """The instances, and whether they were given as a batch."""
    named = Stops | str | os.PathLike
    listed = (
        isinstance(given, list | tuple)
        and bool(given)
        and all(isinstance(one, named) for one in given)
    )
    if listed or isinstance(given, named):
        if lat_lon or any(column is not None for column in columns.values()):
            raise InputError(
                "demand, service and lat_lon are for arrays; a file has its own columns"
            )
        return [
            one if isinstance(one, Stops) else read_stops(one, matrix)
            for one in (given if listed else [given])
        ], listed
    array = as_numbers(given, "the stops", "solve")
    if (
        array.ndim not in (2, 3)
        or array.shape[-1] != (array.shape[-2] if matrix else 2)
        or not array.size
    ):
        shape = "stops, stops" if matrix else "stops, 2"
        raise InputError(
            f"the stops must have the shape [{shape}] or [instances, {shape}], "
            f"not {list(array.shape)}"
        )
    batch, rows = array.reshape(-1, *array.shape[-2:]), {}
    for name, column in columns.items():
        if column is not None:
            values = as_numbers(column, name, "solve")
            if values.shape not in (batch.shape[:2], batch.shape[1:2]):
                raise InputError(
                    f"{name} must have one number for each stop, not the shape {list(values.shape)}"
                )
            rows[name] = np.broadcast_to(values, batch.shape[:2])
    metric = MATRIX if matrix else GREAT_CIRCLE if lat_lon else STRAIGHT
    ids = list(range(batch.shape[1]))
    found = []
    for index, one in enumerate(batch):
        name = f"instance {index}" if array.ndim == 3 else "the stops"
        own: dict[str, Any] = (
            {"matrix": one, "limits": {"speed": 1.0}} if matrix else {"coords": one}
        )
        found.append(
            Stops(
                name,
                name,
                ids,
                metric,
                **own,
                **{key: values[index] for key, values in rows.items()},
            )
        )
    return found, array.ndim == 3
