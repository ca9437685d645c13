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
from maintlog.io.spreadsheets import cells, dates, numerals, units
from maintlog.io.spreadsheets.columns import (
    IGNORE,
    Columns,
    TableAccount,
    chosen,
    find_columns,
    open_account,
    plain,
    split_unit,
)

Source: TypeAlias = PathLike | Mapping[str, Any]
"""A file, or columns by heading: a dict of arrays, or a pandas or Polars data frame."""

MOST_ROWS = 20_000_000

_MOST_MEGABYTES = 200
_MOST_WORKBOOK_MEGABYTES = 200  # A workbook is compressed, and is unpacked whole.
_MOST_SQUARE_MEGABYTES = 400  # Enough for the largest matrix of distances that can be solved.
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_TOTALS = ("total", "totals", "grandtotal", "sum")
_SAMPLED_CELLS = 500  # Enough to tell a column of numbers from one of text.
_SNIFFED_CHARACTERS = 2000  # Enough to hold the first line of a table that has no header.
_SORTED_DIGITS = 20  # Numbers in ids are padded to this length, so that they sort as text.

_CELL_WITH_UNIT = r"^\d+:\d\d|^[\d.]+\s*[a-zA-Z]+(?:/[a-zA-Z]+)?$"

_YES, _NO, _NOT_A_FLAG = 1, 0, -1
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), _YES),
    **dict.fromkeys(("0", "false", "no", "n", ""), _NO),
}
_ZERO_DECIMALS = r"(?<=\d)[.,]0{1,2}$|(?<=\d)\.0+$"  # Not `,000`, which may be thousands.


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text under a header. Ids stay text; `numbers` reads the columns that are numeric.

    A column is given by its role, or by its position. It counts as used once it is read by its
    role; one that has none is entered in the account by `use`.

    Attributes:
        path: What to call the table in a message.
        header: The headings, as the file has them.
        columns: The position of each column that was asked for and found.
        cells: The text, without spaces around it and without empty rows.
        lines: Each row's number in the file.
        separator: Between the file's cells; empty for a workbook.
        account: What has been made of each column.
        ignored: The positions of columns that the user wants left out.
    """

    path: str
    header: list[str]
    columns: dict[str, int]
    cells: pl.DataFrame
    lines: np.ndarray
    separator: str
    account: TableAccount
    ignored: frozenset[int] = frozenset()

    def __len__(self) -> int:
        return len(self.lines)

    def refuse(self, row: int | np.integer, cause: str) -> InputError:
        """An error that names the file and the row's line."""
        return InputError(f"{self.path}: line {self.lines[row]}: {cause}")

    def others(self) -> list[int]:
        """The positions of the columns that were not asked for."""
        taken = {*self.columns.values(), *self.ignored}
        return [place for place in range(len(self.header)) if place not in taken]

    def use(self, place: int, role: str) -> None:
        """Enters in the account what the column at this position is taken for."""
        self.account.roles[place] = role

    def note(self, remark: str) -> None:
        """Adds to what the run says of this table."""
        self.account.remarks.append(remark)

    def where(self, rows: np.ndarray) -> "Table":
        """Only the rows that are true in the mask."""
        return dataclasses.replace(self, cells=self.cells.filter(rows), lines=self.lines[rows])

    def without(self, *names: str) -> "Table":
        """As if these columns had not been asked for."""
        for name in self.columns.keys() & names:
            self.account.roles.pop(self.columns[name], None)
        columns = {name: place for name, place in self.columns.items() if name not in names}
        return dataclasses.replace(self, columns=columns)

    def heading(self, name: str) -> str:
        """What the file calls a column."""
        return self.header[self.columns[name]]

    def series(self, name: str | int) -> pl.Series:
        """A column's text, for work on all its cells at once."""
        return self.cells.to_series(self._place(name))

    def text(self, name: str | int) -> list[str]:
        """A column's text, as a list."""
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
        order = np.array(sorted(range(len(names)), key=lambda code: natural(names[code])))
        new_codes = order.argsort()
        return np.array(names, object)[order], new_codes[codes]

    def ids(self, name: str) -> list[str]:
        """A column in which every row has its own value."""
        row_of: dict[str, int] = {}
        for row, value in enumerate(self.text(name)):
            if not value:
                raise self.refuse(row, f"{name} is empty")
            if value in row_of:
                earlier_line = self.lines[row_of[value]]
                raise self.refuse(row, f"{name} {value!r} is also on line {earlier_line}")
            row_of[value] = row
        return list(row_of)

    def numbers(
        self, *names: str | int, labels: Sequence[str] = (), blank: float | None = None
    ) -> np.ndarray:
        """Reads columns that share one decimal mark.

        Args:
            *names: The columns.
            labels: What to call each row in a message, besides its line.
            blank: The value of an empty cell, as in `numerals.parse`. By default one is refused.

        Returns:
            `float64[rows, names]`.
        """
        if not names:
            return np.zeros((len(self), 0))
        places = [self._place(name) for name in names]
        with self._locating_errors(names, labels):
            return numerals.parse(self.cells[:, places], self.separator, blank)

    def unit(self, name: str) -> str:
        """The unit of time, length or money that a column's heading states; or else empty."""
        _, unit = split_unit(self.heading(name))
        return unit if units.terms(unit) else ""

    def amounts(
        self, name: str, to: str, labels: Sequence[str] = (), blank: float | None = None
    ) -> np.ndarray:
        """Reads one column in the unit `to`, from that of its heading or of each cell.

        Cells may be written as `45 min` or `0:45`. Where nothing states a unit, it is `to`.
        `labels` and `blank` are as for `numbers`.
        """
        texts = self.series(name)
        has_unit = texts.str.contains(_CELL_WITH_UNIT).to_numpy()
        values = np.empty(len(self))
        bare_labels = np.array(labels, object)[~has_unit].tolist() if len(labels) else ()
        if not has_unit.all():
            bare = self.where(~has_unit).numbers(name, labels=bare_labels, blank=blank)[:, 0]
            values[~has_unit] = bare * self.conversion(name, to)
        for row in np.flatnonzero(has_unit):
            try:
                values[row] = units.quantity(texts[int(row)], self.heading(name)).to(to)
            except InputError as error:
                raise self.refuse(row, str(error)) from None
        return values

    def conversion(self, name: str, to: str) -> float:
        """The factor from the unit in a column's heading to `to`, which is noted if it is not 1."""
        heading = self.heading(name)
        _, stated = split_unit(heading)
        if not self.unit(name):
            if stated:
                self.note(f"{heading}: the unit {stated!r} is not known, and is taken for {to}")
            return 1.0
        try:
            factor = units.factor(stated, to)
        except InputError as error:
            raise InputError(f"{self.path}: the column {heading!r}: {error}") from None
        if factor != 1:
            self.note(f"{heading} is converted to {to}")
        return factor

    def flags(self, name: str) -> np.ndarray:
        """A column of yes and no, in any usual form. An empty cell is no."""
        spellings, codes = self.codes(name)
        flags = np.array([_read_flag(spelling) for spelling in spellings])[codes]
        unreadable = flags == _NOT_A_FLAG
        if unreadable.any():
            row = unreadable.argmax()
            raise self.refuse(row, f"{self.heading(name)} is {spellings[codes[row]]!r}, not 0 or 1")
        return flags == _YES

    def has_flags(self, name: str) -> bool:
        """Whether `flags` can read the column."""
        return all(_read_flag(text) != _NOT_A_FLAG for text in self._peek(name).unique())

    def is_numeric(self, name: str | int) -> bool:
        """Whether most of a column's cells are numbers, not counting those without a value."""
        column = self._peek(name)
        sample = column.gather_every(len(column) // _SAMPLED_CELLS + 1)
        # The sample of a sparse column may have no value at all.
        for texts in (sample, column):
            given = texts.filter(~texts.str.to_lowercase().is_in(numerals.MISSING)).to_frame()
            if given.height:
                readings = [numerals.read(pl.first(), mark) for mark in numerals.DECIMAL_MARKS]
                share_of_numbers = given.select(pl.coalesce(readings).is_not_null().mean()).item()
                return share_of_numbers >= 0.5
        return True

    def times(self, name: str) -> tuple[np.ndarray, bool]:
        """A column of numbers, or of dates as seconds since 1970; and whether it is of dates."""
        place = self._place(name)
        if self.is_numeric(place):
            return self.numbers(place)[:, 0], False
        with self._locating_errors([place], labels=()):
            return dates.parse(self.series(place)), True

    def _place(self, name: str | int) -> int:
        """The position of a column that is about to be read."""
        if not isinstance(name, str):
            return name
        self.account.roles.setdefault(self.columns[name], name)
        return self.columns[name]

    def _peek(self, name: str | int) -> pl.Series:
        """A column's cells, which does not count as a use."""
        return self.cells.to_series(self.columns[name] if isinstance(name, str) else name)

    @contextlib.contextmanager
    def _locating_errors(self, names: Sequence[str | int], labels: Sequence[str]) -> Iterator[None]:
        """Turns a `CellError` in these columns into a refusal with its line, column and label."""
        try:
            yield
        except numerals.CellError as error:
            row, column = divmod(error.index, len(names))
            name = names[column]
            subject = self.header[name] if isinstance(name, int) else name
            if len(labels):
                subject += f" of {labels[row]!r}"
            raise self.refuse(row, f"{subject} {error}") from None


def read_table(
    source: Source,
    columns: Columns,
    required: Sequence[str],
    most_rows: int,
    *,
    most_megabytes: int = _MOST_MEGABYTES,
    headless: Sequence[str] = (),
    instead: Sequence[Sequence[str]] = (),
    advice: str = "",
    measured: Sequence[str] = (),
) -> Table:
    """Reads the table under the first row that names all `required` columns.

    Args:
        source: A text table, or a workbook, whose first sheet with such a row is read.
        columns: Those of interest, with their possible headings. Letter case, spacing and a unit
            in brackets do not matter.
        required: Those that must be there.
        most_rows: A longer table is refused.
        most_megabytes: A larger file is refused.
        headless: The header to assume where the file starts with as many numbers, between spaces.
        instead: Other sets of columns that will do in place of the required ones.
        advice: What to do if a required column is missing.
        measured: The roles whose headings may end in a unit without brackets, as `service_min`.

    Returns:
        A table with at least one row.

    Raises:
        InputError: If the file cannot be read, has no such header, or is over a limit.
    """
    path = describe(source)
    sufficient_sets = [set(names) for names in (required, *instead) if names]
    closest: dict[str, int] = {}
    for candidate in _header_candidates(source, most_megabytes, headless):
        found = find_columns(candidate.header, columns, measured)
        if any(names <= found.keys() for names in sufficient_sets):
            return _read_body(path, candidate, columns, found, most_rows)
        closest = max(closest, found, key=len)

    wanted = ", ".join(columns[name][0] for name in required)
    missing = ", ".join(columns[name][0] for name in required if name not in closest)
    message = f"{path}: no header row with the columns {wanted}; missing: {missing}"
    raise InputError(f"{message}; {advice or 'name yours with --column ROLE=HEADING'}")


def read_square(path: PathLike, most_rows: int) -> Table:
    """Reads a table with the same ids along its top and, as the column `id`, down its side."""
    for candidate in _header_candidates(path, _MOST_SQUARE_MEGABYTES, headless=()):
        header = [heading.strip() for heading in candidate.header]
        # A header may also have a corner, and an empty cell after its last separator.
        if len(header) > most_rows + 2 and sum(map(bool, header)) > most_rows + 1:
            raise InputError(f"{path}: more than the limit of {most_rows:,} rows and columns")
        id_column = _find_id_column(candidate, header)
        if id_column is not None:
            table = _read_body(str(path), candidate, {}, {}, most_rows)
            for place in range(id_column + 1, len(table.header)):
                table.use(place, "stop")
            return dataclasses.replace(table, columns={"id": id_column})
    raise InputError(f"{path}: no square table with the same ids along its top and down its side")


def describe(source: Source) -> str:
    """What to call a source in a message."""
    return str(source) if isinstance(source, str | os.PathLike) else "the data"


def named(*headings: str) -> dict[str, Sequence[str]]:
    """Columns that have no other headings."""
    return {heading: [heading] for heading in headings}


def natural(name: str) -> tuple[str, str]:
    """A key by which ids sort, with the numbers in them as numbers."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_SORTED_DIGITS), name), name


def _read_flag(text: str) -> int:
    return _FLAGS.get(re.sub(_ZERO_DECIMALS, "", text.casefold()), _NOT_A_FLAG)


def _header_candidates(
    source: Source, most_megabytes: int, headless: Sequence[str]
) -> Iterator[cells.Candidate]:
    """The rows that may be the header, in the order in which to try them."""
    if not isinstance(source, str | os.PathLike):
        return iter([cells.in_memory(source)])
    if Path(source).suffix.lower() in _WORKBOOK_SUFFIXES:
        data = read_bytes(source, min(most_megabytes, _MOST_WORKBOOK_MEGABYTES))
        return cells.in_workbook(data, source)
    text = decode(read_bytes(source, most_megabytes, MOST_ROWS), source)
    if headless and _starts_with_numbers(text, len(headless)):
        return iter([cells.in_plain_text(text, list(headless))])
    return cells.in_text(text, source)


def _starts_with_numbers(text: str, count: int) -> bool:
    """Whether the first line has `count` words and begins with a digit."""
    start = text[:_SNIFFED_CHARACTERS].lstrip().replace("\r", "\n")
    words = start.partition("\n")[0].split()
    return len(words) == count and words[0][0].isdecimal()


def _find_id_column(candidate: cells.Candidate, header: list[str]) -> int | None:
    """The column, if any, whose cells are mostly the headings to its right."""
    filled = [place for place, heading in enumerate(header) if heading and place > 0]
    if len(filled) < 2:
        return None
    first_block = next(iter(candidate.body(len(header))), pl.DataFrame())
    if not first_block.height:
        return None
    # The corner above the ids may be empty, or have a heading of its own.
    for place in (filled[0] - 1, filled[0]):
        side = set(first_block[str(place)].str.strip_chars()) - {"", None}
        top = set(header[place + 1 :]) - {""}
        if 2 * len(side & top) > min(len(side), len(top)):
            return place
    return None


def _read_body(
    path: str, candidate: cells.Candidate, wanted: Columns, columns: dict[str, int], most_rows: int
) -> Table:
    """The table under the candidate that has been chosen as its header."""
    header = _check_header(path, candidate, columns, chosen(candidate.header, wanted))
    all_text = pl.exclude(cells.LINE)
    blocks = []
    row_count = 0
    for block in candidate.body(len(header)):
        block = block.with_columns(all_text.str.strip_chars().fill_null(""))
        long_lines = block[cells.LINE].filter(block[cells.EXCESS] != "")
        if len(long_lines):
            raise InputError(
                f"{path}: line {long_lines[0]}: more cells than the header's {len(header)}"
            )
        block = block.drop(cells.EXCESS).filter(pl.any_horizontal(all_text != ""))
        blocks.append(block)
        row_count += block.height
        if row_count > most_rows:
            raise InputError(f"{path}: more than the limit of {most_rows:,} rows")
    if not row_count:
        raise InputError(f"{path}: no rows under the header on line {candidate.line}")
    rows = pl.concat(blocks)
    _refuse_totals(path, rows)
    lines = rows[cells.LINE].to_numpy()
    account = open_account(path, header, wanted)
    ignored = frozenset(place for place, role in chosen(header, wanted).items() if role == IGNORE)
    body = rows.select(all_text)
    return Table(path, header, columns, body, lines, candidate.separator, account, ignored)


def _check_header(
    path: str, candidate: cells.Candidate, columns: dict[str, int], settled: dict[int, str]
) -> list[str]:
    """The headings up to the last that is not empty. No column of interest may be there twice."""
    header = [heading.strip() for heading in candidate.header]
    while not header[-1]:
        header.pop()
    plain_header = [plain(heading) for heading in header]
    for place in set(columns.values()) - set(settled):
        if plain_header.count(plain_header[place]) > 1:
            raise InputError(
                f"{path}: line {candidate.line}: two columns are named {header[place]!r}"
            )
    return header


def _refuse_totals(path: str, rows: pl.DataFrame) -> None:
    """A last row of totals would otherwise be read as one more asset or stop."""
    line, *last_cells = rows.row(-1)
    label = next(cell for cell in last_cells if cell)
    if plain(label) in _TOTALS:
        raise InputError(f"{path}: line {line}: {label!r} looks like a row of totals; remove it")
