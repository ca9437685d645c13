"""Cuts text, workbooks and typed columns into rows of cells, under each possible header."""

import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, normalise_text

NumberedRow: TypeAlias = tuple[int, list[str]]
"""A row's number in the file, and its cells."""
_Range: TypeAlias = tuple[tuple[int, int], tuple[int, int]]

LINE = "line"
"""The column of a block that has each row's number in the file."""
EXCESS = "excess"
"""The column of a block that has the text not yet cut into cells, or beyond the last of them."""

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 100
# A table is read in blocks, so that one which is too long is refused before it fills the memory.
_BLOCK_ROWS = 50_000
_PARQUET_ROWS = 500_000  # At a time, as each read unpacks whole groups of rows.
_SNIFFED_CHARACTERS = 2000  # Enough to hold the first line of a table that has no header.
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


class Sheet(NamedTuple):
    """A workbook's sheet by its name; or any other table, whose name is empty."""

    name: str
    candidates: Callable[[], Iterator[Candidate]]


class Text:
    """A file's text in blocks of whole rows. The `first` is kept; the `rest` can be read once."""

    def __init__(self, path: str, blocks: Iterator[str]) -> None:
        self.path = path
        self.rest = _whole_rows(blocks)
        self.first = next(self.rest, "")

    def below(self, start: int, lines_above: int) -> Iterator[tuple[str, int]]:
        """Each block from the character `start` on, with the number of lines above it."""
        for block in itertools.chain([self.first[start:]], self.rest):
            yield block, lines_above
            lines_above += block.count("\n")


def in_text(text: Text, headless: Sequence[str]) -> Iterator[Candidate]:
    """Each early line, under each separator; or `headless`, over as many numbers between spaces."""
    if headless and _starts_with_numbers(text.first, len(headless)):
        yield Candidate("", 0, list(headless), functools.partial(_spaced_body, text))
        return
    lines = list(itertools.islice(_lines(text.first), _MOST_TITLE_ROWS))
    for index, separator in itertools.product(range(len(lines)), _SEPARATORS):
        # A heading in quotation marks may go on over several lines.
        readable = (line[0][: csv.field_size_limit()] for line in lines[index:])
        reader = csv.reader(readable, delimiter=separator, skipinitialspace=True)
        with contextlib.suppress(csv.Error):
            header = next(reader)
            last = index + reader.line_num
            body = functools.partial(_text_body, text, lines[last - 1].end(), last, separator)
            yield Candidate(separator, index + 1, header, body)


def in_workbook(data: bytes, path: PathLike) -> list[Sheet]:
    """The sheets that are not hidden. An error such as `#DIV/0!` is text."""
    import python_calamine as calamine  # Slow to import.

    @contextlib.contextmanager
    def refusing() -> Iterator[None]:
        try:
            yield
        except calamine.CalamineError as error:
            raise InputError(f"{path}: not a workbook that can be read: {error}") from error

    def text(cell: object) -> str:
        """A workbook holds every number as a float, but the id 12 must not become `12.0`."""
        if isinstance(cell, float):
            return str(cell).removesuffix(".0")
        return cell.value if isinstance(cell, calamine.CellError) else normalise_text(str(cell))

    def candidates(name: str) -> Iterator[Candidate]:
        with refusing():
            can_merge = not str(path).lower().endswith(".ods")
            sheet = book.get_sheet_by_name(name, load_merged_cells=can_merge)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            merged = (can_merge and sheet.merged_cell_ranges) or []
        rows = [list(map(text, row)) for row in cells]
        for number, header in enumerate(rows[:_MOST_TITLE_ROWS], start=1):
            yield Candidate(
                "", number, header, functools.partial(_sheet_body, rows, merged, number)
            )

    with refusing():
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    return [
        Sheet(sheet.name, functools.partial(candidates, sheet.name))
        for sheet in book.sheets_metadata
        if sheet.visible == calamine.SheetVisibleEnum.Visible
        and sheet.typ == calamine.SheetTypeEnum.WorkSheet
    ]


def in_parquet(data: bytes, path: PathLike) -> Iterator[Candidate]:
    """Its columns, as if they had been saved as text with their header on line 1."""

    def read(query: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
        try:
            return query(pl.scan_parquet(data)).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path}: not a Parquet table that can be read: {cause}") from error

    def body(width: int) -> Iterator[pl.DataFrame]:
        for start in itertools.count(0, _PARQUET_ROWS):
            rows = read(lambda frame, start=start: frame.slice(start, _PARQUET_ROWS))  # type: ignore[misc]
            if not rows.height:
                return
            for offset in range(0, rows.height, _BLOCK_ROWS):
                block = rows.slice(offset, _BLOCK_ROWS)[:, :width]
                yield _column_block(block.get_columns(), start + offset)

    yield Candidate("", 1, read(lambda frame: frame.head(0)).columns, body)


def in_memory(columns: Any) -> Iterator[Candidate]:
    """Columns by heading, as if they had been saved with their header on line 1."""
    header = list(getattr(columns, "columns", columns))

    def body(width: int) -> Iterator[pl.DataFrame]:
        if len({len(columns[heading]) for heading in header}) > 1:
            raise InputError("the data: its columns differ in length")
        series = [_as_series(columns[heading]) for heading in header[:width]]
        for start in range(0, len(series[0]), _BLOCK_ROWS):
            yield _column_block([one.slice(start, _BLOCK_ROWS) for one in series], start)

    yield Candidate("", 1, list(map(str, header)), body)


