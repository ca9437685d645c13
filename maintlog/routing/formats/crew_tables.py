"""Crews from a table with a row for each, and their costs at each stop."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.columns import Columns
from maintlog.io.spreadsheets.sources import MOST_ROWS, Source
from maintlog.io.spreadsheets.tables import Table, named, read_table
from maintlog.routing.formats.stop_tables import PLACE_COLUMNS, check_on_map, find_axes
from maintlog.routing.formats.times import Times, amounts, money
from maintlog.routing.problem.crews import ANYWHERE, Crews
from maintlog.routing.problem.stops import Stops

_CREW_HEADINGS = ("crew", "engineer", "technician", "vehicle", "driver")
_COLUMNS = {
    "id": ("id", *_CREW_HEADINGS, "crew id", "name"),
    "home": ("home", "depot", "base", "start location", "start"),
    **{
        axis: (*headings, *(f"home {heading}" for heading in headings))
        for axis, headings in PLACE_COLUMNS.items()
    },
    "end": ("end", "end location", "ends at"),
    "shift_start": ("shift start", "start time", "from", "available from"),
    "shift_end": ("shift end", "end time", "to", "until", "available until"),
    "shift": ("shift", "working hours"),
    "break": ("break", "break length", "break duration", "lunch", "lunch break"),
    "break_earliest": ("break earliest", "break start", "break from"),
    "break_latest": ("break latest",),
    "skills": ("skills", "skill", "qualifications"),
    "distance_cost": ("distance cost", "cost per distance", "cost per km"),
    "max_duration": ("max duration", "max time"),
    **named("capacity", "fixed_cost", "max_distance"),
}
_MEASURED = ("break", "shift", "max_duration", "max_distance", "fixed_cost")
_COST_COLUMNS = {"stop": ("stop", "id", "job"), "crew": _CREW_HEADINGS, **named("cost")}
_MAX_CREWS = 5_000
_OPEN_ENDS = ("anywhere", "open", "any")
_BREAK_LEEWAY = 1 / 6  # Of the shift, to each side: a break falls in its middle third.
_SHORTEST_BREAK_MINUTES = 3  # One that is shorter was meant in hours.


def open_crews(source: Source, more: Columns | None = None) -> Table:
    """The table, where `start` and `end` are the shift's if they hold times of day.

    `more` has further roles, or further headings for the usual ones.
    """
    more = more or {}
    columns = {
        role: (*_COLUMNS.get(role, ()), *more.get(role, ())) for role in {**_COLUMNS, **more}
    }
    table = read_table(source, columns, ("id",), _MAX_CREWS, measured=(*_MEASURED, *more))
    for role, moment in (("home", "shift_start"), ("end", "shift_end")):
        is_free = role in table.columns and moment not in table.columns
        if is_free and table.series(table.columns[role]).str.contains(r"^\d+:\d\d").any():
            table = table.with_role(moment, table.columns[role]).without(role)
    return table


def with_crews(stops: Stops, table: Table, depot: Any, shift: float | None) -> Stops:
    """The stops with these crews, and with a stop for each home that is given by coordinates.

    Args:
        stops: Whose units hold.
        table: From `open_crews`.
        depot: The id of the home of crews that have none, if the stops do not mark it.
        shift: The longest that any route may take, if that is limited.
    """
    ids = table.ids("id")
    stops, start = _homes(stops, table, ids, depot)
    end = start.copy()
    for row, name in enumerate(_texts(table, "end")):
        if name.casefold() in _OPEN_ENDS and name not in stops.ids:
            end[row] = ANYWHERE
        elif name:
            end[row] = _position(stops, table, row, "end", name)
    terms = {
        **_hours(table, ids, Times(stops.time_unit, stops.clock), shift),
        "capacity": amounts(table, "capacity", "", ids, blank=np.inf),
        "max_distance": amounts(table, "max_distance", stops.length_unit, ids, blank=np.inf),
        "fixed_cost": money(table, "fixed_cost", ids, blank=0),
        "distance_cost": money(table, "distance_cost", ids, blank=1, per=stops.length_unit),
    }
    if stops.demand is None and np.isfinite(terms["capacity"]).any():
        table.note("the stops have no demand, so capacity limits nothing")
    skills = table.text("skills") if "skills" in table.columns and stops.skills else None
    try:
        crews = Crews(ids, start, end, **terms, skills=skills)
    except InputError as error:
        raise InputError(f"{table.path}: {error}") from None
    limits = {name: limit for name, limit in stops.limits.items() if name != "vehicles"}
    if "capacity" in table.columns:
        limits.pop("capacity", None)
    return dataclasses.replace(stops, crews=crews, limits=limits)


def read_crew_costs(source: Source, stops: Stops) -> np.ndarray:
    """`[n, K]` from rows of `stop`, `crew` and `cost`, with 0 for the pairs that have no row."""
    assert stops.crews
    table = read_table(source, _COST_COLUMNS, tuple(_COST_COLUMNS), MOST_ROWS, measured=["cost"])
    pairs = []
    for role, ids in (("stop", stops.ids), ("crew", stops.crews.ids)):
        position = {str(name): place for place, name in enumerate(ids)}
        for row, name in enumerate(names := table.text(role)):
            if name not in position:
                raise table.refuse(row, f"there is no {role} {name!r}")
        pairs.append([position[name] for name in names])
    costs = np.zeros((len(stops), len(stops.crews)))
    costs[*pairs] = given = money(table, "cost", (), blank=0)
    if (is_contradicted := costs[*pairs] != given).any():
        raise table.refuse(is_contradicted.argmax(), "this pair is listed again with another cost")
    return costs


def _texts(table: Table, role: str) -> list[str]:
    return table.text(role) if role in table.columns else [""] * len(table)


def _position(stops: Stops, table: Table, row: int, role: str, name: str) -> int:
    ids = list(map(str, stops.ids))
    if name not in ids:
        raise table.refuse(row, f"the {role} {name!r} is not a stop of {stops.origin}")
    return ids.index(name)


def _homes(stops: Stops, table: Table, ids: list[str], depot: Any) -> tuple[Stops, np.ndarray]:
    """A crew's home is the stop that it names, or else at its coordinates, or else the depot."""
    depots = [stops.ids[place] for place in stops.depots] if depot is None else np.ravel(depot)
    names = _texts(table, "home")
    axes = find_axes(table)
    has_place = np.zeros(len(table), bool)
    if axes:
        has_place = (table.series(table.columns[axes[0]]) != "").to_numpy() & np.equal(names, "")
    start = np.zeros(len(table), int)
    for row in np.flatnonzero(~has_place).tolist():
        if not names[row] and len(depots) != 1:
            cause = f"{ids[row]!r} has no home; name a stop, give coordinates, or give one --depot"
            raise table.refuse(row, cause)
        start[row] = _position(stops, table, row, "home", names[row] or str(depots[0]))
    if has_place.any():
        start[has_place] = len(stops) + np.arange(has_place.sum())
        owners = [ids[row] for row in np.flatnonzero(has_place)]
        stops = _with_homes(stops, table.where(has_place), owners)
    return stops, start


