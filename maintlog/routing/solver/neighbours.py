"""Neighbour lists, made on the host."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

Distance: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]

_DIRECTIONS = 5  # Of a stop's neighbours, at most so many are chosen for their direction.
# Samples of one stop in so many reach across the gaps between clusters.
_THINNINGS = (16, 256)
_THINNED_WIDTH = 24
_SHOWN_OF_OWN_PLACE, _SHOWN_OF_OTHER_PLACES = 6, 3
_FAR = 2.0**31


def candidate_pools(count: int, points: np.ndarray | None, width: int) -> np.ndarray:
    """`[count, P]` stops that may be neighbours: all, or near ones from ever thinner samples."""
    stops = np.arange(count)
    if points is None:
        return np.broadcast_to(stops, (count, count))
    from scipy.spatial import KDTree  # Slow to import.

    shuffled = np.random.default_rng(0).permutation(count)

    def nearest_in_sample(thinning: int, wanted: int) -> np.ndarray:
        sample = shuffled[: count // thinning]
        ranks = range(1, 1 + min(len(sample), wanted))
        _, found = KDTree(points[sample]).query(points, ranks)
        return sample[found]

    distant = [nearest_in_sample(thinning, _THINNED_WIDTH) for thinning in _THINNINGS]
    pool = np.sort(np.concatenate([nearest_in_sample(1, width), *distant], axis=1), axis=1)
    is_repeat = np.diff(pool, prepend=-1) == 0
    return np.where(is_repeat, stops[:, None], pool)  # No stop is chosen as its own neighbour.


def in_all_directions(pool: np.ndarray, distance: Distance, width: int) -> np.ndarray:
    """`[n, width]`: near neighbours, and the nearest in each direction that they leave open.

    Those others bridge the gaps between clusters. A direction is closed by a neighbour that is
    nearer to a stop than we are, which needs no coordinates.
    """
    stops = np.arange(len(pool))
    lengths = np.where(pool == stops[:, None], np.inf, distance(stops[:, None], pool))
    lengths = lengths.astype(np.float32)
    open_lengths = lengths.copy()
    ranking = lengths.copy()
    for _ in range(_DIRECTIONS):
        column = open_lengths.argmin(axis=1)
        found = np.isfinite(open_lengths[stops, column])
        ranking[stops[found], column[found]] = -1
        neighbour = pool[stops, column]
        open_lengths[distance(neighbour[:, None], pool) < lengths] = np.inf
        open_lengths[stops, column] = np.inf
        open_lengths[lengths == 0] = np.inf
    chosen = nearest(pool, ranking, width)
    return nearest(chosen, distance(stops[:, None], chosen), width)


def spread_over_places(proximity: Distance, places: np.ndarray) -> Distance:
    """Ranks last all but a few of the stops at each place, or one crowded place would fill a list.

    `places` is `[n]`, a number that stops share if they lie at one place.
    """
    _, place, sizes = np.unique(places, return_inverse=True, return_counts=True)
    if sizes.max() <= _SHOWN_OF_OTHER_PLACES:
        return proximity
    rank_at_place = np.argsort(np.argsort(place, kind="stable"))

    def spread(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        turn = (rank_at_place[other] - rank_at_place[one]) % sizes[place[other]]
        shown = np.where(place[one] == place[other], _SHOWN_OF_OWN_PLACE, _SHOWN_OF_OTHER_PLACES)
        return proximity(one, other) + _FAR * (turn >= shown)

    return spread


def nearest_customers(pool: np.ndarray, proximity: Distance, width: int) -> np.ndarray:
    """`[n, width]`: each stop itself, then the nearest in either direction, then itself again."""
    stops = np.arange(len(pool))[:, None]
    lengths = np.where(pool == stops, np.inf, proximity(stops, pool))
    lists = np.hstack([stops, nearest(pool, lengths, width - 1)])
    return np.pad(lists, ((0, 0), (0, width - lists.shape[1])), "edge")


def nearest(pool: np.ndarray, lengths: np.ndarray, width: int) -> np.ndarray:
    """The `width` of each row's pool with the least `lengths`, in that order."""
    chosen = np.argpartition(lengths, min(width, lengths.shape[1]) - 1, axis=1)[:, :width]
    order = np.argsort(np.take_along_axis(lengths, chosen, 1), axis=1, kind="stable")
    return np.take_along_axis(pool, np.take_along_axis(chosen, order, 1), 1)
