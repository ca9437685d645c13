"""The plan as one self-contained page. This file does the geometry, and `page.html` the rest."""

import math
from typing import NamedTuple

import jinja2
import numpy as np

from maintlog import rul
from maintlog.dispatch import Network
from maintlog.fleet.inputs.clock import Clock, rough
from maintlog.fleet.inputs.crews import Crew
from maintlog.fleet.inputs.parts import label
from maintlog.fleet.orders.results import Plan

# In the drawings' own units, which are about pixels. Sizes are widths and heights.
_MAP_SIZE = (480, 380)
_MAP_MARGINS = 70  # Both sides together, for the labels.
_CURVE_SIZE = (240, 80)
_CURVE_MARGIN = 4  # Above and below, for the dot at the last reading,
_CURVE_RIGHT_MARGIN = 6  # and to its right.
_CURVE_POINTS = 60
_MOST_LABELS = 40  # On the map. With more they cover each other.
_MOST_DOWN = 6  # Cards above the engineers' orders, which must stay on the first screen.


class _LifeCurve(NamedTuple):
    """A unit's predicted life by age, as SVG points.

    Attributes:
        line: Of the mean.
        band: Around its interval.
        end: The last point of the line, which is at this `age`.
    """

    line: str
    band: str
    end: np.ndarray
    age: float


def render(
    plan: Plan,
    title: str,
    network: Network,
    crew: Crew,
    clock: Clock,
    readings: rul.Components[rul.Lives],
    models: rul.Components[rul.Model],
    cost_notes: list[str],
) -> str:
    """The page's HTML, with users' text escaped. `cost_notes` are shown beside the costs."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("maintlog.fleet.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": _figure, "rough": rough}
    places = _map_places(network)
    curves: dict[str, _LifeCurve] = {}
    for name, model in models.items():
        curves |= _life_curves(readings[name], model)
    # Where a rule made the orders, the first note says so, and heads the page.
    notes = plan.notes if plan.policy == "planner" else plan.notes[1:]
    return templates.get_template("page.html").render(
        plan=plan,
        title=title,
        crew=crew.ids,
        clock=clock,
        data_notes=[note for note in notes if note not in cost_notes],
        cost_notes=cost_notes,
        most_down=_MOST_DOWN,
        places=places,
        labelled=_labelled(plan),
        rounds=_rounds(plan, network, crew, places) if places else [],
        by_urgency=sorted(plan.assets, key=lambda one: math.inf if one.rul is None else one.rul),
        curves=curves,
        caps={name: model.problem.cap for name, model in models.items()},
        map_size=_MAP_SIZE,
        curve_size=_CURVE_SIZE,
    )


def _figure(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:.3g}"


def _svg_points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _map_places(network: Network) -> dict[str, list[float]]:
    """Each asset on the map, to scale; none if all are in one place."""
    if network.assets[0].lat is None:
        points = np.array([(asset.x, asset.y) for asset in network.assets], float)
    else:
        longitude, latitude = np.array([(one.lon, one.lat) for one in network.assets], float).T
        east = (longitude - longitude[0] + 180) % 360  # Unbroken at the date line.
        points = np.column_stack([east * math.cos(math.radians(latitude.mean())), latitude])
    units_per_pixel = np.max(np.ptp(points, axis=0) / (np.array(_MAP_SIZE) - _MAP_MARGINS))
    if not units_per_pixel:
        return {}
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    offsets = (points - centre) * (1, -1) / units_per_pixel  # SVG's y runs downwards.
    pixels = (offsets + np.array(_MAP_SIZE) / 2).round(1)
    return {asset.name: place for asset, place in zip(network.assets, pixels.tolist(), strict=True)}


def _labelled(plan: Plan) -> set[str]:
    """The assets that the map names: all, or of many the first to be visited."""
    assets = {health.asset for health in plan.assets}
    if len(assets) <= _MOST_LABELS:
        return assets
    visited = list(dict.fromkeys(order.asset for order in plan.orders))
    return set(visited[: _MOST_LABELS // 2])


def _rounds(plan: Plan, network: Network, crew: Crew, places: dict[str, list[float]]) -> list[str]:
    """Each engineer's path on the map."""
    stops = {
        name: [network.assets[here].name]
        for name, here in zip(crew.ids, crew.location, strict=True)
    }
    for order in plan.orders:
        if order.action == "travel":
            stops[order.engineer].append(order.asset)
    return [_svg_points(np.array([places[name] for name in path])) for path in stops.values()]


def _life_curves(readings: rul.Lives, model: rul.Model) -> dict[str, _LifeCurve]:
    """By the unit's label, from the forecasts at evenly spread readings of its present life."""
    current = readings.current
    first, last = readings.starts[current], readings.last[current]
    rows = np.linspace(first, last, _CURVE_POINTS, axis=1).astype(int)
    forecast = model.forecast(readings, rows.ravel())
    width, height = _CURVE_SIZE

    def to_y(remaining: np.ndarray) -> np.ndarray:
        rise = (height - 2 * _CURVE_MARGIN) * remaining / forecast.cap
        return (height - _CURVE_MARGIN - rise).reshape(rows.shape)

    mean_y, low_y, high_y = map(to_y, (forecast.rul, *forecast.interval()))
    curves = {}
    for index, unit in enumerate(readings.units[current]):
        age = readings.age[rows[index]]
        x = (width - _CURVE_RIGHT_MARGIN) * age / (age[-1] or 1)
        line, lower, upper = (np.column_stack([x, y[index]]) for y in (mean_y, low_y, high_y))
        band = np.vstack([lower, upper[::-1]])
        curves[label(unit, readings.component)] = _LifeCurve(
            _svg_points(line), _svg_points(band), line[-1].round(1), age[-1]
        )
    return curves
