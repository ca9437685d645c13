"""The one table reader: text, workbooks and Parquet, as people and systems really save them."""

import collections
import contextlib
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from maintlog.core.errors import InputError, listing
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
from maintlog.io.spreadsheets.headers import Wanted, best_header, find_parts, make_part
from maintlog.io.spreadsheets.ids import natural, spelt_alike
from maintlog.io.spreadsheets.joining import PART, Joiner
from maintlog.io.spreadsheets.sources import MOST_ROWS as MOST_ROWS
from maintlog.io.spreadsheets.sources import Source, describe, is_many, list_files, open_sheets
from maintlog.io.spreadsheets.zones import Zone

_MOST_MEGABYTES = 200
_MOST_PEEKED_MEGABYTES = 2000  # As much as any reader takes.
_FIRST_ROWS = 30  # Room for titles, and for each separator that is tried.
_MOST_BEFORE_IDS = 8  # Columns to the left of a square's ids.
_MOST_SQUARE_MEGABYTES = 400  # Enough for the largest matrix of distances that can be solved.

_LARGEST_SINGLE = 2**24

_DATE, _CLOCK = "date", "time of day"  # The roles of a second column that completes a time.
_COMPLETIONS = {_DATE: ("date", "day", "datum"), _CLOCK: ("time", "timeofday", "clock", "uhrzeit")}
_NO_DATE = r"(?i)^(?:[0./-]*|na|n/a|nat|nan|null|none)(?: 00:00(?::00)?)?$"  # SAP's is 00.00.0000.
_NOT_A_DATE = "cycle|^age|hours|step|odometer|count"  # In the heading of numbers.
_FORMULA_ERROR = r"#(?:N/A|[A-Z/0]+[!?])"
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
        parts: What to call each file or sheet that the rows came from.
        part: Each row's index among those.
        words: The status words of each column that is held as numbers, as a long table's are.
    """

    path: str
    header: list[str]
    columns: dict[str, int]
    cells: pl.DataFrame
    lines: np.ndarray
    separator: str
    account: TableAccount
    ignored: frozenset[int]
    parts: list[str]
    part: np.ndarray
    words: Mapping[int, collections.Counter[str]]

    def __len__(self) -> int:
        return len(self.lines)

    def refuse(self, row: int | np.integer, cause: str) -> InputError:
        """An error that names the file and the row's line."""
        return InputError(f"{self.parts[self.part[row]]}: line {self.lines[row]}: {cause}")

    def line(self, row: int | np.integer) -> str:
        """A row's line in words, with its file or sheet if there are several."""
        where = f" of {self.parts[self.part[row]]}" if len(self.parts) > 1 else ""
        return f"line {self.lines[row]}{where}"

    def others(self) -> list[int]:
        """The positions of the columns that were not asked for."""
        taken = {*self.columns.values(), *self.ignored}
        taken |= {place for place, role in self.account.roles.items() if role in _COMPLETIONS}
        return [place for place in range(len(self.header)) if place not in taken]

    def use(self, place: int, role: str) -> None:
        """Enters in the account what the column at this position is taken for."""
        self.account.roles[place] = role

    def note(self, remark: str) -> None:
        """Adds to what the run says of this table."""
        self.account.remarks.append(remark)

    def where(self, rows: np.ndarray) -> "Table":
        """Only the rows that are true in the mask."""
        kept = self.cells.filter(rows)
        return dataclasses.replace(self, cells=kept, lines=self.lines[rows], part=self.part[rows])

    def without(self, *names: str) -> "Table":
        """As if these columns had not been asked for."""
        for name in self.columns.keys() & names:
            self.account.roles.pop(self.columns[name], None)
        columns = {name: place for name, place in self.columns.items() if name not in names}
        return dataclasses.replace(self, columns=columns)

    def blanked(self, places: Sequence[int], words: Sequence[str]) -> tuple["Table", np.ndarray]:
        """With these lower-case words made empty in those text columns, and where they stood."""
        names = [self.cells.columns[place] for place in places]
        is_word = pl.col(names).str.to_lowercase().is_in(words)
        emptied = pl.when(~is_word).then(pl.col(names)).otherwise(pl.lit("")).name.keep()
        table = dataclasses.replace(self, cells=self.cells.with_columns(emptied))
        return table, self.cells.select(is_word).to_numpy()

    def with_role(self, name: str, place: int) -> "Table":
        """With that role moved to the column at this position."""
        table = self.without(name)
        return dataclasses.replace(table, columns=table.columns | {name: place})

    def with_column(self, name: str, texts: pl.Series) -> "Table":
        """With one more column, which has that role and is not in the account."""
        place = len(self.header)
        return dataclasses.replace(
            self,
            header=[*self.header, name],
            columns=self.columns | {name: place},
            cells=self.cells.with_columns(texts.alias(str(place))),
        )

    def distinct(self, *names: str | int) -> int:
        """How many different rows these columns make."""
        return pl.DataFrame([self._peek(name) for name in names]).n_unique()

    def heading(self, name: str) -> str:
        """What the file calls a column."""
        return self.header[self.columns[name]]

    def series(self, name: str | int) -> pl.Series:
        """A column's text, for work on all its cells at once."""
        column = self.cells.to_series(self._place(name))
        if column.dtype == pl.String:
            return column
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("")

    def text(self, name: str | int) -> list[str]:
        """A column's text, as a list."""
        return self.series(name).to_list()

    def codes(self, name: str | int) -> tuple[list[str], np.ndarray]:
        """A column's distinct values, sorted, and the index of each row's among them."""
        column = self.series(name)
        values = column.unique().sort()
        codes = column.cast(pl.Enum(values)).to_physical()
        return values.to_list(), codes.to_numpy().astype(int)

    def owners(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Like `codes` for assets' ids. None is empty, or another's in a different spelling.

        Numbers in them sort as numbers.
        """
        names, codes = self.codes(name)
        for code, value in enumerate(names):
            if not value or re.fullmatch(_FORMULA_ERROR, value):
                cause = f"{self.heading(name)} is {value or 'empty'}"
                raise self.refuse(np.argmax(codes == code), cause)
        if alike := spelt_alike(names, names):
            earlier, later = sorted(int(np.argmax(codes == names.index(one))) for one in alike)
            raise self.refuse(
                later,
                f"{self.heading(name)} {names[codes[later]]!r} differs only in case or zeros from "
                f"{names[codes[earlier]]!r} on {self.line(earlier)}; spell one asset one way",
            )
        order = np.array(sorted(range(len(names)), key=lambda code: natural(names[code])))
        new_codes = order.argsort()
        return np.array(names, object)[order], new_codes[codes]

    def ids(self, name: str) -> list[str]:
        """A column in which every row has its own value."""
        row_of: dict[str, int] = {}
        for row, value in enumerate(self.text(name)):
            if not value or re.fullmatch(_FORMULA_ERROR, value):
                raise self.refuse(row, f"{name} is {value or 'empty'}")
            if value in row_of:
                raise self.refuse(row, f"{name} {value!r} is also on {self.line(row_of[value])}")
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
        if not names or not len(self):
            return np.zeros((len(self), len(names)))
        places = [self._place(name) for name in names]
        with self._locating_errors(names, labels):
            return numerals.parse(self.cells[:, places], self.separator, blank)

    def readings(
        self, *names: str | int, order: np.ndarray | None = None, single: bool = False
    ) -> np.ndarray:
        """Like `numbers`, with NaN for an empty cell, or a status word, which is noted.

        `order` gives the order of the rows, by default as they are. `single` allows float32,
        if that holds all whole numbers as large as these.
        """
        places = [self._place(name) for name in names]
        single &= all(self._fits_single(place) for place in places)
        shape = len(self), len(places)
        # By column, as a long table is written and mostly worked on.
        values = np.empty(shape, np.float32, order="F") if single else np.empty(shape)
        rows = slice(None) if order is None or (np.diff(order) == 1).all() else order
        words = {place: self.words.get(place) for place in places}
        if texts := [index for index, place in enumerate(places) if place not in self.words]:
            text_places = [places[index] for index in texts]
            with self._locating_errors(text_places, labels=()):
                read = numerals.parse(self.cells[:, text_places], self.separator, np.nan, True)
            values[:, texts] = read[rows]
            for place, column in zip(text_places, read.T, strict=True):
                words[place] = numerals.count_words(self._peek(place), column)
        for index, place in enumerate(places):
            if place in self.words:
                values[:, index] = self._peek(place).to_numpy()[rows]
            if found := words[place]:
                examples = listing([repr(word) for word, _ in found.most_common()], most=3)
                cells = f"{found.total():,} cells are" if found.total() > 1 else "1 cell is"
                self.note(f"{self.header[place]}: {cells} read as missing: {examples}")
        return values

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
        return numerals.is_numeric(self._peek(name))

    def times(
        self,
        name: str,
        *,
        clock: str | None = None,
        blank: bool = False,
        zone: Zone | None = None,
        dated: bool | None = None,
    ) -> dates.Times:
        """Reads a column of numbers or of dates.

        Args:
            name: Its role.
            clock: That of a column with the time of day. If the table lacks it, a `date` and a
                `time` column still complete each other.
            blank: Whether a cell may be empty, which gives NaN.
            zone: Where dates that state none are; by default UTC.
            dated: False if numbers are known not to be dates such as `20250314` or epoch times.
        """
        texts = self._with_time_of_day(name, clock)
        given = ~texts.str.contains(_NO_DATE).to_numpy()
        if self.is_numeric(name) and dated is not True:
            given |= (texts == "0").to_numpy()
        if not blank or given.all():
            return self._read_times(name, texts, zone, dated)
        values = np.full(len(self), np.nan)
        if not given.any():
            return dates.Times(values, bool(dated))
        found = self.where(given)._read_times(name, texts.filter(given), zone, dated)
        values[given] = found.values
        return found._replace(values=values)

    def _read_times(
        self, name: str, texts: pl.Series, zone: Zone | None, dated: bool | None
    ) -> dates.Times:
        heading = plain(self.heading(name))
        with self._locating_errors([self.columns[name]], labels=()):
            if not numerals.is_numeric(texts) or texts.str.contains(r"\d:\d\d").any():
                return dates.parse(texts, zone)
            numbers = numerals.parse(texts.to_frame(), self.separator)[:, 0]
            if dated is False or re.search(_NOT_A_DATE, heading):
                return dates.Times(numbers, False)
            if "date" in heading and dates.are_short_digits(texts):
                cause = f"is ambiguous: {texts[0]!r} may be day or year first; write YYYY-MM-DD"
                raise numerals.CellError(0, cause)
            found = dates.from_digits(texts, numbers, zone)
            if not found and re.search("date|stamp", heading):
                found = dates.from_serial_days(numbers, zone)
            return found or dates.Times(numbers, False)

    def _with_time_of_day(self, name: str, clock: str | None) -> pl.Series:
        """The column's text, joined to the one that has the other half of each time, if any."""

        def is_clock(column: pl.Series) -> bool:
            sample = column.filter(column != "").head(1)
            return bool(len(sample) and sample.str.contains(dates.TIME_OF_DAY).all())

        own = self.series(name)
        if clock in self.columns:
            day, time = own, self.series(clock).str.replace(r"^(\d\d)(\d\d)(\d\d)$", "$1:$2:$3")
        else:
            lacking = _DATE if is_clock(own) else _CLOCK
            completing = (
                place
                for place, heading in enumerate(self.header)
                if plain(heading) in _COMPLETIONS[lacking]
                and place not in {*self.columns.values(), *self.ignored, *self.words}
                and is_clock(self._peek(place)) == (lacking == _CLOCK)
            )
            if (place := next(completing, None)) is None:
                return own
            self.use(place, lacking)
            day, time = (own, self._peek(place)) if lacking == _CLOCK else (self._peek(place), own)
        day = day.str.replace(r"[ T]00:00(?::00(?:\.0+)?)?$", "")
        joined = (day + " " + time).str.strip_chars()
        return day.zip_with(day.str.contains(_NO_DATE + r"|\d:\d"), joined)

    def _place(self, name: str | int) -> int:
        """The position of a column that is about to be read."""
        if not isinstance(name, str):
            return name
        if self.columns[name] < len(self.account.headings):
            self.account.roles.setdefault(self.columns[name], name)
        return self.columns[name]

    def _fits_single(self, place: int) -> bool:
        numbers = self._peek(place).cast(pl.Float64, strict=False)
        extremes: list[Any] = [numbers.min() or 0, numbers.max() or 0]
        return not (np.abs(extremes) > _LARGEST_SINGLE).any()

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
    may_be_empty: bool = False,
    named_by_file: str | None = None,
    is_sensor: Callable[[str], bool] | None = None,
) -> Table:
    """Reads the table under the first row that names all `required` columns.

    Args:
        source: Text, perhaps gzipped, Parquet, or a workbook, all of whose visible sheets with
            that header are read; or a folder or a pattern of such files.
        columns: Those of interest, with their possible headings. Letter case, spacing and a unit
            in brackets do not matter.
        required: Those that must be there.
        most_rows: A longer table is refused.
        most_megabytes: A larger file is refused.
        headless: The header to assume where the file starts with as many numbers, between spaces.
        instead: Other sets of columns that will do in place of the required ones.
        advice: What to do if a required column is missing.
        measured: The roles whose headings may end in a unit without brackets, as `service_min`.
        may_be_empty: Whether a header with no rows will do.
        named_by_file: A role that each of several files or sheets may fill with its own name.
        is_sensor: Tells by its heading whether a column without a role will be read by `readings`
            if it is numeric. A long table then need not hold its text.

    Returns:
        The table.

    Raises:
        InputError: If the file cannot be read, has no such header, or is over a limit.
    """
    wanted = Wanted(columns, required, instead, measured, headless, named_by_file, advice)
    joiner = Joiner(describe(source), most_rows, is_sensor)
    for part in find_parts(source, wanted, most_megabytes, joiner.remarks):
        if joiner.fits(part):
            joiner.add(part)
        elif is_many(source):
            raise InputError(
                f"{part.name}: has other columns than {joiner.parts[0]}; give a pattern that "
                "matches one kind of file"
            )
        else:
            joiner.remarks.append(f"not read, as it has other columns: {part.name}")
    return _make_table(describe(source), joiner, columns, may_be_empty)


