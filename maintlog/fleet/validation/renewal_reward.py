"""What renewal policies cost in the long run, where a crew is always at hand.

By the renewal-reward theorem, a policy's cost per period is the mean cost of a life over its mean
length. Costs here are in units of a failure's premium: what it costs above a renewal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from maintlog.dispatch.timing import renewal as timing
from maintlog.fleet.forecasts.bins import ForecastTable
from maintlog.fleet.forecasts.timescale import CostRates, Timescale
from maintlog.fleet.validation.completion import WholeLives
from maintlog.fleet.validation.results import NORMAL_95

# The thresholds that are tried. The last of each stands for never.
_HAZARD_THRESHOLDS = np.append(np.geomspace(0.01, 100, 97), 1e6)  # Failures in a mean life.
_AGE_THRESHOLDS = np.append(np.linspace(0.05, 2.5, 99), np.inf)  # Mean lives.
_NEVER = -1

# Another threshold replaces the fixed point if it saves this share, and so many standard errors.
_CLEAR_SAVING = 0.12
_CLEAR_STANDARD_ERRORS = 2.0
_PLATEAU = 0.02  # Of the thresholds within this share of the least cost, the middle one is safest.
_PATIENT_THRESHOLD = 2.0  # Above 1, an asset with a usual life ahead is never due.
_LEAST_PREMIUM = 1e-4  # Of a renewal's cost. Where a failure costs no more, none then pays.
_LEAST_RATIO = 1e-6  # Keeps the logarithm of a free renewal finite.
_TINY_TIME = 1e-9  # Stands for no running time, under a policy that renews at once.


class ThresholdTrials(NamedTuple):
    """`G` thresholds, the last of which is never reached, tried on `L` lives.

    Attributes:
        running: `[L, G]`, the periods until the life is renewed or fails.
        fails: `bool[L, G]`, whether it fails first.
    """

    running: np.ndarray
    fails: np.ndarray

    @staticmethod
    def by_age(lives: WholeLives, scale: Timescale) -> "ThresholdTrials":
        """Age replacement."""
        lengths = lives.lengths[:, None]
        running = np.minimum(lengths, np.ceil(_AGE_THRESHOLDS * scale.mean_life))
        return ThresholdTrials(running, running == lengths)

    @staticmethod
    def by_signal(
        lives: WholeLives, signal: np.ndarray, thresholds: np.ndarray
    ) -> "ThresholdTrials":
        """Renews in the first period whose `[P]` signal reaches one of `[G]` rising thresholds."""
        levels = len(thresholds) + 1
        reached = np.searchsorted(thresholds, signal, side="right")
        # Each life has levels of its own, so one running maximum serves them all.
        highest_so_far = np.maximum.accumulate(lives.life * levels + reached)
        periods_at_level = np.bincount(highest_so_far, minlength=len(lives.lengths) * levels)
        running = periods_at_level.reshape(-1, levels).cumsum(axis=1)[:, :-1]
        return ThresholdTrials(running, running == lives.lengths[:, None])

    def cost_rates(self, ratio: float) -> np.ndarray:
        """`[G]` costs per period, where a renewal costs `ratio` and a failure 1 more."""
        mean_length = np.maximum(self.running.mean(axis=0), _TINY_TIME)
        return (ratio + self.fails.mean(axis=0)) / mean_length

    def cheapest(self, ratio: float) -> int:
        """The threshold with the least cost per period."""
        return int(self.cost_rates(ratio).argmin())

    def influence(self, ratio: float, threshold: int) -> np.ndarray:
        """`[L]`: what each life adds to the error of that threshold's rate, by the delta method."""
        running, rate = self.running[:, threshold], self.cost_rates(ratio)[threshold]
        cost = ratio + self.fails[:, threshold]
        return (cost - rate * running) / max(running.sum(), _TINY_TIME)


class CostRatios(NamedTuple):
    """The repair costs of `M` assets, in `R` groups that share a best threshold.

    Attributes:
        premium: `[M]`, in money, and above zero.
        ratios: `[R]`, of a renewal's cost to the premium, rounded to 1%.
        group: `[M]`, each asset's place among them.
    """

    premium: np.ndarray
    ratios: np.ndarray
    group: np.ndarray

    @staticmethod
    def of(renewal: np.ndarray, premium: np.ndarray) -> "CostRatios":
        """From `[M]` costs in money."""
        premium = np.maximum(premium, _LEAST_PREMIUM * renewal + 1e-12)
        log_ratio = np.log(np.maximum(renewal / premium, _LEAST_RATIO))
        ratios, group = np.unique(np.exp(np.round(log_ratio, 2)), return_inverse=True)
        return CostRatios(premium, ratios, group)


