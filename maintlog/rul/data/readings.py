"""Reads sensor data: C-MAPSS text, a table with a row for each unit and time, or lifetimes."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets import dates
from maintlog.io.spreadsheets.columns import plain
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, Table, read_table
from maintlog.rul.data import historians
from maintlog.rul.data.attributes import Attributes, read_attributes
from maintlog.rul.data.cmapss import HEADER
from maintlog.rul.data.cutting import Readings
from maintlog.rul.data.headings import TIME_NAMES, UNIT_NAMES
from maintlog.rul.data.joining import check_logged_inputs, cut_components, with_logged_inputs
from maintlog.rul.data.lifetimes import ENTRY_NAMES, LENGTH_NAMES, read_lifetimes
from maintlog.rul.data.lives import ATTRIBUTES, WHOLE, Components, Item, Lives, Schema, column_names
from maintlog.rul.data.logs import Logs, read_logs
from maintlog.rul.data.rows import gather_rows, with_assets_as_units
from maintlog.rul.data.timeline import make_timeline
from maintlog.rul.data.work_orders import LogClock

Data: TypeAlias = Source | Lives | Components[Lives] | None
"""A sensor file or a lifetime table, or what was read from one; None where there are only logs."""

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
        events: A maintenance log or a list of work orders, by which readings are cut into lives.
        kinds: What the log's own codes mean: `failure`, `corrective`, `repair`, `preventive` or
            `ignore`.
        until: A time or a date. Later readings and events are left out.
        failures: A log of `asset`, `time` and perhaps `component`, beside or in place of `events`.
        renewals: Another, of all repairs and renewals.
        alarms: A log of `asset`, `time` and `code`. Each code is counted, and is then a sensor.
        attributes: A table with a row for each asset.
        component: The one to read, where the logs name several; by default all.
    """

    unit: str | None = None
    time: str | None = None
    failed: str | None = None
    ignore: Sequence[str] = ()
    period: str | None = None
    events: Source | None = None
    kinds: Mapping[str, str] = dataclasses.field(default_factory=dict)
    until: str | float | None = None
    failures: Source | None = None
    renewals: Source | None = None
    alarms: Source | None = None
    attributes: Source | None = None
    component: str | None = None

    @property
    def has_events(self) -> bool:
        """Whether a log says when lives ended."""
        return any(log is not None for log in (self.events, self.failures, self.renewals))

    @property
    def logs(self) -> list[Source]:
        """All the tables that it names."""
        sources = self.events, self.failures, self.renewals, self.alarms, self.attributes
        return [source for source in sources if source is not None]

    def for_another_fleet(self) -> "Layout":
        """The same layout without what is said of these assets: their logs and their failures."""
        logs = dict.fromkeys(("events", "failures", "renewals", "alarms", "attributes"))
        return dataclasses.replace(self, failed=None, component=None, **logs)  # type: ignore[arg-type]

    def in_service(self) -> "Layout":
        """The same layout for assets that are in use, of which `failed="all"` is not meant."""
        return dataclasses.replace(self, failed=None) if self.failed == ALL else self


def read_lives(source: Data, layout: Layout | None = None, schema: Schema | None = None) -> Lives:
    """Reads sensor histories, logs or a lifetime table, and cuts failed and censored lives.

    Args:
        source: A file, or columns by heading such as a data frame; or None if the `layout` has
            logs. `Lives` pass through.
        layout: What the file cannot say of itself.
        schema: A model's, to read the inputs that it needs, in its unit of time.

    Returns:
        The lives, whose `notes` say how the data was understood.

    Raises:
        InputError: If the data is malformed, with its line; lacks one of the `schema`'s inputs; or
            has several components, of which the `layout` chooses none.
    """
    return only_one(read_components(source, layout, schema), "the data")


def read_components(
    source: Data,
    layout: Layout | None = None,
    schema: Schema | None = None,
    components: Sequence[str] | None = None,
) -> Components[Lives]:
    """Reads as `read_lives` does, where the logs may name components.

    Each has lives of its own, which only its own failures and renewals end, and those of the whole
    asset. All share the asset's sensors, alarms and attributes.

    Args:
        source: As for `read_lives`.
        layout: With the logs.
        schema: A model's, to read the inputs that it needs, in its unit of time.
        components: Those to read; by default all that the logs name.

    Returns:
        The lives by component; under the empty string, where there are none.

    Raises:
        InputError: If the data is malformed, with its line; or lacks one of the `schema`'s inputs.
    """
    layout = layout or Layout()
    if isinstance(source, Lives):
        found = Components({source.component: source})
    elif isinstance(source, Components):
        found = source
    else:
        found = _read_tables(source, layout, schema, components)
    if schema is None:
        return found
    return Components({name: _with_inputs(lives, schema) for name, lives in found.items()})


