"""The small charts of each asset: its risk ahead, its forecasts so far, and its sensors."""

import collections
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.parts import label
from maintlog.fleet.inputs.situation import Situation
from maintlog.rul.data.faults import without_faults

SIZE = (120, 60)
"""A chart's width and height in its own units. Points are whole, which keeps the page small."""

_RISK_POINTS = 13
_FORECAST_POINTS = 11  # Each costs a forecast.
_TRACE_POINTS = 41
_TRACES = 3


class Evidence(NamedTuple):
    """What is known of one component's assets."""

    readings: rul.Lives
    model: rul.Model
    situation: Situation
    scale: Timescale


class Trace(NamedTuple):
    """One sensor through an asset's present life.

    Attributes:
        sensor: Its heading.
        line: SVG points, on a scale that the whole fleet shares, so that noise looks like none.
        latest: Its last sound reading.
    """

    sensor: str
    line: str
    latest: float


class Past(NamedTuple):
    """An asset's present life up to its last reading, which is at this `age`.

    Attributes:
        line: SVG points of the life left, as it was forecast.
        band: Those around its interval.
        traces: Of the sensors that most shorten the life, or else of those that usually do.
    """

    age: float
    line: str
    band: str
    traces: list[Trace]


def risk_lines(evidence: Evidence, look_ahead: int, wanted: Collection[str]) -> dict[str, str]:
    """By label, SVG points of the chance of having failed by each time in the look-ahead."""
    situation, scale = evidence.situation, evidence.scale
    periods = np.linspace(0, look_ahead, _RISK_POINTS)
    return {
        health.label: _points(periods / look_ahead, np.interp(periods, scale.times, failure_cdf))
        for health, failure_cdf in zip(
            situation.assets, situation.failure_cdf(scale, 0), strict=True
        )
        if health.label in wanted and health.status == "working"
    }


def pasts(evidence: Evidence, wanted: Collection[str]) -> dict[str, Past]:
    """By label, for those of the `wanted` assets that have readings."""
    readings, model = evidence.readings, evidence.model
    labels = {life: label(readings.units[life], readings.component) for life in readings.current}
    labels = {life: name for life, name in labels.items() if name in wanted}
    if not labels:
        return {}
    lives = model.read(readings.take(np.array(list(labels))))
    rows = np.linspace(lives.first, lives.last, _FORECAST_POINTS, axis=1).astype(int)
    forecast = model.forecast(lives, rows.ravel())
    mean, low, high = (
        (remaining / forecast.cap).reshape(rows.shape)
        for remaining in (forecast.rul, *forecast.interval())
    )
    tracer = _Tracer(evidence, lives)
    found = {}
    for life, name in enumerate(labels.values()):
        age = lives.age[rows[life]]
        x = age / (age[-1] or 1)
        band = _points(np.append(x, x[::-1]), np.append(low[life], high[life, ::-1]))
        found[name] = Past(age[-1], _points(x, mean[life]), band, list(tracer.traces(life, name)))
    return found


class _Tracer:
    """Draws the sensors of some `lives`, without the readings that the model leaves out."""

    def __init__(self, evidence: Evidence, lives: rul.Lives) -> None:
        model, assets = evidence.model, evidence.situation.assets
        self._lives = without_faults(lives, model.limits)
        self._lowest = np.fmin.reduce(self._lives.values)
        self._range = np.fmax.reduce(self._lives.values) - self._lowest
        inputs = lives.schema.inputs
        self._columns = {
            inputs[index].column: index for index in model.sensors if inputs[index].level is None
        }
        self._drivers = {health.label: health.drivers for health in assets}
        votes = collections.Counter(name for health in assets for name in health.drivers)
        self._usual = sorted(self._columns, key=lambda name: -votes[name])

    def traces(self, life: int, name: str) -> Iterator[Trace]:
        """Those of one life, whose asset has that label."""
        rows = slice(*self._lives.starts[life : life + 2])
        age = self._lives.age[rows]
        ranked = dict.fromkeys([*self._drivers[name], *self._usual[:_TRACES]])
        for sensor in [sensor for sensor in ranked if sensor in self._columns][:_TRACES]:
            column = self._columns[sensor]
            values = self._lives.values[rows, column]
            sound = ~np.isnan(values)
            if sound.any():
                height = (values[sound] - self._lowest[column]) / (self._range[column] or 1)
                line = _points(_thinned(age[sound] / (age[-1] or 1)), _thinned(height))
                yield Trace(sensor, line, float(values[sound][-1]))


def _thinned(values: np.ndarray) -> np.ndarray:
    """The means of at most `_TRACE_POINTS` runs of them."""
    edges = np.linspace(0, len(values), min(len(values), _TRACE_POINTS) + 1).astype(int)
    return np.add.reduceat(values, edges[:-1]) / np.diff(edges)


def _points(x: np.ndarray, y: np.ndarray) -> str:
    """From shares of the width and of the height."""
    pixels = np.column_stack([x, 1 - y]) * SIZE
    return " ".join(map(str, pixels.round().astype(int).ravel().tolist()))
