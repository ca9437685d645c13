"""Distances by name: plain ones, and TSPLIB's with their own rounding."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from maintlog.core.geometry import EARTH_KM, great_circle, on_sphere, straight
from maintlog.routing.problem.units import ROUNDING_SLACK

STRAIGHT = "straight"
GREAT_CIRCLE = "great-circle"
MATRIX = "EXPLICIT"
GEOGRAPHIC = (GREAT_CIRCLE, "GEO")
"""The metrics whose coordinates are latitudes and longitudes."""

# TSPLIB's optima hold only with its own constants.
_TSPLIB_PI = 3.141592
_TSPLIB_EARTH_KM = 6378.388


def _round_half_up(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5)


def degrees(metric: str, points: np.ndarray) -> np.ndarray:
    """A geographic metric's coordinates in degrees. In TSPLIB's GEO the decimals are minutes."""
    if metric != "GEO":
        return points
    return np.trunc(points) + (points - np.trunc(points)) * 5 / 3


def _geo(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    start, end = (degrees("GEO", points) * _TSPLIB_PI / np.pi for points in (start, end))
    kilometres = great_circle(start, end)
    return kilometres * _TSPLIB_EARTH_KM / EARTH_KM


def _unchanged(values: np.ndarray) -> np.ndarray:
    return values


def _cut_to_tenths(values: np.ndarray) -> np.ndarray:
    return np.floor(values * 10 * (1 + ROUNDING_SLACK)) / 10


class Rounding(NamedTuple):
    """A way to round distances, and the number of which all are then multiples, if any."""

    apply: Callable[[np.ndarray], np.ndarray]
    step: float | None


class Metric(NamedTuple):
    """The distance between coordinates before any rounding, and the rounding that goes with it."""

    distance: Callable[[np.ndarray, np.ndarray], np.ndarray]
    rounding: Rounding


ROUNDINGS = {
    "whole": Rounding(_round_half_up, 1),
    "dimacs": Rounding(_cut_to_tenths, 0.1),
    "thousandths": Rounding(lambda values: np.round(values, 3), 0.001),
    "exact": Rounding(_unchanged, None),
}
_WHOLE, _EXACT, _UP = ROUNDINGS["whole"], ROUNDINGS["exact"], Rounding(np.ceil, 1)

METRICS = {
    STRAIGHT: Metric(straight, _EXACT),
    GREAT_CIRCLE: Metric(great_circle, _EXACT),
    **dict.fromkeys(("EUC_2D", "EUC_3D"), Metric(straight, _WHOLE)),
    **dict.fromkeys(("MAN_2D", "MAN_3D"), Metric(lambda a, b: np.abs(a - b).sum(-1), _WHOLE)),
    **dict.fromkeys(("MAX_2D", "MAX_3D"), Metric(lambda a, b: np.abs(a - b).max(-1), _WHOLE)),
    "CEIL_2D": Metric(straight, _UP),
    "ATT": Metric(lambda a, b: np.sqrt(np.sum((a - b) ** 2, -1) / 10), _UP),
    "GEO": Metric(_geo, Rounding(lambda values: np.floor(values + 1), 1)),
}


def embed(metric: str, coords: np.ndarray) -> np.ndarray | None:
    """`[n, 3]` points whose straight distances are nearly the metric's, if there are such."""
    if metric in GEOGRAPHIC:
        return EARTH_KM * on_sphere(degrees(metric, coords))
    if metric.startswith(("MAN", "MAX")) or metric == MATRIX:
        return None
    points = np.pad(coords, ((0, 0), (0, 3 - coords.shape[1])))
    return points / 10**0.5 if metric == "ATT" else points
