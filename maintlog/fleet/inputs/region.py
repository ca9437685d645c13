"""A simulated water company's region, as the files that a planner would have. All is invented."""

import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import check_seed
from maintlog.fleet.inputs.templates import Template, write_templates
from maintlog.io.files import PathLike

SPEED = "35km/h"
"""As the crow flies, for a van on country roads."""
DISTANCE_COST = 1.2
"""For each kilometre."""
TODAY = datetime.date(2026, 6, 1)
"""A Monday, and the day of the last readings."""

_DAYS_WATCHED = 150
_QUIET_DAYS = 2  # The history ends before the weekend, in which nothing was logged.
_STATIONS = 120
_TOWNS = ((52.05, 5.05), (52.16, 5.22), (52.02, 5.36), (51.95, 5.17), (52.13, 5.46), (52.2, 5.0))
_TOWN_RADII = (0.032, 0.052)  # Standard deviations, in degrees of latitude and longitude.
_SENSORS = ("flow", "current", "vibration", "bearing_temp", "pressure_drop")
_SENSOR_NOISE = (1.5, 0.25, 0.2, 1.0, 0.025)  # Standard deviations, in each sensor's unit.
_TERMS = ("pm_cost", "cm_cost", "downtime_cost", "pm_hours", "cm_hours", "skill")
_STAFFED_HOURS = ("09:00", "15:00")  # Of every ninth station, which is inside a works.


class _Part(NamedTuple):
    """One component of every station.

    Attributes:
        life_scale: Of its Weibull life, in days.
        warning: The days in which its damage grows by a factor of e.
        service_age: The mean age at which it has so far been renewed, whatever its state.
        terms: Its cells of the sites, under the `_TERMS`.
    """

    life_scale: float
    warning: float
    service_age: float
    terms: tuple


_LIFE_SHAPE = 3.0
_SHORTEST_LIFE = 20
_PARTS = {
    "filter": _Part(55, 14, 55, (80, 420, 150, 1.0, 2.0, "")),
    "pump": _Part(110, 20, 95, (350, 2100, 300, 2.0, 4.0, "electrical")),
}


def simulate_region(folder: PathLike, seed: int = 0) -> dict[str, Path]:
    """Writes the inputs of `plan` for 120 pumping stations and three technicians on shifts.

    Each station has a filter and a pump. They were watched for 150 days, in which most were
    renewed by age, so most of their lives are censored.

    Args:
        folder: Is made if need be. A file that is there already is kept.
        seed: Decides the places, the lives and the sensors' noise.

    Returns:
        The paths of the CSV files `history`, `readings`, `events`, `sites`, `crews`, `status`,
        `leave` and `jobs`.
    """
    check_seed(seed)
    random = np.random.default_rng(seed)
    names = [f"PS{number + 1:03}" for number in range(_STATIONS)]
    history, readings, events = _simulate_stations(names, random)
    site_headings = ("asset", "component", "lat", "lon", *_TERMS, "open", "close")
    crew_headings = ("id", "lat", "lon", "shift_start", "shift_end", "break", "days", "skills")
    crews = [
        ("T1", *_TOWNS[0], "07:30", "16:00", "30 min", "Mon-Fri", "electrical"),
        ("T2", *_TOWNS[4], "08:00", "16:30", "30 min", "Mon-Fri", "electrical"),
        ("T3", *_TOWNS[3], "08:00", "14:00", "", "Mon-Thu", ""),
    ]
    leave = [("T2", _date(3), _date(4)), ("all", _date(11), _date(11))]
    jobs = [
        ("PS014", "", "inspection", _date(0), _date(2), "", 1.5),
        ("PS052", "pump", "renewal", _date(8), _date(8), "T1", ""),
    ]
    job_headings = ("asset", "component", "kind", "earliest", "latest", "engineer", "hours")
    templates = {
        "history": Template(("asset", "date", *_SENSORS), history),
        "readings": Template(("asset", "date", *_SENSORS), readings),
        "events": Template(("asset", "component", "time", "kind"), events),
        "sites": Template(site_headings, _sites(names, random)),
        "crews": Template(crew_headings, crews),
        "status": Template(("asset", "component", "status"), [("PS037", "pump", "failed")]),
        "leave": Template(("id", "from", "to"), leave),
        "jobs": Template(job_headings, jobs),
    }
    return write_templates(folder, templates)


