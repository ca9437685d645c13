"""Writes a simulated fleet's files, which users then edit into their own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from maintlog.io.files import PathLike, make_folder
from maintlog.io.spreadsheets.output import write_table


class Template(NamedTuple):
    """One table."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]


def write_templates(folder: PathLike, templates: Mapping[str, Template]) -> dict[str, Path]:
    """Writes each as a CSV file of its name, unless one is there. Returns the paths by name."""
    make_folder(folder)
    files = {name: Path(folder, f"{name}.csv") for name in templates}
    for name, template in templates.items():
        if not files[name].exists():
            write_table(files[name], *template)
    return files
