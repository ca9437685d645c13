"""Refuses a problem that cannot have produced a log, as advice from it would be arbitrary."""

import jax
import numpy as np

from maintlog.core.errors import InputError
from maintlog.railway.logs import PADDING, Log
from maintlog.railway.pomdp.belief import Model, filter_sequences
from maintlog.railway.pomdp.problem import Problem

_UNITS = (1, 0.001, 0.01, 0.1, 0.3, 3, 10, 100, 1000)  # The problem's own comes first.
# In nats: what another unit must gain for each measurement, and for all of them.
_LEAST_MEAN_GAIN, _LEAST_TOTAL_GAIN = 0.3, 15
_MOST_ROWS = 20_000  # Far more than are needed to tell.


def check_fit(log: Log, problem: Problem) -> None:
    """A likelihood-ratio test of the problem against itself with measurements in another unit."""
    rows = min(len(log.time), _MOST_ROWS)
    gains = _unit_gains(log, problem)
    best = int(gains.argmax())
    if gains[best] > max(_LEAST_MEAN_GAIN, _LEAST_TOTAL_GAIN / rows):
        raise InputError(
            f"the problem does not fit this log, whose measurements are about {_UNITS[best]:g} "
            "times those that it describes; estimate one with `rail fit`, and give it as --problem"
        )


def _unit_gains(log: Log, problem: Problem) -> np.ndarray:
    """For each of the units, the mean log-likelihood less that in the problem's own."""
    packed = log.packed_rows()[:_MOST_ROWS]
    packed = packed[:, : max(_MOST_ROWS // len(packed), 1)]
    sequences = jax.tree.map(lambda field: field[packed], log.observations())
    model = Model.of(problem)

    def mean_log_likelihood(unit: float) -> float:
        rescaled = model._replace(loc=model.loc * unit, scale=model.scale * unit)
        _, log_densities = filter_sequences(rescaled, sequences)
        return np.asarray(log_densities)[packed != PADDING].mean()

    means = np.array([mean_log_likelihood(unit) for unit in _UNITS])
    return np.nan_to_num(means - means[0])
