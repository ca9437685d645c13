"""Reads sensor data: C-MAPSS text, a table with a row for each unit and time, or lifetimes."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets import dates
from maintlog.io.spreadsheets.columns import plain
from maintlog.io.spreadsheets.ids import refuse_lookalikes
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, Table, read_table
from maintlog.rul.data import historians
from maintlog.rul.data.cmapss import HEADER
from maintlog.rul.data.cutting import Readings, cut
from maintlog.rul.data.events import TIME_NAMES, UNIT_NAMES, read_events
from maintlog.rul.data.lifetimes import ENTRY_NAMES, LENGTH_NAMES, read_lifetimes
from maintlog.rul.data.lives import Lives, Schema
from maintlog.rul.data.rows import gather_rows, with_assets_as_units
from maintlog.rul.data.strays import without_strays

LABEL_NAMES = ("RUL", "remaining useful life", "remaining life")
ALL = "all"
"""In place of the `failed` column: every record ends in a failure."""

_FAILED_NAMES = ("failed", "failure", "is failed", "has failed")
# These may well head a sensor, and are flags only if they hold nothing but yes and no.
_LOOSE_FAILED_NAMES = (
    *("event", "event observed", "observed", "fail", "failure flag", "machine failure"),
    *("broken", "breakdown"),
)
_CENSORED_NAMES = ("censored", "is censored", "right censored", "suspended")
_MOST_MEGABYTES = 2000
_JITTER = 1.1  # Readings that come a little more often than daily are still daily.


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a file cannot say of itself. Columns with common names are found unasked.

    Attributes:
        unit: The heading of the units' column.
        time: That of the times: numbers or dates.
        failed: That of a 0/1 column, 1 for units that ran to failure; or `all`, if all did.
        ignore: Columns to leave out.
        period: For dated readings, the time step to which they are averaged, such as `1d`.
        events: A maintenance log, by which each unit's readings are cut into lives.
        kinds: What the log's own codes mean: `failure`, `preventive` or `ignore`.
        until: A time or a date. Later readings and events are left out.
    """

    unit: str | None = None
    time: str | None = None
    failed: str | None = None
    ignore: Sequence[str] = ()
    period: str | None = None
    events: Source | None = None
    kinds: Mapping[str, str] = dataclasses.field(default_factory=dict)
    until: str | float | None = None

    def in_service(self) -> "Layout":
        """The same layout for assets that are in use, of which `failed="all"` is not meant."""
        return dataclasses.replace(self, failed=None) if self.failed == ALL else self


def read_lives(
    source: Source | Lives, layout: Layout | None = None, schema: Schema | None = None
) -> Lives:
    """Reads sensor histories or a lifetime table, and cuts them into failed and censored lives.

    Args:
        source: A file, or columns by heading such as a data frame. `Lives` pass through.
        layout: What the file cannot say of itself.
        schema: A model's, to read the inputs that it needs, in its unit of time.

    Returns:
        The lives, whose `notes` say how the data was understood.

    Raises:
        InputError: If the data is malformed, with its line; or lacks one of the `schema`'s inputs.
    """
    if isinstance(source, Lives):
        return source if schema is None else _with_inputs(source, schema)
    layout = layout or Layout()
    table = _open(source, layout, schema)
    table, flags = _read_flags(table, layout, schema)
    ends = np.ones(len(table), bool) if layout.failed == ALL else flags
    if _is_lifetime_table(table, layout, schema, ends is not None):
        return read_lifetimes(table, ends, layout.ignore, schema)
    readings, schema, notes = _read_rows(table, flags, layout, schema)
    dated = bool(schema.time_unit)
    events = (
        None
        if layout.events is None
        else read_events(layout.events, layout.kinds, dated, schema.zone)
    )
    if events:
        refuse_lookalikes(events.origin, events.assets, readings.origin, readings.names)
    if layout.until is None:
        readings, events, strays = without_strays(readings, events, schema)
        notes += strays
    else:
        moment = dates.parse_time(layout.until, dated, schema.zone)
        readings, events = readings.until(moment), events and events.until(moment)
    lives = cut(readings, events, schema)
    return lives.replace(remarks=tuple(notes), ends_given=lives.ends_given or layout.failed == ALL)


