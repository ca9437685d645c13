"""The search under windows, breaks, homes, skills and prizes, against brute force."""

import dataclasses
import itertools
import math

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maintlog import routing
from maintlog.core.xla import sequential
from maintlog.routing.problem.building import make_problem
from maintlog.routing.problem.crews import Crews
from maintlog.routing.solver import annealing, route_job, route_search
from maintlog.routing.solver.batches import search_all
from maintlog.routing.solver.route_job import RouteJob

pytestmark = pytest.mark.xdist_group("solver")

HOMES = 3
MIXES = 7  # Each is compiled anew, which takes seconds.
RULES = (
    *("windows", "hours", "break", "homes", "open", "capacity", "costs", "duration", "distance"),
    *("skills", "prizes", "pairs", "roads", "closed"),
)


def make_day(seed, rules, jobs=6, crews=3, is_padded=False):
    """With `is_padded` the other rules are compiled in too, so that one search serves all."""
    random = np.random.default_rng(seed)
    count = HOMES + jobs

    def draw(rule, low, high, size, neutral):
        return random.integers(low, high, size) if rule in rules else np.full(size, neutral)

    places = random.integers(0, 30, (count, 2))
    matrix = np.rint(np.linalg.norm(places[:, None] - places, axis=-1))
    durations = None
    if "roads" in rules:
        matrix += random.integers(0, 8, matrix.shape)
        durations = np.rint(matrix * random.uniform(0.5, 1.5, matrix.shape))
    if "closed" in rules:
        matrix[random.random(matrix.shape) < 0.2] = np.inf
    is_job = np.arange(count) >= HOMES
    earliest = draw("windows", 0, 110, count, 0) * is_job
    latest = np.where(is_job, earliest + draw("windows", 0, 50, count, np.inf), np.inf)
    prize = np.where(random.random(count) < 0.6, draw("prizes", 0, 60, count, np.inf), np.inf)
    start = draw("homes", 0, HOMES, crews, 0)
    end = np.where(draw("open", 0, 2, crews, 0), -1, draw("homes", 0, HOMES, crews, 0))
    break_earliest = draw("break", 40, 60, crews, 0)
    terms = {
        "shift_start": draw("hours", 0, 30, crews, 0),
        "shift_end": draw("hours", 100, 160, crews, np.inf),
        "max_duration": draw("duration", 60, 120, crews, np.inf),
        "max_distance": draw("distance", 40, 80, crews, np.inf),
        "capacity": draw("capacity", 5, 16, crews, np.inf),
        "fixed_cost": draw("costs", 0, 40, crews, 0),
        "distance_cost": draw("costs", 1, 4, crews, 1),
        "break_length": draw("break", 0, 20, crews, 0),
        "break_earliest": break_earliest,
        "break_latest": break_earliest + draw("break", 0, 20, crews, np.inf),
    }
    allowed = random.random((count, crews)) < 0.6 if "skills" in rules else None
    crew_costs = random.integers(-10, 30, (count, crews)) if "pairs" in rules else None
    if is_padded:  # One more crew has every rule, and may serve nobody.
        terms = {name: np.append(values, 2) for name, values in terms.items()}
        start, end = np.append(start, 0), np.append(end, 0)
        allowed = np.c_[np.full((count, crews), True if allowed is None else allowed), [0] * count]
        crew_costs = None if crew_costs is None else np.c_[crew_costs, [0] * count]
        durations = matrix.copy() if durations is None else durations
        matrix[1, 2] = np.inf
        prize[-1] = min(prize[-1], 500)
    return routing.Stops(
        *("day", "day", list(range(count)), "EXPLICIT"),
        coords=places,
        matrix=matrix,
        durations=durations,
        demand=random.integers(1, 8, count) * is_job,
        service=random.integers(0, 20, count) * is_job,
        depot=tuple(range(HOMES)),
        earliest=earliest,
        latest=latest,
        prize=prize,
        crews=Crews(list(range(len(start))), start=start, end=end, **terms),
        allowed=allowed,
        crew_costs=crew_costs,
        limits={"speed": 1} if durations is None else {},
    )


