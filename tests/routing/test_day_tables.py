"""Reading a day's stops, crews and roads, and writing its plan. Nothing here searches."""

import csv
import datetime
import json

import numpy as np
import polars as pl
import pytest

import maintlog
from maintlog import InputError, routing
from maintlog.routing.formats.loading import Inputs, load_problem

INF = np.inf
STREET = "id,x,y,service (min)\nHQ,0,0,\nA,10,0,30\nB,20,0,45\nC,30,0,60\n"


@pytest.fixture
def load(tmp_path):
    """Makes a problem of tables that are given as text."""

    def saved(name, value):
        if not (isinstance(value, str) and "\n" in value):
            return value
        suffix = ".vrp" if "DIMENSION" in value else ".txt" if "CUST NO" in value else ".csv"
        (file := tmp_path / f"{name}{suffix}").write_text(value)
        return file

    def run(stops, **options):
        inputs = {name: saved(name, options.pop(name)) for name in options.keys() & Inputs._fields}
        return load_problem(saved("stops", stops), Inputs(**inputs), options)

    return run


def plan(problem, *routes):
    position = problem.stops.ids.index
    return routing.Solution(problem, [np.array([*map(position, route)], int) for route in routes])


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *((name, "45") for name in ("duration (min)", "service_duration", "time on site")),
        *[
            ("service", "0:45"),
            ("service_h", "0.75"),
            ("service", "45 min"),
            ("job time [s]", "2700"),
        ],
    ],
)
def test_service_is_read_under_its_usual_headings_and_in_any_unit(load, heading, cell):
    bare = "min" not in heading + cell and cell == "45"
    speed, shift = (1, 480) if bare else ("60/h", "8h")
    problem = load(
        f"id,x,y,{heading}\nHQ,0,0,\nA,10,0,{cell}\n", depot="HQ", speed=speed, shift=shift
    )
    assert plan(problem, "A").durations[0] / problem.shift == pytest.approx(65 / 480)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("earliest,latest", "08:30,13:00"),
        ("start time,end time", "8:30 AM,1 pm"),
        ("tw_open,tw_close", "510,780"),
        ("earliest start (h),latest start (h)", "8.5,13"),
        ("ready time,deadline", "2026-03-02 08:30:00,2026-03-02T13:30"),
        ("time window,note", "08:30 - 13:00,"),
    ],
)
def test_windows_are_read_under_their_usual_headings(load, headings, cells):
    problem = load(
        f"id,x,y,service (min),{headings}\nHQ,0,0,,,\nA,1,0,30,{cells}\n", depot="HQ", speed=1
    )
    assert (problem.earliest.tolist(), problem.latest.tolist()) == ([0, 510], [INF, 780])


def test_bare_service_beside_a_clock_is_in_minutes_unless_it_can_be_the_speeds_hours(load):
    for service, minutes in ((45, 45), (1.5, 90)):
        text = f"id,x,y,service,latest\nHQ,0,0,,\nA,10,0,{service},12:00\n"
        problem = load(text, depot="HQ", speed="60/h", shift="8h")
        assert plan(problem, "A").durations[0] / problem.shift == pytest.approx(
            (20 + minutes) / 480
        )


def test_a_speed_has_its_unit_or_is_refused_if_it_is_absurd(load):
    day = "id,lat,lon,service (min)\nHQ,0,0,\nA,1,0,30\nB,1,1,30\n"
    for speed in ("48/h", "48 km/h", "29.8258 mph", 0.8):
        assert load(day, depot="HQ", speed=speed, shift=480).speed == pytest.approx(0.8, rel=1e-5)
    with pytest.raises(InputError, match=r"48 is 2,880 km/h; .* as in 48/h"):
        load(day, depot="HQ", speed=48, shift=480)
    with pytest.raises(InputError, match="a typical job takes 30 h"):
        load(day.replace(" (min)", ""), depot="HQ", speed="48/h", shift="8h")


def test_the_account_names_what_limits_nothing(load):
    text = "id,x,y,duration,skill,priority,due date\nHQ,0,0,,,,\nA,1,0,5,gas,1,2026-03-02\n"
    with maintlog.reading() as account:
        load(text)
    assert account.tables[0].used["duration"] == "service"
    assert account.tables[0].unused == ["skill", "priority", "due date"]
    assert any("skill limits nothing without --crews" in note for note in account.notes)


