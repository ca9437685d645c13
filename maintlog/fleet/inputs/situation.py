"""The state of each asset now, from its readings, the log and what the user says."""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError, listing
from maintlog.dispatch.problem.status import Status
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.clock import STALE_GAPS, Clock
from maintlog.fleet.inputs.parts import label
from maintlog.io.spreadsheets.ids import refuse_lookalikes
from maintlog.rul.data.present import at_present
from maintlog.rul.prediction import describe, find_drivers

# An unwatched asset's logged failure is taken to have been repaired after the longer of these.
_REPAIRED_AFTER_PERIODS = 7
_REPAIRED_AFTER_LIVES = 0.05
_MOST_NAMED = 30  # Assets that a note lists, or that have one kind of note each.
_NO_ROW = -1


@dataclasses.dataclass(frozen=True)
class Health:
    """One asset, as of now. Times are in the readings' unit, and what is not known is None.

    Attributes:
        asset: Its name in the sites.
        status: `working`, `failed` or `unknown`.
        rul: The mean life left, up to the model's cap.
        low: The lower end of the 90% interval of the life left.
        high: Its upper end.
        risk: The chance of failing within the look-ahead, if left alone.
        last_reading: The date or time of the last reading that counts.
        drivers: The sensors that most shorten the life.
        note: What to know about this asset's data.
        component: That which this is of; None where assets have none.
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
    component: str | None = None

    @property
    def label(self) -> str:
        """The asset's name, with that of any component."""
        return label(self.asset, self.component)


class Situation(NamedTuple):
    """The assets of the `M` sites.

    Attributes:
        assets: The health of each.
        forecast: From the readings of `R` units.
        elapsed: `[R]`, the time units from those readings until now.
        row: `[M]`, each asset's place among the `R`; negative if its readings tell nothing of it.
        age: `[M]`, in time units; NaN if it is not known.
        pace: `[M]`, as the age model has it.
        notes: On the assets.
    """

    assets: list[Health]
    forecast: rul.Forecast
    elapsed: np.ndarray
    row: np.ndarray
    age: np.ndarray
    pace: np.ndarray
    notes: list[str]

    def failure_cdf(self, scale: Timescale, periods: float) -> np.ndarray:
        """`[M, T]` forecasts as they will be so many `periods` on, if nothing fails or is read.

        An asset with neither readings nor an age is not expected to fail.
        """
        later = periods * scale.period
        by_age = scale.failure_cdf_by_age(np.nan_to_num(self.age) + later, self.pace)
        failure_cdf = by_age * ~np.isnan(self.age)[:, None]
        watched = self.row != _NO_ROW
        if watched.any():
            rows = self.row[watched]
            forecast = self.forecast.take(rows)
            failure_cdf[watched] = scale.failure_cdf(forecast, self.elapsed[rows] + later)
        return failure_cdf


def match_readings(readings: rul.Lives, names: list[str]) -> list[str]:
    """Refuses readings of none of the sites' assets, and notes those that have no site."""
    units, known = readings.units[readings.current].tolist(), set(names)
    refuse_lookalikes(readings.origin, [*units, *readings.last_events], "the sites", names)
    siteless = [unit for unit in units if unit not in known]
    if len(siteless) == len(units):
        raise InputError(
            f"{readings.origin}: none of its units ({listing(units, 3)}) is among the sites' "
            f"assets ({listing(names, 3)}); they must have the same ids"
        )
    if siteless:
        named = listing(siteless, _MOST_NAMED)
        return readings.about([f"readings with no site, which are not planned: {named}"])
    return []


def assess(
    readings: rul.Lives,
    model: rul.Model,
    scale: Timescale,
    names: list[str],
    status: Status,
    clock: Clock,
    look_ahead: int,
) -> Situation:
    """Finds the state of each site's asset.

    Args:
        readings: Of the units in service, with the log's last events.
        model: What forecasts. From an old reading that is moved on to now, given that it runs.
        scale: The fleet's.
        names: The sites' assets.
        status: What the user says of some of them, which overrules the readings and the log.
        clock: The readings'.
        look_ahead: The horizon of the risks, in periods.

    Returns:
        The assets in the order of `names`.
    """
    assessor = _Assessor(readings, model, scale, clock, look_ahead * scale.period)
    states = []
    for name in names:
        state = assessor.from_data(name)
        if name in status:
            reported, _ = status[name]
            state = assessor.overruled(state, reported.casefold())
        states.append(state)
    component = readings.component or None
    assets = [dataclasses.replace(state.health, component=component) for state in states]
    return Situation(
        assets=assets,
        forecast=assessor.snapshot.forecast,
        elapsed=assessor.elapsed,
        row=np.array([state.row for state in states]),
        age=np.array([state.age for state in states], float),
        pace=np.array([state.pace for state in states], float),
        notes=_asset_notes(assets),
    )


