"""Finds whether failures are logged on regular rounds, such as a fortnightly inspection."""

import dataclasses

import numpy as np

from maintlog.rul.data.lives import Lives

_SHORTEST, _LONGEST = 4, 400  # In usual gaps between readings.
_LEAST_SHARE = 0.5  # Of the failures, that must fall on a round,
_LEAST_DEVIATIONS = 6  # which must be so far above chance.
# A third of a round fits as well as the round does, so the longest that nearly fits best wins.
_NEARLY = 0.9


@dataclasses.dataclass(frozen=True)
class Rounds:
    """They come at the ages `(phase + k * length) * gap`. Runs store these names."""

    length: int
    phase: int
    gap: float

    def until_next(self, age: np.ndarray) -> np.ndarray:
        """The gaps from each age to the next round, from 1 to `length`."""
        return self.length - (np.round(age / self.gap) - self.phase) % self.length


def find_rounds(lives: Lives) -> Rounds | None:
    """From the ages at failure; None unless most of them clearly share a rhythm."""
    gap = lives.gap
    ages = np.round(lives.end[lives.failed & lives.age_known] / gap).astype(int)
    fits: dict[Rounds, int] = {}
    for length in range(_SHORTEST, min(ages.max(initial=0), _LONGEST) + 1):
        by_phase, by_chance = np.bincount(ages % length), len(ages) / length
        needed = max(_LEAST_SHARE * len(ages), by_chance + _LEAST_DEVIATIONS * by_chance**0.5)
        phase = int(by_phase.argmax())
        recurs = len(np.unique(ages[ages % length == phase])) > 2
        if by_phase[phase] >= needed and recurs:
            fits[Rounds(length, phase, float(gap))] = by_phase[phase]
    best = max(fits.values(), default=0)
    return next((one for one in reversed(fits) if fits[one] >= _NEARLY * best), None)
