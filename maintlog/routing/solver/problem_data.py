"""A problem as the searches see it: whole numbers in flat arrays, padded to one of a few sizes.

A rule that does not apply is `None`, and the search is compiled without it.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.sequential import at, read

AXES = 3
NEVER = 2**29
"""A limit that is never reached."""
REQUIRED = -1
"""The prize of a stop that must be served."""
BARRED = -1
"""The cost of a stop on a vehicle that may not serve it."""
FAVOURITES = 16
"""The width of a stop's list of vehicles."""


class Points(NamedTuple):
    """Places whose distance is `unit * floor(straight distance + offset)`.

    Attributes:
        coords: `x`, `y` and `z` of place `a` from `3 * a` on.
        offset: 0.5 rounds to the nearest, and 1 rounds up.
        unit: The whole number that each step counts for.
    """

    coords: Array
    offset: Array
    unit: Array


class ProblemData(NamedTuple):
    """Distances and neighbours. It has either `matrix` or `points`.

    Attributes:
        stops: The number of places: the customers, and then the depots.
        matrix: The distance from `a` to `b` at `a * stops + b`.
        points: For problems whose matrix would be too large. An open route ends at place `stops`.
        neighbours: Those of stop `a` from `a * width` on, nearest first.
        durations: As `matrix`, for times. Without it a leg's time is its distance.
    """

    stops: Array
    matrix: Array | None
    points: Points | None
    neighbours: Array
    durations: Array | None = None

    def distance(self, start: Array, end: Array) -> Array:
        """The `int32` distance between two places."""
        # Two bare reads of a large array would keep jax 0.12 from making one kernel of the search.
        return read(ProblemData._distance, self, start, end)

    def travel(self, start: Array, end: Array) -> Array:
        """The `int32` time between two places."""
        timed = self if self.durations is None else self._replace(matrix=self.durations)
        return timed.distance(start, end)

    def _distance(self, start: Array, end: Array) -> Array:
        if self.matrix is not None:
            return at(self.matrix, start * self.stops + end)
        assert self.points is not None
        coords, offset, unit = self.points
        squares = sum(
            (at(coords, AXES * start + axis) - at(coords, AXES * end + axis)) ** 2
            for axis in range(AXES)
        )
        steps = (jnp.sqrt(squares) + offset).astype(jnp.int32)
        return jnp.where(jnp.maximum(start, end) < self.stops, steps * unit, 0)


class Vehicles(NamedTuple):
    """Each field is `[V]`, or one number for all vehicles, or None.

    Attributes:
        start: The place that a route leaves from.
        end: The place where it ends.
        capacity: The most demand on it.
        max_duration: The longest that it may take. It needs `Rules.service`.
        max_length: The farthest that it may go.
        fixed_cost: The charge for a route with any stops.
        unit_cost: `float32`, at most 1, for each unit of distance.
        shift_start: The earliest departure. It and all that follow need `Rules.earliest`.
        shift_end: The latest arrival at the end.
        break_length: Of a break that is taken on any one leg.
        break_earliest: The earliest start of the break.
        break_latest: Its latest.
    """

    start: Any
    end: Any
    capacity: Any
    max_duration: Any = None
    max_length: Any = None
    fixed_cost: Any = None
    unit_cost: Any = None
    shift_start: Any = None
    shift_end: Any = None
    break_length: Any = None
    break_earliest: Any = None
    break_latest: Any = None

    def of(self, route: Array) -> "Vehicles":
        """The vehicles of one route or of several."""
        return Vehicles(*(at(field, route) if np.ndim(field) else field for field in self))


class Rules(NamedTuple):
    """A problem's rules, for `N` places and `V` vehicles, both padded.

    Fixed costs, prizes and the costs of pairs are *charges*, with a unit of their own. All the
    charges of a plan must sum to less than 2**31, and so must its distances.

    Attributes:
        vehicles: Their limits and costs.
        demand: `[N]`.
        symmetric: Whether a leg is as long in either direction.
        charge_unit: `float32`, the distance that one unit of charge is worth.
        service: `[N]`, the time spent at each place. None where time does not count.
        earliest: `[N]`, the earliest start of service. None where the clock does not count.
        latest: `[N]`, its latest start.
        prize: `[N]`, the charge for leaving a stop out, or `REQUIRED`.
        pair_costs: The charge for stop `a` on vehicle `v` at `a * V + v`, or `BARRED`.
        favourites: With `pair_costs`, the vehicles that suit stop `a`, from `a * FAVOURITES` on.
        closed_length: A leg that is so long is closed.
        min_stops: The fewest stops on each of the vehicles.
        minimise_longest: Anything but None, to minimise the longest duration before the cost.
    """

    vehicles: Vehicles
    demand: Any
    symmetric: Any
    charge_unit: Any
    service: Any = None
    earliest: Any = None
    latest: Any = None
    prize: Any = None
    pair_costs: Any = None
    favourites: Any = None
    closed_length: Any = None
    min_stops: Any = None
    minimise_longest: Any = None

    @property
    def first_depot(self) -> int:
        """The node at which vehicle 0's route begins and ends. The other vehicles' follow it."""
        return len(self.demand)

    def pair_cost(self, stop: Array, route: Array) -> Array:
        fleet_size = len(self.pair_costs) // self.first_depot
        return read(at, self.pair_costs, stop * fleet_size + route)

    def place(self, node: Array, depot: Array) -> Array:
        """Where a node is, given the place that stands for its route's depot."""
        return jnp.where(node < self.first_depot, node, depot)


class Tuning(NamedTuple):
    """Settings of the route search that depend on the problem. Costs are `float32` distances.

    Attributes:
        max_string_length: The most stops removed in a row.
        max_strings: The most such strings in an iteration.
        load_penalty: For each unit of load beyond the capacity.
        time_penalty: For each unit of time or distance beyond a limit.
        fault_penalty: For a closed road, a barred vehicle, or a stop too few.
        missing_cost: For leaving out a required stop.
        weight_drift: The factor, less 1, by which the penalties' weights move in an iteration.
        urgency: `float32[N]`, a further cost of leaving each stop out, which no score counts.
            With it, ruins also make room for absent stops on far routes that may take them.
    """

    max_string_length: Any
    max_strings: Any
    load_penalty: Any
    time_penalty: Any
    fault_penalty: Any
    missing_cost: Any
    weight_drift: Any
    urgency: Any = None
