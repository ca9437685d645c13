"""Scales a problem's distances and times to the whole numbers that the searches add exactly."""

from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.geometry import straight
from maintlog.routing.problem import metrics
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS, MAX_STOPS
from maintlog.routing.problem.units import round_up
from maintlog.routing.solver import tour_search
from maintlog.routing.solver.problem_data import AXES, ProblemData

# A larger matrix outgrows the cache, so distances are then computed from points if possible.
_MAX_CACHED_STOPS = 1280
# A search is compiled for each of these sizes. Its speed does not depend on the padding.
_MATRIX_SIZES = (256, _MAX_CACHED_STOPS, MAX_MATRIX_STOPS)
_POINT_SIZES = (MAX_MATRIX_STOPS, MAX_STOPS)
# Sums of a move's edges, or of a whole route's, must fit in 32 bits.
_MAX_TOUR_EDGE = 2**25
_MAX_ROUTE_LENGTH = 2**29


class ScaledDistances:
    """Whole distances between a problem's stops, renumbered so that the depot is last.

    Attributes:
        count: The number of stops.
        depot: Its number.
        order: `[count]`, each stop's position in the problem.
        size: The number of stops that arrays are padded to.
        symmetric: Whether every distance is the same in both directions.
        one_tour: Whether `tour_search` can take the problem.
        scale: Whole units for each of the problem's.
        service: `[count]`, each stop's service as the distance that takes as long.
        matrix: `int32[count, count]`, or else
        points: `float32[count, 3]`.
    """

    def __init__(self, problem: Problem) -> None:
        stops = problem.stops
        self.count = len(stops)
        self.depot = self.count - 1
        self.order = np.append(problem.customers(), problem.depot)
        has_shift = problem.shift < np.inf
        points = _points(problem, self.order)
        sizes = _MATRIX_SIZES if points is None else _POINT_SIZES
        self.size = min(size for size in sizes if size >= self.count)
        if points is None:
            lengths = _cap_forbidden_edges(stops.between(self.order[:, None], self.order))
            self.symmetric = bool(np.array_equal(lengths, lengths.T))
            longest = lengths.max()
        else:
            self.symmetric = True
            longest = float(np.linalg.norm(np.ptp(points, axis=0)))
        self.one_tour = problem.single and self.symmetric and self.count >= tour_search.MIN_STOPS

        speed = 0 if problem.single else problem.speed or 0
        service = problem.service[self.order] * speed
        max_edge = _MAX_TOUR_EDGE if self.one_tour else _MAX_ROUTE_LENGTH / (self.count + 1)
        self.scale = max_edge / (longest + service.max() or 1)
        if has_shift or stops.whole:  # A power of ten keeps decimal numbers exact.
            self.scale = 10 ** np.floor(np.log10(self.scale))

        self.service = round_up(service * self.scale)
        self.matrix = self.points = None
        if points is not None:
            self.points = ((points - points.mean(axis=0)) * self.scale).astype(np.float32)
        elif has_shift:  # A route that fits in whole units then fits in fact.
            self.matrix = round_up(lengths * self.scale)
        else:
            self.matrix = np.rint(lengths * self.scale).astype(np.int32)

    def distance(self, start: Any, end: Any) -> np.ndarray:
        """As `ProblemData.distance`, on the host, for stops' numbers that broadcast."""
        if self.points is not None:
            return straight(self.points[start], self.points[end]).astype(np.int32) + 1
        assert self.matrix is not None
        return self.matrix.take(start * self.count + end)

    def pad(self, array: np.ndarray, width: int = 1) -> Any:
        """A flat copy with room for `width` numbers for each of `size` stops."""
        padded = np.zeros(self.size * width, np.float32 if array.dtype.kind == "f" else np.int32)
        padded[: array.size] = array.ravel()
        return padded

    def problem_data(self, neighbours: np.ndarray) -> ProblemData:
        """What a search reads, given its `[count, width]` neighbour lists."""
        stops: Any = np.int32(self.count)
        return ProblemData(
            stops=stops,
            matrix=None if self.matrix is None else self.pad(self.matrix, self.size),
            points=None if self.points is None else self.pad(self.points, AXES),
            neighbours=self.pad(neighbours, neighbours.shape[1]),
        )


def _points(problem: Problem, order: np.ndarray) -> np.ndarray | None:
    """Points in space for a large problem, or None where a matrix serves."""
    stops = problem.stops
    # Distances between points are approximate, so a shift keeps the matrix as long as it can.
    matrix_limit = MAX_MATRIX_STOPS if problem.shift < np.inf else _MAX_CACHED_STOPS
    points = None
    if len(stops) > matrix_limit and stops.coords is not None:
        points = metrics.embed(stops.metric, stops.coords[order])
    if points is None and len(stops) > MAX_MATRIX_STOPS:
        raise InputError(f"{stops.origin}: {stops.metric} is limited to {MAX_MATRIX_STOPS:,} stops")
    return points


def _cap_forbidden_edges(lengths: np.ndarray) -> np.ndarray:
    """A huge number that stands for "no way" is lowered, as it would drown all other distances."""
    second_largest = lengths.max(where=lengths < lengths.max(), initial=0)
    if not second_largest:
        return lengths
    return np.minimum(lengths, 2 * len(lengths) * second_largest)
