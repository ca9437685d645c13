import csv
import json
import subprocess
import sys

import pytest


def test_the_installed_command_prints_json_and_no_noise(tmp_path):
    line = [sys.executable, "-m", "maintlog.launch", "dispatch", "solve", "M1-Q1-C1", "--json"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["cost"] == pytest.approx(16.362, abs=1e-3)
    assert all(line.startswith("solving: ") for line in done.stderr.splitlines())


@pytest.mark.slow
def test_a_run_serves_its_own_problem_and_no_other(command, answer):
    line = "dispatch train M4-Q2Q3-C1 --config qrdqn --samples 600000 --workdir demo/dispatcher"
    assert answer(line).keys() >= {"samples", "updates", "seconds", "compile_seconds"}
    line = "dispatch evaluate M4-Q2Q3-C1 --policy demo/dispatcher greedy --episodes 500"
    trained, greedy = answer(line)["results"]
    assert trained["cost"] < greedy["cost"]
    prefix = "maintlog: demo/dispatcher: a checkpoint of another problem"
    for line, cause in [
        ("dispatch evaluate M4-Q2Q3-C2", "assets[0].pm_cost was 0.0, not 1.0"),
        ("dispatch evaluate M2-Q2Q3-C1", "assets had 4 entries, not 2"),
        ("route solve stops.csv", "dispatch, not routing"),
    ]:
        status, _, errors = command(f"{line} --policy demo/dispatcher")
        assert status == 2
        assert errors == f"{prefix}: {cause}\n"


def test_evaluate_compares_crews_and_writes_its_files(answer, tmp_path):
    line = "dispatch evaluate plant.toml --policy greedy --engineers 1 2 --travel-cost 0.1"
    one, two = answer(f"{line} --episodes 200 --out costs.csv --plot costs.svg")["results"]
    assert two["difference"] == pytest.approx(two["cost"] - one["cost"])
    assert two["difference"] < -two["difference_ci95"]
    assert one["cost"] == pytest.approx(
        sum(one[kind] for kind in ("preventive", "corrective", "downtime", "travel"))
    )
    assert one["cost"] < one["cost_p95"]
    assert (
        0 < two["utilisation"] < one["utilisation"] < one["availability"] < two["availability"] < 1
    )
    assert [
        float(row["cost"])
        for row in csv.DictReader((tmp_path / "costs.csv").read_text().splitlines())
    ] == [one["cost"], two["cost"]]
    assert "crew of 2" in (tmp_path / "costs.svg").read_text()


def test_solve_keeps_ids_and_other_columns(command, answer, tmp_path):
    (tmp_path / "own.csv").write_text(
        "id;x;y;order\n007;0;0;=A1\nb;1,5;2;two\nc;1,5;0;\nd;0;2;four\n"
    )
    (solution,) = answer("route solve own.csv --out tour.csv --plot tour.png")["solutions"]
    assert solution["cost"] == 7
    assert solution["routes"][0] in (["007", "c", "b", "d"], ["007", "d", "b", "c"])
    header, first, *_ = csv.reader((tmp_path / "tour.csv").read_text().splitlines())
    assert ",".join(header) == "problem,route,order,id,leg,distance,x,y,order (given)"
    assert (first[:4], first[-1]) == (["own", "1", "0", "007"], "'=A1")
    assert (tmp_path / "tour.png").read_bytes().startswith(b"\x89PNG")
    assert "007" in command("route solve own.csv --out own.tour")[1]
    assert sorted((tmp_path / "own.tour").read_text().split()[-6:-2]) == ["1", "2", "3", "4"]


@pytest.mark.slow
def test_reproduce_gives_the_command_for_a_missing_agent_and_then_uses_it(answer):
    line = "reproduce 7.2 --only M1-Q1-C1 --episodes 1000"
    optimum, agent, *heuristics = answer(line)["rows"]
    for row in (optimum, *heuristics):
        assert row["measured"] == pytest.approx(row["published"], rel=0.02)
    assert agent["measured"] is None
    answer(agent["command"].removeprefix("maintlog") + " --samples 50")
    agent = answer(line)["rows"][1]
    assert agent["samples"] == 50
    assert agent["measured"] > 0.98 * optimum["measured"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "dispatch train M1-Q1-C1 --config qrdqn --set learner.bacth=3",
            "learner.bacth: unknown key",
        ),
        (
            "dispatch train M1-Q1-C1 --config qrdqn --set learner.batch=3",
            "multiple of environments",
        ),
        ("dispatch train M1-Q1-C1 --config qrdqn --engineers 2", "one engineer"),
        ("dispatch train M1-Q1-C1 --config nothing", "no such file or preset"),
        ("dispatch train M1-Q1-C1 --set width=7", "does not fit"),
        ("dispatch train M1-Q1-C1 --samples 0", "samples must be from 1"),
        ("dispatch evaluate M9", "no such file or preset"),
        ("dispatch evaluate M1-Q1-C1 --policy greedy --episodes 0", "episodes must be"),
        ("dispatch evaluate M1-Q1-C1 --policy .", "not a run directory"),
        ("dispatch evaluate M1-Q1-C1 --out absent/costs.csv", "folder that exists"),
        ("dispatch next M1-Q1-C1 status.csv", "status.csv: line 2: unknown asset 'boiler'"),
        ("dispatch next plant.toml status.csv --at attic", "--at: unknown asset 'attic'"),
        (
            "dispatch next plant.toml status.csv --busy 2=1",
            "--busy: the engineer must be from 1 to 1",
        ),
        ("dispatch next plant.toml status.csv --out status.csv", "is an input"),
        ("route train --set nodes", "expected KEY=VALUE"),
        ("route train --set nodes.deep=1", "nodes.deep: unknown key"),
        ("route evaluate stops.csv", "cannot be read as an .npz"),
        ("route solve absent.csv", "absent.csv: No such file"),
        ("route solve stops.csv --seed -1", "the seed must be"),
        ("route solve stops.csv --salesmen 2", "several routes need a depot"),
        ("route solve stops.csv --out routes.geojson", "needs stops with a latitude"),
        ("route train --seeds 0", "seeds must be from 2"),
        ("route train --processes 2", "--processes needs --coordinator"),
        ("route train --coordinator nowhere", "must be HOST:PORT"),
        ("rul train stops.csv", "missing: time; name yours with --unit"),
        ("rul predict stops.csv --model .", "not a run directory"),
        ("rail advise stops.csv", "missing: time, measurement, action"),
        ("rail evaluate --policy always-paint", "the actions are nothing, tamping, renewal"),
        (
            "plan --history stops.csv --readings stops.csv --sites stops.csv --out new",
            "missing: time",
        ),
        ("reproduce 3.3 --data .", "has no C-MAPSS files"),
        ("reproduce 7.2 --train", "--train does not apply"),
    ],
)
def test_bad_input_gets_status_2_and_its_cause_and_writes_nothing(command, tmp_path, line, cause):
    before = {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}
    status, output, errors = command(line)
    assert (status, output) == (2, "")
    assert cause in errors
    assert {
        file: file.read_bytes()
        for file in tmp_path.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    } == before
