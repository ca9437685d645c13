import numpy as np
import pytest
from scipy import stats

from maintlog import InputError, rul
from maintlog.io.spreadsheets.output import write_table
from maintlog.rul.distribution import LEVELS, LocationScale, SurvivalCurves, error_quantiles

pytestmark = pytest.mark.xdist_group("life")


def test_it_finds_the_wear_and_its_intervals_cover(fleet, trained):
    columns, left = fleet(1, 150, ends=False)
    scores = rul.evaluate(columns | {"RUL": left}, trained.workdir)
    assert scores.rmse < 3.5  # Age alone gives over 11.
    assert 0.85 < scores.coverage < 0.98
    assert "static" in trained.notes[0]


def test_a_model_fitted_in_memory_is_the_trained_one(fleet, trained):
    fitted, saved = rul.fit(fleet(0)[0], cap=50, samples=150_000), rul.restore(trained.workdir)
    assert rul.predict(fleet(1, 3)[0], fitted) == rul.predict(fleet(1, 3)[0], saved)


def test_a_forecast_uses_no_later_reading(fleet, trained):
    model, columns = rul.restore(trained.workdir), fleet(1)[0]
    early = columns["cycle"] <= 30
    whole = model.forecast(model.read(columns)).rul[early]
    cut = model.forecast(model.read({name: column[early] for name, column in columns.items()}))
    np.testing.assert_allclose(cut.rul, whole, atol=1e-3)


def test_held_out_forecasts_come_from_members_that_did_not_see_the_life(fleet, trained):
    model = rul.restore(trained.workdir)
    assert np.bincount(list(model.problem.judges.values())).tolist() == [5] * 8
    for seed, unseen in ((0, False), (1, True)):
        lives, forecast = model.held_out(model.read(fleet(seed)[0]))
        assert np.allclose(forecast.rul, model.forecast(lives).rul) == unseen


def test_predict_keeps_every_unit_and_says_what_drives_it(
    fleet, trained, answer, command, tmp_path
):
    columns, left = fleet(2, 6, running=True)
    rows = [
        list(row) for row in zip(*(column.tolist() for column in columns.values()), strict=True)
    ]
    rows += [["=007", 1, 10, 60, 2, 0], ["blank", 5, "", "", "", ""]]
    write_table(tmp_path / "now.xlsx", list(columns), rows)
    line = f"rul predict now.xlsx --model {trained.workdir}"
    found = {
        one["unit"]: one for one in answer(f"{line} --plot life.png --out life.csv")["predictions"]
    }
    assert len(found) == 8
    assert all(one["low"] <= one["rul"] <= one["high"] <= 50 for one in found.values())
    assert found["=007"]["capped"]
    assert found["blank"]["note"].startswith("no values of")
    worn = found[str(columns["unit"][left.argmin()])]
    assert worn["rul"] == pytest.approx(left.min(), abs=5)
    assert min(worn["drivers"], key=worn["drivers"].get) in ("heat", "shake")
    write_table(tmp_path / "now.xlsx", list(columns)[:3], [row[:3] for row in rows])
    assert "the column 'heat' is missing" in command(line)[2]


@pytest.mark.slow
def test_censored_units_keep_it_from_underrating_life(fleet, tmp_path):
    (columns, left), (later, truth) = fleet(0, 80), fleet(1, 100)
    early, short = columns["cycle"] <= 70, columns["cycle"] + left <= 70
    censored = {name: column[early] for name, column in (columns | {"failed": short}).items()}
    fitted = rul.train(censored, tmp_path, cap=100, samples=150_000)
    new = later["cycle"] == 5
    model = rul.restore(tmp_path)
    predicted = model.forecast(model.read(later)).rul[new].mean()
    assert fitted.censored > fitted.failures
    # The failed ones alone lasted 60 cycles on average, and all of them 80.
    assert predicted == pytest.approx(truth[new].mean(), abs=8)


@pytest.mark.slow
def test_it_adapts_to_a_shifted_fleet_whose_units_all_run(fleet, trained, tmp_path):
    rul.adapt(fleet(0)[0], fleet(3, 60, True, 25.0)[0], tmp_path, cap=50, samples=150_000)
    columns, left = fleet(4, offset=25.0, ends=False)
    adapted, plain = (
        rul.evaluate(columns | {"RUL": left}, run) for run in (tmp_path, trained.workdir)
    )
    assert adapted.rmse < min(6, plain.rmse / 2)


@pytest.mark.parametrize("shift", [{"signal": 0.5}, {"stretch": 1.6}])
def test_adapted_intervals_allow_for_weaker_signals_and_longer_lives(fleet, tmp_path, shift):
    rul.adapt(fleet(0)[0], fleet(3, 60, True, **shift)[0], tmp_path, cap=50, samples=150_000)
    scores = rul.evaluate(fleet(4, **shift)[0], tmp_path)
    assert scores.coverage >= 0.85
    assert scores.width < 30


def test_a_unit_that_has_failed_is_said_to_have(fleet, trained):
    columns, left = fleet(1, 2)
    assert {(one.status, one.rul, one.risk) for one in rul.predict(columns, trained.workdir)} == {
        ("failed", 0, 1)
    }
    rows = rul.predict(columns, trained.workdir, within=10, every_row=True)
    assert [one.status == "failed" for one in rows] == (left == 0).tolist()
    assert [one.time for one in rows] == columns["cycle"].tolist()
    assert np.mean(np.array([one.risk > 0.5 for one in rows]) == (left <= 10)) > 0.97


def test_scores_need_the_truth(fleet, trained):
    with pytest.raises(InputError, match="give --truth"):
        rul.evaluate(fleet(1, ends=False)[0], trained.workdir)


def test_error_quantiles_are_kaplan_meiers():
    errors, bounds = np.random.default_rng(0).normal([[0], [1]], 1, (2, 50_000))
    found = error_quantiles(np.minimum(errors, bounds), errors <= bounds)
    np.testing.assert_allclose(found[2:-2], stats.norm.ppf(LEVELS)[2:-2], atol=0.04)


def test_a_later_forecast_is_conditioned_on_lasting():
    uniform = LocationScale.of(np.zeros(2), np.full(2, 100), np.zeros(2, int), LEVELS[None], 200)
    np.testing.assert_allclose(uniform.later(np.array([0, 60]), 0.5), [50, 20])
    np.testing.assert_allclose(uniform.risk(25), 0.25)


def test_a_tabulated_curve_has_the_exponentials_moments():
    times = np.arange(0, 200, 0.5)
    curves = SurvivalCurves.of(times, np.array([times / 20, times / 20], "f"), 50)
    later = curves.after(np.array([0, 500]))
    np.testing.assert_allclose(later.rul, 20 * (1 - np.exp(-2.5)), rtol=1e-3)
    np.testing.assert_allclose(later.quantile(0.5), 20 * np.log(2), rtol=1e-3)
    np.testing.assert_allclose(later.risk(300), 1 - np.exp(-15), rtol=1e-4)


@pytest.mark.slow
def test_it_beats_the_best_published_figure_on_fd001(data, answer):
    folder = data / "cmapss"
    answer(f"rul train {folder}/train_FD001.txt --cap 125 --workdir run")
    scores = answer(
        f"rul evaluate {folder}/test_FD001.txt --model run --truth {folder}/RUL_FD001.txt"
    )
    assert (scores["rows"], scores["cap"]) == (100, 125)
    assert scores["rmse"] < 10.61
