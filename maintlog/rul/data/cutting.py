"""Cuts each unit's readings into lives, and settles their ages and how they ended."""

from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.rul.data.events import Events
from maintlog.rul.data.lives import Lives, Schema


class Readings(NamedTuple):
    """Rows in order of unit and time. `unit` indexes `names`; `flags` is a `failed` column.

    `going_on` marks the units whose later rows were left out. With `all_failed`, every record
    ends in a failure, unless the log says that it was renewed.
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
        )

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


def cut(readings: Readings, events: Events | None, schema: Schema) -> Lives:
    """A reading at the time of an event belongs to the life that the event ends."""
    unit, time = readings.unit, readings.time
    step = schema.step
    born, ended, failure, absent, unwatched = _surrounding_events(readings, events)
    fresh = (unit[1:] != unit[:-1]) | (np.nan_to_num(born[1:], nan=-np.inf) >= time[:-1])
    starts = np.flatnonzero(np.r_[True, fresh, True])
    first, last = starts[:-1], starts[1:] - 1
    logged = ~np.isnan(born[first])
    assumed = 0 if schema.time_is_age else time[first] - step * bool(schema.time_unit)
    birth = np.where(logged, born[first], assumed)
    age = (time - np.repeat(birth, np.diff(starts))) / step
    end = np.where(np.isnan(ended[last]), age[last], (ended[last] - birth) / step)
    failed = failure[last]
    labelled = ~np.isnan(readings.label)
    if readings.flags is not None:
        failed |= _flagged(readings, readings.flags, starts)
    elif labelled.any() and not events:
        final = np.maximum.reduceat(np.where(labelled, np.arange(len(age)), -1), first)
        failed = final >= 0
        end = np.where(failed, np.maximum(end, (age + readings.label)[final]), end)
    if readings.all_failed:
        going_on = False if readings.going_on is None else readings.going_on[unit[first]]
        failed |= np.isnan(ended[last]) & np.logical_not(going_on)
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
        age_known=logged | schema.time_is_age,
        renewed=ended[last],
        ends_given=bool(events or readings.flags is not None or labelled.any()),
        absent=absent,
        unwatched=unwatched,
        last_events=events.latest() if events else {},
    )
    return _average(lives, step) if schema.averaged else lives


def _surrounding_events(
    readings: Readings, events: Events | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...], int]:
    """For each row: the times of the events before and after it, and whether that is a failure.

    Then `Lives.absent` and `Lives.unwatched`.
    """
    born, ended = np.full((2, len(readings.time)), np.nan)
    failure = np.zeros(len(born), bool)
    if events is None:
        return born, ended, failure, (), 0
    edges = np.searchsorted(readings.unit, np.arange(len(readings.names) + 1))
    logged: dict[str, list[int]] = {}
    for index, asset in enumerate(events.assets):
        logged.setdefault(asset, []).append(index)
    unseen = 0
    for name, start, stop in zip(readings.names, edges, edges[1:], strict=False):
        if own := logged.pop(name, None):
            times = np.r_[np.nan, events.time[own], np.nan]
            following = np.searchsorted(events.time[own], readings.time[start:stop])
            born[start:stop], ended[start:stop] = times[following], times[following + 1]
            failure[start:stop] = np.append(events.failure[own], False)[following]
            unseen += np.delete(events.failure[own], following[following < len(own)]).sum()
    return born, ended, failure, tuple(logged), int(unseen)


def _flagged(readings: Readings, flags: np.ndarray, starts: np.ndarray) -> np.ndarray:
    count, last = np.add.reduceat(flags, starts[:-1], dtype=int), flags[starts[1:] - 1]
    if (odd := (count != last) & (count != np.diff(starts))).any():
        row = starts[odd.argmax()] + flags[starts[odd.argmax()] :].argmax()
        raise InputError(
            f"{readings.origin}: line {readings.lines[row]}: unit "
            f"{readings.names[readings.unit[row]]!r} is marked as failed, but has later readings. "
            "Mark its last row or all its rows; for several lives use --events"
        )
    return last


def _average(lives: Lives, step: float) -> Lives:
    """One row for each period, with the time of its last reading."""
    opens = np.append(True, np.diff(lives.time // step) != 0)
    opens[lives.starts[:-1]] = True
    first = np.flatnonzero(opens)
    last, given = np.append(first[1:], len(opens)) - 1, ~np.isnan(lives.values)
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.where(given, lives.values, 0), first) / np.add.reduceat(
            given, first, dtype=int
        )
    return lives.replace(
        starts=np.searchsorted(first, lives.starts),
        values=means,
        **{name: getattr(lives, name)[last] for name in ("time", "age", "label")},
    )
