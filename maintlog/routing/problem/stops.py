"""Places to visit, with what a file says about them."""

import dataclasses

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.routing.problem.metrics import GREAT_CIRCLE, MATRIX, METRICS, STRAIGHT, degrees

MOST_STOPS = 20_000
MOST_MATRIX_STOPS = 5_000


@dataclasses.dataclass(frozen=True)
class Stops:
    """`n` stops. Arrays are float64, in the file's units.

    Attributes:
        origin: What to call them in a message.
        ids: The file's own: numbers in TSPLIB, text in a table.
        metric: One of `metrics.METRICS`, or `MATRIX`.
        coords: `[n, 2]`, x and y or latitude and longitude. With a matrix they are only drawn.
        matrix: `[from, to]`.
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
        most = MOST_STOPS if self.matrix is None else MOST_MATRIX_STOPS
        if not 0 < len(self.ids) <= most:
            raise InputError(
                f"{self.origin}: has {len(self.ids):,} stops; the limit is 1 to {most:,}"
            )
        if self.coords is not None:
            self._require(
                np.abs(self.coords) < 1e14, "a coordinate of {} is not finite, or beyond 1e14"
            )
            if self.metric == GREAT_CIRCLE:
                self._require(
                    np.abs(self.coords) <= (90, 360), "{} is not at a latitude and longitude"
                )
        if self.matrix is not None:
            self._require(
                (self.matrix >= 0) & (self.matrix < 1e18),
                "a distance from {} is negative or not finite",
            )
        if self.demand is not None:
            self._require(
                ~(self.demand < 0) & ~np.isinf(self.demand),
                "the demand of {} is negative or infinite",
            )
        if self.service is not None:
            self._require(
                (self.service >= 0) & (self.service < 1e14),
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
        """Distances between stops, given by positions that broadcast."""
        if self.metric == MATRIX:
            assert self.matrix is not None
            return self.matrix[start, end] * (start != end)
        assert self.coords is not None
        return METRICS[self.metric](self.coords[start], self.coords[end]) * (start != end)

    def legs(self, tour: np.ndarray) -> np.ndarray:
        """The distance from each stop of `tour` to the next, and from the last to the first."""
        return self.between(tour, np.roll(tour, -1))

    def on_map(self) -> np.ndarray | None:
        """`[n, 2]`: x and y, or longitude and latitude."""
        if self.coords is None or self.metric not in (GREAT_CIRCLE, "GEO"):
            return None if self.coords is None else self.coords[:, :2]
        return (self.coords if self.metric == GREAT_CIRCLE else degrees(self.coords))[:, ::-1]

    def _require(self, sound: np.ndarray, cause: str) -> None:
        if not (rows := sound.reshape(len(self), -1).all(axis=1)).all():
            raise InputError(f"{self.origin}: {cause.format(f'stop {self.ids[rows.argmin()]!r}')}")


def as_numbers(values: object, what: str, origin: PathLike) -> np.ndarray:
    """`values` in float64."""
    try:
        return np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{origin}: {what} must be an array of numbers") from None
