"""Flags of every command that reads sensor data."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import maintlog

if TYPE_CHECKING:
    from maintlog.rul import Layout


def flags(parser: argparse.ArgumentParser, training: bool) -> None:
    group = parser.add_argument_group("sensor data")
    roles = {
        "unit": "units' ids",
        "time": "times or dates",
        "failed": "1 at a failure (or `all`: every record ends in one)",
    }
    for name, what in roles.items():
        group.add_argument(
            f"--{name}",
            metavar="COLUMN",
            help=f"the column of {what}, unless its name is a usual one",
        )
    group.add_argument(
        "--ignore", nargs="+", action="extend", default=[], metavar="COLUMN", help="leave these out"
    )
    group.add_argument(
        "--period", metavar="LENGTH", help="average dated readings to this, such as 1d"
    )
    group.add_argument("--events", metavar="FILE", help="a maintenance log: asset, time, kind")
    group.add_argument(
        "--kind",
        action="append",
        default=[],
        metavar="CODE=MEANING",
        help="a code of the log means failure, preventive or ignore; repeatable",
    )
    if training:
        group.add_argument(
            "--cap", type=float, metavar="N", help="learn life up to this; default: from the data"
        )


def within_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--within",
        type=float,
        metavar="H",
        help="risk is of failing within this; default: about a tenth of the cap",
    )


def every_row_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--every-row", action="store_true", help="answer at each reading, and not just the last"
    )


def layout(args: argparse.Namespace) -> "Layout":
    kinds = {
        code.strip(): meaning.strip()
        for code, _, meaning in (one.rpartition("=") for one in args.kind)
    }
    return maintlog.rul.Layout(
        args.unit, args.time, args.failed, args.ignore, args.period, args.events, kinds
    )


def counts(found: Mapping[str, Any]) -> str:
    return ", ".join(f"{found[name]:,} {name}" for name in ("lives", "failures", "censored"))
