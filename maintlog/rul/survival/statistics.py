"""What the default model finds in the data before it trains, and keeps in `run.json`."""

import dataclasses
import functools

import numpy as np

from maintlog.rul.data.faults import Limits
from maintlog.rul.distribution import forecast_times
from maintlog.rul.drift.model import Preparation
from maintlog.rul.features.conditions import as_matrix
from maintlog.rul.survival.covariates import Signs
from maintlog.rul.survival.imputation import Imputer
from maintlog.rul.survival.trees import HORIZONS
from maintlog.rul.survival.weibull import AgeModel

_HORIZON_LIVES = 6  # Curves are tabulated for so many mean lives.
_LEAST_STEPS = 4  # Up to the cap.
_TREES_SHARE = 1 / 6  # Of the reach, which is the trees' longest horizon.


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Of each sign in training: its mean, deviation, extremes and median."""

    means: tuple[float, ...]
    spreads: tuple[float, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    medians: tuple[float, ...]

    @staticmethod
    def find(signs: np.ndarray) -> "Scaling":
        signs = signs.astype(float)
        spreads = signs.std(axis=0)
        spreads = np.where(spreads > 1e-6 * np.abs(signs).max(axis=0), spreads, 1)
        extremes = signs.min(axis=0), signs.max(axis=0)
        summaries = [signs.mean(axis=0), spreads, *extremes, np.median(signs, axis=0)]
        return Scaling(*as_matrix(np.array(summaries)))

    def __call__(self, signs: np.ndarray) -> np.ndarray:
        """The hazard networks' inputs. They are not asked what lies outside the extremes."""
        means, spreads, lows, highs, _ = np.array(dataclasses.astuple(self), np.float32)
        return 2 * np.arcsinh((np.clip(signs, lows, highs) - means) / (2 * spreads))


@dataclasses.dataclass(frozen=True)
class Findings:
    """Times are in the data's unit.

    Attributes:
        limits: Of each input's sound readings.
        cap: Lengths of life are reported up to this.
        life: The age model's mean life. Experts give hazards as multiples of its inverse.
        gap: The usual time between readings.
        delay: The mean time by which failures were recorded late.
        reach: How far ahead lives were followed. Beyond it the age model alone speaks.
        signs: With `scaling`, for the hazard networks and the trees; None without sensors.
        drift: For the drift networks; None if no gauge drifts, or most lives were entered late.
        imputer: For gaps in the gauges; None without two of them.
    """

    age: AgeModel
    limits: tuple[Limits, ...]
    cap: float
    life: float
    gap: float
    delay: float
    reach: float
    signs: Signs | None = None
    scaling: Scaling | None = None
    drift: Preparation | None = None
    imputer: Imputer | None = None

    @functools.cached_property
    def times(self) -> np.ndarray:
        """`[T]`, at which curves are tabulated."""
        step = min(self.gap, self.cap / _LEAST_STEPS)
        return forecast_times(step, self.cap, _HORIZON_LIVES * self.life, self.age.spread)

    @property
    def learned_times(self) -> np.ndarray:
        """`[K + 1]`: the first of `times`, up to the reach."""
        return self.times[: max(np.searchsorted(self.times, self.reach, "right"), 3)]

    @property
    def tree_horizons(self) -> np.ndarray:
        """From the next reading on."""
        first = self.times[1]
        return np.geomspace(first, max(_TREES_SHARE * self.reach, 4 * first), HORIZONS)