def _with_homes(stops: Stops, table: Table, owners: Sequence[str]) -> Stops:
    """Each home has its crew's id, by which tables of roads know it, unless a stop has that."""
    axes = find_axes(table)
    if stops.coords is None or stops.matrix is not None or stops.coords.shape[1] != 2:
        raise InputError(
            f"{table.path}: {stops.origin} has no map on which to place homes; "
            "name a stop in a column home"
        )
    if stops.geographic != (axes == ("lat", "lon")):
        wanted = "lat and lon" if stops.geographic else "x and y"
        raise InputError(f"{table.path}: homes need {wanted}, as the stops of {stops.origin} have")
    places = table.numbers(*axes, labels=owners)
    if stops.geographic:
        check_on_map(table, owners, places, stops.coords)
    elif stops.length_unit:
        places = places * [table.conversion(axis, stops.length_unit) for axis in axes]
    taken = set(map(str, stops.ids))
    names = [f"{owner} home" if owner in taken else owner for owner in owners]
    blanks = {"demand": 0, "service": 0, "earliest": 0, "latest": np.inf, "prize": np.inf}
    no_text = [""] * len(names)
    fields: dict[str, Any] = {
        "ids": [*stops.ids, *names],
        "coords": np.vstack([stops.coords, places]),
        "others": tuple((heading, cells + no_text) for heading, cells in stops.others),
        "skills": stops.skills and [*stops.skills, *no_text],
        "pins": stops.pins and [*stops.pins, *no_text],
    }
    for name, blank in blanks.items():
        if (column := getattr(stops, name)) is not None:
            fields[name] = np.append(column, [blank] * len(names))
    return dataclasses.replace(stops, **fields)


