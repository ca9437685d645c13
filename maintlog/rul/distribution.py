"""Distributions of remaining life: a location, a scale, and errors seen on held-out units."""

import dataclasses

import numpy as np

from maintlog.core.statistics import kaplan_meier

LEVELS = (np.arange(100) + 0.5) / 100
"""The probabilities at which the standardised error's quantiles are kept."""


def error_quantiles(errors: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Kaplan-Meier quantiles at `LEVELS`. An error that is not `exact` is a lower bound."""
    ordered, above = kaplan_meier(errors, exact)
    return ordered[np.minimum(np.searchsorted(1 - above, LEVELS), len(ordered) - 1)].astype("f")


@dataclasses.dataclass(frozen=True)
class Forecast:
    """For each of `N` rows, remaining life is `location + scale * error`, from 0 to `cap`.

    Attributes:
        location: `[N]`, in the time unit.
        scale: `[N]`.
        group: `[N]`, which row of `errors` applies.
        errors: `[groups, LEVELS]`, quantiles of the error.
        cap: A value of `cap` means at least that long.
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
    ) -> "Forecast":
        """With the mean as its point prediction."""
        total = sum(np.clip(location + scale * error[group], 0, cap) for error in errors.T)
        return Forecast(location, scale, group, errors, cap, np.minimum(total / len(LEVELS), cap))

    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        """`[N]`: the remaining life that is not reached with this probability, or these."""
        error = self._by_group([np.interp(level, LEVELS, errors) for errors in self.errors])
        return np.clip(self.location + self.scale * error, 0, self.cap)

    def take(self, rows: np.ndarray) -> "Forecast":
        names = ("location", "scale", "group", "rul")
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in names})

    def later(self, elapsed: np.ndarray, level: float) -> np.ndarray:
        """`[N]`: the `quantile` of what is left of units that have lasted `elapsed` longer."""
        gone = self.risk(elapsed) * (elapsed > 0)
        return np.maximum(self.quantile(gone + (1 - gone) * level) - elapsed, 0)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The central 90%, widened if need be to hold the point prediction."""
        return np.minimum(self.quantile(0.05), self.rul), np.maximum(self.quantile(0.95), self.rul)

    def risk(self, within: float | np.ndarray) -> np.ndarray:
        """`[N]`: the chance of failing within this time, or these. They must be below `cap`."""
        errors = (within - self.location) / self.scale
        return self._by_group([np.interp(errors, own, LEVELS, 0, 1) for own in self.errors])

    def _by_group(self, choices: list) -> np.ndarray:
        return np.choose(self.group, choices)
