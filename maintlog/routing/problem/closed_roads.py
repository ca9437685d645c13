"""Tells the huge numbers that stand for "no way" from real distances."""

import dataclasses
import math
from typing import Any

import numpy as np

from maintlog.core.errors import listing
from maintlog.routing.problem.stops import Stops

_SMALLEST_MARK = 9999
_MOST_MARKS = 8  # Each program that has touched the table may have its own.
# A mark is so many times the longest real road: less if it is a customary number, like 99999.
_CUSTOMARY_GAP = 10
_ANY_GAP = 10_000


def close_roads(stops: Stops) -> Stops:
    """Makes such marks infinite, and says so in the notes."""
    for name in ("matrix", "durations"):
        table = getattr(stops, name)
        if table is not None and (marks := _marks(table)):
            is_marked = table >= marks[-1]
            numbers = listing([f"{mark:,.12g}" for mark in marks])
            note = f"{stops.origin}: roads with a value of {numbers} are taken to be closed"
            closed: dict[str, Any] = {name: np.where(is_marked, np.inf, table)}
            stops = dataclasses.replace(stops, **closed, notes=(*stops.notes, note))
    return stops


def _marks(table: np.ndarray) -> list[float]:
    """The largest values off the diagonal, down to the lowest gap that sets them apart."""
    is_road = ~np.eye(len(table), dtype=bool)
    values = [table.max(where=is_road & np.isfinite(table), initial=0)]
    count = 0
    while values[-1] >= _SMALLEST_MARK and len(values) <= _MOST_MARKS:
        value = values[-1]
        below = table.max(where=is_road & (table < value), initial=0)
        if below and value >= below * (_CUSTOMARY_GAP if _is_customary(value) else _ANY_GAP):
            count = len(values)
        values.append(below)
    return values[:count]


def _is_customary(value: float) -> bool:
    """Whether it is a power of ten or of two, or one less."""
    powers = (base ** round(math.log(value, base)) for base in (2, 10))
    return any(0 <= power - value <= 1 for power in powers)
