import itertools
import math

import numpy as np
import pytest

from maintlog import InputError, routing

SQUARE = """NAME : square
TYPE : TSP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
NODE_COORD_SECTION
1 0 0
2 2.5 2.5
3 0 2.5
4 2.5 0
EOF
"""


def test_the_shipped_policy_is_within_half_a_percent_on_tsp20(data):
    (result,) = routing.evaluate(data / "uniform" / "tsp20.npz", ["paper"], steps=1000)
    assert -1e-3 < result.gap_percent < 0.5


def test_the_shipped_policy_beats_best_improvement():
    paper, expert = routing.evaluate("tsp20", ["paper", "best-improvement"], steps=100, first=48)
    assert expert.difference > expert.difference_ci95
    assert paper.gap_percent is None


def test_the_shipped_policy_tours_eil51_at_tsplibs_cost(data):
    file = data / "tsplib" / "eil51.tsp"
    points = {
        int(node): (float(x), float(y))
        for node, x, y in map(str.split, file.read_text().splitlines()[6:57])
    }
    solution = routing.solve(file, "paper", steps=300)
    (route,) = solution.routes
    assert sorted(route) == list(range(1, 52))
    legs = itertools.pairwise([*route, route[0]])
    assert solution.cost == sum(int(math.dist(points[a], points[b]) + 0.5) for a, b in legs) >= 426


@pytest.mark.parametrize(
    "text",
    [
        SQUARE,
        SQUARE.replace("EOF\n", ""),
        SQUARE.replace(" ", "\t").replace("\n", "\r\n"),
        SQUARE.replace(": TSP", ":TSP (a remark)"),
        SQUARE.replace("DIMENSION : 4\n", "").replace("EOF", "DIMENSION: 4"),
    ],
)
def test_tsplib_is_read_in_its_many_forms_and_rounds_halves_up(tmp_path, text):
    (file := tmp_path / "square.tsp").write_bytes(text.encode())
    stops = routing.read_stops(file)
    assert (stops.name, stops.ids) == ("square", [1, 2, 3, 4])
    assert stops.legs(np.array([0, 2, 1, 3])).tolist() == [3, 3, 3, 3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("EUC_2D", "GEO", "EDGE_WEIGHT_TYPE is GEO"),
        (": TSP", ": CVRP", "TYPE is CVRP"),
        ("EOF", "FIXED_EDGES_SECTION\n1 2\n-1", "FIXED_EDGES_SECTION is not supported"),
        ("4 2.5 0\n", "", "DIMENSION is 4, but .* 3 nodes"),
        ("4 2.5 0", "4 2.5", "line 9: expected a node"),
        ("4 2.5 0", "3 2.5 0", "line 9: node 3 is listed twice"),
        ("4 2.5 0", "4 nan 0", "not finite"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, old, new, message):
    (file := tmp_path / "square.tsp").write_text(SQUARE.replace(old, new))
    with pytest.raises(InputError, match=message):
        routing.read_stops(file)


def test_scale_and_position_change_the_cost_but_not_the_tour():
    coords = np.random.default_rng(1).random((15, 2))
    unit = routing.solve(coords, steps=100)
    for scale, shift in ((1e6, -3e7), (1e-3, 52.0)):
        moved = routing.solve(coords * scale + shift, steps=100)
        assert moved.routes == unit.routes
        assert moved.cost == pytest.approx(unit.cost * scale)


@pytest.mark.parametrize("policy", ["paper", "best-improvement-restarts"])
@pytest.mark.parametrize(("coords", "cost"), [([[1, 1]], 0), ([[0, 0], [3, 4], [3, 4]], 10)])
def test_tiny_instances_and_repeated_points_are_solved(policy, coords, cost):
    solution = routing.solve(np.array(coords), policy, steps=3)
    assert (sorted(solution.routes[0]), solution.cost) == (list(range(len(coords))), cost)


def test_a_set_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "set.npz", coords=np.array([{}], object))
    with pytest.raises(InputError, match="cannot be read"):
        routing.load_dataset(tmp_path / "set.npz")
