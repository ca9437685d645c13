"""The windows that the thesis's models learn from, and those that are held out."""

from typing import NamedTuple

import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.rul.data.lives import Lives
from maintlog.rul.windowed.model import WindowModel, window_rows

_ONE_HELD_OUT_IN = 10


class Domain(NamedTuple):
    """One fleet's `N` readings, as NumPy's arrays or JAX's.

    Attributes:
        values: `[N, q]`, scaled and aligned.
        first: `[N]`, the first row of each row's life.
        label: `[N]`, of the window that ends at each row, as a fraction of the cap.
        training_rows: Those that end a window to train on.
        held_out_rows: Those that end a window for early stopping and calibration.
    """

    values: PyTree
    first: PyTree
    label: PyTree
    training_rows: PyTree
    held_out_rows: PyTree

    def windows(self, rows: PyTree, window: int) -> Array:
        """`[window, B, q]`, which end at `[B]` `rows`."""
        return self.values[window_rows(rows, self.first[rows], window)]


def held_out(lives: Lives, seed: int) -> np.ndarray:
    """`bool[L]`: a tenth of the lives, with a failed one among them."""
    shuffled = np.random.default_rng(seed).permutation(len(lives))
    failed_first = shuffled[np.argsort(~lives.failed[shuffled], kind="stable")]
    return np.isin(np.arange(len(lives)), failed_first[::_ONE_HELD_OUT_IN])


def make_domain(
    model: WindowModel, lives: Lives, values: np.ndarray, seed: int, labelled: bool = True
) -> Domain:
    """A window's label is that of the row after it (section 3.3.2).

    All windows of a domain that is not `labelled` are for training, however their lives end.
    """
    rows = np.arange(len(values))
    life = lives.life
    first, last = lives.starts[life], lives.last[life]
    next_rows = np.minimum(rows + 1, last)
    label = np.minimum(lives.remaining[next_rows] / model.cap, 1)

    # A life that is shorter than a window still gives one.
    usable = rows >= np.minimum(first + model.config.window - 1, last - 1)
    is_held_out = np.zeros(len(rows), bool)
    if labelled:
        has_next_row = (rows < last) | (first == last)
        label_known = lives.failed[life] | (label == 1)
        usable &= has_next_row & label_known
        is_held_out = held_out(lives, seed)[life]
    training_rows = rows[usable & ~is_held_out]
    if not len(training_rows):
        raise InputError(f"{lives.origin}: too few readings to train on")
    return Domain(
        values, first, label.astype(np.float32), training_rows, rows[usable & is_held_out]
    )
