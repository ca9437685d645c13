"""Who is at work on each day, and from when to when."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from maintlog.fleet.inputs.calendars import Leave
from maintlog.fleet.inputs.territory import HOURS_A_DAY, Territory
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.io.spreadsheets.zones import Zone, local

_EPOCH = datetime.datetime(1970, 1, 1)


class Calendar(NamedTuple):
    """Counts days and hours from one midnight, on the crews' own clocks.

    Attributes:
        today: That day, as a number of days since 1970.
        zone: The readings'.
    """

    today: int
    zone: Zone | None = None

    @staticmethod
    def on(now: float, zone: Zone | None) -> "Calendar":
        """That whose day 0 holds this time on the readings' clock."""
        return Calendar(int(local(np.array(now), zone) // SECONDS["d"]), zone)

    def hours(self, time: Any) -> Any:
        """From that midnight until times on the readings' clock."""
        return local(np.asarray(time, float), self.zone) / SECONDS["h"] - self.today * HOURS_A_DAY

    def moment(self, day: int, hours: float = 0) -> datetime.datetime:
        """To the minute."""
        return _EPOCH + datetime.timedelta(days=self.today + int(day), minutes=round(60 * hours))

    def show(self, day: int, hours: float) -> str:
        """As in `2026-03-02T08:30`."""
        return self.moment(day, hours).isoformat(timespec="minutes")

    def date(self, day: int) -> str:
        """As in `2026-03-02`."""
        return self.moment(day).date().isoformat()

    def hours_until(self, shown: str | float | None) -> float:
        """From that midnight until a time that `show` has written; NaN for any other."""
        try:
            moment = datetime.datetime.fromisoformat(str(shown)).replace(tzinfo=None)
        except ValueError:
            return np.nan
        return (moment - self.moment(0)) / datetime.timedelta(hours=1)


class Roster(NamedTuple):
    """Each field is `[H, K]`, for days and engineers. Hours count from each day's midnight.

    Attributes:
        is_usual: Whether it is one of their days of the week.
        start: Of what their leave spares of the shift.
        end: Of the same. It is no later than `start` if they do not work.
    """

    is_usual: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @staticmethod
    def of(territory: Territory, leave: Sequence[Leave], calendar: Calendar, days: int) -> "Roster":
        """Leave for part of a shift spares the time before it or after it, whichever is longer."""
        crews = territory.crews
        weekdays = (calendar.moment(0).weekday() + np.arange(days)) % territory.works.shape[1]
        is_usual = territory.works.T[weekdays]
        start = np.tile(crews.shift_start, (days, 1))
        end = np.where(is_usual, crews.shift_end, start)
        midnights = HOURS_A_DAY * np.arange(days)
        for engineer, *times in leave:
            if engineer >= len(crews):
                continue
            goes, returns = calendar.hours(times)[:, None] - midnights
            first, last = start[:, engineer], end[:, engineer]
            overlaps = (goes < last) & (returns > first)
            keeps_start = goes - first >= last - returns
            start[:, engineer] = np.where(overlaps & ~keeps_start, returns, first)
            end[:, engineer] = np.where(overlaps & keeps_start, goes, last)
        return Roster(is_usual, start, end)

    @property
    def is_working(self) -> np.ndarray:
        """Whether any of the shift is left."""
        return self.end > self.start
