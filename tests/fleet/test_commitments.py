"""Crews without shifts keep to their calendar, to the jobs that are asked for, and to the plan."""

import csv
import datetime

import numpy as np
import pytest

from maintlog import fleet, rul
from maintlog.fleet.inputs.sites import load_sites

pytestmark = pytest.mark.xdist_group("farm")

TODAY = datetime.date(2026, 6, 1)
CREWS = {"id": ["Barge A", "Barge B"], "at": ["WT03", "WT12"]}


def plan(farm, **changes):
    inputs = [farm / f"{name}.csv" for name in ("history", "readings", "sites")]
    options = {"crews": farm / "crews.csv", "status": farm / "status.csv"} | changes
    layout = rul.Layout(events=farm / "events.csv")
    return fleet.plan(*inputs, farm, layout, speed=12, samples=100_000, **options)


def jobs_of(made):
    return {order.asset: order for order in reversed(made.orders) if order.is_job}


def test_rounds_keep_to_working_days_leave_pins_and_holds(demo, farm):
    def is_at_work(engineer, period):
        day = TODAY + datetime.timedelta(period)
        return day.weekday() < 5 and not (engineer == "Barge B" and 14 <= period <= 18)

    before = jobs_of(demo[1])
    held = next(asset for asset in jobs_of(demo[1]) if asset not in ("WT01", "WT09"))
    asked = [
        ("WT01", "renewal", "2026-06-23", "2026-06-23", "Barge A"),
        ("WT09", "renewal", "2026-06-25", "", ""),
        (held, "renewal", "2027-01-01", "", ""),
        ("WT16", "inspection", "2026-06-29", "2026-07-03", ""),
        ("WT18", "survey", "2026-06-06", "2026-06-07", ""),
    ]
    headings = ("asset", "kind", "earliest", "latest", "engineer")
    options = {
        "crews": CREWS | {"days": ["Mon-Fri"] * 2},
        "leave": {"id": ["Barge B"], "from": ["2026-06-15"], "to": ["2026-06-19"]},
        "jobs": dict(zip(headings, zip(*asked, strict=True), strict=True)),
    }
    made = plan(farm, **options)

    sites = load_sites(farm / "sites.csv", 12, 0)
    place, free = dict(zip(*CREWS.values(), strict=True)), dict.fromkeys(CREWS["id"], 0)
    for order in (order for order in made.orders if order.action != "wait"):
        who, there = order.engineer, sites.positions[order.asset]
        span = range(order.period, order.period + order.periods)
        needed = sites.travel_times[sites.positions[place[who]], there]
        if order.is_job:
            assert needed == 0
            asset = sites.assets[there]
            needed = asset.cm_time if order.asset == "WT09" else asset.pm_time
        assert is_at_work(who, order.period)
        assert order.period >= free[who]
        worked = sum(is_at_work(who, period) for period in span)
        assert worked == (1 if order.action == "inspection" else needed)
        place[who], free[who] = order.asset, span.stop

    jobs = jobs_of(made)
    assert (jobs["WT01"].start, jobs["WT01"].engineer) == ("2026-06-23", "Barge A")
    assert jobs["WT09"].start >= "2026-06-25"
    assert made.down[0].reason == "it is held until 2026-06-25"
    assert "2026-06-29" <= jobs["WT16"].start <= "2026-07-03"
    left_out = {one.asset: one for one in made.unassigned}
    assert "held until 2027-01-01" in left_out[held].reason
    assert left_out[held].cost > 0
    assert "nobody can be there" in left_out["WT18"].reason
    assert all(jobs[asset].order == before[asset].order for asset in jobs.keys() & before.keys())
    changes = {change.asset: change for change in made.changes}
    assert (changes["WT09"].was, changes["WT09"].now) == (before["WT09"].start, jobs["WT09"].start)
    assert (changes["WT01"].was, changes[held].now) == (None, None)
    again = plan(farm, **options)
    assert (again.orders, again.changes) == (made.orders, [])


def test_a_journey_under_way_is_finished_and_near_jobs_stay(demo, farm):
    journey = next(order for order in demo[1].orders if order.engineer == "Barge A")
    assert (journey.action, journey.periods > 1) == ("travel", True)
    before = jobs_of(demo[1])
    done = max(before, key=lambda asset: before[asset].start)
    with (farm / "events.csv").open("a") as events:
        events.write(f"{done},2026-06-02,preventive\n")
    made = plan(farm, as_of="2026-06-02")
    first = next(order for order in made.orders if order.engineer == "Barge A")
    assert (first.action, first.asset, first.end) == ("travel", journey.asset, journey.end)
    assert done not in jobs_of(made).keys() | {change.asset for change in made.changes}
    near = {asset: order for asset, order in before.items() if order.period < 8}
    assert near
    for asset, order in near.items():
        assert (jobs_of(made)[asset].order, jobs_of(made)[asset].start) == (
            order.order,
            order.start,
        )


def test_each_job_has_one_row_with_its_priority_and_saving(demo):
    rows = list(csv.DictReader((demo[0] / "orders.csv").read_text().splitlines()))
    assert list(rows[0])[:7] == [
        "engineer",
        "asset",
        "action",
        "start",
        "reason",
        "period",
        "periods",
    ]
    jobs = [row for row in rows if row["action"] == "repair"]
    assert len({row["order"] for row in jobs}) == len(jobs)
    assert [row["asset"] for row in jobs if row["priority"] == "1"] == ["WT09"]
    # No renewal saves more than a large turbine's failure costs, with two weeks down.
    assert all(row["start"] < row["end"] and 0 < float(row["saving"]) < 110_000 for row in jobs)


@pytest.mark.slow
def test_a_renewal_that_leave_delays_is_not_followed_at_once_by_the_next(
    sites, tmp_path, short_replays
):
    history = {
        "time": (30 * np.random.default_rng(0).weibull(4, 80) + 1).round(),
        "event": [1] * 80,
    }
    ages = {"unit": sites["asset"], "time": [5, 28, 12, 20, 2]}
    leave = {"id": ["1"], "from": [2], "to": [14]}
    options = {"speed": 5, "look_ahead": 50, "samples": 20_000, "leave": leave}
    made = fleet.plan(history, ages, sites, tmp_path, **options)
    jobs = [order for order in made.orders if order.is_job]
    assert not any(2 <= order.period <= 14 for order in jobs)
    periods = [[one.period for one in jobs if one.asset == asset] for asset in sites["asset"]]
    assert np.concatenate(list(map(np.diff, periods))).min() >= 8


@pytest.mark.slow
def test_a_job_does_not_move_back_for_a_small_gain(demo, farm):
    job = next(order for order in demo[1].orders if order.is_job and order.period > 20)
    sooner = str(TODAY + datetime.timedelta(job.period - 1))
    pin = {"asset": [job.asset], "kind": ["renewal"], "earliest": [sooner], "latest": [sooner]}
    assert jobs_of(plan(farm, jobs=pin))[job.asset].start == sooner
    assert jobs_of(plan(farm))[job.asset].start == sooner
