"""Dates, times of day and lengths of time, in the forms that people write them."""

import datetime
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.numerals import CellError
from maintlog.io.spreadsheets.zones import Zone, offsets_of

SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "s": 1}
"""The length of each unit of time."""

_EPOCH = datetime.datetime(1970, 1, 1)

_CLOCK = r"(?<hour>[01]?\d|2[0-4]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?"
_MERIDIEM = r"(?<meridiem>[AP]M\b)"
_ZONE_NAME = r"(?<zone>[A-Z][A-Z_/]*)"
_OFFSET = r"(?:(?<zone_sign>[+-])(?<zone_hours>\d\d?):?(?<zone_minutes>\d\d)?)"
_ZONE = rf"{_ZONE_NAME}?{_OFFSET}?(?:\[.*\]|\s+[A-Z]+)?"
_TIMESTAMP = rf"(?i)^(?<date>.+?)(?:[T\s,]+{_CLOCK}\s*{_MERIDIEM}?\s*{_ZONE})?$"
TIME_OF_DAY = rf"(?i)^{_CLOCK}\s*{_MERIDIEM}?\s*{_ZONE}$"
"""Matches a cell that has no date."""

_DAY_AND_MONTH = ("%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-", "%d.%m.", "%d %B ", "%d-%B-", "%B %d, ")
_LONG_YEAR_FIRST = r"^\d{4}"
_LONG_YEAR_LAST = r"\D\d{4}$"
_SHORT_YEAR_LAST = r"^(?:\d\d?|\D+)\D.*\D\d\d$"
_SHORT_YEAR_FIRST = {f"%y{mark}%m{mark}%d": r"^\d\d\D\d\d\D\d\d$" for mark in "-/"}
# Each format with the pattern that a date must match, as `%Y` alone would take 03 for a year.
_DATE_FORMATS = {
    **{f"%Y{mark}%m{mark}%d": _LONG_YEAR_FIRST for mark in "-/."},
    "%Y%m%d": r"^(?:19|20)\d{6}$",
    **{f"{start}%Y": _LONG_YEAR_LAST for start in _DAY_AND_MONTH},
    **{f"{start}%y": _SHORT_YEAR_LAST for start in _DAY_AND_MONTH},
    **_SHORT_YEAR_FIRST,
}
_DAY_IN_DIGITS = r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_STAMP_IN_DIGITS = rf"^((?:19|20){_DAY_IN_DIGITS})T?([01]\d|2[0-3])([0-5]\d)([0-5]\d)?(Z?)$"
_EPOCH_SECONDS = (6.3e8, 4.1e9)  # From 1990 to 2100.
_SERIAL_DAY_OF_1970 = 25_569
_EPOCH_TICKS = (1, 1e3, 1e6, 1e9)  # In a second.


class Times(NamedTuple):
    """A column of times.

    Attributes:
        values: Numbers, or seconds since 1970 in UTC.
        dated: Whether they are the latter.
        zone: The one that the cells state, unless that is UTC.
    """

    values: np.ndarray
    dated: bool
    zone: Zone | None = None


def parse(cells: pl.Series, zone: Zone | None = None) -> Times:
    """Reads dates that share one format. Those that state no zone are in `zone`, or else in UTC.

    Raises:
        CellError: If no format reads all cells, or two do and disagree.
    """
    distinct = cells.unique(maintain_order=True)
    spelt_out = distinct.str.replace(_STAMP_IN_DIGITS, "${1} ${2}:${3}:${4}${5}")
    parts = spelt_out.str.strip_suffix(":").str.extract_groups(_TIMESTAMP).struct.unnest()

    def refuse_any(faulty: np.ndarray, cause: str) -> None:
        if faulty.any():
            cell = distinct[int(faulty.argmax())]
            raise CellError(cells.index_of(cell) or 0, cause.format(repr(cell)))

    days = _read_days(parts["date"].fill_null(""), refuse_any)
    clock = days * SECONDS["d"] + parts.select(_seconds_after_midnight()).to_series().to_numpy()
    offsets = _read_offsets(parts, refuse_any)
    stated = Zone.of(clock - offsets, offsets)
    assumed = stated or zone
    without_zone = assumed.from_local(clock) if assumed else clock
    seconds = np.where(np.isnan(offsets), without_zone, clock - offsets)
    return Times(cells.replace_strict(distinct, seconds).to_numpy(), True, stated)


def from_digits(cells: pl.Series, numbers: np.ndarray, zone: Zone | None) -> Times | None:
    """Dates that are written as numbers: `20250314`, `20250314063000`, or ticks since 1970."""
    if cells.str.contains(rf"^(?:19|20){_DAY_IN_DIGITS}$|{_STAMP_IN_DIGITS}").all():
        return parse(cells, zone)
    earliest, latest = _EPOCH_SECONDS
    for ticks in _EPOCH_TICKS:
        if earliest <= np.median(numbers) / ticks <= latest and numbers.max() / ticks < 9 * latest:
            return Times(numbers / ticks, True)
    return None


def from_serial_days(numbers: np.ndarray, zone: Zone | None) -> Times | None:
    """Dates as a spreadsheet counts them, if these could be."""
    clock = ((numbers - _SERIAL_DAY_OF_1970) * SECONDS["d"]).round()
    earliest, latest = _EPOCH_SECONDS
    if not (earliest <= clock.min() and clock.max() <= latest):
        return None
    return Times(zone.from_local(clock) if zone else clock, True)