def route_cost(day, crew, route):
    """Infinite if no whole minute of departure and no leg for the break make it feasible."""
    crews = day.crews
    path = [crews.start[crew], *route, *([crews.end[crew]] if crews.end[crew] >= 0 else [])]
    distance = day.matrix[path[:-1], path[1:]].sum()
    times = [*(day.matrix if day.durations is None else day.durations)[path[:-1], path[1:]], 0]
    is_barred = day.allowed is not None and not day.allowed[list(route), crew].all()
    is_heavy = day.demand[list(route)].sum() > crews.capacity[crew]
    if is_barred or is_heavy or distance > min(crews.max_distance[crew], 1e9):
        return math.inf
    departures = crews.shift_start[crew] + np.arange(170)
    for break_leg in range(len(route) + 1) if crews.break_length[crew] else [None]:
        clock, is_feasible = departures, True
        for leg, stop in enumerate([*route, None]):
            arrival = clock + times[leg]
            if leg == break_leg:
                is_feasible &= clock <= crews.break_latest[crew]
                arrival = np.maximum(arrival, crews.break_earliest[crew]) + crews.break_length[crew]
            if stop is not None:
                is_feasible &= arrival <= day.latest[stop]
                clock = np.maximum(arrival, day.earliest[stop]) + day.service[stop]
        is_feasible &= arrival <= crews.shift_end[crew]
        if (is_feasible & (arrival - departures <= crews.max_duration[crew])).any():
            pairs = 0 if day.crew_costs is None else day.crew_costs[list(route), crew].sum()
            return crews.fixed_cost[crew] + crews.distance_cost[crew] * distance + pairs
    return math.inf


def brute_force(day):
    """The fewest required stops left out, and then the least cost."""
    jobs = frozenset(range(HOMES, len(day)))
    subsets = [part for size in range(len(jobs)) for part in itertools.combinations(jobs, size + 1)]
    served = {frozenset(): 0}
    for crew in range(len(day.crews)):
        earlier = dict(served)
        for part in subsets:
            cost = min(route_cost(day, crew, route) for route in itertools.permutations(part))
            for others, their_cost in earlier.items():
                if others.isdisjoint(part) and their_cost + cost < served.get(
                    others.union(part), math.inf
                ):
                    served[others.union(part)] = their_cost + cost
    lost = ((day.prize[list(jobs - stops)], cost) for stops, cost in served.items())
    return min(
        (np.isinf(prizes).sum(), cost + prizes[prizes < np.inf].sum()) for prizes, cost in lost
    )


def assert_optimal(day):
    solution = routing.solve(day, iterations=12_000)
    costs = [route_cost(day, crew, route) for crew, route in enumerate(solution.plan) if len(route)]
    assert math.inf not in costs
    missing, cost = brute_force(day)
    assert (solution.rank()[1], solution.cost) == (missing, pytest.approx(cost))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.lists(st.booleans(), min_size=len(RULES), max_size=len(RULES)))
def test_any_mix_of_rules_is_solved_optimally(seed, applies):
    assert_optimal(make_day(seed, set(itertools.compress(RULES, applies)), jobs=5, is_padded=True))


@pytest.mark.slow
@pytest.mark.parametrize("mix", range(MIXES))
def test_a_search_with_only_some_rules_compiled_in_is_optimal(mix):
    """Each rule is in some mix, with a few others."""
    others = np.random.default_rng(mix).choice(RULES, mix % 4)
    for seed in range(4):
        assert_optimal(make_day(seed, {*RULES[mix::MIXES], *others}))


