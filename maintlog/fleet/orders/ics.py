"""An iCalendar file for each engineer, which a phone or a mail program can import or follow."""

import collections
import datetime
import functools
import hashlib
import re
import uuid
import zoneinfo
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.orders.progress import time_of
from maintlog.fleet.orders.reasons import engineer_name
from maintlog.fleet.orders.results import DOWN, PLANNED, URGENT, WAIT, Order
from maintlog.io.files import PathLike, protect_unrelated, write_text
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.io.spreadsheets.zones import Zone

if TYPE_CHECKING:
    import icalendar

_SIGNATURE = "X-MAINTLOG-FILE"  # With a digest of the file's name, so that a copy is not ours.
_DIGITS = 8
_HEAD_BYTES = 4096  # The signature is within so many.
_LONGEST_STEM = 40
_WEEKS_IN_A_YEAR = 52
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
_UID_NAMESPACE = uuid.UUID("6f1d2c0e-5b7a-4c39-9a41-0d8e3f7b52c6")
# An event's revision is the minutes since then, so that a later plan's always prevails.
_FIRST_REVISION = datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC)
_PRIORITIES = {DOWN: 1, URGENT: 3, PLANNED: 5}  # In iCalendar 1 to 4 are high, and 5 is normal.


def calendar_files(folder: PathLike, engineers: Sequence[int | str]) -> list[Path]:
    """Each engineer's, by a name that is safe and distinct on any file system."""
    names = list(map(engineer_name, engineers))
    stems = [re.sub(r"\W+", "-", name)[:_LONGEST_STEM].strip("-") for name in names]
    uses = collections.Counter(stem.casefold() for stem in stems)
    files = []
    for name, stem in zip(names, stems, strict=True):
        is_usable = stem and uses[stem.casefold()] == 1 and not _WINDOWS_DEVICES.fullmatch(stem)
        unique = stem if is_usable else f"{stem or 'calendar'}-{_digest(name)}"
        files.append(Path(folder, f"{unique}.ics"))
    return files


def protect_calendars(files: Sequence[Path]) -> None:
    """Refuses if any of them exists and is not ours."""
    for file in files:
        protect_unrelated(file, [_signature(file)])


def write_calendars(
    folder: PathLike, engineers: Sequence[int | str], orders: Sequence[Order], clock: Clock
) -> None:
    """Writes them where times are dates, and removes those of ours that no engineer now has."""
    files = calendar_files(folder, engineers) if clock.dated else []
    for file in Path(folder).glob("*.ics"):
        if file not in files and _is_ours(file):
            file.unlink()
    for file, engineer in zip(files, engineers, strict=False):
        own = [order for order in orders if order.engineer == engineer and order.action != WAIT]
        write_text(file, _calendar(file, engineer_name(engineer), own, clock))


def _calendar(file: Path, name: str, orders: Sequence[Order], clock: Clock) -> str:
    import icalendar  # Slow to import.

    calendar = icalendar.Calendar()
    calendar.add("prodid", "-//maintlog//plan//EN")
    calendar.add("version", "2.0")
    calendar.add(_SIGNATURE, _digest(file.name))
    calendar.add("x-wr-calname", name)
    now = datetime.datetime.now(datetime.UTC)
    journeys = collections.Counter[str]()
    for order in orders:
        journeys[order.asset] += not order.is_job
        identity = order.order or f"journey {journeys[order.asset]} of {name}"
        calendar.add_component(_event(order, identity, clock, now))
    return calendar.to_ical().decode()


def _event(order: Order, identity: str, clock: Clock, now: datetime.datetime) -> "icalendar.Event":
    import icalendar

    start, end = _span(order, clock)
    work = f"{order.action} {order.label}" if order.is_job else f"travel to {order.asset}"
    event = icalendar.Event()
    # Ids count from 1 in every folder, so the asset tells those of two fleets apart.
    event.add("uid", str(uuid.uuid5(_UID_NAMESPACE, f"{identity} {order.label}")))
    event.add("dtstamp", now)
    event.add("sequence", max((now - _FIRST_REVISION) // datetime.timedelta(minutes=1), 0))
    event.add("dtstart", start)
    event.add("dtend", end)
    event.add("summary", f"{work[0].upper()}{work[1:]}")
    event.add("location", order.asset)
    event.add("description", f"{order.order}: {order.reason}" if order.order else order.reason)
    if order.priority:
        event.add("priority", _PRIORITIES[order.priority])
    return event


def _span(order: Order, clock: Clock) -> tuple[datetime.date, datetime.date]:
    """Whole days as dates; times in UTC; or local times, if the readings leave their zone open."""
    start, end = (datetime.datetime.fromisoformat(str(time)) for time in (order.start, order.end))
    if start < end and start.time() == end.time() == datetime.time():
        return start.date(), end.date()
    in_utc = _in_utc(start, clock), _in_utc(end, clock)
    return (in_utc[0], in_utc[1]) if in_utc[0] and in_utc[1] else (start, end)


def _in_utc(time: datetime.datetime, clock: Clock) -> datetime.datetime | None:
    """None unless all places that fit the readings agree, as clocks may change before then."""
    if clock.zone is None:
        return None
    places = _places_that_fit(clock.zone, clock.now or 0)
    moments = {time.replace(tzinfo=place).timestamp() for place in places}
    if len(moments) > 1:
        return None
    moment = moments.pop() if moments else time_of(time.isoformat(), clock)
    return datetime.datetime.fromtimestamp(moment, datetime.UTC)


@functools.lru_cache(maxsize=1)
def _places_that_fit(zone: Zone, now: float) -> list[zoneinfo.ZoneInfo]:
    """The IANA time zones that have the readings' offset now, and had their earlier ones."""

    def offset(place: zoneinfo.ZoneInfo, time: float) -> float | None:
        ahead = datetime.datetime.fromtimestamp(time, place).utcoffset()
        return None if ahead is None else ahead.total_seconds()

    def fits(place: zoneinfo.ZoneInfo) -> bool:
        if any(offset(place, time) != zone.offset(time) for time in (now, *zone.changes)):
            return False
        # When the first offset held is not kept, so any week of the year before will do.
        until = zone.changes[0] if zone.changes else now
        weeks = (until - 7 * SECONDS["d"] * week for week in range(_WEEKS_IN_A_YEAR))
        return any(offset(place, time) == zone.offsets[0] for time in weeks)

    return list(filter(fits, map(zoneinfo.ZoneInfo, zoneinfo.available_timezones())))


def _is_ours(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            return _signature(file).encode() in stream.read(_HEAD_BYTES)
    except OSError:
        return False


def _signature(file: Path) -> str:
    return f"{_SIGNATURE}:{_digest(file.name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGITS]
