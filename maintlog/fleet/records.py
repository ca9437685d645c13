"""Lives period by period, as a planner would have seen them."""

from typing import NamedTuple

import numpy as np

from maintlog.rul import Forecast, Lives

LEVEL = 0.2
"""The planner's signal is this quantile of the life left, which heeds a forecast's spread too."""


class Records(NamedTuple):
    """`L` lives end to end, with an entry for each period from a life's start up to its end.

    Attributes:
        signal: The periods left, by the readings so far; infinite before the first.
        lengths: `[L]`, in periods.
        failed: `bool[L]`. The others are censored.
    """

    signal: np.ndarray
    lengths: np.ndarray
    failed: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @property
    def life(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def left(self) -> np.ndarray:
        """The periods that were really left, or at least left."""
        return self.lengths.cumsum()[self.life] - np.arange(len(self.signal))

    def take(self, chosen: np.ndarray) -> "Records":
        """The lives where `chosen` holds."""
        return Records(self.signal[chosen[self.life]], self.lengths[chosen], self.failed[chosen])


def record(lives: Lives, forecast: Forecast, period: float) -> Records:
    """`forecast` is of every row. A period has the latest one, less the time since."""
    lengths = np.maximum(np.ceil((lives.end / period).round(6)), 1).astype(int)
    blank = Records(np.zeros(lengths.sum()), lengths, lives.failed)
    life = blank.life
    age = np.arange(len(life)) - blank.starts[life]
    apart = lengths.max() + 2
    read_by = lives.life * apart + np.ceil((lives.age / period).round(6))
    rows = np.searchsorted(read_by, life * apart + age, side="right") - 1
    left = forecast.take(rows).later(np.maximum(age * period - lives.age[rows], 0), LEVEL)
    return blank._replace(signal=np.where(rows >= lives.starts[life], left / period, np.inf))
