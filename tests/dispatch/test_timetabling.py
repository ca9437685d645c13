"""Timetables against enumeration of every order and every start."""

import itertools

import numpy as np
import pytest

from maintlog.dispatch.timing.timetabling import Logistics, Round, Timetable, Visits

HORIZON = 14


def make_problem(seed, count=3):
    random = np.random.default_rng(seed)
    travel = random.integers(1, 3, (5, 5)) * (1 - np.eye(5, dtype=int))
    start_cost = random.uniform(0, 9, (count, HORIZON))
    start_cost[random.random(start_cost.shape) < 0.2] = np.inf
    visits = Visits(
        asset=np.arange(1, count + 1),
        duration=random.integers(1, 3, count),
        start_cost=start_cost,
        engineer_cost=random.uniform(0, 1, (count, 2)),
        pause_cost=random.uniform(0, 2, count),
        omission_cost=np.full(count, 99.0),
    )
    working = [np.flatnonzero(random.random(HORIZON + 3) < 0.8) for _ in range(2)]
    return visits, Logistics(np.array([0, 4]), working, travel, np.arange(5), 0.5)


def cost_of(visits, logistics, order, starts):
    """Walks through the first engineer's calendar."""
    days, here, cost = logistics.working[0].tolist(), 0, 0
    for visit, start in zip(order, starts, strict=True):
        journey, duration = logistics.travel[here, visits.asset[visit]], visits.duration[visit]
        if start not in days[journey:] or len(days := days[days.index(start) :]) < duration:
            return np.inf
        pause = days[duration - 1] - start + 1 - duration
        cost += visits.start_cost[visit, start] + visits.pause_cost[visit] * pause
        cost += visits.engineer_cost[visit, 0] + logistics.toll * journey
        days, here = days[duration:], visits.asset[visit]
    return cost


def least_cost(visits, logistics, order):
    all_starts = itertools.combinations(range(HORIZON), len(order))
    return min(cost_of(visits, logistics, order, starts) for starts in all_starts)


@pytest.mark.parametrize("seed", range(8))
def test_a_round_is_timed_and_extended_at_the_least_cost(seed):
    problem = make_problem(seed)
    pair = Round(*problem, 0, [0, 1])
    assert pair.cost == pytest.approx(least_cost(*problem, [0, 1]))
    starts = problem[1].working[0][pair.starts()]
    assert cost_of(*problem, [0, 1], starts) == pytest.approx(pair.cost)
    costs = [least_cost(*problem, order) for order in ([2, 0, 1], [0, 2, 1], [0, 1, 2])]
    added, position = pair.cheapest_insertion(2)
    assert pair.cost + added == pytest.approx(min(costs)) == costs[position]


def test_what_an_absent_engineer_cannot_do_goes_to_another_or_is_left_out():
    visits, logistics = make_problem(0)
    visits.engineer_cost[2, 1] = np.inf
    logistics.working[0] = np.zeros(0, int)
    timetable = Timetable(visits, logistics, [[0, 1, 2], []])
    timetable.improve([0, 1, 2])
    assert (sorted(timetable.rounds[1].order), timetable.left_out) == ([0, 1], [2])
