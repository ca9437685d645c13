"""The checker against published solutions, and against plans that are broken in each way."""

import dataclasses
import re

import numpy as np
import pytest

from maintlog import routing
from maintlog.routing.formats.plans import read_plan
from maintlog.routing.problem.building import make_problem
from maintlog.routing.problem.checker import check_plan

INF = np.inf


@pytest.mark.parametrize(
    ("family", "rounding", "published_per_own"),
    [
        ("solomon", "dimacs", 1),
        ("vrptw", "dimacs", 1),
        ("pcvrptw", "dimacs", 10),
        ("mdvrptw", "thousandths", 1000),
        ("sdvrptw", "thousandths", 1000),
        ("hfvrp", "exact", 0.01),
        ("duration", "exact", 1),
        ("large-x", None, 1),
    ],
)
def test_published_solutions_pass_at_their_published_cost(
    data, family, rounding, published_per_own
):
    files = sorted((data / "rich-vrp" / family).glob("*.sol"))
    assert files
    for file in files:
        instance = file.with_suffix(".txt" if family == "solomon" else ".vrp")
        problem = make_problem(routing.read_stops(instance, rounding=rounding))
        solution = routing.Solution(problem, read_plan(file, problem))
        published = float(re.search(r"Cost:? (\S+)", file.read_text())[1])
        assert solution.violations() == []
        assert solution.cost * published_per_own == pytest.approx(published, abs=0.011)
        assert bool(len(solution.left_out)) == (family == "pcvrptw")


def street(crew=None, **fields):
    """A depot at 0, and a, b and c at 10, 20 and 30. Each job takes 5, and has a demand of 1."""
    stops = routing.Stops(
        "street",
        "street",
        ["depot", "a", "b", "c"],
        coords=np.array([[0.0, 0], [10, 0], [20, 0], [30, 0]]),
        demand=[0, 1, 1, 1],
        service=[0, 5, 5, 5],
        limits={"speed": 1},
        crews=routing.Crews(["Ann", "Bob"], **crew or {}),
    )
    return make_problem(dataclasses.replace(stops, **fields))


def broken(problem, *plan):
    return [fault.rule for fault in check_plan(problem, [np.array(r, int) for r in plan])]


@pytest.mark.parametrize(
    ("rule", "term", "just_enough", "too_little"),
    [
        ("capacity", "capacity", 3, 2.999),
        ("distance", "max_distance", 60, 59.99),
        ("duration", "max_duration", 75, 74.99),
        ("shift", "shift_end", 75, 74.99),
    ],
)
def test_each_limit_of_a_crew_holds_exactly(rule, term, just_enough, too_little):
    problem = street({term: [just_enough, too_little]})
    assert broken(problem, [1, 2, 3]) == []
    assert broken(problem, [], [1, 2, 3]) == [rule]


def test_windows_bound_the_start_and_waiting_delays_the_rest():
    windows = {"earliest": [0, 50, 0, 0], "latest": [INF, 50, 65, INF]}
    assert broken(street(**windows), [1, 2, 3]) == []
    assert broken(street(**windows), [1, 3, 2]) == ["window"]
    assert broken(street({"shift_start": 41}, **windows), [1]) == ["window"]


def test_a_route_begins_late_rather_than_wait_and_waiting_counts_as_duration():
    windows = {"earliest": [0, 50, 100, 0], "latest": [INF, 60, INF, INF]}
    (schedule,) = routing.Solution(street(**windows), [np.array([1, 2])]).schedules
    assert schedule.arrival.tolist() == [50, 60, 75, 125]
    assert schedule.waiting.tolist() == [0, 0, 25, 0]
    assert broken(street({"max_duration": [75, 74]}, **windows), [1, 2]) == []
    assert broken(street({"max_duration": [75, 74]}, **windows), [], [1, 2]) == ["duration"]


def test_a_depots_hours_bound_the_shift():
    assert broken(street(earliest=[10, 0, 0, 0], latest=[35, INF, INF, INF]), [1]) == []
    assert broken(street(earliest=[11, 0, 0, 0], latest=[35, INF, INF, INF]), [1]) == ["shift"]


def test_a_break_falls_between_jobs_and_takes_its_time():
    def day(earliest, latest, shift_end=85):
        rest = {"break_length": 10, "break_earliest": earliest, "break_latest": latest}
        return street(rest | {"shift_end": shift_end})

    (schedule,) = routing.Solution(day(20, 20), [np.array([1, 2, 3])]).schedules
    assert (schedule.break_before, schedule.break_start) == (2, 20)  # By the roadside.
    assert schedule.start.tolist() == [0, 10, 35, 50, 85]
    assert broken(day(20, 20, shift_end=84), [1, 2, 3]) != []
    assert broken(day(26, 29), [1, 2, 3]) != []  # Stop b is served from 25 to 30.
    assert broken(day(26, 30), [1, 2, 3]) == []
    (short,) = routing.Solution(day(20, 30), [np.array([1])]).schedules
    assert (short.break_start, short.duration) == (None, 25)


def test_skills_closed_roads_and_the_form_of_a_plan():
    allowed = np.array([[1, 1], [1, 1], [0, 1], [1, 1]], bool)
    assert broken(street(allowed=allowed), [1], [2]) == []
    assert broken(street(allowed=allowed), [2], [1]) == ["allowed"]
    durations = np.ones((4, 4))
    durations[1, 2] = INF
    assert broken(street(durations=durations), [2, 1]) == []
    assert broken(street(durations=durations), [1, 2]) == ["road"]
    assert broken(street(), [1, 2], [2]) == ["once"]
    assert broken(street(), [1, 0, 2]) == ["customers"]
    assert broken(street(), [1], [2], [3]) == ["vehicles"]


def test_the_cost_has_every_term_and_open_routes_do_not_return():
    crews = {"end": [-1, 0], "fixed_cost": [100, 1000], "distance_cost": [2, 3]}
    crew_costs = np.array([[0, 0], [1, 2], [4, 8], [16, 32]])
    problem = street(crews, prize=[0, INF, INF, 0.5], crew_costs=crew_costs)
    solution = routing.Solution(problem, [np.array([2]), np.array([1])])
    assert solution.distances == [20, 20]
    assert solution.cost == (100 + 2 * 20 + 4) + (1000 + 3 * 20 + 2) + 0.5
    assert routing.Solution(problem, [np.array([], int), np.array([1])]).crews == ["Bob"]
