"""Plans for crews with shifts, on assets whose wear is known from their ages."""

import collections
import datetime
import itertools
import math

import numpy as np
import polars as pl
import pytest

from maintlog import InputError
from maintlog.dispatch.wear.recorded import Rule
from maintlog.fleet import Health, Order
from maintlog.fleet.days.planning import WorkingDays
from maintlog.fleet.forecasts.timescale import CostRates, Timescale
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.situation import Situation
from maintlog.fleet.inputs.territory import Roadways, has_shifts
from maintlog.fleet.orders.changes import LastPlan
from maintlog.fleet.orders.projection import Outlook
from maintlog.rul.survival.weibull import AgeModel

DAY = 86_400
MONDAY = 20_514 * DAY  # 2 March 2026.
SCALE = Timescale(AgeModel((100.0,), (10.0,), 200.0), 1)
WORTH = 1.7  # A renewal is then best at an age of about 70 days.
CREWS = [
    {"id": "T1", "x": 0, "y": 0, "days": "Mon-Fri", "skills": "gas"},
    {"id": "T2", "x": 60, "y": 0, "days": "Tue-Sat", "skills": ""},
]
HOURS = {"shift_start": "08:00", "shift_end": "16:30", "break": "12:00-12:30"}
COSTS = {"pm_cost": 100, "cm_cost": 500, "downtime_cost": 60, "pm_hours": 1, "cm_hours": 2.5}
ROADS = Roadways("50/h", distance_cost=1.5)


def table(rows):
    headings = dict.fromkeys(heading for row in rows for heading in row)
    return {heading: [str(row.get(heading, "")) for row in rows] for heading in headings}


def site(asset, x, y, age=10, **more):
    """One whose `age` is None has failed."""
    return {"asset": asset, "x": x, "y": y, "age": age} | COSTS | more


def outlook(sites, component, days_on):
    sites = sorted((row for row in sites if row.get("component", "") == component), key=str)
    status = ["failed" if row["age"] is None else "working" for row in sites]
    health = [
        Health(row["asset"], one, component=component or None)
        for row, one in zip(sites, status, strict=True)
    ]
    ages, ones = (
        np.array([(row["age"] or 0) + days_on for row in sites], float),
        np.ones(len(sites)),
    )
    situation = Situation(health, None, None, -ones.astype(int), ages, ones, [])
    return Outlook(situation, SCALE, CostRates(WORTH * ones, WORTH * ones), Rule())


def plan(sites, crews=CREWS, leave=(), jobs=(), after=None, days_on=0, roads=ROADS, move_cost=None):
    components = sorted({row.get("component", "") for row in sites})
    clock = Clock(MONDAY + days_on * DAY, True, DAY, 1, "days")
    tables = {"crews": [HOURS | row for row in crews], "leave": leave, "jobs": jobs}
    terms = {name: table(rows) if rows else None for name, rows in tables.items()}
    terms |= {"look_ahead": None, "move_cost": move_cost, "seed": 0}
    days = WorkingDays(table(sites), components, clock, "1d", roads, **terms)
    outlooks = [outlook(sites, name, days_on) for name in components]
    return days.issue(outlooks, after.record if after else LastPlan())


def starts(made):
    return {order.label: order.start for order in reversed(made.record.orders)}


def hour(time):
    moment = datetime.datetime.fromisoformat(time if "T" in time else f"2000-01-01T{time}")
    return moment.hour + moment.minute / 60


def check_rules(orders, sites, crews=CREWS):
    """Walks each day with nothing of the planner's but its orders."""
    sites, crews = {row["asset"]: row for row in sites}, {row["id"]: row for row in crews}
    by_shift, slack = collections.defaultdict(list), 1.01 / 60
    for order in orders:
        by_shift[order.engineer, order.start[:10]].append(order)
    for (name, day), orders in by_shift.items():
        crew = crews[name]
        assert datetime.date.fromisoformat(day).weekday() - (name == "T2") in range(5)
        places = [crew, *(sites[order.asset] for order in orders), crew]
        free = [8, *(hour(order.end) for order in orders)]
        due = [*(hour(order.start) for order in orders), 16.5]
        for (here, there), leaves, arrives in zip(
            itertools.pairwise(places), free, due, strict=True
        ):
            driving = math.dist((here["x"], here["y"]), (there["x"], there["y"])) / 50
            resting = max(min(arrives, 12.5) - max(leaves, 12), 0)
            assert leaves + driving + resting <= arrives + slack
        for order in orders:
            row, start, end = sites[order.asset], hour(order.start), hour(order.end)
            assert end <= 12 + slack or start >= 12.5 - slack
            assert row.get("skill", "") in crew["skills"]
            assert hour(row.get("open", "00:00")) <= start < end <= hour(row.get("close", "23:59"))


