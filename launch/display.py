"""What a command shows: results on standard output, progress on standard error.

A command has one `result`, which is its JSON, and `rows`, which are its table. Each of the
`tables` that some functions take is a list of the columns to print together.
"""

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

Rows: TypeAlias = Sequence[dict[str, Any]]

_SECONDS_BETWEEN_LINES = 10
_REFRESHES_PER_SECOND = 2  # Work reports about as often, and drawing takes time from it.
_SHOWN_METRICS = ("loss", "reward")
_MOST_PRINTED_ROWS = 2000
# Numbers between these sizes are printed with three decimals.
_SMALL_NUMBER = 0.01
_LARGE_NUMBER = 1e4


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float, dict[str, float]], None]]:
    """Yields an `on_progress` that draws a bar on a terminal, and elsewhere logs now and then."""
    from rich import progress as bars  # Slow to import.
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False)
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=_REFRESHES_PER_SECOND,
    )
    task = bar.add_task(label, total=None, note="compiling")
    logged_at = time.monotonic()

    def update(done: float, metrics: dict[str, float]) -> None:
        nonlocal logged_at
        figures = [f"{name} {metrics[name]:.4g}" for name in _SHOWN_METRICS if name in metrics]
        note = "  ".join(figures)
        bar.update(task, total=1, completed=done, note=note)
        if not console.is_terminal and time.monotonic() - logged_at >= _SECONDS_BETWEEN_LINES:
            console.print(f"{label}: {done:.0%}  {note}".rstrip(), soft_wrap=True)
            logged_at = time.monotonic()

    with bar if console.is_terminal else contextlib.nullcontext():
        yield update


def report(
    args: argparse.Namespace,
    key: str,
    rows: Rows,
    *tables: Sequence[str],
    summary: dict[str, Any] | None = None,
) -> None:
    """Writes and shows a result that is `rows` under `key`, with the figures of any `summary`."""
    result = {key: rows, **(summary or {})}
    write(args, result, rows)
    show(args, result, rows, *tables)
    if summary and not args.json:
        print(f"\n{cell(summary)}")


def write(args: argparse.Namespace, result: dict[str, Any], rows: Rows) -> None:
    """Writes `--out`, if it is given: `result` as JSON, or `rows` as a table."""
    if not args.out:
        return
    # These are imported late, so that `--help` loads nothing heavy.
    from maintlog.io.files import write_text
    from maintlog.io.spreadsheets.output import write_table

    if Path(args.out).suffix.lower() == ".json":
        write_text(args.out, json.dumps(_with_tables(result), indent=1) + "\n")
    else:
        write_table(args.out, list(rows[0]), [_spreadsheet_row(row) for row in rows])


def notes(lines: Sequence[str]) -> None:
    """Prints remarks on standard error, where they stay out of the result."""
    for line in lines:
        print(f"note: {line}", file=sys.stderr)


def show(
    args: argparse.Namespace, result: dict[str, Any], rows: Rows = (), *tables: Sequence[str]
) -> None:
    """Prints `result` as JSON, or else `rows`, which by default are `result` itself."""
    if args.json:
        print(json.dumps(_with_tables(result)))
        return
    rows = rows or [result]
    tables = tables or (list(rows[0]),)
    print("\n\n".join(_aligned_table(rows, columns) for columns in tables))


def show_many(
    args: argparse.Namespace, result: dict[str, Any], rows: Rows, columns: Sequence[str]
) -> None:
    """Like `show`, but a long table that has been written to `--out` is not printed as well."""
    if args.out and not args.json and len(rows) > _MOST_PRINTED_ROWS:
        print(f"{len(rows):,} rows are in {args.out}.")
    else:
        show(args, result, rows, columns)


def cell(value: Any) -> str:
    """A value as it is printed."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return _format_float(value)
    if isinstance(value, dict):
        return ", ".join(f"{name} {cell(part)}" for name, part in value.items())
    if isinstance(value, list):
        return " ".join(f"{part:.3f}" if isinstance(part, float) else str(part) for part in value)
    return str(value)


def _with_tables(result: dict[str, Any]) -> dict[str, Any]:
    """With the account of the tables that were read, in `notes` and as data."""
    from maintlog.io.spreadsheets.columns import current

    reading = current()
    notes = [*result.get("notes", ()), *(reading.notes if reading else ())]
    result = result | {"notes": list(dict.fromkeys(notes))}
    if reading and reading.tables:
        result["tables"] = [table.as_dict() for table in reading.tables]
    return result


def _format_float(value: float) -> str:
    if abs(value) >= _LARGE_NUMBER:
        return f"{value:,.0f}"
    if abs(value) >= _SMALL_NUMBER:
        return f"{value:,.3f}"
    return f"{value:.2g}"


def _spreadsheet_row(row: dict[str, Any]) -> list[Any]:
    """Numbers keep all their digits, and only what cannot fit in one cell becomes text."""
    return [cell(value) if isinstance(value, dict | list) else value for value in row.values()]


def _aligned_table(rows: Rows, names: Sequence[str]) -> str:
    """Text that is never cut to the terminal's width. Empty columns are left out."""
    columns = []
    for name in names:
        values = [row[name] for row in rows]
        first_value = next((value for value in values if value is not None), None)
        if first_value is None:
            continue
        texts = [name.replace("_", " "), *map(cell, values)]
        width = max(map(len, texts))
        align = str.ljust if isinstance(first_value, str | list | dict) else str.rjust
        columns.append([align(text, width) for text in texts])
    lines = ["  ".join(texts).rstrip() for texts in zip(*columns, strict=True)]
    return "\n".join(lines)
