"""Landmarks: readings from which a life is followed to its failure, or until it is censored."""

from typing import Any, NamedTuple

import numpy as np

from maintlog.rul.data.lives import Lives

_FAR_SHARE = 0.02  # How often a reading far from any failure is kept, beside one just before.
_NEAR_GAPS = 2  # The chance of being kept halves at so many readings before a failure.
_RESCALINGS = 5
_FAR_STRETCH = 2.0  # The e-folds of time that are added to the far future, to give it more knots.


class Landmarks(NamedTuple):
    """`[R]` each.

    Attributes:
        rows: Among the readings.
        life: Whose they are.
        remaining: The time to the end of the life, less the mean delay in noticing a failure.
        failed: Whether that end is a failure.
        weight: How many readings each stands for.
    """

    rows: np.ndarray
    life: np.ndarray
    remaining: np.ndarray
    failed: np.ndarray
    weight: np.ndarray


def draw_landmarks(
    lives: Lives, usable: np.ndarray, count: int, generator: np.random.Generator
) -> Landmarks:
    """About `count` of the `usable` rows. Those shortly before a failure are all kept."""
    rows = np.flatnonzero(usable & (lives.remaining > 0))
    life, remaining = lives.life[rows], lives.remaining[rows]
    failed = lives.failed[life]
    importance = _FAR_SHARE + failed / (1 + remaining / (_NEAR_GAPS * lives.gap))
    chance = importance * count / importance.sum()
    # What a certain row does not need of the count goes to the others.
    for _ in range(_RESCALINGS):
        chance = np.minimum(chance * count / chance.sum(), 1)
    kept = generator.random(len(rows)) < chance
    remaining = np.maximum(remaining - lives.delay * failed, remaining / 2)
    return Landmarks(rows[kept], life[kept], remaining[kept], failed[kept], 1 / chance[kept])


def outcomes(remaining: Any, failed: Any, times: np.ndarray) -> tuple[Any, Any]:
    """`[R, K]` events and exposures: whether a life fails in each interval, and its time at risk.

    With a constant hazard `h` in one, the log-likelihood is `event * log(h) - h * exposure`.
    Works on NumPy's and JAX's arrays alike.
    """
    since_start = remaining[:, None] - times[:-1]
    widths = times[1:] - times[:-1]
    ends_within = (since_start > 0) & (since_start <= widths)
    return failed[:, None] & ends_within, since_start.clip(0, widths)


def interval_weights(times: np.ndarray) -> np.ndarray:
    """`[K]`: with these, a failure counts once for each e-fold of the time ahead.

    Unweighted, the many readings long before a failure would swamp the few just before it.
    """
    first_width = times[1]
    inverse_middles = first_width / (times[1:] + times[:-1]) * 2
    # This brings the first interval's weight down to 1, and hardly changes the far ones.
    return inverse_middles / (1 + first_width / times[1:])


def hat_functions(times: np.ndarray, knots: int) -> np.ndarray:
    """`[knots, K]`: interpolates between knots that are spread over the intervals' middles."""
    middles = (times[1:] + times[:-1]) / 2
    # Mostly the logarithm, which suits the near future; partly time itself, for the far.
    places = np.log(middles / middles[0]) + _FAR_STRETCH * middles / times[-1]
    # The next interval, which decides whether to renew now, has a knot to itself.
    knot_places = np.append(places[0], np.linspace(places[1], places[-1] + 1e-9, knots - 1))
    return np.array([np.interp(places, knot_places, row) for row in np.eye(knots)], np.float32)
