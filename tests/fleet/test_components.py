"""Decisions for machines whose parts have lives of their own."""

import csv
import dataclasses
import itertools

import jax
import numpy as np
import pytest

from maintlog import InputError, fleet
from maintlog.core.keys import seed_key
from maintlog.dispatch import make_params
from maintlog.dispatch.wear.recorded import Prognosis, RecordedLives
from maintlog.fleet.inputs.parts import environment
from maintlog.fleet.inputs.sites import load_components, staffed_parts


def make_sites(machines=40):
    """A failure costs five renewals. The machines stand in two rows, a long journey apart."""
    numbers = np.arange(machines)
    costs = {"pm_cost": 1, "cm_cost": 5, "downtime_cost": 1}
    places = {
        "asset": [f"M{number + 1}" for number in numbers],
        "x": numbers,
        "y": numbers % 2 * 90,
    }
    return places | {name: [cost] * machines for name, cost in costs.items()}


def test_a_part_of_the_same_machine_needs_no_journey_and_a_short_one_takes_no_period():
    sites = load_components(make_sites(3), 100, 7, "", ["belt", "pump"])
    network = staffed_parts(sites, 1, {"belt": 60, "pump": 70})
    model = Prognosis(*[np.zeros(6)] * 8, site=network.site)
    lives = RecordedLives(
        np.zeros(99), np.array([0]), np.array([99]), np.array([0, 1]), None, model
    )
    env, params = environment(network), jax.tree.map(jax.numpy.asarray, make_params(network, lives))
    state = env.reset(params, seed_key(0))
    outcomes = {}
    for part in ("M1 (pump)", "M3 (pump)", "M2 (pump)"):
        step = jax.jit(env.step)(params, state, np.array([network.positions[part]]), seed_key(0))
        repaired = [network.names[index] for index in np.flatnonzero(step.info.begun)]
        outcomes[part] = repaired, -float(step.reward)
    assert outcomes == {
        "M1 (pump)": (["M1 (pump)"], 1 + 1),
        "M3 (pump)": (["M3 (pump)"], 1 + 1 + 7),
        "M2 (pump)": ([], 7),
    }


def test_due_goes_by_each_components_own_wear_and_costs(plant, plant_run):
    sites = {name: [*column, column[0]] for name, column in make_sites().items()}
    sites["component"] = [""] * 40 + ["belt"]
    sites["cm_cost"][-1] = 1  # It is no dearer to let the belt of M1 fail.
    found = fleet.due(None, None, plant[1], sites=sites, model=plant_run)
    due = {(one.asset, one.component): one.due for one in found.assets if one.status == "working"}
    assert due.pop(("M1", "belt")) is None
    assert all(periods < 60 for (_, part), periods in due.items() if part == "belt")
    assert np.mean([periods is None for (_, part), periods in due.items() if part == "pump"]) > 0.8
    cost = {one.policy: one.cost for one in found.results}
    assert cost["planner"] < 0.7 * cost["age-based"] < 0.6 * cost["reactive"]


@pytest.mark.slow
def test_parts_that_fall_due_together_share_a_visit(plant, plant_run, tmp_path, short_replays):
    down = list(itertools.product(["M1", "M2", "M3"], ["belt", "pump"]))
    assets, components = zip(*down, strict=True)
    status = {"asset": assets, "component": components, "status": ["failed"] * 6}

    def plan(**changes):
        options = {"status": status, "travel_cost": 1, "look_ahead": 10} | changes
        return fleet.plan(None, None, make_sites(6), tmp_path, plant[1], model=plant_run, **options)

    made = plan()
    assert made.policy == "planner"
    assert {(one.asset, one.component) for one in made.down} >= set(down)
    rows = list(csv.DictReader((tmp_path / "orders.csv").read_text().splitlines()))
    repairs = [(row["asset"], row["component"]) for row in rows if row["action"] == "repair"]
    for machine in ("M1", "M2", "M3"):
        assert abs(repairs.index((machine, "belt")) - repairs.index((machine, "pump"))) == 1
    journeys = [row["asset"] for row in rows if row["action"] == "travel"]
    assert all(earlier != later for earlier, later in itertools.pairwise(journeys))
    assert "M2 (pump) is down" in (tmp_path / "report.html").read_text()
    assert dataclasses.replace(plan(), refitted=True) == made
    with pytest.raises(InputError, match="which part is failed"):
        plan(status={"asset": ["M1"], "status": ["failed"]})


@pytest.mark.slow
def test_the_planner_saves_on_each_component_in_a_backtest(plant):
    found = fleet.backtest(
        None, make_sites(), plant[1], speed=400, engineers=[4, 5], samples=50_000
    )
    planner, reactive, by_age, *_ = found.results
    # A belt runs for about 60 days and a pump for 73, and each failure costs 5 and a day down.
    assert reactive.components == pytest.approx({"belt": 240 / 61, "pump": 240 / 74}, rel=0.15)
    assert by_age.components["pump"] == pytest.approx(reactive.components["pump"], rel=0.05)
    assert planner.components["belt"] == pytest.approx(by_age.components["belt"], rel=0.1)
    assert planner.components["pump"] < 0.5 * reactive.components["pump"]
    assert sum(planner.components.values()) == pytest.approx(planner.cost, rel=1e-3)
