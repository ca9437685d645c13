import numpy as np
import pytest

from maintlog.fleet.records import Records


@pytest.fixture(scope="session")
def lives():
    """Makes records of lives of 40 to 80 periods, whose signal errs by a life's own offset."""

    def make(seed, count, error=2.0):
        random = np.random.default_rng(seed)
        lengths = random.integers(40, 81, count)
        blank = Records(np.zeros(lengths.sum()), lengths, np.ones(count, bool))
        return blank._replace(
            signal=(blank.left + random.normal(0, error, count)[blank.life]).clip(0)
        )

    return make


@pytest.fixture(scope="session")
def sites():
    columns = {
        "asset": ["<b>", "=1+1", "007", "d", "e"],
        "x": [0, 1, 9, 10, 5],
        "y": [0, 0, 0, 1, 6],
    }
    return columns | {"pm_cost": [5] * 5, "cm_cost": [40] * 5, "downtime_cost": [1] * 5}
