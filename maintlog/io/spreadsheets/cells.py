"""Cuts text and workbooks into rows of cells, with each early row as a possible header."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, normalise_text

NumberedRow: TypeAlias = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

LINE = "line"
"""The column of a block that has each row's number in the file."""
EXCESS = "excess"
"""The column of a block that has the text not yet cut into cells, or beyond the last of them."""

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 100
# A table is read in blocks, so that one which is too long is refused before it fills the memory.
_BLOCK_ROWS = 50_000
_BLOCK_CHARACTERS = 8_000_000
_END_MARK = "\0"


class Candidate(NamedTuple):
    """A row that may be the header.

    Attributes:
        separator: Between its cells; empty in a workbook.
        line: Its number in the file.
        header: Its cells.
        body: Given a width, yields the rows below it in blocks, whose columns are `LINE`, `"0"` to
            `str(width - 1)`, and `EXCESS`.
    """

    separator: str
    line: int
    header: list[str]
    body: Callable[[int], Iterator[pl.DataFrame]]


class _Remainder(NamedTuple):
    """The part of `text` from the character `start` on, which has `lines_above` it."""

    text: str
    start: int
    lines_above: int


def in_text(text: str, path: PathLike) -> Iterator[Candidate]:
    """Each early line, under each separator."""
    text = _with_unix_line_ends(text)
    early_lines = itertools.islice(_lines(text, 0), _MOST_TITLE_ROWS)
    for number, line in enumerate(early_lines, start=1):
        readable_part = line[0][: csv.field_size_limit()]
        below = _Remainder(text, line.end(), number)
        for separator in _SEPARATORS:
            header = next(csv.reader([readable_part], delimiter=separator, skipinitialspace=True))
            body = functools.partial(_text_body, below, separator, path)
            yield Candidate(separator, number, header, body)


def in_plain_text(text: str, header: list[str]) -> Candidate:
    """Numbers with spaces between them and no header of their own."""

    def body(width: int) -> Iterator[pl.DataFrame]:
        for lines in _line_blocks(_Remainder(_with_unix_line_ends(text), 0, 0)):
            lines = lines.with_columns(pl.col(EXCESS).str.strip_chars())
            # Looking for wide gaps is far cheaper than replacing every gap.
            if lines[EXCESS].str.contains_any(["  ", "\t"]).any():
                lines = lines.with_columns(pl.col(EXCESS).str.replace_all(r"\s+", " "))
            yield _split_lines(lines, " ", width)

    return Candidate("", 0, header, body)


def in_workbook(data: bytes, path: PathLike) -> Iterator[Candidate]:
    """Each early row of each sheet."""
    import python_calamine  # Slow to import.

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            texts = (list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False))
            rows = list(enumerate(texts, start=1))
            for number, header in rows[:_MOST_TITLE_ROWS]:
                below = itertools.islice(rows, number, None)
                yield Candidate("", number, header, functools.partial(_row_blocks, below))
    except python_calamine.CalamineError as error:
        raise InputError(f"{path}: not a workbook that can be read: {error}") from error


def in_memory(columns: Any) -> Candidate:
    """Columns by heading, as if they had been saved with their header on line 1."""
    header = list(getattr(columns, "columns", columns))

    def body(width: int) -> Iterator[pl.DataFrame]:
        if len({len(columns[heading]) for heading in header}) > 1:
            raise InputError("the data: its columns differ in length")
        texts = {str(place): _column_text(columns[header[place]]) for place in range(width)}
        block = pl.DataFrame(texts).with_columns(pl.lit("").alias(EXCESS))
        yield block.with_row_index(LINE, offset=2)

    return Candidate("", 1, list(map(str, header)), body)


def _cell_text(cell: object) -> str:
    """A workbook holds every number as a float, but the id 12 must not become `12.0`."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else normalise_text(str(cell))


def _column_text(column: Any) -> pl.Series:
    array = np.asarray(column)
    if array.dtype.kind in "OM":  # Polars cannot cast objects, or dates in every unit.
        array = array.astype(str)
    return pl.Series(array).cast(pl.String)


def _with_unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _lines(text: str, start: int) -> Iterator[re.Match[str]]:
    """Finds lines one at a time, without copying the text."""
    return re.compile(r"[^\n]*\n|[^\n]+").finditer(text, start)


def _text_body(
    below: _Remainder, separator: str, path: PathLike, width: int
) -> Iterator[pl.DataFrame]:
    if below.text.find('"', below.start) >= 0:
        return _row_blocks(_quoted_rows(below, separator, path), width)
    # Without quotation marks a line is a row and a separator ends a cell, which Polars cuts fast.
    return (_split_lines(lines, separator, width) for lines in _line_blocks(below))


def _line_blocks(remainder: _Remainder) -> Iterator[pl.DataFrame]:
    """Whole lines in the column `EXCESS`, some megabytes at a time."""
    text, start, lines_above = remainder
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS)
        if end < 0:
            end = len(text)
        lines = pl.DataFrame({EXCESS: text[start:end].split("\n")})
        yield lines.with_row_index(LINE, offset=lines_above + 1)
        start = end + 1
        lines_above += lines.height


def _split_lines(lines: pl.DataFrame, separator: str, width: int) -> pl.DataFrame:
    """Cuts `width` cells off each line. Separators alone do not count as an excess."""
    line = pl.col(EXCESS)
    cells = line.str.splitn(separator, width + 1).struct.rename_fields(_cell_columns(width))
    block = lines.with_columns(cells).unnest(EXCESS)
    return block.with_columns(pl.col(EXCESS).str.replace_all(separator, "", literal=True))


def _quoted_rows(below: _Remainder, separator: str, path: PathLike) -> Iterator[NumberedRow]:
    """Rows whose cells may hold separators and line ends, each numbered by its first line."""
    lines = (line[0] for line in _lines(below.text, below.start))
    # After an open quotation mark the reader takes all for one cell, which then has the end mark.
    marked_lines = itertools.chain(lines, [_END_MARK])
    reader = csv.reader(marked_lines, delimiter=separator, skipinitialspace=True)
    number = below.lines_above + 1
    try:
        for cells in reader:
            if cells == [_END_MARK]:
                continue
            if cells and cells[-1].endswith(_END_MARK):
                raise csv.Error("a quotation mark is never closed")
            yield number, cells
            number = below.lines_above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: line {number}: {error}") from error


def _row_blocks(rows: Iterable[NumberedRow], width: int) -> Iterator[pl.DataFrame]:
    """Gathers rows of any length into blocks of `width` cells and the excess."""

    def fit_to_width(cells: list[str]) -> list[str]:
        padding = [""] * (width - len(cells))
        return [*cells[:width], *padding, "".join(cells[width:])]

    rows = iter(rows)
    while block := list(itertools.islice(rows, _BLOCK_ROWS)):
        numbers = [number for number, _ in block]
        columns = zip(*(fit_to_width(cells) for _, cells in block), strict=True)
        yield pl.DataFrame({LINE: numbers, **dict(zip(_cell_columns(width), columns, strict=True))})


def _cell_columns(width: int) -> list[str]:
    return [*map(str, range(width)), EXCESS]
