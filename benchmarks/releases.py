"""Times commands of `commands.py` beside those of an older checkout, in turn and in one run.

    git worktree add ../old 642ec7e
    python benchmarks/releases.py ../old [COMMAND ...] [--size 10] [--cold]

Both run on this interpreter's packages. For `backtest` it also gives each policy's cost and saving
with their intervals, as the quicker of two may just be the less precise.
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

from commands import TURNS, command_lines, run, write_inputs


def install(checkout, folder):
    """Lays out the checkout's package as its wheel does. Returns the environment that finds it."""
    shutil.copytree(checkout / "maintlog", folder / "maintlog")
    for mapped in ("launch", "configs"):
        shutil.copytree(checkout / mapped, folder / "maintlog" / mapped)
    return os.environ | {"PYTHONPATH": str(folder)}


def show_intervals(side, printed):
    for result in json.loads(printed.read_text())["results"]:
        cost = f"{result['cost']:.3f} +- {result['ci95']:.3f}"
        saving = f"{result['saving']:.3f} +- {result['saving_ci95']:.4f}"
        print(f"  {side:6}{result['policy']:12} cost {cost}  saving {saving}", flush=True)


def main(checkout, names, size, turns, scratch):
    environments = {"older": install(checkout, scratch / "package"), "this": os.environ}
    for side in environments:
        (scratch / side).mkdir()
        write_inputs(scratch / side, size)
    print(f"{'seconds':24}{'older':>8}{'this':>8}{'ratio':>8}")
    for name in names:
        caches = {side: tempfile.mkdtemp(dir=scratch) for side in environments}
        for turn, line in zip(turns, command_lines(name, size), strict=False):
            older, this = (
                run(scratch / side, caches[side], [f"{line} --json"], environment)[0]
                for side, environment in environments.items()
            )
            print(f"{name:18}{turn:6}{older:8.1f}{this:8.1f}{this / older:8.2f}", flush=True)
        if name == "backtest":
            for side in environments:
                show_intervals(side, scratch / side / "printed.txt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument(
        "names", nargs="*", default=["rul train", "plan", "plan new sites", "backtest"]
    )
    parser.add_argument("--size", type=int, choices=(1, 10), default=1)
    parser.add_argument("--cold", action="store_true", help="only with an empty compilation cache")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(args.checkout, args.names, args.size, TURNS[: 1 if args.cold else 2], Path(folder))
