"""`route solve` beside PyVRP on windows, depots, skills, prizes, mixed fleets and large instances.

maintlog spends an instance's core-seconds on all cores together. PyVRP spends them on one core,
under a timeout, and its own `Solution` checks and prices each of maintlog's plans.
"""

import argparse
import multiprocessing
import os
import re
import time

import numpy as np
import solver_peers
from sides import DATA

import maintlog
from maintlog import routing

CORES = len(os.sched_getaffinity(0))
TIMEOUT_FACTOR = 3

# Each family's rounding, what its `.sol` costs are multiplied by, and the seconds on all cores.
FAMILIES = {
    "solomon": ("dimacs", 1, 10),
    "vrptw": ("dimacs", 1, 10),
    "pcvrptw": ("dimacs", 0.1, 10),
    "mdvrptw": ("thousandths", 0.001, 10),
    "sdvrptw": ("thousandths", 0.001, 10),
    "hfvrp": ("exact", 100, 10),
    "large-x": (None, 1, 10),
    "xxl": (None, 1, 20),
    "tours": (None, 1, 10),
}
OPTIMAL_TOURS = {"fl1577": 22_249, "ftv170": 2_755, "rbg323": 1_326}


def best_known(path, factor):
    if path.stem in OPTIMAL_TOURS:
        return OPTIMAL_TOURS[path.stem]
    return factor * float(re.search(r"Cost:? *([\d.]+)", path.with_suffix(".sol").read_text())[1])


def peer_costs(problems, seconds):
    """NaN where PyVRP found no feasible plan, or did not return."""
    costs = []
    for first in range(0, len(problems), CORES):
        with multiprocessing.get_context("spawn").Pool(CORES) as pool:
            deadline = time.monotonic() + TIMEOUT_FACTOR * seconds
            runs = [
                pool.apply_async(solver_peers.pyvrp_rich, (problem, seconds))
                for problem in problems[first : first + CORES]
            ]
            for run in runs:
                run.wait(max(deadline - time.monotonic(), 0))
                costs.append(run.get() if run.ready() else np.nan)
    return np.array(costs)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--share", type=float, default=1, help="of the usual seconds")
    parser.add_argument("--no-peer", action="store_true", help="PyVRP only checks the plans")
    args = parser.parse_args()
    maintlog.configure()
    for family in args.families:
        rounding, factor, seconds = FAMILIES[family]
        seconds *= args.share
        paths = sorted(set((DATA / "rich-vrp" / family).iterdir()))
        paths = [path for path in paths if path.suffix != ".sol"]
        references = np.array([best_known(path, factor) for path in paths])
        solutions = [
            routing.solve(routing.read_stops(path, rounding=rounding), seconds=seconds)
            for path in paths
        ]
        for solution in solutions:
            priced = solver_peers.pyvrp_price(solution.problem, solution.plan)
            assert np.isclose(priced, solution.cost, rtol=1e-4), (priced, solution.cost)
        costs = {"maintlog": np.array([solution.cost for solution in solutions])}
        if not args.no_peer:
            costs["PyVRP"] = peer_costs([one.problem for one in solutions], CORES * seconds)
        for solver, found in costs.items():
            gaps = 100 * (found / references - 1)
            each = " ".join(f"{gap:6.2f}" for gap in gaps)
            print(f"{family:9}{solver:9} mean gap {gaps.mean():6.2f}%: {each}", flush=True)


if __name__ == "__main__":
    main()
