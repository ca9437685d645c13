"""`due`, `plan` and `backtest` on fleets without sensors, whose best policies are known."""

import dataclasses

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from maintlog import InputError, fleet, rul
from maintlog.dispatch.timing.renewal import repair_costs
from maintlog.fleet import renewal
from maintlog.fleet.validation.simulator import BacktestSimulator
from maintlog.io.spreadsheets.output import write_table

WEAR_OUT = stats.weibull_min(3, scale=60)
BEST = optimize.minimize_scalar(
    lambda age: (100 + 400 * WEAR_OUT.cdf(age)) / integrate.quad(WEAR_OUT.sf, 0, age)[0],
    bounds=(1, 200),
)
AGES = {"unit": ["a", "b", "c", "d"], "age": [1, 20, 45, 70]}
COSTS = {"pm_cost": 100, "cm_cost": 500}
SITES = {"asset": AGES["unit"], "downtime_cost": [0] * 4} | {k: [v] * 4 for k, v in COSTS.items()}


@pytest.fixture(scope="module")
def history(watch):
    def make(life, units=2000):
        random = np.random.default_rng(0)
        lengths = np.ceil(life.rvs(units, random_state=random)).astype(int)
        return watch(lengths, last=random.integers(40, 120, units))

    return make


def test_wear_out_is_due_at_its_best_age_and_costs_what_theory_says(history):
    found = fleet.due(history(WEAR_OUT), AGES, **COSTS, within=5)
    expected = np.maximum(BEST.x - np.array(AGES["age"]), 0)
    np.testing.assert_allclose([one.due for one in found.assets], expected, atol=3)
    assert found.assets[2].risk == pytest.approx(1 - WEAR_OUT.sf(50) / WEAR_OUT.sf(45), rel=0.1)
    cost = {one.policy: one.cost / 4 for one in found.results}
    assert cost["planner"] == pytest.approx(BEST.fun, rel=0.08)
    assert cost["reactive"] == pytest.approx(500 / (WEAR_OUT.mean() + 0.5), rel=0.04)


def test_due_charges_downtime_for_the_hours_of_a_repair_and_not_for_whole_days():
    hours = {"downtime_cost": [240] * 4, "pm_hours": [2] * 4, "cm_hours": [9] * 4}
    _, costs = renewal._read_sites(SITES | hours, "1d", None)
    renewal_cost, premium = repair_costs(costs)
    np.testing.assert_allclose(renewal_cost, 100 + 20)
    np.testing.assert_allclose(renewal_cost + premium, 500 + 90)
    with pytest.raises(InputError, match="pm_hours cannot be converted"):
        renewal._read_sites(SITES | hours, "", None)


@pytest.mark.parametrize("shape", [0.7, 1])
def test_nothing_is_due_where_the_hazard_does_not_rise(history, shape):
    found = fleet.due(history(stats.weibull_min(shape, scale=60)), AGES, **COSTS)
    assert [one.due for one in found.assets] == [None] * 4


def test_a_make_that_always_fails_sooner_is_not_renewed_for_that():
    random = np.random.default_rng(0)
    make = random.choice(["good", "bad"], 2000)
    table = {"time": random.exponential(np.where(make == "bad", 20, 200)), "make": make}
    now = {"time": [1, 50, 1], "make": ["bad", "bad", "good"]}
    found = fleet.due(table, now, rul.Layout(failed="all"), **COSTS, within=2)
    assert [one.due for one in found.assets] == [None] * 3
    np.testing.assert_allclose([one.risk for one in found.assets], [0.095, 0.095, 0.01], rtol=0.12)


def test_the_command_takes_each_assets_own_costs_and_answers_at_every_row(
    history, answer, tmp_path
):
    past = history(WEAR_OUT)
    write_table(tmp_path / "past.csv", list(past), np.transpose([*past.values()]).tolist())
    rows = [(unit, age, 0) for unit in "abc" for age in (5, 40)]
    write_table(tmp_path / "now.csv", list(past), [*rows[:3], ("b", 40, 1), *rows[4:]])
    (tmp_path / "costs.csv").write_text("asset,pm_cost,cm_cost\na,100,500\nb,100,90")
    line = "due --history past.csv --readings now.csv --sites costs.csv --every-row --out due.csv"
    found = answer(line)
    assert [(one["asset"], one["time"], one["due"]) for one in found["assets"]] == [
        ("a", 5, pytest.approx(BEST.x - 5, abs=3)),
        ("a", 40, 0),
        ("b", 5, None),
        ("b", 40, 0),
    ]
    assert "readings with no site, which are not planned: c" in found["notes"]
    assert (tmp_path / "due.csv").read_text().startswith("asset,time,rul,low,high,risk,due")
    with pytest.raises(InputError, match="either --pm-cost and --cm-cost, or --sites"):
        fleet.due(past, AGES, pm_cost=100)


