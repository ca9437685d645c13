"""Every command on a usual input and on one ten times the size.

It gives the whole process's seconds with an empty and with a warm compilation cache, its peak
memory, and the seconds of a second call from Python in that process. A slow command skips turns.

    python benchmarks/commands.py [COMMAND ...] [--sizes 1 10] [--cold]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sides import DATA

from maintlog.rul.data.cmapss import HEADER

FLEET = "--history train{n}.txt --speed 15 --engineers {n}"
PLAN = f"plan {FLEET} --readings test{{n}}.txt"
TURNS = ("cold", "warm", "again")
SLOW = {"warm": 60, "again": 30}  # A turn is left out if the cold one took so many seconds.
# `{n}` is 1 or 10, and `{run}` a new folder. A command may use what those above it have left.
COMMANDS = {
    "rul train": "rul train train{n}.txt --workdir {run}",
    "rul adapt": "rul adapt train1.txt test{n}.txt --workdir {run}",
    "rul validate": "rul validate train{n}.txt --folds 4",
    "rul predict": "rul predict test{n}.txt --model rul-train-1-cold",
    "rul evaluate": "rul evaluate test{n}.txt --model rul-train-1-cold --truth truth{n}.txt",
    "dispatch solve": "dispatch solve M{m}-Q2Q3-C1 --workdir {run}",
    "dispatch train": "dispatch train M4-Q2Q3-C1 --samples {n}e5 --workdir {run}",
    "dispatch evaluate": "dispatch evaluate assets{n}.csv --speed 20 --policy planner --episodes 8",
    "dispatch next": "dispatch next assets{n}.csv status{n}.csv --speed 20",
    "route solve": "route solve stops{n}.csv",
    "route day": "route solve jobs.csv --crews crews.csv --distances km.csv --durations min.csv "
    "--crew-costs costs.csv --out day.csv",
    "route train": "route train --samples {n}e5 --workdir {run}",
    "route evaluate": "route evaluate tsp100 --first {n}e2",
    "rail simulate": "rail simulate --explore 0.1 --sections {n}00 --out log{n}.csv",
    "rail fit": "rail fit log{n}.csv --out fit.json",
    "rail advise": "rail advise log{n}.csv",
    "rail train": "rail train --samples {n}e6 --workdir {run}",
    "rail evaluate": "rail evaluate --policy qmdp --episodes {n}e5",
    "due": "due --history train{n}.txt --readings test{n}.txt --pm-cost 1 --cm-cost 5",
    "plan": PLAN + " --sites sites{n}.csv --out {run}",
    "plan again": PLAN + " --sites sites{n}.csv --out plan-{n}-cold",
    "plan new sites": PLAN + " --sites sites{n}-{turn}.csv --out plan-{n}-cold",
    "backtest": f"backtest {FLEET} --sites sites{{n}}.csv",
    "demo": "demo --out {run}",
    "demo farm": "demo --wind-farm --out {run}",
    "export": "export rul-train-{n}-cold --out {run}",
    "reproduce": "reproduce 7.2 --only M2-Q2Q3-C1 --episodes {n}e3",
}
CHILD = """
import os, sys, time
from maintlog.launch.main import main, parse
for number, line in enumerate(sys.argv[1:]):
    started = time.time()
    assert main(parse(["maintlog", *line.split()])) == 0
    print("timed", started, time.time(), file=sys.stderr)
