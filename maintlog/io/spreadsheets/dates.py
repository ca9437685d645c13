"""Dates, times of day and lengths of time, in the forms that people write them."""

import datetime
import re

import numpy as np
import polars as pl

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.numerals import CellError

SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "s": 1}
"""The length of each unit of time."""

_EPOCH = datetime.datetime(1970, 1, 1)

_CLOCK = r"(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
_MERIDIEM = r"(?<meridiem>[AP]M)"
_ZONE = r"(?:Z|UTC|(?<zone_sign>[+-])(?<zone_hours>\d\d):?(?<zone_minutes>\d\d)?)"
_TIMESTAMP = rf"(?i)^(?<date>.+?)(?:[T\s,]+{_CLOCK}\s*{_MERIDIEM}?\s*{_ZONE}?)?$"

_DAY_AND_MONTH = ("%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-", "%d.%m.", "%d %B ", "%d-%B-", "%B %d, ")
_LONG_YEAR_FIRST = r"^\d{4}"
_LONG_YEAR_LAST = r"\D\d{4}$"
_SHORT_YEAR_LAST = r"^(?:\d\d?|\D+)\D.*\D\d\d$"
# Each format with the pattern that a date must match, as `%Y` alone would take 03 for a year.
_DATE_FORMATS = {
    **{f"%Y{mark}%m{mark}%d": _LONG_YEAR_FIRST for mark in "-/."},
    **{f"{start}%Y": _LONG_YEAR_LAST for start in _DAY_AND_MONTH},
    **{f"{start}%y": _SHORT_YEAR_LAST for start in _DAY_AND_MONTH},
}


def parse(cells: pl.Series) -> np.ndarray:
    """Seconds since 1970, in UTC where a cell gives its zone. All cells share one date format.

    Raises:
        CellError: If no format reads all cells, or two do and disagree.
    """
    distinct = cells.unique(maintain_order=True)
    parts = distinct.str.extract_groups(_TIMESTAMP).struct.unnest()

    def refuse_any(faulty: np.ndarray, cause: str) -> None:
        if faulty.any():
            cell = distinct[int(faulty.argmax())]
            raise CellError(cells.index_of(cell) or 0, cause.format(repr(cell)))

    days_by_format = parts.select(map(_days_since_epoch, _DATE_FORMATS)).to_numpy()
    unread = np.isnan(days_by_format)
    best_format = unread.sum(axis=0).argmin()
    refuse_any(unread[:, best_format], "is neither a number nor a date like the others: {}")
    possible_days = days_by_format[:, ~unread.any(axis=0)]
    formats_disagree = np.ptp(possible_days, axis=1) > 0
    refuse_any(formats_disagree, "is ambiguous: {} may be day or month first; write YYYY-MM-DD")

    time_of_day = parts.select(_seconds_after_midnight()).to_series()
    seconds = time_of_day + possible_days[:, 0] * SECONDS["d"]
    return cells.replace_strict(distinct, seconds).to_numpy()


def parse_time(given: str | float, dated: bool) -> float:
    """One time, of the same kind as a table's: a date, or else a number."""
    try:
        time = float(parse(pl.Series([str(given).strip()]))[0] if dated else given)
    except ValueError:
        time = np.nan
    if not np.isfinite(time):
        kind = "a date such as 2026-03-04" if dated else "a number"
        raise InputError(f"the time {given!r} must be {kind}, as the readings' times are")
    return time


def parse_period(text: str) -> float:
    """The seconds in a length of time such as `1d`, `6h` or `15min`."""
    units = "|".join(SECONDS)
    match = re.fullmatch(rf"(?P<count>\d+\.?\d*)?\s*(?P<unit>{units})", text.strip().lower())
    seconds = float(match["count"] or 1) * SECONDS[match["unit"]] if match else 0
    if not seconds:
        raise InputError(f"the period {text!r} is not a length of time such as 1w, 1d, 6h or 15min")
    return seconds


def show(seconds: float) -> str:
    """An ISO date, with the time of day unless it is midnight."""
    moment = _EPOCH + datetime.timedelta(seconds=round(seconds))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _days_since_epoch(date_format: str) -> pl.Expr:
    """Reads the `date` of `_TIMESTAMP` in one format; null where it does not fit."""
    text = pl.col("date")
    fits = text.str.contains(_DATE_FORMATS[date_format])
    date = pl.when(fits).then(text.str.to_date(date_format, strict=False))
    return date.cast(pl.Float64).alias(date_format)


def _seconds_after_midnight() -> pl.Expr:
    """Reads the clock and the zone of `_TIMESTAMP`, in UTC. What is left out is 0."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    meridiem = pl.col("meridiem").str.to_uppercase()
    hour_by_meridiem = number("hour") % 12 + 12 * (meridiem == "PM")
    hour = pl.when(meridiem.is_null()).then(number("hour")).otherwise(hour_by_meridiem)
    zone_sign = pl.when(pl.col("zone_sign") == "-").then(-1).otherwise(1)
    zone_minutes = zone_sign * (60 * number("zone_hours") + number("zone_minutes"))
    minutes = 60 * hour + number("minute") - zone_minutes
    return 60 * minutes + number("second")
