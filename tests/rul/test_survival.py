"""The default model on fleets whose hazards are known."""

import lightgbm
import numpy as np
import pytest

from maintlog import rul
from maintlog.io.export import export
from maintlog.rul.data.cmapss import HEADER
from maintlog.rul.data.fingerprints import assign_folds, find_out_of_fold, unique_fingerprints
from maintlog.rul.method import ALL_MEMBERS
from maintlog.rul.survival import trees
from maintlog.rul.survival.config import TreeSettings
from maintlog.rul.survival.landmarks import Landmarks

SAMPLES = 200_000


def table(lengths, watched=None, entry=0):
    """Unit, age and flag of lives with these lengths; and the life left at each row."""
    last = lengths if watched is None else np.minimum(lengths, entry + watched)
    unit, age = np.indices((len(lengths), lengths.max() + 1)).reshape(2, -1)
    kept = (age > (entry + 0 * lengths)[unit]) & (age <= last[unit])
    unit, age = unit[kept], age[kept]
    return {"unit": unit, "age": age, "failed": age == lengths[unit]}, lengths[unit] - age


def announced(seed, units):
    """Memoryless lives. A code goes off 3 readings before a failure, or a gauge scatters."""
    random = np.random.default_rng(seed)
    columns, left = table(random.geometric(1 / 60, units) + 12, watched=120)
    by_code = columns["unit"] % 2 == 0
    columns["code"] = 1 * (by_code & (left == 3))
    columns["other code"] = random.poisson(0.03, len(left))
    columns["hum"] = random.normal(50, np.where(~by_code & (left < 10), 4, 1)).round(2)
    return columns, left


def test_sudden_signs_count_and_survive_an_export(tmp_path):
    rul.train(announced(0, 160)[0], tmp_path / "run", samples=SAMPLES)
    columns, left = announced(1, 100)
    model, by_code = rul.restore(tmp_path / "run"), columns["unit"] % 2 == 0
    risk = model.forecast(model.read(columns)).risk(5)
    assert risk[by_code & (left == 2)].mean() > 0.8
    assert risk[~by_code & (left == 2)].mean() > 0.6
    assert risk[left > 12].mean() < 0.04  # Age alone gives 0.07 everywhere.
    export(tmp_path / "run", tmp_path / "small")
    small = rul.restore(tmp_path / "small")
    np.testing.assert_allclose(small.forecast(small.read(columns)).risk(5), risk, atol=0.02)
    until_the_code = {name: own[by_code & (left >= 3)] for name, own in columns.items()}
    alarmed = [one for one in rul.predict(until_the_code, model) if one.age < 100]
    assert {min(one.drivers, key=one.drivers.get) for one in alarmed} == {"code"}


@pytest.mark.parametrize("sensors", [(), ("noise", "constant"), ("codes",)])
def test_sensors_that_say_nothing_leave_the_age_model(sensors):
    random = np.random.default_rng(0)
    columns, left = table(random.geometric(1 / 60, 150), watched=120)
    made = {"noise": random.normal(size=len(left)), "constant": 0 * left}
    made["codes"] = random.poisson(0.1, len(left))
    model = rul.fit(columns | {name: made[name] for name in sensors}, samples=SAMPLES)
    assert "by age alone: this is the age model" in model.notes[0]
    rate = np.sum(columns["failed"] & (columns["age"] > 1)) / np.sum(left > 0)
    risk = model.forecast(model.read(columns | made)).risk(10)
    np.testing.assert_allclose(risk, 1 - (1 - rate) ** 10, rtol=0.03)


def test_lives_entered_late_forecast_units_that_are_watched_from_new():
    def fleet(seed, units, late):
        random = np.random.default_rng(seed)
        lengths = random.integers(150, 350, units)
        watch = (25, random.integers(0, 300, units)) if late else ()
        columns, left = table(lengths, *watch)
        wear = columns["age"] / lengths[columns["unit"]] + random.normal(0, 0.02, len(left))
        return columns | {"wear": 5 + wear}, left

    model, (columns, left) = rul.fit(fleet(0, 700, True)[0], samples=SAMPLES), fleet(1, 40, False)
    risk, fails = model.forecast(model.read(columns)).risk(10)[left > 0], left[left > 0] <= 10
    assert risk.mean() / fails.mean() == pytest.approx(1, abs=0.2)
    assert np.mean((risk - fails) ** 2) < 0.3 * fails.var()


