"""Fills in a gauge's missing readings from the other gauges' at the same time.

Without this a dead probe would keep its last value, and so hide the wear that the others show.
"""

import dataclasses

import numpy as np

from maintlog.rul.data import large
from maintlog.rul.data.lives import Lives
from maintlog.rul.features.conditions import Conditions
from maintlog.rul.features.matrices import Matrix, Vector, as_matrix, as_vector, second_moments
from maintlog.rul.features.summaries import EARLY_LIFE, Histories

_LEAST_VARIANCE = 0.005  # Along any axis of the correlations, which are estimated pair by pair.
_SOLVER_STEPS = 12  # Conjugate gradients are exact for a row with no more gaps than this.
_MOST_ROWS = 100_000  # Enough to estimate the correlations.


@dataclasses.dataclass(frozen=True)
class Imputer:
    """Takes the gauges' departures from a unit's own early level to be jointly normal.

    Attributes:
        conditions: The operating conditions, within which the gauges are standardised.
        gauges: Their indices among the inputs.
        span: A typical life's length.
        spreads: Of their standardised departures.
        precision: `[gauges, gauges]`, the inverse of the correlations of those.
    """

    conditions: Conditions
    gauges: tuple[int, ...]
    span: float
    spreads: Vector = ()
    precision: Matrix = ()

    def fit(self, lives: Lives) -> "Imputer":
        """With the `spreads` and `precision` of the training data."""
        lives = large.sample(lives)
        rows = np.arange(0, len(lives.age), len(lives.age) // _MOST_ROWS + 1)
        _, departures = self._departures(lives, rows)
        moments = second_moments(departures)
        spreads = np.sqrt(np.maximum(np.diag(moments), 1e-12))
        variances, axes = np.linalg.eigh(moments / np.outer(spreads, spreads))
        precision = axes / np.maximum(variances, _LEAST_VARIANCE) @ axes.T
        return dataclasses.replace(self, spreads=as_vector(spreads), precision=as_matrix(precision))

    def __call__(self, lives: Lives, overwrite: bool = False) -> Lives:
        """With the conditional mean in each gap of a row that has at least half of the gauges.

        `overwrite` spares a copy of the values.
        """
        if not np.isnan(lives.values).any(axis=0)[list(self.gauges)].any():
            return lives
        values = lives.values if overwrite else lives.values.copy()

        def fill(span: slice, batch: Lives) -> None:
            gaps = np.isnan(batch.values[:, self.gauges]).sum(axis=1)
            rows = np.flatnonzero((gaps > 0) & (2 * gaps <= len(self.gauges)))
            if not len(rows):
                return
            level, departures = self._departures(batch, rows)
            filled = _conditional_means(departures / self.spreads, np.array(self.precision))
            scores = level + filled * self.spreads
            imputed = self.conditions.unstandardise(batch.values[rows], self.gauges, scores)
            cells = np.ix_(span.start + rows, np.array(self.gauges))
            values[cells] = np.where(np.isnan(values[cells]), imputed, values[cells])

        large.each_batch(lives, fill)
        return lives.replace(values=values)

    def _departures(self, lives: Lives, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[rows, gauges]`: the unit's early level so far, and the standardised reading less it."""
        scores = self.conditions.standardise(lives.values, np.array(self.gauges))
        level = Histories(lives, scores, self.span).early_mean(rows, EARLY_LIFE, 0.0)
        return level, scores[rows] - level


def _conditional_means(values: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Conjugate gradients for all rows at once, as each may lack other columns."""

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.sum(first * second, axis=1, keepdims=True)

    missing = np.isnan(values)
    filled = np.nan_to_num(values)
    residual = direction = -(filled @ precision) * missing
    for _ in range(min(_SOLVER_STEPS, missing.sum(axis=1).max())):
        squared_norm = dot(residual, residual)
        product = direction @ precision * missing
        step = squared_norm / np.maximum(dot(direction, product), 1e-30)
        filled = filled + step * direction
        residual = residual - step * product
        conjugation = dot(residual, residual) / np.maximum(squared_norm, 1e-30)
        direction = residual + conjugation * direction
    return filled
