"""Run directories of every released format keep opening."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

from maintlog.io.runs.directory import FORMAT, Run

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = runpy.run_path(str(FIXTURES / "kinds.py"))


@pytest.mark.parametrize("name", KINDS["TRAINERS"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_directory_opens_whole_and_gives_the_same_answers(tmp_path, version, name):
    shutil.unpack_archive(FIXTURES / f"format-{version}" / f"{name}.zip", run := tmp_path / name)
    expected = json.loads((FIXTURES / f"format-{version}" / f"{name}.json").read_text())
    assert KINDS["answers"](run) == pytest.approx(expected, rel=1e-4)
    before = Run(run).checkpoints()
    KINDS["TRAINERS"][name](run)  # Resuming loads the optimiser and the replay too.
    assert Run(run).checkpoints() == before
