"""Joins readings and logs into each component's lives."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets import dates
from maintlog.io.spreadsheets.ids import natural
from maintlog.rul.data.attributes import Attributes
from maintlog.rul.data.cutting import Readings, cut, without_downtime
from maintlog.rul.data.events import Events
from maintlog.rul.data.lives import ALARMS, ATTRIBUTES, WHOLE, Components, Input, Lives, Schema
from maintlog.rul.data.logs import Logs
from maintlog.rul.data.strays import without_strays
from maintlog.rul.data.timeline import held_down

if TYPE_CHECKING:
    from maintlog.rul.data.readings import Layout


def with_logged_inputs(
    readings: Readings,
    schema: Schema,
    logs: Logs,
    attributes: Attributes | None,
    wanted: tuple[Input, ...] | None,
) -> tuple[Readings, Schema, list[str]]:
    """Adds alarms and attributes to the sensors: all of them, or those that are `wanted`."""
    inputs, blocks = list(schema.inputs), [readings.values]
    notes: list[str] = []
    if logs.alarms:
        if wanted is None:
            codes, notes = logs.alarms.inputs()
        else:
            codes = tuple(one for one in wanted if one.log == ALARMS)
        inputs += codes
        blocks.append(logs.alarms.counts(readings, codes))
    if attributes:
        values, remarks = attributes.at(readings)
        inputs += attributes.inputs
        blocks.append(values)
        notes += attributes.notes + remarks
    if len(blocks) > 1:
        readings = readings._replace(values=np.hstack(blocks))
    return readings, dataclasses.replace(schema, inputs=tuple(inputs)), notes


def check_logged_inputs(layout: "Layout", schema: Schema) -> None:
    """Refuses to read for a model without the logs that it needs."""
    for log, source in ((ALARMS, layout.alarms), (ATTRIBUTES, layout.attributes)):
        needed = [one.column for one in schema.inputs if one.log == log]
        if needed and source is None:
            raise InputError(f"the model needs --{log}, for {listing(list(dict.fromkeys(needed)))}")


def cut_components(
    readings: Readings,
    schema: Schema,
    logs: Logs,
    layout: "Layout",
    components: Sequence[str] | None,
    notes: list[str],
) -> Components[Lives]:
    """The lives of the `components` that a model has, or else of those that the logs name."""
    names = _choose_components(logs, layout, components, notes)
    if names != [WHOLE] and (readings.all_failed or np.any(readings.flags)):
        raise InputError(
            f"{readings.origin}: its marks of failure do not say which component failed; leave "
            "that to the logs, with --ignore and without --failed"
        )
    until = None
    if layout.until is not None:
        until = dates.parse_time(layout.until, bool(schema.time_unit), schema.zone)
        readings = readings.until(until)

    events: dict[str, Events | None] = {}
    # One component's lives are the same, whichever others are asked for.
    for name in names if names == [WHOLE] else dict.fromkeys([*names, *sorted(logs.components)]):
        own = logs.events(name)
        if until is None:
            readings, own, strays = without_strays(readings, own, schema)
            notes += strays
        else:
            own = own and own.until(until)
        events[name] = own
    now, watched = readings.time.max(), len(readings.time)
    for own in filter(None, events.values()):
        readings = without_downtime(readings, own)
    if down := watched - len(readings.time):
        notes.append(f"rows between a failure and its repair are left out: {down:,}")

    found, visits = Components[Lives](), logs.visits()
    for name in names:
        own, rows = events[name], readings
        if own and schema.timeline:
            own = held_down(own, now, logs.day)
            rows = without_downtime(readings, own)
        lives = cut(rows, own, schema)
        found[name] = lives.replace(
            origin=f"{lives.origin}, {name}" if name else lives.origin,
            component=name,
            visits=visits,
            remarks=tuple(dict.fromkeys(notes)),
            ends_given=lives.ends_given or (readings.all_failed and bool(layout.failed)),
        )
    return found


def _choose_components(
    logs: Logs, layout: "Layout", modelled: Sequence[str] | None, notes: list[str]
) -> list[str]:
    logged = sorted(logs.components, key=natural)
    names = (logged or [WHOLE]) if modelled is None else list(modelled)
    if layout.component is not None:
        if layout.component not in {*names, *logged}:
            known = listing(logged) or "none"
            raise InputError(f"there is no component {layout.component!r}; the logs have {known}")
        return [layout.component]
    if logged and names == [WHOLE]:
        notes.append("the model is of whole assets, so work on any component counts for all")
    elif others := [name for name in logged if name not in names]:
        notes.append(f"components that have no model, and are left out: {listing(others)}")
    return names
