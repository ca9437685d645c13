"""`maintlog reproduce`."""

import argparse
import dataclasses
import os
from typing import NamedTuple

import maintlog

from . import display, options


class _Table(NamedTuple):
    """A published table. `run_time` is an estimate for two cores."""

    domain: str
    title: str
    run_time: str


_TABLES = {
    "3.3": _Table("rul", "RMSE of the LSTM, with and without attention", "15 minutes with --train"),
    "3.4": _Table("rul", "Their scores", "the same models"),
    "4.4": _Table("rul", "RMSE of LSTM-DANN, source-only and target-only", "3 hours with --train"),
    "4.5": _Table("rul", "Their scores", "the same models"),
    "4.6": _Table("rul", "DANN with other feature extractors", "hours with --train"),
    "4.7": _Table("rul", "TCA and CORAL", "15 minutes more with --train"),
    "4.8": _Table(
        "rul", "A bidirectional LSTM, fine-tuned on the target", "an hour more with --train"
    ),
    "4.9": _Table("rul", "Standardised inputs", "half an hour more with --train"),
    "5.1": _Table("routing", "Insertion and learned 2-opt on the TSP", "half an hour"),
    "5.2": _Table(
        "routing", "Policies for 50 and 100 stops, on 100", "3 minutes, and hours for each model"
    ),
    "5.4": _Table("routing", "Ablations of the network", "a minute for each model"),
    "5.5": _Table("routing", "The mTSP, on 1,000 instances", "10 minutes"),
    "5.6": _Table("routing", "The mTSP, on 10,000 instances", "an hour"),
    "5.7": _Table("routing", "The CVRP", "an hour"),
    "5.8": _Table("routing", "TSPLIB", "2 minutes"),
    "figure-5.5": _Table("routing", "Learned 2-opt beside first and best improvement", "a minute"),
    "6.1": _Table(
        "routing", "Policy gradient, with and without cloning", "5 to 40 minutes for each model"
    ),
    "7.2": _Table(
        "dispatch", "Costs of the dispatch policies on the 16 networks", "10 core-minutes"
    ),
    "rail": _Table("railway", "Arcieri et al.'s Table 1: the MDP, QMDP and SAC", "a minute"),
}
# The flags that every domain's `reproduce_table` takes, and those that only some do.
_SHARED_FLAGS = ("runs", "only", "seed")
_DOMAIN_FLAGS = {
    "rul": ("data", "seeds", "train", "samples"),
    "routing": ("data", "episodes", "policy"),
    "railway": ("data", "episodes", "seeds", "problem"),
    "dispatch": ("episodes",),
}
# These are refused where they do not apply. `--data` is not, as it has a default.
_FLAGS_WITHOUT_DEFAULT = ("seeds", "train", "samples", "episodes", "policy", "problem")


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "reproduce", reproduce)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "table", nargs="?", choices=list(_TABLES), metavar="TABLE", help="as numbered in the thesis"
    )
    which.add_argument("--list", action="store_true", help="list the tables")
    parser.add_argument(
        "--runs", default="runs", metavar="DIR", help="where trained models are; default: runs"
    )
    parser.add_argument(
        "--data",
        default=os.environ.get("MAINTLOG_DATA", "data"),
        metavar="DIR",
        help="where the data sets are; default: $MAINTLOG_DATA, or data",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="WORDS",
        help="only these cases, such as M1 or 'FD001 dann-paper'",
    )
    parser.add_argument(
        "--policy", metavar="DIR", help="tables 5 and 6: use this model in all rows"
    )
    parser.add_argument("--problem", metavar="FILE", help="rail: the paper's model")
    parser.add_argument(
        "--train", action="store_true", help="tables 3 and 4: train what is missing"
    )
    for name, summary in (
        ("seeds", "tables 3, 4 and rail: average over this many; default: 1"),
        ("samples", "the budget of each model with --train; default: its preset's"),
        ("episodes", "simulated episodes or instances; default: as published, or 4096"),
    ):
        parser.add_argument(f"--{name}", type=options.whole_number, metavar="N", help=summary)
    options.processes(parser)
    options.outputs(parser, plot=False)


def reproduce(args: argparse.Namespace) -> None:
    """Measure a published table again, and show it beside the original."""
    if args.list:
        tables = [
            {"table": name, "title": table.title, "run_time": table.run_time}
            for name, table in _TABLES.items()
        ]
        display.report(args, "tables", tables)
        return
    domain = _TABLES[args.table].domain
    flags = vars(args)
    accepted = (*_DOMAIN_FLAGS[domain], *_SHARED_FLAGS)
    for name in _FLAGS_WITHOUT_DEFAULT:
        if flags[name] and name not in accepted:
            raise maintlog.InputError(f"--{name} does not apply to table {args.table}")
    given = {name: flags[name] for name in accepted if flags[name] is not None}
    reproduce_table = getattr(maintlog, domain).reproduce_table
    with display.progress("reproducing") as progress:
        rows = reproduce_table(args.table, **given, on_progress=progress)
    display.report(args, "rows", [dataclasses.asdict(row) for row in rows])
