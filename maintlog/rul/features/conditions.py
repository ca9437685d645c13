"""Finds operating conditions, and each sensor's healthy level and spread in each of them."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Matrix: TypeAlias = tuple[tuple[float, ...], ...]

_MOST_CONDITIONS = 24
_LEAST_ROWS = 20
_MOST_ROWS = 20_000


def as_matrix(array: np.ndarray) -> Matrix:
    """Rounded, so that sums taken in another order give the same model."""
    return tuple(tuple(float(f"{value:.10g}") for value in row) for row in array)


@dataclasses.dataclass(frozen=True)
class Conditions:
    """`centres` and `spreads` are `[conditions, inputs]`. `telling` weighs the inputs."""

    centres: Matrix
    spreads: Matrix
    telling: tuple[float, ...]

    @staticmethod
    def find(values: np.ndarray, life: np.ndarray, early: np.ndarray) -> "Conditions":
        """From the rows that are `early` in their lives, so that wear is no condition."""
        rows = np.flatnonzero(early)
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        with warnings.catch_warnings(action="ignore"):  # Of columns without any value.
            groups, telling = _divide(values[rows], life[rows])
            overall = np.nan_to_num(np.nanmean(values, axis=0))
            centres, spreads = (
                np.array([summary(values[rows[group]], axis=0) for group in groups])
                for summary in (np.nanmean, np.nanstd)
            )
            centres, spreads = np.where(np.isnan(centres), overall, centres), np.nan_to_num(spreads)
            width = np.sqrt(np.mean(spreads**2, axis=0)) + 1e-3 * centres.std(axis=0)
            weights = np.where(telling & (width > 0), width**-2.0, 0)
            found = Conditions(as_matrix(centres), (), as_matrix(weights[None])[0])
            # A sensor that is still while units are new takes its spread from their later rows.
            sample = values[:: len(values) // (10 * _MOST_ROWS) + 1]
            which = found._assign(sample)
            later = np.nan_to_num(
                [np.nanstd(sample[which == one], axis=0) for one in range(len(groups))]
            )
        rounding = 1e-9 * np.abs(centres)
        spreads = np.where(spreads > rounding, spreads, later)
        return dataclasses.replace(
            found, spreads=as_matrix(np.where(spreads > rounding, spreads, 0))
        )

    def select(self, columns: np.ndarray) -> "Conditions":
        centres, spreads, (telling,) = (
            as_matrix(np.array(part)[:, columns])
            for part in (self.centres, self.spreads, [self.telling])
        )
        return Conditions(centres, spreads, telling)

    def standardise(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`[N, columns]` z-scores; NaN where a value or the row's condition is unknown."""
        which, spreads = self._assign(values), np.array(self.spreads)[:, columns]
        inverse = np.where(spreads > 0, 1 / np.where(spreads > 0, spreads, 1), np.nan)
        scores = values[:, columns] - np.array(self.centres)[:, columns][which]
        scores *= np.vstack([inverse, np.full(len(columns), np.nan)])[which]
        return scores

    def restore(self, values: np.ndarray, columns: Sequence[int], scores: np.ndarray) -> np.ndarray:
        """The readings of `columns` that would have these z-scores, in the rows' conditions."""
        which = self._assign(values)
        centres, spreads = (
            np.array(own)[:, columns][which] for own in (self.centres, self.spreads)
        )
        return np.where(which[:, None] >= 0, centres + spreads * scores, np.nan)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        """The nearest centre, by the values that a row has; -1 if it has none that tell."""
        if len(self.centres) == 1:
            return np.zeros(len(values), int)
        columns = np.flatnonzero(self.telling)
        centres, weights = np.array(self.centres)[:, columns], np.array(self.telling)[columns]
        shifted, centres = values[:, columns] - centres[0], centres - centres[0]
        given = ~np.isnan(shifted)
        shifted[~given] = 0
        distances = given @ (weights * centres**2).T - 2 * shifted @ (weights * centres).T
        return np.where(given.any(axis=1), distances.argmin(axis=1), -1)


def _divide(values: np.ndarray, life: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Splits the rows again and again. Returns the groups, and which columns told them apart."""
    waiting, groups = [np.arange(len(values))], list[np.ndarray]()
    telling = np.zeros(values.shape[1], bool)
    while waiting:
        rows = waiting.pop(0)
        room = len(groups) + len(waiting) + 2 <= _MOST_CONDITIONS
        if room and (split := _split(values[rows], life[rows])):
            waiting += [rows[side] for side in split[:2]]
            telling |= split[2]
        else:
            groups.append(rows)
    return groups, telling


def _split(
    values: np.ndarray, life: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The two sides of a clear gap in one column, that another column shows too.

    Most units must visit both sides: a difference between units is not a condition.
    """
    best = None
    for column in values.T:
        ordered, least = np.sort(column[~np.isnan(column)]), max(_LEAST_ROWS, len(column) // 50)
        inner = ordered[least - 1 : len(ordered) - least + 1]
        gaps = np.diff(inner)
        if len(ordered) < max(2 * least, len(column) // 2) or gaps.max() <= 0.1 * np.ptp(inner):
            continue
        low, high = column <= inner[gaps.argmax()], column > inner[gaps.argmax()]
        below, above = (np.nanquantile(values[side], (0.01, 0.99), axis=0) for side in (low, high))
        apart = (below[1] < above[0]) | (above[1] < below[0])
        visitors = min(len(np.unique(life[side])) for side in (low, high))
        switching = len(np.intersect1d(life[low], life[high])) >= visitors / 2
        if switching and apart.sum() > (best[2].sum() if best else 1):
            best = low, high, apart
    return best