@pytest.mark.slow
def test_where_lives_are_nearly_equal_sensors_do_not_spoil_what_age_tells():
    def fleet(seed, units):
        random = np.random.default_rng(seed)
        columns, left = table(lengths := random.normal(400, 4, units).astype(int))
        fade = columns["age"] * (random.normal(1, 0.05, units) / lengths)[columns["unit"]]
        return columns | {"fade": fade + random.normal(0, 0.02, len(left))}, left

    model, (columns, left) = rul.fit(fleet(0, 14)[0], samples=SAMPLES), fleet(1, 40)
    by_age = np.sqrt(np.mean((np.maximum(399.5 - columns["age"], 0) - left) ** 2))
    assert rul.evaluate(columns, model).rmse < 1.2 * by_age


@pytest.mark.slow
def test_validation_suits_censoring_and_shows_age_alone(answer, tmp_path):
    columns = announced(0, 160)[0]
    np.savetxt(
        tmp_path / "a.csv",
        np.transpose([*columns.values()]),
        "%g",
        ",",
        header=",".join(columns),
        comments="",
    )
    found = answer(f"rul validate a.csv --folds 2 --within 3 --samples {SAMPLES} --plot risk.svg")
    assert found["auc"] > 0.95 > 0.7 > found["baseline"]["auc"]
    assert found["average_precision"] > 5 * found["baseline"]["average_precision"]
    assert found["brier_skill"] > 0.4 > 0.05 > found["baseline"]["brier_skill"]
    assert found["concordance"] > found["baseline"]["concordance"]
    assert [fold["score"] for fold in found["folds"]] == [None, None]
    assert "predicted risk" in (tmp_path / "risk.svg").read_text()


def test_stored_trees_give_what_lightgbm_gives(monkeypatch):
    random, boosters, train = np.random.default_rng(0), [], lightgbm.train
    monkeypatch.setattr(
        lightgbm, "train", lambda *given: boosters.append(train(*given)) or boosters[-1]
    )
    covariates = np.c_[random.normal(size=(2000, 2)), random.integers(-1, 2, 2000)].astype("f")
    remaining, rows = (
        random.exponential(np.exp(covariates[:, 0] + covariates[:, 2])),
        np.arange(2000),
    )
    landmarks = Landmarks(rows, rows, remaining, rows >= 0, np.ones(2000))
    forests = trees.grow_forests(
        TreeSettings(rounds=9), covariates, landmarks, rows, [0.2, 1, 3], 0
    )
    expected = np.transpose([booster.predict(covariates, raw_score=True) for booster in boosters])
    assert expected.std(axis=0).min() > 0.1
    np.testing.assert_allclose(
        trees.log_odds(forests, covariates).reshape(2000, -1), expected, atol=1e-5
    )


def test_lives_that_start_alike_keep_their_own_folds_as_they_grow():
    columns, left = table(np.arange(40, 64))
    columns["errors"] = (columns["age"] > 20) * (1 + columns["unit"])

    def until(remaining):
        return rul.read_lives({name: own[left >= remaining] for name, own in columns.items()})

    folds = assign_folds(until(5), 8, np.random.default_rng(0))
    out_of_fold = dict(zip(unique_fingerprints(until(5)), folds, strict=True))
    assert np.bincount(folds).tolist() == [3] * 8
    assert find_out_of_fold(out_of_fold, until(0)).tolist() == folds.tolist()
    columns["errors"] *= -1
    assert set(find_out_of_fold(out_of_fold, until(0))) == {ALL_MEMBERS}


@pytest.mark.slow
def test_five_failures_of_filters_are_enough_to_use_their_pressure(data):
    folder = data / "filter-clogging"
    header, *rows = (folder / "Train_Data_CSV.csv").read_text().splitlines()
    swapped = {"RUL": "Dust_feed", "Dust_feed": "RUL"}  # As published.
    names = [swapped.get(name, name) for name in header.split(",")]
    model = rul.fit(dict(zip(names, np.array([row.split(",") for row in rows]).T, strict=True)))
    assert not any("the age model" in note for note in model.notes)
    assert rul.evaluate(folder / "Test_Data_CSV.csv", model).rmse < 10.5  # Age alone has 12.


@pytest.mark.slow
def test_healthy_readings_count_past_the_oldest_age_seen(data):
    rows = np.loadtxt(data / "cmapss" / "train_FD001.txt")
    ends = np.append(np.diff(rows[:, 0]) != 0, True)
    watched = rows[:, 1] <= 200
    columns = dict(zip(HEADER, rows[watched].T, strict=True)) | {"failed": ends[watched]}
    model = rul.fit(columns, cap=125)
    later = [data / "cmapss" / f"{part}_FD001.txt" for part in ("test", "RUL")]
    # By the age model's tail, engines that live past 250 cycles bring this to 13.5.
    assert rul.evaluate(later[0], model, later[1]).rmse < 11.5