def test_python_data_may_hold_times_and_infinities_and_words_under_loose_headings(load):
    stops = {"id": ["HQ", "A"], "x": [0, 1], "y": [0, 0], "appointment": ["no", "yes"]}
    stops |= {"earliest": [None, datetime.time(8, 30)], "latest": [np.nan, 720], "prize": [INF, 3]}
    problem = load(stops | {"service": [None, datetime.timedelta(minutes=45)]}, depot="HQ", speed=1)
    columns = (problem.service, problem.earliest, problem.latest, problem.prize)
    assert np.transpose(columns).tolist() == [[0, 0, INF, INF], [45, 510, 720, 3]]


def test_crews_have_homes_ends_hours_and_costs(load):
    crews = (
        "id,home,x,y,end,shift_start,shift_end,break,capacity,fixed_cost (kEUR),max_distance\n"
        "Ann,HQ,,,,08:00,17:00,30,5,0.2,\n"
        "Bob,,40,0,anywhere,7:00,15:00,12:00-12:45,,,90\n"
        "Cy,,,,C,,,,,,\n"
    )
    problem = load(STREET, crews=crews, speed="60/h", depot="HQ")
    found = problem.crews
    assert problem.stops.ids == ["HQ", "A", "B", "C", "Bob"]
    assert problem.customers().tolist() == [1, 2]
    assert (found.start.tolist(), found.end.tolist()) == ([0, 4, 0], [0, -1, 3])
    assert (found.shift_start.tolist(), found.shift_end.tolist()) == (
        [480, 420, 0],
        [1020, 900, INF],
    )
    assert found.break_length.tolist() == [30, 45, 0]
    assert found.break_earliest[:2].tolist() == [645, 720]
    assert found.break_latest[:2].tolist() == [825, 720]
    assert (found.capacity[0], found.fixed_cost[0], found.max_distance[1]) == (5, 200, 90)


@pytest.mark.parametrize(
    ("crews", "message"),
    [
        ("id,home\nAnn,Z\n", "line 2: the home 'Z' is not a stop"),
        ("id,skills\nAnn,gas\n", "line 2: 'Ann' has no home"),
        ("id,lat,lon\nAnn,52,5\n", "homes need x and y"),
        ("id,home,shift\nAnn,HQ,22:00-06:00\n", "after midnight count on"),
        ("id,home,break\nAnn,HQ,30\n", "needs a time of day, or a shift"),
        ("id,home,shift,break\nAnn,HQ,8:00-16:00,0.5\n", "give a unit"),
        ("id,home,shift,break\nAnn,HQ,8:00-12:00,13:00-13:30\n", "outside its shift"),
        ("id,home,fixed_cost\nAnn,HQ,-1\n", "crews.csv: crew 'Ann': its fixed_cost is negative"),
    ],
)
def test_faulty_crews_are_refused(load, crews, message):
    with pytest.raises(InputError, match=message):
        load(STREET, crews=crews, speed=1)


def test_skills_pins_and_costs_from_python_data(load):
    stops = pl.DataFrame(
        {
            "id": ["HQ", "A", "B", "C"],
            "x": [0, 1, 2, 3],
            "y": [0, 0, 0, 0],
            "skill": [None, "Gas", "high voltage", None],
            "crew": [None, None, None, "Bob"],
        }
    )
    crews = {"id": ["Ann", "Bob"], "home": ["HQ", "HQ"]}
    crews["skills"] = ["gas; high voltage", "high pressure; low voltage"]
    problem = load(stops, crews=crews, crew_costs={"stop": ["B"], "crew": ["Ann"], "cost": [7]})
    assert problem.allowed[1:].tolist() == [[True, False], [True, False], [False, True]]
    assert plan(problem, "AB", "C").cost == 4 + 6 + 7
    with pytest.raises(InputError, match="'C' is pinned to 'Bob', who is not among the crews"):
        load(stops, crews={"id": ["Ann"], "home": ["HQ"]})


def test_marked_homes_are_never_jobs(load):
    homes = "id,x,y,type\nAnn,0,0,depot\nBob,9,0,Depot\nA,1,0,job\nB,8,0,job\n"
    for depot in (None, ["Ann", "Bob"]):
        problem = load(homes, depot=depot)
        assert (problem.crews.start.tolist(), problem.customers().tolist()) == ([0, 1], [2, 3])
    with pytest.raises(InputError, match="marks 2 depots"):
        load(homes, depot="Ann", salesmen=2)


