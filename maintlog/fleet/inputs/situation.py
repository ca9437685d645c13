"""The state of each asset now, from its readings, the log and what the user says."""

import dataclasses
from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError, listing
from maintlog.dispatch import Network
from maintlog.dispatch.problem.status import Status
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.clock import STALE, Clock
from maintlog.rul.data.present import at_present
from maintlog.rul.prediction import describe, find_drivers

# An unwatched asset's logged failure is taken to have been repaired after the longer of these.
_REPAIRED_PERIODS, _REPAIRED_SHARE = 7, 0.05


@dataclasses.dataclass(frozen=True)
class Health:
    """One asset, as of now. Times are in the readings' unit. If nothing is known they are None.

    Attributes:
        status: `working`, `failed` or `unknown`.
        rul: The life left, with its 90% interval from `low` to `high`.
        risk: The chance of failing within the look-ahead, if left alone.
        drivers: The sensors that most shorten the life.
    """

    asset: str
    status: str
    rul: float | None = None
    low: float | None = None
    high: float | None = None
    risk: float | None = None
    last_reading: float | str | None = None
    drivers: tuple[str, ...] = ()
    note: str | None = None


class Situation(NamedTuple):
    """The `M` sites' assets.

    Attributes:
        forecast: From the readings of `R` units.
        elapsed: `[R]`, the time units from those until now.
        row: `[M]`, each asset's place among the `R`; or -1 if its readings tell nothing of it.
        age: `[M]`, in time units; NaN if it is not known.
        pace: `[M]`, as the age model has it.
    """

    assets: list[Health]
    forecast: rul.Forecast
    elapsed: np.ndarray
    row: np.ndarray
    age: np.ndarray
    pace: np.ndarray
    notes: list[str]

    def failure_cdf(self, scale: Timescale, periods: float) -> np.ndarray:
        """`[M, T]` forecasts as they will be so many `periods` on, if nothing fails or is read."""
        later = periods * scale.period
        by_age = scale.failure_cdf_by_age(np.nan_to_num(self.age) + later, self.pace)
        curves = by_age * ~np.isnan(self.age)[:, None]
        if (watched := self.row >= 0).any():
            rows = self.row[watched]
            curves[watched] = scale.failure_cdf(
                self.forecast.take(rows), self.elapsed[rows] + later
            )
        return curves


def match(readings: rul.Lives, names: list[str]) -> list[str]:
    """Refuses readings of none of the sites' assets, and notes those that have no site."""
    units, known = readings.units[readings.current].tolist(), set(names)
    homeless = [unit for unit in units if unit not in known]
    if len(homeless) == len(units):
        raise InputError(
            f"{readings.origin}: none of its units ({listing(units, 3)}) is among the sites' "
            f"assets ({listing(names, 3)}); they must have the same ids"
        )
    return [f"readings with no site, which are not planned: {listing(homeless, 30)}"] * bool(
        homeless
    )


def assess(
    readings: rul.Lives,
    model: rul.Model,
    scale: Timescale,
    sites: Network,
    status: Status,
    clock: Clock,
    look_ahead: int,
) -> Situation:
    """A forecast from an old reading is moved on to now, given that the asset still runs."""
    snapshot, within = at_present(model, readings), look_ahead * scale.period
    elapsed = clock.since(snapshot.time)
    moved_on = snapshot.forecast.after(elapsed)
    predictions = describe(snapshot, moved_on, within, find_drivers(model, snapshot))
    places = {one.unit: place for place, one in enumerate(predictions)}
    row = np.array([places.get(name, -1) for name in sites.names])
    age = np.where(row >= 0, (snapshot.lives.age[snapshot.rows] + elapsed)[row], np.nan)
    pace = np.where(row >= 0, scale.age.pace(snapshot.lives)[row], 1)

    def by_age(place: int, known_age: float, note: str) -> Health:
        row[place], age[place] = -1, known_age
        forecast = scale.age.forecast(age[[place]], pace[place], model.problem.cap)
        figures = forecast.rul, *forecast.interval(), forecast.risk(within)
        return Health(sites.names[place], "working", *(float(one[0]) for one in figures), note=note)  # type: ignore[arg-type,misc]

    def from_log(place: int, name: str) -> Health:
        if (event := readings.last_events.get(name)) is None or clock.now is None:
            return Health(name, "unknown")
        since, when = float(clock.since(np.array([event.time]))[0]), clock.show(event.time)
        recent = since / scale.period <= max(_REPAIRED_PERIODS, _REPAIRED_SHARE * scale.life)
        if event.down and recent:
            return _failed(Health(name, "failed", note=f"it failed at {when}"))
        return by_age(place, since, f"no readings, so it is planned by its age since {when}")

    def from_readings(own: int) -> Health:
        one = predictions[own]
        stale = elapsed[own] > STALE * readings.gap and one.time == one.last_reading
        notes = [f"stale: no readings since {one.last_reading}" * bool(stale), one.note]
        if one.status == "failed":
            notes = [one.note, "list it as healthy in --status if it is repaired"]
        drivers = tuple(name for name, effect in one.drivers.items() if effect < 0)
        figures = one.rul, one.low, one.high, one.risk, one.last_reading
        return Health(
            one.unit, one.status, *figures, drivers, "; ".join(filter(None, notes)) or None
        )

    assets = []
    for place, name in enumerate(sites.names):
        health = from_readings(row[place]) if row[place] >= 0 else from_log(place, name)
        said = status[name][0].casefold() if name in status else None
        if said == "failed":
            health = dataclasses.replace(_failed(health), note=None)
        elif said == "repairing" or (said and health.status == "failed"):
            renewed = by_age(place, 0, "renewed, so it is planned by age")
            health = dataclasses.replace(renewed, last_reading=health.last_reading)
        elif said == "alert":
            health = dataclasses.replace(health, note="its alert does not count")
        assets.append(health)

    notes = [f"{one.asset}: {one.note}" for one in assets if one.note]
    if unknown := [one.asset for one in assets if one.status == "unknown"]:
        cause = (
            "sites with no readings and no logged age, which are visited only once they have failed"
        )
        notes.insert(0, f"{cause}: {', '.join(unknown)}")
    return Situation(assets, snapshot.forecast, elapsed, row, age, pace, notes)


def _failed(health: Health) -> Health:
    return dataclasses.replace(health, status="failed", rul=0.0, low=0.0, high=0.0, risk=1.0)
