"""What a command shows: results on standard output, progress on standard error."""

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

_LOG_SECONDS = 10
_MOST_PRINTED = 2000


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float, dict[str, float]], None]]:
    """A bar on a terminal; anywhere else, a line every ten seconds."""
    from rich import progress as bars
    from rich.console import Console

    console, logged = Console(stderr=True, markup=False, highlight=False), time.monotonic()
    text = [
        bars.TextColumn(f"{{task.{field}}}", markup=False)
        for field in ("description", "fields[note]")
    ]
    columns = (
        text[0],
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        text[1],
    )
    bar = bars.Progress(*columns, console=console, transient=True, refresh_per_second=2)
    task = bar.add_task(label, total=None, note="compiling")

    def update(done: float, metrics: dict[str, float]) -> None:
        nonlocal logged
        note = "  ".join(
            f"{name} {metrics[name]:.4g}" for name in ("loss", "reward") if name in metrics
        )
        bar.update(task, total=1, completed=done, note=note)
        if not console.is_terminal and time.monotonic() - logged >= _LOG_SECONDS:
            console.print(f"{label}: {done:.0%}  {note}".rstrip(), soft_wrap=True)
            logged = time.monotonic()

    with bar if console.is_terminal else contextlib.nullcontext():
        yield update


def report(
    args: argparse.Namespace,
    key: str,
    rows: Sequence[dict[str, Any]],
    *tables: Sequence[str],
    summary: dict[str, Any] | None = None,
) -> None:
    """Writes `rows` to `--out`; prints them as JSON under `key`, or as `tables` of some columns."""
    result = {key: rows, **(summary or {})}
    write(args, result, rows)
    show(args, result, rows, *tables)
    if summary and not args.json:
        print(f"\n{cell(summary)}")


def write(args: argparse.Namespace, result: dict[str, Any], rows: Sequence[dict[str, Any]]) -> None:
    """Writes `--out`: `result` as JSON, or `rows` as a table."""
    if args.out:
        from maintlog.io.files import write_text
        from maintlog.io.spreadsheets.output import write_table

        if Path(args.out).suffix.lower() == ".json":
            write_text(args.out, json.dumps(result, indent=1) + "\n")
        else:
            cells = [
                [cell(v) if isinstance(v, dict | list) else v for v in row.values()] for row in rows
            ]
            write_table(args.out, list(rows[0]), cells)


def notes(lines: Sequence[str]) -> None:
    for line in lines:
        print(f"note: {line}", file=sys.stderr)


def show(
    args: argparse.Namespace,
    result: dict[str, Any],
    rows: Sequence[dict[str, Any]] = (),
    *tables: Sequence[str],
) -> None:
    """Prints `result` as JSON, or else `rows`, which by default are `result` itself."""
    if args.json:
        print(json.dumps(result))
        return
    rows = rows or [result]
    print("\n\n".join(_table(rows, columns) for columns in tables or [list(rows[0])]))


def show_many(
    args: argparse.Namespace,
    result: dict[str, Any],
    rows: Sequence[dict[str, Any]],
    columns: Sequence[str],
) -> None:
    """Like `show`, but a long table that has been written to `--out` is not printed as well."""
    if args.out and not args.json and len(rows) > _MOST_PRINTED:
        print(f"{len(rows):,} rows are in {args.out}.")
    else:
        show(args, result, rows, columns)


def _table(rows: Sequence[dict[str, Any]], names: Sequence[str]) -> str:
    """Aligned text, never cut to the terminal's width. Empty columns are left out."""
    columns = []
    for name in names:
        if values := [row[name] for row in rows if row[name] is not None]:
            cells = [name.replace("_", " "), *(cell(row[name]) for row in rows)]
            align = str.ljust if isinstance(values[0], str | list | dict) else str.rjust
            width = max(map(len, cells))
            columns.append([align(text, width) for text in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def cell(value: Any) -> str:
    """A value as it is printed."""
    if isinstance(value, float):
        form = ",.0f" if abs(value) >= 1e4 else ",.3f" if abs(value) >= 0.01 else ".2g"
        return format(value, form)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{name} {cell(part)}" for name, part in value.items())
    if isinstance(value, list):
        return " ".join(f"{part:.3f}" if isinstance(part, float) else str(part) for part in value)
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
