"""Faulty readings are left out and named; real jumps count."""

import numpy as np
import pytest

from maintlog import rul
from maintlog.rul.data.faults import find_faults, find_limits

pytestmark = pytest.mark.xdist_group("life")


def history(seed=0):
    """Forty lives of a warming gauge, a load that is often zero and a counter that leaps."""
    random = np.random.default_rng(seed)
    age = np.tile(np.arange(1, 101), 40)
    leaps = random.integers(1, 50_000, 4000) * (random.random(4000) < 0.01)
    return {
        "unit": np.repeat(range(40), 100),
        "age": age,
        "heat": (60 + age / 10 + random.normal(0, 0.3, 4000)).round(2),
        "load": np.maximum(random.normal(5, 3, 4000), 0).round(2),
        "errors": leaps.reshape(40, 100).cumsum(axis=1).ravel(),
    }


@pytest.mark.parametrize(
    ("written", "left_out"),
    [
        ([-999], [0]),
        ([9999, 9999], [0, 1]),
        ([0, 0, 0, 0, 0], [0, 1, 2, 3, 4]),
        ([4444.4] * 4, [0, 1, 2, 3]),
        ([250], [0]),
        ([95.1, 95.6, 94.8], [0]),  # A real jump, once a second reading confirms it.
        ([73.0], []),
        ([65.0] * 7, [5, 6]),
    ],
)
def test_the_same_faults_are_found_in_training_and_in_service(written, left_out):
    dirty = history()
    dirty["heat"][250 : 250 + len(written)] = written
    lives = rul.read_lives(dirty)
    for limits in (find_limits(lives), find_limits(rul.read_lives(history(1)))):
        assert np.argwhere(find_faults(lives, limits)).tolist() == [[250 + k, 0] for k in left_out]


def test_a_spike_that_comes_before_failures_is_a_sign():
    columns = history() | {"failed": np.tile(np.arange(100) == 99, 40)}
    columns["heat"][97::100] += 60
    lives = rul.read_lives(columns)
    assert not find_faults(lives, find_limits(lives)).any()


@pytest.fixture
def forecast(fleet, trained):
    """Predicts for one unit with this much life left, after `change` to its columns."""
    model, (columns, left) = rul.restore(trained.workdir), fleet(1, 1, ends=False)

    def predict(remaining, change=lambda own: None):
        own = {name: column[left >= remaining].copy() for name, column in columns.items()}
        change(own)
        return rul.predict(own, model)[0]

    return predict


@pytest.mark.parametrize("remaining", [8, 45])
@pytest.mark.parametrize(
    ("names", "rows", "value"),
    [(["shake"], 1, -999), (["heat"], 1, 9999), (["heat", "shake"], 5, 0)],
)
def test_a_fault_hardly_changes_a_forecast_and_is_named(forecast, remaining, names, rows, value):
    def spoil(own):
        for name in names:
            own[name][-rows:] = value

    clean, dirty = forecast(remaining), forecast(remaining, spoil)
    assert dirty.rul == pytest.approx(clean.rul, abs=3)
    assert clean.note is None
    assert f"faulty readings left out: {names[0]} ({value} at" in dirty.note


def test_the_other_gauges_stand_in_for_a_probe_that_has_long_been_dead(forecast):
    def kill(own):
        own["heat"][-35:] = 0

    assert forecast(6, kill).rul == pytest.approx(6, abs=3)


def test_blank_rows_count_as_absent(forecast):
    def blank(own):
        for name in ("load", "heat", "shake", "static"):
            own[name][-20:] = np.nan

    assert forecast(5, blank) == forecast(25)


def test_a_real_jump_counts_and_an_unfamiliar_unit_gets_a_wider_interval(forecast):
    def jump(size):
        def change(own):
            own["heat"][-4:] += 8 * size
            own["shake"][-4:] += size

        return forecast(45, change)

    healthy, worn, strange = jump(0), jump(0.8), jump(4)
    assert max(worn.rul, strange.rul) < healthy.rul / 2
    assert worn.note is None
    assert "unlike any in training" in strange.note
    assert strange.high - strange.low > max(one.high - one.low for one in (healthy, worn))
