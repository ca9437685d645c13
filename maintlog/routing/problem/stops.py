"""Places to visit, with what a file says about them."""

import dataclasses

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.routing.problem.metrics import (
    GEOGRAPHIC,
    GREAT_CIRCLE,
    MATRIX,
    METRICS,
    STRAIGHT,
    degrees,
)

MAX_STOPS = 20_000
MAX_MATRIX_STOPS = 5_000
MAX_COORDINATE = 1e14
"""Beyond this, float64 would not hold a tour's length to a whole unit."""

_MAX_DISTANCE = 1e18  # A file may write a huge number for "no way".


@dataclasses.dataclass(frozen=True)
class Stops:
    """`n` stops. Arrays are float64, in the file's units.

    Attributes:
        name: Their label in results.
        origin: What to call them in a message.
        ids: The file's own: numbers in TSPLIB, text in a table.
        metric: One of `straight`, `great-circle` (in km), or TSPLIB's `EDGE_WEIGHT_TYPE`s.
        coords: `[n, 2]`, x and y or latitude and longitude. With a matrix they are only drawn.
        matrix: `[n, n]` distances from row to column, where the metric is `EXPLICIT`.
        demand: `[n]`, NaN where a cell is empty.
        service: `[n]`, the time spent at each stop.
        depot: Its position, if the file marks one.
        limits: The `capacity`, `vehicles`, `shift` and `speed` that the file sets.
        others: A table's other columns, as `(heading, cells)`.
    """

    name: str
    origin: str
    ids: list[int] | list[str]
    metric: str = STRAIGHT
    coords: np.ndarray | None = None
    matrix: np.ndarray | None = None
    demand: np.ndarray | None = None
    service: np.ndarray | None = None
    depot: int | None = None
    limits: dict[str, float] = dataclasses.field(default_factory=dict)
    others: tuple[tuple[str, list[str]], ...] = ()

    def __post_init__(self) -> None:
        limit = MAX_STOPS if self.matrix is None else MAX_MATRIX_STOPS
        if not 0 < len(self.ids) <= limit:
            raise InputError(
                f"{self.origin}: has {len(self.ids):,} stops; the limit is 1 to {limit:,}"
            )
        if self.coords is not None:
            self._require(
                np.abs(self.coords) < MAX_COORDINATE,
                "a coordinate of {} is not finite, or beyond 1e14",
            )
            if self.metric == GREAT_CIRCLE:
                self._require(
                    np.abs(self.coords) <= (90, 360), "{} is not at a latitude and longitude"
                )
        if self.matrix is not None:
            self._require(
                (self.matrix >= 0) & (self.matrix < _MAX_DISTANCE),
                "a distance from {} is negative or not finite",
            )
        if self.demand is not None:
            self._require(
                ~(self.demand < 0) & ~np.isinf(self.demand),
                "the demand of {} is negative or infinite",
            )
        if self.service is not None:
            self._require(
                (self.service >= 0) & (self.service < MAX_COORDINATE),
                "the service of {} is negative or not finite",
            )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def whole(self) -> bool:
        """Whether all distances are whole numbers."""
        if self.matrix is not None:
            return bool(np.all(self.matrix == np.floor(self.matrix)))
        return self.metric not in (STRAIGHT, GREAT_CIRCLE)

    def between(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Distances by the stops' metric, with its rounding.

        Args:
            start: Positions in the stops, of any shape.
            end: Positions that broadcast with them.

        Returns:
            The distance from each start to its end, which is 0 from a stop to itself.
        """
        if self.metric == MATRIX:
            assert self.matrix is not None
            return self.matrix[start, end] * (start != end)
        assert self.coords is not None
        return METRICS[self.metric](self.coords[start], self.coords[end]) * (start != end)

    def legs(self, tour: np.ndarray) -> np.ndarray:
        """The lengths of a closed tour's edges.

        Args:
            tour: `[k]` positions in the stops.

        Returns:
            `[k]`, the distance from each to the next, and from the last to the first.
        """
        return self.between(tour, np.roll(tour, -1))

    def on_map(self) -> np.ndarray | None:
        """Where to draw the stops.

        Returns:
            `[n, 2]`: x and y, or longitude and latitude in degrees. None without coordinates.
        """
        if self.coords is None:
            return None
        if self.metric in GEOGRAPHIC:
            return degrees(self.metric, self.coords)[:, ::-1]
        return self.coords[:, :2]

    def _require(self, is_valid: np.ndarray, cause: str) -> None:
        by_stop = is_valid.reshape(len(self), -1).all(axis=1)
        if not by_stop.all():
            first_invalid = f"stop {self.ids[by_stop.argmin()]!r}"
            raise InputError(f"{self.origin}: {cause.format(first_invalid)}")


def as_numbers(values: object, what: str, origin: PathLike) -> np.ndarray:
    """`values` in float64."""
    try:
        return np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{origin}: {what} must be an array of numbers") from None