def _date(days_from_today: int) -> str:
    return str(TODAY + datetime.timedelta(int(days_from_today)))


def _simulate_stations(
    names: list[str], random: np.random.Generator
) -> tuple[list[tuple], list[tuple], list[tuple]]:
    """The rows of the history, of the readings since each station's older part, and of the log."""
    days = np.arange(-_DAYS_WATCHED, 1)
    dates = np.array([_date(day) for day in days.tolist()])
    demand = 1 + 0.1 * np.sin(2 * np.pi * days / 7) + 0.1 * np.sin(days / 45)
    history: list[tuple] = []
    readings: list[tuple] = []
    events: list[tuple] = []
    for name in names:
        damage, last_renewals = {}, []
        for component, part in _PARTS.items():
            damage[component], log = _simulate_part(part, days, random)
            events += [(name, component, _date(day), kind) for day, kind in log]
            last_renewals.append(log[-1][0])
        values = _read_sensors(random, demand, damage["filter"], damage["pump"])
        rows = [(name, date, *row) for date, row in zip(dates.tolist(), values, strict=True)]
        history += rows[:-_QUIET_DAYS]
        readings += rows[np.searchsorted(days, min(last_renewals), "right") :]
    return history, readings, sorted(events, key=lambda event: event[2])


def _simulate_part(
    part: _Part, days: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, list[tuple[int, str]]]:
    """Its damage on each of the `days`, about 1 at failure; and its log of days and kinds."""
    damage, log = np.zeros(len(days)), []
    start, kind = days[0] - int(random.uniform(2, 4) * part.life_scale), "preventive"
    while start < -_QUIET_DAYS:
        life = int(_SHORTEST_LIFE + part.life_scale * random.weibull(_LIFE_SHAPE))
        service_age = int(part.service_age * random.uniform(0.4, 1.6))
        end = start + min(life, service_age)
        if end >= days[0]:
            log.append((start, kind if start >= days[0] else "preventive"))
        if end >= -_QUIET_DAYS:  # It is still running.
            life, end = max(life, 2 - start), max(end, 0)
        watched = (start < days) & (days <= end)
        days_left = start + life - days[watched]
        growth, at_failure = part.warning * random.uniform(0.8, 1.2), random.uniform(0.8, 1.2)
        damage[watched] = at_failure * np.exp(-days_left / growth)
        start, kind = end, "failure" if life < service_age else "preventive"
    return damage, log


def _read_sensors(
    random: np.random.Generator, demand: np.ndarray, clogging: np.ndarray, wear: np.ndarray
) -> list[list[float]]:
    """Daily means. Demand moves them all, and so hides part of the damage."""
    load = demand * random.normal(1, 0.03, len(demand))
    truth = {
        "flow": 60 * load * (1 - 0.1 * clogging),
        "current": 11 * load + 1.2 * wear,
        "vibration": 1.4 + 0.6 * load + 3.0 * wear,
        "bearing_temp": 38 + 8 * load + 10 * wear,
        "pressure_drop": 0.2 * load + 0.5 * clogging,
    }
    clean = np.column_stack([truth[sensor] for sensor in _SENSORS])
    return (clean + random.normal(0, _SENSOR_NOISE, clean.shape)).round(2).tolist()


def _sites(names: list[str], random: np.random.Generator) -> list[tuple]:
    """A row for each part of each station. The stations lie around the towns."""
    towns = np.array(_TOWNS)[np.arange(len(names)) % len(_TOWNS)]
    places = random.normal(towns, _TOWN_RADII).round(4).tolist()
    return [
        (name, component, *places[index], *part.terms, *(("", "") if index % 9 else _STAFFED_HOURS))
        for index, name in enumerate(names)
        for component, part in _PARTS.items()
    ]
