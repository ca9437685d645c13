import numpy as np
import pytest

from maintlog import rul


def simulate(seed, units=40, running=False, offset=0.0, ends=True, signal=1.0, stretch=1):
    """Columns of a fleet in two operating modes, and the life left at each row."""
    random = np.random.default_rng(seed)
    lengths = (stretch * random.integers(50, 110, units)).astype(int)
    seen = (lengths * random.uniform(0.3, 0.95, units)).astype(int) if running else lengths
    unit, cycle = np.repeat(np.arange(units), seen), np.concatenate(list(map(np.arange, seen))) + 1
    left, mode = lengths[unit] - cycle, random.integers(2, size=len(unit))
    wear, noise = signal * np.exp(-left / 20 / stretch), random.normal(size=(4, len(unit)))
    columns = {
        "unit": unit + 1,
        "cycle": cycle,
        "load": 10 + 30 * mode + 0.1 * noise[0],
        "heat": 60 + offset + 40 * mode + 8 * wear + 0.3 * noise[1],
        "shake": 2 + 9 * mode + wear + 0.05 * noise[2],
        "static": noise[3],
    }
    flags = {"failed": left == 0} if ends and not running else {}
    return {name: column.round(3) for name, column in columns.items()} | flags, left


@pytest.fixture(scope="session")
def fleet():
    return simulate


@pytest.fixture(scope="session")
def steady_fleet():
    """With the load taken out of the readings, as the thesis's models find no conditions."""

    def without_load(seed, *arguments, **options):
        columns, left = simulate(seed, *arguments, **options)
        high = columns.pop("load") > 20
        del columns["static"]
        columns["heat"] -= 40 * high
        columns["shake"] -= 9 * high
        return columns, left

    return without_load


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("rul")
    return rul.train(simulate(0)[0], workdir, cap=50, samples=150_000)
