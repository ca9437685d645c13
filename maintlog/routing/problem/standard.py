"""What the thesis and the standard test sets fix about the mTSP and the CVRP."""

import numpy as np

MIN_SALESMAN_STOPS = 2
"""Each salesman of the mTSP visits at least this many customers (thesis section 5.8.1)."""
MAX_DEMAND = 9
"""The demands of a generated CVRP are uniform from 1 to this."""

_CAPACITY_BY_CUSTOMERS = {10: 20, 20: 30, 50: 40, 100: 50}


def standard_capacity(customers: int) -> int:
    """The capacity of the standard set of that size, interpolated between the published ones."""
    sizes, capacities = zip(*_CAPACITY_BY_CUSTOMERS.items(), strict=True)
    return round(np.interp(customers, sizes, capacities))
