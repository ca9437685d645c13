"""Decides which sensors say something of wear, and takes out the noise that they share.

`scores` are `[N, S]` z-scores within operating conditions, and `life` is each row's life.
"""

import warnings

import numpy as np

from maintlog.rul.data.lives import Lives
from maintlog.rul.features.matrices import matrix_power, second_moments

_LEAST_NOISE = 1e-6  # A sensor with less is constant.
_LEAST_EIGENVALUE = 0.003  # Correlations are estimated pair by pair, so may not be definite.

_BLOCK_ROWS = 16  # Noise averages out over a block, and wear does not.
_LEAST_BLOCKS = 10  # With fewer the test has no power, and every sensor is kept.
_LEAST_VARIANCE_RATIO = 2  # Of the blocks' means to what noise alone would give.

_ROWS_BEFORE_FAILURE = (1.5, 4, 12)  # A warning may come at the last moment, or somewhat sooner.
_LEAST_Z_SCORE = 4.0  # High, as each sensor is tested six times.


def noise_correlation(scores: np.ndarray, life: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The noise's `[S, S]` correlations and `[S]` deviations, from changes between rows."""
    covariance = _noise_covariance(scores, life)
    deviation = np.sqrt(np.diag(covariance))
    deviation = np.where(deviation > _LEAST_NOISE, deviation, 1)
    correlation = covariance / np.outer(deviation, deviation)
    np.fill_diagonal(correlation, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    definite = eigenvectors * np.maximum(eigenvalues, _LEAST_EIGENVALUE) @ eigenvectors.T
    return definite, deviation


def whitening(scores: np.ndarray, life: np.ndarray) -> np.ndarray:
    """`[S, S]` ZCA whitening, which decorrelates the noise and changes each sensor least."""
    if not scores.shape[1]:
        return np.zeros((0, 0))
    correlation, deviation = noise_correlation(scores, life)
    return matrix_power(correlation, -0.5) / deviation[:, None] * deviation


def informative(scores: np.ndarray, life: np.ndarray) -> np.ndarray:
    """`bool[S]`: whether a sensor moves slowly, or differs between units, beyond its noise.

    It is a variance-ratio test, after what the other sensors' noise explains is taken out. So a
    sensor that mostly follows the load is kept, and the load with it.
    """
    sensors = scores.shape[1]
    if not sensors:
        return np.zeros(0, bool)
    correlation, deviation = noise_correlation(scores, life)
    residuals = np.nan_to_num(scores / deviation) @ np.linalg.inv(correlation)
    residuals = np.where(np.isnan(scores), np.nan, residuals)
    noise_variance = np.diag(_noise_covariance(residuals, life))

    mean = np.nansum(residuals, axis=0) / np.maximum(np.sum(~np.isnan(residuals), axis=0), 1)
    whole_blocks = len(residuals) // _BLOCK_ROWS
    blocks = residuals[: whole_blocks * _BLOCK_ROWS].reshape(-1, _BLOCK_ROWS, sensors)
    block_sums = np.nansum(blocks - mean, axis=1)
    readings = np.sum(~np.isnan(blocks), axis=(0, 1))
    slow_variance = np.sum(block_sums**2, axis=0) / np.maximum(readings, 1)

    varies = np.nan_to_num(scores).any(axis=0)
    if whole_blocks < _LEAST_BLOCKS:
        return varies
    return varies & (slow_variance > _LEAST_VARIANCE_RATIO * noise_variance)


def unusual_before_failure(scores: np.ndarray, lives: Lives) -> np.ndarray:
    """`bool[S]`: whether z-tests find a sensor's level or scatter unusual just before failures."""
    unusual = np.zeros(scores.shape[1], bool)
    rows_to_failure = np.where(lives.failed[lives.life], lives.remaining, np.inf) / lives.gap
    with warnings.catch_warnings(action="ignore"):  # Of sensors without any value.
        for measure in (scores, np.abs(scores)):
            mean = np.nanmean(measure, axis=0)
            deviation = np.nanstd(measure, axis=0)
            for rows in _ROWS_BEFORE_FAILURE:
                excess = measure[(rows_to_failure > 0) & (rows_to_failure <= rows)] - mean
                count = np.sum(~np.isnan(excess), axis=0)
                threshold = _LEAST_Z_SCORE * deviation * np.sqrt(count)
                unusual |= np.abs(np.nansum(excess, axis=0)) > threshold
    return unusual


def _noise_covariance(scores: np.ndarray, life: np.ndarray) -> np.ndarray:
    """A change between successive rows holds the noise of both, and hardly any wear."""
    changes = np.diff(scores, axis=0)[life[1:] == life[:-1]]
    return second_moments(changes) / 2
