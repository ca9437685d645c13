"""Forecasts and decisions on fleets that are censored, entered late or dirty, against known truth.

    python benchmarks/fleets.py [due] [disks] [azure] [lifetimes] [equal] [backtest] [azure_costs]
        [--seeds 10 11 12]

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
from maintlog.rul.validation import folds_by_unit

sys.path.append(str(DATA.parent / "tools"))
known = importlib.import_module("known_fleets")
DISKS, SITES = DATA / "disks" / "device_failure.csv", DATA / "fleet" / "sites.csv"
AZURE = rul.Layout(
    failures=DATA / "azure" / "PdM_failures.csv",
    renewals=DATA / "azure" / "PdM_maint.csv",
    alarms=DATA / "azure" / "PdM_errors.csv",
    attributes=DATA / "azure" / "PdM_machines.csv",
)
FOLDS = 5
DISK_HORIZON, AZURE_HORIZON = 30, 2  # Days.
TREND_ROWS = 7  # Over which the trees' features take means and changes.


def make_fleet(kind, seed, scratch):
    """Writes a simulated fleet of that kind, and returns its folder."""
    folder = Path(scratch, f"{kind}-{seed}")
    known.make(lambda rng: known.kinds(rng)[kind], folder, seed)
    return folder


def due(args, scratch):
    """The cost of following `due` at every reading, over the oracle's; and risk over the truth."""
    for kind in args.kinds:
        scores, started = [], time.perf_counter()
        for seed in args.seeds:
            folder = make_fleet(kind, seed, scratch)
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


def tree_features(lives):
    """By row: the age, and each column's value, recent mean, recent change and whole change."""
    values, rows, first = lives.values, np.arange(len(lives.age)), lives.starts[lives.life]
    sums, window_start = np.cumsum(values, axis=0), np.maximum(rows - TREND_ROWS + 1, first)
    window_sums = sums - sums[window_start] + values[window_start]
    recent_mean = window_sums / (rows - window_start + 1)[:, None]
    recent_change = values - values[np.maximum(rows - TREND_ROWS, first)]
    return np.column_stack([lives.age, values, recent_mean, recent_change, values - values[first]])


def tree_scores(lives, within, seed):
    """The average precision and AUC of scikit-learn's trees, on `validate`'s rows and folds."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import average_precision_score, roc_auc_score

    features = tree_features(lives)
    fails = lives.failed[lives.life] & (lives.remaining <= within)
    outcome_known = (lives.remaining > 0) & (fails | (lives.remaining >= within))
    fold = folds_by_unit(lives, FOLDS, seed)[lives.life]
    risk = np.zeros(len(features))
    for index in range(FOLDS):
        test, training = fold == index, outcome_known & (fold != index)
        trees = HistGradientBoostingClassifier(
            learning_rate=0.05, max_iter=60, max_depth=4, min_samples_leaf=50, random_state=0
        )
        trees.fit(features[training], fails[training])
        risk[test] = trees.predict_proba(features[test])[:, 1]
    scored = fails[outcome_known], risk[outcome_known]
    return average_precision_score(*scored), roc_auc_score(*scored)


def show_beside_trees(name, ours, trees):
    print(
        f"{name}: average precision and AUC {ours.average_precision:.3f} {ours.auc:.3f}; "
        f"trees {trees[0]:.3f} {trees[1]:.3f}; age alone {ours.baseline.average_precision:.3f}; "
        f"Brier skill {ours.brier_skill:.3f}",
        flush=True,
    )


def disks(args, scratch):
    """The 30-day risk in five folds by device, beside scikit-learn's boosted trees."""
    lives = rul.read_lives(DISKS)
    for seed in args.seeds:
        ours = rul.validate(lives, FOLDS, within=DISK_HORIZON, seed=seed)
        show_beside_trees(f"disks, seed {seed}", ours, tree_scores(lives, DISK_HORIZON, seed))


