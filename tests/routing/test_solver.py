"""The search against brute force, and on inputs that have broken other solvers."""

import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maintlog import routing
from maintlog.routing.solver import regions, route_job

pytestmark = pytest.mark.xdist_group("solver")

SEEDS = st.integers(0, 10**6)


def points(seed, count):
    return np.random.default_rng(seed).random((count, 2))


def distances(coords):
    return np.linalg.norm(coords[:, None] - coords, axis=-1)


def round_trip(matrix, stops):
    """The shortest from node 0 through all of `stops`."""
    tours = np.array([(0, *order, 0) for order in itertools.permutations(stops)])
    return matrix[tours[:, :-1], tours[:, 1:]].sum(axis=1).min()


def partitions(stops):
    if not stops:
        yield []
        return
    for rest in partitions(stops[1:]):
        yield [(stops[0],), *rest]
        for index, part in enumerate(rest):
            yield [*rest[:index], (stops[0], *part), *rest[index + 1 :]]


@settings(max_examples=12)
@given(SEEDS, st.integers(1, 10), st.booleans())
def test_one_tour_is_optimal(seed, count, asymmetric):
    matrix = np.random.default_rng(seed).random((count, count)) * (1 - np.eye(count))
    stops = matrix if asymmetric else points(seed, count)
    solution = routing.solve(stops, matrix=asymmetric, iterations=3000)
    best = round_trip(matrix if asymmetric else distances(stops), range(1, count))
    assert sorted(solution.routes[0]) == list(range(count))
    assert solution.cost == pytest.approx(best)


@settings(max_examples=30)
@given(SEEDS, st.integers(5, 9), st.sampled_from(["capacity", "shift", "total", "longest"]))
def test_several_routes_are_optimal(seed, count, rule):
    coords, stops = points(seed, count), tuple(range(1, count))
    amount = np.append(0, np.random.default_rng(seed).integers(1, 10, count - 1)) / 10
    subsets = (part for size in stops for part in itertools.combinations(stops, size))
    lengths = {part: round_trip(distances(coords), part) for part in subsets}
    fits, options = {
        "capacity": (
            lambda plan: all(amount[list(part)].sum() < 1.5001 for part in plan),
            {"demand": amount, "capacity": 1.5},
        ),
        "shift": (
            lambda plan: all(lengths[part] + amount[list(part)].sum() <= 3.8 for part in plan),
            {"service": amount, "speed": 1, "shift": 3.8},
        ),
        "total": (
            lambda plan: len(plan) == 2 and min(map(len, plan)) >= 2,
            {"salesmen": 2, "objective": "total"},
        ),
        "longest": (lambda plan: len(plan) <= 3, {"salesmen": 3}),
    }[rule]
    join = max if rule == "longest" else sum
    best = min(join(lengths[part] for part in plan) for plan in filter(fits, partitions(stops)))
    solution = routing.solve(coords, depot=0, iterations=10_000, **options)
    assert sorted(itertools.chain(*solution.routes)) == list(stops)
    assert fits([tuple(sorted(route)) for route in solution.routes])
    assert join(solution.distances) == pytest.approx(best, rel=1e-6)


def test_scale_and_position_change_the_cost_but_not_the_tour():
    coords = points(1, 15)
    unit = routing.solve(coords, iterations=1000)
    for scale, shift in ((1e6, -3e7), (1e-3, 52.0)):
        moved = routing.solve(coords * scale + shift, iterations=1000)
        assert moved.routes == unit.routes
        assert moved.cost == pytest.approx(unit.cost * scale)


def test_decimal_demands_fill_a_vehicle_exactly():
    coords, demand = np.array([[0, 0], [5, 0], [5, 1], [6, 0]]), [0, 0.1, 0.2, 0]
    solution = routing.solve(coords, demand=demand, capacity=0.3, depot=0, iterations=500)
    assert [sorted(route) for route in solution.routes] == [[1, 2, 3]]


