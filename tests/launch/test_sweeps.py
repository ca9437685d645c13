"""Sweeps and flag files."""

import json
import tomllib
from pathlib import Path

import pytest
from maintlog.launch.main import parse

import maintlog

TRAIN = "custom train --import own_environment.py --env Spares --samples 2e5 --workdir sweep"
RATE = "learner.adam.learning_rate"


@pytest.mark.slow
def test_a_sweep_compares_its_runs_and_trains_only_what_is_new(answer, command):
    idle, learned = answer(f"{TRAIN} --sweep {RATE}=1e-12,0.003 --set widths=[16]")["trials"]
    assert (idle["values"], learned["values"]) == ({RATE: 1e-12}, {RATE: 0.003})
    assert learned["mean"]["cost"] < 0.9 * idle["mean"]["cost"]
    for trial in (idle, learned):
        config = tomllib.loads(Path(trial["runs"][0]["workdir"], "config.toml").read_text())
        assert config["learner"]["adam"]["learning_rate"] == trial["values"][RATE]
        assert config["widths"] == [16]

    status, table, _ = command(f"{TRAIN} --sweep {RATE}=0.003,1e30 --set widths=[16]")
    assert status == 0
    assert all(word in table for word in (RATE, "cost", "diverged"))
    log = Path(learned["runs"][0]["workdir"], "metrics.jsonl").read_text().splitlines()
    assert json.loads(log[-1])["seconds"] == learned["runs"][0]["seconds"]


def test_runs_never_share_a_folder(tmp_path):
    folders = []

    def train(folder, **options):
        folders.append(folder)
        raise maintlog.DivergedError

    values = {"name": ["a", "A", "a/b", "a_b", "../a", "x" * 300, "x" * 301], "rate": [1, 1.0, "1"]}
    trials = maintlog.train_sweep(train, tmp_path, values, seeds=2)
    assert [trial.diverged for trial in trials] == [2] * 21
    assert len({str(folder).lower() for folder in folders}) == 42
    assert all(folder.parents[1] == tmp_path for folder in folders)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--sweep learner.batch=8,8", "each given once"),
        ("--sweep learner.batch=8 --sweep learner.batch=16", "each key once"),
        ("--sweep learner.batch=8,16 --set learner.batch=8", "both set and swept"),
        ("--sweep learner.bach=8,16", "bach"),
    ],
)
def test_a_bad_sweep_is_refused(command, flags, cause):
    status, _, errors = command(f"{TRAIN} {flags}")
    assert status == 2
    assert cause in errors
    assert not Path("sweep").exists()


def test_a_flag_file_stands_for_its_lines_and_later_flags_prevail(tmp_path):
    (tmp_path / "base.flags").write_text("# Shared by all runs\n--samples=1e4\n--seed=1\n")
    lines = f"--flagfile={tmp_path / 'base.flags'}\n\n--set=learner.batch=8\n--workdir=my runs\n"
    (tmp_path / "run.flags").write_text(lines)
    start = ["maintlog", "dispatch", "train", "M1-Q1-C1"]
    flags = ["--samples", "1e4", "--set", "learner.batch=8", "--workdir", "my runs"]
    from_file = parse([*start, "--flagfile", str(tmp_path / "run.flags"), "--seed", "2"])
    assert from_file == parse([*start, *flags, "--seed", "2"])


def test_a_missing_flag_file_is_named(command):
    status, _, errors = command("dispatch train M1-Q1-C1 --flagfile absent.flags")
    assert status == 2
    assert "absent.flags" in errors