def _as_series(column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    array = np.asarray(column)
    # Polars cannot cast objects, or dates in every unit.
    if array.dtype.kind not in "OM":
        return pl.Series(array)
    texts = array.astype(str)
    for row in np.flatnonzero(np.isin(texts, ("None", "nan", "<NA>", "NaT"))):
        if not isinstance(array[row], str):  # A missing value is an empty cell.
            texts[row] = ""
    return pl.Series(texts)


def _column_block(columns: list[pl.Series], rows_above: int) -> pl.DataFrame:
    """Typed columns as text. What has none in Polars, such as a list, is written by Python."""

    def text(column: pl.Series) -> pl.Series:
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:
            return pl.Series([str(cell) for cell in column.to_list()])

    block = pl.DataFrame({str(place): text(column) for place, column in enumerate(columns)})
    return block.with_columns(pl.lit("").alias(EXCESS)).with_row_index(LINE, rows_above + 2)


def _sheet_body(
    rows: list[list[str]], merged: Sequence[_Range], header_line: int, width: int
) -> Iterator[pl.DataFrame]:
    """The rows below the header, with the value of a merged range in each of its cells."""
    body = [list(row) for row in rows[header_line:]]
    for (top, left), (bottom, right) in merged:
        if header_line <= top < len(rows) and left < width:
            for row in body[top - header_line : bottom - header_line + 1]:
                stop = min(right + 1, width)
                row[left:stop] = [rows[top][left]] * (stop - left)
    return _row_blocks(enumerate(body, start=header_line + 1), width)


def _whole_rows(blocks: Iterator[str]) -> Iterator[str]:
    """With Unix line ends, and joined where a block ends inside quotation marks."""
    pending, marks = [], 0
    for block in blocks:
        # Looking for one character is many times faster than replacing or counting it.
        pending.append(block.replace("\r\n", "\n").replace("\r", "\n") if "\r" in block else block)
        marks += block.count('"') if '"' in block else 0
        if marks % 2 == 0:
            yield "".join(pending)
            pending = []
    if pending:
        yield "".join(pending)


def _starts_with_numbers(text: str, count: int) -> bool:
    """Whether the first line has `count` words and begins with a digit."""
    words = text[:_SNIFFED_CHARACTERS].lstrip().partition("\n")[0].split()
    return len(words) == count and words[0][0].isdecimal()


def _lines(text: str) -> Iterator[re.Match[str]]:
    """Finds lines one at a time, without copying the text."""
    return re.finditer(r"[^\n]*\n|[^\n]+", text)


def _text_body(
    text: Text, start: int, lines_above: int, separator: str, width: int
) -> Iterator[pl.DataFrame]:
    for block, above in text.below(start, lines_above):
        if '"' in block:
            yield from _row_blocks(_quoted_rows(block, above, separator, text.path), width)
        else:
            # A line is then a row and a separator ends a cell, which Polars cuts fast.
            yield _split_lines(_numbered_lines(block, above), separator, width)


def _spaced_body(text: Text, width: int) -> Iterator[pl.DataFrame]:
    for block, above in text.below(0, 0):
        lines = _numbered_lines(block, above).with_columns(pl.col(EXCESS).str.strip_chars())
        # Looking for wide gaps is far cheaper than replacing every gap.
        if lines[EXCESS].str.contains_any(["  ", "\t"]).any():
            lines = lines.with_columns(pl.col(EXCESS).str.replace_all(r"\s+", " "))
        yield _split_lines(lines, " ", width)


def _numbered_lines(block: str, lines_above: int) -> pl.DataFrame:
    """Whole lines in the column `EXCESS`."""
    lines = pl.Series(EXCESS, [block]).str.split("\n").explode()
    return lines.to_frame().with_row_index(LINE, offset=lines_above + 1)


def _split_lines(lines: pl.DataFrame, separator: str, width: int) -> pl.DataFrame:
    """Cuts `width` cells off each line. Separators alone do not count as an excess."""
    line = pl.col(EXCESS)
    cells = line.str.splitn(separator, width + 1).struct.rename_fields(_cell_columns(width))
    block = lines.with_columns(cells).unnest(EXCESS)
    return block.with_columns(pl.col(EXCESS).str.replace_all(separator, "", literal=True))


def _quoted_rows(block: str, lines_above: int, separator: str, path: str) -> Iterator[NumberedRow]:
    """Rows whose cells may hold separators and line ends, each numbered by its first line."""
    lines = (line[0] for line in _lines(block))
    # After an open quotation mark the reader takes all for one cell, which then has the end mark.
    marked_lines = itertools.chain(lines, [_END_MARK])
    reader = csv.reader(marked_lines, delimiter=separator, skipinitialspace=True)
    number = lines_above + 1
    try:
        for cells in reader:
            if cells == [_END_MARK]:
                continue
            if cells and cells[-1].endswith(_END_MARK):
                raise csv.Error("a quotation mark is never closed")
            yield number, cells
            number = lines_above + reader.line_num + 1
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
