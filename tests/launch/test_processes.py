"""Several processes on loopback, and several seeds."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import chex
import pytest

from maintlog.io.runs.directory import Run

TRAIN = "dispatch train M2-Q2Q3-C1 --config qrdqn --set model.widths=[8] --set learner.memory=2000"


@pytest.fixture
def launch(tmp_path):
    """Starts a command in two processes of one device each."""
    started = []

    def start(line, devices=(1, 1), stderr=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            joining = f"--coordinator 127.0.0.1:{free.getsockname()[1]} --processes 2 --json"
        for number in range(2):
            words = f"-m maintlog.launch {line} {joining} --process-id {number}".split()
            started.append(
                subprocess.Popen(
                    [sys.executable, *words],
                    cwd=tmp_path,
                    env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices[number])},
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    text=True,
                )
            )
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.slow
def test_two_processes_train_as_one_does_and_a_killed_run_resumes_in_one(launch, answer, tmp_path):
    line = f"{TRAIN} --samples 6400"
    first, second = (
        process.communicate(timeout=200)[0] for process in launch(f"{line} --workdir two")
    )
    assert (json.loads(first)["updates"], second) == (100, "")
    answer(f"{line} --workdir one")
    one, two = (Run(tmp_path / name).load("weights", "rows")[0] for name in ("one", "two"))
    chex.assert_trees_all_close(one, two, atol=1e-4)

    line = f"{TRAIN} --minutes 0.1 --save-seconds 0 --workdir killed"
    leader, follower = launch(line)
    while leader.poll() is None and not list(tmp_path.glob("killed/checkpoints/*[0-9]")):
        time.sleep(0.02)
    follower.terminate()
    assert follower.wait(timeout=5) == -signal.SIGTERM
    assert leader.wait(timeout=200) != 0
    saved = Run(tmp_path / "killed").load()[1]
    assert saved.seconds < 6 <= answer(line)["seconds"]
    rows = (tmp_path / "killed" / "metrics.jsonl").read_text().splitlines()
    updates = [json.loads(row)["updates"] for row in rows]
    assert saved.updates in updates
    assert updates == sorted(set(updates))


def test_processes_with_unlike_devices_are_refused(launch):
    for process in launch("rail evaluate --policy threshold", (1, 2), subprocess.PIPE):
        errors = process.communicate(timeout=100)[1]
        assert (process.returncode, "have 1, 2 devices" in errors) == (2, True)


def test_two_processes_evaluate_as_one_does(launch, answer):
    line = "rail evaluate --policy threshold --episodes 501"
    (together,) = json.loads(launch(line)[0].communicate(timeout=200)[0])["results"]
    assert together["reward"] == pytest.approx(answer(line)["results"][0]["reward"], rel=1e-6)


@pytest.mark.slow
def test_two_processes_share_out_routes(launch, answer):
    line = "route evaluate tsp12 --first 5 --policy solver farthest-insertion"
    together = json.loads(launch(line)[0].communicate(timeout=200)[0])["results"]
    for own, alone in zip(together, answer(line)["results"], strict=True):
        assert own["cost"] == pytest.approx(alone["cost"], rel=1e-12)
        assert own["difference_ci95"] == pytest.approx(alone["difference_ci95"], abs=1e-12)


def test_two_processes_forecast_as_one_does_and_only_one_draws(launch, answer, root, tmp_path):
    shutil.unpack_archive(root / "tests/fixtures/format-1/rul-history.zip", tmp_path / "life")
    rows = [f"{unit},{age},{age * unit / 99},{30 - age}" for unit in (1, 2) for age in range(1, 29)]
    (tmp_path / "lives.csv").write_text("\n".join(["unit,cycle,heat,RUL", *rows]))
    line = "rul evaluate lives.csv --model life"
    first, second = (one.communicate(timeout=200)[0] for one in launch(f"{line} --plot life.svg"))
    shared, alone = json.loads(first), answer(line)
    for listed in ("tables", "notes"):
        assert shared.pop(listed) == alone.pop(listed)
    assert (shared, second) == (pytest.approx(alone, abs=1e-4), "")
    assert (tmp_path / "life.svg").exists()


@pytest.mark.slow
def test_each_of_several_seeds_is_the_run_of_that_seed_alone(answer, tmp_path):
    found = answer(f"{TRAIN} --samples 6400 --seeds 2 --seed 3 --tensorboard --workdir all")
    answer(f"{TRAIN} --samples 6400 --seed 4 --workdir alone")
    own, alone = (Run(tmp_path / name).load("weights")[0] for name in ("all/seed-4", "alone"))
    chex.assert_trees_all_close(own, alone, atol=1e-4)
    first, second = (run["cost"] for run in found["runs"])
    assert found["mean"]["cost"] == pytest.approx((first + second) / 2)
    assert found["spread"]["cost"] == pytest.approx(abs(first - second) / 2**0.5)
    (events,) = (tmp_path / "all" / "seed-3" / "tensorboard").iterdir()
    assert b"epsilon" in events.read_bytes()
