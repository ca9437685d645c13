"""What the default model finds in the data before it trains, and keeps in `run.json`."""

import dataclasses
import functools

import numpy as np

from maintlog.rul.data.faults import Limits
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import forecast_times
from maintlog.rul.drift.model import Preprocessing
from maintlog.rul.features.matrices import Vector, as_vector
from maintlog.rul.survival.covariates import Covariates
from maintlog.rul.survival.imputation import Imputer
from maintlog.rul.survival.network import INTERVALS
from maintlog.rul.survival.trees import HORIZONS
from maintlog.rul.survival.weibull import AgeModel, fit_age_model

_HORIZON_LIVES = 6  # Curves are tabulated for so many mean lives.
_LEAST_STEPS = 4  # Up to the cap.
_LEAST_LEARNED_TIMES = 3  # Two intervals, which the first two knots need.
_REACH_QUANTILE = 0.95  # Of the records' lengths: few lives were followed for longer.
_TREES_SHARE = 1 / 6  # Of the reach, which is the trees' longest horizon.
_LEAST_HORIZON_RATIO = 4  # Of the trees' longest horizon to their shortest.
_ROUNDING = 1e-6  # In float32, a spread below this share of its level is that of a constant.


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Of each covariate in training: its mean, standard deviation, extremes and median."""

    means: Vector
    spreads: Vector
    lows: Vector
    highs: Vector
    medians: Vector

    @staticmethod
    def fit(covariates: np.ndarray) -> "Scaling":
        """To `[R, F]` covariates."""
        covariates = covariates.astype(float)
        spreads = covariates.std(axis=0)
        varies = spreads > _ROUNDING * np.abs(covariates).max(axis=0)
        return Scaling(
            means=as_vector(covariates.mean(axis=0)),
            spreads=as_vector(np.where(varies, spreads, 1)),
            lows=as_vector(covariates.min(axis=0)),
            highs=as_vector(covariates.max(axis=0)),
            medians=as_vector(np.median(covariates, axis=0)),
        )

    def __call__(self, covariates: np.ndarray) -> np.ndarray:
        """The hazard networks' inputs: z-scores, clipped to the extremes, with damped tails."""
        means, spreads, lows, highs, _ = np.array(dataclasses.astuple(self), np.float32)
        clipped = np.clip(covariates, lows, highs)
        return 2 * np.arcsinh((clipped - means) / (2 * spreads))


@dataclasses.dataclass(frozen=True)
class Statistics:
    """All that is fitted without gradients. Times are in the data's unit. Runs store these names.

    Attributes:
        age: The age model.
        limits: Of each input's sound readings.
        cap: Lengths of life are reported up to this.
        life: The age model's mean life. Experts give hazards as multiples of its inverse.
        gap: The usual time between readings.
        delay: The mean time by which failures were recorded late.
        reach: How far ahead lives were followed. Beyond it the age model alone speaks.
        signs: The covariates of the hazard networks and the trees; None without sensors.
        scaling: Of those covariates.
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
    signs: Covariates | None = None
    scaling: Scaling | None = None
    drift: Preprocessing | None = None
    imputer: Imputer | None = None

    @staticmethod
    def fit(lives: Lives, limits: tuple[Limits, ...], cap: float) -> "Statistics":
        """The age model and the scales of time, as yet without any learner's part."""
        age = fit_age_model(lives)
        followed = np.quantile(lives.end - lives.entry, _REACH_QUANTILE)
        times = np.array([age.mean_life(), lives.gap, lives.delay, min(cap, followed)])
        life, gap, delay, reach = as_vector(times)
        return Statistics(age, limits, cap, life, gap, delay, reach)

    @functools.cached_property
    def times(self) -> np.ndarray:
        """`[T]`, at which curves are tabulated."""
        step = min(self.gap, self.cap / _LEAST_STEPS)
        return forecast_times(step, self.cap, _HORIZON_LIVES * self.life, self.age.spread)

    @property
    def learned_times(self) -> np.ndarray:
        """`[K + 1]`: the first of `times`, up to the reach."""
        within_reach = np.searchsorted(self.times, self.reach, "right")
        return self.times[: max(within_reach, _LEAST_LEARNED_TIMES)]

    @property
    def network_times(self) -> np.ndarray:
        """Fewer of the `learned_times`, in mean lives: the intervals of the networks' loss."""
        times = self.learned_times
        wanted = np.geomspace(times[1], times[-1], INTERVALS)
        nearest = np.unique(np.abs(times - wanted[:, None]).argmin(axis=1))
        return np.append(0, times[nearest]) / self.life

    @property
    def tree_horizons(self) -> np.ndarray:
        """`[HORIZONS]`, from the next reading on."""
        shortest = self.times[1]
        longest = max(_TREES_SHARE * self.reach, _LEAST_HORIZON_RATIO * shortest)
        return np.geomspace(shortest, longest, HORIZONS)
