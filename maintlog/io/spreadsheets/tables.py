"""The one table reader: CSV, TSV and XLSX, as people really save them."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, decode, read_bytes
from maintlog.io.spreadsheets import cells, dates, numerals

Columns: TypeAlias = Mapping[str, Sequence[str]]
"""The columns of interest, each with the headings that it may have, in order of preference."""
Source: TypeAlias = PathLike | Mapping[str, Any]
"""A file, or columns by heading: a dict of arrays, or a pandas or Polars data frame."""

MOST_ROWS = 20_000_000

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), 1),
    **dict.fromkeys(("0", "false", "no", "n", ""), 0),
}
_TOTALS = ("total", "totals", "grandtotal", "sum")


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text under a header. Ids stay text; `numbers` reads the columns that are numeric.

    A column is given by the name under which it was asked for, or by its position.

    Attributes:
        columns: The position of each column that was asked for and found.
        lines: Each row's number in the file.
        separator: Empty for a workbook.
    """

    path: str
    header: list[str]
    columns: dict[str, int]
    cells: pl.DataFrame
    lines: np.ndarray
    separator: str

    def __len__(self) -> int:
        return len(self.lines)

    def refuse(self, row: int | np.integer, cause: str) -> InputError:
        """An error that names the file and the row's line."""
        return InputError(f"{self.path}: line {self.lines[row]}: {cause}")

    def others(self) -> list[int]:
        """The positions of the columns that were not asked for."""
        return [place for place in range(len(self.header)) if place not in self.columns.values()]

    def without(self, *names: str) -> "Table":
        """As if these columns had not been asked for."""
        columns = {name: place for name, place in self.columns.items() if name not in names}
        return dataclasses.replace(self, columns=columns)

    def heading(self, name: str) -> str:
        return self.header[self.columns[name]]

    def series(self, name: str | int) -> pl.Series:
        return self.cells.to_series(self._place(name))

    def text(self, name: str | int) -> list[str]:
        return self.series(name).to_list()

    def codes(self, name: str | int) -> tuple[list[str], np.ndarray]:
        """A column's distinct values, sorted, and the index of each row's among them."""
        values = self.series(name).unique().sort()
        codes = self.series(name).cast(pl.Enum(values)).to_physical()
        return values.to_list(), codes.to_numpy().astype(int)

    def owners(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Like `codes` for a column of ids: none is empty, and numbers in them sort as numbers."""
        names, codes = self.codes(name)
        if not names[0]:
            raise self.refuse(codes.argmin(), f"{self.heading(name)} is empty")
        order = np.array(sorted(range(len(names)), key=lambda place: natural(names[place])))
        return np.array(names, object)[order], order.argsort()[codes]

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
        self, *names: str | int, labels: Sequence[str] = (), blank: float | None = None
    ) -> np.ndarray:
        """`float64[rows, names]`. An empty cell is `blank`, or refused; `labels` name the rows."""
        if not names:
            return np.zeros((len(self), 0))
        with self._naming(names, labels):
            return numerals.parse(
                self.cells[:, list(map(self._place, names))], self.separator, blank
            )

    def flags(self, name: str) -> np.ndarray:
        """A column of yes and no, in any usual form. An empty cell is no."""
        spellings, codes = self.codes(name)
        flags = np.array(list(map(_flag, spellings)))[codes]
        if flags[row := flags.argmin()] < 0:
            raise self.refuse(row, f"{self.heading(name)} is {spellings[codes[row]]!r}, not 0 or 1")
        return flags.astype(bool)

    def has_flags(self, name: str) -> bool:
        """Whether `flags` can read the column."""
        return all(_flag(text) >= 0 for text in self.series(name).unique())

    def is_numeric(self, name: str | int) -> bool:
        """Whether most of a column's cells are numbers, not counting those without a value."""
        column = self.series(name)
        for sample in (column.gather_every(len(column) // 500 + 1), column):
            given = sample.filter(~sample.str.to_lowercase().is_in(numerals.MISSING)).to_frame()
            if given.height:
                read = pl.coalesce(numerals.read(pl.first(), mark) for mark in ".,")
                return given.select(read.is_not_null().mean()).item() >= 0.5
        return True

    def times(self, name: str) -> tuple[np.ndarray, bool]:
        """A column of numbers, or of dates as seconds since 1970; and whether it is of dates."""
        if self.is_numeric(name):
            return self.numbers(self._place(name))[:, 0], False
        with self._naming([self._place(name)], ()):
            return dates.parse(self.series(name)), True

    def _place(self, name: str | int) -> int:
        return name if isinstance(name, int) else self.columns[name]

    @contextlib.contextmanager
    def _naming(self, names: Sequence[str | int], labels: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except numerals.CellError as error:
            row, column = divmod(error.index, len(names))
            name = self.header[place] if isinstance(place := names[column], int) else place
            owner = f" of {labels[row]!r}" if len(labels) else ""
            raise self.refuse(row, f"{name}{owner} {error}") from None


def read_table(
    source: Source,
    columns: Columns,
    required: Sequence[str],
    most_rows: int,
    *,
    most_megabytes: int = 200,
    headless: Sequence[str] = (),
    instead: Sequence[Sequence[str]] = (),
    advice: str = "",
) -> Table:
    """Reads the table under the first row that names all `required` columns.

    Args:
        source: A text table, or a workbook, whose first sheet with such a row is read.
        columns: Letter case, spacing and a unit in brackets do not matter.
        required: Those that must be there.
        most_rows: A longer table is refused.
        most_megabytes: And so is a larger file.
        headless: The header to assume where the file starts with as many numbers, between spaces.
        instead: Other sets of columns that will do in place of the required ones.
        advice: What to do if a required column is missing.
    """
    path = describe(source)
    closest: dict[str, int] = {}
    for candidate in _candidates(source, most_megabytes, headless):
        found = _match(candidate.header, columns)
        if any(found.keys() >= set(names) for names in (required, *instead) if names):
            return _table(path, candidate, found, most_rows)
        closest = max(closest, found, key=len)
    wanted = {name: columns[name][0] for name in required}
    missing = ", ".join(heading for name, heading in wanted.items() if name not in closest)
    raise InputError(
        f"{path}: no header row with the columns {', '.join(wanted.values())}; missing: {missing}"
        + f"; {advice}" * bool(advice)
    )


def read_square(path: PathLike, most_rows: int) -> Table:
    """Reads a table with the same ids along its top and, as the column `id`, down its side."""
    for candidate in _candidates(path, 400, ()):
        header = [heading.strip() for heading in candidate.header]
        if len(header) > most_rows + 2 and sum(map(bool, header)) > most_rows + 1:
            raise InputError(f"{path}: more than the limit of {most_rows:,} rows and columns")
        if len(given := [place for place, heading in enumerate(header) if heading and place]) > 1:
            below = next(iter(candidate.body(len(header))), pl.DataFrame())
            for corner in (given[0] - 1, given[0]) if below.height else ():
                side = set(below[str(corner)].str.strip_chars()) - {"", None}
                top = set(header[corner + 1 :]) - {""}
                if 2 * len(side & top) > min(len(side), len(top)):
                    table = _table(str(path), candidate, {}, most_rows)
                    return dataclasses.replace(table, columns={"id": corner})
    raise InputError(f"{path}: no square table with the same ids along its top and down its side")


def describe(source: Source) -> str:
    """What to call it in a message."""
    return str(source) if isinstance(source, str | os.PathLike) else "the data"


def named(*headings: str) -> dict[str, Sequence[str]]:
    """Columns that have no other headings."""
    return {heading: [heading] for heading in headings}


def natural(name: str) -> tuple[str, str]:
    """A key by which ids sort, with the numbers in them as numbers."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def plain(heading: str) -> str:
    """A heading without what may differ between files: case, spacing and a unit in brackets."""
    return re.sub(r"[\W_]+", "", re.sub(r"[(\[][^(\[]*[)\]]\s*$", "", heading)).casefold()


def _flag(text: str) -> int:
    """1 for yes, 0 for no, and -1 for anything else. Zeros after the decimal mark do not count."""
    return _FLAGS.get(re.sub(r"(?<=\d)[.,]0{1,2}$|(?<=\d)\.0+$", "", text.casefold()), -1)


def _candidates(
    path: Source, most_megabytes: int, headless: Sequence[str]
) -> Iterator[cells.Candidate]:
    if not isinstance(path, str | os.PathLike):
        return iter([cells.in_memory(path)])
    if Path(path).suffix.lower() in _WORKBOOKS:
        return cells.in_workbook(read_bytes(path, min(most_megabytes, 200)), path)
    text = decode(read_bytes(path, most_megabytes, MOST_ROWS), path)
    first = text[:2000].lstrip().replace("\r", "\n").partition("\n")[0].split()
    if first and len(first) == len(headless) and first[0][0].isdecimal():
        return iter([cells.in_plain_text(text, list(headless))])
    return cells.in_text(text, path)


def _match(header: list[str], columns: Columns) -> dict[str, int]:
    headings, found = [plain(heading) for heading in header], dict[str, int]()
    for name, others in columns.items():
        places = (headings.index(known) for known in map(plain, others) if known in headings)
        if matches := [place for place in places if place not in found.values()]:
            found[name] = matches[0]
    return found


def _table(path: str, head: cells.Candidate, columns: dict[str, int], most_rows: int) -> Table:
    header = [heading.strip() for heading in head.header]
    while not header[-1]:
        header.pop()
    for position in columns.values():
        if [plain(heading) for heading in header].count(plain(header[position])) > 1:
            raise InputError(
                f"{path}: line {head.line}: two columns are named {header[position]!r}"
            )
    text, blocks, count = pl.exclude(cells.LINE), [], 0
    for block in head.body(len(header)):
        block = block.with_columns(text.str.strip_chars().fill_null(""))
        if len(long := block[cells.LINE].filter(block[cells.EXCESS] != "")):
            raise InputError(f"{path}: line {long[0]}: more cells than the header's {len(header)}")
        blocks.append(block.drop(cells.EXCESS).filter(pl.any_horizontal(text != "")))
        if (count := count + blocks[-1].height) > most_rows:
            raise InputError(f"{path}: more than the limit of {most_rows:,} rows")
    if not count:
        raise InputError(f"{path}: no rows under the header on line {head.line}")
    rows = pl.concat(blocks)
    line, *last = rows.row(-1)
    if plain(label := next(filter(None, last))) in _TOTALS:
        raise InputError(f"{path}: line {line}: {label!r} looks like a row of totals; remove it")
    return Table(
        path, header, columns, rows.select(text), rows[cells.LINE].to_numpy(), head.separator
    )
