"""Gathers the rows under one or more headers into one table, a block at a time."""

import collections
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets import numerals
from maintlog.io.spreadsheets.cells import EXCESS, LINE, Candidate
from maintlog.io.spreadsheets.columns import plain, split_unit

PART = "part"
"""The column that has the index of each row's file or sheet."""

_TOTALS = ("total", "totals", "grandtotal", "sum")
# Sensors' text becomes numbers whenever this many cells have gathered, at a third of the memory.
_MOST_TEXT_CELLS = 3_000_000
_UNCUSTOMARY_SEPARATOR = ";"  # Under which neither decimal mark is taken for granted.


class Part(NamedTuple):
    """One file or sheet, whose header has been found.

    Attributes:
        name: What to call it in a message.
        candidate: Its header and its body.
        header: The headings, up to the last that is not empty.
        columns: The position of each role.
        constants: For a role without a column, a heading and the value that all rows take.
    """

    name: str
    candidate: Candidate
    header: list[str]
    columns: dict[str, int]
    constants: dict[str, tuple[str, str]]


class _Key(NamedTuple):
    """What makes a column the same in two parts: its role or its heading, its unit, its rank."""

    name: str
    unit: str
    occurrence: int


class Joiner:
    """The table so far.

    Attributes:
        header: The headings of all parts.
        columns: The position of each role among them.
        parts: The names of those that have been added.
        separator: Theirs.
        words: The status words in each column that has become numbers, by its position.
        remarks: What the user should know.
    """

    def __init__(self, origin: str, most_rows: int, is_sensor: Callable[[str], bool] | None):
        self.header: list[str] = []
        self.columns: dict[str, int] = {}
        self.parts: list[str] = []
        self.separator = ""
        self.words: dict[int, collections.Counter[str]] = {}
        self.remarks: list[str] = []
        self._origin, self._most_rows, self._is_sensor = origin, most_rows, is_sensor
        self._places: dict[_Key, int] = {}
        self._packed: list[pl.DataFrame] = []
        self._text: list[pl.DataFrame] = []
        self._row_count = 0

    def fits(self, part: Part) -> bool:
        """Whether it is more of the same table: half of the columns without a role are shared."""
        ours = {key.name for key, place in self._places.items() if self._is_other(place)}
        theirs = {plain(one) for place, one in enumerate(part.header) if one}
        theirs -= {plain(part.header[place]) for place in part.columns.values()}
        ours.discard("")
        return not self.parts or 2 * len(ours & theirs) >= len(ours | theirs)

    def add(self, part: Part) -> None:
        """Reads its rows."""
        places = self._place(part)
        if self.parts and self.separator != part.candidate.separator:
            self.separator = _UNCUSTOMARY_SEPARATOR
        elif not self.parts:
            self.separator = part.candidate.separator
        self.parts.append(part.name)
        width = len(part.header)
        own_cells = pl.exclude(LINE)
        renamed = [pl.col(str(own)).alias(str(place)) for own, place in enumerate(places[:width])]
        constants = [
            pl.lit(value).alias(str(place))
            for place, (_, value) in zip(places[width:], part.constants.values(), strict=True)
        ]
        index = pl.lit(len(self.parts) - 1, pl.UInt32).alias(PART)
        last_row = None
        for block in _ahead(part.candidate.body(width)):
            block = block.with_columns(own_cells.str.strip_chars().fill_null(""))
            if len(long_lines := block[LINE].filter(block[EXCESS] != "")):
                raise InputError(
                    f"{part.name}: line {long_lines[0]}: more cells than the header's {width}"
                )
            block = block.drop(EXCESS).filter(pl.any_horizontal(own_cells != ""))
            if block.height:
                last_row = block.row(-1)
                self._append(
                    block.select(pl.col(LINE).cast(pl.UInt32), index, *renamed, *constants)
                )
        if last_row:
            _refuse_totals(part.name, *last_row)

    def rows(self) -> pl.DataFrame:
        """`LINE`, `PART`, and a column for each heading."""
        names = [str(place) for place in range(len(self.header))]
        if not self._row_count:
            schema = {LINE: pl.UInt32, PART: pl.UInt32} | dict.fromkeys(names, pl.String)
            return pl.DataFrame(schema=schema)
        blocks = [self._pack(block) for block in [*self._packed, self._joined(self._text)]]
        self._packed, self._text = [], []
        return pl.concat([block.select(LINE, PART, *names) for block in blocks], rechunk=False)

    def _is_other(self, place: int) -> bool:
        return place not in self.columns.values()

    def _place(self, part: Part) -> list[int]:
        """The position in the table of each of the part's columns, and then of its constants."""
        headings = [*part.header, *(heading for heading, _ in part.constants.values())]
        roles = {place: role for role, place in part.columns.items()}
        roles |= dict(enumerate(part.constants, len(part.header)))
        seen: collections.Counter[tuple[str, str]] = collections.Counter()
        keys = []
        for place, heading in enumerate(headings):
            name = f"={roles[place]}" if place in roles else plain(heading)
            unit = split_unit(heading)[1].casefold()
            keys.append(_Key(name, unit, seen[name, unit]))
            seen[name, unit] += 1

        absent = {key.name: place for key, place in self._places.items() if key not in keys}
        added = [place for place, key in enumerate(keys) if key not in self._places]
        for place in added:
            if keys[place].name in absent:
                earlier = self.header[absent[keys[place].name]]
                raise InputError(
                    f"{part.name}: has {headings[place]!r} where {self.parts[0]} has {earlier!r}; "
                    "give them one unit and one heading"
                )
        unshared = [self.header[place] for place in absent.values()]
        unshared += [headings[place] for place in added]
        if self.parts and any(unshared):
            self.remarks.append(f"not in every file or sheet: {listing(unshared)}")
        for place in added:
            self._places[keys[place]] = len(self.header)
            self.header.append(headings[place])
        self.columns |= {role: self._places[keys[place]] for place, role in roles.items()}
        return [self._places[key] for key in keys]

    def _append(self, block: pl.DataFrame) -> None:
        self._row_count += block.height
        if self._row_count > self._most_rows:
            raise InputError(f"{self._origin}: more than the limit of {self._most_rows:,} rows")
        text_cells = sum(one.height for one in self._text) * len(self.header)
        if self._is_sensor and text_cells > _MOST_TEXT_CELLS:
            # The latest block stays behind, so that no few rows must settle a decimal mark alone.
            text, self._text = self._joined(self._text[:-1] or self._text), self._text[1:][-1:]
            for place, heading in enumerate(self.header):
                if self._is_other(place) and place not in self.words and self._is_sensor(heading):
                    column = text[str(place)]
                    if numerals.is_numeric(column) and column.str.contains(r"\d").any():
                        self.words[place] = collections.Counter()
            self._packed.append(self._pack(text))
        self._text.append(block)

    def _joined(self, blocks: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(blocks, how="diagonal").with_columns(pl.col(pl.String).fill_null(""))

    def _pack(self, block: pl.DataFrame) -> pl.DataFrame:
        """With every column of the table, and numbers for the text of those in `words`."""
        types = block.schema
        absent = [str(place) for place in range(len(self.header)) if str(place) not in types]
        block = block.with_columns(pl.lit("").alias(name) for name in absent)
        places = [place for place in self.words if types.get(str(place)) != pl.Float64]
        if not places:
            return block
        text = block.select(map(str, places))
        try:
            values = numerals.parse(text, self.separator, np.nan, words=True)
        except numerals.CellError as error:
            row, column = divmod(error.index, len(places))
            where = f"{self.parts[block[PART][row]]}: line {block[LINE][row]}"
            raise InputError(f"{where}: {self.header[places[column]]} {error}") from None
        for place, column in zip(places, values.T, strict=True):
            self.words[place] += numerals.count_words(text[str(place)], column)
        return block.with_columns(pl.DataFrame(values, schema=text.columns, orient="row"))


def _ahead(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Cuts each block in a thread, while the one before is turned into numbers."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def _refuse_totals(name: str, line: int, *last_cells: str) -> None:
    """A last row of totals would otherwise be read as one more asset or stop."""
    label = next(cell for cell in last_cells if cell)
    if plain(label) in _TOTALS:
        raise InputError(f"{name}: line {line}: {label!r} looks like a row of totals; remove it")
