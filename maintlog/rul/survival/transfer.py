"""Forecasts for a fleet that has no failures of its own, and so cannot calibrate them.

Its sensors may show wear more or less strongly than the source's, and its lives may pass at
another pace. Neither can be told while all units run, so the curve is a mixture over both.
"""

import numpy as np

from maintlog.core.environment import PyTree
from maintlog.rul.data.lives import Lives
from maintlog.rul.drift.model import HistoryModel

# Factors on the sensors' drift and on the passing of time, with their chances. The first is none.
_GAINS = ((1.0, 0.7), (2.0, 0.15), (0.6, 0.15))
_PACES = ((1.0, 0.6), (0.65, 0.2), (1.4, 0.2))


def forecast(
    drift: HistoryModel,
    weights: PyTree,
    lives: Lives,
    rows: np.ndarray,
    member: np.ndarray,
    times: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`[rows, T]` cumulative hazards at `times`, and the life left if the fleets are alike."""
    histories = drift.fitted.histories(lives)
    by_gain = [drift.distribution(weights, histories, rows, member, gain) for gain, _ in _GAINS]
    log_survival = np.full((len(rows), len(times)), -np.inf, np.float32)
    for component, (_, gain_chance) in zip(by_gain, _GAINS, strict=True):
        for pace, pace_chance in _PACES:
            log_chance = np.float32(np.log(gain_chance * pace_chance))
            weighted = log_chance - component.cumulative_hazard(pace * times)
            log_survival = np.logaddexp(log_survival, weighted)
    return log_survival[:, :1] - log_survival, by_gain[0].rul
