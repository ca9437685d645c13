"""Numbers in a table's cells, written with a decimal point or a decimal comma."""

import collections
import re

import numpy as np
import polars as pl

from maintlog.io.spreadsheets.units import CURRENCIES, currency_code

MISSING = ("", "-", "?", "na", "n/a", "nan", "null", "none")
"""What programs write for a value that is absent, in lower case."""

POINT, COMMA = DECIMAL_MARKS = (".", ",")

_WITH_DECIMAL_POINTS = (",", "")  # The separators of a comma-separated file and of a workbook.
_PROBED_ROWS = 100
_SAMPLED_CELLS = 500  # Enough to tell a column of numbers from one of text.
_CURRENCY = rf"(?i:{'|'.join(map(re.escape, CURRENCIES))})"
_STARTS_AS_NUMBER = rf"^[(+\-\u2212]?(?:{_CURRENCY}\s*)?[+\-\u2212]?[.,]?\d"
# What historians and spreadsheets write in place of a reading. Any other word counts as one too,
# but these do so even where they outnumber the readings.
_STATUS_WORD = r"(?i)bad|time ?out|error|fail|no ?data|shut ?down|off ?line|invalid|^--+$|^#"


class CellError(ValueError):
    """The cell at `index`, counted along the rows, has no single reading."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def read(cells: pl.Expr, mark: str) -> pl.Expr:
    """The numbers with that decimal mark, and null for other cells. `51%` is 0.51."""
    other_mark = COMMA if mark == POINT else POINT
    thousands_separator = rf"[{other_mark}'\s]"
    whole_part = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands_separator}[0-9]{{3}})+)"
    mantissa = rf"(?:{whole_part}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    exponent = r"(?:[eE][+-]?[0-9]+)?"

    cells = cells.str.replace("\N{MINUS SIGN}", "-", literal=True)
    cells = cells.str.replace(r"^\((.+)\)$|^(.*\d)-$", "-${1}${2}")  # As accounts and SAP have it.
    divisor = pl.when(cells.str.ends_with("%")).then(100).otherwise(1)
    cells = cells.str.replace(rf"^([+-]?){_CURRENCY}\s*|\s*(?:{_CURRENCY}|%)$", "${1}")
    is_number = cells.str.contains(rf"^[+-]?{mantissa}{exponent}$")
    ungrouped = cells.str.replace_all(thousands_separator, "")
    with_point = ungrouped.str.replace(mark, POINT, literal=True)
    return pl.when(is_number).then(with_point.cast(pl.Float64, strict=False) / divisor)


def is_numeric(column: pl.Series) -> bool:
    """Whether most cells are numbers, not counting those without a value and status words."""
    if column.dtype.is_numeric():
        return True
    sample = column.gather_every(len(column) // _SAMPLED_CELLS + 1)
    # The sample of a sparse column may have no value at all.
    for texts in (sample, column):
        given = texts.filter(~texts.str.to_lowercase().is_in(MISSING))
        if len(given):
            readings = [read(pl.first(), mark) for mark in DECIMAL_MARKS]
            numbers = given.to_frame().select(pl.coalesce(readings).count()).item()
            return numbers > 0 and 2 * numbers >= (~given.str.contains(_STATUS_WORD)).sum()
    return True


def count_words(column: pl.Series, values: np.ndarray) -> collections.Counter[str]:
    """The status words that `parse` has read as NaN among these `values`."""
    if not (absent := np.isnan(values)).any():
        return collections.Counter()
    texts = column.filter(absent)
    words = texts.filter(~texts.str.to_lowercase().is_in(MISSING))
    return collections.Counter(dict(words.alias("word").value_counts().sort("word").iter_rows()))


def parse(
    cells: pl.DataFrame, separator: str, blank: float | None = None, words: bool = False
) -> np.ndarray:
    """Reads cells that share one decimal mark, which they must settle among themselves.

    `1,234` could be either of two numbers. Another cell such as `0,5` settles it. So does custom:
    a point in a workbook or a comma-separated file is decimal, and so is a mark that every cell
    has. What is still in doubt is refused.

    Args:
        cells: Columns of text.
        separator: That of the file's cells; empty for a workbook.
        blank: The value of an empty cell, which by default is refused. If it is NaN, any of
            `MISSING` counts as empty.
        words: Whether any cell that does not start as a number counts as empty, as `Bad` does.

    Returns:
        `float64[rows, columns]`.

    Raises:
        CellError: For the first cell that has no single reading.
    """
    # A plain cast reads most tables, and far faster than the patterns do.
    values = _evaluate(cells, pl.all().cast(pl.Float64, strict=False))
    is_plain = np.isfinite(values)
    absent = np.zeros_like(is_plain) if is_plain.all() else _find_absent(cells, blank, words)
    cast_is_right = (is_plain | absent).all() and (
        separator in _WITH_DECIMAL_POINTS or _first_rows_have_decimal_point(cells)
    )
    if not cast_is_right:
        _refuse_mixed_currencies(cells, absent)
        readings = {mark: _evaluate(cells, read(pl.all(), mark)) for mark in DECIMAL_MARKS}
        values = readings[_choose_mark(cells, readings, absent, separator)]
        return np.where(absent, blank or 0.0, values)
    return np.where(absent, blank or 0.0, values) if absent.any() else values


def _find_absent(cells: pl.DataFrame, blank: float | None, words: bool) -> np.ndarray:
    """Which cells have no value. Without a `blank` to stand for them, one is refused."""
    if words:
        return _evaluate(cells, ~pl.all().str.contains(_STARTS_AS_NUMBER))
    if blank is not None and np.isnan(blank):
        return _evaluate(cells, pl.all().str.to_lowercase().is_in(MISSING))
    empty = _evaluate(cells, pl.all() == "")
    if blank is None and empty.any():
        raise CellError(_first(empty), "is empty")
    return empty


def _refuse_mixed_currencies(cells: pl.DataFrame, absent: np.ndarray) -> None:
    has_currency = _evaluate(cells, pl.all().str.contains(_CURRENCY)) & ~absent
    first_with: dict[str, int] = {}
    for index in np.flatnonzero(has_currency).tolist():
        first_with.setdefault(currency_code(re.findall(_CURRENCY, _cell(cells, index))[0]), index)
    if len(first_with) > 1:
        earlier, later, *_ = first_with.values()
        raise CellError(
            later, f"is {_cell(cells, later)!r}, but {_cell(cells, earlier)!r} is another currency"
        )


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
    if re.search(_CURRENCY, text):  # Money has no third decimal.
        return COMMA if mark == POINT else POINT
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
