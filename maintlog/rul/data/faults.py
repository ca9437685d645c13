"""Finds faulty readings: codes for a missing value, dead probes, stuck values and lone spikes.

A reading is judged by earlier ones alone, so a forecast never depends on a later row.
"""

import dataclasses
import math

import numpy as np

from maintlog.core.errors import listing
from maintlog.rul.data.lives import Lives

_NINES = (999, 999.9, 9999, 99_999, 999_999)
_CODES = (*_NINES, *(-code for code in _NINES), -99, -99.9, 32_767, -32_768, 65_535)
"""What loggers write when they have no value."""
_DEAD = (0, -1)
"""What a dead probe reads. These count as codes where they are rare, and not plain levels."""
_RARE_SHARE, _LEAST_LEVELS = 0.1, 5

_CODE_MARGIN, _SPIKE_MARGIN, _WILD_MARGIN = 0.1, 1.0, 5.0  # In widths of the sensor's range.
_LEAP_STEPS = 5  # A leap is this many times a step that nine in ten stay below.
_NEVER_READ = 0.003  # If fewer readings than this come to a code gently, no true one does.
_STUCK_CHANCE, _LEAST_REPEATS = 1e-8, 5  # A run of equal readings that is less likely is stuck.
_ROBUST_QUANTILES = (0.02, 0.98)
_LIVES_FOR_EACH_OUTLIER = 40  # The most extreme of so many lives does not widen the range.
# Odd readings are signs, and no faults, if they crowd into the last rows before failures.
_LAST_ROWS, _CROWDING, _LEAST_SIGNS = 5, 4, 5


@dataclasses.dataclass(frozen=True)
class Limits:
    """What one input's sound readings looked like in training.

    Attributes:
        low: With `high`, their range.
        leap: A change from one reading to the next that is too large to be usual.
        continuous: Whether most readings differ from the one before, unlike a counter's.
        new: What the sensor usually reads on a new unit.
        codes: The values that may stand for no reading.
        code_leap: The change by which a code within the range gives itself away.
        repeats: A reading that has come again so often is stuck; 0 if any run is natural.
    """

    low: float
    high: float
    leap: float
    continuous: bool
    new: float
    codes: tuple[float, ...]
    code_leap: float = 0.0
    repeats: int = 0

    def loosened(self) -> "Limits":
        """For readings that have not yet shown how far they can go."""
        width = self.high - self.low
        return dataclasses.replace(self, low=self.low - width, high=self.high + width)

    def excess(self, values: np.ndarray) -> np.ndarray:
        """How far each value is above the range (positive) or below it, in its widths."""
        width = (self.high - self.low) or abs(self.high) or 1
        return (values - np.clip(values, self.low, self.high)) / width


def find_limits(lives: Lives) -> tuple[Limits, ...]:
    """For each input, from readings that may themselves hold faults."""
    remaining = lives.remaining
    failing = lives.failed[lives.life] & (remaining > 0) & (remaining <= _LAST_ROWS * lives.gap)
    return tuple(_limits(lives, np.ascontiguousarray(one), failing) for one in lives.values.T)


def find_faults(lives: Lives, limits: tuple[Limits, ...]) -> np.ndarray:
    """`bool[N, inputs]`: the readings to leave out.

    A leap out of a sensor's range counts at once if another sensor leaps with it, and else from
    the next reading that confirms it.
    """
    certain, spikes, wild = np.zeros((3, *lives.values.shape), bool)
    for column, own in enumerate(limits):
        values = np.ascontiguousarray(lives.values[:, column])
        certain[:, column], spikes[:, column] = _suspects(lives, values, own)
        wild[:, column] = np.abs(own.excess(values)) > _WILD_MARGIN
    alone = np.sum(spikes & ~wild, axis=1, keepdims=True) < 2
    return certain | (spikes & (wild | alone))


def without_faults(lives: Lives, faults: np.ndarray) -> Lives:
    return lives.replace(values=np.where(faults, np.nan, lives.values)) if faults.any() else lives


def describe_faults(lives: Lives, faults: np.ndarray, rows: slice = slice(None)) -> str:
    """Names the faults in `rows` by column, with the latest of each. Empty if there are none."""
    parts, first = [], rows.start or 0
    for column in np.flatnonzero(faults[rows].any(axis=0)):
        found = first + np.flatnonzero(faults[rows, column])
        unit = lives.units[np.searchsorted(lives.starts, found[-1], side="right") - 1]
        latest = f"{lives.values[found[-1], column]:g}"
        latest += f" of {unit}" * (rows.start is None)
        latest += f" at {lives.schema.show(lives.time[found[-1]])}"
        others = f" and {len(found) - 1:,} more" * (len(found) > 1)
        parts.append(f"{lives.schema.inputs[column].column} ({latest}{others})")
    return f"faulty readings left out: {listing(parts)}" if parts else ""


