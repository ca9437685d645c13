"""The Weibull regression and lifetime tables, against SciPy and published fits."""

import numpy as np
import pytest
from scipy import stats

from maintlog import InputError, rul
from maintlog.rul.survival.weibull import fit_age_model


def lifetimes(seed, count=3000, shape=2.5, ratio=1.0, entered=0.0):
    """Lives of scale 100, or `ratio` times that for make B, watched for 60 from their entry."""
    random = np.random.default_rng(seed)
    make, entry = random.choice(["A", "B"], count), random.uniform(0, entered, count)
    life = np.where(make == "B", 100 * ratio, 100) * random.weibull(shape, count)
    end = np.minimum(life, entry + 60)
    columns = {"time": end, "event": life == end, "entry": entry, "make": make}
    return {name: column[life > entry] for name, column in columns.items()}


def test_it_is_scipys_fit_to_censored_lives():
    table = lifetimes(0)
    data = stats.CensoredData.right_censored(table["time"], ~table["event"])
    shape, _, scale = stats.weibull_min.fit(data, 2, floc=0, scale=90)
    found = fit_age_model(rul.read_lives(table))
    assert (*found.shapes, *found.scales) == pytest.approx((shape, scale), rel=2e-3)
    assert not found.columns


def test_late_entry_and_attributes_are_accounted_for():
    lives = rul.read_lives(lifetimes(0, 8000, ratio=1.6, entered=150))
    found = fit_age_model(lives)
    scales = np.unique(found.scales[0] / found.pace(lives))
    np.testing.assert_allclose([*found.shapes, *scales], [2.5, 100, 160], rtol=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_no_ageing_where_there_is_none(seed):
    assert fit_age_model(rul.read_lives(lifetimes(seed, 200, shape=1))).shapes == (1,)


def test_a_bathtub_gets_both_its_sides():
    random = np.random.default_rng(0)
    life = np.minimum(600 * random.weibull(0.6, 2000), 100 * random.weibull(5, 2000))
    found = fit_age_model(rul.read_lives({"duration": life}, rul.Layout(failed="all")))
    np.testing.assert_allclose(sorted(found.shapes), [0.6, 5], rtol=0.12)


def test_the_transformers_have_their_published_scale_and_shape(data):
    found = fit_age_model(rul.read_lives(data / "lifetimes" / "power_transformer.csv"))
    assert (*found.scales, *found.shapes) == pytest.approx((81.4, 3.47), rel=2e-3)


def test_a_lifetime_table_trains_and_predicts_from_each_units_age(tmp_path):
    fitted = rul.train(lifetimes(1, 8000, ratio=1.6, entered=150), tmp_path)
    assert any("by age and make: this is the age model" in note for note in fitted.notes)
    now = {"time": [50, 90, 90], "make": ["A", "A", "B"]}
    found = rul.predict(now, tmp_path, within=20)
    truth = stats.weibull_min(2.5, scale=[100, 100, 160])
    risks = 1 - truth.sf(np.add(now["time"], 20)) / truth.sf(now["time"])
    np.testing.assert_allclose([one.risk for one in found], risks, rtol=0.1)
    assert [(one.unit, one.time) for one in found] == [("1", 50), ("2", 90), ("3", 90)]


def test_it_claims_nothing_past_the_ages_it_has_seen():
    life = np.random.default_rng(0).exponential(1000, 300).astype(int) + 1
    watched = np.minimum(life, 100)
    unit, day = np.repeat(range(300), watched), np.concatenate([*map(np.arange, watched)]) + 1
    model = rul.fit({"unit": unit, "day": day, "failed": day == life[unit]})
    (young, old) = rul.predict({"unit": ["young", "old"], "day": [60, 400]}, model)[::-1]
    assert young.capped
    assert young.high == model.problem.cap == 99
    assert young.rul > 90
    assert "unlike any in training" in old.note
    assert "rests on the fitted tail" in model.notes[1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": [5, 3], "event": [1, 0], "entry": [0, 4]}, "line 3: entry is later than time"),
        ({"time": [5, -3], "event": [1, 0]}, "line 3: an age is negative"),
        ({"time": [1, 2, 3, 1, 2, 3], "failed": [0, 0, 1, 0, 0, 1]}, "no column of units"),
    ],
)
def test_faulty_lifetimes_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        rul.read_lives(columns)
