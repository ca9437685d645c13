"""Places to visit, with what a file says about them."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.routing.problem.crews import ANYWHERE, Crews
from maintlog.routing.problem.metrics import (
    GEOGRAPHIC,
    GREAT_CIRCLE,
    MATRIX,
    METRICS,
    ROUNDINGS,
    STRAIGHT,
    Rounding,
    degrees,
)

MAX_STOPS = 20_000
MAX_MATRIX_STOPS = 5_000
MAX_COORDINATE = 1e14
"""Beyond this, float64 would not hold a tour's length to a whole unit."""


@dataclasses.dataclass(frozen=True)
class Stops:
    """`n` stops. Arrays are float64, in the file's units.

    Attributes:
        name: Their label in results.
        origin: What to call them in a message.
        ids: The file's own: numbers in TSPLIB, text in a table.
        metric: One of `straight`, `great-circle` (in km), or TSPLIB's `EDGE_WEIGHT_TYPE`s.
        coords: `[n, 2]`, x and y or latitude and longitude. With a matrix they are only drawn.
        matrix: `[n, n]` distances from row to column, where the metric is `EXPLICIT`. An
            infinite one is a closed road.
        demand: `[n]`, NaN where a cell is empty.
        service: `[n]`, the time spent at each stop.
        depot: Its position, or those of several, if the file marks any.
        limits: The `capacity`, `vehicles`, `shift`, `max_distance` and `speed` that the file sets.
        others: A table's other columns, as `(heading, cells)`.
        rounding: `whole`, `dimacs` (cut to 0.1), `thousandths` or `exact`, for the metric's own.
        durations: `[n, n]` travel times from row to column, in place of a speed.
        earliest: `[n]`, the earliest start of each service, or when a depot opens.
        latest: `[n]`, its latest start, or when a depot shuts; infinite for none.
        prize: `[n]`, what leaving each stop out costs; infinite if it must be served.
        crews: The `K` crews, if they are not just like vehicles at the depot.
        allowed: `bool[n, K]`, which crews may serve each stop.
        crew_costs: `[n, K]`, what it costs that a crew serves a stop.
        skills: Those that each stop needs, as text such as `gas; electric`; empty for none.
        pins: The id of the crew that must serve each stop; empty for any.
        time_unit: That of all times, such as `min`, if it is known.
        clock: Whether times count from midnight, and are shown as times of day.
        length_unit: That of distances, if it is known.
        lat_lon: Whether the coordinates beside a matrix are latitudes and longitudes.
        notes: What was assumed in reading them.
    """

    name: str
    origin: str
    ids: list[int] | list[str]
    metric: str = STRAIGHT
    coords: np.ndarray | None = None
    matrix: np.ndarray | None = None
    demand: np.ndarray | None = None
    service: np.ndarray | None = None
    depot: int | tuple[int, ...] | None = None
    limits: dict[str, float] = dataclasses.field(default_factory=dict)
    others: tuple[tuple[str, list[str]], ...] = ()
    rounding: str | None = None
    durations: np.ndarray | None = None
    earliest: np.ndarray | None = None
    latest: np.ndarray | None = None
    prize: np.ndarray | None = None
    crews: Crews | None = None
    allowed: np.ndarray | None = None
    crew_costs: np.ndarray | None = None
    skills: Sequence[str] | None = None
    pins: Sequence[str] | None = None
    time_unit: str = ""
    clock: bool = False
    length_unit: str = ""
    lat_lon: bool = False
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        limit = MAX_STOPS if self.matrix is None and self.durations is None else MAX_MATRIX_STOPS
        if not 0 < len(self.ids) <= limit:
            raise InputError(
                f"{self.origin}: has {len(self.ids):,} stops; the limit is 1 to {limit:,}"
            )
        if self.rounding not in (None, *ROUNDINGS):
            raise InputError(f"the rounding is {', '.join(ROUNDINGS)}, not {self.rounding!r}")
        self._check_shapes()
        self._check_places()
        self._check_work()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def depots(self) -> tuple[int, ...]:
        """The positions of the depots that the file marks."""
        return () if self.depot is None else tuple(np.atleast_1d(self.depot).tolist())

    @property
    def geographic(self) -> bool:
        """Whether the coordinates are latitudes and longitudes."""
        return self.metric in GEOGRAPHIC or self.lat_lon

    @functools.cached_property
    def step(self) -> float | None:
        """1, 0.1 or 0.001 if all distances are known to be multiples of it, and otherwise None."""
        if self.matrix is not None and np.all(self.matrix == np.floor(self.matrix)):
            return 1
        return self._rounding().step

    @property
    def whole(self) -> bool:
        """Whether all distances are whole numbers."""
        return self.step == 1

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
            distances = self.matrix[start, end]
        else:
            assert self.coords is not None
            distances = METRICS[self.metric].distance(self.coords[start], self.coords[end])
        return np.where(start != end, self._rounding().apply(distances), 0.0)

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
        if self.geographic:
            return degrees(self.metric, self.coords)[:, ::-1]
        return self.coords[:, :2]

    def _rounding(self) -> Rounding:
        if self.rounding is None and self.metric != MATRIX:
            return METRICS[self.metric].rounding
        return ROUNDINGS[self.rounding or "exact"]

    def _check_shapes(self) -> None:
        count, crews = len(self), len(self.crews or ())
        shapes = {
            **dict.fromkeys(("demand", "service", "earliest", "latest", "prize"), (count,)),
            **dict.fromkeys(("matrix", "durations"), (count, count)),
            **dict.fromkeys(("allowed", "crew_costs"), (count, crews)),
        }
        for name, shape in shapes.items():
            if (values := getattr(self, name)) is None:
                continue
            if np.shape(values) != shape:
                raise InputError(
                    f"{self.origin}: for {count} stops and {crews} crews, {name} must have the "
                    f"shape {list(shape)}, not {list(np.shape(values))}"
                )
            object.__setattr__(self, name, np.asarray(values, bool if name == "allowed" else float))
        if any(texts is not None and len(texts) != count for texts in (self.skills, self.pins)):
            raise InputError(f"{self.origin}: skills and pins must be a text for each stop")
        places = list(self.depots)
        if self.crews:
            places += [*self.crews.start, *self.crews.end[self.crews.end != ANYWHERE]]
        if not all(0 <= place < count for place in places):
            raise InputError(f"{self.origin}: a depot, or a crew's start or end, is not a stop")

    def _check_places(self) -> None:
        if self.coords is not None:
            self._require(
                np.abs(self.coords) < MAX_COORDINATE,
                "a coordinate of {} is not finite, or beyond 1e14",
            )
            if self.metric == GREAT_CIRCLE:
                self._require(
                    np.abs(self.coords) <= (90, 360), "{} is not at a latitude and longitude"
                )
        for name, table in (("distance", self.matrix), ("duration", self.durations)):
            if table is not None:
                self._require(table >= 0, f"a {name} from {{}} is negative or not a number")

    def _check_work(self) -> None:
        if self.demand is not None:
            self._require(
                ~(self.demand < 0) & ~np.isinf(self.demand),
                "the demand of {} is negative or infinite",
            )
        for name, times in (("service", self.service), ("earliest start", self.earliest)):
            if times is not None:
                self._require(
                    (times >= 0) & (times < MAX_COORDINATE),
                    f"the {name} of {{}} is negative or not finite",
                )
        if self.latest is not None:
            opening = 0 if self.earliest is None else self.earliest
            self._require(self.latest >= opening, "the window of {} ends before it starts")
        if self.prize is not None:
            self._require(self.prize >= 0, "the prize of {} is negative or not a number")
        if self.crew_costs is not None:
            self._require(np.isfinite(self.crew_costs), "a crew's cost for {} is not finite")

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
