"""Lives period by period, as a planner would have seen them, in a few grades of forecast."""

from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.fleet.forecasts.timescale import Timescale

GRADES = 128

_HORIZONS = 8  # At which a curve is summarised, from one period to half a life.
_NEGLIGIBLE = 0.02  # Of the fleet's mean hazard. Lower ones are not told apart.
_CERTAIN = 5.0  # Nor are cumulative hazards above this.
_PACE_WEIGHT = 3.0
_SAMPLE, _BLOCK = 20_000, 100_000  # Periods whose whole curves are kept, and handled at once.
_REFINEMENTS = 3


class Records(NamedTuple):
    """`L` lives end to end, with an entry for each period from a life's `entry` to its end.

    Attributes:
        states: `[P, ...]`: a summary of the forecast in each period, or its grade.
        entry: `[L]`, the age from which each life was watched, in periods.
        lengths: `[L]`, the age at its end.
        failed: `bool[L]`. The others are censored.
    """

    states: np.ndarray
    entry: np.ndarray
    lengths: np.ndarray
    failed: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return self.lengths - self.entry + 1

    @property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    @property
    def life(self) -> np.ndarray:
        """`[P]`."""
        return np.repeat(np.arange(len(self.lengths)), self.counts)

    @property
    def age(self) -> np.ndarray:
        """`[P]`."""
        return np.arange(self.counts.sum()) - np.repeat(self.starts - self.entry, self.counts)

    def take(self, chosen: np.ndarray) -> "Records":
        """The lives where `chosen` holds."""
        return Records(self.states[chosen[self.life]], *(column[chosen] for column in self[1:]))


class Curves(NamedTuple):
    """Some forecasts: `[n, D]` summaries, `[n, T]` chances of having failed, and `[n]` paces."""

    summaries: np.ndarray
    failure_cdf: np.ndarray
    pace: np.ndarray


def record(
    model: rul.Model, lives: rul.Lives, out_of_fold: np.ndarray | None, scale: Timescale
) -> tuple[Records, Curves]:
    """Each period has the latest forecast, given that the unit has run since.

    Returns:
        The summaries in every period, and a sample of whole curves.
    """
    entry, end = (np.round(age / scale.period, 6) for age in (lives.entry, lives.end))
    lengths = np.where(lives.failed, np.maximum(np.ceil(end), 1), np.floor(end)).astype(int)
    entry = np.minimum(np.ceil(entry).astype(int), lengths - lives.failed)
    records = Records(np.zeros(0), entry, lengths, lives.failed)
    every = int(records.counts.sum()) // _SAMPLE + 1
    horizons = scale.period * np.geomspace(1, max(scale.life / 2, 2), _HORIZONS)
    generator = np.random.default_rng(0)

    summaries, sample, done = [], [], 0
    for batch in lives.batches():
        own = slice(done, done := done + len(batch))
        forecast = model.forecast(
            batch, out_of_fold=None if out_of_fold is None else out_of_fold[own]
        )
        periods = Records(np.zeros(0), *(column[own] for column in records[1:]))
        rows, elapsed = _latest_readings(batch, periods, scale.period)
        paces = scale.age.pace(batch)[periods.life]
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            latest, since, pace = forecast.take(rows[block]), elapsed[block], paces[block]
            hazards = np.clip(latest.hazard_after(since, horizons), 0, _CERTAIN)
            levels = np.log(hazards / horizons * scale.life * scale.period + _NEGLIGIBLE)
            summaries.append(np.c_[levels, _PACE_WEIGHT * np.log(pace)].astype(np.float32))
            kept = generator.permutation(len(since))[::every]
            curves = scale.failure_cdf(latest.take(kept), since[kept])
            sample.append((summaries[-1][kept], curves, pace[kept]))
    whole = Curves(*map(np.concatenate, zip(*sample, strict=True)))
    return records._replace(states=np.concatenate(summaries)), whole


def find_grades(sample: Curves, scale: Timescale) -> Curves:
    """`GRADES` typical forecasts by rising risk: the means of a k-means clustering of `sample`."""
    centres = _bisect(sample.summaries)
    for _ in range(_REFINEMENTS):
        nearest = np.unique(_nearest(centres, sample.summaries), return_inverse=True)[1]
        centres = _means(sample.summaries, nearest)
    grades = Curves(*(_means(part, nearest) for part in sample))
    order = np.argsort(scale.alert_risk(grades.failure_cdf, grades.pace), kind="stable")
    # If there are fewer, the last is repeated, so that all folds have tables of one shape.
    order = order[np.minimum(np.arange(GRADES), len(order) - 1)]
    return Curves(*(part[order] for part in grades))


def grade(records: Records, grades: Curves) -> Records:
    """With the number of the nearest grade in place of each summary."""
    blocks = np.split(records.states, range(_BLOCK, len(records.states), _BLOCK))
    nearest = [_nearest(grades.summaries, block).astype(np.uint8) for block in blocks]
    return records._replace(states=np.concatenate(nearest))


def _latest_readings(
    lives: rul.Lives, periods: Records, period: float
) -> tuple[np.ndarray, np.ndarray]:
    """`[P]`: the row of each period's latest reading, and the time since."""
    life, age, apart = periods.life, periods.age, periods.lengths.max() + 2
    read_by = lives.life * apart + np.ceil(np.round(lives.age / period, 6))
    rows = np.searchsorted(read_by, life * apart + age, side="right") - 1
    rows = np.maximum(rows, lives.starts[life])
    return rows, np.maximum(np.round(age * period - lives.age[rows], 9), 0)


def _bisect(points: np.ndarray) -> np.ndarray:
    """Centres, from cutting the most scattered cluster across its longest axis, over and over."""

    def scatter(cluster: np.ndarray) -> float:
        return float(len(cluster) * cluster.var(axis=0, dtype=float).sum())

    clusters, scatters = [points], [scatter(points)]
    while len(clusters) < GRADES and max(scatters) > 1e-6 * len(points):
        widest = int(np.argmax(scatters))
        cluster, _ = clusters.pop(widest), scatters.pop(widest)
        centred = cluster - cluster.mean(axis=0, dtype=float)
        above = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        clusters += [cluster[above], cluster[~above]]
        scatters += map(scatter, clusters[-2:])
    return np.array([cluster.mean(axis=0) for cluster in clusters])


def _nearest(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    distinct, first = np.unique(centres, axis=0, return_index=True)
    return first[np.argmin(np.sum(distinct**2, axis=1) - 2 * points @ distinct.T, axis=1)]


def _means(values: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    counts = np.bincount(cluster)
    ordered = values[np.argsort(cluster, kind="stable")]
    sums = np.add.reduceat(ordered, counts.cumsum() - counts, dtype=float)
    return (sums.T / counts).T.astype(np.float32)
