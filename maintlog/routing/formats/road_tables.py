"""Distances and durations from a square table, or from rows of `from`, `to` and a value."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.columns import Columns, split_unit
from maintlog.io.spreadsheets.sources import MOST_ROWS, Source
from maintlog.io.spreadsheets.tables import Table, has_header, read_square, read_table
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS

_ENDS = {
    "from": ("from", "origin", "source", "from id", "origin id"),
    "to": ("to", "destination", "target", "to id", "destination id"),
}
_VALUES = {
    "distance": ("distance", "dist", "length", "km", "kilometres", "miles", "metres", "meters"),
    "duration": ("duration", "time", "travel time", "drive time", "minutes", "seconds", "hours"),
}
_CLOSED = ("closed", "inf", "infinity", "\N{INFINITY}", "x")
_FEWEST_FOR_A_TRIANGLE = 3  # With two stops, one way of 0 is no sign that it was left unfilled.


@dataclasses.dataclass(frozen=True)
class Roads:
    """A table's values from row to column, which are infinite where a road is closed.

    Attributes:
        table: As it was read.
        ids: Of the `n` places.
        values: `[n, n]`.
        unit: That which its heading or its corner states, if any.
    """

    table: Table
    ids: list[str]
    values: np.ndarray
    unit: str

    def between(self, ids: Sequence[int | str], to: str) -> np.ndarray:
        """`[k, k]` for these places, in the unit `to` if both units are known."""
        row_of = {name: row for row, name in enumerate(self.ids)}
        if absent := [repr(name) for name in ids if str(name) not in row_of]:
            raise InputError(f"{self.table.path}: has no roads to or from {listing(absent)}")
        rows = [row_of[str(name)] for name in ids]
        try:
            factor = units.factor(self.unit, to) if self.unit and to else 1
        except InputError as error:
            raise InputError(f"{self.table.path}: {error}") from None
        return self.values[np.ix_(rows, rows)] * factor


def read_roads(source: Source, role: str) -> Roads:
    """Either form of table, whose values have the `role` `distance` or `duration`."""
    if not has_header(source, _ENDS):
        return _from_square(read_square(source, MAX_MATRIX_STOPS), blank_is_closed=True)
    columns = {**_ENDS, role: (*_VALUES[role], "value")}
    return _from_rows(read_table(source, columns, tuple(_ENDS), MOST_ROWS, measured=[role]), role)


def read_matrix(source: Source, columns: Columns, measured: Sequence[str]) -> Roads:
    """A square that stands alone, and may have other `columns` on the stops beside it."""
    table = read_square(source, MAX_MATRIX_STOPS, columns, measured)
    return _from_square(table, blank_is_closed=False)


def is_table(source: object) -> TypeGuard[Source]:
    """Whether this is a file or columns by heading, and not an array."""
    return isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "columns")


def _from_square(table: Table, blank_is_closed: bool) -> Roads:
    ids = table.ids("id")
    places = [place for place, role in table.account.roles.items() if role == "stop"]
    across = [table.header[place] for place in places]
    if unmatched := set(ids) ^ set(across):
        raise InputError(
            f"{table.path}: not a square table: {min(unmatched)!r} is along one edge only"
        )
    if len(ids) != len(across):
        raise InputError(f"{table.path}: not a square table: an id is twice along the top")
    place_of = dict(zip(across, places, strict=True))
    values = _numbers(table, [place_of[name] for name in ids], ids)
    np.fill_diagonal(values, 0)
    values = _mirrored(table, values)
    if np.isnan(values).any() and not blank_is_closed:
        row, column = np.argwhere(np.isnan(values))[0]
        raise table.refuse(
            row,
            f"the distance from {ids[row]!r} to {ids[column]!r} is empty; "
            "if there is no such road, write closed",
        )
    return Roads(table, ids, _close_missing(table, ids, values), _unit(table.heading("id")))


def _from_rows(table: Table, role: str) -> Roads:
    if role not in table.columns:
        if len(table.others()) != 1:
            raise InputError(
                f"{table.path}: no column named {role}; name it with --column {role}=HEADING"
            )
        table = table.with_role(role, table.others()[0])
    (start_ids, start), (end_ids, end) = table.owners("from"), table.owners("to")
    ids = np.union1d(start_ids, end_ids)
    if len(ids) > MAX_MATRIX_STOPS:
        raise InputError(f"{table.path}: more than the limit of {MAX_MATRIX_STOPS:,} places")
    start, end = np.searchsorted(ids, start_ids)[start], np.searchsorted(ids, end_ids)[end]
    table.use(table.columns[role], role)
    given = _numbers(table, [table.columns[role]], ())[:, 0]
    given[np.isnan(given)] = np.inf
    values = np.full((len(ids), len(ids)), np.nan)
    values[start, end] = given
    if (is_contradicted := values[start, end] != given).any():
        row = is_contradicted.argmax()
        road = f"from {ids[start[row]]!r} to {ids[end[row]]!r}"
        raise table.refuse(row, f"the road {road} is listed again with another value")
    np.fill_diagonal(values, 0)
    if (is_one_way := np.isnan(values) & ~np.isnan(values.T)).any():
        table.note(f"{is_one_way.sum():,} roads are listed one way, and taken to be the same back")
        values = np.where(is_one_way, values.T, values)
    names = ids.tolist()
    return Roads(table, names, _close_missing(table, names, values), _unit(table.heading(role)))


def _numbers(table: Table, places: list[int], labels: Sequence[str]) -> np.ndarray:
    """`[rows, places]`, with NaN for an empty cell and infinity for a word that means closed."""
    table, is_closed = table.blanked(places, _CLOSED)
    return np.where(is_closed, np.inf, table.numbers(*places, labels=labels, blank=np.nan))


def _mirrored(table: Table, values: np.ndarray) -> np.ndarray:
    """Fills in a triangle that is empty, or all zeros, from the other."""
    is_empty = np.isnan(values)
    if (is_empty != is_empty.T)[~np.eye(len(values), dtype=bool)].all():
        return np.where(is_empty, values.T, values)
    upper = np.triu(np.ones(values.shape, bool), 1)
    for unfilled in (upper, upper.T):
        is_unfilled = not (values[unfilled] > 0).any() and (values[unfilled.T] > 0).any()
        if is_unfilled and len(values) >= _FEWEST_FOR_A_TRIANGLE:
            table.note("one triangle has no values, so both ways are taken to be the same")
            return np.where(unfilled, values.T, values)
    return values


def _close_missing(table: Table, ids: list[str], values: np.ndarray) -> np.ndarray:
    if (is_missing := np.isnan(values)).any():
        start, end = np.argwhere(is_missing)[0]
        table.note(
            f"{is_missing.sum():,} roads have no value and are taken to be closed, "
            f"such as from {ids[start]} to {ids[end]}"
        )
    return np.where(is_missing, np.inf, values)


def _unit(heading: str) -> str:
    """That of `time (s)`, or of a heading that is only a unit."""
    return next((unit for unit in (split_unit(heading)[1], heading) if units.terms(unit)), "")
