"""Neighbour lists and first tours, made on the host."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

Distance: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]

_BRIDGES = 5


def pools(count: int, points: np.ndarray | None, width: int) -> np.ndarray:
    """`[count, P]` stops that may be neighbours: all, or near ones from ever thinner samples."""
    if points is None:
        return np.broadcast_to(np.arange(count), (count, count))
    from scipy.spatial import KDTree  # Slow to import.

    found = []
    for thinning in (1, 16, 256):
        sample = np.random.default_rng(0).permutation(count)[: count // thinning]
        ranks = range(1, 1 + min(len(sample), width if thinning == 1 else 24))
        found.append(sample[KDTree(points[sample]).query(points, ranks)[1]])
    pool = np.sort(np.concatenate(found, axis=1), axis=1)
    return np.where(np.diff(pool, prepend=-1) == 0, np.arange(count)[:, None], pool)


def nearest(pool: np.ndarray, lengths: np.ndarray, width: int) -> np.ndarray:
    """The `width` of each row's pool with the least `lengths`, in that order."""
    chosen = np.argpartition(lengths, min(width, lengths.shape[1]) - 1, axis=1)[:, :width]
    order = np.argsort(np.take_along_axis(lengths, chosen, 1), axis=1, kind="stable")
    return np.take_along_axis(pool, np.take_along_axis(chosen, order, 1), 1)


def all_round(pool: np.ndarray, distance: Distance, width: int) -> np.ndarray:
    """Near neighbours, and the nearest in each direction that they leave open.

    Those others bridge the gaps between clusters. A direction is closed by a neighbour that is
    nearer to a stop than we are, which needs no coordinates.
    """
    rows = np.arange(len(pool))
    lengths = np.where(pool == rows[:, None], np.inf, distance(rows[:, None], pool)).astype(
        np.float32
    )
    still_open, rank = lengths.copy(), lengths.copy()
    for _ in range(_BRIDGES):
        column = still_open.argmin(axis=1)
        found = np.isfinite(still_open[rows, column])
        rank[rows[found], column[found]] = -1
        still_open[distance(pool[rows, column][:, None], pool) < lengths] = np.inf
        still_open[rows, column] = np.inf
        still_open[lengths == 0] = np.inf
    chosen = nearest(pool, rank, width)
    return nearest(chosen, distance(rows[:, None], chosen), width)


def first_tour(near: np.ndarray, distance: Distance, start: int) -> np.ndarray:
    """Always on to the nearest stop that is left, which is usually one of `near`."""
    lists, left, tour = near.tolist(), np.ones(len(near), bool), [start]
    for _ in range(len(near) - 1):
        left[tour[-1]] = False
        following = next((stop for stop in lists[tour[-1]] if left[stop]), None)
        if following is None:
            rest = np.flatnonzero(left)
            following = int(rest[distance(np.array(tour[-1]), rest).argmin()])
        tour.append(following)
    return np.array(tour)
