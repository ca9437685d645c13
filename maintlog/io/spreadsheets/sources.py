"""Where a table comes from: a file of any format, a folder, a pattern, or memory."""

import functools
import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, read_bytes, text_blocks
from maintlog.io.spreadsheets import cells

Source: TypeAlias = PathLike | Mapping[str, Any]
"""A file, a folder or pattern of them, or columns by heading: a dict or a data frame."""

MOST_ROWS = 20_000_000

_MOST_WORKBOOK_MEGABYTES = 200  # A workbook is compressed, and is unpacked whole.
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_IN_A_FOLDER = (".csv", ".tsv", ".txt", ".gz", *_WORKBOOKS, *_PARQUET)
_HIDDEN = (".", "~$", "_")  # Also Excel's lock files, and Spark's markers.


def describe(source: Source) -> str:
    """What to call a source in a message."""
    return str(source) if isinstance(source, str | os.PathLike) else "the data"


def is_many(source: Source) -> bool:
    """Whether it is a folder or a pattern. A file that exists is no pattern, whatever its name."""
    if not isinstance(source, str | os.PathLike):
        return False
    return os.path.isdir(source) or (not os.path.exists(source) and glob.has_magic(str(source)))


def list_files(source: PathLike) -> dict[str, str]:
    """The tables in a folder or under a pattern, each with the name that tells it from the rest."""
    if os.path.isdir(source):
        inside = glob.glob(os.path.join(glob.escape(str(source)), "**"), recursive=True)
        found = [name for name in inside if name.lower().endswith(_IN_A_FOLDER)]
    else:
        folder, pattern = os.path.split(source)
        literal = glob.escape(folder) if os.path.isdir(folder) else folder
        found = glob.glob(os.path.join(literal, pattern), recursive=True)
    paths = [Path(name) for name in sorted(found)]
    paths = [path for path in paths if path.is_file() and not path.name.startswith(_HIDDEN)]
    if not paths:
        raise InputError(f"{source}: no such file, and no table is in or matches it")
    names = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if len(set(names)) < len(names):
        # As in `WT01/2025.csv`, or a Parquet store's `asset=WT01/part-0.parquet`.
        names = [path.parent.name.rpartition("=")[2] for path in paths]
    return dict(zip(map(str, paths), names, strict=True))


def open_sheets(source: Source, most_megabytes: int, headless: Sequence[str]) -> list[cells.Sheet]:
    """A workbook's visible sheets; or the one of any other file."""
    if not isinstance(source, str | os.PathLike):
        return [cells.Sheet("", functools.partial(cells.in_memory, source))]
    suffix = Path(source).suffix.lower()
    if suffix in _WORKBOOKS:
        data = read_bytes(source, min(most_megabytes, _MOST_WORKBOOK_MEGABYTES))
        return cells.in_workbook(data, source)
    if suffix in _PARQUET:
        data = read_bytes(source, most_megabytes)
        return [cells.Sheet("", functools.partial(cells.in_parquet, data, source))]
    blocks = text_blocks(source, most_megabytes, MOST_ROWS)
    text = cells.Text(str(source), blocks)
    return [cells.Sheet("", functools.partial(cells.in_text, text, headless))]
