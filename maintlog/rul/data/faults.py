"""Finds faulty readings: codes for a missing value, dead probes, stuck values and lone spikes.

A reading is judged by earlier ones alone, so a forecast never depends on a later row.
"""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from maintlog.core.errors import listing
from maintlog.rul.data import large
from maintlog.rul.data.lives import NO_ROW, Lives

_NINES = (999, 999.9, 9999, 99_999, 999_999)
_CODES = (*_NINES, *(-code for code in _NINES), -99, -99.9, 32_767, -32_768, 65_535)
"""What loggers write when they have no value."""
_DEAD = (0, -1)
"""What a dead probe reads. These count as codes where they are rare, and not plain levels."""
_RARE_SHARE, _LEAST_LEVELS = 0.1, 5  # Of the readings; and the values that the sensor must take.

_CODE_MARGIN, _SPIKE_MARGIN, _WILD_MARGIN = 0.1, 1.0, 5.0  # In widths of the sensor's range.
_LEAP_STEPS, _STEP_QUANTILE = 5, 0.9  # A leap is so many times a step that most stay below.
_NEVER_READ = 0.003  # If fewer readings than this come to a code gently, no true one does.
_STUCK_CHANCE, _LEAST_REPEATS = 1e-8, 5  # A run of equal readings that is less likely is stuck.
_ROBUST_QUANTILES = (0.02, 0.98)
# The most extreme of so many lives does not widen the range.
_LIVES_FOR_EACH_OUTLIER, _MOST_OUTLIERS = 40, 2
# Odd readings are precursors, and no faults, if they crowd into the last rows before failures.
_LAST_ROWS, _CROWDING, _LEAST_PRECURSORS = 5, 4, 5


@dataclasses.dataclass(frozen=True)
class Limits:
    """What one input's sound readings looked like in training. Runs store these names.

    Attributes:
        low: The bottom of their range.
        high: Its top.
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
    sample = large.sample(lives)
    sample = sample.replace(values=sample.values.astype(lives.values.dtype, copy=False))
    failing, failing_in_sample = _are_failing(lives), _are_failing(sample)

    def of_column(column: int) -> Limits:
        values = np.ascontiguousarray(lives.values[:, column])
        robust = _robust_limits(sample, sample.values[:, column].copy(), failing_in_sample)
        if robust := robust or _robust_limits(lives, values, failing):
            return _with_sound_range(lives, values, robust, failing)
        return Limits(low=0, high=0, leap=0, continuous=False, new=0, codes=())

    with ThreadPoolExecutor(large.THREADS) as pool:
        return tuple(pool.map(of_column, range(lives.values.shape[1])))


def find_faults(lives: Lives, limits: tuple[Limits, ...]) -> np.ndarray:
    """`bool[N, inputs]`: the readings to leave out.

    A leap out of a sensor's range counts at once if another sensor leaps with it, and else from
    the next reading that confirms it.
    """
    faults = np.empty(lives.values.shape, bool)

    def mark(rows: slice, batch: Lives) -> None:
        faults[rows] = _find_faults(batch.replace(values=lives.values[rows]), limits)

    large.each_batch(lives, mark)
    return faults


def _find_faults(lives: Lives, limits: tuple[Limits, ...]) -> np.ndarray:
    certain, spikes, wild = np.zeros((3, *lives.values.shape[::-1]), bool).swapaxes(1, 2)
    for column, own in enumerate(limits):
        values = np.ascontiguousarray(lives.values[:, column])
        certain[:, column], spikes[:, column] = _suspects(lives, values, own)
        if spikes[:, column].any():
            wild[:, column] = np.abs(own.excess(values)) > _WILD_MARGIN
    alone = np.sum(spikes & ~wild, axis=1, keepdims=True) < 2
    return certain | (spikes & (wild | alone))


def blanked(lives: Lives, faults: np.ndarray) -> Lives:
    """With NaN for the readings that `faults` marks."""
    return lives.replace(values=np.where(faults, np.nan, lives.values)) if faults.any() else lives


def without_faults(lives: Lives, limits: tuple[Limits, ...]) -> Lives:
    """With NaN for the readings that are faulty by these limits."""
    return blanked(lives, find_faults(lives, limits))


def describe_faults(lives: Lives, faults: np.ndarray, of_one_life: slice | None = None) -> str:
    """Names the faults by column, with the latest of each. Empty if there are none.

    Args:
        lives: With their readings as they were read.
        faults: From `find_faults`.
        of_one_life: The rows to look at, whose unit then goes unnamed. By default all.
    """
    rows = of_one_life or slice(0, None)
    parts = []
    for column in np.flatnonzero(faults[rows].any(axis=0)):
        *earlier, latest = rows.start + np.flatnonzero(faults[rows, column])
        example = f"{lives.values[latest, column]:g}"
        if of_one_life is None:
            life = np.searchsorted(lives.starts, latest, side="right") - 1
            example += f" of {lives.units[life]}"
        example += f" at {lives.schema.show(lives.time[latest])}"
        if earlier:
            example += f" and {len(earlier):,} more"
        parts.append(f"{lives.schema.inputs[column].column} ({example})")
    return f"faulty readings left out: {listing(parts)}" if parts else ""


def _suspects(lives: Lives, values: np.ndarray, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """`bool[N]`: the codes and stuck values, and the spikes that nothing has confirmed."""
    excess = limits.excess(values)
    is_code = _is_among(values, limits.codes)
    outside = ~is_code & (np.abs(excess) > _SPIKE_MARGIN) & limits.continuous
    frozen = _frozen(lives, values, limits.repeats)
    if not (is_code | outside).any():
        return frozen, outside

    previous = _previous(lives, values, ~np.isnan(values) & ~is_code)
    change = np.abs(values - previous)
    coded = is_code & ((np.abs(excess) > _CODE_MARGIN) | (change >= limits.code_leap))
    stuck = frozen | (outside & (change == 0))
    was_outside_too = limits.excess(previous) * np.sign(excess) > _SPIKE_MARGIN
    confirmed = (change <= limits.leap) | was_outside_too
    return coded | stuck, outside & ~stuck & ~confirmed


def _is_among(values: np.ndarray, codes: tuple[float, ...]) -> np.ndarray:
    """In the precision of the values, as 999.9 is another number in each."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return np.isin(values, [code for code in np.array(codes, values.dtype) if low <= code <= high])