def test_a_feasible_first_plan_is_never_lost():
    demand = np.append(0, np.random.default_rng(0).integers(1, 10, 39))
    batch = np.stack([points(seed, 40) for seed in range(20)])
    solutions = routing.solve(batch, demand=demand, capacity=25, iterations=1)
    assert max(max(one.loads) for one in solutions) <= 25


def test_every_return_to_the_depot_is_counted():
    coords = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [4, 0]])
    solution = routing.solve(coords, salesmen=2, objective="total", depot=0, iterations=500)
    assert solution.cost == 2 * 2 + 2 * 4


@pytest.mark.parametrize(
    ("coords", "cost"),
    [([[1, 1]], 0), ([[0, 0], [3, 4]], 10), ([[0, 0], *[[3, 4]] * 2], 10), ([[2, 2]] * 12, 0)],
)
def test_tiny_instances_and_repeated_points_are_solved(coords, cost):
    solution = routing.solve(np.array(coords), iterations=100)
    assert (sorted(solution.routes[0]), solution.cost) == (list(range(len(coords))), cost)


@pytest.mark.parametrize(
    ("options", "served"),
    [
        ({"speed": 1, "shift": 1.9}, 0),
        ({"demand": [0, 2, 2, 2], "capacity": 2, "vehicles": 2}, 2),
        ({"demand": [0, 2, 2, 2], "capacity": 3, "vehicles": 2}, 2),
        ({"speed": 1, "shift": 2.5, "vehicles": 2}, 2),
    ],
)
def test_what_a_shift_or_a_fleet_cannot_do_is_left_out(options, served):
    coords = np.array([[0, 0], [1, 0], [0, 1], [-1, 0]])
    solution = routing.solve(coords, depot=0, iterations=500, **options)
    assert (len(solution.left_out), solution.cost) == (3 - served, 2 * served)


def test_closed_roads_do_not_spoil_the_rest():
    matrix = np.rint(1000 * distances(points(2, 300)))
    free = routing.solve(matrix, matrix=True, iterations=3000)
    tour = free.routes[0]
    for step in (1, 2, 3):  # Roads that the tour does not use.
        matrix[tour[step], tour[150]] = matrix[tour[150], tour[step]] = np.inf
    stops = routing.Stops("", "", list(range(300)), "EXPLICIT", matrix=matrix)
    assert routing.solve(stops, iterations=3000).cost <= 1.005 * free.cost

    matrix[7] = matrix[:, 7] = np.inf
    cut_off = routing.solve(
        routing.Stops("", "", stops.ids, "EXPLICIT", matrix=matrix), iterations=3000
    )
    assert cut_off.left_out.tolist() == [7]
    assert cut_off.cost <= 1.01 * free.cost


def test_an_asymmetric_tour_is_optimal():
    """Held and Karp's recursion gives the answer."""
    for seed in range(5):
        matrix = np.random.default_rng(seed).random((12, 12))
        paths = {(frozenset(), 0): 0.0}
        for _ in range(11):
            longer = {}
            for (seen, last), length in paths.items():
                for stop in set(range(1, 12)) - seen:
                    key = seen | {stop}, stop
                    longer[key] = min(longer.get(key, math.inf), length + matrix[last, stop])
            paths = longer
        best = min(length + matrix[last, 0] for (_, last), length in paths.items())
        assert routing.solve(matrix, matrix=True, iterations=1000).cost == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_many_jobs_at_each_place_cost_no_more_than_the_places(seed):
    places = points(seed, 12)
    jobs = np.r_[0, np.random.default_rng(seed).permutation(np.repeat(range(1, 12), 20))]
    solution = routing.solve(places[jobs], demand=np.sign(jobs), capacity=1000, iterations=10_000)
    assert solution.cost == pytest.approx(routing.solve(places, iterations=500).cost)


def test_crews_share_a_days_work_evenly():
    random = np.random.default_rng(5)
    places, service = (52, 5) + 0.5 * random.random((81, 2)), random.uniform(0.1, 0.3, 81)
    solution = routing.solve(
        places,
        lat_lon=True,
        service=service,
        depot=0,
        salesmen=4,
        speed=40,
        shift=9,
        iterations=30_000,
    )
    assert len(solution.routes) == 4
    best_known = 6.643  # In that plan the shortest day is 6.469.
    assert max(solution.durations) <= 1.005 * best_known


