"""Cuts each unit's readings into lives, and settles their ages and how they ended."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.zones import local
from maintlog.rul.data.events import Events
from maintlog.rul.data.lives import NO_ROW, Lives, Schema


class Readings(NamedTuple):
    """`N` rows, in order of unit and time, before they are cut into lives.

    Attributes:
        origin: What to call the data in a message.
        lines: `[N]`, each row's line in the file.
        names: `[U]`, of the units.
        unit: `[N]`, indices of those.
        time: `[N]`, as in the file; dates are seconds since 1970.
        values: `[N, inputs]`, NaN where missing.
        label: `[N]`, the file's own RUL column, NaN where it has none.
        flags: `bool[N]`, the file's marks of failure, if it has any.
        all_failed: Whether every record ends in a failure, unless the log says it was renewed.
        going_on: `bool[U]`, the units whose later rows were left out.
    """

    origin: str
    lines: np.ndarray
    names: np.ndarray
    unit: np.ndarray
    time: np.ndarray
    values: np.ndarray
    label: np.ndarray
    flags: np.ndarray | None
    all_failed: bool = False
    going_on: np.ndarray | None = None

    def take(self, kept: np.ndarray) -> "Readings":
        """The rows where `kept` holds."""
        present, unit = np.unique(self.unit[kept], return_inverse=True)
        return self._replace(
            lines=self.lines[kept],
            names=self.names[present],
            unit=unit,
            time=self.time[kept],
            values=self.values[kept],
            label=self.label[kept],
            flags=None if self.flags is None else self.flags[kept],
            going_on=None if self.going_on is None else self.going_on[present],
        )

    def by_unit(self) -> Iterator[tuple[str, slice]]:
        """Each unit's name and rows."""
        starts = np.searchsorted(self.unit, np.arange(len(self.names) + 1))
        return zip(self.names, map(slice, starts[:-1], starts[1:]), strict=True)

    def until(self, moment: float) -> "Readings":
        """What was known then."""
        kept = self.time <= moment
        if not kept.any():
            raise InputError(f"{self.origin}: has no reading at or before the time of --as-of")
        known = self.take(kept)
        going_on = np.isin(np.unique(self.unit[kept]), self.unit[~kept])
        return known._replace(
            label=np.where(going_on[known.unit], np.nan, known.label),
            flags=None if known.flags is None else known.flags & ~going_on[known.unit],
            going_on=going_on,
        )


class _Logged(NamedTuple):
    """What the log says of the life that each of `N` readings is in.

    Attributes:
        born: `[N]`, the time of the event before it, or of that one's repair; or NaN.
        ended: `[N]`, that of the event after it, or NaN.
        failure: `bool[N]`, whether the latter is a failure.
        absent: Assets in the log that have no readings.
        unwatched: The number of logged failures without readings before them.
    """

    born: np.ndarray
    ended: np.ndarray
    failure: np.ndarray
    absent: tuple[str, ...] = ()
    unwatched: int = 0


def cut(readings: Readings, events: Events | None, schema: Schema) -> Lives:
    """A reading at the time of an event belongs to the life that the event ends."""
    unit, time, step = readings.unit, readings.time, schema.step
    logged = _surrounding_events(readings, events)
    next_unit = unit[1:] != unit[:-1]
    after_event = np.nan_to_num(logged.born[1:], nan=-np.inf) >= time[:-1]
    starts = np.flatnonzero(np.r_[True, next_unit | after_event, True])
    first, last = starts[:-1], starts[1:] - 1

    birth_logged = ~np.isnan(logged.born[first])
    birth = np.where(birth_logged, logged.born[first], _assumed_birth(time[first], schema))
    age = (time - np.repeat(birth, np.diff(starts))) / step
    ended = logged.ended[last]
    end = np.where(np.isnan(ended), age[last], (ended - birth) / step)

    failed = logged.failure[last]
    labelled = ~np.isnan(readings.label)
    if readings.flags is not None:
        failed |= _flagged(readings, readings.flags, starts)
    elif labelled.any() and not events:
        last_labelled = np.maximum.reduceat(np.where(labelled, np.arange(len(age)), NO_ROW), first)
        failed = last_labelled != NO_ROW
        age_at_failure = (age + readings.label)[last_labelled]
        end = np.where(failed, np.maximum(end, age_at_failure), end)
    if readings.all_failed:
        record_ends = np.isnan(ended)
        if readings.going_on is not None:
            record_ends &= ~readings.going_on[unit[first]]
        failed |= record_ends

    lives = Lives(
        origin=readings.origin,
        schema=schema,
        units=readings.names[unit[first]],
        starts=starts,
        time=time,
        age=age,
        values=readings.values,
        label=readings.label,
        end=end,
        failed=failed,
        age_known=birth_logged | schema.time_is_age,
        renewed=ended,
        ends_given=bool(events or readings.flags is not None or labelled.any()),
        absent=logged.absent,
        unwatched=logged.unwatched,
        last_events=events.latest() if events else {},
    )
    return _average(lives, step) if schema.averaged else lives