def are_short_digits(cells: pl.Series) -> bool:
    """Whether all could be dates of six digits, whose year may be at either end."""
    return cells.str.contains(rf"^{_DAY_IN_DIGITS}$").all()


def parse_time(given: str | float, dated: bool, zone: Zone | None = None) -> float:
    """One time, of the same kind as a table's: a date, by default in `zone`, or else a number."""
    try:
        time = _parse_date(str(given).strip().removesuffix(".0"), zone) if dated else float(given)
    except ValueError:
        time = np.nan
    if not np.isfinite(time):
        kind = "a date such as 2026-03-04" if dated else "a number"
        raise InputError(f"the time {given!r} must be {kind}, as the readings' times are")
    return time


def _parse_date(text: str, zone: Zone | None) -> float:
    cells = pl.Series([text])
    in_digits = from_digits(cells, np.array([float(text)]), zone) if text.isdecimal() else None
    return float((in_digits or parse(cells, zone)).values[0])


def parse_period(text: str) -> float:
    """The seconds in a length of time such as `1d`, `6h` or `15min`."""
    units = "|".join(SECONDS)
    match = re.fullmatch(rf"(?P<count>\d+\.?\d*)?\s*(?P<unit>{units})", text.strip().lower())
    seconds = float(match["count"] or 1) * SECONDS[match["unit"]] if match else 0
    if not seconds:
        raise InputError(f"the period {text!r} is not a length of time such as 1w, 1d, 6h or 15min")
    return seconds


def show(seconds: float, zone: Zone | None = None) -> str:
    """An ISO date and time in the zone. Without one, midnight is left out."""
    moment = _EPOCH + datetime.timedelta(seconds=round(seconds))
    if zone is None:
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    offset = datetime.timedelta(seconds=float(zone.offset(seconds)))
    return (moment + offset).replace(tzinfo=datetime.timezone(offset)).isoformat(" ")


def _read_days(texts: pl.Series, refuse_any: Callable[[np.ndarray, str], None]) -> np.ndarray:
    """Days since 1970, by the one reading that fits all."""
    distinct = texts.unique()
    place = texts.cast(pl.Enum(distinct)).to_physical().to_numpy()
    by_format = distinct.to_frame().select(map(_days_since_epoch, _DATE_FORMATS)).to_numpy()
    unread = np.isnan(by_format)
    best_format = unread.sum(axis=0).argmin()
    refuse_any(unread[place, best_format], "is neither a number nor a date like the others: {}")
    possible = ~unread.any(axis=0)
    # Most dates with a short year last could have it first, but would then span decades.
    spans = np.where(possible, np.ptp(by_format, axis=0), np.inf)
    possible &= ~np.isin(list(_DATE_FORMATS), list(_SHORT_YEAR_FIRST)) | (spans == spans.min())
    disagree = np.ptp(by_format[:, possible], axis=1) > 0
    refuse_any(
        disagree[place], "is ambiguous: {} may be day, month or year first; write YYYY-MM-DD"
    )
    return by_format[place, possible.argmax()]


def _read_offsets(parts: pl.DataFrame, refuse_any: Callable[[np.ndarray, str], None]) -> np.ndarray:
    """Seconds ahead of UTC; NaN where none is stated, or all cells name one unknown zone."""
    sign = pl.when(pl.col("zone_sign") == "-").then(-1).when(pl.col("zone_sign") == "+").then(1)
    in_figures = sign * (3600 * _number("zone_hours") + 60 * _number("zone_minutes"))
    names = parts["zone"].str.to_uppercase()
    distinct = set(names.drop_nulls())
    by_name = names.replace_strict(offsets_of(distinct), default=None, return_dtype=pl.Float64)
    offsets = parts.select(pl.coalesce(in_figures, by_name)).to_series().to_numpy()
    if len(distinct) > 1:
        unknown = names.is_not_null().to_numpy() & np.isnan(offsets)
        refuse_any(unknown, "is in a zone that is unclear: {}; write its offset, as in +01:00")
    refuse_any(np.abs(offsets) >= SECONDS["d"], "is a day or more from UTC: {}")
    return offsets


def _days_since_epoch(date_format: str) -> pl.Expr:
    """Reads the `date` of `_TIMESTAMP` in one format; null where it does not fit."""
    text = pl.col("date")
    fits = text.str.contains(_DATE_FORMATS[date_format])
    date = pl.when(fits).then(text.str.to_date(date_format, strict=False))
    return date.cast(pl.Float64).alias(date_format)


def _seconds_after_midnight() -> pl.Expr:
    """Reads the clock of `_TIMESTAMP`."""
    meridiem = pl.col("meridiem").str.to_uppercase()
    hour_by_meridiem = _number("hour") % 12 + 12 * (meridiem == "PM")
    hour = pl.when(meridiem.is_null()).then(_number("hour")).otherwise(hour_by_meridiem)
    return 3600 * hour + 60 * _number("minute") + _number("second")


def _number(group: str) -> pl.Expr:
    """One of `_TIMESTAMP`'s figures. What is left out is 0."""
    return pl.col(group).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
