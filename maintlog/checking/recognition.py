"""Tells what kind of input a file is, from its suffix, its headings and its first rows."""

import contextlib
import enum
import os
import re
from pathlib import Path

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.columns import unaccounted
from maintlog.io.spreadsheets.ids import COMPONENT_HEADINGS
from maintlog.io.spreadsheets.tables import Source, Table, describe, first_rows, read_square
from maintlog.routing.formats.stop_files import read_benchmark
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS
from maintlog.rul.data.headings import LOGGED_ASSET_NAMES, TIME_NAMES


class Kind(enum.StrEnum):
    """Those of logs are the names of `Layout`'s fields."""

    READINGS = "readings"
    EVENTS = "events"
    FAILURES = "failures"
    RENEWALS = "renewals"
    ALARMS = "alarms"
    ATTRIBUTES = "attributes"
    SITES = "sites"
    ASSETS = "assets"
    NETWORK = "network"
    STATUS = "status"
    CREWS = "crews"
    LEAVE = "leave"
    JOBS = "jobs"
    ROUTE_CREWS = "crews for routes"
    STOPS = "stops"
    MATRIX = "matrix"
    DISTANCES = "distances"
    DURATIONS = "durations"
    TRACK_LOG = "track log"
    TRACK_COSTS = "track costs"
    PROBLEM = "track problem"


_BY_SUFFIX = {".toml": Kind.NETWORK, ".json": Kind.PROBLEM}
# Headings that give a kind away. The readers themselves know many more.
_SIGNS = {
    "asset": LOGGED_ASSET_NAMES,
    "time": (*TIME_NAMES, "duration", "lifetime"),
    "orders": (
        *("worktype", "order type", "malfunct start", "actual finish", "actfinish"),
        *("failure date", "repair status"),
    ),
    "kind": ("kind", "type", "event"),
    "failure": ("failure", "failed", "censored"),
    "component": COMPONENT_HEADINGS,
    "code": ("code", "alarm", "alarm code", "error", "error id", "error code", "fault code"),
    "pm_cost": ("pm cost",),
    "advance": ("advance",),
    "action": ("action",),
    "status": ("status", "state"),
    "at": ("at", "free from"),
    "shift": ("shift start", "shift", "home", "skills", "fixed cost"),
    "demand": ("demand", "service", "service time"),
    "place": ("x", "lat", "latitude"),
    "window": ("earliest", "latest"),
    "from": ("from", "origin"),
    "to": ("to", "destination"),
    "distance": ("distance", "dist", "length", "km", "miles", "value"),
}


def recognise(source: Source, has_company: bool) -> Kind:
    """What is nothing else is taken for readings. Attributes need the company of other files."""
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if read_benchmark(source):
        return Kind.STOPS
    with unaccounted():
        return _of_table(source, has_company)


def _of_table(source: Source, has_company: bool) -> Kind:
    table = first_rows(source, _SIGNS, measured=["pm_cost", "distance"])
    if table is None:
        return Kind.MATRIX if _is_square(source) else Kind.READINGS
    signs = set(table.columns)
    if "pm_cost" in signs:
        return Kind.ASSETS if "advance" in signs else Kind.SITES
    if "action" in signs and not signs & {"orders", "kind"}:
        return Kind.TRACK_LOG if "time" in signs else Kind.TRACK_COSTS
    if signs >= {"from", "to"} and "distance" not in signs and _has_dates(table, "from"):
        return Kind.LEAVE
    if signs >= {"asset", "kind", "window"} and "place" not in signs:
        return Kind.JOBS
    if signs >= {"from", "to"} and "asset" not in signs:
        return Kind.DISTANCES if "distance" in signs else Kind.DURATIONS
    if "orders" in signs:
        return Kind.EVENTS
    if "asset" in signs and table.distinct("asset") < len(table):
        return _of_many_rows(table, source)
    if signs >= {"asset", "time"} and not table.is_numeric("time"):
        return _of_many_rows(table, source)
    if "at" in signs:
        return Kind.CREWS
    if "shift" in signs and "demand" not in signs:
        return Kind.ROUTE_CREWS
    if "place" in signs:
        return Kind.STOPS
    if signs >= {"asset", "status"} and len(table.header) <= 4:
        return Kind.STATUS
    if _is_square(source):
        return Kind.MATRIX
    if has_company and "asset" in signs and not ("time" in signs and signs & {"kind", "failure"}):
        return Kind.ATTRIBUTES
    return _of_many_rows(table, source)


def _is_square(source: Source) -> bool:
    with contextlib.suppress(InputError):
        return bool(read_square(source, MAX_MATRIX_STOPS))
    return False


def _has_dates(table: Table, role: str) -> bool:
    return bool(table.series(role).str.contains(r"^\d+[-/.]\d+[-/.]\d+").all())


def _of_many_rows(table: Table, source: Source) -> Kind:
    """A log has words where readings have numbers."""

    def has_words(sign: str) -> bool:
        return sign in table.columns and not (table.is_numeric(sign) or table.has_flags(sign))

    if not {"asset", "time"} <= table.columns.keys():
        return Kind.READINGS
    if has_words("kind") and table.heading("kind").casefold() == "kind":
        return Kind.EVENTS
    numbers: list[int | str] = [
        *table.others(),
        *(table.columns.keys() & {"distance", "place", "demand", "kind"}),
    ]
    if any(map(table.is_numeric, numbers)):
        return Kind.READINGS
    if has_words("kind"):
        return Kind.EVENTS
    if "code" in table.columns:
        return Kind.ALARMS
    if "failure" in table.columns:
        return Kind.FAILURES if has_words("failure") else Kind.READINGS
    # A list of assets and times does not say which it is.
    is_of_failures = re.search("(?i)fail|break", Path(describe(source)).name)
    return Kind.FAILURES if is_of_failures else Kind.RENEWALS