def _with_inputs(lives: Lives, schema: Schema) -> Lives:
    if absent := [one for one in schema.inputs if one not in lives.schema.inputs]:
        raise InputError(f"{lives.origin}: the column {absent[0].column!r} is missing")
    return lives.select(schema.inputs)


def _read_rows(
    table: Table, flags: np.ndarray | None, layout: Layout, schema: Schema | None
) -> tuple[Readings, Schema, list[str]]:
    """The rows in order, the schema that was given or else found, and notes."""
    table = table.without("entry")
    rows = gather_rows(table, layout.ignore, schema)
    if schema is None:
        schema = Schema(table.heading("unit"), table.heading("time"), rows.inputs)
        schema = _with_clock(schema, layout, rows.dated, rows.time, np.diff(rows.unit) == 0)
    _check_clock(table, schema, layout, rows.dated)

    is_cmapss = tuple(table.header) == HEADER and not table.separator and table.lines[0] == 1
    readings = Readings(
        origin=table.path,
        lines=rows.greatest(table.lines),
        names=rows.names,
        unit=rows.unit,
        time=rows.time,
        values=rows.values,
        label=rows.greatest(_read_labels(table)),
        flags=None if flags is None else rows.greatest(flags),
        all_failed=layout.failed == ALL or (is_cmapss and layout.events is None),
    )
    return readings, dataclasses.replace(schema, entry=None, zone=rows.zone), rows.notes


def _read_labels(table: Table) -> np.ndarray:
    if "rul" not in table.columns:
        return np.full(len(table), np.nan)
    labels = table.readings("rul")[:, 0]
    if (labels < 0).any():
        raise table.refuse((labels < 0).argmax(), "RUL is negative")
    return labels


def _open(source: Source, layout: Layout, schema: Schema | None) -> Table:
    """Each role's column is the one that `layout` names, or else the model's, or a usual one."""
    usual = {
        "unit": UNIT_NAMES,
        "time": (*TIME_NAMES, *LENGTH_NAMES),
        "failed": _FAILED_NAMES,
        "rul": LABEL_NAMES,
        "entry": ENTRY_NAMES,
        "maybe failed": _LOOSE_FAILED_NAMES,
        "censored": _CENSORED_NAMES,
        **historians.ROLES,
    }
    ignored = set(map(plain, layout.ignore))
    columns, required = {}, ["unit", "time"]
    for role, usual_headings in usual.items():
        given = getattr(layout, role, None)
        if given and (role, given) != ("failed", ALL):
            columns[role] = [given]
            if schema is None:
                required.append(role)
        else:
            headings = (getattr(schema, role, None), *usual_headings)
            columns[role] = [one for one in headings if one and plain(one) not in ignored]
    # A lifetime table needs no ids. Its flags, or the model, show that it is one.
    without_ids = [["time", "failed"], ["time", "maybe failed"], ["time", "censored"]]
    if layout.failed == ALL or (schema is not None and schema.entry is not None):
        without_ids = [["time"]]
    elif layout.failed:
        without_ids = without_ids[:1]
    without_ids.append(["time", "tag", "value"])
    table = read_table(
        source,
        columns,
        list(dict.fromkeys(required)),
        MOST_ROWS,
        most_megabytes=_MOST_MEGABYTES,
        headless=HEADER,
        instead=() if layout.unit else without_ids,
        advice="name yours with --unit, --time and --failed",
        named_by_file="unit",
        is_sensor=lambda heading: plain(heading) not in ignored,
    )
    if not historians.is_long(table, schema):
        table = table.without(*historians.ROLES)
    elif "unit" not in table.columns:
        return historians.with_units_from_tags(table)
    # A model knows its own column of units, but `unit` may have come first among the usual ones.
    settled = (
        layout.unit or "unit" not in table.columns or (schema and plain(schema.unit) == "unit")
    )
    return table if settled else with_assets_as_units(table)


