"""Where each unit stands: running, down or renewed, and what to know about its readings."""

from typing import NamedTuple

import numpy as np

from maintlog.rul.data.faults import describe_faults, find_faults
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import Forecast, SurvivalCurves
from maintlog.rul.model import Model

_IDLE_SHARE = 0.02  # A sensor at this share of what it reads on a new unit shows no activity.
_RECENT_ROWS = 100  # Older faults hardly bear on a forecast, and are not named with it.


class Snapshot(NamedTuple):
    """Units at `R` of their readings.

    Attributes:
        lives: The model's inputs, in which a unit renewed since its last reading is new.
        rows: `[R]`, in `lives`.
        time: `[R]`, from which the `forecast` counts: that of the row, or of the renewal.
        last_reading: `[R]`, the time of the row.
        down: `bool[R]`: the unit has failed, and nothing shows that it runs again.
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
    down = lives.failed[lives.life] & (lives.remaining == 0) & lives.ends_given
    forecast = model.forecast(lives)
    return Snapshot(lives, rows, forecast, lives.time, lives.time, down, [None] * len(rows))


def at_present(model: Model, lives: Lives) -> Snapshot:
    """Each unit at its last reading. Rows with no sensor's value count as absent."""
    lives = lives.take(lives.current)
    has_values = ~np.isnan(lives.values[:, model.sensors]).all(axis=1)
    rows = lives.latest(has_values)[lives.last]
    rows = np.where(rows >= 0, rows, lives.last)
    show, time = lives.schema.show, lives.time[rows]
    down = lives.failed & (lives.remaining[lives.last] == 0) & lives.ends_given
    renewed = np.zeros(len(lives), bool)
    remarks: list[list[str]] = [["its record ends in a failure"] if one else [] for one in down]

    for life, unit in enumerate(lives.units):
        if (event := lives.last_events.get(unit)) is None:
            continue
        if not np.isnan(lives.renewed[life]) and event.down:
            down[life], remarks[life] = True, [f"it failed at {show(event.time)}"]
        elif not np.isnan(lives.renewed[life]):
            down[life], renewed[life], time[life] = False, True, event.time
            remarks[life] = [f"renewed at {show(event.time)}, with no readings since"]
        elif event.down and (sign := _sign_of_idling(model, lives, life, has_values)):
            down[life], remarks[life] = True, [f"it failed at {show(event.time)}, and {sign} since"]

    last_reading = lives.time[rows]
    lives = _as_new(lives, renewed, model.sensors)
    forecast = model.forecast(lives, rows)
    for life, doubts in enumerate(_doubts(model, lives, rows, forecast)):
        remarks[life] = remarks[life] or doubts
    notes = ["; ".join(own) or None for own in remarks]
    return Snapshot(lives, rows, forecast, time, last_reading, down, notes)


def _sign_of_idling(model: Model, lives: Lives, life: int, has_values: np.ndarray) -> str:
    """What shows that the unit has not run in all this life's readings; empty if it has."""
    rows = slice(*lives.starts[life : life + 2])
    if model.sensors and not has_values[rows].any():
        return "its readings have been blank"
    for one, limits, values in zip(
        lives.schema.inputs, model.limits, lives.values[rows].T, strict=False
    ):
        values = values[~np.isnan(values)]
        idle = np.abs(values) < _IDLE_SHARE * abs(limits.new)
        if limits.continuous and len(values) and idle.all():
            return f"{one.column} has stood at zero"
    return ""


def _as_new(lives: Lives, renewed: np.ndarray, sensors: list[int]) -> Lives:
    """With these lives at age 0, and their sensors blank. Attributes stay."""
    if not renewed.any():
        return lives
    blank, values = renewed[lives.life], lives.values.copy()
    values[np.ix_(blank, sensors)] = np.nan
    age = np.where(blank, 0, lives.age)
    return lives.replace(values=values, age=age, age_known=lives.age_known | renewed)


def _doubts(model: Model, lives: Lives, rows: np.ndarray, forecast: Forecast) -> list[list[str]]:
    """For each life: its absent columns, its faulty readings, and whether it is unfamiliar."""
    unseen = ~np.logical_or.reduceat(~np.isnan(lives.values), lives.starts[:-1])
    faults = find_faults(lives, model.limits)
    unfamiliar = np.zeros(len(lives), bool)
    if isinstance(forecast, SurvivalCurves):
        unfamiliar = forecast.unfamiliar
    found = []
    for life, row in enumerate(rows):
        blank = dict.fromkeys(
            lives.schema.inputs[one].column for one in np.flatnonzero(unseen[life])
        )
        recent = slice(max(lives.starts[life], row - _RECENT_ROWS), row + 1)
        doubts = [
            f"no values of {', '.join(blank)}" * bool(blank),
            describe_faults(lives, faults, recent),
            "its age or readings are unlike any in training, so its interval is wide"
            * bool(unfamiliar[life]),
        ]
        found.append(list(filter(None, doubts)))
    return found
