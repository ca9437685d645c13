"""When now is, and how periods from now are written."""

import re
from typing import NamedTuple

import numpy as np

from maintlog.io.spreadsheets import dates
from maintlog.io.spreadsheets.zones import Zone
from maintlog.rul import Lives

STALE_GAPS = 3
"""A reading is stale after this many usual gaps."""

_UNIT_NAMES = {  # By their length in seconds.
    604_800.0: "weeks",
    86_400.0: "days",
    3600.0: "hours",
    60.0: "minutes",
    1.0: "seconds",
}
_CALENDAR_HEADING = re.compile("day|date|week|month|period|stamp")
_MOST_PERIODS_AHEAD = 10**6  # As good as never, and safe in 32 bits.


class Clock(NamedTuple):
    """The readings' times.

    Attributes:
        now: None where times are each asset's own age, and its last reading is the present.
        dated: Whether times are dates, which are held as seconds.
        unit: The length of the model's time unit, on this clock.
        period: That of a period, in time units.
        unit_name: The time unit's name, in the plural.
        zone: That of the readings, in which dates are read and shown.
    """

    now: float | None
    dated: bool
    unit: float
    period: float
    unit_name: str
    zone: Zone | None = None

    @staticmethod
    def of(lives: Lives, as_of: str | float | None, period: float) -> "Clock":
        """Now is `as_of`, or else the latest reading, if the readings share a clock."""
        dated, zone = bool(lives.schema.time_unit), lives.schema.zone
        now = _shared_present(lives) if as_of is None else dates.parse_time(as_of, dated, zone)
        return Clock(now, dated, lives.schema.step, period, _unit_name(lives), zone)

    def since(self, times: np.ndarray) -> np.ndarray:
        """The time units from each of `times` until now, and no less than 0."""
        if self.now is None:
            return np.zeros(len(times))
        return np.maximum(self.now - times, 0) / self.unit

    def show(self, time: float) -> str | float:
        """A date, or a number."""
        return dates.show(time, self.zone) if self.dated else round(float(time), 9)

    def after(self, periods: float) -> str | float:
        """Shows the time so many periods on; without a `now`, the time from now."""
        return self.show((self.now or 0) + periods * self.period * self.unit)

    def periods_until(self, times: np.ndarray) -> np.ndarray:
        """The whole periods from now to each of `times`, rounded up."""
        periods = (times - (self.now or 0)) / self.unit / self.period
        periods = np.clip(periods, 0, _MOST_PERIODS_AHEAD).round(6)
        return np.ceil(periods).astype(np.int32)

    def duration(self, time: float) -> str:
        """So many time units, roughly and in words."""
        number = rough(time)
        return f"{number} {self.unit_name.removesuffix('s') if number == '1' else self.unit_name}"


def rough(time: float) -> str:
    """A predicted length of time, without false precision."""
    return f"{time:,.0f}" if time >= 3 else f"{time:.2g}"


def _shared_present(lives: Lives) -> float | None:
    """The time of the latest reading; or None if times are each asset's own age.

    Numbers are ages, unless something says that they are on one clock (a log, their heading, or
    their late start) and most assets' readings end together.
    """
    schema = lives.schema
    if schema.entry is not None:  # A table of lifetimes.
        return None
    last_readings = lives.time[lives.last[lives.current]]
    latest = float(last_readings.max())
    share_current = np.mean(last_readings >= latest - STALE_GAPS * lives.gap * schema.step)
    if schema.time_unit:
        is_shared = True
    elif schema.time_is_age:
        is_calendar = bool(lives.last_events or _CALENDAR_HEADING.search(schema.time.casefold()))
        is_shared = is_calendar and bool(share_current > 0.5)
    else:
        is_shared = bool(share_current >= 0.5)
    return latest if is_shared else None


def _unit_name(lives: Lives) -> str:
    schema = lives.schema
    if "cycle" in schema.time.casefold():
        return "cycles"
    return _UNIT_NAMES.get(schema.step, "periods") if schema.time_unit else "time units"