def test_a_batch_is_near_its_references(data):
    for name, effort, most in (("tsp100", 3000, 0.1), ("cvrp50", 60_000, 0.5)):
        coords, reference, demand, capacity, _ = routing.load_dataset(
            data / "uniform" / f"{name}.npz"
        ).head(7)
        batch = routing.solve(coords, demand=demand, capacity=capacity, depot=0, iterations=effort)
        gaps = 100 * (np.array([one.cost for one in batch]) / reference - 1)
        assert -0.1 < gaps.mean() < most


def test_a_large_circle_is_toured_in_order():
    angles = np.random.default_rng(0).permutation(1500) * 2 * math.pi / 1500
    solution = routing.solve(np.c_[np.cos(angles), np.sin(angles)], iterations=200)
    assert solution.cost == pytest.approx(2 * math.pi, rel=1e-5)


def test_far_apart_rows_of_stops_are_joined_alike_from_any_seed():
    """With only local kicks, these tours are 5% to 16% longer than the best known."""
    random = np.random.default_rng(0)
    firsts, directions = 1000 * random.random((30, 2)), np.eye(2)[random.integers(2, size=30)]
    coords = (firsts[:, None] + 3 * directions[:, None] * np.arange(25)[:, None]).reshape(-1, 2)
    costs = [routing.solve(coords, iterations=5000, seed=seed).cost for seed in range(3)]
    best_known = 6169
    assert np.median(costs) <= 1.01 * best_known


def test_clusters_hold_whole_routes_and_do_not_overlap():
    matrix, routes = distances(points(0, 200)), np.arange(200) % 21 - 1
    found = regions.clusters(routes, 3, 40, lambda *ends: matrix[ends], np.random.default_rng(0))
    stops = np.concatenate([region.stops for region in found])
    assert len(set(stops)) == len(stops)
    for stops, vehicles in found:
        planned = stops[routes[stops] >= 0]
        assert planned.tolist() == np.flatnonzero(np.isin(routes, vehicles)).tolist()
        assert 40 <= len(planned) < 50


def test_annealing_clusters_anew_shortens_a_large_plan(monkeypatch):
    coords, lengths = points(0, 240), []
    demand = np.append(0, np.random.default_rng(0).integers(1, 10, 239))
    keep = route_job.RouteJob._keep_better_clusters

    def record(job, outcomes):
        keep(job, outcomes)
        paths = ([0, *route, 0] for route in job.plan())
        lengths.append(sum(distances(coords)[path[:-1], path[1:]].sum() for path in paths))

    monkeypatch.setattr(route_job.RouteJob, "_keep_better_clusters", record)
    solution = routing.solve(coords, demand=demand, capacity=30, depot=0, iterations=400_000)
    assert np.diff(lengths).max() < 1e-3
    assert solution.cost < lengths[0] - 1e-3


def test_ctrl_c_returns_the_best_so_far():
    def interrupt(progress, metrics):
        raise KeyboardInterrupt

    solution = routing.solve(points(0, 60), seconds=1000, on_progress=interrupt)
    assert solution.interrupted
    assert sorted(solution.routes[0]) == list(range(60))
    assert solution.cost < 8


def test_each_search_compiles_to_one_kernel(tmp_path):
    """As separate kernels it gives the same routes, but 30 times more slowly."""
    program = """
import numpy as np
from maintlog import routing
for fleet in ({}, {"salesmen": 2, "depot": 0}):
    routing.solve(np.random.rand(20, 2), iterations=1, **fleet)
"""
    changes = {"XLA_FLAGS": f"--xla_dump_to={tmp_path}", "JAX_ENABLE_COMPILATION_CACHE": "0"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | changes, check=True)
    assert len(list(tmp_path.glob("*jit_run_round*.o"))) == 2