def _suspects(lives: Lives, values: np.ndarray, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """`bool[N]`: the codes and stuck values, and the spikes that nothing has confirmed."""
    excess, is_code = limits.excess(values), np.isin(values, limits.codes)
    outside = ~is_code & (np.abs(excess) > _SPIKE_MARGIN) & limits.continuous
    frozen = np.zeros(len(values), bool)
    if limits.repeats:
        moved = np.diff(values, prepend=np.nan) != 0
        moved[lives.starts[:-1]] = True
        frozen = np.arange(len(values)) - lives.latest(moved) >= limits.repeats
    if not (is_code | outside).any():
        return frozen, outside
    earlier = np.roll(lives.latest(~np.isnan(values) & ~is_code), 1)
    earlier[lives.starts[:-1]] = -1
    before = np.where(earlier >= 0, values[earlier], np.nan)
    change = np.abs(values - before)

    coded = is_code & ((np.abs(excess) > _CODE_MARGIN) | (change >= limits.code_leap))
    stuck = frozen | (outside & (change == 0))
    confirmed = (change <= limits.leap) | (limits.excess(before) * np.sign(excess) > _SPIKE_MARGIN)
    return coded | stuck, outside & ~stuck & ~confirmed


def _limits(lives: Lives, values: np.ndarray, failing: np.ndarray) -> Limits:
    given = ~np.isnan(values)
    has_levels = len(np.unique(values[given])) >= _LEAST_LEVELS
    codes = [*_CODES]
    for code in _DEAD if has_levels else ():
        reads = values == code
        if reads.sum() < _RARE_SHARE * given.sum() and not _are_signs(reads, failing):
            codes.append(code)
    plain = given & ~np.isin(values, codes)
    if not plain.any():
        return Limits(0, 0, 0, False, 0, ())

    steps = np.abs(np.diff(values[plain]))[np.diff(lives.life[plain]) == 0]
    moves = steps[steps > 0]
    leap = (
        _LEAP_STEPS * max(np.quantile(steps, 0.9), np.median(moves))
        if len(moves)
        else np.ptp(values[plain])
    )
    continuous = 2 * len(moves) > len(steps)
    # Among distinct values, a code of the user's own weighs nothing however often it is written.
    by_row = np.quantile(values[plain], _ROBUST_QUANTILES)
    by_value = np.quantile(np.unique(values[plain]), _ROBUST_QUANTILES)
    low, high = max(by_row[0], by_value[0]), min(by_row[1], by_value[1])
    first = values[lives.starts[:-1]][given[lives.starts[:-1]]]
    new = float(np.median(first)) if len(first) else 0.0
    robust = Limits(min(low, high), max(low, high), float(leap), continuous, new, tuple(codes))
    robust = dataclasses.replace(robust, code_leap=robust.leap / 2)
    gentle = np.isin(values, codes) & ~_suspects(lives, values, robust)[0]
    if continuous and gentle.sum() < _NEVER_READ * given.sum():
        robust = dataclasses.replace(robust, code_leap=0.0)
    if continuous:
        repeats = np.log(_STUCK_CHANCE) / np.log(max(1 - len(moves) / len(steps), _STUCK_CHANCE))
        robust = dataclasses.replace(robust, repeats=max(math.ceil(repeats), _LEAST_REPEATS))

    certain, spikes = _suspects(lives, values, robust)
    sound = plain & ~certain & (~spikes | (failing & _are_signs(spikes, failing)))
    kept = np.where(sound if sound.any() else plain, values, np.nan)
    lows, highs = (
        np.sort(extremes[~np.isnan(extremes)])
        for extremes in (pick.reduceat(kept, lives.starts[:-1]) for pick in (np.fmin, np.fmax))
    )
    outliers = min(len(lows) // _LIVES_FOR_EACH_OUTLIER, 2) * continuous
    return dataclasses.replace(robust, low=float(lows[outliers]), high=float(highs[-1 - outliers]))


def _are_signs(odd: np.ndarray, failing: np.ndarray) -> bool:
    by_chance = odd.sum() * failing.mean()
    return bool(np.sum(odd & failing) >= max(_CROWDING * by_chance, _LEAST_SIGNS))
