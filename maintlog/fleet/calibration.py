"""Learns from held-out lives how the signal relates to the life that was really left."""

from typing import Any, NamedTuple

import numpy as np

from maintlog.core.statistics import kaplan_meier
from maintlog.dispatch.degradation import Moments
from maintlog.dispatch.recorded import Prognosis
from maintlog.dispatch.scheduler import STRIDES
from maintlog.fleet.records import Records

_CONDITIONS = 96  # Grades of the signal, from new to overdue; and failed.
_NEAR = 0.05  # Of a usual life. Errors are taken as absolute below it, and as relative above.
_ERRORS = np.linspace(-3, 3, 401)  # Logarithms of what was left over what was signalled.
_NEIGHBOURS = 4.0  # Grades that share their evidence.


class Calibration(NamedTuple):
    """All times are in periods.

    Attributes:
        levels: `[C - 1]`, the least signal of each grade, falling to 0.
        failing: `[C, periods]`, the chance of being failed 0, 1, ... periods on.
        life: The mean length of a life.
    """

    levels: np.ndarray
    failing: np.ndarray
    life: float

    def grade(self, signal: np.ndarray) -> np.ndarray:
        return np.searchsorted(-self.levels, -signal).astype(np.uint8)

    def resized(self, grades: int, periods: int) -> "Calibration":
        """With `failing` cut to that shape, or its last row and column repeated."""
        rows = self.failing.take(np.arange(grades), axis=0, mode="clip")
        return self._replace(failing=rows.take(np.arange(periods), axis=1, mode="clip"))

    def prognosis(self, assets: int) -> Prognosis:
        """For a planner, who renews at about nine tenths of a life."""
        life, zeros = np.full(assets, self.life, np.float32), np.zeros(assets, np.float32)
        parts: Any = self.failing.astype(np.float32), 0.9 * life, Moments._make([0.1 * life, zeros])
        return Prognosis(*parts)


def foresight(life: float, stride: int) -> Calibration:
    """For a signal that is the true life left, graded in whole strides."""
    levels = stride * np.arange(STRIDES, -1, -1)
    # A grade can drop a whole stride at once, so with strides it keeps one in hand.
    last = np.append(np.maximum(levels - stride * (stride > 1), 1), 0)
    return Calibration(levels, np.arange(stride * STRIDES + 1) >= last[:, None], life)


def calibrate(records: Records) -> Calibration:
    """Kaplan-Meier curves of the error in each grade, smoothed so that they have tails.

    The fewer lives have failed, the wider the smoothing.
    """
    life = mean_life(records)
    near, seen = max(_NEAR * life, 1), np.isfinite(records.signal)
    top = max(np.quantile(records.signal[seen], 0.98), near)
    levels = np.append(np.geomspace(top + near, near, _CONDITIONS - 1)[:-1] - near, 0)
    blank = Calibration(levels, np.zeros(0), life)

    grade, exact = blank.grade(records.signal[seen]), records.failed[records.life[seen]]
    error = np.log((records.left[seen] + near) / (levels[grade] + near))
    cell = grade.astype(int) * len(_ERRORS) + np.searchsorted(_ERRORS[:-1], error)
    apart = np.abs(np.subtract.outer(*[np.arange(len(levels))] * 2)) / _NEIGHBOURS
    sharing = np.exp(-(apart**2) / 2) + 1e-6 * np.exp(-apart)
    ended, failures = (
        sharing @ np.bincount(cell, weights, len(levels) * len(_ERRORS)).reshape(len(levels), -1)
        for weights in (None, exact)
    )
    at_risk = ended[:, ::-1].cumsum(axis=1)[:, ::-1]
    lasting = np.cumprod(1 - failures / np.maximum(at_risk, 1e-300), axis=1)
    lasting[:, -1] = 0
    mass = -np.diff(lasting, prepend=1)

    # Only the early side matters, and it is the side that censoring leaves intact.
    low, middle = (_ERRORS[np.argmax(1 - lasting >= level, axis=1)] for level in (0.05, 0.4))
    width = np.maximum(middle - low, 0.02) * 0.7 * records.failed.sum() ** -0.2
    periods = 256 * int(2 * life / 256 + 1)
    ahead = np.log((np.arange(periods + 1) + 0.5 + near) / (levels[:, None] + near))
    failing = np.ones((_CONDITIONS, periods + 1))
    for row in range(len(levels)):
        kernel = 0.5 + 0.5 * np.tanh((_ERRORS[:, None] - _ERRORS) / (2 * width[row]))
        curve = np.interp(ahead[row], _ERRORS, kernel @ mass[row])
        failing[row] = (curve - curve[0]) / max(1 - curve[0], 1e-9)
    # A worse grade is never safer.
    return blank._replace(failing=np.maximum.accumulate(failing))


def mean_life(records: Records) -> float:
    """The area under the Kaplan-Meier curve."""
    lengths, lasting = kaplan_meier(records.lengths, records.failed)
    return float(np.diff(lengths, prepend=0) @ np.append(1, lasting[:-1]))
