"""Finds operating conditions, and each sensor's healthy level and spread in each of them."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.rul.data import large
from maintlog.rul.data.lives import Lives
from maintlog.rul.features.matrices import Matrix, Vector, as_matrix, as_vector
from maintlog.rul.features.summaries import EARLY_LIFE

_UNKNOWN = -1  # The condition of a row that lacks every input that would identify it.
_MOST_CONDITIONS = 24
_MOST_ROWS = 20_000  # Enough to place the conditions; the search sorts each column many times.
_ENOUGH_YOUNG_ROWS = 500  # Are taken from the youngest units, if few are watched from new.
# A condition has at least so many rows, and one in so many of those that are being split.
_LEAST_ROWS = 20
_RAREST_CONDITION = 50
_LEAST_GAP = 0.1  # Between two conditions, as a share of the column's range.
_BULK = (0.01, 0.99)  # The quantiles of two conditions that must not overlap.
_LEAST_WIDTH = 1e-3  # Of the scatter of the centres, for a setting that has no noise.
_ROUNDING = 1e-9  # A spread below this share of its level is that of a constant.


@dataclasses.dataclass(frozen=True)
class Conditions:
    """Clusters of readings, between which units switch. Runs store these names.

    Attributes:
        centres: `[conditions, inputs]`, the means on healthy units.
        spreads: `[conditions, inputs]`, the standard deviations; 0 for a constant.
        telling: `[inputs]`, the weights of the squared distance to a centre; 0 for an input that
            does not identify the condition.
    """

    centres: Matrix
    spreads: Matrix
    telling: Vector

    def select(self, columns: np.ndarray) -> "Conditions":
        """With only these inputs."""
        return Conditions(
            centres=as_matrix(np.array(self.centres)[:, columns]),
            spreads=as_matrix(np.array(self.spreads)[:, columns]),
            telling=as_vector(np.array(self.telling)[columns]),
        )

    def standardise(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`[N, columns]` z-scores; NaN where a value or the row's condition is unknown."""
        # A single condition's row is broadcast, which is far cheaper than a copy for each reading.
        condition = self.assign(values[:1] if len(self.centres) == 1 else values)
        centres = np.array(self.centres)[:, columns]
        spreads = np.array(self.spreads)[:, columns]
        inverse_spreads = 1 / np.where(spreads > 0, spreads, np.nan)
        last_row_for_unknown = np.full(len(columns), np.nan)
        scores = values.take(np.asarray(columns, int), axis=1) - centres[condition]
        scores *= np.vstack([inverse_spreads, last_row_for_unknown])[condition]
        return scores

    def unstandardise(
        self, values: np.ndarray, columns: Sequence[int], scores: np.ndarray
    ) -> np.ndarray:
        """The readings of `columns` that would have these z-scores, in the rows' conditions."""
        condition = self.assign(values)
        centres = np.array(self.centres)[:, columns][condition]
        spreads = np.array(self.spreads)[:, columns][condition]
        return np.where(condition[:, None] != _UNKNOWN, centres + spreads * scores, np.nan)

    def assign(self, values: np.ndarray) -> np.ndarray:
        """`[N]`: the nearest centre, by the values that each row has; -1 if it has none."""
        if len(self.centres) == 1:
            return np.zeros(len(values), int)
        columns = np.flatnonzero(self.telling)
        weights = np.array(self.telling)[columns]
        centres = np.array(self.centres)[:, columns]
        # Relative to one centre, so that expanding the squares loses no precision.
        shifted = values[:, columns] - centres[0]
        centres = centres - centres[0]
        present = ~np.isnan(shifted)
        shifted[~present] = 0
        distances = present @ (weights * centres**2).T - 2 * shifted @ (weights * centres).T
        return np.where(present.any(axis=1), distances.argmin(axis=1), _UNKNOWN)


