"""A sensor table's rows, as one for each unit and time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.columns import chosen, plain, position
from maintlog.io.spreadsheets.dates import SECONDS, Times
from maintlog.io.spreadsheets.ids import ASSET_HEADINGS
from maintlog.io.spreadsheets.tables import Table
from maintlog.io.spreadsheets.zones import Zone
from maintlog.rul.data.historians import read_scans
from maintlog.rul.data.inputs import find_inputs, read_inputs
from maintlog.rul.data.lives import Input, Schema

_SUNDAY = 3  # Days since 1970, modulo 7.
_MONTHS_OF_CLOCK_CHANGES = (4, 10, 11)  # When clocks go back, south and north of the equator.
_REPEATED_HOURS = (1, 2, 3)


class Rows(NamedTuple):
    """`N` rows in order of unit and time, each made of one or more of the table's.

    Attributes:
        names: `[U]`, of the units.
        unit: `[N]`, indices of those.
        time: `[N]`, numbers or seconds since 1970.
        dated: Whether they are the latter.
        zone: The one that they state.
        inputs: The columns of `values`.
        values: `[N, inputs]`, NaN where missing.
        merged: For each of the table's rows, the one that it has become.
        notes: On the inputs.
    """

    names: np.ndarray
    unit: np.ndarray
    time: np.ndarray
    dated: bool
    zone: Zone | None
    inputs: tuple[Input, ...]
    values: np.ndarray
    merged: np.ndarray
    notes: list[str]

    def greatest(self, column: np.ndarray) -> np.ndarray:
        """`[N]`, from a value for each of the table's rows. NaN is passed over."""
        found = np.empty(len(self.unit), column.dtype)
        found[self.merged] = column
        if len(found) < len(column):
            np.fmax.at(found, self.merged, column)
        return found


def gather_rows(table: Table, ignore: Sequence[str], schema: Schema | None) -> Rows:
    """Reads a wide table, or a long one if it has the role `tag`."""
    names, unit = table.owners("unit")
    times = table.times("time", dated=None if schema is None else bool(schema.time_unit))
    if "tag" in table.columns:
        merged, time, inputs, values = read_scans(table, names, unit, times, tuple(ignore), schema)
        notes: list[str] = []
    else:
        inputs, notes = (schema.inputs, []) if schema else find_inputs(table, ignore, len(names))
        order = np.lexsort((times.values, unit))
        values, more_notes = read_inputs(table, inputs, order)
        notes += more_notes
        opens = np.append(True, (np.diff(unit[order]) != 0) | (np.diff(times.values[order]) != 0))
        merged = np.empty(len(order), int)
        merged[order] = opens.cumsum() - 1
        time = times.values[order][opens]
        if not opens.all():
            values = _merge_repeats(table, times, order, opens, values)
    merged_unit = np.empty(len(time), int)
    merged_unit[merged] = unit
    return Rows(names, merged_unit, time, times.dated, times.zone, inputs, values, merged, notes)


def with_assets_as_units(table: Table) -> Table:
    """Where there is both a `unit` and an `asset`, takes the one that tells the assets apart."""
    by_choice = table.columns["unit"] in chosen(table.header, {"unit": ASSET_HEADINGS})
    if by_choice or plain(table.heading("unit")) != "unit":
        return table
    places = (position(table.header, name) for name in ASSET_HEADINGS)
    place = next((place for place in places if place in table.others()), None)
    if place is None or place in table.words:
        return table
    units, assets, pairs = (table.distinct(*one) for one in (["unit"], [place], ["unit", place]))
    is_a_sensor = table.is_numeric(place) and table.series(place).str.contains(r"[.,]\d").any()
    if "tag" not in table.columns and (pairs == units or is_a_sensor):
        return table
    if "tag" not in table.columns and pairs > assets:
        raise InputError(
            f"{table.path}: either {table.heading('unit')} or {table.header[place]} may name the "
            "assets; say which with --unit"
        )
    return table.with_role("unit", place)


def _merge_repeats(
    table: Table, times: Times, order: np.ndarray, opens: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """One row for those of a unit and a time, which may differ only where clocks go back."""
    repeats = np.flatnonzero(~opens)
    shared = np.flatnonzero(~opens | np.append(~opens[1:], False))
    starts = np.flatnonzero(opens[shared])
    low, high = (extreme.reduceat(values[shared], starts) for extreme in (np.fmin, np.fmax))
    differ = (high > low).any(axis=1)
    first = order[shared[starts]]
    excused = _may_come_twice(times.values[first]) & (times.dated and times.zone is None)
    if (conflicts := differ & ~excused).any():
        place = shared[starts[conflicts.argmax()]]
        earlier, later = order[place], order[place + 1]
        raise table.refuse(
            later,
            f"{table.heading('time')} {table.series('time')[int(later)]} of unit "
            f"{table.series('unit')[int(later)]!r} is also on {table.line(earlier)}, with other "
            "readings. If each row is one sensor's, name the tag and the value with --column",
        )
    cause = ", some from an hour that came twice, which are averaged" if differ.any() else ""
    table.note(
        f"rows that repeat a unit and a time are merged{cause}: {len(repeats):,}, "
        f"first on {table.line(order[repeats[0]])}"
    )
    values[shared[starts]] = (low + high) / 2
    # In place and by column, as a long table has no room for a copy.
    for column in values.T:
        column[: opens.sum()] = column[opens]
    return values[: opens.sum()]


def _may_come_twice(time: np.ndarray) -> np.ndarray:
    """Whether each is in the small hours of a Sunday on which clocks may go back."""
    days, seconds = np.divmod(time, SECONDS["d"])
    months = days.astype(int).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
    in_hours = np.isin(seconds // SECONDS["h"], _REPEATED_HOURS)
    return in_hours & (days % 7 == _SUNDAY) & np.isin(months, _MONTHS_OF_CLOCK_CHANGES)
