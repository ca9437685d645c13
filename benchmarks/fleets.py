"""Forecasts and decisions on fleets that are censored, entered late or dirty, against known truth.

    python benchmarks/fleets.py [due] [disks] [lifetimes] [equal] [backtest] [--seeds 10 11 12]

The simulated fleets come from `known_fleets.py`, in `tools/` beside the reference data.
"""

import argparse
import importlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import optimize
from sides import DATA

import maintlog
from maintlog import fleet, rul
from maintlog.rul.data.lives import stratified_folds

sys.path.append(str(DATA.parent / "tools"))
known = importlib.import_module("known_fleets")
DISKS, SITES = DATA / "disks" / "device_failure.csv", DATA / "fleet" / "sites.csv"


def made(kind, seed, scratch):
    known.make(lambda rng: known.kinds(rng)[kind], folder := Path(scratch, f"{kind}-{seed}"), seed)
    return folder


def due(args, scratch):
    """The cost of following `due` at every reading, over the oracle's; and risk over the truth."""
    for kind in args.kinds:
        scores, started = [], time.perf_counter()
        for seed in args.seeds:
            folder = made(kind, seed, scratch)
            files = folder / "history.csv", folder / "future.csv"
            costs = {"pm_cost": known.PM, "cm_cost": known.CM}
            rows = fleet.due(*files, **costs, within=known.WITHIN, every_row=True).assets
            answers = np.array([(row.due, row.risk) for row in rows], float)
            found = known.score(folder, *answers.T)
            best_age = found["best_age"] / found["oracle"]
            scores.append([found["over_oracle"], best_age, found["risk_over_truth"]])
        cost, best_age, risk = np.mean(scores, axis=0)
        print(
            f"{kind:11} cost {cost:.3f} {np.round(scores, 3)[:, 0]}  best age {best_age:.2f}  "
            f"risk {risk:.2f}  {(time.perf_counter() - started) / len(args.seeds):.0f} s each",
            flush=True,
        )


def disks(args, scratch):
    """The 30-day risk in five folds by device, beside scikit-learn's boosted trees."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import average_precision_score, roc_auc_score

    lives = rul.read_lives(DISKS)
    rows, first = np.arange(len(lives.age)), lives.starts[lives.life]
    week_ago, sums = np.maximum(rows - 7, first), np.cumsum(lives.values, axis=0)
    start = np.maximum(rows - 6, first)
    means = (sums - sums[start] + lives.values[start]) / (rows - start + 1)[:, None]
    changes = (lives.values - lives.values[earlier] for earlier in (week_ago, first))
    features = np.column_stack([lives.age, lives.values, means, *changes])
    fails = lives.failed[lives.life] & (lives.remaining <= 30)
    scored = (lives.remaining > 0) & (fails | (lives.remaining >= 30))
    for seed in args.seeds:
        ours = rul.validate(lives, 5, within=30, seed=seed)
        device = np.unique(lives.units, return_inverse=True)[1]
        has_failed = np.bincount(device, lives.failed) > 0
        fold = stratified_folds(has_failed, 5, np.random.default_rng(seed))[device][lives.life]
        risk = np.zeros(len(rows))
        for own in fold == np.arange(5)[:, None]:
            trees = HistGradientBoostingClassifier(
                learning_rate=0.05, max_iter=60, max_depth=4, min_samples_leaf=50, random_state=0
            )
            trees.fit(features[scored & ~own], fails[scored & ~own])
            risk[own] = trees.predict_proba(features[own])[:, 1]
        theirs = (
            one(fails[scored], risk[scored]) for one in (average_precision_score, roc_auc_score)
        )
        print(
            f"disks, seed {seed}: average precision and AUC {ours.average_precision:.3f} "
            f"{ours.auc:.3f}; trees {next(theirs):.3f} {next(theirs):.3f}; age alone "
            f"{ours.baseline.average_precision:.3f}; Brier skill {ours.brier_skill:.3f}",
            flush=True,
        )


def lifetimes(args, scratch):
    """Ten-year risks of the units still in service, over those of a plain Weibull regression."""
    for file in sorted((DATA / "lifetimes").glob("*.csv")):
        end, event, entry, *attributes = pl.read_csv(file).to_numpy().T
        scores = np.column_stack([event * 0 + 1, *((x - x.mean()) / x.std() for x in attributes)])

        def hazard(age, parameters, scores=scores):
            return (age / 80) ** np.exp(parameters[0]) * np.exp(scores @ parameters[1:])

        def loss(parameters, end=end, event=event, entry=entry):
            at_end = hazard(end, parameters)
            log_hazard = np.log(at_end) + parameters[0]
            return np.mean(at_end - hazard(entry, parameters) - event * log_hazard)

        best = optimize.minimize(loss, np.zeros(1 + scores.shape[1]), tol=1e-9).x
        theirs = -np.expm1(hazard(end, best) - hazard(end + 10, best))
        ours = np.array([one.risk for one in rul.predict(file, rul.fit(file), within=10)])
        ratios = (ours / theirs)[event == 0]
        print(f"{file.stem}: from {ratios.min():.3f} to {ratios.max():.3f}", flush=True)


def equal(args, scratch):
    """Where 14 lives of about 1,100 cycles differ by 1%: the error over that of age alone."""
    for seed in args.seeds:
        random = np.random.default_rng(seed)
        lengths = random.normal(1100, 10, 14).astype(int)
        unit, age = np.repeat(range(14), lengths), np.concatenate([*map(np.arange, lengths)]) + 1
        fade = age / lengths[unit] * random.normal(1, 0.05, 14)[unit]
        columns = {"unit": unit, "cycle": age, "failed": age == lengths[unit]}
        columns |= {f"s{k}": fade**k + random.normal(0, 0.02, len(age)) for k in (1, 2, 3)}
        found = rul.validate(columns, 7)
        others = (lengths.sum() - lengths) / 13
        plain = np.sqrt(np.mean((np.maximum(others[unit] - age, 0) - lengths[unit] + age) ** 2))
        print(
            f"equal lives, seed {seed}: RMSE {found.rmse:.1f}; Weibull {found.baseline.rmse:.1f}; "
            f"mean life less age {plain:.1f}",
            flush=True,
        )


def backtest(args, scratch):
    """The planner's cost over the best rule's, and run-to-failure's hazard over the truth."""

    def show(name, history, life):
        found = fleet.backtest(history, SITES, speed=15, engineers=[1, 2])
        text = ""
        for planner, reactive, *rules in (found.results[:4], found.results[5:9]):
            best = min([reactive, *rules], key=lambda one: one.cost)
            text += f"  crew of {planner.engineers}: {planner.cost / best.cost:.3f} ({best.policy})"
        rate = reactive.failures / (24 * reactive.availability)
        print(f"{name:14}{text}  failures {rate * life:.2f}", flush=True)

    for kind in args.kinds:
        folder = made(kind, args.seeds[0], scratch)
        units = np.load(folder / "truth.npz")["unit"]
        show(kind, folder / "history.csv", len(units) / (units.max() + 1))
    lives = rul.read_lives(DISKS)
    show("disks", lives, len(lives.age) / lives.failed.sum())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (due, disks, lifetimes, equal, backtest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--kinds", nargs="+", default=list(known.kinds(np.random.default_rng(0))))
    arguments = parser.parse_args()
    maintlog.configure()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts:
            parts[name](arguments, folder)