def first_rows(source: Source, columns: Columns, measured: Sequence[str] = ()) -> Table | None:
    """The first block of rows under the header with the most of `columns`; None if none has any."""
    file = next(iter(list_files(describe(source)))) if is_many(source) else source
    wanted = Wanted(columns, (), (), measured, (), None, "")
    sheets = open_sheets(file, _MOST_PEEKED_MEGABYTES, headless=())
    headers = [best_header(sheet, wanted) for sheet in sheets]
    _, candidate, found = max(headers, key=lambda one: len(one.columns), default=("", None, {}))
    if candidate is None:
        return None
    body = candidate.body
    candidate = candidate._replace(body=lambda width: itertools.islice(body(width), 1))
    joiner = Joiner(describe(file), MOST_ROWS, None)
    joiner.add(make_part(describe(file), candidate, columns, {})._replace(columns=found))
    return _make_table(describe(file), joiner, columns, may_be_empty=True)


def read_square(
    source: Source, most_rows: int, columns: Columns | None = None, measured: Sequence[str] = ()
) -> Table:
    """Reads a table with the same ids along its top and, as the column `id`, down its side.

    The square's own columns have the role `stop` in the account. Beside them may stand `columns`,
    which with `measured` are as for `read_table`.
    """
    path, columns = describe(source), columns or {}
    sheets = open_sheets(source, _MOST_SQUARE_MEGABYTES, headless=())
    for candidate in (candidate for sheet in sheets for candidate in sheet.candidates()):
        header = [heading.strip() for heading in candidate.header]
        if sum(map(bool, header)) > most_rows + 1 + len(columns):
            raise InputError(f"{path}: more than the limit of {most_rows:,} rows and columns")
        id_column = _find_id_column(candidate, header)
        if id_column is None:
            continue
        if all(re.fullmatch(r"[\d.,]+", heading) for heading in header[: id_column + 1]):
            break  # A number in the corner: this row is of values, and there are no ids.
        joiner = Joiner(path, most_rows, None)
        joiner.add(make_part(path, candidate, {}, {}))
        table = _make_table(path, joiner, columns, may_be_empty=False)
        ids = {*table.text(id_column), table.header[id_column]}
        beside = ["" if heading in ids else heading for heading in table.header]
        found = find_columns(beside, columns, measured)
        for place in range(id_column + 1, len(table.header)):
            if place not in found.values() and place not in table.ignored:
                table.use(place, "stop")
        return dataclasses.replace(table, columns=found | {"id": id_column})
    raise InputError(f"{path}: no square table with the same ids along its top and down its side")


