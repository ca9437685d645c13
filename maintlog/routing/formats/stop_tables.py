"""Stops from a table with a row for each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maintlog.core.errors import listing
from maintlog.core.geometry import great_circle
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.columns import plain
from maintlog.io.spreadsheets.sources import Source
from maintlog.io.spreadsheets.tables import Table, named, read_table
from maintlog.routing.formats.times import Times, amounts, money
from maintlog.routing.problem.metrics import GREAT_CIRCLE, MATRIX, STRAIGHT
from maintlog.routing.problem.stops import MAX_STOPS, Stops

PLACE_COLUMNS = {
    **named("x", "y"),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "lng", "long", "longitude"),
}
WORK_COLUMNS = {
    **named("demand"),
    "service": (
        *("service", "service time", "service duration", "duration", "time on site"),
        *("on site time", "job duration", "job time", "work time", "visit duration", "stop time"),
    ),
    "depot": ("depot", "is depot"),
    "type": ("type", "kind", "stop type"),
    "earliest": (
        *("earliest", "earliest start", "earliest time", "earliest arrival", "ready time", "ready"),
        *("window start", "time window start", "window open", "tw start", "tw early", "tw open"),
        *("start time", "appointment start", "not before", "open", "opens", "opening time"),
    ),
    "latest": (
        *("latest", "latest start", "latest time", "latest arrival", "due time", "due date", "due"),
        *("window end", "time window end", "window close", "tw end", "tw late", "tw close"),
        *("end time", "appointment end", "not after"),
    ),
    "close": ("close", "closes", "closing time", "deadline", "finish by", "latest finish"),
    "window": ("window", "time window", "time slot", "appointment"),
    "prize": ("prize", "penalty"),
    "skill": ("skill", "skills", "required skill", "required skills", "skill required"),
    "crew": ("crew", "engineer", "technician", "pin", "pinned", "pinned to", "assigned to"),
}
_COLUMNS = {
    "id": ("id", "stop", "stop id", "node", "name", "asset", "customer", "site", "job", "job id"),
    **PLACE_COLUMNS,
    **WORK_COLUMNS,
}
MEASURED = ("service", "earliest", "latest", "close", "prize")

_WINDOW_ROLES = ("earliest", "latest", "close", "window")
_LOOSE_HEADINGS = ("open", "close", "ready", "due", "appointment", "duration", "penalty")
"""A column of mere words under one of these, such as yes and no, tells of something else."""
_DEPOT_TYPES = ("depot", "home", "base")
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+(?:[ T]00:00(?::00)?)?")
# A stop is out of place if it is so much farther from the middle than a typical one, and so far.
_FAR_RATIO = 10
_FAR_KM = 300


def open_stops(source: Source, has_roads: bool) -> Table:
    """Beside a table of distances or durations, ids will do in place of coordinates."""
    table = read_table(
        source,
        _COLUMNS,
        ("x", "y"),
        MAX_STOPS,
        instead=[("lat", "lon"), *[("id",)] * has_roads],
        advice="or lat and lon; for a table of distances use --matrix or --distances",
        measured=MEASURED,
    )
    for role in [role for role in (*_WINDOW_ROLES, "service", "prize") if role in table.columns]:
        heading, texts = table.heading(role), list(filter(None, table.text(role)))
        has_digits = any(character.isdigit() for text in texts for character in text)
        if plain(heading) in _LOOSE_HEADINGS and not has_digits:
            table = table.without(role)
        elif role in _WINDOW_ROLES and texts and all(map(_DATE.fullmatch, texts)):
            table.note(f"{heading} has dates but no times, so it limits nothing")
            table = table.without(role)
    return table


def stops_from_table(table: Table, times: Times, matrix: np.ndarray | None = None) -> Stops:
    """With neither a `matrix` nor coordinates, all distances are 0 until a table is added."""
    ids = table.ids("id") if "id" in table.columns else [str(row + 1) for row in range(len(table))]
    axes = find_axes(table)
    coords = table.numbers(*axes, labels=ids) if axes else None
    if is_geographic := axes == ("lat", "lon"):
        assert coords is not None
        check_on_map(table, ids, coords, coords)
    if matrix is None and not axes:
        matrix = np.broadcast_to(0.0, (len(ids), len(ids)))
    written_apart = [table.columns.get(role) for role in ("id", "demand", "service", *axes)]
    roles = table.account.roles
    return Stops(
        name=Path(table.path).stem,
        origin=table.path,
        ids=ids,
        metric=MATRIX if matrix is not None else GREAT_CIRCLE if is_geographic else STRAIGHT,
        coords=coords,
        matrix=matrix,
        depot=_depots(table),
        others=tuple(
            (heading, table.text(place))
            for place, heading in enumerate(table.header)
            if place not in written_apart and roles.get(place) != "stop"
        ),
        time_unit=times.unit,
        clock=times.clock,
        length_unit="km" if is_geographic else length_unit(table.unit("x") if axes else ""),
        **_work(table, ids, times),
    )


def find_axes(table: Table) -> tuple[str, ...]:
    """The roles of the coordinates, if it has any."""
    pairs = (("lat", "lon"), ("x", "y"))
    return next((pair for pair in pairs if set(pair) <= table.columns.keys()), ())


def length_unit(unit: str) -> str:
    """The unit if it is one of length, or else an empty string."""
    return unit if (units.terms(unit) or {}).keys() == {"length"} else ""


def check_on_map(
    table: Table, labels: Sequence[str], places: np.ndarray, region: np.ndarray
) -> None:
    """Refuses a row whose latitude and longitude are swapped, and notes any other that is far."""
    middle = np.median(region, axis=0)
    far = max(_FAR_RATIO * np.median(great_circle(region, middle)), _FAR_KM)
    distances = great_circle(places, middle)
    is_far = distances > far
    is_swapped = is_far & (_FAR_RATIO * great_circle(places[:, ::-1], middle) < distances)
    if is_swapped.any():
        row = int(is_swapped.argmax())
        raise table.refuse(
            row,
            f"{labels[row]!r} lies {distances[row]:,.0f} km from the other stops; "
            "its lat and lon look swapped",
        )
    if is_far.any():
        rows = [f"{labels[row]} ({table.line(row)})" for row in np.flatnonzero(is_far).tolist()]
        table.note(f"over {far:,.0f} km from most stops, so check the place: {listing(rows)}")


def _depots(table: Table) -> int | tuple[int, ...] | None:
    marked = []
    if "depot" in table.columns:
        marked = np.flatnonzero(table.flags("depot")).tolist()
    elif "type" in table.columns:
        kinds = table.text(table.columns["type"])
        marked = [row for row, kind in enumerate(kinds) if plain(kind) in _DEPOT_TYPES]
        if len(marked) in (0, len(table)):  # The column then tells of something else.
            return None
        table.use(table.columns["type"], "depot")
    return tuple(marked) if len(marked) > 1 else next(iter(marked), None)


def _work(table: Table, ids: list[str], times: Times) -> dict[str, Any]:
    """The fields of `Stops` on the work at each, for those columns that the table has."""
    service = times.column(table, "service", ids, blank=0)
    fields = {
        "demand": amounts(table, "demand", "", ids, blank=np.nan),
        "service": service,
        "prize": money(table, "prize", ids, blank=np.inf),
    }
    work: dict[str, Any] = {role: fields[role] for role in fields.keys() & table.columns.keys()}
    if table.columns.keys() & set(_WINDOW_ROLES):
        work["earliest"], work["latest"] = _windows(table, ids, times, service)
    for role, field in (("skill", "skills"), ("crew", "pins")):
        if role in table.columns:
            work[field] = table.text(role)
    return work


def _windows(
    table: Table, ids: list[str], times: Times, service: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The earliest and the latest start that all the columns allow."""
    opening, closing = times.ranges(table, "window")
    if "window" in table.columns:
        for row, text in enumerate(table.text("window")):
            if text and np.isnan(opening[row]):
                heading = table.heading("window")
                raise table.refuse(row, f"{heading} is {text!r}, not a range such as 08:00-12:00")
    earliest = np.fmax(times.column(table, "earliest", ids, blank=0), opening)
    latest = np.fmin(times.column(table, "latest", ids, blank=np.inf), closing)
    if (is_reversed := latest < earliest).any():
        row = int(is_reversed.argmax())
        raise table.refuse(row, f"the window of {ids[row]!r} ends before it starts")
    in_time_to_finish = times.column(table, "close", ids, blank=np.inf) - service
    if (is_short := in_time_to_finish < earliest).any():
        row = int(is_short.argmax())
        raise table.refuse(row, f"{ids[row]!r} cannot be finished by its {table.heading('close')}")
    return earliest, np.minimum(latest, in_time_to_finish)
