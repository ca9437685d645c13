"""Finds whether failures are logged on regular rounds, such as a fortnightly inspection."""

import dataclasses

import numpy as np

from maintlog.rul.data.lives import Lives

_SHORTEST, _LONGEST = 4, 400  # In usual gaps between readings.
_LEAST_SHARE = 0.5  # Of the failures, that must fall on a round,
_LEAST_DEVIATIONS = 6  # which must be so far above chance.


@dataclasses.dataclass(frozen=True)
class Rounds:
    """They come at the times `(phase + k * length) * gap`. Runs store these names.

    Those count from the start of a life, or if `since_visit` from the last work on any component.
    """

    length: int
    phase: int
    gap: float
    since_visit: bool = False

    def until_next(self, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[R]`: the gaps from each of `rows` to the next round, from 1 to `length`."""
        elapsed = lives.age[rows]
        if self.since_visit:
            elapsed = np.minimum(elapsed, _since_visit(lives, lives.life[rows], lives.time[rows]))
        return self.length - (np.round(elapsed / self.gap) - self.phase) % self.length


def find_rounds(lives: Lives) -> Rounds | None:
    """The likeliest rhythm; None unless most failures clearly keep to one."""
    gap = float(lives.gap)
    failed = np.flatnonzero(lives.failed & lives.age_known)
    if not len(failed):
        return None
    last, ages = lives.last[failed], lives.end[failed]
    # As it was known at the reading before the failure.
    before = np.maximum(last - (lives.age[last] == ages), lives.first[failed])
    since_visit = _since_visit(lives, failed, lives.time[before]) + ages - lives.age[before]

    gains: dict[Rounds, float] = {}
    for by_visit, elapsed in ((False, ages), (True, np.minimum(ages, since_visit))):
        steps = np.round(elapsed / gap).astype(int)
        # A longer rhythm than the usual time to a failure would fit by never coming round.
        for length in range(_SHORTEST, min(int(np.median(steps)), _LONGEST) + 1):
            phase = int(np.bincount(steps % length).argmax())
            if gain := _gain(steps, steps % length == phase, length):
                gains[Rounds(length, phase, gap, by_visit)] = gain
    return max(gains, key=gains.__getitem__, default=None)


def _gain(steps: np.ndarray, on_round: np.ndarray, length: int) -> float:
    """The log-likelihood ratio of these rounds against none; 0 if they are not clear."""
    hits, by_chance = int(on_round.sum()), len(steps) / length
    needed = max(_LEAST_SHARE * len(steps), by_chance + _LEAST_DEVIATIONS * by_chance**0.5)
    if hits < needed or len(np.unique(steps[on_round])) < 2:
        return 0.0
    misses = len(steps) - hits
    of_misses = misses * np.log(max(misses, 1) / (len(steps) - by_chance))
    return float(hits * np.log(hits / by_chance) + of_misses)


def _since_visit(lives: Lives, life: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The time units since the last work on each one's asset, up to `time`; or infinity."""
    elapsed = np.full(len(time), np.inf)
    order = np.argsort(life, kind="stable")
    distinct, starts = np.unique(life[order], return_index=True)
    for index, own in zip(distinct, np.split(order, starts[1:]), strict=False):
        visits = np.append(-np.inf, lives.visits.get(lives.units[index], ()))
        elapsed[own] = time[own] - visits[np.searchsorted(visits, time[own], "right") - 1]
    return elapsed / lives.schema.step
