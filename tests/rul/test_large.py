"""Long tables, which are held in single precision and worked on in batches."""

import numpy as np
import pytest

from maintlog import rul
from maintlog.rul.data import faults, inputs, large
from maintlog.rul.features.conditions import find_conditions
from maintlog.rul.survival.covariates import Covariates
from maintlog.rul.survival.imputation import Imputer


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    unit, cycle = np.indices((30, 100)).reshape(2, -1)
    values = (10 + cycle[:, None] / 20 + random.normal(size=(3000, 4))).round(2)
    values[random.integers(0, 3000, 50), 0] = np.nan
    values[[70, 2950], 1] = 999.9
    sensors = {f"s{number}": column for number, column in enumerate(values.T)}
    return {"unit": unit, "cycle": cycle, "failed": (cycle == 99) & (unit < 4), **sensors}


def as_large(monkeypatch):
    for module in (large, inputs):
        monkeypatch.setattr(module, "LARGE", 1000)
    monkeypatch.setattr(large, "_BATCH_VALUES", 3200)


def test_batches_give_what_the_whole_gives(table, monkeypatch):
    lives = rul.read_lives(table)
    limits, conditions = faults.find_limits(lives), find_conditions(lives, 100)
    covariates = Covariates.fit(lives, conditions, np.arange(4), np.arange(0), 100, True)
    imputer = Imputer(conditions, covariates.gauges, 100).fit(lives)
    rows = np.random.default_rng(1).integers(0, 3000, 200)

    def features(lives):
        mended = imputer(faults.without_faults(lives, limits))
        return covariates.at(mended, rows)

    whole = features(lives)
    as_large(monkeypatch)
    single = rul.read_lives(table)
    assert single.values.dtype == np.float32
    found = faults.find_faults(single, faults.find_limits(single))
    assert np.flatnonzero(found[:, 1]).tolist() == [70, 2950]
    np.testing.assert_allclose(features(single), whole, atol=1e-4)


def test_a_sample_has_the_rare_failures_and_a_large_count_keeps_its_digits(table, monkeypatch):
    as_large(monkeypatch)
    assert large.sample(rul.read_lives(table)).counts() == {
        "lives": 8,
        "failures": 4,
        "censored": 4,
    }
    counted = rul.read_lives(table | {"revolutions": 10**9 + table["cycle"]})
    assert counted.values[1, -1] == 10**9 + 1
