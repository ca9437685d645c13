"""How the report writes numbers and dates."""

import datetime
import re

_ISO = re.compile(r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?(?:[+-]\d\d:\d\d)?)?")


def figure(value: float | None) -> str:
    """With about three digits."""
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:.3g}"


def when(time: str | float) -> str:
    """Such as `Mon 1 Jun`, with any time of day; or a number."""
    if not isinstance(time, str):
        return figure(time)
    moment = datetime.datetime.fromisoformat(time)
    day = f"{moment:%a} {moment.day} {moment:%b}"
    return f"{day} {moment:%H:%M}" if moment.time() != datetime.time() else day


def long_date(time: str) -> str:
    """Such as `Monday 1 June 2026`."""
    moment = datetime.datetime.fromisoformat(time)
    return f"{moment:%A} {moment.day} {moment:%B %Y}"


def time_of_day(time: str) -> str:
    """Such as `08:35`."""
    return f"{datetime.datetime.fromisoformat(time):%H:%M}"


def with_day_names(text: str) -> str:
    """With its ISO dates as `when` writes them."""

    def named(match: re.Match[str]) -> str:
        try:
            return when(match[0])
        except ValueError:  # It is part of an id.
            return match[0]

    return _ISO.sub(named, text)


def sentence(text: str) -> str:
    """A reason that stands alone."""
    return with_day_names(f"{text[:1].upper()}{text[1:]}.")
