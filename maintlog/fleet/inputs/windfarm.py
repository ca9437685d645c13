"""A simulated wind farm, as the files that a planner would have. Every figure here is invented."""

import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import check_seed
from maintlog.fleet.inputs.templates import Template, write_templates
from maintlog.io.files import PathLike

SPEED = 12
"""Kilometres a day, for a barge that must be moved and set up."""

_TODAY = datetime.date(2026, 6, 1)
_DAYS_WATCHED = 900
_FIELD_CENTRES = ((54.0, 6.3), (54.3, 6.6), (54.05, 7.0), (54.35, 7.15))  # Latitude, longitude.
_FIELD_RADII = (0.05, 0.09)  # Degrees of each: a ring of about 6 km.
_TURBINES_IN_FIELD = 5
_COST_HEADINGS = ("pm_cost", "cm_cost", "downtime_cost", "pm_time", "cm_time")
_SMALL_TURBINE = (9000, 48000, 1200, 1, 4)
_LARGE_TURBINE = (14000, 80000, 2100, 2, 5)  # Every third one.
# A gearbox's life in days is a shifted Weibull.
_SHORTEST_LIFE, _LIFE_SCALE, _LIFE_SHAPE = 70, 130, 2.5
_RENEWED_EARLY = 0.1  # The share of lives that are censored by a renewal.
_SENSOR_NOISE = {  # Standard deviations, in each sensor's unit.
    "wind": 0,
    "air_temp": 0.4,
    "power": 15,
    "oil_temp": 1.0,
    "bearing_temp": 1.2,
    "vibration": 0.25,
    "particles": 5,
}


class _Weather(NamedTuple):
    """Daily means of the wind in m/s, and of the air's temperature in °C."""

    wind: np.ndarray
    air: np.ndarray


def simulate_wind_farm(folder: PathLike, seed: int = 0) -> dict[str, Path]:
    """Writes the inputs of `plan` for 20 turbines, whose gearboxes were watched for 900 days.

    Args:
        folder: Is made if need be. A file that is there already is kept.
        seed: Decides the weather, the lives and the sensors' noise.

    Returns:
        The paths of the CSV files `history`, `readings`, `events`, `sites`, `crews` and `status`.
    """
    check_seed(seed)
    turbines = len(_FIELD_CENTRES) * _TURBINES_IN_FIELD
    names = [f"WT{number + 1:02}" for number in range(turbines)]
    history, readings, events = _simulate_lives(names, np.random.default_rng(seed))
    crews = [("Barge A", "WT03", ""), ("Barge B", "WT12", str(_TODAY + datetime.timedelta(2)))]
    templates = {
        "history": Template(("turbine", "date", *_SENSOR_NOISE), history),
        "readings": Template(("turbine", "date", *_SENSOR_NOISE), readings),
        "events": Template(("asset", "time", "kind"), events),
        "sites": Template(("asset", "lat", "lon", *_COST_HEADINGS), _sites(names)),
        "crews": Template(("id", "at", "free_from"), crews),
        "status": Template(("asset", "status"), [("WT09", "failed")]),
    }
    return write_templates(folder, templates)


def _simulate_lives(
    names: list[str], random: np.random.Generator
) -> tuple[list[tuple], list[tuple], list[tuple]]:
    """The rows of the lives that have ended, of those that still run, and of the log."""
    days = np.arange(_DAYS_WATCHED + 1)
    dates = [str(_TODAY - datetime.timedelta(_DAYS_WATCHED - day)) for day in days.tolist()]
    weather = _Weather(wind=8 * random.weibull(2.5, len(days)), air=10 + 7 * np.sin(days / 58))
    history: list[tuple] = []
    readings: list[tuple] = []
    events = []
    for name in names:
        start, cause = 0, "preventive"
        while start < _DAYS_WATCHED:
            events.append((name, dates[start], cause))
            life = int(_SHORTEST_LIFE + _LIFE_SCALE * random.weibull(_LIFE_SHAPE))
            if random.random() < _RENEWED_EARLY:
                cause, end = "preventive", start + int(life * random.uniform(0.5, 0.9))
            else:
                cause, end = "failure", start + life
            watched = days[start + 1 : end + 1]
            own_weather = _Weather(weather.wind[watched], weather.air[watched])
            values = _read_sensors(random, start + life - watched, own_weather)
            table = readings if end >= _DAYS_WATCHED else history
            table += [(name, dates[day], *row) for day, row in zip(watched, values, strict=True)]
            start = end
    return history, readings, events


def _read_sensors(
    random: np.random.Generator, days_left: np.ndarray, weather: _Weather
) -> list[list[float]]:
    """Daily means. A gearbox's damage grows ever faster, and the weather hides part of it."""
    damage = np.exp(-days_left / random.uniform(35, 55)) * random.uniform(0.9, 1.1)
    wind = weather.wind * random.normal(1, 0.04, len(days_left))
    load = np.clip((wind - 2) / 10, 0, 1)
    truth = {
        "wind": wind,
        "air_temp": weather.air,
        "power": 3000 * load * (1 - 0.03 * damage),
        "oil_temp": 38 + 0.5 * weather.air + 14 * load + 7 * damage,
        "bearing_temp": 42 + 0.4 * weather.air + 10 * load + 11 * damage,
        "vibration": 1.8 + 0.9 * load + 2.4 * damage,
        "particles": 12 + 60 * damage,
    }
    clean = np.column_stack([truth[sensor] for sensor in _SENSOR_NOISE])
    noise = np.array(list(_SENSOR_NOISE.values())) * random.normal(size=clean.shape)
    return np.abs(clean + noise).round(2).tolist()


def _sites(names: list[str]) -> list[tuple]:
    """The turbines of each field stand in a ring."""
    field, place = np.divmod(np.arange(len(names)), _TURBINES_IN_FIELD)
    angle = place * 2 * np.pi / _TURBINES_IN_FIELD + field
    offsets = np.column_stack([np.sin(angle), np.cos(angle)]) * _FIELD_RADII
    places = (np.array(_FIELD_CENTRES)[field] + offsets).round(3).tolist()
    return [
        (name, *places[index], *(_SMALL_TURBINE if index % 3 else _LARGE_TURBINE))
        for index, name in enumerate(names)
    ]
