import itertools
import math
import shutil

import numpy as np
import pytest

from maintlog import InputError, routing
from maintlog.routing import shipped


@pytest.mark.slow
def test_the_shipped_network_is_within_half_a_percent_on_tsp20(data):
    (result,) = routing.evaluate(data / "uniform" / "tsp20.npz", ["paper"], steps=1000, first=48)
    assert -1e-3 < result.gap_percent < 0.5


def test_the_light_policy_beats_itself_untrained_and_guided_local_search(data):
    names = ["light", "light-untrained", "guided-local-search"]
    light, *others = routing.evaluate(data / "uniform" / "tsp100.npz", names, steps=1000, first=24)
    assert -1e-3 < light.gap_percent < 0.3
    assert all(other.difference > other.difference_ci95 for other in others)


@pytest.mark.slow
def test_the_light_policy_routes_vehicles_within_their_capacity(data):
    solution = routing.solve(data / "cvrplib" / "A-n32-k5.vrp", "light")
    assert sorted(itertools.chain(*solution.routes)) == list(range(2, 33))
    assert max(solution.loads) <= 100
    assert 784 <= solution.cost < 1.04 * 784


@pytest.mark.slow
def test_the_light_policy_is_within_one_and_a_half_percent_on_cvrp100():
    random = np.random.default_rng(2)
    demand = random.integers(1, 10, (24, 101)) * (np.arange(101) > 0)
    instances = routing.Dataset(random.random((24, 101, 2)), demand=demand, capacity=50)
    solutions = routing.solve([instances.stops(row) for row in range(24)], iterations=100_000)
    (light,) = routing.evaluate(instances, ["light"], steps=2000)
    assert light.cost < 1.015 * np.mean([solution.cost for solution in solutions])


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["light", "guided-local-search"])
def test_exchanges_of_segments_cope_with_few_stops_and_no_demand(policy):
    coords = np.array([[[0, 0], [3, 4], [3, 4], [-3, -4]]] * 3, float)
    demand = np.array([[0, 0, 0, 0], [0, 2, 2, 2], [0, 1, 1, 2]])
    instances = routing.Dataset(coords, demand=demand, capacity=2)
    (result,) = routing.evaluate(instances, [policy], steps=20)
    assert result.cost == pytest.approx(np.mean([20, 30, 20]))


def test_the_insertions_give_table_5_1(answer):
    rows = answer("reproduce 5.1 --only tsp50-paper")["rows"]
    assert all("route train --config tsp50-paper" in row["command"] for row in rows)
    cases = [f"tsp20 {kind}" for kind in ("nearest", "random", "farthest")]
    for row in routing.reproduce_table("5.1", only=cases):
        assert row.measured == pytest.approx(row.published, rel=0.003)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "changes"),
    [
        ("light", {"horizon": 30, "evolution.pairs": 2}),
        ("cvrp20", {"model.lstm": "forward", "model.shared": True, "teacher_forcing": 0.5}),
    ],
)
def test_a_preset_trains_and_its_run_routes_another_size(tmp_path, config, changes):
    if config != "light":
        small = {"model.width": 4, "model.layers": 0, "cloning.share": 1, "cloning.batch": 16}
        changes = changes | small
    trained = routing.train(tmp_path, config, changes | {"nodes": 10}, samples=200)
    assert trained.samples >= 200
    solution = routing.solve(np.random.default_rng(0).random((6, 2)), tmp_path, steps=5)
    assert sorted(solution.routes[0]) == list(range(6))


def test_the_light_policy_tours_eil51_at_tsplibs_cost(data):
    file = data / "tsplib" / "eil51.tsp"
    points = {
        int(node): (float(x), float(y))
        for node, x, y in map(str.split, file.read_text().splitlines()[6:57])
    }
    solution = routing.solve(file, "light", steps=300)
    (route,) = solution.routes
    assert sorted(route) == list(range(1, 52))
    legs = itertools.pairwise([*route, route[0]])
    assert solution.cost == sum(int(math.dist(points[a], points[b]) + 0.5) for a, b in legs) >= 426


@pytest.mark.parametrize("policy", ["light", "best-improvement-restarts"])
@pytest.mark.parametrize(("coords", "cost"), [([[1, 1]], 0), ([[0, 0], [3, 4], [3, 4]], 10)])
def test_tiny_instances_and_repeated_points_are_solved(policy, coords, cost):
    solution = routing.solve(np.array(coords), policy, steps=3)
    assert (sorted(solution.routes[0]), solution.cost) == (list(range(len(coords))), cost)


def test_a_set_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "set.npz", coords=np.array([{}], object))
    with pytest.raises(InputError, match="cannot be read"):
        routing.load_dataset(tmp_path / "set.npz")


def test_shipped_weights_are_chosen_by_kind_and_then_by_size(tmp_path, monkeypatch):
    for name, nodes in [("paper", 20), ("paper-50", 50), ("paper-100", 100), ("paper-cvrp", 20)]:
        original = shipped.locate_run("paper", "cvrp" if "cvrp" in name else "tsp")
        (tmp_path / name).mkdir()
        shutil.copy(original / "run.json", tmp_path / name)
        (tmp_path / name / "config.toml").write_text(f"nodes = {nodes}")
    monkeypatch.setattr(shipped, "_WEIGHTS", tmp_path)
    wanted = [("tsp", None), ("tsp", 30), ("tsp", 35), ("tsp", 500), ("cvrp", 100), ("mtsp", 60)]
    chosen = [shipped.locate_run("paper", *problem).name for problem in wanted]
    assert chosen == ["paper", "paper", "paper-50", "paper-100", "paper-cvrp", "paper-50"]
