"""Dates, times of day and lengths of time, in the forms that people write them."""

import datetime
import re

import numpy as np
import polars as pl

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.numerals import CellError

SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "s": 1}

_PARTS = (
    r"(?i)^(?<date>.+?)(?:[T\s,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d(?:\.\d+)?))?\s*(?<half>[AP]M)?"
    r"\s*(?:Z|UTC|(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_LAYOUTS = ("%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-", "%d.%m.", "%d %B ", "%d-%B-", "%B %d, ")
# Each format with the shape that it needs, as `%Y` alone would take 03 for a year.
_FORMATS = {
    **{f"%Y{mark}%m{mark}%d": r"^\d{4}" for mark in "-/."},
    **{f"{layout}%Y": r"\D\d{4}$" for layout in _LAYOUTS},
    **{f"{layout}%y": r"^(?:\d\d?|\D+)\D.*\D\d\d$" for layout in _LAYOUTS},
}


def parse(cells: pl.Series) -> np.ndarray:
    """Seconds since 1970, in UTC where a cell gives its zone. All cells share one date format."""
    distinct = cells.unique(maintain_order=True)
    parts = distinct.str.extract_groups(_PARTS).struct.unnest()
    date = pl.col("date")
    days = parts.select(
        pl.when(date.str.contains(shape))
        .then(date.str.to_date(layout, strict=False))
        .cast(pl.Float64)
        .alias(layout)
        for layout, shape in _FORMATS.items()
    ).to_numpy()

    def refuse(faults: np.ndarray, cause: str) -> CellError:
        cell = distinct[int(faults.argmax())]
        return CellError(cells.index_of(cell) or 0, cause.format(repr(cell)))

    unread = np.isnan(days)
    if (faults := unread[:, unread.sum(axis=0).argmin()]).any():
        raise refuse(faults, "is neither a number nor a date like the others: {}")
    days = days[:, ~unread.any(axis=0)]
    if (doubtful := np.ptp(days, axis=1) > 0).any():
        raise refuse(doubtful, "is ambiguous: {} may be day or month first; write YYYY-MM-DD")

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_uppercase()
    hour = (
        pl.when(half.is_null())
        .then(part("hour"))
        .otherwise(part("hour") % 12 + 12 * (half == "PM"))
    )
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone = sign * (60 * part("hours") + part("minutes"))
    clock = parts.select(60 * (60 * hour + part("minute") - zone) + part("second")).to_series()
    return cells.replace_strict(distinct, clock + days[:, 0] * SECONDS["d"]).to_numpy()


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
    match = re.fullmatch(rf"(\d+\.?\d*)?\s*({'|'.join(SECONDS)})", text.strip().lower())
    if not match or not (seconds := float(match[1] or 1) * SECONDS[match[2]]):
        raise InputError(f"the period {text!r} is not a length of time such as 1w, 1d, 6h or 15min")
    return seconds


def show(seconds: float) -> str:
    """An ISO date, with the time of day unless it is midnight."""
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(seconds))
    return moment.isoformat(" ").removesuffix(" 00:00:00")
