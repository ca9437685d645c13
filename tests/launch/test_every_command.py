"""A quick run of every command. `.ci/wheel` does it from the wheel, under the newest jax."""

import argparse
import json
import shlex
import shutil
import zipfile

import pytest
from maintlog.launch.main import main, make_parser, parse

from maintlog import fleet

FARM = "--events farm/events.csv"
IN_SERVICE = f"--history farm/history.csv --readings farm/readings.csv {FARM} --model life"
BY_AGE = "--history lifetimes.csv --sites sites.csv --speed 3"  # With no networks to compile.
SPARES = "--import own_environment.py"
# Each command, and a key of its answer that must not be empty. Later ones use earlier ones' files.
QUICK = [
    ("check farm/history.csv farm/events.csv farm/sites.csv", "files"),
    (f"rul train farm/history.csv {FARM} --samples 2e4 --workdir life", "samples"),
    (f"rul predict farm/readings.csv {FARM} --model life --plot life.png", "predictions"),
    (f"rul evaluate farm/history.csv {FARM} --model life", "rmse"),
    ("rul validate lifetimes.csv --folds 2", "folds"),
    (f"rul adapt farm/history.csv farm/readings.csv {FARM} --samples 2e4", "samples"),
    (f"due {IN_SERVICE} --pm-cost 1 --cm-cost 5 --out due.xlsx", "assets"),
    (f"plan {BY_AGE} --readings ages.csv --out plan", "orders"),
    (f"backtest {BY_AGE}", "results"),
    ("demo --samples 2e4", "routes"),
    ("dispatch solve plant.toml --workdir optimal", "cost"),
    ("dispatch train plant.toml --flagfile quick.flags --samples 1e3 --tensorboard", "samples"),
    ("dispatch evaluate plant.toml --policy optimal tmh --episodes 16", "results"),
    ("dispatch next plant.toml status.csv", "orders"),
    ("route solve stops.csv --iterations 100", "solutions"),
    ("route solve jobs.csv --crews crews.csv --speed 40/h --iterations 100", "solutions"),
    ("route train --samples 1 --workdir router", "samples"),
    ("route evaluate tsp20 --policy router --first 2 --steps 5", "results"),
    ("export router --out exported", "exported"),
    ("rail simulate --policy threshold --explore 0.1 --sections 10 --out log.csv", "rows"),
    ("rail fit log.csv --out track.json", "problem"),
    ("rail advise log.csv --problem track.json", "advice"),
    ("rail train --samples 1 --workdir track", "samples"),
    ("rail evaluate --policy track qmdp --episodes 16", "results"),
    (f"custom train {SPARES} --env Spares --samples 1 --workdir spares", "samples"),
    (f"custom evaluate {SPARES} --policy spares --episodes 16", "results"),
    ("reproduce 7.2 --only M1-Q1-C1 --episodes 16", "rows"),
]
# NASA's archive is not at hand, so this one goes as far as refusing another.
DOWNLOAD = "rul download data --url"


def commands_of(parser):
    """The words that name each command, such as `rul train`."""
    groups = [one for one in parser._actions if isinstance(one, argparse._SubParsersAction)]
    if not groups:
        return [parser.prog.removeprefix("maintlog ")]
    return [name for child in groups[0].choices.values() for name in commands_of(child)]


def test_every_command_is_in_the_quick_list():
    lines = [DOWNLOAD, *(line for line, _ in QUICK)]
    names = commands_of(make_parser())
    assert {"demo", "rul train"} <= set(names)
    assert [name for name in names if not any(one.startswith(f"{name} ") for one in lines)] == []


@pytest.fixture(scope="module")
def folder(root, tmp_path_factory):
    folder = shutil.copytree(root / "examples", tmp_path_factory.mktemp("quick") / "examples")
    fleet.simulate_wind_farm(folder / "farm")
    lives = [f"{12 + number**2 % 11},1" for number in range(80)]
    tables = {
        "lifetimes": ["time,event", *lives],
        "ages": ["asset,time", "A,2", "B,9", "C,13"],
        "sites": ["asset,x,y,pm_cost,cm_cost,downtime_cost"],
    }
    tables["sites"] += [f"{name},{x},0,1,6,1" for x, name in enumerate("ABC")]
    for name, rows in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(rows))
    return folder


@pytest.mark.slow
@pytest.mark.xdist_group("every command")
@pytest.mark.parametrize(("line", "key"), QUICK, ids=[line[:40] for line, _ in QUICK])
def test_a_command_answers(line, key, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("maintlog.fleet.validation.simulator._WANTED_LIVES", 1)
    status = main(parse(["maintlog", *shlex.split(line), "--json"]))
    output, errors = capsys.readouterr()
    assert status == 0, errors
    assert json.loads(output, parse_constant=pytest.fail)[key]


@pytest.mark.slow
def test_a_download_is_checked(command, tmp_path):
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("train_FD001.txt", "1 1")
    status, _, errors = command(f"{DOWNLOAD} {(tmp_path / 'other.zip').as_uri()}")
    assert (status, "could not be downloaded" in errors) == (1, True)
    assert not (tmp_path / "data").exists()
