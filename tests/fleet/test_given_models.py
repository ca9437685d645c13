"""Plans from the earlier kinds of model, and in a folder that version 0.1.0 planned in.

The fixture has that folder's inputs and outputs, and in `forecasts.json` each asset's `rul`, `low`
and `high` as that version gave them. Its lives last 25 to 50 cycles, and their heat foretells it.
"""

import json
import shutil
from pathlib import Path

import pytest

from maintlog import rul

PLAN = "plan --history history.csv --readings readings.csv --sites sites.csv --out ."

pytestmark = pytest.mark.usefixtures("short_replays")


@pytest.fixture
def old_model(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "plan-0.1.0.zip", tmp_path)
    (model,) = (tmp_path / "fitted").glob("model-*")
    return model


def first_repair(plan):
    return next(order["asset"] for order in plan["orders"] if order["action"] == "repair")


@pytest.mark.slow
def test_a_folder_of_the_first_release_is_learned_anew_and_its_model_still_serves(
    old_model, answer, tmp_path
):
    stored = {file: file.read_bytes() for file in old_model.rglob("*") if file.is_file()}
    anew = answer(f"{PLAN} --samples 50000")
    assert anew["refitted"]
    assert first_repair(anew) == "worn"
    assert {file: file.read_bytes() for file in stored} == stored
    assert len(list((tmp_path / "fitted").glob("*.json"))) == 1

    plan = answer(f"{PLAN} --model {old_model}")
    released = json.loads((tmp_path / "forecasts.json").read_text())
    # The ages differ, and are no clock: each forecast counts from its own last reading.
    assert plan["as_of"] is None
    for asset in plan["assets"]:
        forecast = [asset["rul"], asset["low"], asset["high"]]
        assert forecast == pytest.approx(released[asset["asset"]], abs=0.01)
    assert first_repair(plan) == "worn"
    cost = {result["policy"]: result["cost"] for result in plan["results"]}
    assert cost["planner"] < 0.3 * cost["reactive"]


@pytest.mark.slow
@pytest.mark.usefixtures("old_model")
def test_a_windowed_run_plans_from_the_lives_that_it_did_not_learn_from(answer, command, tmp_path):
    small = {"window": 3, "extractor.widths": [8], "regression.widths": [8], "cap": 30}
    small |= {"learning_rate": 0.02, "extractor.dropout": 0, "regression.dropout": [0, 0]}
    history = tmp_path / "history.csv"
    header, *rows = history.read_text().splitlines()
    learned = [row for row in rows if int(row.split(",")[0].removeprefix("old")) < 10]
    (tmp_path / "half.csv").write_text("\n".join([header, *learned]))
    run = tmp_path / "window"
    rul.train(tmp_path / "half.csv", run, config="lstm-paper", overrides=small, samples=60_000)

    plan = answer(f"{PLAN} --model window")
    predicted = {one.unit: one.rul for one in rul.predict(tmp_path / "readings.csv", run)}
    assert {one["asset"]: one["rul"] for one in plan["assets"]} == pytest.approx(predicted)
    assert first_repair(plan) == "worn"
    cost = {result["policy"]: result["cost"] for result in plan["results"]}
    assert cost["planner"] < 0.5 * cost["reactive"]

    status, _, errors = command(f"{PLAN.replace('history.csv', 'half.csv')} --model window")
    assert status == 2
    assert "without the lives that the model was trained on" in errors
