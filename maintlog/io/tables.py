"""The one table reader: CSV, TSV and XLSX, as people really save them."""

import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io import numerals
from maintlog.io.files import PathLike, decode, read_bytes

Line: TypeAlias = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

_SEPARATORS = ",;\t|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_TOTALS = ("total", "totals", "grandtotal", "sum")
_MOST_TITLE_ROWS = 100
_MOST_MEGABYTES = 200


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text under a header. Ids stay text; `numbers` reads the columns that are numeric.

    Attributes:
        columns: The position of each column that was asked for and found.
        lines: Each row's number in the file.
        separator: Empty for a workbook.
    """

    path: str
    header: list[str]
    columns: dict[str, int]
    rows: list[list[str]]
    lines: list[int]
    separator: str

    def refuse(self, row: int, cause: str) -> InputError:
        """An error that names the file and the row's line."""
        return InputError(f"{self.path}: line {self.lines[row]}: {cause}")

    def text(self, name: str) -> list[str]:
        return [row[self.columns[name]] for row in self.rows]

    def ids(self, name: str) -> list[str]:
        """A column in which every row has its own value."""
        seen: dict[str, int] = {}
        for row, value in enumerate(self.text(name)):
            if not value:
                raise self.refuse(row, f"{name} is empty")
            if seen.setdefault(value, row) != row:
                raise self.refuse(
                    row, f"{name} {value!r} is also on line {self.lines[seen[value]]}"
                )
        return list(seen)

    def numbers(
        self, *names: str, labels: Sequence[str] = (), blank: float | None = None
    ) -> np.ndarray:
        """`float64[rows, names]`. An empty cell is `blank`, or refused; `labels` name the rows."""
        cells = [cell for row in self.rows for cell in (row[self.columns[name]] for name in names)]
        try:
            return numerals.parse(cells, self.separator, blank).reshape(len(self.rows), len(names))
        except numerals.NumeralError as error:
            row, column = divmod(error.index, len(names))
            raise self.refuse(
                row, f"{names[column]}{f' of {labels[row]!r}' if labels else ''} {error}"
            ) from None


def read_table(
    path: PathLike, columns: Mapping[str, Sequence[str]], required: Sequence[str], most_rows: int
) -> Table:
    """Reads the table under the first row that names all `required` columns.

    Args:
        path: A text table, or a workbook, whose first sheet with such a row is read.
        columns: The columns of interest, each with its other names, in order of preference.
            Letter case, spacing and a unit in brackets do not matter.
        required: Those that must be there.
        most_rows: A longer table is refused.
    """
    data = read_bytes(path, _MOST_MEGABYTES)
    closest: dict[str, int] = {}
    readings = (
        _sheets(data, path)
        if Path(path).suffix.lower() in _WORKBOOKS
        else _splits(decode(data, path), path)
    )
    for separator, head, rest in readings:
        found = _match(head[1], columns)
        if all(name in found for name in required):
            return _table(str(path), head, found, rest, separator, most_rows)
        closest = max(closest, found, key=len)
    missing = ", ".join(name for name in required if name not in closest)
    raise InputError(
        f"{path}: no header row with the columns {', '.join(required)}; missing: {missing}"
    )


def _splits(text: str, path: PathLike) -> Iterator[tuple[str, Line, Iterable[Line]]]:
    """Each early line as a header, under each separator, with the rows below it."""
    stream = io.StringIO(text, newline=None)

    def rows(position: int, above: int, separator: str) -> Iterator[Line]:
        stream.seek(position)
        # After an open quotation mark the reader takes all for one cell, this end mark included.
        lines = itertools.chain(stream, ["\0"])
        reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True), above
        try:
            for cells in reader:
                if cells == ["\0"]:
                    continue
                if cells and cells[-1].endswith("\0"):
                    raise csv.Error("a quotation mark is never closed")
                yield number + 1, cells
                number = above + reader.line_num
        except csv.Error as error:
            raise InputError(f"{path}: line {number + 1}: {error}") from error

    position = 0
    for number, line in enumerate(
        stream.getvalue().split("\n", _MOST_TITLE_ROWS)[:_MOST_TITLE_ROWS], 1
    ):
        position += len(line) + 1
        for separator in _SEPARATORS:
            cells = next(
                csv.reader(
                    [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
                )
            )
            yield separator, (number, cells), rows(position, number, separator)


def _sheets(data: bytes, path: PathLike) -> Iterator[tuple[str, Line, Iterable[Line]]]:
    """Each early row of each sheet as a header, with the rows below it."""
    import python_calamine

    def text(cell: object) -> str:
        return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            cells = sheet.to_python(skip_empty_area=False)
            rows = [(number, [text(cell) for cell in row]) for number, row in enumerate(cells, 1)]
            for head in rows[:_MOST_TITLE_ROWS]:
                yield "", head, itertools.islice(rows, head[0], None)
    except python_calamine.CalamineError as error:
        raise InputError(f"{path}: not a workbook that can be read: {error}") from error


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"[(\[][^(\[]*[)\]]\s*$", "", heading)).casefold()


def _match(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    plain, found = [_plain(heading) for heading in header], {}
    for name, others in columns.items():
        if matches := [
            plain.index(known) for known in map(_plain, (name, *others)) if known in plain
        ]:
            found[name] = matches[0]
    return found


def _table(
    path: str,
    head: Line,
    columns: dict[str, int],
    body: Iterable[Line],
    separator: str,
    most_rows: int,
) -> Table:
    header = [heading.strip() for heading in head[1]]
    while not header[-1]:
        header.pop()
    for position in columns.values():
        if [_plain(heading) for heading in header].count(_plain(header[position])) > 1:
            raise InputError(f"{path}: line {head[0]}: two columns are named {header[position]!r}")
    rows, lines = [], []
    for number, raw in body:
        cells = [cell.strip() for cell in raw]
        if any(cells[len(header) :]):
            raise InputError(f"{path}: line {number}: more cells than the header's {len(header)}")
        if any(cells):
            rows.append(cells[: len(header)] + [""] * (len(header) - len(cells)))
            lines.append(number)
        if len(rows) > most_rows:
            raise InputError(f"{path}: more than the limit of {most_rows:,} rows")
    if not rows:
        raise InputError(f"{path}: no rows under the header on line {head[0]}")
    if _plain(label := next(filter(None, rows[-1]))) in _TOTALS:
        raise InputError(
            f"{path}: line {lines[-1]}: {label!r} looks like a row of totals; remove it"
        )
    return Table(path, header, columns, rows, lines, separator)
