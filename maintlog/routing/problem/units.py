"""Loads as whole numbers, so that a search can add them exactly."""

from typing import Any

import numpy as np

ROUNDING_SLACK = 1e-13
"""The relative error that a decimal number may have from its binary form, and still be whole."""

_MAX_TOTAL = 2**28  # Leaves room in an int32 for sums of loads.
_DECIMAL_UNITS = 10  # So many are tried, down to the finest that keeps the total below that.


def whole_loads(demand: np.ndarray, capacity: Any) -> tuple[np.ndarray, Any]:
    """In the largest decimal unit that is exact. If none fits, demands are rounded up.

    `capacity` is one number, or one for each vehicle.
    """
    total = demand.sum()
    if not total:
        return np.zeros(len(demand), np.int32), np.ones_like(capacity, np.int32)
    capacity = np.minimum(capacity, 2 * total)
    max_digits = int(np.floor(np.log10(_MAX_TOTAL / total)))
    for digits in range(max_digits + 1 - _DECIMAL_UNITS, max_digits + 1):
        scaled = demand * 10.0**digits
        if np.allclose(scaled, np.rint(scaled), rtol=ROUNDING_SLACK, atol=0):
            break
    whole_capacity = np.int32(capacity * 10.0**digits * (1 + ROUNDING_SLACK))
    whole_demand = round_up(scaled)
    # A stop that fills the largest vehicle must still fit it.
    fits = demand <= np.max(capacity)
    whole_demand[fits] = np.minimum(whole_demand[fits], whole_capacity.max())
    return whole_demand, whole_capacity


def round_up(values: np.ndarray) -> np.ndarray:
    """As `int32`. A value that is whole but for its rounding in binary stays as it is."""
    return np.ceil(values * (1 - ROUNDING_SLACK)).astype(np.int32)
