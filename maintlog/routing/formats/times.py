"""The one unit of time in a problem, and columns of times in it."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets import numerals, units
from maintlog.io.spreadsheets.tables import Table

LENGTHS = ("service", "duration", "break", "max_duration")
"""The roles of columns that hold lengths of time."""
MOMENTS = (
    *("earliest", "latest", "close", "window"),
    *("shift_start", "shift_end", "shift", "break_earliest", "break_latest"),
)
"""The roles of columns that may hold times of day."""

_TIME_OF_DAY = re.compile(
    r"(?:(?P<date>\d+[-/.]\d+[-/.]\d+)[ T]+)?(?P<hour>\d+)(?=:|\s*[ap]\.?m)"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?)?\s*(?:(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE,
)
_RANGE = re.compile(r"(\d[^-]*?)\s*(?:-|\N{EN DASH}|\bto\b)\s*(\d[^-]*)")
_WITH_UNIT = re.compile(r"[\d.]+\s*[a-zA-Z]+")
_UNIT_NAMES = ("s", "min", "h", "d")
_MOST_TYPICAL_HOURS = 4  # Within a day, a typical job of more than this is in minutes.


class Times(NamedTuple):
    """How a problem's times are read.

    Attributes:
        unit: That of all its times, and so of bare numbers. It is empty if nothing states one.
        clock: Whether they count from midnight, and are shown as times of day.
    """

    unit: str = ""
    clock: bool = False

    def column(self, table: Table, role: str, labels: Sequence[str], blank: float) -> np.ndarray:
        """Lengths of time or times of day, with `blank` for an empty cell or an absent column."""
        if role not in table.columns:
            return np.full(len(table), blank, float)
        clocks = [_TIME_OF_DAY.fullmatch(text) for text in table.text(role)]
        if len(days := {clock["date"] for clock in clocks if clock} - {None}) > 1:
            raise InputError(
                f"{table.path}: {table.heading(role)} has {len(days)} dates; plan one day at a time"
            )
        values = np.array([self._from_midnight(clock) if clock else np.nan for clock in clocks])
        is_amount = np.isnan(values)
        names = list(itertools.compress(labels, is_amount))
        values[is_amount] = amounts(table.where(is_amount), role, self.unit, names, blank)
        return values

    def ranges(self, table: Table, role: str) -> tuple[np.ndarray, np.ndarray]:
        """The two ends of cells such as `08:00-12:00`, with NaN for all others."""
        ends = np.full((len(table), 2), np.nan)
        for row, text in enumerate(table.text(role) if role in table.columns else ()):
            if match := _RANGE.fullmatch(text):
                try:
                    ends[row] = [self._moment(end, table.unit(role)) for end in match.groups()]
                except InputError:
                    cause = f"{table.heading(role)} is {text!r}, not a range such as 08:00-12:00"
                    raise table.refuse(row, cause) from None
        return ends[:, 0], ends[:, 1]

    def _moment(self, text: str, heading_unit: str) -> float:
        if clock := _TIME_OF_DAY.fullmatch(text):
            return self._from_midnight(clock)
        value, unit = units.quantity(text)
        return units.Quantity(value, unit or heading_unit).to(self.unit)

    def _from_midnight(self, clock: re.Match[str]) -> float:
        hour = int(clock["hour"])
        if clock["half"]:
            hour = hour % 12 + 12 * (clock["half"].lower() == "p")
        minutes = 60 * hour + int(clock["minute"] or 0) + float(clock["second"] or 0) / 60
        return minutes * units.factor("min", self.unit)


def settle_times(tables: Sequence[Table], flag_unit: str, known: Times) -> Times:
    """The unit is the service's; else minutes beside `H:MM`; else any heading's, or the flags'."""
    columns = [
        (table, role) for table in tables for role in (*LENGTHS, *MOMENTS) if role in table.columns
    ]
    cells = {role: table.text(role) for table, role in columns}
    clock = any(_TIME_OF_DAY.search(text) for role in MOMENTS for text in cells.get(role, ()))
    clock = clock or any(map(_RANGE.fullmatch, filter(_TIME_OF_DAY.match, cells.get("break", ()))))
    if known.unit:
        return Times(known.unit, known.clock or clock)
    stated = {role: time_unit(table.unit(role)) for table, role in columns}
    cells_state = any(_states_unit(text) for texts in cells.values() for text in texts)
    if stated.get("service"):
        unit = stated["service"]
    elif cells_state:
        unit = "h" if flag_unit == "h" and _could_be_hours(cells.get("service", ())) else "min"
    else:
        unit = next(filter(None, stated.values()), flag_unit)
    for table, role in columns:
        if unit and not stated[role] and any(map(_is_bare, cells[role])):
            table.note(f"{table.heading(role)} has no unit, and is taken to be in {unit}")
    return Times(unit, clock)


def time_unit(unit: str) -> str:
    """The unit of time within a unit such as `km/h`, or an empty string."""
    term = (units.terms(unit) or {}).get("time")
    if term is None:
        return ""
    return next((name for name in _UNIT_NAMES if units.factor(name, "s") == term.size), "d")


def amounts(table: Table, role: str, to: str, labels: Sequence[str], blank: float) -> np.ndarray:
    """A column in the unit `to`, or as it stands where that is unknown."""
    values = np.full(len(table), blank, float)
    if role not in table.columns:
        return values
    is_given = np.array([not _is_blank(text, blank) for text in table.text(role)])
    names = list(itertools.compress(labels, is_given))
    if is_given.any() and to:
        values[is_given] = table.where(is_given).amounts(role, to, names)
    elif is_given.any():
        values[is_given] = table.where(is_given).numbers(role, labels=names)[:, 0]
    return values


def money(
    table: Table, role: str, labels: Sequence[str], blank: float, per: str = ""
) -> np.ndarray:
    """A column in single units of its heading's currency, perhaps for each length `per`."""
    stated = units.terms(table.unit(role)) if role in table.columns else None
    currency = stated["money"].currency if stated and "money" in stated else ""
    return amounts(table, role, currency + f"/{per}" * bool(stated and per), labels, blank)


def _is_blank(text: str, blank: float) -> bool:
    """A word such as `n/a` may stand for no limit or no value, but never for 0."""
    if math.isfinite(blank):
        return not text
    return text.casefold() in (*numerals.MISSING, *["inf"] * math.isinf(blank))


def _states_unit(text: str) -> bool:
    return bool(_TIME_OF_DAY.search(text) or _WITH_UNIT.fullmatch(text))


def _is_bare(text: str) -> bool:
    """Whether a cell is a number whose meaning depends on the unit."""
    return bool(re.fullmatch(r"[\d.,]*[1-9][\d.,]*", text))


def _could_be_hours(service: Sequence[str]) -> bool:
    """Whether bare times of service are in the hours of the speed, as they are without a clock."""
    whole_parts = [int(re.split(r"[.,]", text)[0] or 0) for text in service if _is_bare(text)]
    return bool(whole_parts) and bool(np.median(whole_parts) <= _MOST_TYPICAL_HOURS)
