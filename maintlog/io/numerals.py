"""Numbers in a table's cells, written with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Sequence

import numpy as np


class NumeralError(ValueError):
    """The cell at `index` has no single reading as a number."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}'\s]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse(cells: Sequence[str], separator: str, blank: float | None = None) -> np.ndarray:
    """Reads cells that share one decimal mark, which they must settle among themselves.

    `1,234` could be either of two numbers. Another cell such as `0,5` settles it. So does custom:
    a point in a workbook or a comma-separated file is decimal, and so is a mark that every cell
    has. What is still in doubt is refused.
    """
    readings = {
        mark: np.array([_read(cell, mark) if cell else 0.0 for cell in cells]) for mark in _PATTERNS
    }
    unread = {mark: np.isnan(values) for mark, values in readings.items()}
    for index, cell in enumerate(cells):
        if not cell and blank is None:
            raise NumeralError(index, "is empty")
        if unread["."][index] and unread[","][index]:
            raise NumeralError(index, f"is not a number: {cell!r}")
    if unread["."].any() and unread[","].any():
        earlier, later = sorted(int(faults.argmax()) for faults in unread.values())
        raise NumeralError(
            later, f"is {cells[later]!r}, but {cells[earlier]!r} has another decimal mark"
        )
    mark = "," if unread["."].any() else "."
    if (
        not (unread["."].any() or unread[","].any())
        and (doubtful := readings["."] != readings[","]).any()
    ):
        index = int(doubtful.argmax())
        mark = "." if "." in cells[index] else ","
        customary = mark == "." and separator in (",", "")
        fixed = separator != "," and all(mark in cell for cell in cells if cell)
        if not (customary or fixed):
            raise NumeralError(
                index,
                f"is ambiguous: {cells[index]!r} may have decimals or a thousands separator; "
                "save the file without thousands separators",
            )
    return np.where([bool(cell) for cell in cells], readings[mark], blank or 0.0)


def _read(cell: str, mark: str) -> float:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not _PATTERNS[mark].fullmatch(cell):
        return math.nan
    value = float(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(mark, "."))
    return value if math.isfinite(value) else math.nan
