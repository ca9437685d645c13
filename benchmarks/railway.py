"""How well QMDP does on the true track, when all it knows is a fit to one simulated log.

    python benchmarks/railway.py [--seeds 1000 1001] [--models 32] [--problem FILE]

It fails if any log's policy is more than 1.5% worse than QMDP on the true model.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sides import DATA

import maintlog
from maintlog import railway

MOST_GAP = 0.015
FRESH_SEEDS = range(1000, 1020)  # The fit's prior was chosen on seeds below 100.


def fit_one_log(args, seed, file):
    """Writes the fit to a log of the threshold rule, and returns the seconds that it took."""
    log = railway.simulate(
        args.problem, "threshold", sections=args.sections, explore=0.1, seed=seed
    )
    started = time.perf_counter()
    railway.fit(log, args.problem, models=args.models).problem.write(file)
    return time.perf_counter() - started


def main(args):
    gaps = []
    print(f"{'seed':>6}{'reward':>10}{'true model':>12}{'gap':>8}{'±':>7}{'fit, s':>8}")
    with tempfile.TemporaryDirectory() as folder:
        fitted = Path(folder, "fitted.json")
        for seed in args.seeds:
            seconds = fit_one_log(args, seed, fitted)
            best, ours = railway.evaluate(args.problem, ["qmdp", fitted], episodes=args.episodes)
            gaps.append(ours.difference / best.reward)
            print(
                f"{seed:6}{ours.reward:10,.0f}{best.reward:12,.0f}{gaps[-1]:8.2%}"
                f"{ours.difference_ci95 / -best.reward:7.2%}{seconds:8.1f}",
                flush=True,
            )
    within = np.sum(np.array(gaps) <= MOST_GAP)
    print(f"{within} of {len(gaps)} within {MOST_GAP:.1%}; ", end="")
    print(f"mean gap {np.mean(gaps):.2%}, worst {max(gaps):.2%}")
    return within == len(gaps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problem", default=DATA / "railway" / "arcieri-means.json")
    parser.add_argument("--seeds", type=int, nargs="+", default=FRESH_SEEDS)
    parser.add_argument("--sections", type=int, default=500)
    parser.add_argument("--models", type=int, default=32)
    parser.add_argument("--episodes", type=int, default=8192)
    arguments = parser.parse_args()
    maintlog.configure()
    sys.exit(0 if main(arguments) else 1)
