import json
import os
import shutil
from pathlib import Path

import hypothesis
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