def without_downtime(readings: Readings, events: Events) -> Readings:
    """Leaves out the rows from after a failure, up to its logged repair."""
    if not np.any(events.restored > events.time):
        return readings
    down = readings.time <= _surrounding_events(readings, events).born
    if down.all():
        raise InputError(f"{readings.origin}: all its rows are from while their assets were down")
    return readings.take(~down) if down.any() else readings


def _assumed_birth(first_reading: np.ndarray, schema: Schema) -> np.ndarray:
    """Time 0 if times are ages; else the first reading or, with dates, one step before it."""
    if schema.time_is_age:
        return np.zeros_like(first_reading)
    return first_reading - schema.step if schema.time_unit else first_reading


def _surrounding_events(readings: Readings, events: Events | None) -> _Logged:
    born, ended = np.full((2, len(readings.time)), np.nan)
    failure = np.zeros(len(born), bool)
    if events is None:
        return _Logged(born, ended, failure)

    unmatched, births = events.by_asset(), events.next_birth
    unwatched = 0
    for name, rows in readings.by_unit():
        if own := unmatched.pop(name, None):
            following = np.searchsorted(events.time[own], readings.time[rows])
            born[rows] = np.append(np.nan, births[own])[following]
            ended[rows] = np.append(events.time[own], np.nan)[following]
            failure[rows] = np.append(events.failure[own], False)[following]
            watched = following[following < len(own)]
            unwatched += np.delete(events.failure[own], watched).sum()
    return _Logged(born, ended, failure, tuple(unmatched), int(unwatched))


def _flagged(readings: Readings, flags: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """`bool[L]`: the lives that are marked on their last row alone, or on all their rows."""
    marks = np.add.reduceat(flags, starts[:-1], dtype=int)
    last_marked = flags[starts[1:] - 1]
    marked_early = (marks != last_marked) & (marks != np.diff(starts))
    if marked_early.any():
        start = starts[marked_early.argmax()]
        row = start + flags[start:].argmax()
        raise InputError(
            f"{readings.origin}: line {readings.lines[row]}: unit "
            f"{readings.names[readings.unit[row]]!r} is marked as failed, but has later readings. "
            "Mark its last row or all its rows; for several lives use --events"
        )
    return last_marked


def _average(lives: Lives, step: float) -> Lives:
    """One row for each period, with the time of its last reading."""
    opens_period = np.append(True, np.diff(local(lives.time, lives.schema.zone) // step) != 0)
    opens_period[lives.first] = True
    first = np.flatnonzero(opens_period)
    last = np.append(first[1:], len(opens_period)) - 1
    given = ~np.isnan(lives.values)
    sums = np.add.reduceat(np.where(given, lives.values, 0), first)
    counts = np.add.reduceat(given, first, dtype=int)
    with np.errstate(invalid="ignore"):
        means = sums / counts
    return lives.replace(
        starts=np.searchsorted(first, lives.starts),
        values=means,
        time=lives.time[last],
        age=lives.age[last],
        label=lives.label[last],
    )