@pytest.mark.slow
def test_a_tight_mixed_fleet_is_filled_with_every_stop():
    """The large stops fit only if the two lightest, which lie far apart, share a vehicle."""
    random = np.random.default_rng(0)
    places = np.r_[[[50, 50], [0, 0], [100, 100]], 100 * random.random((44, 2))]
    demand = np.r_[0, 60, 62, 90, 95, 85, 80, random.integers(1, 10, 40)]
    crews = Crews(list(range(9)), capacity=[125] * 5 + [50] * 4)
    day = routing.Stops("", "", list(range(47)), coords=places, demand=demand, depot=0, crews=crews)
    assert not len(routing.solve(day, iterations=30_000).left_out)


def busy_day(seed=0):
    """Large enough to be cut into regions, with more work than fits."""
    return make_day(seed, set(RULES) - {"capacity"}, jobs=160, crews=20, is_padded=True)


@pytest.mark.slow
def test_two_cores_in_regions_beat_one(monkeypatch):
    def ranks():
        return np.mean(
            [routing.solve(busy_day(), iterations=1500, seed=seed).rank() for seed in range(40)],
            axis=0,
        )

    together = ranks()
    monkeypatch.setattr(annealing, "cores", lambda: 1)
    assert together[1] < ranks()[1]


@pytest.mark.slow
def test_urgency_gets_more_pinned_stops_into_a_full_day(monkeypatch):
    def pinned_day(seed):
        day = busy_day(seed)
        allowed = day.allowed.copy()
        allowed[HOMES : HOMES + 40] = np.tile(np.eye(20, 21, dtype=bool), (2, 1))
        return dataclasses.replace(day, allowed=allowed)

    def missing():
        solutions = (routing.solve(pinned_day(seed), iterations=20_000) for seed in range(4))
        return sum(solution.rank()[1] for solution in solutions)

    urged = missing()
    monkeypatch.setattr(route_job, "_URGENCY_RISE", 0)
    assert urged < missing()


def test_a_search_goes_on_from_an_earlier_plan_and_repairs_it():
    def replan(day, plan):
        problem = dataclasses.replace(make_problem(day), initial=plan)
        return search_all([problem], None, 1, 0, None)[0]

    day = busy_day()
    earlier = routing.solve(day, iterations=30_000)
    assert routing.solve(day, iterations=1).rank() > earlier.rank()
    assert replan(day, earlier.plan).rank() <= earlier.rank()

    crew = int(np.argmax([len(route) for route in earlier.plan]))
    allowed = day.allowed.copy()
    allowed[:, crew] = False
    repaired = replan(dataclasses.replace(day, allowed=allowed), earlier.plan)
    assert not repaired.violations()
    assert not len(repaired.plan[crew])
    assert repaired.rank()[1] <= earlier.rank()[1] + len(earlier.plan[crew])


def test_fewer_cores_work_where_their_copies_would_take_too_much_memory(monkeypatch):
    job = RouteJob(make_problem(busy_day()), np.random.default_rng(0))
    assert annealing.affordable_cores(job) == 2
    monkeypatch.setattr(annealing, "_MAX_BYTES", 1_000_000)
    assert annealing.affordable_cores(job) == 1


@pytest.mark.slow
def test_the_search_runs_inside_another_program_with_costs_made_there():
    job = RouteJob(make_problem(make_day(0, {"pairs"})), np.random.default_rng(0))
    (task,) = job.tasks(1, annealing.Round(1000, 0, 1, 1))

    def replay(task, data, rules):
        def plan_day(task, only_crew):
            crews = np.arange(len(rules.pair_costs)) % job.encoded.fleet_size
            todays = rules._replace(pair_costs=jax.numpy.where(crews == only_crew, 0, 2**27))
            outcome = sequential.native(route_search.search)(task, data, todays)
            return task._replace(successors=outcome.best), outcome.routes[:6]

        return jax.lax.scan(plan_day, task, np.arange(3))[1]

    compiled = jax.jit(replay, compiler_options=sequential.COMPILER_OPTIONS)
    assert compiled(task, *job.inputs).tolist() == [[0] * 6, [1] * 6, [2] * 6]
