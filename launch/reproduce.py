"""`maintlog reproduce`."""

import argparse
import dataclasses

import maintlog

from . import display, options

_TABLES = [
    {
        "table": "7.2",
        "title": "Costs of the dispatch policies on the 16 networks",
        "run_time": "a few minutes",
    }
]


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "reproduce", reproduce)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "table",
        nargs="?",
        choices=[row["table"] for row in _TABLES],
        metavar="TABLE",
        help="as numbered in the thesis",
    )
    which.add_argument("--list", action="store_true", help="list the tables")
    parser.add_argument(
        "--runs",
        default="runs",
        metavar="DIR",
        help="where to look for trained policies; default: runs",
    )
    parser.add_argument(
        "--networks",
        nargs="+",
        metavar="PREFIX",
        help="only networks whose names start so, such as M1 M2",
    )
    parser.add_argument(
        "--episodes", type=options.whole_number, default=4096, metavar="N", help="default: 4096"
    )
    options.outputs(parser, plot=False)


def reproduce(args: argparse.Namespace) -> None:
    """Measure a published table again, and show it beside the original."""
    if args.list:
        display.report(args, "tables", _TABLES)
        return
    with display.progress("reproducing") as progress:
        rows = maintlog.dispatch.table_7_2(
            args.runs,
            networks=args.networks,
            episodes=args.episodes,
            seed=args.seed,
            on_progress=progress,
        )
    display.report(args, "rows", [dataclasses.asdict(row) for row in rows])
