"""Writes results as tables. Users' text stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, replacing, write_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SIGNED_NUMBER = r"[+-][\d.,]*"
_MOST_SHEET_ROWS = 1_048_576
_BYTE_ORDER_MARK = "\ufeff"


def write_table(path: PathLike, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Writes XLSX or TSV if the suffix says so, and else CSV."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        _write_workbook(path, [header, *rows])
    else:
        _write_delimited(path, [header, *rows], "\t" if suffix == ".tsv" else ",")


def _write_workbook(path: PathLike, rows: Sequence[Sequence[Any]]) -> None:
    import xlsxwriter  # Slow to import.

    if len(rows) > _MOST_SHEET_ROWS:
        raise InputError(
            f"{path}: {len(rows):,} rows are more than a sheet's {_MOST_SHEET_ROWS:,}; write a .csv"
        )
    content = io.BytesIO()
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    with xlsxwriter.Workbook(content, options) as book:
        sheet = book.add_worksheet()
        # `write_row` alone would still take `{=...}` for a formula.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for number, row in enumerate(rows):
            if sheet.write_row(number, 0, row):  # It would cut the text, or drop the other cells.
                raise InputError(
                    f"{path}: row {number + 1:,} has more than 32,767 characters in a cell, or "
                    "more than 16,384 cells, which a sheet cannot hold; write a .csv"
                )
    with replacing(path) as draft:
        draft.write_bytes(content.getvalue())


def _write_delimited(path: PathLike, rows: Sequence[Sequence[Any]], separator: str) -> None:
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator)
    writer.writerows(map(_escape_formula, row) for row in rows)
    text = buffer.getvalue()
    # Without a byte-order mark Excel takes UTF-8 for the local code page.
    write_text(path, text if text.isascii() else _BYTE_ORDER_MARK + text)


def _escape_formula(cell: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = (
        isinstance(cell, str)
        and cell.startswith(_FORMULA_STARTS)
        and not re.fullmatch(_SIGNED_NUMBER, cell)
    )
    return f"'{cell}" if is_formula else cell
