"""Forecasts as the planner takes them: by period, on one grid of times ahead."""

import dataclasses
import functools
from typing import Any, NamedTuple

import chex
import numpy as np

from maintlog.dispatch.wear.degradation import Moments
from maintlog.dispatch.wear.recorded import Prognosis, Rule
from maintlog.rul import Forecast
from maintlog.rul.survival.weibull import AgeModel

# The grid has each of the first periods, and then times that grow geometrically.
_DENSE_TIMES = 64
_SPARSE_TIMES = 128
# Its last time stands for never, so hardly any asset may outlast it.
_HORIZON_LIVES = 6
_LEAST_HORIZON = 400
_ALERT_DECAY = 0.04  # An alert's risk discounts a failure by e over this share of a life.
_WARNING_SHARE = 0.1  # Of a life. It stands in for the time from an alert to the failure.


class CostRates(NamedTuple):
    """The prices of time for `M` assets, in money per period.

    Attributes:
        cost_rate: `[M]`, each one's long-run average cost.
        worth: `[M]`, that of a period of running: `g` in the timing costs.
    """

    cost_rate: np.ndarray
    worth: np.ndarray


@dataclasses.dataclass(frozen=True)
class Timescale:
    """Turns forecasts in the readings' time unit into failure CDFs by period.

    Attributes:
        age_model: The fleet's.
        period: The length of one, in time units.
    """

    age_model: AgeModel
    period: float

    @functools.cached_property
    def mean_life(self) -> float:
        """In periods."""
        return self.age_model.mean_life() / self.period

    @functools.cached_property
    def times(self) -> np.ndarray:
        """`[T]`: the grid, in periods ahead."""
        horizon = max(_HORIZON_LIVES * self.mean_life, _LEAST_HORIZON)
        sparse = np.geomspace(_DENSE_TIMES, horizon, _SPARSE_TIMES)
        return np.append(np.arange(_DENSE_TIMES), sparse.round())

    def failure_cdf(self, forecast: Forecast, elapsed: np.ndarray) -> np.ndarray:
        """`[N, T]`, for units that have run for `[N]` time units since their forecasts."""
        cumulative_hazard = forecast.hazard_after(elapsed, self.period * self.times)
        return -np.expm1(-cumulative_hazard)

    def failure_cdf_by_age(self, age: np.ndarray, pace: np.ndarray) -> np.ndarray:
        """`[N, T]`, for units of which only `[N]` ages, in time units, and paces are known."""
        cumulative_hazard = self.age_model.ahead(age, pace, self.period * self.times)
        return -np.expm1(-cumulative_hazard)

    def alert_risk(self, failure_cdf: np.ndarray, pace: np.ndarray) -> np.ndarray:
        """`[...]`: the discounted chance of failing, from `[..., T]` CDFs and `[...]` paces.

        It is divided by the pace: an asset that always wears fast is followed by another like it,
        so that is no cause for an alert.
        """
        decay_periods = max(_ALERT_DECAY * self.mean_life, 1)
        discount = np.exp(-self.times[:-1] / decay_periods)
        return np.diff(failure_cdf) @ discount / pace

    def prognosis(
        self, failure_cdf: np.ndarray, pace: np.ndarray, rates: CostRates, rule: Rule
    ) -> Prognosis:
        """What a dispatch policy is told of `M` assets, each in one of `C` working conditions.

        Args:
            failure_cdf: `[1 or M, C, T]`.
            pace: `[1 or M, C]`.
            rates: The assets' prices of time.
            rule: For the simple rules.

        Returns:
            Tables with one more condition, that of a failed asset.
        """
        chex.assert_shape(failure_cdf, (*pace.shape, len(self.times)))
        chex.assert_equal_shape(rates)
        warning = np.full(len(rates.worth), _WARNING_SHARE * self.mean_life)
        return Prognosis(
            times=_single(self.times),
            failure_cdf=_with_failed_condition(failure_cdf),
            risk=_with_failed_condition(self.alert_risk(failure_cdf, pace)),
            pace=_with_failed_condition(pace),
            cost_rate=_single(rates.cost_rate),
            worth=_single(rates.worth),
            residual=Moments(_single(warning), _single(np.zeros_like(warning))),
            rule=Rule._make(_single(rule)),
        )


def _single(values: Any) -> Any:
    """In single precision, as the simulator computes."""
    return np.asarray(values, np.float32)


def _with_failed_condition(table: np.ndarray) -> Any:
    """`[M, C + 1, ...]`, with ones in the last condition."""
    failed = np.ones_like(table[:, :1])
    return _single(np.concatenate([table, failed], axis=1))
