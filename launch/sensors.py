"""Flags of every command that reads sensor data."""

import argparse
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import maintlog

from . import options

if TYPE_CHECKING:
    from maintlog.rul import Layout

_LOGS = {
    "events": "a maintenance log: asset, time, kind; or a list from SAP, Maximo or ERPNext",
    "failures": "a log of asset, time and perhaps component",
    "renewals": "another, of repairs and renewals",
    "alarms": "a log of asset, time and code",
    "attributes": "a table with a row for each asset",
}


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
    for name, summary in _LOGS.items():
        group.add_argument(f"--{name}", metavar="FILE", help=summary)
    group.add_argument("--component", metavar="NAME", help="only this one of those in the logs")
    group.add_argument(
        "--kind",
        action="append",
        default=[],
        metavar="CODE=MEANING",
        help="a log's code means failure, corrective, repair, preventive or ignore; repeatable",
    )
    if training:
        group.add_argument(
            "--cap", type=float, metavar="N", help="learn life up to this; default: from the data"
        )


def within_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--within",
        type=options.amount,
        metavar="H",
        help="risk is of failing within this, as 30 or 2d; default: about a tenth of the cap",
    )


def as_of_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--as-of", dest="until", metavar="TIME", help="use no later reading or entry of a log"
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
        unit=args.unit,
        time=args.time,
        failed=args.failed,
        ignore=args.ignore,
        period=args.period,
        kinds=kinds,
        until=getattr(args, "until", None),
        component=args.component,
        **{name: getattr(args, name) for name in _LOGS},
    )


def logs(args: argparse.Namespace) -> list[str | None]:
    """The files that the flags name, beside the sensor file."""
    return [getattr(args, name) for name in _LOGS]


def by_component(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A result's fields, with any `component` after the id. Where there is none, it is left out."""
    row = dict(fields)
    if not row.get("components", True):
        del row["components"]
    component = row.pop("component", None)
    if component is None:
        return row
    place = max((list(row).index(name) + 1 for name in ("unit", "asset") if name in row), default=0)
    items = list(row.items())
    return dict([*items[:place], ("component", component), *items[place:]])


def counts(found: Mapping[str, Any]) -> str:
    return ", ".join(f"{found[name]:,} {name}" for name in ("lives", "failures", "censored"))
