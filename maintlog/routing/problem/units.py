"""Loads as whole numbers, so that a search can add them exactly."""

import numpy as np

_MOST = 2**28


def whole_loads(demand: np.ndarray, capacity: float) -> tuple[np.ndarray, int]:
    """In the largest decimal unit that is exact. If none fits, demands are rounded up."""
    total = demand.sum()
    if not total:
        return np.zeros(len(demand), np.int32), 1
    capacity = min(capacity, 2 * total)
    finest = int(np.floor(np.log10(_MOST / total)))
    for digits in range(finest - 9, finest + 1):
        scaled = demand * 10.0**digits
        if np.allclose(scaled, np.rint(scaled), rtol=1e-13, atol=0):
            break
    room = int(capacity * 10.0**digits * (1 + 1e-13))
    return np.minimum(np.ceil(scaled * (1 - 1e-13)), room).astype(np.int32), room
