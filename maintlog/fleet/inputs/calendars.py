"""When engineers are at work: their days of the week, and their leave."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import listing
from maintlog.fleet.inputs.clock import Clock
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.io.spreadsheets.tables import Source, Table, read_table
from maintlog.io.spreadsheets.zones import local

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAYS_HEADINGS = ("days", "working days", "work days", "weekdays")
"""Of the crews' column that `read_working_days` reads."""

_LEAVE_COLUMNS = {
    "id": ("id", "engineer", "technician", "crew", "name"),
    "from": ("from", "start", "first day", "start date", "date"),
    "to": ("to", "end", "until", "last day", "end date"),
}
_MOST_LEAVE = 100_000
_EVERYONE = "all"
_NAMED_RANGES = {"all": "mon-sun", "daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_THROUGH = r"\s*(?:-|\N{EN DASH}|\bto\b)\s*"
_SHORTEST_DAY_NAME = 2


class Leave(NamedTuple):
    """A time for which one engineer is away, on the readings' clock.

    Attributes:
        engineer: Their position in the crews.
        start: When it begins.
        end: When they are back.
    """

    engineer: int
    start: float
    end: float


def open_leave(source: Source) -> Table:
    """The table, which may have no rows."""
    return read_table(source, _LEAVE_COLUMNS, ("id", "from"), _MOST_LEAVE, may_be_empty=True)


def read_leave(source: Source | None, ids: Sequence[int | str], clock: Clock) -> list[Leave]:
    """Rows of `id` or `all`, `from` and `to`. Both days are included, and `to` may be left out."""
    if source is None or not len(table := open_leave(source)):
        return []
    start = read_times(table, "from", clock, blank=False)
    last = read_times(table, "to", clock)
    end = end_of(np.where(np.isnan(last), start, last), clock)
    names = list(map(str, ids))
    leave = []
    for row, name in enumerate(table.text("id")):
        if end[row] <= start[row]:
            raise table.refuse(row, "the leave ends before it starts; give its from and its to")
        if name not in names and name.casefold() != _EVERYONE:
            raise table.refuse(row, f"{unknown_engineer(names, name)}, or write {_EVERYONE}")
        away = [names.index(name)] if name in names else range(len(names))
        leave += [Leave(engineer, float(start[row]), float(end[row])) for engineer in away]
    return leave


def read_working_days(crews: Table) -> np.ndarray:
    """`bool[K, 7]` from Monday, from cells such as `Mon-Fri` or `Mon, Wed`. Empty is every day."""
    works = np.ones((len(crews), len(WEEKDAYS)), bool)
    for row, text in enumerate(crews.text("days") if "days" in crews.columns else ()):
        if not text:
            continue
        if not (days := _weekdays(text)):
            cause = f"{crews.heading('days')} is {text!r}, not days such as Mon-Fri or Mon, Wed"
            raise crews.refuse(row, cause)
        works[row] = np.isin(range(len(WEEKDAYS)), days)
    return works


def read_times(table: Table, role: str, clock: Clock, blank: bool = True) -> np.ndarray:
    """A column on the readings' clock, with NaN where it is absent or may be `blank`."""
    if role not in table.columns:
        return np.full(len(table), np.nan)
    times, dated, _ = table.times(role, blank=blank, zone=clock.zone, dated=clock.dated)
    if dated != clock.dated:
        kind = "a date" if clock.dated else "a number"
        cause = f"{role} must be {kind}, as the readings' times are"
        raise table.refuse(np.argmax(~np.isnan(times)), cause)
    return times


def end_of(times: np.ndarray, clock: Clock) -> np.ndarray:
    """When each is over: a bare date lasts for its day, and a number for a period."""
    if not clock.dated:
        return times + clock.period * clock.unit
    is_bare_date = local(times, clock.zone) % SECONDS["d"] == 0
    return times + SECONDS["d"] * is_bare_date


def unknown_engineer(names: Sequence[str], name: str) -> str:
    """The message for a name that is not among the crews."""
    return f"there is no engineer {name!r}; name one of {listing(names)}"


def _weekdays(text: str) -> list[int]:
    """Numbered from Monday; empty if any of the text is not understood."""
    days = []
    for part in re.split(r"[\s,;|/+&]+", re.sub(_THROUGH, "-", text.casefold()).strip(" ,;")):
        ends = [_weekday(name) for name in _NAMED_RANGES.get(part, part).split("-")]
        if len(ends) > 2 or -1 in ends:
            return []
        length = (ends[-1] - ends[0]) % len(WEEKDAYS) + 1
        days += [(ends[0] + step) % len(WEEKDAYS) for step in range(length)]
    return days


def _weekday(name: str) -> int:
    """Its number, or -1."""
    name = name.removesuffix(".")
    matches = (day for day, full_name in enumerate(WEEKDAYS) if full_name.startswith(name))
    return next(matches, -1) if len(name) >= _SHORTEST_DAY_NAME else -1