@pytest.fixture(scope="module")
def region():
    random = np.random.default_rng(0)
    places, ages = random.uniform(0, 60, (60, 2)).round(1), random.integers(30, 75, 60)
    sites = [site(f"A{n:02}", *places[n].tolist(), int(ages[n])) for n in range(60)]
    for row in sites[::5]:
        row["skill"] = "gas"
    for row in sites[::7]:
        row |= {"open": "10:00", "close": "14:00"}
    return sites


@pytest.fixture(scope="module")
def first_plan(region):
    return plan(region)


def test_a_plan_keeps_every_rule_and_serves_what_is_due(region):
    leave = [
        {"id": "T1", "from": "2026-03-03", "to": "2026-03-05"},
        {"id": "all", "from": "2026-03-10"},
    ]
    made = plan(region, leave=leave)
    check_rules(made.record.orders, region)
    worked = {(route.engineer, route.day[8:]) for route in made.routes}
    away = {(off.engineer, off.day[8:]) for off in made.days_off if off.reason == "leave"}
    assert away == {("T1", "03"), ("T1", "04"), ("T1", "05"), ("T1", "10"), ("T2", "10")}
    assert not worked & away
    assert {row["asset"] for row in region if row["age"] >= 70} <= starts(made).keys()
    assert not {row["asset"] for row in region if row["age"] < 35} & starts(made).keys()
    assert not made.unassigned
    assert sum(len(route.orders) for route in made.routes) == len(made.record.orders)


def test_dear_driving_gathers_jobs_and_free_driving_keeps_each_to_its_best_day(region):
    def figures(distance_cost):
        made = plan(region, roads=ROADS._replace(distance_cost=distance_cost))
        ages = {row["asset"]: row["age"] for row in region}
        orders = made.record.orders
        at_renewal = [ages[order.asset] + order.period for order in orders]
        return sum(route.distance for route in made.routes) / len(orders), np.std(at_renewal)

    (dear_driving, dear_spread), (free_driving, free_spread) = figures(1.5), figures(0)
    assert dear_driving < 0.8 * free_driving
    assert free_spread < 0.7 * dear_spread


def test_jobs_are_pinned_held_and_added_or_else_explained():
    sites = [
        site("A", 10, 0),
        site("B", 20, 0, None),
        site("C", 5, 5),
        site("D", 9, 9, 80, skill="lift"),
    ]
    sites += [site("E", 9, 0, 80), site("F", 400, 0, None), site("G", 1, 1, skill="gas")]
    sites.append(site("H", 2, 2))
    jobs = [
        {"asset": "A", "kind": "renewal", "earliest": "2026-03-07", "latest": "2026-03-07"},
        {"asset": "B", "kind": "renewal", "earliest": "2026-03-05"},
        {
            "asset": "C",
            "kind": "survey",
            "earliest": "2026-03-04 13:10",
            "latest": "2026-03-04 13:10",
            "engineer": "T2",
            "hours": 0.5,
        },
        {"asset": "C", "kind": "survey", "earliest": "2026-03-08", "latest": "2026-03-08"},
        {"asset": "E", "kind": "renewal", "earliest": "2026-04-01"},
        {"asset": "H", "kind": "renewal", "latest": "2026-03-01"},
        {"asset": "G", "kind": "renewal", "engineer": "T2"},
    ]
    made = plan(sites, jobs=jobs)
    found = {one.asset: (one.engineer, one.start[8:10], one.priority) for one in made.record.orders}
    assert found == {"A": ("T2", "07", 2), "B": ("T1", "05", 1), "C": ("T2", "04", 2)}
    survey = next(order for order in made.record.orders if order.action == "survey")
    assert (survey.start, survey.end) == ("2026-03-04T13:10", "2026-03-04T13:40")
    assert {one.asset: one.reason for one in made.unassigned} == {
        "C": "no engineer who can do it is at work on the days that it may be done",
        "D": "no engineer has the skill lift",
        "E": "it is held until 2026-04-01, which is after the look-ahead",
        "F": "no engineer can get there, do it and get back within a shift",
        "G": "it is pinned to T2, who lacks the skill gas",
        "H": "its latest start has passed",
    }
    costs = {one.asset: one.cost for one in made.unassigned}
    assert costs["F"] == 14 * 60
    ages = np.linspace(80, 94, 1000)
    survival = np.exp(0.8**10 - (ages / 100) ** 10)
    expected = 420 * (1 - survival[-1]) - WORTH * np.trapezoid(survival, ages)
    assert costs["E"] == pytest.approx(expected, rel=0.05)