def has_header(source: Source, columns: Columns) -> bool:
    """Whether one of the first rows names all these columns. It is quick on a wide table too."""
    sheets = open_sheets(source, _MOST_SQUARE_MEGABYTES, headless=())
    rows = (row for sheet in sheets for row in itertools.islice(sheet.candidates(), _FIRST_ROWS))
    return any(find_columns(row.header, columns).keys() == columns.keys() for row in rows)


def named(*headings: str) -> dict[str, Sequence[str]]:
    """Columns that have no other headings."""
    return {heading: [heading] for heading in headings}


def _read_flag(text: str) -> int:
    return _FLAGS.get(re.sub(_ZERO_DECIMALS, "", text.casefold()), _NOT_A_FLAG)


def _find_id_column(candidate: cells.Candidate, header: list[str]) -> int | None:
    """The column, if any, whose cells are mostly the headings to its right."""
    filled = [place for place, heading in enumerate(header) if heading and place > 0]
    if len(filled) < 2:
        return None
    first_block = next(iter(candidate.body(len(header))), pl.DataFrame())
    if not first_block.height:
        return None
    # The corner above the ids may be empty, or have a heading of its own.
    for place in (filled[0] - 1, *filled[:_MOST_BEFORE_IDS]):
        side = set(first_block[str(place)].str.strip_chars()) - {"", None}
        top = set(header[place + 1 :]) - {""}
        if 2 * len(side & top) > min(len(side), len(top)):
            return place
    return None


def _make_table(path: str, joiner: Joiner, columns: Columns, may_be_empty: bool) -> Table:
    rows = joiner.rows()
    if not rows.height and not may_be_empty:
        raise InputError(f"{path}: no rows under the header")
    account = open_account(path, joiner.header, columns)
    if len(joiner.parts) > 1:
        account.remarks.append(f"joined {len(joiner.parts):,} files or sheets")
    account.remarks += joiner.remarks
    choices = chosen(joiner.header, columns)
    return Table(
        path=path,
        header=joiner.header,
        columns=joiner.columns,
        cells=rows.drop(cells.LINE, PART),
        lines=rows[cells.LINE].to_numpy(),
        separator=joiner.separator,
        account=account,
        ignored=frozenset(place for place, role in choices.items() if role == IGNORE),
        parts=joiner.parts,
        part=rows[PART].to_numpy(),
        words=joiner.words,
    )
