"""The replay of working days, on lives whose lengths and forecasts are set by hand."""

import numpy as np
import pytest

from maintlog import InputError, fleet
from maintlog.fleet.days import comparison, simulator
from maintlog.fleet.days.roster import Calendar
from maintlog.fleet.days.simulator import DaySimulator, Run
from maintlog.fleet.forecasts.bins import BINS, ForecastTable
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.territory import Roadways, load_territory, open_shifts
from maintlog.fleet.validation.completion import WholeLives
from maintlog.fleet.validation.folds import Fold
from maintlog.rul.survival.weibull import AgeModel

SCALE = Timescale(AgeModel((80.0,), (8.0,), 200.0), 1)
SHIFT = {"shift_start": "08:00", "shift_end": "16:00"}
COSTS = {"pm_cost": 100, "cm_cost": 500, "downtime_cost": 48, "pm_hours": 1, "cm_hours": 2}


def make_simulator(points, lengths, crew=None, wage=None, **costs):
    """A life's bin is its age, and two engineers live at the origin."""
    sites = {"asset": [f"A{n}" for n in range(len(points))], "x": points[:, 0], "y": points[:, 1]}
    sites |= {name: [cost] * len(points) for name, cost in (COSTS | costs).items()}
    crews = {name: [cell] * 2 for name, cell in ({"x": 0, "y": 0} | SHIFT | (crew or {})).items()}
    table, roads = open_shifts({"id": ["T1", "T2"]} | crews), Roadways("50/h", distance_cost=1.5)
    territory = load_territory(sites, table, roads, [""], "1d", wage)
    ages, ones, each = np.arange(BINS, dtype=float), np.ones(BINS), np.arange(len(lengths))
    bins = ForecastTable(None, SCALE.failure_cdf_by_age(ages, ones), ones)
    by_age = np.concatenate([np.arange(length) for length in lengths]).astype(np.uint8)
    lives = WholeLives(by_age, lengths, each, 0 * each)
    return DaySimulator(
        territory, [Fold(SCALE, bins, lives, lives, each)], [], Calendar(4), 14, None, 0
    )


def run_to_failure(replay):
    (outcome,) = replay.play_all([Run(replay.thresholds(False, 1e9, 1e9, 0), 1)], None)
    return outcome


@pytest.mark.slow
@pytest.mark.parametrize(
    ("crew", "hours", "cycle", "cost", "trips"),
    [
        ({}, 2, 40, 500 + 4, 1),
        # It fails on the 40th day after a Monday, and waits two days for the next.
        ({"days": "Mon"}, 2, 42, 500 + 4 + 2 * 48, 1),
        # Six hours are left on each of three days, the last of which counts for a third of them.
        ({}, 18, 42, 500 + 12 + 2 * 48, 3),
    ],
)
def test_one_asset_costs_what_can_be_worked_out(crew, hours, cycle, cost, trips):
    replay = make_simulator(np.array([[30, 40]]), np.array([40, 40]), crew, cm_hours=hours)
    outcome = run_to_failure(replay)
    assert outcome.failures == pytest.approx(1 / cycle, rel=0.015)
    assert outcome.distance / outcome.failures == pytest.approx(100 * trips, rel=0.015)
    assert outcome.cost / outcome.failures == pytest.approx(cost + 150 * trips, rel=0.015)


@pytest.mark.slow
def test_wages_are_paid_for_each_working_day():
    terms = np.array([[30, 40]]), np.array([40, 40]), {"days": "Mon-Fri"}
    unpaid, paid = (run_to_failure(make_simulator(*terms, wage)) for wage in (None, "35/h"))
    assert paid.cost - unpaid.cost == pytest.approx(35 * 8 * 5 / 7) == paid.wages


@pytest.mark.slow
def test_the_planner_drives_less_than_tuned_rules_and_keeps_to_its_plans(monkeypatch):
    monkeypatch.setattr(simulator, "_WANTED_LIVES", 900)
    random = np.random.default_rng(0)
    lengths = np.ceil(80 * (-np.log(np.linspace(0.002, 0.998, 250))) ** (1 / 8)).astype(int)
    replay = make_simulator(random.uniform(-50, 50, (100, 2)), lengths, {"days": "Mon-Fri"})
    results, by_size, free = comparison.compare(replay, [2], [1], None)
    found = {result.policy: result for result in results}
    order = ["clairvoyant", "planner", "opportunistic", "on-alert", "reactive"]
    assert [found[name].cost for name in order] == sorted(found[name].cost for name in order)
    assert found["planner"].cost < 0.9 * found["on-alert"].cost
    assert found["age-based"].cost == pytest.approx(found["on-alert"].cost, rel=0.02)
    assert found["clairvoyant"].failures < 0.1 * found["planner"].failures
    assert 2 * found["planner"].moved < free.moved
    assert by_size[0].utilisation > 1.7 * by_size[1].utilisation


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"wage": 300}, "--wage is for working days"),
        ({"crews": {"id": ["T1"], "at": ["M1"]}}, "--crews is for working days"),
        ({"crews": {"id": ["T1"], "shift": ["08:00-16:00"]}, "travel_cost": 5}, "--distance-cost"),
    ],
)
def test_options_of_the_other_kind_of_crew_are_refused(plant, sites, options, cause):
    with pytest.raises(InputError, match=cause):
        fleet.backtest(None, sites, plant[1], **options)
