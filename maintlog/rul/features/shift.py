"""Finds, without labels, which sensors show wear in a target fleet as they do in the source.

Each sensor's drift is regressed on a health index, the median drift of the steadiest sensors. So it
does not matter how far the units of either fleet have worn.
"""

from typing import NamedTuple

import numpy as np

from maintlog.rul.features.summaries import EARLY_LIFE, Histories

_LEAST_SENSORS = 3  # For a median to outvote one of them.
_LEAST_ROWS = 100
_MOST_ROWS = 50_000
_MIDDLE_WINDOW = 4  # The summary that is compared: smooth, and yet recent.
# A sensor joins the health index if it is this monotone, and nearly as much so as the best.
_LEAST_MONOTONICITY = 0.3
_SHARE_OF_BEST = 0.7
# A gain is taken from slopes whose variance is below this share of their square, if it is in range.
_MOST_RELATIVE_VARIANCE = 0.1
_LEAST_GAIN, _MOST_GAIN = 0.4, 2.5
# Otherwise the target's slopes may be off by this many of the source's variances, plus this share.
_VARIANCES_ALLOWED = 3
_SLOPE_TOLERANCE = 0.25
_TINY = 1e-12


class Shift(NamedTuple):
    """How a target's `S` sensors differ from the source's.

    Attributes:
        consistent: `bool[S]`, whether a sensor drifts there as it may in the source.
        gain: `[S]`, how many times as strongly; 1 where that cannot be told.
    """

    consistent: np.ndarray
    gain: np.ndarray


class _Slopes(NamedTuple):
    """`[S]`: slopes on the health index, and their variance between units, without noise."""

    mean: np.ndarray
    variance: np.ndarray

    @property
    def precise(self) -> np.ndarray:
        return self.variance < _MOST_RELATIVE_VARIANCE * self.mean**2


def compare_fleets(source: Histories, target: Histories) -> Shift:
    """Where there is too little to go by, the fleets are taken to be alike."""
    source_drifts, target_drifts = _drifts(source), _drifts(target)
    sensors = source_drifts.shape[1]
    alike = Shift(np.ones(sensors, bool), np.ones(sensors))
    if sensors < _LEAST_SENSORS or min(len(source_drifts), len(target_drifts)) < _LEAST_ROWS:
        return alike

    mean_drift = source_drifts.mean(axis=0)
    direction = np.sign(mean_drift)
    monotonicity = np.minimum(
        direction * _monotonicity(source_drifts), direction * _monotonicity(target_drifts)
    )
    in_index = monotonicity >= max(_SHARE_OF_BEST * monotonicity.max(), _LEAST_MONOTONICITY)
    if not in_index.any():
        return alike

    def slopes(drifts: np.ndarray) -> _Slopes:
        health_index = np.median(drifts[:, in_index] / mean_drift[in_index], axis=1)
        return _regress(drifts, health_index)

    in_source, in_target = slopes(source_drifts), slopes(target_drifts)
    gain = in_target.mean / np.where(in_source.mean == 0, np.inf, in_source.mean)
    gain_known = in_source.precise & in_target.precise & (gain > _LEAST_GAIN) & (gain < _MOST_GAIN)
    mismatch = (in_target.mean - in_source.mean) ** 2 + in_target.variance
    allowed = _VARIANCES_ALLOWED * in_source.variance + (_SLOPE_TOLERANCE * in_source.mean) ** 2
    return Shift(gain_known | (mismatch <= allowed), np.where(gain_known, gain, 1))


def _drifts(histories: Histories) -> np.ndarray:
    """`[rows, S]`, at rows that are well past their unit's baseline."""
    observed = histories.age - histories.age[histories.first]
    rows = np.flatnonzero(observed > 2 * EARLY_LIFE)
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    return histories.summaries(histories.as_recorded(rows))[:, _MIDDLE_WINDOW].astype(float)


def _monotonicity(drifts: np.ndarray) -> np.ndarray:
    """1 for a sensor whose large drifts are all upward, and -1 if they are all downward."""
    return np.sum(drifts**3, axis=0) / (np.sum(np.abs(drifts) ** 3, axis=0) + _TINY)


def _regress(drifts: np.ndarray, health_index: np.ndarray) -> _Slopes:
    """Random slopes: their variance is how the squared residuals grow with the squared index."""
    slope = health_index @ drifts / (health_index @ health_index + _TINY)
    squared_residuals = (drifts - np.outer(health_index, slope)) ** 2
    centred_squares = health_index**2 - np.mean(health_index**2)
    variance = centred_squares @ squared_residuals / (centred_squares @ centred_squares + _TINY)
    return _Slopes(slope, np.maximum(variance, 0))