def test_an_overloaded_crew_does_the_dearest_jobs_and_lists_the_rest():
    sites = [site(f"A{n:02}", 9, 0, None, downtime_cost=10 + n, cm_hours=3.5) for n in range(30)]
    made = plan(sites, crews=CREWS[:1])
    assert [order.asset for order in made.record.orders][::2] >= [f"A{n}" for n in range(28, 9, -2)]
    assert [(one.asset, one.cost) for one in made.unassigned] == [
        (f"A{n:02}", 14 * (10 + n)) for n in range(9, -1, -1)
    ]
    assert [down.start is None for down in made.down] == [False] * 20 + [True] * 10


def test_a_job_moves_only_for_a_real_gain(region, first_plan):
    def moved(move_cost):
        noise = np.random.default_rng(1).integers(-3, 4, len(region))
        sites = [
            row | {"age": row["age"] + int(days)} for row, days in zip(region, noise, strict=True)
        ]
        changes = plan(sites, after=first_plan, move_cost=move_cost).changes
        return sum(bool(change.was and change.was < "2026-03-07") for change in changes)

    assert plan(region, after=first_plan).changes == []
    assert 3 * moved(None) < moved(0)


def test_changes_keep_their_ids_and_say_why(region, first_plan):
    first, *_, last = orders = first_plan.record.orders
    sites = [row | {"age": None} if row["asset"] == last.asset else row for row in region]
    sick = next(order for order in orders if order.period > 1)
    leave = [{"id": sick.engineer, "from": sick.start[:10]}]
    made = plan(sites, leave=leave, after=first_plan, days_on=first.period + 1)
    check_rules(made.record.orders, sites)
    changes = {change.order: (change.asset, change.was, change.reason) for change in made.changes}
    assert changes[first.order] == (first.asset, first.start, "it is not reported as done")
    assert changes[last.order] == (last.asset, last.start, "it has failed")
    assert changes[sick.order][2] == f"{sick.engineer} is not at work that day"


def test_a_journey_under_way_is_finished():
    sites = [site("A", 50, 0, 85), site("B", 0, 5)]
    morning = plan(sites, crews=CREWS[:1])
    sites[1] |= {"age": None, "downtime_cost": 9000}
    made = plan(sites, crews=CREWS[:1], after=morning, days_on=8.5 / 24)
    check_rules(made.record.orders, sites)
    assert starts(morning)["A"] == starts(made)["A"] == "2026-03-02T09:00"
    assert starts(made)["B"] == "2026-03-02T12:30"
    assert made.routes[0].distance == pytest.approx(50 + math.hypot(50, 5) + 5, abs=0.01)


def test_a_long_job_takes_whole_days_and_goes_on_where_it_stopped():
    sites = [site("A", 25, 0, None, cm_hours=16), site("B", 25, 5, 75), site("C", 0, 9)]
    pinned = [{"asset": "C", "kind": "survey", "earliest": "2026-03-03", "latest": "2026-03-03"}]
    made = plan(sites, crews=CREWS[:1], jobs=pinned)
    check_rules(made.record.orders, sites)

    def stretches(made):
        own = (order for order in made.record.orders if order.asset == "A")
        return [(order.order[8:], order.start[8:], order.end[11:]) for order in own]

    assert stretches(made) == [
        ("", "02T08:30", "12:00"),
        ("/2", "02T12:30", "16:00"),
        ("/3", "04T08:30", "12:00"),
        ("/4", "04T12:30", "16:00"),
        ("/5", "05T08:30", "10:30"),
    ]
    later = plan(sites, crews=CREWS[:1], after=made, days_on=2)
    assert stretches(later) == stretches(made)[2:]
    assert "A" not in {change.asset for change in later.changes}


