"""A problem as the searches see it: whole numbers in flat arrays, padded to one of a few sizes."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import at, read

AXES = 3


class ProblemData(NamedTuple):
    """Distances and neighbours. It has either `matrix` or `points`.

    Attributes:
        stops: Their number, the depot among them. If there is one it is the last.
        matrix: The distance from `a` to `b` at `a * stops + b`.
        points: `x`, `y` and `z` of stop `a` from `3 * a` on.
        neighbours: Those of stop `a` from `a * width` on, nearest first.
    """

    stops: Array
    matrix: Array | None
    points: Array | None
    neighbours: Array

    def distance(self, start: Array, end: Array) -> Array:
        """The `int32` distance between two stops. Between points it is rounded up."""
        # Two bare reads of a large array would keep jax 0.12 from making one kernel of the search.
        return read(ProblemData._distance, self, start, end)

    def _distance(self, start: Array, end: Array) -> Array:
        if self.matrix is not None:
            return at(self.matrix, start * self.stops + end)
        assert self.points is not None
        squares = sum(
            (at(self.points, AXES * start + axis) - at(self.points, AXES * end + axis)) ** 2
            for axis in range(AXES)
        )
        return jnp.sqrt(squares).astype(jnp.int32) + 1
