"""Forecasts as the planner takes them: by period, on one grid of times ahead."""

import dataclasses
import functools
from typing import Any

import numpy as np

from maintlog.dispatch.wear.degradation import Moments
from maintlog.dispatch.wear.recorded import Prognosis, Rule
from maintlog.rul import Forecast
from maintlog.rul.survival.weibull import AgeModel

_EVERY_PERIOD, _FURTHER = 64, 128  # Times on the grid: period by period, then ever further apart.
_LIVES_AHEAD, _LEAST_AHEAD = 6, 400
_ALERT_SHARE = 0.04  # An alert's risk discounts a failure by e over this share of a life.


@dataclasses.dataclass(frozen=True)
class Timescale:
    """A fleet's age model, and the length of a period in its unit of time."""

    age: AgeModel
    period: float

    @functools.cached_property
    def life(self) -> float:
        """The mean life, in periods."""
        return self.age.mean_life() / self.period

    @functools.cached_property
    def times(self) -> np.ndarray:
        """`[T]` periods ahead."""
        horizon = max(_LIVES_AHEAD * self.life, _LEAST_AHEAD)
        further = np.geomspace(_EVERY_PERIOD, horizon, _FURTHER)
        return np.append(np.arange(_EVERY_PERIOD), further.round())

    def failure_cdf(self, forecast: Forecast, elapsed: np.ndarray) -> np.ndarray:
        """`[N, T]`, for units that have run for `[N]` time units since their forecasts."""
        return -np.expm1(-forecast.hazard_after(elapsed, self.period * self.times))

    def failure_cdf_by_age(self, age: np.ndarray, pace: np.ndarray) -> np.ndarray:
        """`[N, T]`, for units of which nothing but `[N]` ages and paces is known."""
        return -np.expm1(-self.age.ahead(age, pace, self.period * self.times))

    def alert_risk(self, failure_cdf: np.ndarray, pace: np.ndarray) -> np.ndarray:
        """`[...]`: the discounted chance of failing, for an asset whose lives pass at that pace.

        An asset that always wears fast is followed by another like it, so that is no alert.
        """
        discount = np.exp(-self.times[:-1] / max(_ALERT_SHARE * self.life, 1))
        return np.diff(failure_cdf) @ discount / pace

    def prognosis(
        self, failure_cdf: np.ndarray, pace: np.ndarray, rates: tuple[Any, Any], rule: Rule
    ) -> Prognosis:
        """What a policy is told.

        Args:
            failure_cdf: `[1 or M, C, T]`, of the working conditions; that of a failure is added.
            pace: `[1 or M, C]`.
            rates: Each asset's cost per period, and the worth of a period of running.
            rule: For the simple rules.
        """
        risk = self.alert_risk(failure_cdf, pace)
        warning = np.full(len(rates[0]), 0.1 * self.life)
        parts = [
            self.times,
            np.pad(failure_cdf, ((0, 0), (0, 1), (0, 0)), constant_values=1),
            *(np.pad(table, ((0, 0), (0, 1)), constant_values=1) for table in (risk, pace)),
            *rates,
        ]
        arrays: Any = [np.asarray(part, np.float32) for part in parts]
        residual = Moments._make(np.float32([warning, 0 * warning]))  # type: ignore[arg-type]
        return Prognosis(*arrays, residual, Rule._make(np.float32(rule)))  # type: ignore[call-arg,arg-type]
