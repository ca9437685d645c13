"""The plan as one self-contained page. This file does the geometry, and `page.html` the rest."""

import math
from typing import Any

import jinja2
import numpy as np

from maintlog import rul
from maintlog.dispatch import Network
from maintlog.fleet.inputs.clock import Clock, rough
from maintlog.fleet.inputs.crews import Crew
from maintlog.fleet.orders.results import Plan

_POINTS = 60  # Of a life curve.
_MAP, _CURVE = (480, 380), (240, 80)
_MOST_LABELS = 40


def render(
    plan: Plan,
    title: str,
    network: Network,
    crew: Crew,
    clock: Clock,
    readings: rul.Lives,
    model: rul.Model,
    doubts: list[str],
) -> str:
    """`doubts` are the notes that belong with the costs. Users' text is escaped."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("maintlog.fleet.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": _figure, "rough": rough}
    places = _places(network)
    visited = {order.asset for order in plan.orders}
    rounds = [
        [network.names[here]]
        + [one.asset for one in plan.orders if one.engineer == name and one.action == "travel"]
        for name, here in zip(crew.ids, crew.location, strict=True)
    ]
    return templates.get_template("page.html").render(
        plan=plan,
        title=title,
        crew=crew.ids,
        clock=clock,
        notes=[note for note in plan.notes[plan.policy != "planner" :] if note not in doubts],
        doubts=doubts,
        places=places,
        labelled=visited if len(places) > _MOST_LABELS else places,
        rounds=[_path(np.array([places[name] for name in own])) for own in rounds if places],
        urgent=sorted(plan.assets, key=lambda one: math.inf if one.rul is None else one.rul),
        curves=_curves(readings, model),
        cap=model.problem.cap,
        map_size=_MAP,
        curve_size=_CURVE,
    )


def _figure(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:.3g}"


def _path(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _places(network: Network) -> dict[str, list[float]]:
    """Each asset on the map, to scale; none if the sites have no coordinates."""
    axes = ("lon", "lat") if network.assets[0].lat is not None else ("x", "y")
    points = np.array([[getattr(one, axis) for axis in axes] for one in network.assets], float)
    if np.isnan(points).any():
        return {}
    if axes[0] == "lon":
        east = (points[:, 0] - points[0, 0] + 180) % 360
        points[:, 0] = east * math.cos(math.radians(points[:, 1].mean()))
    points = (points - (points.min(axis=0) + points.max(axis=0)) / 2) * (1, -1)
    scale = np.max(np.ptp(points, axis=0) / (np.array(_MAP) - 70)) or 1
    spots = (points / scale + np.array(_MAP) / 2).round(1)
    return dict(zip(network.names, spots.tolist(), strict=True))


def _curves(readings: rul.Lives, model: rul.Model) -> dict[str, dict[str, Any]]:
    """Each unit's predicted life by age, and the band of its interval."""
    current = readings.current
    first, last = readings.starts[current], readings.last[current]
    rows = np.linspace(first, last, _POINTS, axis=1).astype(int)
    forecast = model.forecast(readings, rows.ravel())
    low, high = forecast.interval()
    heights = [
        (_CURVE[1] - 4 - (_CURVE[1] - 8) * part / forecast.cap).reshape(rows.shape)
        for part in (forecast.rul, low, high)
    ]
    curves = {}
    for unit, age, *own in zip(readings.units[current], readings.age[rows], *heights, strict=True):
        line, below, above = (np.c_[(_CURVE[0] - 6) * age / (age[-1] or 1), y] for y in own)
        band = _path(np.vstack([below, above[::-1]]))
        curves[unit] = {"line": _path(line), "band": band, "end": line[-1].round(1), "age": age[-1]}
    return curves
