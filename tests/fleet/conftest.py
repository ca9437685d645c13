import shutil

import numpy as np
import pytest

from maintlog import fleet
from maintlog.fleet.validation import simulator


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """One short demo: its folder and its plan."""
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulator, "_WANTED_LIVES", 1)
        return folder, fleet.demo(folder, wind_farm=True, samples=100_000)


@pytest.fixture
def farm(demo, tmp_path):
    """A copy of the demo's folder."""
    return shutil.copytree(demo[0], tmp_path / "farm")


@pytest.fixture(scope="session")
def sites():
    columns = {
        "asset": ["<b>", "=1+1", "007", "d", "e"],
        "x": [0, 1, 9, 10, 5],
        "y": [0, 0, 0, 1, 6],
    }
    return columns | {"pm_cost": [5] * 5, "cm_cost": [40] * 5, "downtime_cost": [1] * 5}


@pytest.fixture(scope="session")
def watch():
    """Makes a table of units with these lengths of life, each watched from `first` to `last`."""

    def make(lengths, first=1, last=10**6):
        unit, age = np.indices((len(lengths), lengths.max() + 1)).reshape(2, -1)
        first, last = first + 0 * lengths, np.minimum(last, lengths)
        kept = (first[unit] <= age) & (age <= last[unit])
        return {"unit": unit[kept], "age": age[kept], "failed": age[kept] == lengths[unit[kept]]}

    return make


@pytest.fixture
def short_replays(monkeypatch):
    monkeypatch.setattr(simulator, "_WANTED_LIVES", 1)
