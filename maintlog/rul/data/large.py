"""Work on readings that are too many for the copies in double precision that it makes.

Statistics are then fitted to a sample of whole lives, and what is computed within each life is
computed a batch of lives at a time. Smaller data passes through unchanged.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np

from maintlog.core import memory
from maintlog.core.environment import PyTree
from maintlog.rul.data.lives import LARGE, Lives

Result = TypeVar("Result")

THREADS = 2
"""Batches at a time. Each takes some 200 MB while it is worked on."""

_BATCH_VALUES = 3_000_000


def sample(lives: Lives) -> Lives:
    """A batch's worth of lives, half of them failed if there are so many."""
    if lives.values.size <= LARGE:
        return lives
    shuffled = np.random.default_rng(0).permutation(len(lives))
    failed = lives.failed[shuffled]
    rank_in_kind = np.where(failed, failed.cumsum(), (~failed).cumsum())
    in_turns = shuffled[np.argsort(rank_in_kind, kind="stable")]
    sizes = np.diff(lives.starts)[in_turns] * lives.values.shape[1]
    return _in_double(lives, np.sort(in_turns[sizes.cumsum() - sizes < _BATCH_VALUES]))


def each_batch(lives: Lives, work: Callable[[slice, Lives], Result]) -> list[Result]:
    """`work(rows, batch)` for successive whole lives. The batches run in threads."""
    if lives.values.size <= LARGE:
        return [work(slice(0, len(lives.age)), lives)]

    def on_batch(chosen: np.ndarray) -> Result:
        rows = slice(lives.starts[chosen[0]], lives.starts[chosen[-1] + 1])
        return work(rows, _in_double(lives, chosen))

    edges = np.flatnonzero(np.diff(lives.first * lives.values.shape[1] // _BATCH_VALUES)) + 1
    memory.release()
    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(on_batch, np.split(np.arange(len(lives)), edges)))
    memory.release()
    return results


def at_rows(
    lives: Lives, rows: np.ndarray, function: Callable[[Lives, np.ndarray, np.ndarray], PyTree]
) -> PyTree:
    """Arrays of `[R, ...]`, from `function(batch, rows in it, their places among the R)`."""
    if lives.values.size <= LARGE or not len(rows):
        return function(lives, rows, np.arange(len(rows)))

    def on_batch(span: slice, batch: Lives) -> tuple[np.ndarray, PyTree] | None:
        places = np.flatnonzero((rows >= span.start) & (rows < span.stop))
        return (places, function(batch, rows[places] - span.start, places)) if len(places) else None

    places, parts = zip(*filter(None, each_batch(lives, on_batch)), strict=True)
    order = np.concatenate(places).argsort()
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[order], *parts)


def _in_double(lives: Lives, chosen: np.ndarray) -> Lives:
    spans = zip(lives.first[chosen], lives.starts[chosen + 1], strict=True)
    taken = lives.replace(values=lives.values[:, :0]).take(chosen)
    values = np.empty((len(taken.age), lives.values.shape[1]))
    np.concatenate([lives.values[start:stop] for start, stop in spans], out=values)
    return taken.replace(values=values)
