"""Writes results as tables. Users' text stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from maintlog.io.files import PathLike, replacing, write_text


def write_table(path: PathLike, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Writes CSV, TSV or XLSX, by the suffix."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        import xlsxwriter

        options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
        with xlsxwriter.Workbook(content := io.BytesIO(), options) as book:
            sheet = book.add_worksheet()
            # `write_row` alone would still take `{=...}` for a formula.
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            for number, row in enumerate([header, *rows]):
                sheet.write_row(number, 0, row)
        with replacing(path) as draft:
            draft.write_bytes(content.getvalue())
    else:
        writer = csv.writer(buffer := io.StringIO(), delimiter="\t" if suffix == ".tsv" else ",")
        writer.writerows([_inert(cell) for cell in row] for row in [header, *rows])
        text = buffer.getvalue()
        # Without a byte-order mark Excel takes UTF-8 for the local code page.
        write_text(path, text if text.isascii() else f"\ufeff{text}")


def _inert(cell: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    runs = (
        isinstance(cell, str)
        and cell.startswith(tuple("=+-@\t\r"))
        and not re.fullmatch(r"[+-][\d.,]*", cell)
    )
    return f"'{cell}" if runs else cell
