"""Forecasts: for each of many readings, the distribution of the life that is left."""

import abc
import dataclasses
from typing import Any, Self

import chex
import numpy as np

from maintlog.core.statistics import kaplan_meier

INTERVAL = (0.05, 0.95)
"""The levels of the quantiles that bound a forecast's interval."""
LEVELS = (np.arange(100) + 0.5) / 100
"""The probabilities at which the standardised error's quantiles are kept."""

_CORNERS = [0, 4, 19, 49, 80, 95]  # Of `LEVELS`: few enough that the hazard between is smooth.
_FAR_LOG_ODDS = 1e5  # How far the logistic tails are drawn: further than any error.
_GROWTH = 0.15  # A curve's intervals are about this share of the time ahead.
_INTERVALS_TO_CAP, _MOST_INTERVALS_TO_CAP = 40, 200


def error_quantiles(errors: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Kaplan-Meier quantiles at `LEVELS`. An error that is not `exact` is a lower bound."""
    ordered, survival = kaplan_meier(errors, exact)
    ranks = np.minimum(np.searchsorted(1 - survival, LEVELS), len(ordered) - 1)
    return ordered[ranks].astype(np.float32)


def forecast_times(step: float, cap: float, horizon: float, detail: float = np.inf) -> np.ndarray:
    """Times ahead, from 0 past `horizon`, at which a survival curve is worth tabulating.

    They are whole steps, ever further apart, and `cap` is one of them. Up to it they try to be no
    further apart than `detail`, the time over which a curve may fall.
    """
    spacing = np.clip(detail, cap / _MOST_INTERVALS_TO_CAP, cap / _INTERVALS_TO_CAP)
    widest = max(spacing // step, 1) * step
    times = [0.0]
    while times[-1] < cap:
        whole_steps = _GROWTH * times[-1] // step
        stride = np.clip(whole_steps * step, step, widest)
        leaves_a_sliver = times[-1] + 1.5 * stride >= cap
        times.append(cap if leaves_a_sliver else times[-1] + stride)
    while times[-1] < max(horizon, 2 * cap):
        times.append(times[-1] * (1 + _GROWTH))
    return np.array(times)


class Forecast(abc.ABC):
    """The distribution of remaining life at each of `N` readings, in the data's unit of time.

    `Model.forecast` makes one.

    Attributes:
        cap: Lengths of life are reported up to this. A value of `cap` means at least that long.
        rul: `[N]`, the point prediction.
    """

    cap: float
    rul: np.ndarray

    @abc.abstractmethod
    def cumulative_hazard(self, times: np.ndarray) -> np.ndarray:
        """Minus the logarithm of the survival function.

        Args:
            times: `[T]` or `[N, T]`, counted from the reading.

        Returns:
            `[N, T]`, whose negative exponential is the chance of outlasting each time.
        """

    @abc.abstractmethod
    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        """The inverse of the failure CDF.

        Args:
            level: A probability, or `[N]` of them.

        Returns:
            `[N]`, the time by which the unit has failed with that probability; at most `cap`.
        """

    @abc.abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """Selects forecasts.

        Args:
            rows: `[R]` indices among the `N` readings, or a mask.

        Returns:
            The forecasts at those.
        """

    def risk(self, within: float | np.ndarray) -> np.ndarray:
        """The failure CDF.

        Args:
            within: A time from the reading, or `[N]` of them.

        Returns:
            `[N]`, the chance of failing within it.
        """
        chex.assert_rank(within, {0, 1})
        times = np.asarray(within, float)[..., None]
        return -np.expm1(-self.cumulative_hazard(times)[:, 0].astype(float))

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The central 90% prediction interval, widened if need be to hold `rul`.

        Returns:
            Its lower and upper ends, `[N]` each.
        """
        low, high = map(self.quantile, INTERVAL)
        return np.minimum(low, self.rul), np.maximum(high, self.rul)

    def later(self, elapsed: np.ndarray, level: float) -> np.ndarray:
        """A `quantile`, given that the units have run on with no new reading.

        Args:
            elapsed: `[N]`, for how long.
            level: A probability.

        Returns:
            `[N]`, counted from the end of `elapsed`.
        """
        already_failed = self.risk(elapsed) * (elapsed > 0)
        unconditional_level = already_failed + (1 - already_failed) * level
        return np.maximum(self.quantile(unconditional_level) - elapsed, 0)

    def hazard_after(self, elapsed: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The `cumulative_hazard`, given that the units have run on with no new reading.

        Args:
            elapsed: `[N]`, for how long.
            times: `[T]` or `[N, T]`, counted from the end of `elapsed`.

        Returns:
            `[N, T]`.
        """
        chex.assert_shape(elapsed, self.rul.shape)
        if not elapsed.any():
            return self.cumulative_hazard(times)
        survived = self.cumulative_hazard(elapsed[:, None])
        return self.cumulative_hazard(elapsed[:, None] + times) - survived

    def after(self, elapsed: np.ndarray) -> "Forecast":
        """The whole distributions, given that the units have run on with no new reading.

        Args:
            elapsed: `[N]`, for how long.

        Returns:
            `N` forecasts, counted from the end of `elapsed`.
        """
        if not elapsed.any():
            return self
        times = forecast_times(self.cap / _INTERVALS_TO_CAP**2, self.cap, self.cap)
        return SurvivalCurves.of(times, self.hazard_after(elapsed, times), self.cap)


@dataclasses.dataclass(frozen=True)
class SurvivalCurves(Forecast):
    """Tabulated curves. The hazard is constant between two `times`, and after the last.

    Attributes:
        times: `[T]`, rising from 0.
        hazards: `[N, T]`, the cumulative hazard at those.
        cap: Lengths of life are reported up to this.
        rul: `[N]`, the point prediction.
        unfamiliar: `bool[N]`: the unit is unlike any in training, so its interval is widened.
        open_ended: `bool[N]`: it may well outlast the oldest age seen, so `high` is the cap.
    """

    times: np.ndarray
    hazards: np.ndarray
    cap: float
    rul: np.ndarray
    unfamiliar: np.ndarray
    open_ended: np.ndarray

    @staticmethod
    def of(times: np.ndarray, hazards: np.ndarray, cap: float) -> "SurvivalCurves":
        """With the mean of the capped life as the point prediction. `cap` is one of `times`."""
        count = np.searchsorted(times, cap) + 1
        widths = np.diff(times[:count])
        trapezoids = (np.append(widths, 0) + np.append(0, widths)) / 2
        mean = np.einsum("nt,t->n", np.exp(-hazards[:, :count]), trapezoids)
        unmarked = np.zeros(len(hazards), bool)
        return SurvivalCurves(times, hazards, cap, np.minimum(mean, cap), unmarked, unmarked)

    def cumulative_hazard(self, times: np.ndarray) -> np.ndarray:
        before = np.clip(np.searchsorted(self.times, times, "right") - 1, 0, len(self.times) - 2)
        share = ((times - self.times[before]) / np.diff(self.times)[before]).astype(np.float32)
        rows = slice(None) if times.ndim == 1 else np.arange(len(self.hazards))[:, None]
        earlier, later = self.hazards[rows, before], self.hazards[rows, before + 1]
        return earlier + share * (later - earlier)

    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        wanted = -np.log1p(-np.minimum(level, 1 - 1e-12))
        below_wanted = self.hazards[:, 1:-1] < np.asarray(wanted, np.float32)[..., None]
        before = below_wanted.sum(axis=1)
        rows = np.arange(len(before))
        earlier, later = self.hazards[rows, before], self.hazards[rows, before + 1]
        share = (wanted - earlier) / np.maximum(later - earlier, 1e-30)
        return np.clip(self.times[before] + share * np.diff(self.times)[before], 0, self.cap)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = super().interval()
        low = np.where(self.unfamiliar, low / 2, low)
        return low, np.where(self.unfamiliar | self.open_ended, self.cap, high)

    def take(self, rows: np.ndarray) -> Self:
        return _rows_of(self, rows, ("hazards", "rul", "unfamiliar", "open_ended"))

    def after(self, elapsed: np.ndarray) -> "SurvivalCurves":
        chex.assert_shape(elapsed, self.rul.shape)
        moved = np.flatnonzero(elapsed)
        if not len(moved):
            return self
        hazards, rul = self.hazards.copy(), self.rul.copy()
        hazards[moved] = self.take(moved).hazard_after(elapsed[moved], self.times)
        rul[moved] = SurvivalCurves.of(self.times, hazards[moved], self.cap).rul
        return dataclasses.replace(self, hazards=hazards, rul=rul)


@dataclasses.dataclass(frozen=True)
class LocationScale(Forecast):
    """Remaining life is `location + scale * error`, with the errors seen on held-out units.

    Attributes:
        location: `[N]`, in the time unit.
        scale: `[N]`, in the time unit.
        group: `[N]`, which row of `errors` applies.
        errors: `[groups, LEVELS]`, quantiles of the error.
        cap: Lengths of life are reported up to this.
        rul: `[N]`, the point prediction.
    """

    location: np.ndarray
    scale: np.ndarray
    group: np.ndarray
    errors: np.ndarray
    cap: float
    rul: np.ndarray

    @staticmethod
    def of(
        location: np.ndarray, scale: np.ndarray, group: np.ndarray, errors: np.ndarray, cap: float
    ) -> "LocationScale":
        """With the mean as its point prediction."""
        total = sum(np.clip(location + scale * error[group], 0, cap) for error in errors.T)
        mean = np.minimum(total / len(LEVELS), cap)
        return LocationScale(location, scale, group, errors, cap, mean)

    def cumulative_hazard(self, times: np.ndarray) -> np.ndarray:
        """Given that the unit still runs. Past the errors that were seen, tails are logistic."""
        return self._hazard_of_error(times) - self._hazard_of_error(np.zeros(1))

    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        error = np.choose(self.group, [np.interp(level, LEVELS, own) for own in self.errors])
        return np.clip(self.location + self.scale * error, 0, self.cap)

    def risk(self, within: float | np.ndarray) -> np.ndarray:
        """By the errors that were seen, without tails."""
        errors = (within - self.location) / self.scale
        return np.choose(self.group, [np.interp(errors, own, LEVELS, 0, 1) for own in self.errors])

    def take(self, rows: np.ndarray) -> Self:
        return _rows_of(self, rows, ("location", "scale", "group", "rul"))

    def _hazard_of_error(self, times: np.ndarray) -> np.ndarray:
        errors = (times - self.location[:, None]) / self.scale[:, None]
        log_odds = np.zeros(errors.shape, np.float32)
        for group, quantiles in enumerate(self.errors):
            rows = self.group == group
            log_odds[rows] = np.interp(errors[rows], *_log_odds_curve(quantiles))
        # The softplus, which is quicker so than by `logaddexp`.
        return np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))


def _log_odds_curve(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Errors and their log odds: through a few of the quantiles, and straight on from there."""
    errors, first = np.unique(quantiles[_CORNERS].astype(float), return_index=True)
    log_odds = np.log(LEVELS / (1 - LEVELS))[_CORNERS][first]
    if len(errors) == 1:
        errors, log_odds = errors + np.array([-1e-3, 1e-3]), np.array([-1.0, 1.0])
    slopes = np.diff(log_odds) / np.diff(errors)
    below, above = _FAR_LOG_ODDS / slopes[0], _FAR_LOG_ODDS / slopes[-1]
    return (
        np.r_[errors[0] - below, errors, errors[-1] + above],
        np.r_[log_odds[0] - _FAR_LOG_ODDS, log_odds, log_odds[-1] + _FAR_LOG_ODDS],
    )


def _rows_of(forecast: Any, rows: np.ndarray, names: tuple[str, ...]) -> Any:
    """A copy, with only these `rows` of the attributes in `names`."""
    return dataclasses.replace(forecast, **{name: getattr(forecast, name)[rows] for name in names})
