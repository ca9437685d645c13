"""Summarises the history up to any row in constant time, from running sums.

Ages and lengths of time are in typical lives.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.rul.data.lives import Lives

WINDOWS = (0.02, 0.05, 0.1, 0.2, 0.4)
"""Lengths of the trailing windows whose means are taken."""
EARLY_LIFE = 0.15
"""The length of the first window, whose mean is a unit's own baseline."""
SUMMARIES = 2 + len(WINDOWS)
TIME_FEATURES = 6

_ENTRY_AGE = 4  # Its index among the time features.
_LATE_ENTRY = 0.05  # A history that starts later has missed part of its baseline.
_LOG_OFFSET = 0.02  # Keeps the logarithm of a new unit's age near that of a young one's.
_LARGEST_SCORE = 1e4  # One wild reading must not cost the running sums their precision.
_TICKS_PER_LIFE = 2**24
_TICK_TOLERANCE = 4  # A reading on the edge of a window falls on the same side despite rounding.


def starts_late(time_features: np.ndarray) -> np.ndarray:
    """`bool[B]`: whether a history's first reading is from mid-life."""
    return time_features[:, _ENTRY_AGE] > _LATE_ENTRY


class Segments(NamedTuple):
    """`R` parts of histories, as they were recorded or augmented.

    Attributes:
        rows: `[R]`, the last row of each.
        first: `[R]`, the first.
        age_known: `bool[R]`. Otherwise age counts from the first row.
        stretch: `[R]`, the factor by which all lengths of time are multiplied.
    """

    rows: np.ndarray
    first: np.ndarray
    age_known: np.ndarray
    stretch: np.ndarray


class Histories:
    """Means of `[N, S]` `scores` over windows of time. `span` is a typical life's length.

    Attributes:
        first: `[N]`, the first row of each row's life.
        age: `[N]`.
    """

    def __init__(self, lives: Lives, scores: np.ndarray, span: float) -> None:
        life = lives.life
        self.first = lives.starts[life]
        self.age = np.round(lives.age / span, 9)
        self._age_known = lives.age_known[life]

        # One rising clock through all lives, in whole ticks so that equal times stay equal.
        age_in_ticks = np.round(lives.age / span * _TICKS_PER_LIFE).astype(np.int64)
        steps = np.diff(age_in_ticks, prepend=0)
        steps[lives.starts[:-1]] = 1
        self._clock = steps.cumsum()

        self._sums = np.zeros((len(scores) + 1, scores.shape[1]))
        bounded = np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE, out=self._sums[1:])
        self._counts = np.arange(len(scores) + 1, dtype=np.int32)[:, None]
        if (missing := np.isnan(scores)).any():
            bounded[missing] = 0
            self._counts = np.zeros(self._sums.shape, np.int32)
            np.cumsum(~missing, axis=0, out=self._counts[1:])
        np.cumsum(bounded, axis=0, out=bounded)

    def as_recorded(self, rows: np.ndarray) -> Segments:
        """The whole histories up to `rows`."""
        return Segments(rows, self.first[rows], self._age_known[rows], np.ones(len(rows)))

    def summaries(self, segments: Segments) -> np.ndarray:
        """`[R, SUMMARIES, S]`.

        The baseline comes first. Then come the drifts from it of the whole history's mean and of
        each window's, widest first. A window without values takes the wider one's mean.
        """
        rows, first, _, stretch = segments
        stop = rows + 1
        means = [self._mean(first, stop, 0.0)]
        early_stop = np.minimum(self._row_after(first, EARLY_LIFE / stretch), stop)
        baseline = self._mean(first, early_stop, means[0])
        for length in reversed(WINDOWS):
            start = np.maximum(self._row_after(rows, -length / stretch), first)
            means.append(self._mean(start, stop, means[-1]))
        drifts = [mean - baseline for mean in means]
        return np.stack([baseline, *drifts], axis=1)

    def time_features(self, segments: Segments) -> np.ndarray:
        """`[R, TIME_FEATURES]`.

        They are the age, the time observed, half the logarithm of each, the age at entry, and
        whether the age is known.
        """
        rows, first, age_known, stretch = segments
        observed = stretch * (self.age[rows] - self.age[first])
        age = np.where(age_known, stretch * self.age[rows], observed)
        log_age = np.log(age + _LOG_OFFSET) / 2
        log_observed = np.log(observed + _LOG_OFFSET) / 2
        return np.stack([age, observed, log_age, log_observed, age - observed, age_known], axis=1)

    def trailing_means(self, rows: np.ndarray, lengths: Sequence[float]) -> list[np.ndarray]:
        """`[R, S]` means over the latest windows of these rising lengths, and then over all.

        A window without values takes the next wider one's mean.
        """
        first, stop = self.first[rows], rows + 1
        means = [self._mean(first, stop, 0.0)]
        for length in reversed(lengths):
            start = np.clip(self._row_after(rows, np.array(-length)), first, rows)
            means.append(self._mean(start, stop, means[-1]))
        return means[::-1]

    def early_mean(
        self, rows: np.ndarray, length: float, default: np.ndarray | float
    ) -> np.ndarray:
        """`[R, S]` means over each history's first window of that length, up to `rows` at most."""
        first = self.first[rows]
        stop = np.minimum(self._row_after(first, np.array(length)), rows + 1)
        return self._mean(first, stop, default)

    def _row_after(self, rows: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """The first row that is more than `offset` after each of `rows`, in whichever life."""
        ticks = (offset * _TICKS_PER_LIFE).astype(np.int64)
        return np.searchsorted(self._clock, self._clock[rows] + ticks + _TICK_TOLERANCE)

    def _mean(self, start: np.ndarray, stop: np.ndarray, default: np.ndarray | float) -> np.ndarray:
        count = self._counts[stop] - self._counts[start]
        mean = (self._sums[stop] - self._sums[start]) / np.maximum(count, 1)
        return np.where(count > 0, mean, default).astype(np.float32)
