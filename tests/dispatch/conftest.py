import csv

import pytest


@pytest.fixture(scope="session")
def reference(data):
    """Reference costs, by network and column."""
    with open(data / "dispatch" / "thesis-networks.csv") as file:
        return {
            row.pop("network"): {name: float(cost) for name, cost in row.items() if cost}
            for row in csv.DictReader(file)
        }
