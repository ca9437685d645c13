"""Distances by name: plain ones, and TSPLIB's with their own rounding."""

from collections.abc import Callable

import numpy as np

from maintlog.core.geometry import EARTH_KM, great_circle, on_sphere, straight

STRAIGHT, GREAT_CIRCLE, MATRIX = "straight", "great-circle", "EXPLICIT"

_TSPLIB_PI, _TSPLIB_EARTH_KM = 3.141592, 6378.388


def _nearest(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5)


def degrees(points: np.ndarray) -> np.ndarray:
    """From TSPLIB's GEO form, in which the decimals are minutes."""
    return np.trunc(points) + (points - np.trunc(points)) * 5 / 3


def _geo(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    kilometres = great_circle(*(degrees(points) * _TSPLIB_PI / np.pi for points in (start, end)))
    return np.floor(kilometres * _TSPLIB_EARTH_KM / EARTH_KM + 1)


METRICS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    STRAIGHT: straight,
    GREAT_CIRCLE: great_circle,
    **dict.fromkeys(("EUC_2D", "EUC_3D"), lambda a, b: _nearest(straight(a, b))),
    **dict.fromkeys(("MAN_2D", "MAN_3D"), lambda a, b: _nearest(np.abs(a - b).sum(-1))),
    **dict.fromkeys(("MAX_2D", "MAX_3D"), lambda a, b: _nearest(np.abs(a - b).max(-1))),
    "CEIL_2D": lambda a, b: np.ceil(straight(a, b)),
    "ATT": lambda a, b: np.ceil(np.sqrt(np.sum((a - b) ** 2, -1) / 10)),
    "GEO": _geo,
}


def embed(metric: str, coords: np.ndarray) -> np.ndarray | None:
    """`[n, 3]` points whose straight distances are nearly the metric's, if there are such."""
    if metric in (GREAT_CIRCLE, "GEO"):
        return EARTH_KM * on_sphere(coords if metric == GREAT_CIRCLE else degrees(coords))
    if metric[:3] in ("MAN", "MAX") or metric == MATRIX:
        return None
    return np.pad(coords, ((0, 0), (0, 3 - coords.shape[1]))) / (10**0.5 if metric == "ATT" else 1)
