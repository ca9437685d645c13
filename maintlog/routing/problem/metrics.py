"""Distances by name: plain ones, and TSPLIB's with their own rounding."""

from collections.abc import Callable

import numpy as np

from maintlog.core.geometry import EARTH_KM, great_circle, on_sphere, straight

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
    if metric == GREAT_CIRCLE:
        return points
    return np.trunc(points) + (points - np.trunc(points)) * 5 / 3


def _geo(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    start, end = (degrees("GEO", points) * _TSPLIB_PI / np.pi for points in (start, end))
    kilometres = great_circle(start, end)
    return np.floor(kilometres * _TSPLIB_EARTH_KM / EARTH_KM + 1)


METRICS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    STRAIGHT: straight,
    GREAT_CIRCLE: great_circle,
    **dict.fromkeys(("EUC_2D", "EUC_3D"), lambda a, b: _round_half_up(straight(a, b))),
    **dict.fromkeys(("MAN_2D", "MAN_3D"), lambda a, b: _round_half_up(np.abs(a - b).sum(-1))),
    **dict.fromkeys(("MAX_2D", "MAX_3D"), lambda a, b: _round_half_up(np.abs(a - b).max(-1))),
    "CEIL_2D": lambda a, b: np.ceil(straight(a, b)),
    "ATT": lambda a, b: np.ceil(np.sqrt(np.sum((a - b) ** 2, -1) / 10)),
    "GEO": _geo,
}


def embed(metric: str, coords: np.ndarray) -> np.ndarray | None:
    """`[n, 3]` points whose straight distances are nearly the metric's, if there are such."""
    if metric in GEOGRAPHIC:
        return EARTH_KM * on_sphere(degrees(metric, coords))
    if metric.startswith(("MAN", "MAX")) or metric == MATRIX:
        return None
    points = np.pad(coords, ((0, 0), (0, 3 - coords.shape[1])))
    return points / 10**0.5 if metric == "ATT" else points
