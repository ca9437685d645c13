import importlib
import itertools
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys

import chex
import filelock
import numpy as np
import pytest

from maintlog import DivergedError, InputError, dispatch, routing
from maintlog.core import loop
from maintlog.io.config import presets, read_config, validate_method
from maintlog.io.export import export
from maintlog.io.runs.directory import Run
from maintlog.rul.data.cmapss import SUBSETS

NETWORK = "M2-Q2Q3-C1"
SMALL = {"model.widths": [8], "learner.memory": 2000}


def train(workdir, samples=6400, overrides=(), **options):
    return dispatch.train(
        NETWORK, workdir, "qrdqn", SMALL | dict(overrides), samples=samples, **options
    )


def everything(workdir):
    return Run(workdir).load("weights", "shared", "rows")[0]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    train(workdir := tmp_path_factory.mktemp("finished"))
    return workdir


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_run_restores_under_a_folder_with_brackets(finished, tmp_path):
    train(workdir := tmp_path / "Plant [2026]" / "run")
    chex.assert_trees_all_equal(everything(workdir), everything(finished))
    moved = shutil.copytree(finished, workdir.with_name("moved"))
    chex.assert_trees_all_equal(everything(moved), everything(finished))


@pytest.mark.parametrize("domain", ["dispatch", "railway", "routing", "rul"])
def test_every_preset_is_valid(domain):
    methods = importlib.import_module(f"maintlog.{domain}.training").METHODS
    pairs = map("-".join, itertools.permutations(SUBSETS, 2))
    for name, case in itertools.product(presets(domain), ["", *SUBSETS, *pairs]):
        config = validate_method(methods, *read_config(domain, name, {}, case))
        if sized := re.match(r"(tsp|mtsp|cvrp)(\d+)", name):
            assert (config.problem, config.nodes) == (sized[1], int(sized[2]))


def test_a_finished_run_is_left_as_it_is_and_its_config_can_be_reused(copy):
    before = (copy / "metrics.jsonl").read_text()
    again = dispatch.train(NETWORK, copy, copy / "config.toml", samples=6400)
    assert (again.samples, again.updates) == (6400, 100)
    assert (copy / "metrics.jsonl").read_text() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"overrides": {"learner.huber": 2}}, "learner.huber was 1.0, not 2.0"),
        ({"samples": 12800}, "budget.samples was 6400, not 12800"),
        ({"seed": 1}, "seed was 0, not 1"),
    ],
)
def test_another_run_is_refused_in_a_used_directory(copy, change, message):
    with pytest.raises(InputError, match=message):
        train(copy, **change)


def test_foreign_and_busy_directories_are_refused(copy, tmp_path):
    with pytest.raises(InputError, match="not a run directory"):
        train(tmp_path)
    with filelock.FileLock(copy / ".lock"), pytest.raises(InputError, match="another process"):
        train(copy)


@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_damage_is_found_and_the_checkpoint_before_still_serves(copy, finished, damage):
    newest = Run(copy).checkpoints()[-1]
    for file in list((newest / "weights").rglob("d/*")):
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content if damage == "flip" else content[:40])
        if damage == "delete":
            file.unlink()
    with pytest.raises(InputError, match=r"damaged.*delete it"):
        dispatch.restore(copy, NETWORK)
    shutil.rmtree(newest)
    train(copy)
    chex.assert_trees_all_equal(everything(copy), everything(finished))


def test_a_checkpoint_must_fit_its_config_and_its_format(copy):
    config = copy / "config.toml"
    config.write_text(config.read_text().replace("quantiles = 11", "quantiles = 12"))
    with pytest.raises(InputError, match="does not fit"):
        dispatch.restore(copy, NETWORK)
    (copy / "run.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2"):
        dispatch.restore(copy, NETWORK)


def test_exported_weights_serve_inference_and_warm_starts(finished, tmp_path):
    export(finished, tmp_path / "small")
    full, small = (
        dispatch.restore(path, NETWORK).weights for path in (finished, tmp_path / "small")
    )
    chex.assert_trees_all_close(full, small, rtol=1e-3, atol=1e-6)
    assert not any(
        str(tmp_path).encode() in file.read_bytes()
        for file in (tmp_path / "small").rglob("*")
        if file.is_file()
    )
    with pytest.raises(InputError, match="cannot be resumed"):
        train(tmp_path / "small")
    train(tmp_path / "warm", 64, start_from=tmp_path / "small")
    chex.assert_trees_all_close(
        dispatch.restore(tmp_path / "warm", NETWORK).weights, small, atol=1.1e-3
    )