"""


def write_inputs(folder, scale):
    """Copies of FD001 with noise of their own, and random sites."""
    random = np.random.default_rng(scale)
    for part in ("train", "test"):
        rows = np.loadtxt(DATA / "cmapss" / f"{part}_FD001.txt")
        jitter = 0.01 * rows.std(axis=0) * (np.arange(len(HEADER)) > 1)
        copies = [rows + jitter * random.normal(size=rows.shape) for _ in range(scale)]
        for number, copy in enumerate(copies):
            copy[:, 0] += 100 * number
        np.savetxt(folder / f"{part}{scale}.txt", np.vstack(copies), "%.8g")
    (folder / f"truth{scale}.txt").write_text(
        (DATA / "cmapss" / "RUL_FD001.txt").read_text() * scale
    )
    tables = {
        "stops": ("id,x,y", "{},{},{}", 50),
        "sites": ("asset,x,y,pm_cost,cm_cost,downtime_cost", "{},{},{},10,50,2", 24),
        "assets": (
            "asset,x,y,advance,pm_cost,cm_cost,downtime_cost",
            "{},{},{},0.01 0.2,1,5,2",
            10,
        ),
        "status": ("asset,status", "{},healthy", 10),
    }
    for name, (header, row, count) in tables.items():
        points = enumerate(random.integers(0, 80, (count * scale, 2)), 1)
        lines = [header, *(row.format(number, *point) for number, point in points)]
        (folder / f"{name}{scale}.csv").write_text("\n".join(lines))
    # In each turn the last site has moved, and has other costs.
    *others, _ = (folder / f"sites{scale}.csv").read_text().splitlines()
    for number, turn in enumerate(TURNS):
        changed = f"{len(others)},40,{40 + number},{12 + number},50,2"
        (folder / f"sites{scale}-{turn}.csv").write_text("\n".join([*others, changed]))


def write_day(folder, jobs=200, crews=20):
    """A dispatcher's day with every rule, and more work than fits."""
    random = np.random.default_rng(0)
    ids = [*(f"J{job}" for job in range(jobs)), *(f"H{crew}" for crew in range(crews))]
    places = random.uniform(0, 60, (len(ids), 2))
    windows = [",", ",", "08:00,12:00", "12:00,16:00", "10:00,11:00"]
    stops = ["id,x,y,demand,service (min),earliest,latest,skill,crew,prize"]
    for job, (x, y) in enumerate(places[:jobs]):
        work = f"{random.integers(1, 5)},{random.choice([20, 30, 45, 60])},{random.choice(windows)}"
        skill = random.choice(["", "", "gas", "electric"])
        who = f",T{job // 20}" if job % 20 == 0 else f"{skill},"
        stops.append(f"J{job},{x},{y},{work},{who},{30 if job % 7 == 1 else ''}")
    stops += [f"H{crew},{x},{y},,,,,,," for crew, (x, y) in enumerate(places[jobs:])]
    team = [
        "id,home,end,shift,break,skills,capacity,fixed_cost,distance_cost,max_distance,max_duration"
    ]
    for crew in range(crews):
        end = ["", "", "anywhere", "H0"][crew % 4]
        shift = ["08:00-16:30", "07:00-16:00"][crew % 2]
        skills = ["gas", "electric", "gas; electric"][crew % 3]
        terms = f"{25 + crew % 3 * 5},{50 + crew % 2 * 30},{1 + crew % 2 / 2},150,8h"
        team.append(f"T{crew},H{crew},{end},{shift},30 min,{skills},{terms}")
    costs = ["stop,crew,cost", *(f"J{job},T{job % crews},15" for job in range(jobs))]
    tables = {"jobs": stops, "crews": team, "costs": costs}
    km = np.linalg.norm(places[:, None] - places, axis=-1) * random.uniform(1.2, 1.4, len(ids))
    closed = random.random(km.shape) < 0.01
    for name, values in {"km": km, "min": 1.2 * km}.items():
        cells = np.where(closed, "closed", values.round(1).astype(str))
        tables[name] = [",".join(row) for row in np.vstack([[name, *ids], np.c_[ids, cells]])]
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(lines))


def command_lines(name, scale):
    """The command in each of the `TURNS`."""
    stem, sizes = f"{name.replace(' ', '-')}-{scale}", {"n": scale, "m": 2 if scale == 1 else 4}
    return [COMMANDS[name].format(**sizes, turn=turn, run=f"{stem}-{turn}") for turn in TURNS]


def run(folder, cache, lines, environment=os.environ):
    """Seconds to the end of the first line and for the last one, and the peak memory in MB.

    What they print is left in the folder, as `printed.txt`.
    """
    started = time.time()
    with (
        open(Path(folder, "printed.txt"), "w") as printed,
        subprocess.Popen(
            [sys.executable, "-c", CHILD, *lines],
            cwd=folder,
            env=environment | {"JAX_COMPILATION_CACHE_DIR": cache},
            stdout=printed,
            stderr=subprocess.PIPE,
            text=True,
        ) as child,
    ):
        errors = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, errors
    times = [
        np.array(line.split()[1:], float) for line in errors.splitlines() if line[:5] == "timed"
    ]
    return times[0][1] - started, np.ptp(times[-1]), usage.ru_maxrss / 1024


def main(names, sizes, only_cold):
    print(f"{'':18}{'size':>5}{'cold':>8}{'warm':>8}{'Python':>8}{'MB':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        for scale in {1, *sizes}:
            write_inputs(Path(scratch), scale)
        write_day(Path(scratch))
        for name in names:
            for scale in sizes if "{n}" in COMMANDS[name] or "{m}" in COMMANDS[name] else (1,):
                cache, (first, *later) = tempfile.mkdtemp(dir=scratch), command_lines(name, scale)
                cold, _, memory = run(scratch, cache, [first])
                later = [line for line, turn in zip(later, SLOW, strict=True) if cold < SLOW[turn]]
                later = [] if only_cold else later
                warm, call, _ = run(scratch, cache, later) if later else [np.nan] * 3
                call = call if len(later) > 1 else np.nan
                print(
                    f"{name:18}{scale:5}{cold:8.1f}{warm:8.1f}{call:8.2f}{memory:7.0f}", flush=True
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(COMMANDS), metavar="COMMAND")
    parser.add_argument("--sizes", type=int, nargs="+", choices=(1, 10), default=(1, 10))
    parser.add_argument("--cold", dest="only_cold", action="store_true", help="run each once")
    main(**vars(parser.parse_args()))
