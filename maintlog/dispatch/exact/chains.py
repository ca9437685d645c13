"""Each asset as a short Markov chain of conditions, the last being failed.

What is known of an asset is a state, hidden or observed, and the periods spent in it. High ages
are lumped together, which keeps the chain short.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from maintlog.core.errors import InputError
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.wear import sojourns

Chain: TypeAlias = list[np.ndarray]
"""The hazards of each of an asset's states before failure."""


class _Lumping(NamedTuple):
    """The chance of leaving a state that may be misplaced, and the table entries allowed for it."""

    tolerance: float
    most_entries: float


# From fine to coarse. Large networks get the coarser lumps, to be solved in a minute; the coarsest
# may take all that the memory allows.
_LUMPINGS = (
    _Lumping(1e-5, 1e6),
    _Lumping(1e-4, 1e6),
    _Lumping(1e-3, 2e6),
    _Lumping(3e-3, 4e6),
    _Lumping(1e-2, 1e7),
    _Lumping(2e-2, 1e7),
    _Lumping(3e-2, math.inf),
)
_MOST_BYTES = 5e9
_FLOAT64_BYTES = 8
_WORKING_ARRAYS = 5  # Value iteration holds so many over locations, and one more over journeys.
_LEAST_CONDITIONS = 3  # Healthy, alert and failed.
_MOST_CONDITIONS = 2_000  # An asset's transition matrix is dense.


def choose_chains(network: Network, information: str) -> list[Chain]:
    """The finest chains that can be solved in reasonable time, or a refusal."""
    assets = len(network.assets)
    journeys = sum(len(np.unique(np.maximum(column, 1))) for column in network.travel_times.T)
    entries_in_memory = _MOST_BYTES / (_FLOAT64_BYTES * (_WORKING_ARRAYS + journeys / assets))
    if assets * _LEAST_CONDITIONS**assets <= entries_in_memory:
        whole_chains = [
            asset.hidden_stays() if information == "full" else asset.observed_stays()
            for asset in network.assets
        ]
        for tolerance, most_entries in _LUMPINGS:
            chains = [_lump(chain, tolerance) for chain in whole_chains]
            sizes = [count_conditions(chain) for chain in chains]
            fits = assets * math.prod(sizes) <= min(most_entries, entries_in_memory)
            if fits and max(sizes) <= _MOST_CONDITIONS:
                return chains
    raise InputError(
        f"an exact solution of these {assets} assets would not fit in memory "
        f"(the limit is {_MOST_BYTES / 1e9:.0f} GB, and {_MOST_CONDITIONS:,} conditions an asset); "
        "use dispatch train"
    )


def count_conditions(chain: Chain) -> int:
    """One for each age of each state, and one for failed."""
    return sum(map(len, chain)) + 1


def transition_matrix(chain: Chain) -> np.ndarray:
    """`[C, C]`: the chance of going from one condition to another in a period, if left alone."""
    size = count_conditions(chain)
    matrix = np.zeros((size, size))
    first = 0
    for hazards in chain:
        next_state = first + len(hazards)
        ages = np.arange(first, next_state)
        one_period_older = np.minimum(ages + 1, next_state - 1)
        matrix[ages, next_state] = hazards
        matrix[ages, one_period_older] = 1 - hazards
        first = next_state
    matrix[-1, -1] = 1
    return matrix


def _lump(chain: Chain, tolerance: float) -> Chain:
    return [sojourns.shorten(hazards, tolerance) for hazards in chain]
