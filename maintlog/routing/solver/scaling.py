"""Scales a problem's distances to the whole numbers that the searches add exactly."""

import dataclasses
from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.geometry import straight
from maintlog.core.xla.sequential import power_of_two_above
from maintlog.routing.problem import metrics
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS, MAX_STOPS, Stops
from maintlog.routing.problem.units import round_up
from maintlog.routing.solver.problem_data import AXES, Points, ProblemData

# A larger matrix outgrows the cache, so distances are then computed from points if possible.
_MAX_CACHED_STOPS = 1280
# A search is compiled for each of these sizes. One more place may be the end of open routes.
_MATRIX_SIZES = (256, _MAX_CACHED_STOPS + 1, MAX_MATRIX_STOPS + 1)
_POINT_SIZES = (MAX_MATRIX_STOPS + 1, MAX_STOPS + 1)
_CHORD_MARGIN = 1e-4  # Points measure the chord, which is shorter than the great circle's arc.
_CURVE_BITS = 10  # Of each coordinate, on the curve that orders the stops.


@dataclasses.dataclass(frozen=True)
class ScaledDistances:
    """Whole distances between `count` places.

    Attributes:
        count: The number of places.
        matrix: `int32[count, count]`, or else
        points: With coordinates `float32[count, 3]`.
    """

    count: int
    matrix: np.ndarray | None = None
    points: Any = None

    @property
    def size(self) -> int:
        """The number of places that arrays are padded to."""
        sizes = _MATRIX_SIZES if self.points is None else _POINT_SIZES
        return min(size for size in sizes if size >= self.count)

    @property
    def coords(self) -> np.ndarray | None:
        return None if self.points is None else self.points.coords

    def distance(self, start: Any, end: Any) -> np.ndarray:
        """As `ProblemData.distance`, on the host, for places' numbers that broadcast."""
        if self.matrix is not None:
            return self.matrix.take(start * self.count + end)
        coords, offset, unit = self.points
        lengths = straight(coords.take(start, 0, mode="clip"), coords.take(end, 0, mode="clip"))
        return (lengths + offset).astype(np.int32) * unit * (end < self.count)

    def places(self, count: int) -> np.ndarray:
        """For each of the first `count`, a number that it shares with any at no distance."""
        if self.matrix is not None:
            return self.matrix[:count, :count].argmin(axis=1)
        return np.unique(self.points.coords[:count], axis=0, return_inverse=True)[1].ravel()

    def pad(self, array: np.ndarray, width: int = 1) -> Any:
        """A flat copy with room for `width` numbers for each of `size` places."""
        length = power_of_two_above(self.size * width)
        padded = np.zeros(length, np.float32 if array.dtype.kind == "f" else np.int32)
        padded[: array.size] = array.ravel()
        return padded

    def problem_data(self, neighbours: np.ndarray) -> ProblemData:
        """What a search reads, given its `[stops, width]` neighbour lists."""
        stops: Any = np.int32(self.count)
        points = self.points and self.points._replace(coords=self.pad(self.points.coords, AXES))
        return ProblemData(
            stops=stops,
            matrix=None if self.matrix is None else self.pad(self.matrix, self.size),
            points=points,
            neighbours=self.pad(neighbours, neighbours.shape[1]),
        )


class Lengths:
    """The distances between some of a problem's stops in its own units, before they are scaled.

    Attributes:
        table: `[k, k]`, infinite where a road is closed. None for a large problem with points.
        longest: The greatest that is finite, or a bound on it.
    """

    def __init__(self, stops: Stops, order: np.ndarray, has_limits: bool) -> None:
        """With `has_limits`, no scaled distance will be less than the true one."""
        self.stops = stops
        self.has_limits = has_limits
        self.coords = _embed(stops, order, has_limits)
        self.table = None
        if self.coords is None:
            self.table = _cap_huge_numbers(stops.between(order[:, None], order))
            self.longest = greatest_finite(self.table)
        else:
            self.longest = float(np.linalg.norm(np.ptp(self.coords, axis=0)))

    @property
    def symmetric(self) -> bool:
        return self.table is None or np.array_equal(self.table, self.table.T)

    def scaled(self, scale: float, closed_length: float) -> ScaledDistances:
        """Times `scale`, with a length for closed roads that is given in the problem's units."""
        if self.table is not None:
            lengths = np.minimum(self.table, closed_length) * scale
            matrix = round_up(lengths) if self.has_limits else np.rint(lengths).astype(np.int32)
            return ScaledDistances(len(matrix), matrix)
        assert self.coords is not None
        stops = self.stops
        is_rounded = stops.metric.startswith("EUC") and stops.rounding in (None, "whole")
        if self.has_limits:
            factor, offset, unit = scale * (1 + _CHORD_MARGIN), 1 + (stops.step or 0) * scale, 1.0
        elif is_rounded and scale >= 1:
            factor, offset, unit = 1.0, 0.5, scale
        else:
            factor, offset, unit = scale, 1.0, 1.0
        coords = ((self.coords - self.coords.mean(axis=0).round()) * factor).astype(np.float32)
        fields: tuple[Any, ...] = coords, np.float32(offset), np.int32(unit)
        return ScaledDistances(len(coords), points=Points(*fields))


def greatest_finite(values: np.ndarray) -> float:
    """Or 0, if there is none."""
    return float(values.max(where=np.isfinite(values), initial=0))


def power_of_ten_below(value: float) -> float:
    """As a scale, it keeps decimal numbers exact."""
    return 10 ** np.floor(np.log10(value))


def customers_by_place(problem: Problem) -> np.ndarray:
    """The customers along a Z-order curve, so that near stops have near numbers."""
    customers = problem.customers()
    if problem.stops.coords is None or len(customers) <= _MATRIX_SIZES[0]:
        return customers
    ranks = problem.stops.coords[customers, :2].argsort(axis=0).argsort(axis=0)
    x, y = (ranks * 2**_CURVE_BITS // len(customers)).T
    keys = sum((x & 2**bit) << bit | (y & 2**bit) << (bit + 1) for bit in range(_CURVE_BITS))
    return customers[np.argsort(keys)]


def _embed(stops: Stops, order: np.ndarray, has_limits: bool) -> np.ndarray | None:
    """Points in space for a large problem, or None where a matrix serves."""
    # Distances between points are approximate, so limits keep the matrix as long as they can.
    matrix_limit = MAX_MATRIX_STOPS if has_limits else _MAX_CACHED_STOPS
    points = None
    if len(stops) > matrix_limit and stops.coords is not None:
        points = metrics.embed(stops.metric, stops.coords[order])
    if points is None and len(stops) > MAX_MATRIX_STOPS:
        raise InputError(f"{stops.origin}: {stops.metric} is limited to {MAX_MATRIX_STOPS:,} stops")
    return points


def _cap_huge_numbers(lengths: np.ndarray) -> np.ndarray:
    """The greatest distance is lowered if it is so far above the others as to drown them."""
    largest = greatest_finite(lengths)
    cap = 2 * len(lengths) * lengths.max(where=lengths < largest, initial=0)
    return np.where(lengths == largest, cap, lengths) if 0 < cap < largest else lengths
