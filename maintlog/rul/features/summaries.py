"""Summarises the history up to any row in constant time, from running sums."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.rul.data.lives import Lives

WINDOWS = (0.02, 0.05, 0.1, 0.2, 0.4)
"""Lengths of the latest stretches whose means are taken, in typical lives."""
EARLY = 0.15
"""The length of the first stretch, whose mean is a unit's own level."""
CLOCKS = 6


def starts_late(clocks: np.ndarray) -> np.ndarray:
    """Whether a history's first reading is from mid-life."""
    return clocks[:, 4] > 0.05


class View(NamedTuple):
    """Histories from the rows `first` to `rows`, as if time passed `stretch` times as slowly."""

    rows: np.ndarray
    first: np.ndarray
    age_known: np.ndarray
    stretch: np.ndarray


class Histories:
    """Means of `[N, S]` `scores` over stretches of time. `span` is a typical life's length."""

    def __init__(self, lives: Lives, scores: np.ndarray, span: float) -> None:
        life = lives.life
        self.first, self.age = lives.starts[life], np.round(lives.age / span, 9)
        self.age_known = lives.age_known[life]
        # One rising clock through all lives, in whole ticks so that equal times stay equal.
        ticks = np.diff(np.round(lives.age / span * 2**24).astype(np.int64), prepend=0)
        ticks[lives.starts[:-1]] = 1
        self.clock = ticks.cumsum()
        given = ~np.isnan(scores)
        self.sums = np.zeros((len(scores) + 1, scores.shape[1]))
        self.counts = np.zeros(self.sums.shape, np.int32)
        np.cumsum(np.where(given, np.clip(scores, -1e4, 1e4), 0), axis=0, out=self.sums[1:])
        np.cumsum(given, axis=0, out=self.counts[1:])

    def whole(self, rows: np.ndarray) -> View:
        """The histories of `rows` as they were recorded."""
        return View(rows, self.first[rows], self.age_known[rows], np.ones(len(rows)))

    def sensors(self, view: View) -> np.ndarray:
        """`[rows, 2 + WINDOWS, S]`.

        The early level comes first. Then come the drifts from it of the whole history's mean and
        of each window's, widest first. A window without values takes the wider one's mean.
        """
        rows, first, _, stretch = view
        stop = rows + 1
        means = [self._mean(first, stop, 0.0)]
        level = self._mean(first, np.minimum(self._row(first, EARLY / stretch), stop), means[0])
        for length in WINDOWS[::-1]:
            start = np.maximum(self._row(rows, -length / stretch), first)
            means.append(self._mean(start, stop, means[-1]))
        return np.stack([level, *(mean - level for mean in means)], axis=1)

    def recent(self, rows: np.ndarray, lengths: Sequence[float]) -> list[np.ndarray]:
        """`[rows, S]` means over the latest stretches of these rising lengths, and over all.

        A stretch without values takes the next wider one's mean.
        """
        first, stop = self.first[rows], rows + 1
        means = [self._mean(first, stop, 0.0)]
        for length in lengths[::-1]:
            start = np.clip(self._row(rows, np.array(-length)), first, rows)
            means.append(self._mean(start, stop, means[-1]))
        return means[::-1]

    def earliest(
        self, rows: np.ndarray, length: float, otherwise: np.ndarray | float
    ) -> np.ndarray:
        """`[rows, S]` means over each history's first stretch of that length."""
        first = self.first[rows]
        return self._mean(
            first, np.minimum(self._row(first, np.array(length)), rows + 1), otherwise
        )

    def clocks(self, view: View) -> np.ndarray:
        """`[rows, CLOCKS]`: age, the time watched, their logarithms, and how the watch began."""
        watched = view.stretch * (self.age[view.rows] - self.age[view.first])
        age = np.where(view.age_known, view.stretch * self.age[view.rows], watched)
        logs = (np.log(time + 0.02) / 2 for time in (age, watched))
        return np.stack([age, watched, *logs, age - watched, view.age_known], axis=1)

    def _row(self, rows: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The first row that is more than `later` after each of `rows`."""
        return np.searchsorted(self.clock, self.clock[rows] + (later * 2**24).astype(np.int64) + 4)

    def _mean(
        self, start: np.ndarray, stop: np.ndarray, otherwise: np.ndarray | float
    ) -> np.ndarray:
        count = self.counts[stop] - self.counts[start]
        mean = (self.sums[stop] - self.sums[start]) / np.maximum(count, 1)
        return np.where(count > 0, mean, otherwise).astype(np.float32)
