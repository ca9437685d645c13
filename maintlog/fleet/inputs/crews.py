"""Engineers without shifts: where they are, and when they are at work."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.dispatch import Network
from maintlog.dispatch.heuristics.scheduler import MOST_ENGINEERS
from maintlog.dispatch.problem.status import unknown_asset
from maintlog.fleet.inputs.calendars import (
    DAYS_HEADINGS,
    WEEKDAYS,
    Leave,
    read_leave,
    read_times,
    read_working_days,
)
from maintlog.fleet.inputs.clock import Clock
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.io.spreadsheets.tables import Source, Table, read_table
from maintlog.io.spreadsheets.zones import local

_COLUMNS = {
    "id": ("id", "engineer", "crew", "name"),
    "at": ("at", "asset", "location"),
    "free_from": ("free from", "available from"),
    "days": DAYS_HEADINGS,
}
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday.


class Crew(NamedTuple):
    """`K` engineers.

    Attributes:
        ids: Their names, or their numbers from 1.
        location: `int32[K]`, the index of the asset where each stands.
        busy: `int32[K]`, the periods until each is free.
        weekdays: `bool[K, 7]` from Monday, the days on which each works.
        leave: The times for which they are away.
        is_placed: Whether a table says where they are.
    """

    ids: list[int] | list[str]
    location: np.ndarray
    busy: np.ndarray
    weekdays: np.ndarray
    leave: Sequence[Leave]
    is_placed: bool

    def attendance(self, times: np.ndarray, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        """`bool[K, ...]` twice: whether `times` are on working days, and whether in leave."""
        days = local(times, clock.zone) // SECONDS["d"] + _FIRST_WEEKDAY
        on_leave = np.zeros((len(self.ids), *times.shape), bool)
        for engineer, start, end in self.leave:
            on_leave[engineer] |= (start <= times) & (times < end)
        return self.weekdays[:, (days % len(WEEKDAYS)).astype(int)], on_leave

    def at_work(self, clock: Clock, periods: int) -> np.ndarray:
        """`bool[K, periods]`. A period of several days is lost if leave takes most of its work."""
        length = clock.period * clock.unit
        days = max(math.floor(length / SECONDS["d"]), 1) if clock.dated else 1
        starts = (clock.now or 0) + length * np.arange(periods)
        usual, on_leave = self.attendance(starts[:, None] + SECONDS["d"] * np.arange(days), clock)
        return usual.any(axis=2) & (2 * (usual & on_leave).sum(axis=2) <= usual.sum(axis=2))


def open_crews(source: Source) -> Table:
    """The table, as yet without its sites."""
    return read_table(source, _COLUMNS, ("id", "at"), MOST_ENGINEERS)


def load_crew(
    source: Source | None, engineers: int, sites: Network, clock: Clock, leave: Source | None = None
) -> Crew:
    """From a table; or without one, that many engineers who are free at the most central site."""
    if source is None:
        check_range("engineers", engineers, 1, MOST_ENGINEERS)
        most_central = sites.travel_times.sum(axis=1).argmin()
        numbers = list(range(1, engineers + 1))
        return Crew(
            ids=numbers,
            location=np.full(engineers, most_central, np.int32),
            busy=np.zeros(engineers, np.int32),
            weekdays=np.ones((engineers, len(WEEKDAYS)), bool),
            leave=read_leave(leave, numbers, clock),
            is_placed=False,
        )
    table = open_crews(source)
    places, names, weekdays = table.text("at"), table.ids("id"), read_working_days(table)
    for row, name in enumerate(places):
        if name not in sites.positions:
            raise table.refuse(row, f"at: {unknown_asset(sites, name)}")
    if not (clock.dated or weekdays.all()):
        raise InputError(f"{table.path}: {table.heading('days')} needs readings that have dates")
    return Crew(
        ids=names,
        location=np.array([sites.positions[name] for name in places], np.int32),
        busy=_periods_until_free(table, clock),
        weekdays=weekdays,
        leave=read_leave(leave, names, clock),
        is_placed=True,
    )


def _periods_until_free(table: Table, clock: Clock) -> np.ndarray:
    """`int32[K]`. An engineer without a `free_from` is free now."""
    busy = np.zeros(len(table), np.int32)
    times = read_times(table, "free_from", clock)
    given = ~np.isnan(times)
    busy[given] = clock.periods_until(times[given])
    return busy
