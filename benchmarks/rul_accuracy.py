"""The default model's accuracy: on C-MAPSS, on damaged copies of it, and across fleets."""

import itertools
import sys
import tempfile

import numpy as np
from sides import DATA

import maintlog
from maintlog import rul
from maintlog.rul.data.cmapss import HEADER, SUBSETS

RANDOM = np.random.default_rng(0)


def rows(part, subset):
    return np.loadtxt(DATA / "cmapss" / f"{part}_{subset}.txt")


def table(array, **more):
    return dict(zip(HEADER, array.T, strict=True)) | more


def last_cycle(array):
    units = array[:, 0].astype(int)
    ends = np.zeros(units.max() + 1)
    np.maximum.at(ends, units, array[:, 1])
    return ends[units]


def blanked(array):
    holes = RANDOM.random(array.shape) < 0.1 * (np.arange(array.shape[1]) >= 2)
    return np.where(holes, np.nan, array)


def fit(*data, cap=125):
    layout = rul.Layout(failed=None if {"failed", "RUL"} & data[0].keys() else "all")
    with tempfile.TemporaryDirectory() as workdir:
        (rul.train if len(data) == 1 else rul.adapt)(*data, workdir, layout, cap=cap)
        return rul.restore(workdir)


def show(case, scores):
    print(
        f"{case:34} RMSE {scores.rmse:5.2f}  "
        f"mean error {scores.mean_error:5.2f}  "
        f"coverage {scores.coverage:.3f}  width {scores.width:4.1f}",
        flush=True,
    )
    return scores


def scored(case, model, subset, array=None):
    data = table(rows("test", subset) if array is None else array)
    return show(case, rul.evaluate(data, model, DATA / "cmapss" / f"RUL_{subset}.txt"))


def subsets():
    found = [scored(subset, fit(table(rows("train", subset))), subset) for subset in SUBSETS]
    pooled = np.average([(s.coverage, s.width) for s in found], 0, [s.rows for s in found])
    print(f"mean RMSE {np.mean([s.rmse for s in found]):.2f}; coverage and width {pooled.round(3)}")


def damage():
    train, later = rows("train", "FD001"), rows("test", "FD001")
    model, ends = fit(table(train)), last_cycle(train)
    scored("last 30 rows", model, "FD001", later[later[:, 1] > last_cycle(later) - 30])
    scored("10% blank in the test", model, "FD001", blanked(later))
    scored("10% blank in both", fit(table(blanked(train))), "FD001", blanked(later))
    early = train[:, 1] <= 200
    scored("censored at 200", fit(table(train[early], failed=ends[early] <= 200)), "FD001")
    scored("censored ones dropped", fit(table(train[ends <= 200])), "FD001")


def transfer():
    for least, most in ((1, 1), (0.3, 0.8)):
        found = []
        for source, subset in itertools.permutations(SUBSETS, 2):
            target = rows("train", subset)
            kept = RANDOM.uniform(least, most, 1000)[target[:, 0].astype(int)] * last_cycle(target)
            model = fit(table(rows("train", source)), table(target[target[:, 1] <= kept]))
            found.append(scored(f"{source} to {subset}, {least} to {most}", model, subset))
        print("mean RMSE and coverage", np.mean([(s.rmse, s.coverage) for s in found], 0).round(2))


def filters():
    header, *body = (DATA / "filter-clogging" / "Train_Data_CSV.csv").read_text().splitlines()
    swap = {"RUL": "Dust_feed", "Dust_feed": "RUL"}
    mended = [swap.get(name, name) for name in header.split(",")]
    model = fit(
        dict(zip(mended, np.array([line.split(",") for line in body]).T, strict=True)), cap=None
    )
    show("filters", rul.evaluate(DATA / "filter-clogging" / "Test_Data_CSV.csv", model))


if __name__ == "__main__":
    maintlog.configure()
    for part in (subsets, damage, filters, transfer):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
