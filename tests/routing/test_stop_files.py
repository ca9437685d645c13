import csv
import json

import numpy as np
import pytest

from maintlog import InputError, routing

pytestmark = pytest.mark.xdist_group("solver")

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
        ("EUC_2D", "XRAY1", "EDGE_WEIGHT_TYPE XRAY1 is not supported"),
        (": TSP", ": CVRP", "DEMAND_SECTION is missing"),
        ("EOF", "DEPOT_SECTION\n1\n7\n-1", "DEPOT_SECTION: 7 is not a node"),
        ("EOF", "TIME_WINDOW_SECTION\n1 0 9", "TIME_WINDOW_SECTION has 1 nodes"),
        ("EOF", "FIXED_EDGES_SECTION\n1 2\n-1", "FIXED_EDGES_SECTION is not supported"),
        ("4 2.5 0\n", "", "DIMENSION is 4, but .* 3 nodes"),
        ("4 2.5 0", "4 2.5", "line 9: .* node 4 needs 2 numbers"),
        ("4 2.5 0", "3 2.5 0", "line 9: node 3 is listed twice"),
        ("4 2.5 0", "4 nan 0", "stop 4 is not finite"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, old, new, message):
    (file := tmp_path / "square.tsp").write_text(SQUARE.replace(old, new))
    with pytest.raises(InputError, match=message):
        routing.read_stops(file)


@pytest.mark.parametrize("corner", ["UPPER", "LOWER"])
@pytest.mark.parametrize("diagonal", ["", "_DIAG"])
@pytest.mark.parametrize("order", ["ROW", "COL"])
def test_every_triangle_gives_the_same_matrix(tmp_path, corner, diagonal, order):
    matrix = np.array([[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]])
    cells = [(a, b) if order == "ROW" else (b, a) for a in range(4) for b in range(4)]
    numbers = [
        matrix[row, column]
        for row, column in cells
        if (diagonal if row == column else (row < column) == (corner == "UPPER"))
    ]
    (file := tmp_path / "four.tsp").write_text(
        f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\n"
        f"EDGE_WEIGHT_FORMAT: {corner}{diagonal}_{order}\n"
        f"EDGE_WEIGHT_SECTION\n{' '.join(map(str, numbers))}"
    )
    np.testing.assert_array_equal(routing.read_stops(file).matrix, matrix)


@pytest.mark.parametrize(
    "name", ["att48", "bayg29", "bays29", "burma14", "eil51", "gr17", "gr96", "si175"]
)
def test_each_weight_type_gives_the_published_optimum(data, name):
    rows = csv.DictReader((data / "tsplib" / "optima.csv").read_text().splitlines())
    optimum = next(int(row["optimum"]) for row in rows if row["name"] == name)
    assert routing.solve(data / "tsplib" / f"{name}.tsp", iterations=20_000).cost == optimum


def test_tsplibs_odd_files(data):
    assert len(routing.read_stops(data / "tsplib" / "pr1002.tsp")) == 1002
    with pytest.raises(InputError, match="FIXED_EDGES_SECTION"):
        routing.read_stops(data / "tsplib" / "linhp318.tsp")


def test_a_vrplib_file_gives_its_best_known_solution(data, tmp_path):
    solution = routing.solve(data / "cvrplib" / "A-n32-k5.vrp", iterations=50_000)
    routing.write_solutions(tmp_path / "own.sol", [solution])
    own, known = (
        [line.partition(":")[2].split() for line in file.read_text().splitlines() if "#" in line]
        for file in (tmp_path / "own.sol", data / "cvrplib" / "A-n32-k5.sol")
    )
    assert solution.cost == 784
    assert set(map(frozenset, own)) == set(map(frozenset, known))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\na,0,0\nb,,1", "line 3: x of 'b' is empty"),
        ("id,x,y,demand,ready time\na,0,0,0,\nb,1,1,1,7", "give --speed or --durations"),
        ("id,x,y,demand\nyard,0,0,0\na,1,1,5\nb,2,2,", "several routes need a depot"),
        ("id,x,y,earliest,latest\na,0,0,9:00,8:00", "line 2: the window of 'a' ends before"),
        ("id,x,y,window\na,0,0,morning", "line 2: window is 'morning', not a range"),
        ("id,lat,lon\na,52,5\nb,52.1,5\nc,5.1,52\nd,52,5.2", "line 4: 'c' lies .* swapped"),
        ("id,lat,lon\na,91,0", "stop 'a' is not at a latitude"),
        ("id,x,y,demand\na,0,0,\nb,1,1,9", "stop 'b' has a demand of 9, above the capacity of 5"),
    ],
)
def test_a_faulty_table_is_refused_with_its_stop(tmp_path, text, message):
    (file := tmp_path / "stops.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        routing.solve(file, capacity=5)


def test_an_asymmetric_table_is_costed_in_the_direction_travelled(answer, tmp_path):
    (tmp_path / "times.csv").write_text(",a,b,c\nb,9,0,2\na,0,1,9\nc,4,9,0\n")
    (solution,) = answer("route solve times.csv --matrix --depot a")["solutions"]
    assert (solution["cost"], solution["routes"]) == (7, [["a", "b", "c"]])


def test_crews_get_arrival_times_and_a_map(answer, tmp_path):
    (tmp_path / "day.csv").write_text(
        "id,lat,lon,service,depot\nyard,0,0,,x\nnorth,1,0,2,\neast,0,1,3,\n"
    )
    line = "route solve day.csv --salesmen 2 --speed 100 --shift 6"
    (solution,) = answer(f"{line} --out day.geojson --plot day.svg")["solutions"]
    degree = 111.195
    assert sorted(solution["routes"]) == [["east"], ["north"]]
    assert solution["longest"] == pytest.approx(3 + 2 * degree / 100, rel=1e-5)
    features = json.loads((tmp_path / "day.geojson").read_text())["features"]
    north = next(one for one in features if one["properties"].get("id") == "north")
    assert north["geometry"]["coordinates"] == [0, 1]
    assert north["properties"]["arrival"] == pytest.approx(degree / 100, rel=1e-5)
