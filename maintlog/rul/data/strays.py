"""Leaves out rows whose times cannot be right, such as a mistyped year or work yet to be done."""

import numpy as np

from maintlog.core.errors import listing
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.rul.data.cutting import Readings
from maintlog.rul.data.events import Events
from maintlog.rul.data.lives import Schema

# Stray readings are few, and further from all others than both of these.
_STRAY_GAPS, _STRAY_SECONDS = 20, 60 * SECONDS["d"]
# Few is two and one in a thousand, but at most one in twenty.
_SPARE_STRAYS, _ROWS_FOR_EACH_STRAY, _LEAST_ROWS_FOR_EACH_STRAY = 2, 1000, 20
_MOST_NAMED = 5
# A log may run ahead of the readings by the longer of these, as exports are not made at once.
_AHEAD_GAPS, _AHEAD_SECONDS = 3, 7 * SECONDS["d"]
_AHEAD_SHARE = 0.25  # Of the whole record, where times are numbers and a week means nothing.


def without_strays(
    readings: Readings, events: Events | None, schema: Schema
) -> tuple[Readings, Events | None, list[str]]:
    """The readings and events that can be believed, and notes that name the others."""
    gaps = np.diff(readings.time)[np.diff(readings.unit) == 0]
    if not len(gaps):
        return readings, events, []
    gap = float(np.median(gaps))
    notes = []
    if schema.time_unit and (stray := far_from_all(readings.time, gap)).any():
        rows = _name_rows(readings.lines[stray], readings.time[stray], schema)
        notes.append(f"{readings.origin}: left out, as dated far from all other readings: {rows}")
        readings = readings.take(~stray)
    if events is None:
        return readings, None, notes

    grace = _AHEAD_SECONDS if schema.time_unit else _AHEAD_SHARE * np.ptp(readings.time)
    latest = readings.time.max() + max(_AHEAD_GAPS * gap, grace)
    believed = events.until(latest)
    # A log that also covers later lives is no fault: name only what would end a life read here.
    last_events = believed.latest()
    last_rows = np.flatnonzero(np.diff(readings.unit, append=-1))
    running = [
        name
        for name, time in zip(readings.names, readings.time[last_rows], strict=True)
        if name not in last_events or last_events[name].time < time or last_events[name].down
    ]
    ahead = (events.time > latest) & np.isin(events.assets, np.array(running, object))
    if ahead.any():
        rows = _name_rows(events.lines[ahead], events.time[ahead], schema)
        notes.append(
            f"{events.origin}: left out, as dated well after all of {readings.origin}: {rows}"
        )
    return readings, believed, notes


def far_from_all(time: np.ndarray, gap: float) -> np.ndarray:
    """`bool[N]`: the few rows that a long silence parts from all the rest."""
    ordered = np.sort(time)
    few = len(time) // _ROWS_FOR_EACH_STRAY + _SPARE_STRAYS
    few = min(few, len(time) // _LEAST_ROWS_FOR_EACH_STRAY)
    before_silence = np.flatnonzero(np.diff(ordered) > max(_STRAY_GAPS * gap, _STRAY_SECONDS))
    early = ordered[before_silence[before_silence < few]]
    late = ordered[before_silence[before_silence >= len(time) - 1 - few]]
    return (time <= early.max(initial=-np.inf)) | (time > late.min(initial=np.inf))


def _name_rows(lines: np.ndarray, times: np.ndarray, schema: Schema) -> str:
    rows = zip(lines, times, strict=True)
    return listing([f"line {line} ({schema.show(time)})" for line, time in rows], _MOST_NAMED)
