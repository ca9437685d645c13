"""`maintlog reproduce`."""

import argparse
import dataclasses
import os

import maintlog

from . import display, options

# Each table's domain, subject and estimated time on two cores.
_TABLES = {
    "3.3": ("rul", "RMSE of the LSTM, with and without attention", "15 minutes with --train"),
    "3.4": ("rul", "Their scores", "the same models"),
    "4.4": ("rul", "RMSE of LSTM-DANN, source-only and target-only", "3 hours with --train"),
    "4.5": ("rul", "Their scores", "the same models"),
    "4.6": ("rul", "DANN with other feature extractors", "hours with --train"),
    "4.7": ("rul", "TCA and CORAL", "15 minutes more with --train"),
    "4.8": ("rul", "A bidirectional LSTM, fine-tuned on the target", "an hour more with --train"),
    "4.9": ("rul", "Standardised inputs", "half an hour more with --train"),
    "5.1": ("routing", "Insertion and learned 2-opt on the TSP", "half an hour"),
    "5.2": (
        "routing",
        "Policies for 50 and 100 stops, on 100",
        "3 minutes, and hours for each model",
    ),
    "5.4": ("routing", "Ablations of the network", "a minute for each model"),
    "5.5": ("routing", "The mTSP, on 1,000 instances", "10 minutes"),
    "5.6": ("routing", "The mTSP, on 10,000 instances", "an hour"),
    "5.7": ("routing", "The CVRP", "an hour"),
    "5.8": ("routing", "TSPLIB", "2 minutes"),
    "figure-5.5": ("routing", "Learned 2-opt beside first and best improvement", "a minute"),
    "6.1": (
        "routing",
        "Policy gradient, with and without cloning",
        "5 to 40 minutes for each model",
    ),
    "7.2": ("dispatch", "Costs of the dispatch policies on the 16 networks", "a few minutes"),
    "rail": ("railway", "Arcieri et al.'s Table 1: the MDP, QMDP and SAC", "a minute"),
}
# The flags that each domain's `reproduce_table` takes, besides --runs, --only and --seed.
_FLAGS = {
    "rul": ("data", "seeds", "train", "samples"),
    "routing": ("data", "episodes", "policy"),
    "railway": ("data", "episodes", "seeds", "problem"),
    "dispatch": ("episodes",),
}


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
            {"table": name, "title": title, "run_time": time}
            for name, (_, title, time) in _TABLES.items()
        ]
        display.report(args, "tables", tables)
        return
    domain = _TABLES[args.table][0]
    for name in ("seeds", "train", "samples", "episodes", "policy", "problem"):
        if getattr(args, name) and name not in _FLAGS[domain]:
            raise maintlog.InputError(f"--{name} does not apply to table {args.table}")
    names = (*_FLAGS[domain], "runs", "only", "seed")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    with display.progress("reproducing") as progress:
        rows = getattr(maintlog, domain).reproduce_table(args.table, **given, on_progress=progress)
    display.report(args, "rows", [dataclasses.asdict(row) for row in rows])