def _frozen(lives: Lives, values: np.ndarray, repeats: int) -> np.ndarray:
    """`bool[N]`: the readings that have come again at least `repeats` times, unless that is 0."""
    if not repeats:
        return np.zeros(len(values), bool)
    moved = np.diff(values, prepend=np.nan) != 0
    moved[lives.first] = True
    return np.arange(len(values)) - lives.latest(moved) >= repeats


def _previous(lives: Lives, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """`[N]`: the life's last `counted` value before each row, or NaN."""
    earlier = np.roll(lives.latest(counted), 1)
    earlier[lives.first] = NO_ROW
    return np.where(earlier != NO_ROW, values[earlier], np.nan)


def _are_failing(lives: Lives) -> np.ndarray:
    """`bool[N]`: the last few rows before a failure."""
    remaining = lives.remaining
    return lives.failed[lives.life] & (remaining > 0) & (remaining <= _LAST_ROWS * lives.gap)


def _with_sound_range(
    lives: Lives, values: np.ndarray, robust: Limits, failing: np.ndarray
) -> Limits:
    """Robust limits find the faults, and the readings that are left then give the range."""
    uncoded = ~np.isnan(values) & ~_is_among(values, robust.codes)
    certain, spikes = _suspects(lives, values, robust)
    if _are_precursors(spikes, failing):
        spikes = spikes & ~failing
    sound = uncoded & ~certain & ~spikes
    kept = np.where(sound if sound.any() else uncoded, values, np.nan)
    lows = np.fmin.reduceat(kept, lives.first)
    highs = np.fmax.reduceat(kept, lives.first)
    has_values = ~np.isnan(lows)
    lows, highs = np.sort(lows[has_values]), np.sort(highs[has_values])
    outliers = min(len(lows) // _LIVES_FOR_EACH_OUTLIER, _MOST_OUTLIERS) if robust.continuous else 0
    return dataclasses.replace(robust, low=float(lows[outliers]), high=float(highs[-1 - outliers]))


def _codes(values: np.ndarray, failing: np.ndarray) -> tuple[float, ...]:
    """The values that may stand for no reading of this sensor."""
    given = values[~np.isnan(values)]
    codes = list(_CODES)
    if len(np.unique(given)) >= _LEAST_LEVELS:
        for code in _DEAD:
            reads_so = values == code
            if reads_so.sum() < _RARE_SHARE * len(given) and not _are_precursors(reads_so, failing):
                codes.append(code)
    return tuple(codes)


def _robust_limits(lives: Lives, values: np.ndarray, failing: np.ndarray) -> Limits | None:
    """With a range from quantiles, which a few faults do not move. None without any reading."""
    codes = _codes(values, failing)
    uncoded = ~np.isnan(values) & ~_is_among(values, codes)
    if not uncoded.any():
        return None
    readings = values[uncoded]
    steps = np.abs(np.diff(readings))[np.diff(lives.life[uncoded]) == 0]
    moves = steps[steps > 0]
    continuous = 2 * len(moves) > len(steps)
    leap = float(np.ptp(readings))
    if len(moves):
        leap = float(_LEAP_STEPS * max(np.quantile(steps, _STEP_QUANTILE), np.median(moves)))

    # Among distinct values, a code of the user's own weighs nothing however often it is written.
    by_row = np.quantile(readings, _ROBUST_QUANTILES)
    by_value = np.quantile(np.unique(readings), _ROBUST_QUANTILES)
    low, high = sorted([max(by_row[0], by_value[0]), min(by_row[1], by_value[1])])
    first_values = values[lives.first]
    first_values = first_values[~np.isnan(first_values)]
    new = float(np.median(first_values)) if len(first_values) else 0.0
    limits = Limits(low, high, leap, continuous, new, codes, code_leap=leap / 2)
    if not continuous:
        return limits

    certain, _ = _suspects(lives, values, limits)
    reached_gently = _is_among(values, codes) & ~certain
    never_read = reached_gently.sum() < _NEVER_READ * np.sum(~np.isnan(values))
    repeat_chance = max(1 - len(moves) / len(steps), _STUCK_CHANCE)
    repeats = math.ceil(np.log(_STUCK_CHANCE) / np.log(repeat_chance))
    return dataclasses.replace(
        limits,
        code_leap=0.0 if never_read else limits.code_leap,
        repeats=max(repeats, _LEAST_REPEATS),
    )


def _are_precursors(odd: np.ndarray, failing: np.ndarray) -> bool:
    by_chance = odd.sum() * failing.mean()
    return bool(np.sum(odd & failing) >= max(_CROWDING * by_chance, _LEAST_PRECURSORS))
