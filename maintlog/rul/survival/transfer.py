"""Forecasts for a fleet that has no failures of its own, and so cannot calibrate them.

Its sensors may show wear more or less strongly than the source's, and its lives may pass at
another pace. Neither can be told while all units run, so the curve is a mixture over both.
"""

import itertools

import numpy as np

from maintlog.core.environment import PyTree
from maintlog.rul.data.lives import Lives
from maintlog.rul.drift.model import HistoryModel

_GAINS = ((1.0, 0.7), (2.0, 0.15), (0.6, 0.15))  # Factors on the sensors' drift, and their chances.
_PACES = ((1.0, 0.6), (0.65, 0.2), (1.4, 0.2))  # Factors on the passing of time, likewise.


def forecast(
    drift: HistoryModel,
    weights: PyTree,
    lives: Lives,
    rows: np.ndarray,
    asked: np.ndarray,
    times: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`[rows, T]` cumulative hazards at `times`, and the life left if the fleets are alike."""
    histories = drift.fitted.histories(lives)
    by_gain = [
        (drift.distribution(weights, histories, rows, asked, gain), chance)
        for gain, chance in _GAINS
    ]
    log_survival = np.full((len(rows), len(times)), -np.inf, np.float32)
    for (own, chance), (pace, pace_chance) in itertools.product(by_gain, _PACES):
        share = np.float32(np.log(chance * pace_chance))
        log_survival = np.logaddexp(log_survival, share - own.cumulative_hazard(pace * times))
    return log_survival[:, :1] - log_survival, by_gain[0][0].rul
