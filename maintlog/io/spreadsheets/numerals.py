"""Numbers in a table's cells, written with a decimal point or a decimal comma."""

import numpy as np
import polars as pl

MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none")
"""What programs write for a value that is absent, in lower case."""

POINT, COMMA = DECIMAL_MARKS = (".", ",")

_WITH_DECIMAL_POINTS = (",", "")  # The separators of a comma-separated file and of a workbook.
_PROBED_ROWS = 100


class CellError(ValueError):
    """The cell at `index`, counted along the rows, has no single reading."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def read(cells: pl.Expr, mark: str) -> pl.Expr:
    """The numbers with that decimal mark, and null for other cells."""
    other_mark = COMMA if mark == POINT else POINT
    thousands_separator = rf"[{other_mark}'\s]"
    whole_part = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands_separator}[0-9]{{3}})+)"
    mantissa = rf"(?:{whole_part}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    exponent = r"(?:[eE][+-]?[0-9]+)?"

    cells = cells.str.replace("\N{MINUS SIGN}", "-", literal=True)
    is_number = cells.str.contains(rf"^[+-]?{mantissa}{exponent}$")
    ungrouped = cells.str.replace_all(thousands_separator, "")
    with_point = ungrouped.str.replace(mark, POINT, literal=True)
    return pl.when(is_number).then(with_point.cast(pl.Float64, strict=False))


def parse(cells: pl.DataFrame, separator: str, blank: float | None = None) -> np.ndarray:
    """Reads cells that share one decimal mark, which they must settle among themselves.

    `1,234` could be either of two numbers. Another cell such as `0,5` settles it. So does custom:
    a point in a workbook or a comma-separated file is decimal, and so is a mark that every cell
    has. What is still in doubt is refused.

    Args:
        cells: Columns of text.
        separator: That of the file's cells; empty for a workbook.
        blank: The value of an empty cell, which by default is refused. If it is NaN, any of
            `MISSING` counts as empty.

    Returns:
        `float64[rows, columns]`.

    Raises:
        CellError: For the first cell that has no single reading.
    """
    # A plain cast reads most tables, and far faster than the patterns do.
    values = _evaluate(cells, pl.all().cast(pl.Float64, strict=False))
    is_plain = np.isfinite(values)
    absent = np.zeros_like(is_plain) if is_plain.all() else _find_absent(cells, blank)
    cast_is_right = (is_plain | absent).all() and (
        separator in _WITH_DECIMAL_POINTS or _first_rows_have_decimal_point(cells)
    )
    if not cast_is_right:
        readings = {mark: _evaluate(cells, read(pl.all(), mark)) for mark in DECIMAL_MARKS}
        values = readings[_choose_mark(cells, readings, absent, separator)]
        return np.where(absent, blank or 0.0, values)
    return np.where(absent, blank or 0.0, values) if absent.any() else values


def _find_absent(cells: pl.DataFrame, blank: float | None) -> np.ndarray:
    """Which cells have no value. Without a `blank` to stand for them, one is refused."""
    if blank is not None and np.isnan(blank):
        return _evaluate(cells, pl.all().str.to_lowercase().is_in(MISSING))
    empty = _evaluate(cells, pl.all() == "")
    if blank is None and empty.any():
        raise CellError(_first(empty), "is empty")
    return empty


def _first_rows_have_decimal_point(cells: pl.DataFrame) -> bool:
    """Whether the first rows already settle it, which spares reading a long table twice."""
    needs_point = read(pl.all(), POINT).is_not_null() & read(pl.all(), COMMA).is_null()
    return bool(_evaluate(cells.head(_PROBED_ROWS), needs_point).any())


def _choose_mark(
    cells: pl.DataFrame, readings: dict[str, np.ndarray], absent: np.ndarray, separator: str
) -> str:
    """The decimal mark under which all cells can be read, given their `readings` under each."""
    not_point = ~np.isfinite(readings[POINT]) & ~absent
    not_comma = ~np.isfinite(readings[COMMA]) & ~absent
    unreadable = not_point & not_comma
    if unreadable.any():
        index = _first(unreadable)
        raise CellError(index, f"is not a number: {_cell(cells, index)!r}")
    if not_point.any() and not_comma.any():
        earlier, later = sorted([_first(not_point), _first(not_comma)])
        raise CellError(
            later,
            f"is {_cell(cells, later)!r}, but {_cell(cells, earlier)!r} has another decimal mark",
        )
    if not_point.any():
        return COMMA
    ambiguous = (readings[POINT] != readings[COMMA]) & ~absent
    if not_comma.any() or not ambiguous.any():
        return POINT
    return _customary_mark(cells, _first(ambiguous), absent, separator)


def _customary_mark(cells: pl.DataFrame, index: int, absent: np.ndarray, separator: str) -> str:
    """The mark in the ambiguous cell at `index`, if custom says that it is decimal."""
    text = _cell(cells, index)
    mark = POINT if POINT in text else COMMA
    if mark == POINT and separator in _WITH_DECIMAL_POINTS:
        return mark
    has_mark = _evaluate(cells, pl.all().str.contains(mark, literal=True))
    if (has_mark | absent).all() and separator != COMMA:
        return mark
    raise CellError(
        index,
        f"is ambiguous: {text!r} may have decimals or a thousands separator; "
        "save the file without thousands separators",
    )


def _evaluate(cells: pl.DataFrame, expression: pl.Expr) -> np.ndarray:
    return cells.select(expression).to_numpy()


def _first(mask: np.ndarray) -> int:
    """The index of the first true cell, counted along the rows."""
    return int(mask.argmax())


def _cell(cells: pl.DataFrame, index: int) -> str:
    row, column = divmod(index, cells.width)
    return cells.item(row, column)
