"""`maintlog check`."""

import argparse
import dataclasses

import maintlog

from . import display, options, sensors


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
        lines = dict(one.used) | dict.fromkeys(one.unused, "unused")
        width = max(map(len, lines), default=0)
        for heading, role in lines.items():
            print(f"  {heading:{width}}  {role}")
        figures = {name: value for name, value in one.found.items() if name != "components"}
        for name, counts in one.found.get("components", {}).items():
            print(f"  {name}: {sensors.counts(counts)}")
        print(f"  {display.cell(figures)}\n" if figures else "")
    for note in found.notes:
        print(f"note: {note}")