def find_conditions(lives: Lives, span: float) -> Conditions:
    """From the rows of young units, so that wear is not taken for a condition.

    Args:
        lives: Of one fleet.
        span: A typical life's length.
    """
    rank = min(_ENOUGH_YOUNG_ROWS, len(lives.age) // 5)
    young_until = max(EARLY_LIFE * span, np.partition(lives.age, rank)[rank])
    rows = np.flatnonzero(lives.age <= young_until)
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    young = lives.values[rows].astype(float)
    sampled = large.sample(lives)

    with warnings.catch_warnings(action="ignore"):  # Of columns without any value.
        clusters, separating = _cluster(young, lives.life[rows])
        overall_means = np.nan_to_num(np.nanmean(sampled.values, axis=0))
        centres = np.array([np.nanmean(young[cluster], axis=0) for cluster in clusters])
        centres = np.where(np.isnan(centres), overall_means, centres)
        spreads = np.nan_to_num([np.nanstd(young[cluster], axis=0) for cluster in clusters])
        width = np.sqrt(np.mean(spreads**2, axis=0)) + _LEAST_WIDTH * centres.std(axis=0)
        weights = np.where(separating & (width > 0), width**-2.0, 0)
        conditions = Conditions(as_matrix(centres), (), as_vector(weights))
        lifelong_spreads = _spreads_by_condition(conditions, sampled.values)

    # A sensor that is still while units are new takes its spread from their later rows.
    rounding = _ROUNDING * np.abs(centres)
    spreads = np.where(spreads > rounding, spreads, lifelong_spreads)
    spreads = np.where(spreads > rounding, spreads, 0)
    return dataclasses.replace(conditions, spreads=as_matrix(spreads))


def _spreads_by_condition(conditions: Conditions, values: np.ndarray) -> np.ndarray:
    sample = values[:: len(values) // (10 * _MOST_ROWS) + 1]
    condition = conditions.assign(sample)
    numbers = range(len(conditions.centres))
    return np.nan_to_num([np.nanstd(sample[condition == number], axis=0) for number in numbers])


class _Split(NamedTuple):
    """Masks of the rows on each side of a gap, and of the columns in which those lie apart."""

    below: np.ndarray
    above: np.ndarray
    separating: np.ndarray


def _cluster(values: np.ndarray, life: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Divisive clustering. Returns each cluster's rows, and which columns separated any."""
    queue = [np.arange(len(values))]
    clusters: list[np.ndarray] = []
    separating = np.zeros(values.shape[1], bool)
    while queue:
        rows = queue.pop(0)
        has_room = len(clusters) + len(queue) + 2 <= _MOST_CONDITIONS
        split = _best_split(values[rows], life[rows]) if has_room else None
        if split is None:
            clusters.append(rows)
        else:
            queue += [rows[split.below], rows[split.above]]
            separating |= split.separating
    return clusters, separating


def _best_split(values: np.ndarray, life: np.ndarray) -> _Split | None:
    """The clear gap in one column that most other columns show too, and at least one does."""
    best, most_separating = None, 1
    for column in values.T:
        threshold = _gap_threshold(column)
        if threshold is None:
            continue
        below, above = column <= threshold, column > threshold
        bottom_below, top_below = np.nanquantile(values[below], _BULK, axis=0)
        bottom_above, top_above = np.nanquantile(values[above], _BULK, axis=0)
        separating = (top_below < bottom_above) | (top_above < bottom_below)
        if separating.sum() > most_separating and _units_switch(life[below], life[above]):
            best = _Split(below, above, separating)
            most_separating = separating.sum()
    return best


def _gap_threshold(column: np.ndarray) -> float | None:
    """The value just below the column's widest gap, if that is clear and has rows on both sides."""
    ordered = np.sort(column[~np.isnan(column)])
    least_rows = max(_LEAST_ROWS, len(column) // _RAREST_CONDITION)
    if len(ordered) < max(2 * least_rows, len(column) // 2):
        return None
    inner = ordered[least_rows - 1 : len(ordered) - least_rows + 1]
    gaps = np.diff(inner)
    return inner[gaps.argmax()] if gaps.max() > _LEAST_GAP * np.ptp(inner) else None


def _units_switch(lives_below: np.ndarray, lives_above: np.ndarray) -> bool:
    """Whether most lives visit both sides. A difference between units is not a condition."""
    on_rarer_side = min(len(np.unique(lives_below)), len(np.unique(lives_above)))
    return len(np.intersect1d(lives_below, lives_above)) >= on_rarer_side / 2