def test_parts_that_are_nearly_due_share_a_visit():
    ages = {("A", "fan"): 75, ("A", "pump"): 58, ("B", "fan"): 10, ("B", "pump"): 10}
    sites = [
        site(asset, 30, 40 * (asset == "A"), age, component=part)
        for (asset, part), age in ages.items()
    ]
    orders = plan(sites).record.orders
    assert len({order.start[:10] for order in orders}) == 1
    assert {order.label: order.reason.split("; ")[-1] for order in orders} == {
        "A (fan)": "in one visit with pump",
        "A (pump)": "in one visit with fan",
    }


@pytest.mark.slow
def test_roads_decide_who_goes_and_when_they_arrive():
    sites = [{"asset": name, "age": None} | COSTS for name in "AB"]
    crews = [{"id": name, "home": f"{name} yard", "days": ""} for name in ("T1", "T2")]
    ends = [("T1 yard", "A"), ("T1 yard", "B"), ("T2 yard", "A"), ("T2 yard", "B"), ("A", "B")]
    roads = dict(zip(("from", "to"), map(list, zip(*ends, strict=True)), strict=True))
    lengths = [90, 10, 20, "closed", 80]
    distances, durations = (
        roads | {"km": list(map(str, lengths))},
        roads | {"minutes": [99, 45, 15, 5, 70]},
    )
    made = plan(sites, crews, roads=Roadways(None, distances, durations, 1))
    found = [(order.engineer, order.asset, order.start[11:]) for order in made.record.orders]
    assert found == [("T2", "A", "08:15"), ("T1", "B", "08:45")]
    assert [route.distance for route in made.routes] == [20, 40]


@pytest.mark.parametrize(
    ("sites", "crew", "roads", "cause"),
    [
        ({"pm_hours": 0}, {}, ROADS, "line 2: pm_hours must be above 0"),
        ({"open": "15:00", "close": "09:00"}, {}, ROADS, "line 2: it closes before it opens"),
        ({}, {"shift_end": ""}, ROADS, "line 2: a shift needs"),
        ({}, {}, Roadways(), "need either --speed"),
        ({}, {}, ROADS._replace(distance_cost=-1), "the distance cost"),
    ],
)
def test_faulty_input_is_refused(sites, crew, roads, cause):
    with pytest.raises(InputError, match=cause):
        plan([site("A", 1, 1, **sites)], [CREWS[0] | crew], roads=roads)


def test_only_hours_make_shifts():
    crew = {"id": "T1", "at": "A", "available from": "2026-03-02 08:00", "shift": "late"}
    assert not has_shifts(table([crew]))
    assert has_shifts(table([crew | {"shift": "08:00-16:00"}]))


@pytest.mark.slow
def test_the_command_plans_from_logs_and_goes_on_from_its_last_plan(answer, plant, plant_run):
    places = np.random.default_rng(0).uniform(0, 50, (40, 2)).round(1).tolist()
    sites = [site(f"M{n + 1}", *place) for n, place in enumerate(places)]
    pl.DataFrame(sites).write_csv("sites.csv")
    pl.DataFrame([HOURS | crew for crew in CREWS]).write_csv("shifts.csv")
    line = f"plan {plant[0]} --model {plant_run} --sites sites.csv --crews shifts.csv --speed 50/h"
    line += " --distance-cost 1.5 --out plan"
    first = answer(line)
    check_rules([Order(**order) for order in first["orders"]], sites)
    assert sum(order["component"] == "belt" for order in first["orders"]) > 5
    assert pl.read_csv("plan/orders.csv")["order"].to_list() == [
        one["order"] for one in first["orders"]
    ]

    last = first["orders"][-1]
    pl.DataFrame([{"id": last["engineer"], "from": last["start"][:10]}]).write_csv("leave.csv")
    second = answer(f"{line} --leave leave.csv")
    assert not second["refitted"]
    assert (last["order"], last["start"]) in {
        (one["order"], one["was"]) for one in second["changes"]
    }