def azure(args, scratch):
    """Each component's 2-day risk from the four logs, likewise."""
    components = rul.read_components(None, AZURE)
    for seed in args.seeds:
        ours = rul.validate(components, FOLDS, within=AZURE_HORIZON, seed=seed)
        trees = [tree_scores(lives, AZURE_HORIZON, seed) for lives in components.values()]
        for own, scores in zip(ours.components, trees, strict=True):
            show_beside_trees(f"azure, seed {seed}, {own.component}", own, scores)
        show_beside_trees(f"azure, seed {seed}, mean", ours, np.mean(trees, axis=0))


def weibull_risks(table, within):
    """By proportional hazards, fitted with censoring and left truncation."""
    end, event, entry, *attributes = table.to_numpy().T
    standardised = [(column - column.mean()) / column.std() for column in attributes]
    design = np.column_stack([np.ones(len(end)), *standardised])
    typical_age = 80  # It only conditions the search.

    def cumulative_hazard(age, parameters):
        log_shape, coefficients = parameters[0], parameters[1:]
        return (age / typical_age) ** np.exp(log_shape) * np.exp(design @ coefficients)

    def negative_log_likelihood(parameters):
        at_end = cumulative_hazard(end, parameters)
        log_hazard = np.log(at_end) + parameters[0]  # Less a constant.
        return np.mean(at_end - cumulative_hazard(entry, parameters) - event * log_hazard)

    best = optimize.minimize(negative_log_likelihood, np.zeros(1 + design.shape[1]), tol=1e-9).x
    return -np.expm1(cumulative_hazard(end, best) - cumulative_hazard(end + within, best))


def lifetimes(args, scratch):
    """Ten-year risks of the units still in service, over those of a plain Weibull regression."""
    for file in sorted((DATA / "lifetimes").glob("*.csv")):
        table = pl.read_csv(file)
        ours = np.array([one.risk for one in rul.predict(file, rul.fit(file), within=10)])
        in_service = table["event"].to_numpy() == 0
        ratios = (ours / weibull_risks(table, within=10))[in_service]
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
        mean_of_others = (lengths.sum() - lengths) / (len(lengths) - 1)
        errors = np.maximum(mean_of_others[unit] - age, 0) - (lengths[unit] - age)
        plain = np.sqrt(np.mean(errors**2))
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
        for size in (1, 2):
            planner, reactive, *rules, _ = (one for one in found.results if one.engineers == size)
            best = min([reactive, *rules], key=lambda one: one.cost)
            text += f"  crew of {size}: {planner.cost / best.cost:.3f} ({best.policy})"
        rate = reactive.failures / (len(pl.read_csv(SITES)) * reactive.availability)
        print(f"{name:14}{text}  failures {rate * life:.2f}", flush=True)

    for kind in args.kinds:
        folder = make_fleet(kind, args.seeds[0], scratch)
        units = np.load(folder / "truth.npz")["unit"]
        show(kind, folder / "history.csv", len(units) / (units.max() + 1))
    lives = rul.read_lives(DISKS)
    show("disks", lives, len(lives.age) / lives.failed.sum())


def azure_costs(args, scratch):
    """Each policy's cost on Azure's logs, at invented sites where a failure costs five renewals."""
    x, y = np.random.default_rng(0).uniform(0, 60, (2, 100))
    costs = {"pm_cost": [1] * 100, "cm_cost": [5] * 100, "downtime_cost": [0] * 100}
    sites = {"asset": range(1, 101), "x": x, "y": y} | costs
    for one in fleet.backtest(None, sites, AZURE, speed=400, engineers=[6, 10]).results:
        print(f"{one.policy:12} crew of {one.engineers}: {one.cost:.2f} +- {one.ci95:.2f}")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (due, disks, azure, lifetimes, equal, backtest, azure_costs)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--kinds", nargs="+", default=list(known.kinds(np.random.default_rng(0))))
    arguments = parser.parse_args()
    maintlog.configure()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts:
            parts[name](arguments, folder)
