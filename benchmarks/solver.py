"""`route solve` beside LKH, HGS and PyVRP, each given the same core-seconds.

maintlog spends them on all cores together. A peer gets one core for each instance, and several
instances run at once. Compilation and the building of distance matrices for peers are left out.
"""

import argparse
import csv
import functools
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import solver_peers
from sides import DATA

import maintlog
from maintlog import routing

CORES = len(os.sched_getaffinity(0))


def listed(folder, table, suffix, column, keep):
    rows = list(filter(keep, csv.DictReader((DATA / folder / table).read_text().splitlines())))
    stops = [routing.read_stops(DATA / folder / f"{row['name']}{suffix}") for row in rows]
    return stops, np.array([float(row[column]) for row in rows])


def uniform(name, count):
    coords, reference, demand, capacity, _ = routing.load_dataset(DATA / "uniform" / f"{name}.npz")
    stops = [
        routing.Stops(
            *(name, name, list(range(len(points)))),
            coords=points,
            demand=None if demand is None else demand[index],
            depot=0,
            limits={} if demand is None else {"capacity": capacity},
        )
        for index, points in enumerate(coords[:count])
    ]
    return stops, reference[:count]


def large():
    coords = np.random.default_rng(0).random((10_000, 2))
    return [routing.Stops("10,000", "", list(range(10_000)), coords=coords)], np.array([71.8])


tsplib = functools.partial(listed, "tsplib", "optima.csv", ".tsp", "optimum")
cvrplib = functools.partial(listed, "cvrplib", "best_known.csv", ".vrp", "best_known")


def other_tsplib(sizes):
    """Without linhp318, whose fixed edges are refused."""

    def keep(row):
        is_other = row["in_table_5_8"] != "1" and row["name"] != "linhp318"
        return is_other and int(row["dimension"]) in sizes

    return tsplib(keep)


# Each set, and the core-seconds for an instance.
SETS = {
    "tsp100": (lambda: uniform("tsp100", None), (0.015, 0.06)),
    "cvrp100": (lambda: uniform("cvrp100", None), (0.25, 1)),
    "table-5.8": (lambda: tsplib(lambda row: row["in_table_5_8"] == "1"), (2,)),
    "tsp-small": (lambda: other_tsplib(range(400)), (2,)),
    "tsp-large": (lambda: other_tsplib(range(400, 4000)), (20,)),
    "A": (lambda: cvrplib(lambda row: row["set"] == "A"), (2,)),
    "X": (lambda: cvrplib(lambda row: row["set"] == "X"), (20,)),
    "large": (large, (120,)),
}


def ours(stops, seconds):
    routing.solve(stops, iterations=1)
    started = time.perf_counter()
    costs = [solution.cost for solution in routing.solve(stops, seconds=seconds / CORES)]
    return costs, CORES * (time.perf_counter() - started) / len(stops)


def peer(name, stops, seconds):
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        found = list(pool.map(functools.partial(solver_peers.run, name, seconds), stops))
    costs, times = zip(*found, strict=True)
    return costs, np.mean(times)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    names = ["maintlog", *solver_peers.SOLVERS]
    parser.add_argument("--solvers", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    maintlog.configure()
    print(f"{'set':10}{'solver':10}{'given':>8}{'used':>8}{'mean gap %':>12}{'worst':>9}")
    for name in args.sets:
        stops, references = SETS[name][0]()
        unfit = {"HGS" if stops[0].demand is None else "LKH", *names[1:] * (name == "large")}
        for seconds in SETS[name][1]:
            for solver in (one for one in args.solvers if one not in unfit):
                run = ours if solver == "maintlog" else functools.partial(peer, solver)
                costs, used = run(stops, seconds)
                gaps = 100 * (np.array(costs) / references - 1)
                print(
                    f"{name:10}{solver:10}{seconds:8.3f}{used:8.3f}{gaps.mean():12.3f}"
                    f"{gaps.max():9.3f} {stops[gaps.argmax()].name}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
