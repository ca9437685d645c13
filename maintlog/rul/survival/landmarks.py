"""Landmarks: readings from which a life is followed to its failure, or until it is censored."""

from typing import Any, NamedTuple

import numpy as np

from maintlog.rul.data.lives import Lives

_FAR_SHARE = 0.02  # How often a reading far from any failure is kept, beside one just before.
_FAR_STRETCH = 2.0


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
    interest = _FAR_SHARE + failed / (1 + remaining / (2 * lives.gap))
    chance = interest * count / interest.sum()
    for _ in range(5):  # What a certain row does not need of the count goes to the others.
        chance = np.minimum(chance * count / chance.sum(), 1)
    kept = generator.random(len(rows)) < chance
    remaining = np.maximum(remaining - lives.delay * failed, remaining / 2)
    return Landmarks(*(column[kept] for column in (rows, life, remaining, failed, 1 / chance)))


def outcomes(remaining: Any, failed: Any, times: np.ndarray) -> tuple[Any, Any]:
    """`[R, K]` for the intervals between `times`: whether it fails in each, and its time at risk.

    With a constant hazard `h` in an interval, the log-likelihood is `fails * log(h) - h * at_risk`.
    Works on NumPy's and JAX's arrays alike.
    """
    into = remaining[:, None] - times[:-1]
    widths = np.diff(times)
    return failed[:, None] & (into > 0) & (into <= widths), into.clip(0, widths)


def interval_weights(times: np.ndarray) -> np.ndarray:
    """`[K]`: with these, a failure counts once for each e-fold of the time ahead.

    Unweighted, the many readings long before a failure would swamp the few just before it.
    """
    return times[1] / (times[1:] + times[:-1]) * 2 / (1 + times[1] / times[1:])


def hat_functions(times: np.ndarray, knots: int) -> np.ndarray:
    """`[knots, K]`: interpolates between knots that are spread over the intervals' middles."""
    middles = (times[1:] + times[:-1]) / 2
    # Mostly the logarithm, which suits the near future; partly time itself, for the far.
    places = np.log(middles / middles[0]) + _FAR_STRETCH * middles / times[-1]
    # The next interval, which decides whether to renew now, has a knot to itself.
    spots = np.append(places[0], np.linspace(places[1], places[-1] + 1e-9, knots - 1))
    return np.array([np.interp(places, spots, row) for row in np.eye(knots)], np.float32)
