"""When now is, and how periods from now are written."""

from typing import NamedTuple

import numpy as np

from maintlog.io import dates
from maintlog.rul import Lives

STALE = 3
"""A reading is stale after this many usual gaps."""

_WORDS = {604_800.0: "weeks", 86_400.0: "days", 3600.0: "hours", 60.0: "minutes", 1.0: "seconds"}


def usual_gap(lives: Lives) -> float:
    """Between one reading and the next, in the time unit."""
    gaps = np.diff(lives.age)[np.diff(lives.life) == 0]
    return float(np.median(gaps)) if len(gaps) else 1.0


class Clock(NamedTuple):
    """The readings' times.

    Attributes:
        now: None where times are each asset's own age, and its last reading is the present.
        unit: The length of the model's time unit, in seconds where times are `dated`.
        period: That of a period, in time units.
        words: The time unit's name, in the plural.
    """

    now: float | None
    dated: bool
    unit: float
    period: float
    words: str = "time units"

    @staticmethod
    def of(lives: Lives, as_of: str | float | None, period: float) -> "Clock":
        """Numbers are on one clock with `as_of`, or if most assets' readings end together."""
        dated = bool(lives.schema.time_unit)
        unit = dates.parse_period(lives.schema.time_unit) if dated else 1.0
        words = _WORDS.get(unit, "periods") if dated else "time units"
        words = "cycles" if "cycle" in lives.schema.time.casefold() else words
        if as_of is not None:
            return Clock(dates.parse_time(as_of, dated), dated, unit, period, words)
        ends = lives.time[lives.last[lives.current]]
        together = np.mean(ends >= ends.max() - STALE * usual_gap(lives) * unit)
        shared = dated or together > 0.5 or (together == 0.5 and not lives.schema.time_is_age)
        latest = float(np.nanmax([ends.max(), *lives.renewed]))
        return Clock(latest if shared else None, dated, unit, period, words)

    def show(self, time: float) -> str | float:
        return dates.show(time) if self.dated else round(float(time), 9)

    def after(self, periods: float) -> str | float:
        """A date or a time; without a `now`, the time from now."""
        return self.show((self.now or 0) + periods * self.period * self.unit)

    def periods_until(self, time: np.ndarray) -> np.ndarray:
        periods = (time - (self.now or 0)) / self.unit / self.period
        return np.ceil(np.clip(periods, 0, 10**6).round(6)).astype(np.int32)


def rough(time: float) -> str:
    """A predicted length of time, without false precision."""
    return f"{time:,.0f}" if time >= 3 else f"{time:.2g}"
