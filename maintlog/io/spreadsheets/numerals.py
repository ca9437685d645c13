"""Numbers in a table's cells, written with a decimal point or a decimal comma."""

import numpy as np
import polars as pl

MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none")
"""What programs write for a value that is absent, in lower case."""


class CellError(ValueError):
    """The cell at `index`, counted along the rows, has no single reading."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def read(cells: pl.Expr, mark: str) -> pl.Expr:
    """The numbers with that decimal mark, and null for other cells."""
    group = "," if mark == "." else "."
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}'\s][0-9]{{3}})+)"
    pattern = rf"^[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"
    cells = cells.str.replace("\N{MINUS SIGN}", "-", literal=True)
    digits = cells.str.replace_all(rf"[{group}'\s]", "").str.replace(mark, ".", literal=True)
    return pl.when(cells.str.contains(pattern)).then(digits.cast(pl.Float64, strict=False))


def parse(cells: pl.DataFrame, separator: str, blank: float | None = None) -> np.ndarray:
    """Reads cells that share one decimal mark, which they must settle among themselves.

    `1,234` could be either of two numbers. Another cell such as `0,5` settles it. So does custom:
    a point in a workbook or a comma-separated file is decimal, and so is a mark that every cell
    has. What is still in doubt is refused.

    An empty cell is `blank`, or refused. Where `blank` is NaN, so is any of `MISSING`.
    """

    def each(expression: pl.Expr) -> np.ndarray:
        return cells.select(expression).to_numpy()

    def cell(index: int) -> str:
        return cells.item(*divmod(int(index), cells.width))

    plain = each(pl.all().cast(pl.Float64, strict=False))
    parsed, customary = np.isfinite(plain), separator in (",", "")
    absent = np.zeros_like(parsed)
    if not parsed.all():
        loose = blank is not None and np.isnan(blank)
        absent = each(pl.all().str.to_lowercase().is_in(MISSING) if loose else pl.all() == "")
        if blank is None and absent.any():
            raise CellError(int(absent.argmax()), "is empty")
    if (parsed | absent).all() and (customary or _point_is_decimal(cells)):
        return np.where(absent, blank, plain) if absent.any() else plain  # type: ignore[arg-type]
    readings = {mark: each(read(pl.all(), mark)) for mark in ".,"}
    unread = {mark: ~np.isfinite(values) & ~absent for mark, values in readings.items()}
    if (neither := unread["."] & unread[","]).any():
        raise CellError(index := int(neither.argmax()), f"is not a number: {cell(index)!r}")
    if unread["."].any() and unread[","].any():
        earlier, later = sorted(int(faults.argmax()) for faults in unread.values())
        raise CellError(
            later, f"is {cell(later)!r}, but {cell(earlier)!r} has another decimal mark"
        )
    mark = "," if unread["."].any() else "."
    if (
        not (unread["."].any() or unread[","].any())
        and (doubtful := (readings["."] != readings[","]) & ~absent).any()
    ):
        index = int(doubtful.argmax())
        mark = "." if "." in cell(index) else ","
        fixed = (each(pl.all().str.contains(mark, literal=True)) | absent).all()
        if not ((mark == "." and customary) or (fixed and separator != ",")):
            raise CellError(
                index,
                f"is ambiguous: {cell(index)!r} may have decimals or a thousands separator; "
                "save the file without thousands separators",
            )
    return np.where(absent, blank or 0.0, readings[mark])


def _point_is_decimal(cells: pl.DataFrame) -> bool:
    """Whether the first rows already settle it, which spares reading a long table twice."""
    settles = read(pl.all(), ".").is_not_null() & read(pl.all(), ",").is_null()
    return bool(cells.head(100).select(settles).to_numpy().any())
