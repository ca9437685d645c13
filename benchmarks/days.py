"""Working days on a simulated region: broken rules, costs, steadiness and speed.

    python benchmarks/days.py [mornings] [costs] [speed] [--seeds 10 11 12]

The region and its checker come from `region.py`, in `tools/` beside the reference data.
"""

import argparse
import datetime
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from sides import DATA

sys.path.append(str(DATA.parent / "tools"))
region = importlib.import_module("region")
SHARED = "--history history.csv --sites sites.csv --crews crews.csv --leave leave.csv"
SHARED += " --speed 50/h --distance-cost 1.5 --look-ahead 14 --json"
MORNINGS, NEAR_DAYS = 8, 5


def run(folder, line):
    """A whole process: its JSON, its seconds and its peak of memory in GB."""
    command = [sys.executable, "-m", "maintlog.launch", *f"{line} {SHARED}".split()]
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE)
    with process:
        output = process.stdout.read()
        *_, usage = os.wait4(process.pid, 0)
    return json.loads(output), time.perf_counter() - started, usage.ru_maxrss / 1e6


def plan(folder):
    return run(folder, "plan --readings readings.csv --out plan")


def mornings(folder, seed):
    """Plans anew each morning. An asset leaves the sites once its job's day is over."""
    days, done, faults = {}, set(), []
    near_jobs = moved = 0
    for today in (region.MONDAY + datetime.timedelta(days) for days in range(MORNINGS)):
        done |= {asset for asset, day in days.items() if day < today}
        region.make(folder, seed, 600, today)
        sites = pl.read_csv(folder / "sites.csv")
        sites.filter(~pl.col("asset").is_in(done)).write_csv(folder / "sites.csv")
        made, *_ = plan(folder)
        faults += region.check(folder, made)
        near = {asset: day for asset, day in days.items() if 0 <= (day - today).days < NEAR_DAYS}
        days = {
            one["asset"]: datetime.date.fromisoformat(one["start"][:10]) for one in made["orders"]
        }
        near_jobs += len(near)
        moved += sum(days.get(asset) != day for asset, day in near.items())
    print(f"{len(faults)} broken rules; {moved / near_jobs:.1%} of {near_jobs} near jobs moved")


def costs(folder, seed):
    """Each policy in `backtest`."""
    region.make(folder, seed, 600, region.MONDAY)
    found, seconds, _ = run(folder, "backtest")
    planner, free = found["results"][0], found["free_to_move"]
    print(
        f"{seconds:.0f} s; near jobs moved: {planner['moved']:.1%}, or if free {free['moved']:.1%}"
    )
    for one in (*found["results"], free | {"policy": "free to move"}):
        saving = f"{one['saving'] / one['cost']:.1%} +- {one['saving_ci95'] / one['cost']:.1%}"
        print(f"{one['policy']:14}{one['cost']:8.1f}{one['distance']:6.0f} km, saving {saving}")


def speed(folder, seed):
    """With the model cached, and no last plan."""
    for assets in (600, 6000):
        region.make(folder, seed, assets, region.MONDAY)
        for cache in ("first", "second"):
            (folder / "plan" / "last-plan.json").unlink(missing_ok=True)
            made, seconds, memory = plan(folder)
            figures = f"{len(made['orders'])} jobs, {len(region.check(folder, made))} broken rules"
            print(f"{assets} assets, {cache} run: {seconds:.1f} s, {memory:.1f} GB, {figures}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mornings, costs, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    arguments = parser.parse_args()
    for number in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            for name in arguments.parts:
                print(f"{name}, seed {number}:", flush=True)
                parts[name](Path(scratch), number)
