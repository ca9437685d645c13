"""The geometry of the report's maps."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from maintlog.dispatch import Network

SIZE = (480, 400)
"""The width and height, in the drawing's own units, which are about pixels."""

_MARGINS = 56  # Both sides together, for the labels.


class Places(NamedTuple):
    """Where the assets are.

    Attributes:
        points: By name, x and y, or longitude and latitude. It is empty if nothing is known.
        on_globe: Whether they are the latter.
    """

    points: dict[str, Sequence[float]]
    on_globe: bool

    @staticmethod
    def of(network: Network) -> "Places":
        """Those of a network's assets."""
        on_globe = network.assets[0].lat is not None
        points = [(one.lon, one.lat) if on_globe else (one.x, one.y) for one in network.assets]
        names = [asset.name for asset in network.assets]
        return Places(dict(zip(names, np.array(points, float).tolist(), strict=True)), on_globe)


class Map:
    """Draws places to scale, so that all of them and any `homes` fit.

    Attributes:
        assets: Each one's pixel, by name. It is empty if all are in one place.
        on_globe: Whether places are longitudes and latitudes.
    """

    def __init__(self, places: Places, homes: Iterable[Sequence[float]]) -> None:
        self.assets: dict[str, list[float]] = {}
        self.on_globe = places.on_globe
        if not places.points:
            return
        points = np.array([*places.points.values(), *homes], float)
        self._reference = points[0, 0]
        self._shrinkage = math.cos(math.radians(points[:, 1].mean()))
        plane = self._on_plane(points)
        self._centre = (plane.min(axis=0) + plane.max(axis=0)) / 2
        self._units_per_pixel = np.max(np.ptp(plane, axis=0) / (np.array(SIZE) - _MARGINS))
        if self._units_per_pixel:
            self.assets = dict(zip(places.points, self.pixels(points), strict=False))

    def path(self, assets: Iterable[str]) -> list[list[float]]:
        """The pixels of these assets in turn."""
        return [self.assets[name] for name in assets]

    def pixels(self, points: Sequence[Sequence[float]] | np.ndarray) -> list[list[float]]:
        """Where `[N, 2]` coordinates are drawn."""
        offsets = (self._on_plane(np.array(points, float)) - self._centre) / self._units_per_pixel
        return (offsets * (1, -1) + np.array(SIZE) / 2).round(1).tolist()  # SVG's y runs down.

    def _on_plane(self, points: np.ndarray) -> np.ndarray:
        if not self.on_globe:
            return points
        east = (points[:, 0] - self._reference + 180) % 360  # Unbroken at the date line.
        return np.column_stack([east * self._shrinkage, points[:, 1]])