def test_roads_are_read_as_squares_or_rows_and_closed_in_both(load):
    stops = "id,service (min)\n1,\n2,5\n3,5\n"
    distances = "km,3,1,2,9\n3,0,7,closed,1\n1,6,0,4,1\n2,5,4,0,1\n9,1,1,1,0\n"
    durations = "from,to,time (s)\n1,2,600\n2,1,660\n1,3,120\n2,3,999999999\n3,2,60\n"
    found = load(stops, distances=distances, durations=durations, depot="1", shift="1h").stops
    assert found.matrix.tolist() == [[0, 4, 6], [4, 0, INF], [7, INF, 0]]
    assert found.durations.tolist() == [[0, 10, 2], [11, 0, INF], [2, INF, 0]]
    with pytest.raises(InputError, match="has no roads to or from '4'"):
        load(stops + "4,5\n", distances=distances)
    with pytest.raises(InputError, match="listed again with another value"):
        load(stops, durations=durations + "1,2,30\n")


def test_only_huge_marks_close_a_road(load):
    marked = ",a,b,c\na,0,2147483647,3\nb,4,0,999999999\nc,5,6,0\n"
    assert load(marked, matrix=True).stops.matrix.tolist() == [[0, INF, 3], [4, 0, INF], [5, 6, 0]]
    far = marked.replace("2147483647", "12000").replace("999999999", "12345")
    assert np.isfinite(load(far, matrix=True).stops.matrix).all()


def test_a_matrix_may_have_zeros_for_a_triangle_and_columns_beside_it_but_needs_ids(load):
    rows = ["A,0,12,30", "B,0,0,25", "C,0,0,0"]
    for text in (
        "service,id,A,B,C\n" + "".join(f"{10 * k},{row}\n" for k, row in enumerate(rows)),
        "id,A,B,C,service\n" + "".join(f"{row},{10 * k}\n" for k, row in enumerate(rows)),
    ):
        solution = plan(load(text, matrix=True, depot="A", shift=200), "CB")
        assert (solution.cost, solution.durations) == (67, [97])
    with pytest.raises(InputError, match="no square table with the same ids"):
        load("0,12,30,44\n12,0,25,50\n30,25,0,17\n44,50,17,0\n", matrix=True)


def vrplib(*lines, kind="CVRP"):
    return "\n".join(
        [
            *(f"TYPE: {kind}", "DIMENSION: 3", "EDGE_WEIGHT_TYPE: EUC_2D", *lines),
            *("NODE_COORD_SECTION", "1 0 0", "2 10 0", "3 10 10.26"),
            *("DEMAND_SECTION", "1 0", "2 1", "3 1", "DEPOT_SECTION", "1", "-1"),
        ]
    )


def test_vrplibs_limits_on_duration_and_on_distance_are_apart(load):
    def is_feasible(*lines):
        return not plan(load(vrplib("SERVICE_TIME: 20", *lines)), [2, 3]).violations()

    assert is_feasible("VEHICLES_MAX_DISTANCE: 34", "DISTANCE: 74")
    assert not is_feasible("VEHICLES_MAX_DISTANCE: 33", "DISTANCE: 100")
    assert not is_feasible("DISTANCE: 73", "VEHICLES_MAX_DISTANCE: 100")
    assert not is_feasible("DISTANCE: 73", "VEHICLES_MAX_DURATION: 100")
    assert load(vrplib("VEHICLES : 1", kind="TSP")).single
    assert plan(load(vrplib(kind="OVRP")), [2, 3]).cost == 20


def test_each_rounding(load):
    costs = {None: 34, "whole": 34, "dimacs": 34.5, "thousandths": 34.587, "exact": 34.587163}
    for rounding, cost in costs.items():
        found = plan(load(vrplib("CAPACITY: 2"), rounding=rounding), [2, 3]).cost
        assert found == (pytest.approx(cost) if rounding == "exact" else cost)


def test_solomons_format_names_a_faulty_line(load):
    text = (
        "T1\n\nVEHICLE\nNUMBER     CAPACITY\n  2         9\n\nCUSTOMER\n"
        "CUST NO.  XCOORD.   YCOORD.    DEMAND   READY TIME  DUE DATE   SERVICE   TIME\n \n"
        "    0  0  0  0   0  99  0\n    1  3  4  2  20  30  7\n"
    )
    problem = load(text)
    assert (problem.stops.name, problem.vehicles, problem.capacity) == ("T1", 1, 9)
    assert plan(problem, [1]).schedules[0].start.tolist() == [15, 20, 32]
    with pytest.raises(InputError, match="line 11: a customer needs"):
        load(text.replace("30  7", "30"))


