"""A dispatcher's days through the command, checked from the tables that go in and come out."""

import csv
import itertools
import math
from pathlib import Path

import numpy as np
import pytest

from maintlog import InputError, routing
from maintlog.core.geometry import great_circle

pytestmark = pytest.mark.xdist_group("solver")

DAY = "route solve jobs.csv --crews crews.csv --speed 40/h"


def rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def minutes(clock):
    hours, rest = clock.split(":")
    return 60 * int(hours) + int(rest)


@pytest.mark.slow
def test_the_example_day_keeps_every_rule_and_can_be_planned_again(answer):
    (solution,) = answer(f"{DAY} --iterations 20000 --out plan.csv --plot plan.png")["solutions"]
    jobs, crews = ({row["id"]: row for row in rows(name)} for name in ("jobs.csv", "crews.csv"))
    reasons = {one["stop"]: one["reason"] for one in solution["unassigned"]}
    assert reasons.keys() == {"J05", "J13"}
    assert "skill lift" in reasons["J05"]
    assert "prize" in reasons["J13"]
    assert sorted([*itertools.chain(*solution["routes"]), *reasons]) == list(jobs)

    visits = [row for row in rows("plan.csv") if row["route"]]
    for name, group in itertools.groupby(visits, lambda row: row["crew"]):
        crew, route = crews[name], list(group)
        assert crew["shift_start"] <= route[0]["departure"] < route[-1]["departure"]
        assert route[-1]["departure"] <= crew["shift_end"]
        assert (route[-1]["id"] == name) == (crew["end"] != "anywhere")
        assert sum(bool(row["break_start"]) for row in route) == 1
        for last, row in itertools.pairwise(route):
            places = np.array([[one["lat"], one["lon"]] for one in (last, row)], float)
            needed = great_circle(*places) * 60 / 40 + 30 * bool(row["break_start"])
            assert minutes(row["start"]) - minutes(last["departure"]) > needed - 1
            if job := jobs.get(row["id"]):
                assert job["earliest"] <= row["start"] <= (job["latest"] or "24:00")
                assert job["skill"] in crew["skills"]
                assert job["crew"] in ("", name)
                assert minutes(row["departure"]) - minutes(row["start"]) == int(
                    job["service (min)"]
                )

    # So small a day is often solved at once, so the test takes a seed with which it is not.
    hasty = next(
        line
        for line in (f"{DAY} --iterations 1 --seed {seed}" for seed in range(30))
        if answer(line)["solutions"][0]["cost"] > solution["cost"] + 1
    )
    for earlier in ("plan.csv", "plan.json"):
        line = f"{hasty} --start-from {earlier} --out plan.json"
        assert answer(line)["solutions"][0]["cost"] <= solution["cost"] + 1e-6


def test_a_day_that_is_too_full_gets_the_best_plan_and_says_what_is_left(command, answer):
    Path("full.csv").write_text(
        "id,x,y,time on site\nHQ,0,0,\nA,10,0,40\nB,20,0,40\nC,0,45,40\nfar,0,90,1\n"
    )
    line = "route solve full.csv --depot HQ --speed 1 --shift 140 --vehicles 1 --iterations 500"
    result = answer(line)
    (solution,) = result["solutions"]
    assert (sorted(solution["routes"][0]), solution["cost"]) == (["A", "B"], 40)
    assert solution["unassigned"] == [
        {"stop": "C", "reason": "no crew has enough time left"},
        {"stop": "far", "reason": "even alone it does not fit in a shift"},
    ]
    assert "full.csv: 2 of the 4 required stops did not fit" in result["notes"]
    assert "no crew has enough time left" in command(line)[1]


def test_two_homes_each_get_the_jobs_near_them(answer):
    Path("homes.csv").write_text("id,x,y\nAnn,0,0\nBob,50,0\nA,1,0\nB,48,0\n")
    line = "route solve homes.csv --depot Ann --depot Bob --salesmen 2 --iterations 500"
    (solution,) = answer(line)["solutions"]
    assert (solution["routes"], solution["crews"], solution["cost"]) == ([["A"], ["B"]], [1, 2], 6)


def test_a_plan_that_breaks_a_rule_is_never_returned(monkeypatch):
    def overloaded(problems, *_):
        return [routing.Solution(problems[0], [np.array([1, 2])])]

    monkeypatch.setattr("maintlog.routing.solving.search_all", overloaded)
    with pytest.raises(InputError, match="crew 1 carries 4, over its capacity of 3"):
        routing.solve(np.eye(3, 2), demand=[0, 2, 2], capacity=3)


@pytest.mark.slow
def test_closed_roads_do_not_spoil_the_rest():
    angles = np.random.default_rng(0).permutation(120) * 2 * math.pi / 120
    places = 100 * np.c_[np.cos(angles), np.sin(angles)]
    matrix = np.linalg.norm(places[:, None] - places, axis=-1)
    for stop, mark in ((0, 2**31 - 1), (1, 999_999_999)):
        matrix[stop, matrix[stop].argmax()] = matrix[matrix[stop].argmax(), stop] = mark
    solution = routing.solve(matrix, matrix=True, iterations=3000)
    assert solution.cost == pytest.approx(120 * 200 * math.sin(math.pi / 120))
    matrix[:, 7] = np.inf
    solution = routing.solve(matrix, matrix=True, iterations=3000)
    assert [(stop, "closed" in reason) for stop, reason in solution.unassigned] == [(7, True)]


def test_many_jobs_at_each_address_cost_no_more_than_one():
    addresses = 100 * np.random.default_rng(3).random((12, 2))
    tour = routing.solve(addresses, iterations=2000)
    jobs = np.repeat(addresses, [1] + [10] * 11, axis=0)
    demand = np.append(0, np.ones(110))
    solution = routing.solve(jobs, demand=demand, capacity=1000, iterations=30_000)
    assert solution.cost == pytest.approx(tour.cost)
