"""Distances between `[..., axes]` points, in float64."""

import numpy as np

EARTH_KM = 6371.0088


def straight(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Euclidean distances. Summing axis by axis spares a `[..., axes]` array of differences."""
    squares = ((start[..., axis] - end[..., axis]) ** 2 for axis in range(start.shape[-1]))
    return np.sqrt(sum(squares))


def on_sphere(degrees: np.ndarray) -> np.ndarray:
    """Latitudes and longitudes as points of the unit sphere."""
    lat, lon = np.moveaxis(np.radians(degrees), -1, 0)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def great_circle(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Kilometres between latitudes and longitudes."""
    chord = straight(on_sphere(start), on_sphere(end))
    return 2 * EARTH_KM * np.arcsin(np.minimum(chord / 2, 1))
