"""Vector quantisation of forecasts, so that a simulated asset's condition is one small integer."""

from typing import NamedTuple

import numpy as np

from maintlog.fleet.forecasts.timescale import Timescale

BINS = 128
"""How many there are. A bin's number must fit in a byte."""

BLOCK_ROWS = 100_000
"""Forecasts that are handled at once, which bounds the memory."""

_LLOYD_ITERATIONS = 3  # Bisection starts near enough to a fixed point.
_LEAST_VARIANCE = 1e-6  # For each point. Clusters that are tighter differ by rounding alone.


class ForecastTable(NamedTuple):
    """`N` forecasts: a sample of them, or the means of the bins.

    Attributes:
        features: `[N, D]`, between which distances are measured.
        failure_cdf: `[N, T]`, at the times of a `Timescale`.
        pace: `[N]`, as the age model has it.
    """

    features: np.ndarray
    failure_cdf: np.ndarray
    pace: np.ndarray


def find_bins(sample: ForecastTable, scale: Timescale) -> ForecastTable:
    """`BINS` typical forecasts by rising risk: the means of a k-means clustering of `sample`."""
    centroids = _bisecting_centroids(sample.features)
    for _ in range(_LLOYD_ITERATIONS):
        nearest = _nearest(centroids, sample.features)
        _, cluster = np.unique(nearest, return_inverse=True)  # Drops the empty ones.
        centroids = _cluster_means(sample.features, cluster)
    means = ForecastTable._make(_cluster_means(column, cluster) for column in sample)
    by_risk = np.argsort(scale.alert_risk(means.failure_cdf, means.pace), kind="stable")
    # If there are fewer, the last is repeated, so that all folds have tables of one shape.
    padded = np.pad(by_risk, (0, BINS - len(by_risk)), "edge")
    return ForecastTable._make(column[padded] for column in means)


def assign_bins(features: np.ndarray, bins: ForecastTable) -> np.ndarray:
    """`uint8[N]`: the nearest bin to each of `[N, D]` features."""
    blocks = np.split(features, range(BLOCK_ROWS, len(features), BLOCK_ROWS))
    return np.concatenate([_nearest(bins.features, block).astype(np.uint8) for block in blocks])


def _bisecting_centroids(points: np.ndarray) -> np.ndarray:
    """Cuts the most scattered cluster across its principal axis, until there are `BINS`."""

    def sum_of_squares(cluster: np.ndarray) -> float:
        return float(len(cluster) * cluster.var(axis=0, dtype=float).sum())

    clusters, scatters = [points], [sum_of_squares(points)]
    while len(clusters) < BINS and max(scatters) > _LEAST_VARIANCE * len(points):
        widest = int(np.argmax(scatters))
        cluster = clusters.pop(widest)
        del scatters[widest]
        centred = cluster - cluster.mean(axis=0, dtype=float)
        principal_axis = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        above = centred @ principal_axis > 0
        halves = [cluster[above], cluster[~above]]
        clusters += halves
        scatters += map(sum_of_squares, halves)
    return np.array([cluster.mean(axis=0) for cluster in clusters])


def _nearest(centroids: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`[N]`: each point's nearest centroid; the first, of any that are repeated."""
    distinct, first = np.unique(centroids, axis=0, return_index=True)
    # The squared distance, less the point's own squared norm.
    distances = np.sum(distinct**2, axis=1) - 2 * points @ distinct.T
    return first[np.argmin(distances, axis=1)]


def _cluster_means(values: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """`[clusters, ...]` means of `[N, ...]` values. No cluster may be empty."""
    sizes = np.bincount(cluster)
    grouped = values[np.argsort(cluster, kind="stable")]
    sums = np.add.reduceat(grouped, sizes.cumsum() - sizes, dtype=float)
    return (sums.T / sizes).T.astype(np.float32)
