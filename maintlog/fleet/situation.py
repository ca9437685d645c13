"""The state of each asset now, from its readings, the log and what the user says."""

import dataclasses
from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError, listing
from maintlog.dispatch import Network
from maintlog.dispatch.status import Status
from maintlog.fleet.calibration import Calibration
from maintlog.fleet.clock import STALE, Clock, usual_gap
from maintlog.fleet.records import LEVEL
from maintlog.rul.prediction import present


@dataclasses.dataclass(frozen=True)
class Health:
    """One asset, as of now. Times are in the readings' unit. Without readings they are None.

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
    """`signal` and `median` are `[M]`, in periods, and infinite where nothing is known."""

    assets: list[Health]
    signal: np.ndarray
    median: np.ndarray
    notes: list[str]


def match(readings: rul.Lives, sites: Network) -> list[str]:
    """Notes on assets that are in only one of the two."""
    units = readings.units[readings.current].tolist()
    homeless = [unit for unit in units if unit not in sites.positions]
    if len(homeless) == len(units):
        raise InputError(
            f"{readings.origin}: none of its units ({listing(units, 3)}) is among the sites' "
            f"assets ({listing(sites.names, 3)}); they must have the same ids"
        )
    known = set(units)
    cases = {
        "readings with no site, which are not planned": homeless,
        "sites with no readings, which are visited only once they have failed": [
            name for name in sites.names if name not in known
        ],
    }
    return [f"{case}: {', '.join(names)}" for case, names in cases.items() if names]


def assess(
    readings: rul.Lives,
    model: rul.Model,
    calibration: Calibration,
    sites: Network,
    status: Status,
    clock: Clock,
    look_ahead: int,
) -> Situation:
    """A forecast from an old reading is moved on to now, given that the asset still runs."""
    lives, current = present(readings)[0], readings.current
    forecast, renewed = model.forecast(lives, lives.last[current]), readings.renewed[current]
    last = readings.time[readings.last[current]]
    elapsed = np.zeros(len(last))
    if clock.now is not None:
        elapsed = (clock.now - np.fmax(last, renewed)) / clock.unit
    low, signal, median, high = (
        forecast.later(elapsed, level) for level in (0.05, LEVEL, 0.5, 0.95)
    )
    mean = np.where(elapsed > 0, median, forecast.rul)
    ended = ~np.isnan(renewed) | (readings.remaining[readings.last[current]] == 0)
    down = readings.failed[current] & readings.ends_given & ended
    stale = elapsed > STALE * usual_gap(readings)
    ahead = calibration.failing[:, min(look_ahead, calibration.failing.shape[1] - 1)]
    risk = ahead[calibration.grade(signal / clock.period)]

    assets = [Health(name, "unknown", note="no readings") for name in sites.names]
    periods = np.full((2, len(assets)), np.inf)
    for index, one in enumerate(rul.predict(readings, model)):
        if (place := sites.positions.get(one.unit)) is None:
            continue
        note = f"stale: no readings since {one.last_reading}" if stale[index] else one.note
        if down[index]:
            note = "its record ends in a failure; list it as healthy in --status if it is repaired"
        assets[place] = Health(
            asset=one.unit,
            status="working",
            rul=float(mean[index]),
            low=float(min(low[index], mean[index])),
            high=float(max(high[index], mean[index])),
            risk=float(risk[index]),
            last_reading=one.last_reading,
            drivers=tuple(name for name, effect in one.drivers.items() if effect < 0),
            note=note,
        )
        periods[:, place] = np.array([signal[index], median[index]]) / clock.period
        if down[index] and one.unit not in status:
            assets[place] = _failed(assets[place])
        elif down[index]:
            assets[place], periods[:, place] = _new(assets[place], calibration, clock), np.inf
    for name, (word, _) in status.items():
        place = sites.positions[name]
        if word.casefold() == "failed":
            assets[place] = dataclasses.replace(_failed(assets[place]), note=None)
        elif word.casefold() == "repairing":
            assets[place], periods[:, place] = _new(assets[place], calibration, clock), np.inf
        elif word.casefold() == "alert":
            assets[place] = dataclasses.replace(assets[place], note="its alert does not count")
    notes = [f"{one.asset}: {one.note}" for one in assets if one.note not in (None, "no readings")]
    return Situation(assets, periods[0], periods[1], notes)


def _failed(health: Health) -> Health:
    return dataclasses.replace(health, status="failed", rul=0.0, low=0.0, high=0.0, risk=1.0)


def _new(health: Health, calibration: Calibration, clock: Clock) -> Health:
    """Its readings are of the life before."""
    life, note = calibration.life * clock.period, "renewed, so given the mean life"
    return Health(health.asset, "working", life, last_reading=health.last_reading, note=note)
