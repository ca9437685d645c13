"""Runs each side of a benchmark in a process of its own, one after another."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

DATA = Path(os.environ.get("MAINTLOG_DATA", "../shared/data")).resolve()

# maintlog tells glibc to keep freed memory. That speeds up PyTorch too, so peers get it as well.
PEER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "4000000000"}


def compare(script, ours, peer):
    """Prints the rates that `ours()` and `peer()` give by case: medians of alternating rounds."""
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--peer-python", default=sys.executable, help="one with the peers installed"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--stock", action="store_true", help="leave the peer's allocator as it is")
    parser.add_argument("--side", choices=("ours", "peer"), help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        print(json.dumps({"ours": ours, "peer": peer}[args.side]()))
        return

    def side(name, python, environment):
        command = [python, script, "--side", name]
        output = subprocess.check_output(command, env=os.environ | environment, text=True)
        return json.loads(output.splitlines()[-1])

    tuning = {} if args.stock else PEER_ENVIRONMENT
    rounds = [
        (side("ours", sys.executable, {}), side("peer", args.peer_python, tuning))
        for _ in range(args.rounds)
    ]
    print(f"{'per second':40}{'maintlog':>14}{'peer':>12}{'ratio':>9}")
    for case in rounds[0][0]:
        mine, theirs = (
            statistics.median(rates[case] for rates in one) for one in zip(*rounds, strict=True)
        )
        print(f"{case:40}{mine:14,.0f}{theirs:12,.0f}{mine / theirs:9.1f}")


def training_rate(workdir, warm_up):
    """Samples a second in a run directory, checkpoints included, after `warm_up` updates."""
    with open(os.path.join(workdir, "metrics.jsonl")) as file:
        first, *_, last = (row for row in map(json.loads, file) if row["updates"] >= warm_up)
    return (last["samples"] - first["samples"]) / (last["seconds"] - first["seconds"])