class _State(NamedTuple):
    """One asset's entries in a `Situation`."""

    health: Health
    row: int = _NO_ROW
    age: float = np.nan
    pace: float = 1.0


class _Assessor:
    """Works out the state of one asset at a time. `within` is in time units."""

    def __init__(
        self, readings: rul.Lives, model: rul.Model, scale: Timescale, clock: Clock, within: float
    ) -> None:
        self.readings, self.scale, self.clock = readings, scale, clock
        self.stale_after = STALE_GAPS * readings.gap
        self.cap, self.within = model.problem.cap, within
        self.snapshot = snapshot = at_present(model, readings)
        self.elapsed = clock.since(snapshot.time)
        moved_on = snapshot.forecast.after(self.elapsed)
        self.predictions = describe(snapshot, moved_on, within, find_drivers(model, snapshot))
        self.rows = {prediction.unit: row for row, prediction in enumerate(self.predictions)}
        self.ages = snapshot.lives.age[snapshot.rows] + self.elapsed
        self.paces = scale.age_model.pace(snapshot.lives)

    def from_data(self, name: str) -> _State:
        """By its readings, or without any by the log."""
        return self._from_readings(self.rows[name]) if name in self.rows else self._from_log(name)

    def overruled(self, state: _State, reported: str) -> _State:
        """Given the status that the user reports."""
        health = state.health
        if reported == "failed":
            return state._replace(health=_as_failed(health, note=None))
        if reported == "repairing" or health.status == "failed":
            renewed = self._by_age(health.asset, 0, state.pace, "renewed, so it is planned by age")
            health = dataclasses.replace(renewed.health, last_reading=health.last_reading)
            return renewed._replace(health=health)
        if reported == "alert":
            health = dataclasses.replace(health, note="its alert does not count")
        return state._replace(health=health)

    def _from_readings(self, row: int) -> _State:
        prediction = self.predictions[row]
        is_old = self.elapsed[row] > self.stale_after
        renewed_since = prediction.time != prediction.last_reading
        notes = [prediction.note]
        if prediction.status == "failed":
            notes.append("list it as healthy in --status if it is repaired")
        elif is_old and not renewed_since:
            notes.insert(0, f"stale: no readings since {prediction.last_reading}")
        health = Health(
            asset=prediction.unit,
            status=prediction.status,
            rul=prediction.rul,
            low=prediction.low,
            high=prediction.high,
            risk=prediction.risk,
            last_reading=prediction.last_reading,
            drivers=tuple(name for name, effect in prediction.drivers.items() if effect < 0),
            note="; ".join(filter(None, notes)) or None,
        )
        return _State(health, row, self.ages[row], self.paces[row])

    def _from_log(self, name: str) -> _State:
        unknown = Health(name, "unknown")
        event = self.readings.last_events.get(name)
        if event is None or self.clock.now is None:
            return _State(unknown)
        age = float(self.clock.since(np.array([event.time]))[0])
        when = self.clock.show(event.time)
        repaired_after = max(_REPAIRED_AFTER_PERIODS, _REPAIRED_AFTER_LIVES * self.scale.mean_life)
        if event.down and age / self.scale.period <= repaired_after:
            return _State(_as_failed(unknown, note=f"it failed at {when}"))
        return self._by_age(name, age, 1, f"no readings, so it is planned by its age since {when}")

    def _by_age(self, name: str, age: float, pace: float, note: str) -> _State:
        forecast = self.scale.age_model.forecast(np.array([age], float), pace, self.cap)
        low, high = forecast.interval()
        health = Health(
            asset=name,
            status="working",
            rul=float(forecast.rul[0]),
            low=float(low[0]),
            high=float(high[0]),
            risk=float(forecast.risk(self.within)[0]),
            note=note,
        )
        return _State(health, _NO_ROW, age, pace)


def _as_failed(health: Health, note: str | None) -> Health:
    return dataclasses.replace(
        health, status="failed", rul=0.0, low=0.0, high=0.0, risk=1.0, note=note
    )


def _asset_notes(assets: list[Health]) -> list[str]:
    """A note for each asset that has one, but only one for a kind that very many have."""
    notes = []
    if unknown := [health.label for health in assets if health.status == "unknown"]:
        notes.append(
            "sites with no readings and no logged age, which are visited only once they have "
            f"failed: {listing(unknown, _MOST_NAMED)}"
        )
    by_kind = collections.defaultdict(list)
    for health in assets:
        if health.note:
            # Notes of one kind differ only in their dates and numbers.
            kind = "".join(filter(str.isalpha, health.note))
            by_kind[kind].append(f"{health.label}: {health.note}")
    for alike in by_kind.values():
        if len(alike) > _MOST_NAMED:
            notes.append(f"{alike[0]} (likewise {len(alike) - 1:,} more assets; see the report)")
        else:
            notes += alike
    return notes
