"""Reads sensor data: C-MAPSS text, or a table with a row for each unit and time."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io import dates
from maintlog.io.tables import MOST_ROWS, Source, Table, plain, read_table
from maintlog.rul.cmapss import HEADER
from maintlog.rul.cutting import Readings, cut
from maintlog.rul.events import TIME_NAMES, UNIT_NAMES, read_events
from maintlog.rul.inputs import find_inputs, locate, read_inputs
from maintlog.rul.lives import Lives, Schema

LABEL_NAMES = ("RUL", "remaining useful life", "remaining life")

_MOST_MEGABYTES = 2000


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a file cannot say of itself. Columns with common names are found unasked.

    Attributes:
        unit: The heading of the units' column.
        time: That of the times: numbers or dates.
        failed: That of a 0/1 column, 1 for units that ran to failure.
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


def read_lives(
    source: Source | Lives, layout: Layout | None = None, schema: Schema | None = None
) -> Lives:
    """Reads a file, or columns by heading such as a data frame. `Lives` pass through.

    With a model's `schema`, it reads the inputs that the model needs, in its unit of time.
    """
    if isinstance(source, Lives):
        if schema and (absent := [one for one in schema.inputs if one not in source.schema.inputs]):
            raise InputError(f"{source.origin}: the column {absent[0].column!r} is missing")
        return source.select(schema.inputs) if schema else source
    layout = layout or Layout()
    table = _open(source, layout, schema)
    names, unit = table.owners("unit")
    time, dated = table.times("time")
    order = np.lexsort((time, unit))
    unit, time = unit[order], time[order]
    same_unit = unit[1:] == unit[:-1]
    if (twice := same_unit & (time[1:] == time[:-1])).any():
        first, second = order[twice.argmax() :][:2]
        raise table.refuse(
            second,
            f"{table.header[table.columns['time']]} {table.series('time')[int(second)]} of unit "
            f"{names[unit[twice.argmax()]]!r} is also on line {table.lines[first]}",
        )
    notes: list[str] = []
    if schema is None:
        ignored = {locate(table, column) for column in layout.ignore}
        places = [place for place in table.others() if place not in ignored]
        inputs, notes = find_inputs(table, places, len(names))
        headings = (table.header[table.columns[name]] for name in ("unit", "time"))
        schema = _with_clock(Schema(*headings, inputs), layout, dated, time, same_unit)  # type: ignore[call-arg,arg-type]
    _check_clock(table, schema, layout, dated)
    values, more_notes = read_inputs(table, schema.inputs)
    label = np.full(len(table), np.nan)
    if "rul" in table.columns:
        label = table.numbers(table.columns["rul"], blank=np.nan)[:, 0]
        if (label < 0).any():
            raise table.refuse((label < 0).argmax(), "RUL is negative")
    flags = table.flags("failed")[order] if "failed" in table.columns else None
    rows = slice(None) if (np.diff(order) == 1).all() else order
    readings = Readings(
        table.path, table.lines[rows], names, unit, time, values[rows], label[rows], flags
    )
    events = None if layout.events is None else read_events(layout.events, layout.kinds, dated)
    if layout.until is not None:
        moment = dates.parse_time(layout.until, dated)
        readings, events = readings.until(moment), events and events.until(moment)
    return cut(readings, events, schema).replace(remarks=(*notes, *more_notes))


def _open(source: Source, layout: Layout, schema: Schema | None) -> Table:
    known = {"unit": UNIT_NAMES, "time": TIME_NAMES, "failed": ("failed", "failure", "is failed")}
    ignored = set(map(plain, layout.ignore))
    columns, required = {}, ["unit", "time"]
    for name, others in (known | {"rul": LABEL_NAMES}).items():
        if given := getattr(layout, name, None):
            columns[name] = [given]
            required += [name] * (schema is None)
        else:
            trained = [getattr(schema, name)] if hasattr(schema, name) else []
            columns[name] = [one for one in (*trained, *others) if plain(one) not in ignored]
    return read_table(
        source,
        columns,
        list(dict.fromkeys(required)),
        MOST_ROWS,
        most_megabytes=_MOST_MEGABYTES,
        headless=HEADER,
        advice="name yours with --unit, --time and --failed",
    )


def _with_clock(
    schema: Schema, layout: Layout, dated: bool, time: np.ndarray, same_unit: np.ndarray
) -> Schema:
    if dated:
        gaps = np.diff(time)[same_unit]
        usual = 1.1 * np.median(gaps) if len(gaps) else np.inf
        fitting = (name for name in ("d", "h", "min") if dates.SECONDS[name] <= usual)
        unit = layout.period or f"1{next(fitting, 's')}"
        return dataclasses.replace(
            schema, time_unit=unit, averaged=bool(layout.period), time_is_age=False
        )
    first, last = time[np.append(True, ~same_unit)], time[np.append(~same_unit, True)]
    # A clock that all units share, such as a day number, starts long before most of them do.
    shared = np.median(first) > 2 * np.median(last - first) or first.min() < 0
    named_so = first.min() >= 0 and re.search("cycle|age|hours", plain(schema.time))
    return dataclasses.replace(schema, time_is_age=bool(named_so or not shared))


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
