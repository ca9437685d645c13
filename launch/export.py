"""`maintlog export`."""

import argparse

from . import display, options


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "export", run)
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--out", required=True, metavar="DIR", help="the directory to make")


def run(args: argparse.Namespace) -> None:
    """Copy a run's newest weights, in float16, to a small directory that --policy accepts."""
    from maintlog.io.export import export

    export(args.run, args.out)
    display.show(args, {"exported": args.out})
