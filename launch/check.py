"""`maintlog check`."""

import argparse
import dataclasses
from typing import Any

import maintlog

from . import display, options, sensors

_APART = ("components", "inputs")  # Have lines of their own.


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "check", run)
    parser.add_argument("files", nargs="+", metavar="FILE", help="any inputs, folders or patterns")
    sensors.flags(parser, training=False)


def run(args: argparse.Namespace) -> None:
    """Show how input files would be read, and their lives, gaps and faults. Nothing is trained."""
    found = maintlog.check(args.files, sensors.layout(args))
    if args.json:
        display.show(args, dataclasses.asdict(found))
        return
    for one in found.files:
        print(f"{one.file}: {one.kind}")
        _print_pairs(one.used | dict.fromkeys(one.unused, "unused"))
        figures = {name: value for name, value in one.found.items() if name not in _APART}
        _print_pairs(figures | one.found.get("components", {}))
    for note in found.notes:
        print(f"note: {note}")


def _print_pairs(pairs: dict[str, Any]) -> None:
    width = max(map(len, pairs), default=0)
    for name, value in pairs.items():
        print(f"  {name:{width}}  {display.cell(value)}")
    print(end="\n" if pairs else "")
