"""Fills in a gauge's missing readings from the other gauges' at the same time.

Without this a dead probe would keep its last value, and so hide the wear that the others show.
"""

import dataclasses

import numpy as np

from maintlog.rul.data.lives import Lives
from maintlog.rul.features.conditions import Conditions, Matrix, as_matrix
from maintlog.rul.features.sensors import second_moments
from maintlog.rul.features.summaries import EARLY, Histories

_LEAST_VARIANCE = 0.005  # Along any axis of the correlations, which are estimated pair by pair.
_SOLVER_STEPS = 12


@dataclasses.dataclass(frozen=True)
class Imputer:
    """Takes the gauges' departures from a unit's own early level to be jointly normal.

    Attributes:
        gauges: Their places among the inputs.
        span: A typical life's length.
        spreads: Of their standardised departures.
        precision: `[gauges, gauges]`, the inverse of the correlations of those.
    """

    conditions: Conditions
    gauges: tuple[int, ...]
    span: float
    spreads: tuple[float, ...] = ()
    precision: Matrix = ()

    def fit(self, lives: Lives) -> "Imputer":
        rows = np.arange(0, len(lives.age), len(lives.age) // 100_000 + 1)
        moments = second_moments(self._departures(lives, rows)[1])
        spreads = np.sqrt(np.maximum(np.diag(moments), 1e-12))
        variances, axes = np.linalg.eigh(moments / np.outer(spreads, spreads))
        precision = axes / np.maximum(variances, _LEAST_VARIANCE) @ axes.T
        return dataclasses.replace(
            self, spreads=as_matrix(spreads[None])[0], precision=as_matrix(precision)
        )

    def __call__(self, lives: Lives) -> Lives:
        """With the conditional mean in each gap of a row that has at least half of the gauges."""
        gaps = np.isnan(lives.values[:, self.gauges]).sum(axis=1)
        if not len(rows := np.flatnonzero((gaps > 0) & (2 * gaps <= len(self.gauges)))):
            return lives
        level, departures = self._departures(lives, rows)
        filled = _conditional_means(departures / self.spreads, np.array(self.precision))
        values, cells = lives.values.copy(), np.ix_(rows, np.array(self.gauges))
        guesses = self.conditions.restore(values[rows], self.gauges, level + filled * self.spreads)
        values[cells] = np.where(np.isnan(values[cells]), guesses, values[cells])
        return lives.replace(values=values)

    def _departures(self, lives: Lives, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[rows, gauges]`: the unit's early level so far, and the standardised reading less it."""
        scores = self.conditions.standardise(lives.values, np.array(self.gauges))
        level = Histories(lives, scores, self.span).earliest(rows, EARLY, 0.0)
        return level, scores[rows] - level


def _conditional_means(values: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Conjugate gradients for all rows at once, as each may lack other columns."""
    missing, filled = np.isnan(values), np.nan_to_num(values)
    residual = direction = -(filled @ precision) * missing
    for _ in range(min(_SOLVER_STEPS, missing.sum(axis=1).max())):
        size, pushed = np.sum(residual**2, axis=1, keepdims=True), direction @ precision * missing
        step = size / np.maximum(np.sum(direction * pushed, axis=1, keepdims=True), 1e-30)
        filled, residual = filled + step * direction, residual - step * pushed
        shrinkage = np.sum(residual**2, axis=1, keepdims=True) / np.maximum(size, 1e-30)
        direction = residual + shrinkage * direction
    return filled
