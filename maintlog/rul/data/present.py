"""Where each unit stands: running, down or renewed, and what to know about its readings."""

from typing import NamedTuple

import numpy as np

from maintlog.rul.data.faults import describe_faults, find_faults
from maintlog.rul.data.lives import NO_ROW, Lives, column_names
from maintlog.rul.distribution import Forecast, SurvivalCurves
from maintlog.rul.model import Model

_IDLE_SHARE = 0.02  # A sensor at this share of what it reads on a new unit shows no activity.
_RECENT_ROWS = 100  # Older faults hardly bear on a forecast, and are not named with it.


class Snapshot(NamedTuple):
    """Units at `R` of their readings.

    Attributes:
        lives: The model's inputs, in which a unit renewed since its last reading is new.
        rows: `[R]`, in `lives`.
        forecast: At those rows.
        time: `[R]`, from which the `forecast` counts: that of the row, or of the renewal.
        last_reading: `[R]`, the time of the row.
        down: `bool[R]`: the unit has failed, and nothing shows that it runs again.
        notes: For each row, what to know about the unit and its data, or None.
    """

    lives: Lives
    rows: np.ndarray
    forecast: Forecast
    time: np.ndarray
    last_reading: np.ndarray
    down: np.ndarray
    notes: list[str | None]


def at_every_row(model: Model, lives: Lives) -> Snapshot:
    """A unit is down at the reading that found it failed."""
    rows = np.arange(len(lives.age))
    down = _found_failed(lives)
    forecast = model.forecast(lives)
    return Snapshot(lives, rows, forecast, lives.time, lives.time, down, [None] * len(rows))


def at_present(model: Model, lives: Lives) -> Snapshot:
    """Each unit at its last reading. Rows with no sensor's value count as absent."""
    lives = lives.take(lives.current)
    has_values = ~np.isnan(lives.values[:, model.sensors]).all(axis=1)
    rows = lives.latest(has_values)[lives.last]
    rows = np.where(rows != NO_ROW, rows, lives.last)
    last_reading = lives.time[rows]
    time = last_reading.copy()
    down = _found_failed(lives)[lives.last]
    renewed = np.zeros(len(lives), bool)
    remarks = ["its record ends in a failure" if failed else "" for failed in down]

    for life, unit in enumerate(lives.units):
        if (event := lives.last_events.get(unit)) is None:
            continue
        when = lives.schema.show(event.time)
        after_last_reading = not np.isnan(lives.renewed[life])
        if after_last_reading and event.down:
            down[life] = True
            remarks[life] = f"it failed at {when}"
        elif after_last_reading:
            down[life] = False
            renewed[life] = True
            time[life] = event.time
            remarks[life] = f"renewed at {when}, with no readings since"
        elif event.down and (sign := _sign_of_idling(model, lives, life, has_values)):
            down[life] = True
            remarks[life] = f"it failed at {when}, and {sign} since"

    lives = _as_new(lives, renewed, model.sensors)
    forecast = model.forecast(lives, rows)
    doubts = _doubts(model, lives, rows, forecast)
    notes = [remark or doubt or None for remark, doubt in zip(remarks, doubts, strict=True)]
    return Snapshot(lives, rows, forecast, time, last_reading, down, notes)


def _found_failed(lives: Lives) -> np.ndarray:
    """`bool[N]`: the readings at which the data says that the unit has failed."""
    return lives.failed[lives.life] & (lives.remaining == 0) & lives.ends_given


def _sign_of_idling(model: Model, lives: Lives, life: int, has_values: np.ndarray) -> str:
    """What shows that the unit has not run in all this life's readings; empty if it has."""
    rows = slice(*lives.starts[life : life + 2])
    if model.sensors and not has_values[rows].any():
        return "its readings have been blank"
    for column, limits in enumerate(model.limits):
        values = lives.values[rows, column]
        values = values[~np.isnan(values)]
        idle = np.abs(values) < _IDLE_SHARE * abs(limits.new)
        if limits.continuous and len(values) and idle.all():
            return f"{lives.schema.inputs[column].column} has stood at zero"
    return ""


def _as_new(lives: Lives, renewed: np.ndarray, sensors: list[int]) -> Lives:
    """With these lives at age 0, and their sensors blank. Attributes stay."""
    if not renewed.any():
        return lives
    blank = renewed[lives.life]
    values = lives.values.copy()
    values[np.ix_(blank, sensors)] = np.nan
    age = np.where(blank, 0, lives.age)
    return lives.replace(values=values, age=age, age_known=lives.age_known | renewed)


def _doubts(model: Model, lives: Lives, rows: np.ndarray, forecast: Forecast) -> list[str]:
    """For each life: its absent columns, its faulty readings, and whether it is unfamiliar."""
    never_read = np.logical_and.reduceat(np.isnan(lives.values), lives.first)
    faults = find_faults(lives, model.limits)
    unfamiliar = np.zeros(len(lives), bool)
    if isinstance(forecast, SurvivalCurves):
        unfamiliar = forecast.unfamiliar
    notes = []
    for life, row in enumerate(rows):
        doubts = []
        if blank := column_names(lives.schema.inputs_at(np.flatnonzero(never_read[life]))):
            doubts.append(f"no values of {', '.join(blank)}")
        recent = slice(max(lives.starts[life], row - _RECENT_ROWS), row + 1)
        if faulty := describe_faults(lives, faults, recent):
            doubts.append(faulty)
        if unfamiliar[life]:
            doubts.append("its age or readings are unlike any in training, so its interval is wide")
        notes.append("; ".join(doubts))
    return notes
