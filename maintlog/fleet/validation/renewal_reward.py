"""What renewal policies cost in the long run where a crew is always at hand: renewal theory.

A policy's cost per period is the mean cost of a life over its mean length.
"""

from typing import NamedTuple

import numpy as np

from maintlog.dispatch.timing import renewal as timing
from maintlog.fleet.forecasts.records import Curves
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.validation.completion import WholeLives

_LEVELS = np.append(np.geomspace(0.01, 100, 97), 1e6)  # Of hazard times the mean life; and never.
_AGES = np.append(np.linspace(0.05, 2.5, 99), np.inf)  # In mean lives.
# Another threshold replaces the fixed point if it saves this share, and so many standard errors.
_CLEAR_SAVING, _CLEAR_DEVIATIONS = 0.12, 2.0
_AS_GOOD = 0.02


class Trials(NamedTuple):
    """`G` thresholds, the last of which is never reached, tried on `L` lives.

    Attributes:
        running: `[L, G]`, the periods until the life is renewed or fails.
        fails: `bool[L, G]`, whether it fails first.
    """

    running: np.ndarray
    fails: np.ndarray

    def rates(self, ratio: float) -> np.ndarray:
        """`[G]` costs per period, where a renewal costs `ratio` and a failure 1 more."""
        return (ratio + self.fails.mean(axis=0)) / np.maximum(self.running.mean(axis=0), 1e-9)

    def deviations(self, ratio: float, threshold: int) -> np.ndarray:
        """`[L]`: what each life adds to the error of that threshold's rate, to first order."""
        running, rate = self.running[:, threshold], self.rates(ratio)[threshold]
        return (ratio + self.fails[:, threshold] - rate * running) / max(running.sum(), 1e-9)


def try_thresholds(lives: WholeLives, signal: np.ndarray, thresholds: np.ndarray) -> Trials:
    """Renews each life in the first period whose `[P]` `signal` reaches a threshold."""
    count, life = len(thresholds) + 1, lives.life
    reached = np.searchsorted(thresholds, signal, side="right")
    so_far = np.maximum.accumulate(life * count + reached)
    periods = np.bincount(so_far, minlength=len(lives.lengths) * count).reshape(-1, count)
    running = periods.cumsum(axis=1)[:, :-1]
    return Trials(running, running == lives.lengths[:, None])


def try_ages(lives: WholeLives, scale: Timescale) -> Trials:
    """Renews at one age."""
    running = np.minimum(lives.lengths[:, None], np.ceil(_AGES * scale.life))
    return Trials(running, running == lives.lengths[:, None])


def try_alerts(lives: WholeLives, grades: Curves) -> Trials:
    """Renews at one grade of risk."""
    return try_thresholds(lives, lives.grades, np.arange(len(grades.pace) + 1))


class Economics:
    """The policy that renews when the timing costs say so, tried on held-out lives."""

    def __init__(self, lives: WholeLives, grades: Curves, scale: Timescale) -> None:
        self.source, self.thresholds = lives.source, _LEVELS / scale.life
        index = timing.hazard_index(scale.times, grades.failure_cdf) / grades.pace
        self.trials = try_thresholds(lives, index[lives.grades], self.thresholds)

    def threshold(self, ratio: float) -> int:
        """Where a renewal costs `ratio` times a failure's premium, the threshold to renew at.

        It is the fixed point, at which a period of running is worth the policy's own cost. But
        timing costs ignore what later readings will tell, and forecasts err. So a threshold that
        is clearly cheaper on these lives prevails, and so does never renewing if that is as cheap.
        """
        rates, never = self.trials.rates(ratio), len(self.thresholds) - 1
        fixed = int(np.argmax(self.thresholds >= rates))
        as_good = np.flatnonzero(rates <= (1 + _AS_GOOD) * rates.min())
        cheapest = int(as_good[len(as_good) // 2])
        differences = self.trials.deviations(ratio, fixed) - self.trials.deviations(ratio, cheapest)
        error = np.linalg.norm(np.bincount(self.source, differences))
        if rates[fixed] - rates[cheapest] > max(
            _CLEAR_SAVING * rates[fixed], _CLEAR_DEVIATIONS * error
        ):
            fixed = cheapest
        return fixed if rates[fixed] < rates[never] else never

    def rates(self, renewal: np.ndarray, premium: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[M]`: each asset's cost per period, and the worth of a period of running."""
        premium, ratios, which = cost_ratios(renewal, premium)
        chosen = [self.threshold(ratio) for ratio in ratios]
        costs = [self.trials.rates(ratio)[own] for ratio, own in zip(ratios, chosen, strict=True)]
        return premium * np.array(costs)[which], premium * self.thresholds[chosen][which]


def cost_ratios(
    renewal: np.ndarray, premium: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The premiums, kept above zero; the distinct ratios of renewal to premium; each asset's."""
    premium = np.maximum(premium, 1e-4 * renewal + 1e-12)
    rounded = np.exp(np.round(np.log(np.maximum(renewal / premium, 1e-6)), 2))
    return premium, *np.unique(rounded, return_inverse=True)
