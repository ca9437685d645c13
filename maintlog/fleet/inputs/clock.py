"""When now is, and how periods from now are written."""

import re
from typing import NamedTuple

import numpy as np

from maintlog.io.spreadsheets import dates
from maintlog.rul import Lives

STALE = 3
"""A reading is stale after this many usual gaps."""

_WORDS = {604_800.0: "weeks", 86_400.0: "days", 3600.0: "hours", 60.0: "minutes", 1.0: "seconds"}
_CALENDAR = re.compile("day|date|week|month|period|stamp")  # In the heading of numbers.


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
        """Now is `as_of`, or else the latest reading.

        Numbers are each asset's own age, unless something says that they are on one clock (a log,
        their heading, or their late start) and most assets' readings end together.
        """
        schema = lives.schema
        dated, unit = bool(schema.time_unit), schema.step
        words = _WORDS.get(unit, "periods") if dated else "time units"
        words = "cycles" if "cycle" in schema.time.casefold() else words
        if as_of is not None:
            return Clock(dates.parse_time(as_of, dated), dated, unit, period, words)
        last_readings = lives.time[lives.last[lives.current]]
        latest = float(last_readings.max())
        together = np.mean(last_readings >= latest - STALE * lives.gap * unit)
        calendar = lives.last_events or _CALENDAR.search(schema.time.casefold())
        shared = together > 0.5 if schema.time_is_age and calendar else False
        shared |= dated or (together >= 0.5 and not schema.time_is_age)
        return Clock(
            latest if shared and schema.entry is None else None, dated, unit, period, words
        )

    def since(self, times: np.ndarray) -> np.ndarray:
        """The time units from each of `times` until now, and no less than 0."""
        if self.now is None:
            return np.zeros(len(times))
        return np.maximum(self.now - times, 0) / self.unit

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