def test_divergence_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(DivergedError, match="last good checkpoint"):
        train(tmp_path, overrides={"learner.adam.learning_rate": 1e30})
    assert all(np.isfinite(array).all() for array in everything(tmp_path)["weights"].values())


KILLER = """
import os, signal, sys, threading, time
from pathlib import Path
from maintlog.core import loop
from maintlog.io.runs import checkpoint
from maintlog.launch.main import run

loop._CHUNK_SECONDS, saves, save = 1e-6, [], checkpoint.save

def kill_once_written(folder):
    while not any(folder.glob("*tmp*/**/d/*")):
        time.sleep(0.0005)
    os.kill(os.getpid(), signal.SIGKILL)

def watched(path, *rest):
    saves.append(path)
    if len(saves) == 4 and os.environ["KILL"] == "before a save":
        os.kill(os.getpid(), signal.SIGKILL)
    if len(saves) >= 4:
        threading.Thread(target=kill_once_written, args=[path.parent], daemon=True).start()
    save(path, *rest)

checkpoint.save = watched
run()
"""


@pytest.mark.parametrize("moment", ["before a save", "during a save"])
def test_a_killed_run_resumes_to_the_same_state(finished, tmp_path, monkeypatch, moment):
    monkeypatch.setenv("KILL", moment)
    settings = [f"--set={name}={value}" for name, value in SMALL.items()]
    command = [
        "dispatch",
        "train",
        NETWORK,
        "--config=qrdqn",
        *settings,
        "--samples=6400",
        "--save-seconds=0",
        f"--workdir={tmp_path}",
    ]
    assert (
        subprocess.run([sys.executable, "-c", KILLER, *command], check=False).returncode
        == -signal.SIGKILL
    )
    assert 0 < Run(tmp_path).load("weights")[1].updates < 100
    train(tmp_path)
    chex.assert_trees_all_equal(everything(tmp_path), everything(finished))
    updates = [
        json.loads(line)["updates"]
        for line in (tmp_path / "metrics.jsonl").read_text().splitlines()
    ]
    assert updates == sorted(set(updates))
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2


@pytest.mark.slow
def test_routing_resumes_in_and_between_phases(root, tmp_path, monkeypatch):
    small = {"nodes": 5, "horizon": 6, "cloning.share": 0.5, "cloning.batch": 16}
    small |= {"policy_gradient.batch": 16, "policy_gradient.windows": [[0, 4]]}
    module = runpy.run_path(str(root / "examples" / "own_routing_network.py"))["MoveScorer"](2)

    def run(workdir, stop_at=2):
        def watch(done, metrics):
            if done >= stop_at:
                raise KeyboardInterrupt

        routing.train(
            workdir,
            "tsp20",
            small,
            samples=8 * 64,
            module=module,
            save_seconds=0,
            on_progress=watch,
        )

    run(tmp_path / "unbroken")
    monkeypatch.setattr(loop, "_CHUNK_SECONDS", 1e-6)
    for stop_at in (0.5, 0.75):
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path / "broken", stop_at)
    run(tmp_path / "broken")
    chex.assert_trees_all_equal(everything(tmp_path / "broken"), everything(tmp_path / "unbroken"))


def test_a_full_disk_loses_nothing(tmp_path):
    def interrupt(progress, metrics):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, on_progress=interrupt)
    before = everything(tmp_path)
    program = f"""
import resource, sys
from maintlog.launch.main import main, parse
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
sys.exit(main(parse(["", *sys.argv[1:], "--config", "{tmp_path}/config.toml"])))
"""
    line = f"dispatch train {NETWORK} --samples 6400 --workdir {tmp_path}".split()
    # A cache entry cut short would spoil the cache for other tests.
    uncached = os.environ | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "1000"}
    done = subprocess.run(
        [sys.executable, "-B", "-c", program, *line], env=uncached, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "could not be written" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    chex.assert_trees_all_equal(everything(tmp_path), before)
    assert train(tmp_path).samples == 6400