def repairs(plan):
    return [(order.asset, order.period) for order in plan.orders if order.action == "repair"]


@pytest.mark.slow
def test_a_memoryless_fleet_gets_no_orders_and_replays_its_own_failure_rate(history, tmp_path):
    plan = fleet.plan(history(stats.expon(scale=60)), AGES, SITES, tmp_path, look_ahead=100)
    assert [order.action for order in plan.orders] == ["wait"]
    planner, reactive = plan.results[:2]
    assert planner.cost == pytest.approx(reactive.cost, rel=0.02)
    # Its failed lives alone last 30 periods.
    assert reactive.failures == pytest.approx(4 / 62, rel=0.15)


@pytest.mark.slow
def test_wear_out_is_renewed_at_its_best_age_unless_a_rule_does_better(
    history, tmp_path, monkeypatch
):
    def plan(folder):
        return fleet.plan(history(WEAR_OUT), AGES, SITES, tmp_path / folder, look_ahead=20)

    made = plan("planner")
    assert (made.policy, sorted(asset for asset, _ in repairs(made))) == ("planner", [*"bcd"])
    assert dict(repairs(made))["b"] == pytest.approx(BEST.x - 20, abs=3)
    assert made.results[0].cost < 0.7 * made.results[1].cost

    # A planner that never renews loses to the best age, which then makes the orders.
    def spoilt(*arguments, honest=BacktestSimulator._prognosis):
        return (model := honest(*arguments))._replace(worth=1e6 * model.worth)

    monkeypatch.setattr(BacktestSimulator, "_prognosis", spoilt)
    made = plan("rule")
    assert made.policy in ("age-based", "on-alert")
    assert made.notes[0].endswith("less than the planner, so these orders follow that rule")
    assert "follow that rule" in (tmp_path / "rule" / "report.html").read_text()
    assert {"c", "d"} <= dict(repairs(made)).keys()
    assert dataclasses.replace(plan("rule"), refitted=True) == made


def lifetimes(units=3000):
    """A table of units that wear out, were entered at any age, and were watched for 25 periods."""
    random = np.random.default_rng(0)
    life = WEAR_OUT.rvs(units, random_state=random)
    entry = random.uniform(-20, 70, units).clip(0)
    end, seen = np.minimum(life, entry + 25), life > entry
    return {"time": end[seen], "event": (end == life)[seen], "entry": entry[seen]}


@pytest.mark.slow
@pytest.mark.usefixtures("short_replays")
def test_a_lifetime_table_with_late_entry_is_due_and_planned_at_the_best_age(tmp_path):
    now = {"id": AGES["unit"], "time": AGES["age"]}
    found = fleet.due(lifetimes(), now, **COSTS)
    expected = np.maximum(BEST.x - np.array(AGES["age"]), 0)
    np.testing.assert_allclose([one.due for one in found.assets], expected, atol=3)
    plan = fleet.plan(lifetimes(), now, SITES, tmp_path, look_ahead=20)
    assert sorted(asset for asset, _ in repairs(plan)) == [*"bcd"]
    assert dict(repairs(plan))["b"] == pytest.approx(expected[1], abs=3)
    # The interval of one so young reaches the cap, which is no upper bound.
    assert " or more)" in next(order.reason for order in plan.orders if order.asset == "b")


@pytest.mark.slow
@pytest.mark.usefixtures("short_replays")
def test_over_a_thousand_sites_are_served_and_their_like_notes_are_one(watch, tmp_path):
    """All are young and stale but the last, which has failed. The crew cannot keep up with them."""
    names = [f"disk{number:04}" for number in range(1100)]
    costs = {"pm_cost": [5] * 1100, "cm_cost": [5] * 1100, "downtime_cost": [1] * 1100}
    days = ["2026-03-01", "2026-03-02"] * 1099 + ["2026-03-06", "2026-03-07"]
    readings = {"unit": np.repeat(names, 2), "date": days, "failed": [0] * 2199 + [1]}
    past = watch(np.random.default_rng(0).integers(15, 35, 40))
    past["date"] = (np.datetime64("2025-01-01") + past.pop("age")).astype(str)
    plan = fleet.plan(past, readings, {"asset": names} | costs, tmp_path)
    assert repairs(plan)[0] == ("disk1099", 1)
    (stale,) = [note for note in plan.notes if "stale" in note]
    assert "likewise 1,098 more" in stale
    assert sum("stale" in health.note for health in plan.assets) == 1099
    assert any(note.startswith("failures alone keep a crew of 1 busy") for note in plan.notes)