def _read_flags(
    table: Table, layout: Layout, schema: Schema | None
) -> tuple[Table, np.ndarray | None]:
    """Each row's mark of failure, and the table with any other such column left as an input."""
    loose = [name for name in ("maybe failed", "censored") if name in table.columns]
    if "failed" in table.columns:
        flags = None if layout.failed == ALL else table.flags("failed")
        return table.without(*loose), flags
    if layout.events is not None or layout.failed == ALL or "rul" in table.columns:
        return table.without(*loose), None
    inputs = {plain(one.column) for one in schema.inputs} if schema else set()
    for name in loose:
        if not table.has_flags(name) or plain(table.heading(name)) in inputs:
            continue
        flags = ~table.flags(name) if name == "censored" else table.flags(name)
        if _marks_ends(table, flags):
            table.use(table.columns[name], name.removeprefix("maybe "))
            return table.without(*set(loose) - {name}), flags
    return table.without(*loose), None


def _marks_ends(table: Table, flags: np.ndarray) -> bool:
    """Whether each unit is marked at most once, or on all its rows."""
    if "unit" not in table.columns:
        return True
    _, unit = table.codes("unit")
    marked = np.bincount(unit, flags)
    return bool(np.all((marked <= 1) | (marked == np.bincount(unit))))


def _is_lifetime_table(table: Table, layout: Layout, schema: Schema | None, flagged: bool) -> bool:
    """Whether each row is a unit of its own, with its age for its time."""
    if "tag" in table.columns:
        return False
    ages = table.is_numeric("time") and layout.events is None and layout.until is None
    if "unit" in table.columns:
        expected = flagged if schema is None else schema.entry is not None
        return ages and expected and table.series("unit").n_unique() == len(table)
    if not ages or (schema is not None and schema.entry is None) or _counts_up(table):
        raise InputError(
            f"{table.path}: has no column of units; name it with --unit. Only a table of "
            "lifetimes, with each unit's age on a row of its own, needs none"
        )
    return True


def _counts_up(table: Table) -> bool:
    """Whether the times are successive readings', which rise by one step and then start again."""
    steps = np.diff(table.numbers("time")[:, 0])
    usual = np.median(steps) if len(steps) else 0
    return bool(usual > 0 and np.isclose(steps, usual).mean() > 0.5 and (steps < 0).any())


def _with_clock(
    schema: Schema, layout: Layout, dated: bool, time: np.ndarray, same_unit: np.ndarray
) -> Schema:
    """With the time unit of dated readings, or with whether numbers are ages."""
    if dated:
        gaps = np.diff(time)[same_unit]
        usual_gap = _JITTER * np.median(gaps) if len(gaps) else np.inf
        fitting = (name for name in ("d", "h", "min") if dates.SECONDS[name] <= usual_gap)
        unit = layout.period or f"1{next(fitting, 's')}"
        return dataclasses.replace(
            schema, time_unit=unit, averaged=bool(layout.period), time_is_age=False
        )
    first = time[np.append(True, ~same_unit)]
    last = time[np.append(~same_unit, True)]
    # A clock that all units share, such as a day number, starts long before most of them do.
    shared_clock = np.median(first) > 2 * np.median(last - first) or first.min() < 0
    named_as_age = first.min() >= 0 and re.search("cycle|age|hours", plain(schema.time))
    return dataclasses.replace(schema, time_is_age=bool(named_as_age or not shared_clock))


def _check_clock(table: Table, schema: Schema, layout: Layout, dated: bool) -> None:
    kind = "dates" if dated else "numbers"
    if dated != bool(schema.time_unit):
        raise InputError(
            f"{table.path}: its times are {kind}, unlike those that the model learned from"
        )
    if layout.period and not dated:
        raise InputError(f"{table.path}: --period is for dated readings, but its times are numbers")
    if layout.period and dates.parse_period(layout.period) != dates.parse_period(schema.time_unit):
        raise InputError(f"--period is {layout.period}, but the model's is {schema.time_unit}")
