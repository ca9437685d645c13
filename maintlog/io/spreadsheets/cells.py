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
from maintlog.io.files import PathLike, even

Line: TypeAlias = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

LINE, EXCESS = "line", "excess"

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 100
_BLOCK_ROWS = 50_000


class Candidate(NamedTuple):
    """A row that may be the header. `separator` is empty in a workbook.

    `body(width)` gives the rows below it, in blocks with the columns `LINE`, `"0"` to
    `str(width - 1)`, and `EXCESS`, which has any cells beyond those.
    """

    separator: str
    line: int
    header: list[str]
    body: Callable[[int], Iterator[pl.DataFrame]]


def in_text(text: str, path: PathLike) -> Iterator[Candidate]:
    """Each early line, under each separator."""
    text = _unix(text)
    for number, line in enumerate(itertools.islice(_lines(text, 0), _MOST_TITLE_ROWS), 1):
        for separator in _SEPARATORS:
            head = line[0][: csv.field_size_limit()]
            cells = next(csv.reader([head], delimiter=separator, skipinitialspace=True))
            body = functools.partial(_text_body, text, line.end(), number, separator, path)
            yield Candidate(separator, number, cells, body)


def in_plain_text(text: str, header: list[str]) -> Candidate:
    """Numbers with spaces between them and no header of their own."""

    def body(width: int) -> Iterator[pl.DataFrame]:
        for lines in _blocks(_unix(text), 0, 0):
            lines = lines.with_columns(pl.col(EXCESS).str.strip_chars())
            if lines[EXCESS].str.contains_any(["  ", "\t"]).any():
                lines = lines.with_columns(pl.col(EXCESS).str.replace_all(r"\s+", " "))
            yield _split(lines, " ", width)

    return Candidate("", 0, header, body)


def in_workbook(data: bytes, path: PathLike) -> Iterator[Candidate]:
    """Each early row of each sheet."""
    import python_calamine

    def text(cell: object) -> str:
        return str(cell).removesuffix(".0") if isinstance(cell, float) else even(str(cell))

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            cells = sheet.to_python(skip_empty_area=False)
            rows = [(number, [text(cell) for cell in row]) for number, row in enumerate(cells, 1)]
            for number, head in rows[:_MOST_TITLE_ROWS]:
                below = itertools.islice(rows, number, None)
                yield Candidate("", number, head, functools.partial(_gather, below))
    except python_calamine.CalamineError as error:
        raise InputError(f"{path}: not a workbook that can be read: {error}") from error


def in_memory(columns: Any) -> Candidate:
    """Columns by heading, as if they had been saved with their header on line 1."""
    header = list(getattr(columns, "columns", columns))

    def text(column: Any) -> pl.Series:
        array = np.asarray(column)
        return pl.Series(array.astype(str) if array.dtype.kind in "OM" else array).cast(pl.String)

    def body(width: int) -> Iterator[pl.DataFrame]:
        if len({len(columns[heading]) for heading in header}) > 1:
            raise InputError("the data: its columns differ in length")
        cells = pl.DataFrame({str(place): text(columns[header[place]]) for place in range(width)})
        yield cells.with_columns(pl.lit("").alias(EXCESS)).with_row_index(LINE, 2)

    return Candidate("", 1, list(map(str, header)), body)


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _lines(text: str, position: int) -> Iterator[re.Match[str]]:
    return re.compile(r"[^\n]*\n|[^\n]+").finditer(text, position)


def _text_body(
    text: str, position: int, above: int, separator: str, path: PathLike, width: int
) -> Iterator[pl.DataFrame]:
    if text.find('"', position) < 0:  # Then a line is a row, and a separator ends a cell.
        return (_split(lines, separator, width) for lines in _blocks(text, position, above))
    return _gather(_quoted_rows(text, position, above, separator, path), width)


def _blocks(text: str, position: int, above: int) -> Iterator[pl.DataFrame]:
    """Whole lines in the column `EXCESS`, some megabytes at a time."""
    while position < len(text):
        end = text.find("\n", position + 8_000_000) % (len(text) + 1)
        lines = pl.DataFrame({EXCESS: text[position:end].split("\n")})
        yield lines.with_row_index(LINE, above + 1)
        position, above = end + 1, above + lines.height


def _split(lines: pl.DataFrame, separator: str, width: int) -> pl.DataFrame:
    names = [*map(str, range(width)), EXCESS]
    cells = pl.col(EXCESS).str.splitn(separator, width + 1).struct.rename_fields(names)
    return (
        lines.with_columns(cells)
        .unnest(EXCESS)
        .with_columns(pl.col(EXCESS).str.replace_all(separator, "", literal=True))
    )


def _quoted_rows(
    text: str, position: int, above: int, separator: str, path: PathLike
) -> Iterator[Line]:
    # After an open quotation mark the reader takes all for one cell, this end mark included.
    lines = itertools.chain((line[0] for line in _lines(text, position)), ["\0"])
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


def _gather(rows: Iterable[Line], width: int) -> Iterator[pl.DataFrame]:
    names, rows = [*map(str, range(width)), EXCESS], iter(rows)
    while block := list(itertools.islice(rows, _BLOCK_ROWS)):
        even = (
            [*cells[:width], *[""] * (width - len(cells)), "".join(cells[width:])]
            for _, cells in block
        )
        columns = dict(zip(names, zip(*even, strict=True), strict=True))
        yield pl.DataFrame({LINE: [number for number, _ in block], **columns})
