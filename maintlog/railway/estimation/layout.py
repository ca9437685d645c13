"""A log's rows in the two orders in which its likelihood is quick to compute.

The forward algorithm needs them in order of time. The densities of the measurements are several
times quicker in blocks of like rows, which share their parameters and nearly their truncation.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from maintlog.core.environment import PyTree
from maintlog.railway.logs import PADDING
from maintlog.railway.pomdp.belief import NO_ACTION, Seen

_BLOCK = 64  # Rows.
# Some blocks are only partly filled. This many more than the rows would fill is usually enough, so
# logs of one size get equally many blocks, and share their compiled programs.
_SPARE_BLOCKS = 160
# In a block the previous measurements are within this factor of each other, or within the
# resolution, which is for measurements of size near 1.
_BLOCK_SPAN, _RESOLUTION = 1.15, 0.01
_NOWHERE = np.iinfo(np.int32).max  # An index beyond any array.


class Layout(NamedTuple):
    """Rows in `[N, block]` blocks, and in the `[T, columns]` sequences of `Log.packed_rows`.

    Attributes:
        block_action: `[N]`, the last action of all rows in a block.
        measurement: `[N, block]`.
        previous: `[N, block]`, rising along a block. Its padding repeats the last row.
        place_in_sequences: `[N, block]`, a flat index; out of bounds for padding.
        last_action: `[T, columns]`.
        place_in_blocks: `[T, columns]`, a flat index; out of bounds for padding.
    """

    block_action: PyTree
    measurement: PyTree
    previous: PyTree
    place_in_sequences: PyTree
    last_action: PyTree
    place_in_blocks: PyTree


def lay_out(observations: Seen, packed: np.ndarray) -> Layout:
    """A `Layout` for each device, stacked, from its share of the `[devices, T, columns]` rows."""
    blocks = [_blocks_of_like_rows(observations, share.ravel()) for share in packed]
    if_full = packed[0].size // _BLOCK
    count = if_full + _SPARE_BLOCKS * math.ceil((max(map(len, blocks)) - if_full) / _SPARE_BLOCKS)

    def lay_out_share(share: np.ndarray, places: np.ndarray) -> Layout:
        places = np.pad(places, ((0, count - len(places)), (0, 0)), constant_values=_NOWHERE)
        filled = places != _NOWHERE
        last_filled = np.maximum.accumulate(np.where(filled.ravel(), np.arange(filled.size), 0))
        rows = share.ravel()[places.ravel()[last_filled]].reshape(places.shape)
        place_in_blocks = np.full(share.size, _NOWHERE, np.int32)
        place_in_blocks[places[filled]] = np.flatnonzero(filled)
        return Layout(
            block_action=observations.last_action[rows[:, 0]],
            measurement=observations.measurement[rows],
            previous=observations.previous[rows],
            place_in_sequences=places,
            last_action=np.where(share == PADDING, NO_ACTION, observations.last_action[share]),
            place_in_blocks=place_in_blocks.reshape(share.shape),
        )

    return jax.tree.map(lambda *shares: np.stack(shares), *map(lay_out_share, packed, blocks))


def _blocks_of_like_rows(observations: Seen, rows: np.ndarray) -> np.ndarray:
    """`[N, block]` indices into `rows`, filled up with `_NOWHERE`."""
    places = np.flatnonzero(rows != PADDING)
    action = np.asarray(observations.last_action)[rows[places]]
    previous = np.asarray(observations.previous)[rows[places]]
    order = np.lexsort((previous, action))
    band = np.log1p(-previous / _RESOLUTION) // np.log(_BLOCK_SPAN)
    boundaries = 1 + np.flatnonzero((np.diff(action[order]) != 0) | (np.diff(band[order]) != 0))
    groups = np.split(places[order].astype(np.int32), boundaries)
    padded = [
        np.pad(group, (0, -len(group) % _BLOCK), constant_values=_NOWHERE) for group in groups
    ]
    return np.concatenate(padded).reshape(-1, _BLOCK)
