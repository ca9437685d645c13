import json
import os
import shutil
from pathlib import Path

import hypothesis
import numpy as np
import polars as pl
import pytest
from maintlog.launch.main import main, parse

import maintlog

ROOT = Path(__file__).parents[1]

# Two devices on any machine, so that every test also tests the mesh.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / ".pytest_cache" / "jax"))
maintlog.configure()

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("MAINTLOG_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the reference data is absent; set MAINTLOG_DATA")
    return folder


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder with the examples' files: its status, output and errors."""
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(parse(["maintlog", *line.split()]))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def answer(command):
    """Runs a command that must succeed: its JSON."""

    def run(line):
        status, output, errors = command(f"{line} --json")
        assert status == 0, errors
        return json.loads(output, parse_constant=pytest.fail)

    return run


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """The four logs of 40 machines over 400 days, as flags and as a `Layout`; and the truth.

    A pump fails at any age, two days after the codes A and B have come together. A belt wears out
    at about 60 days, with no warning. Each code also comes by chance.
    """
    random, days = np.random.default_rng(0), 400
    failures, renewals, alarms = [], [], []
    for machine in (f"M{number}" for number in range(1, 41)):
        for part in ("belt", "pump"):
            day = -int(random.integers(1, 30))
            while day <= days:
                renewals.append((machine, day, part))
                life = 65 * random.weibull(6) if part == "belt" else 3 + random.exponential(70)
                planned = 30 + random.exponential(250)
                day = max(day + int(min(life, planned)), 1)
                if life < planned and day <= days:
                    failures.append((machine, day, part))
                if life < planned and part == "pump":
                    alarms += [(machine, day - 2.25, code) for code in "AB"]
        by_chance = zip(random.uniform(0, days, 30), random.choice(list("ABC"), 30), strict=True)
        alarms += [(machine, round(day, 2), code) for day, code in by_chance]

    folder, start = tmp_path_factory.mktemp("plant"), np.datetime64("2025-01-01T06:00")
    logs = {"failures": failures, "renewals": renewals, "alarms": alarms}
    for name, rows in logs.items():
        dated = [
            (machine, str(start + int(day * 1440)), str(what))
            for machine, day, what in rows
            if day <= days and (day > 0 or name == "renewals")
        ]
        last = {"failures": "failure", "renewals": "comp", "alarms": "errorID"}[name]
        pl.DataFrame(dated, ["machineID", "datetime", last], orient="row").write_csv(
            folder / f"{name}.csv"
        )
    makes = {"machineID": [f"M{number}" for number in range(1, 41)], "make": ["x", "y"] * 20}
    pl.DataFrame(makes).write_csv(folder / "attributes.csv")
    files = {name: folder / f"{name}.csv" for name in (*logs, "attributes")}
    flags = " ".join(f"--{name} {file}" for name, file in files.items())
    return flags, maintlog.rul.Layout(**files), failures


@pytest.fixture(scope="session")
def plant_run(plant, tmp_path_factory):
    """A run directory with a model for each of its components."""
    workdir = tmp_path_factory.mktemp("plant-run")
    maintlog.rul.train(None, workdir, plant[1], samples=50_000)
    return workdir