class TimingPolicy:
    """The policy that renews when the timing costs say so, tried on held-out lives.

    It is a control limit on `timing.hazard_index`, at the worth of a period over the premium.

    Where failures give short warning, timing costs see a renewal just past every quiet forecast,
    which the next reading puts off again. A `patient` policy avoids that: as far as it costs no
    more, it raises the limit to where a quiet asset is not due at all.
    """

    def __init__(
        self, lives: WholeLives, bins: ForecastTable, scale: Timescale, patient: bool = False
    ) -> None:
        self.lives, self.bins, self.scale, self._patient = lives, bins, scale, patient
        self._thresholds = _HAZARD_THRESHOLDS / scale.mean_life
        hazard_index = timing.hazard_index(scale.times, bins.failure_cdf) / bins.pace
        self._trials = ThresholdTrials.by_signal(lives, hazard_index[lives.bins], self._thresholds)

    def cost_rates(self, renewal: np.ndarray, premium: np.ndarray) -> CostRates:
        """The prices of time for assets with `[M]` costs of a renewal, and premiums."""
        premium, ratios, group = CostRatios.of(renewal, premium)
        chosen = [self._choose_threshold(ratio) for ratio in ratios]
        rates = [
            self._trials.cost_rates(ratio)[threshold]
            for ratio, threshold in zip(ratios, chosen, strict=True)
        ]
        return CostRates(
            cost_rate=premium * np.array(rates)[group],
            worth=premium * self._thresholds[chosen][group],
        )

    def compare_with_rules(
        self, renewal: np.ndarray, premium: np.ndarray
    ) -> dict[str, tuple[float, float]]:
        """By policy: the cost per period of all `[M]` assets, and its 95% half-width.

        A rule has, for each asset, the threshold that is best on these very lives.
        """
        costs, lives = CostRatios.of(renewal, premium), self.lives
        by_age = ThresholdTrials.by_age(lives, self.scale)
        by_bin = ThresholdTrials.by_signal(lives, lives.bins, np.arange(len(self.bins.pace) + 1))
        return {
            "planner": self._fleet_cost(self._trials, self._choose_threshold, costs),
            "reactive": self._fleet_cost(by_age, lambda ratio: _NEVER, costs),
            "age-based": self._fleet_cost(by_age, by_age.cheapest, costs),
            "on-alert": self._fleet_cost(by_bin, by_bin.cheapest, costs),
        }

    def _choose_threshold(self, ratio: float) -> int:
        """The fixed point, at which a period of running is worth the policy's own cost.

        But timing costs ignore what later readings will tell, and forecasts err. So a threshold
        that is clearly cheaper on these lives prevails, and so does never, if that is as cheap.
        """
        trials = self._trials
        rates = trials.cost_rates(ratio)
        fixed_point = int(np.argmax(self._thresholds >= rates))
        plateau = np.flatnonzero(rates <= (1 + _PLATEAU) * rates.min())
        cheapest = int(plateau[len(plateau) // 2])

        saving = rates[fixed_point] - rates[cheapest]
        influence = trials.influence(ratio, fixed_point) - trials.influence(ratio, cheapest)
        needed = max(
            _CLEAR_SAVING * rates[fixed_point],
            _CLEAR_STANDARD_ERRORS * self._standard_error(influence),
        )
        chosen = cheapest if saving > needed else fixed_point
        if self._patient:
            high_enough = np.searchsorted(_HAZARD_THRESHOLDS, _PATIENT_THRESHOLD)
            chosen = max(chosen, int(min(plateau[-1], high_enough)))
        return chosen if rates[chosen] < rates[_NEVER] else _NEVER

    def _fleet_cost(
        self, trials: ThresholdTrials, choose: Callable[[float], int], costs: CostRatios
    ) -> tuple[float, float]:
        """The cost and its half-width, with a threshold chosen for each ratio."""
        cost, influence = 0.0, np.zeros(len(self.lives.lengths))
        group_premiums = np.bincount(costs.group, costs.premium)
        for ratio, premium in zip(costs.ratios, group_premiums, strict=True):
            threshold = choose(ratio)
            cost += premium * trials.cost_rates(ratio)[threshold]
            influence += premium * trials.influence(ratio, threshold)
        return float(cost), NORMAL_95 * self._standard_error(influence)

    def _standard_error(self, influence: np.ndarray) -> float:
        """Cluster-robust: whole lives that end as one recorded life are one observation."""
        return float(np.linalg.norm(np.bincount(self.lives.source, influence)))