def _hours(table: Table, ids: list[str], times: Times, shift: float | None) -> dict[str, Any]:
    """The fields of `Crews` on shifts and breaks."""
    first, last, length = _range_or_length(table, "shift", ids, times, blank=np.inf)
    shift_start = np.fmax(times.column(table, "shift_start", ids, blank=0), first)
    shift_end = np.fmin(times.column(table, "shift_end", ids, blank=np.inf), last)
    if (is_reversed := shift_end < shift_start).any():
        cause = "the shift ends before it starts; after midnight count on, as in 26:00 for 02:00"
        raise table.refuse(is_reversed.argmax(), cause)
    max_duration = np.minimum(times.column(table, "max_duration", ids, blank=np.inf), length)
    span = np.where(np.isfinite(shift_end), shift_end - shift_start, shift or max_duration)
    return {
        "shift_start": shift_start,
        "shift_end": shift_end,
        "max_duration": max_duration,
        **_breaks(table, ids, times, shift_start, span),
    }


def _breaks(
    table: Table, ids: list[str], times: Times, shift_start: np.ndarray, span: np.ndarray
) -> dict[str, np.ndarray]:
    """A range is a break at that very time. A length falls in the middle of the shift."""
    first, last, length = _range_or_length(table, "break", ids, times, blank=0)
    length = np.where(np.isnan(first), length, last - first)
    earliest = np.fmax(times.column(table, "break_earliest", ids, blank=np.nan), first)
    latest = np.fmin(times.column(table, "break_latest", ids, blank=np.nan), first)
    is_placed = ~np.isnan(earliest) | ~np.isnan(latest)
    known_span = np.where(np.isfinite(span), span, np.nan)
    central = shift_start + (known_span - length) / 2
    leeway = np.minimum(_BREAK_LEEWAY * known_span, central - shift_start)
    earliest = np.where(is_placed, np.fmax(earliest, shift_start), central - leeway)
    latest = np.where(is_placed, np.where(np.isnan(latest), earliest, latest), central + leeway)
    shortest = units.factor("min", times.unit) * _SHORTEST_BREAK_MINUTES if times.unit else 0
    faults = {
        "needs a time of day, or a shift with an end": np.isnan(earliest),
        "is no length that fits its shift; give a unit, as in 30 min": (length >= span)
        | (length < shortest),
        "lies outside its shift": (latest < shift_start) | (earliest + length > shift_start + span),
    }
    has_break = length != 0
    for cause, is_faulty in faults.items():
        if (is_faulty & has_break).any():
            row = int((is_faulty & has_break).argmax())
            raise table.refuse(row, f"the break of {ids[row]!r} {cause}")
    return {
        "break_length": length,
        "break_earliest": np.where(has_break, earliest, 0),
        "break_latest": np.where(has_break, latest, np.inf),
    }


def _range_or_length(
    table: Table, role: str, ids: list[str], times: Times, blank: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ends of the cells that are ranges, and the lengths in the others."""
    first, last = times.ranges(table, role)
    length = np.full(len(table), blank, float)
    if (is_length := np.isnan(first)).any():
        labels = [ids[row] for row in np.flatnonzero(is_length)]
        length[is_length] = times.column(table.where(is_length), role, labels, blank)
    return first, last, length