DAY = (
    "id,lat,lon,service (min),earliest,latest,skill,prize,demand\n"
    "HQ,0,0,,,,,,\n=A,0,0.1,60,09:00,09:00,,,1\nB,0,0.2,60,12:00,,,,1\n"
    "lift,0,0.1,10,,,lift,,1\nearly,0,0.5,10,,08:10,,,1\nlong,0,0.1,500,,,,,1\n"
    "heavy,0,0.1,10,,,,,9\ncheap,0,0.3,10,,,,2,1\nfull,0,0.1,10,,,,,1\n"
)
CREWS = "id,home,shift,break,skills,capacity\nAnn,HQ,8:00-16:00,11:00-11:30,gas,2\n"


def test_each_stop_that_is_left_out_has_its_own_reason(load):
    reasons = dict(plan(load(DAY, crews=CREWS, speed="60/h"), ["=A", "B"]).unassigned)
    words = {"lift": "skill lift", "early": "time window", "long": "shift", "cheap": "prize of 2"}
    words |= {"heavy": "above the capacity", "full": "enough capacity left"}
    assert reasons.keys() == words.keys()
    assert all(words[stop] in reason for stop, reason in reasons.items())


def test_the_table_has_clock_times_waiting_the_break_and_what_is_left_out(load, tmp_path):
    solution = plan(load(DAY, crews=CREWS, speed="111.195/h"), ["=A", "B"])
    routing.write_solutions(tmp_path / "plan.csv", [solution])
    rows = list(csv.DictReader((tmp_path / "plan.csv").read_text().splitlines()))
    names = ("crew", "id", "arrival", "waiting", "start", "departure", "break_start")
    assert [[row[name] for name in names] for row in rows[:4]] == [
        ["Ann", "HQ", "08:54", "0.0", "08:54", "08:54", ""],
        ["Ann", "'=A", "09:00", "0.0", "09:00", "10:00", ""],
        ["Ann", "B", "10:06", "84.0", "12:00", "13:00", "11:00"],
        ["Ann", "HQ", "13:12", "0.0", "13:12", "13:12", ""],
    ]
    assert (rows[4]["id"], rows[4]["reason"]) == ("lift", "no crew has the skill lift")
    routing.plot_solutions(tmp_path / "plan.svg", [solution])
    assert all(text in (tmp_path / "plan.svg").read_text() for text in ("12:00", "6 left out"))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "sol", "geojson"])
def test_a_written_plan_is_read_back_as_a_start(load, tmp_path, suffix):
    day = {"crews": CREWS + "Bob,HQ,8:00-16:00,,,\n", "speed": "60/h"}
    solution = plan(load(DAY, **day), [], ["full", "=A", "B"])
    routing.write_solutions(file := tmp_path / f"plan.{suffix}", [solution])
    assert [route.tolist() for route in load(DAY, **day, start_from=file).initial] == [
        [],
        [8, 1, 2],
    ]
    if suffix != "sol":  # That format has positions, and no ids.
        changed = load(DAY.replace("\nB,", "\nnew,"), **day, start_from=file)
        assert changed.initial[1].tolist() == [8, 1]
        assert "its stops B are not in this problem" in changed.stops.notes[0]


def test_output_is_in_degrees_and_geojson_is_cut_at_the_antimeridian(load, tmp_path):
    geo = "DIMENSION: 2\nEDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n1 16.47 96.10\n2 17 96\n"
    routing.write_solutions(tmp_path / "geo.csv", [plan(load(geo), [2])])
    assert pl.read_csv(tmp_path / "geo.csv")["lat"][0] == pytest.approx(16 + 47 / 60)
    solution = plan(load("id,lat,lon\na,0,-179\nb,2,-181\n"), "b")
    routing.write_solutions(tmp_path / "out.geojson", [solution])
    line, _, point = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert point["geometry"]["coordinates"] == [179, 2]
    assert line["geometry"]["coordinates"] == [
        [[-179, 0], [-180, 1]],
        [[180, 1], [179, 2], [180, 1]],
        [[-180, 1], [-179, 0]],
    ]


def test_a_policy_refuses_rules_that_it_does_not_have():
    coords = np.random.default_rng(0).random((5, 2))
    with pytest.raises(InputError, match="a 2-opt policy knows nothing of time windows"):
        routing.solve(coords, "light", latest=np.full(5, 9), speed=1, depot=0)
