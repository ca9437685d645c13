"""Decides which sensors say something of wear, and takes out the noise that they share."""

import warnings

import numpy as np

from maintlog.rul.data.lives import Lives
from maintlog.rul.features.summaries import EARLY, Histories
from maintlog.rul.windowed.alignment import matrix_power

_STRETCH = 16  # Rows.
_LAST_ROWS, _DEVIATIONS = (1.5, 4, 12), 4.0  # Where `foretelling` looks, and what it asks.


def _changes(scores: np.ndarray, life: np.ndarray) -> np.ndarray:
    return np.diff(scores, axis=0)[life[1:] == life[:-1]]


def second_moments(values: np.ndarray) -> np.ndarray:
    """`[S, S]` mean products of the columns, each over the rows that have both."""
    given, filled = 1.0 * ~np.isnan(values), np.nan_to_num(values)
    return filled.T @ filled / np.maximum(given.T @ given, 1)


def noise_correlation(scores: np.ndarray, life: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of changes from row to row, such as a varying load causes; and each sensor's deviation."""
    moments = second_moments(_changes(scores, life))
    spread = np.sqrt(np.diag(moments) / 2)
    spread = np.where(spread > 1e-6, spread, 1)
    correlation = moments / 2 / np.outer(spread, spread)
    np.fill_diagonal(correlation, 1)
    values, vectors = np.linalg.eigh(correlation)
    return vectors * np.maximum(values, 0.003) @ vectors.T, spread


def whitening(scores: np.ndarray, life: np.ndarray) -> np.ndarray:
    """`[S, S]`: makes the sensors' noise uncorrelated, and changes each as little as it can."""
    if not scores.shape[1]:
        return np.zeros((0, 0))
    correlation, spread = noise_correlation(scores, life)
    return matrix_power(correlation, -0.5) / spread[:, None] * spread


def informative(scores: np.ndarray, life: np.ndarray) -> np.ndarray:
    """`bool[S]`: whether a sensor moves slowly, or differs between units, beyond its noise.

    What the other sensors' noise explains is taken out first. So a sensor that mostly follows
    the load is kept, and the load with it.
    """
    if not scores.shape[1]:
        return np.zeros(0, bool)
    correlation, spread = noise_correlation(scores, life)
    own = np.nan_to_num(scores / spread) @ np.linalg.inv(correlation)
    own = np.where(np.isnan(scores), np.nan, own)
    noise = np.diag(second_moments(_changes(own, life))) / 2
    blocks = own[: len(own) // _STRETCH * _STRETCH].reshape(-1, _STRETCH, own.shape[1])
    counts = np.sum(~np.isnan(blocks), axis=1)
    mean = np.nansum(own, axis=0) / np.maximum(np.sum(~np.isnan(own), axis=0), 1)
    slow = np.sum(np.nansum(blocks - mean, axis=1) ** 2, axis=0) / np.maximum(counts.sum(axis=0), 1)
    varies = np.nan_to_num(scores).any(axis=0)
    return varies & ((slow > 2 * noise) | (len(blocks) < 10))


def foretelling(scores: np.ndarray, lives: Lives) -> np.ndarray:
    """`bool[S]`: whether a sensor's level or scatter is unusual just before failures."""
    found = np.zeros(scores.shape[1], bool)
    remaining = np.where(lives.failed[lives.life], lives.remaining, np.inf) / lives.gap
    with warnings.catch_warnings(action="ignore"):  # Of sensors without any value.
        for measure in (scores, np.abs(scores)):
            mean, spread = np.nanmean(measure, axis=0), np.nanstd(measure, axis=0)
            for rows in _LAST_ROWS:
                last = measure[(remaining > 0) & (remaining <= rows)] - mean
                count = np.sum(~np.isnan(last), axis=0)
                found |= np.abs(np.nansum(last, axis=0)) > _DEVIATIONS * spread * np.sqrt(count)
    return found


def compare_fleets(source: Histories, target: Histories) -> tuple[np.ndarray, np.ndarray]:
    """Which sensors wear in the target as they may in the source, and their gain there.

    No label is needed: each sensor's drift is set against the median drift of all sensors, so
    it does not matter how far the units have worn.
    """
    drifts = [_drifts(histories) for histories in (source, target)]
    count = drifts[0].shape[1]
    if count < 3 or min(map(len, drifts)) < 100:
        return np.ones(count, bool), np.ones(count)
    usual = drifts[0].mean(axis=0)
    steady = np.min([np.sign(usual) * _steadiness(own) for own in drifts], axis=0)
    voters = steady >= max(0.7 * steady.max(), 0.3)
    if not voters.any():
        return np.ones(count, bool), np.ones(count)
    (slope, scatter), (new_slope, new_scatter) = (
        _against(own, np.median(own[:, voters] / usual[voters], axis=1)) for own in drifts
    )
    ratio = new_slope / np.where(slope == 0, np.inf, slope)
    clean = (
        (scatter < 0.1 * slope**2)
        & (new_scatter < 0.1 * new_slope**2)
        & (ratio > 0.4)
        & (ratio < 2.5)
    )
    plausible = (new_slope - slope) ** 2 + new_scatter <= 3 * scatter + (0.25 * slope) ** 2
    return clean | plausible, np.where(clean, ratio, 1)


def _drifts(histories: Histories) -> np.ndarray:
    rows = np.flatnonzero(histories.age - histories.age[histories.first] > 2 * EARLY)
    return histories.sensors(histories.whole(rows[:: len(rows) // 50_000 + 1]))[:, 4].astype(float)


def _steadiness(drifts: np.ndarray) -> np.ndarray:
    """1 for a sensor whose large drifts are all upward, and -1 if they are all downward."""
    return np.sum(drifts**3, axis=0) / (np.sum(np.abs(drifts) ** 3, axis=0) + 1e-12)


def _against(drifts: np.ndarray, wear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sensor's slope on `wear`, and that slope's variance between units, without noise."""
    slope = wear @ drifts / (wear @ wear + 1e-12)
    growth = wear**2 - np.mean(wear**2)
    scatter = growth @ (drifts - np.outer(wear, slope)) ** 2 / (growth @ growth + 1e-12)
    return slope, np.maximum(scatter, 0)