def only_one(components: Components[Item], origin: object) -> Item:
    """Refuses several components, where only one will do."""
    if len(components) > 1:
        raise InputError(
            f"{origin}: has the components {listing(list(components))}; choose one with "
            "--component. In Python, `read_components`, `fit_components` and "
            "`restore_components` give them all"
        )
    return next(iter(components.values()))


def _read_tables(
    source: Source | None, layout: Layout, schema: Schema | None, components: Sequence[str] | None
) -> Components[Lives]:
    wanted = None if schema is None else schema.inputs
    attributes = _read_attributes(layout, schema)
    if schema is not None:
        check_logged_inputs(layout, schema)
        sensors = tuple(one for one in schema.inputs if one.log is None)
        schema = dataclasses.replace(schema, inputs=sensors)
    if source is None:
        readings, schema, logs, notes = _from_logs(layout, schema, attributes)
    else:
        table, flags = _read_flags(_open(source, layout, schema), layout, schema)
        ends = np.ones(len(table), bool) if layout.failed == ALL else flags
        if _is_lifetime_table(table, layout, schema, ends is not None):
            return Components({WHOLE: read_lifetimes(table, ends, layout.ignore, schema)})
        readings, schema, notes = _read_rows(table, flags, layout, schema)
        logs = read_logs(layout, LogClock(bool(schema.time_unit), schema.zone))
        logs.check_ids(readings.origin, readings.names)
    readings, schema, remarks = with_logged_inputs(readings, schema, logs, attributes, wanted)
    return cut_components(readings, schema, logs, layout, components, notes + remarks)


def _read_attributes(layout: Layout, schema: Schema | None) -> Attributes | None:
    if layout.attributes is None:
        return None
    wanted = tuple(one for one in schema.inputs if one.log == ATTRIBUTES) if schema else None
    return read_attributes(layout.attributes, layout.ignore, wanted)


def _from_logs(
    layout: Layout, schema: Schema | None, attributes: Attributes | None
) -> tuple[Readings, Schema, Logs, list[str]]:
    """Rows in place of a sensor file's, their schema, the logs, and notes."""
    if schema and (schema.inputs or schema.entry is not None):
        needed = listing(column_names(schema.inputs)) or "the ages"
        raise InputError(f"the model needs a sensor file or a table of lifetimes, for {needed}")
    if not layout.has_events:
        raise InputError("give a sensor file, or in its place --failures, --renewals or --events")
    logs = read_logs(layout, LogClock())
    dated = logs.clock.dated
    if dated is None:
        raise InputError(f"{logs.origin}: has no entries, and there is no sensor file")
    assets = attributes.assets if attributes else []
    if attributes:
        logs.check_ids(attributes.origin, assets)
    until = None if layout.until is None else dates.parse_time(layout.until, dated, logs.clock.zone)
    if schema:
        _check_clock(logs.origin, schema, layout, dated)
    readings, schema, note = make_timeline(logs, assets, layout.period, until, schema)
    _check_clock(logs.origin, schema, layout, dated)
    return readings, schema, logs, [note]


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
    _check_clock(table.path, schema, layout, rows.dated)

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
        all_failed=layout.failed == ALL or (is_cmapss and not layout.has_events),
    )
    return (
        readings,
        dataclasses.replace(schema, entry=None, timeline=None, zone=rows.zone),
        rows.notes,
    )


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
    else:
        table = historians.with_units(table)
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
    if layout.has_events or layout.failed == ALL or "rul" in table.columns:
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
    ages = table.is_numeric("time") and not layout.logs and layout.until is None
    if "unit" in table.columns:
        expected = flagged if schema is None else schema.entry is not None
        return ages and expected and table.series("unit").n_unique() == len(table)
    if not ages or (schema is not None and schema.entry is None) or _counts_up(table):
        raise InputError(
            f"{table.path}: has no column of units; name it with --unit. Only a table of "
            "lifetimes, with each unit's age on a row of its own and no logs, needs none"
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


def _check_clock(origin: str, schema: Schema, layout: Layout, dated: bool) -> None:
    kind = "dates" if dated else "numbers"
    if dated != bool(schema.time_unit):
        raise InputError(
            f"{origin}: its times are {kind}, unlike those that the model learned from"
        )
    if layout.period and not dated:
        raise InputError(f"{origin}: --period is for dated readings, but its times are numbers")
    if layout.period and dates.parse_period(layout.period) != dates.parse_period(schema.time_unit):
        raise InputError(f"--period is {layout.period}, but the model's is {schema.time_unit}")
