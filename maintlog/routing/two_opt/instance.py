"""Instances as the 2-opt environment sees them: each visit to the depot is a node of its own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.keys import unrolled

LEAST_STOPS = 2
"""Each salesman of the mTSP visits at least this many customers (thesis section 5.8.1)."""
MOST_DEMAND = 9
"""Of a generated CVRP."""


class Instance(NamedTuple):
    """A TSP has `coords` alone, an mTSP also `depot`, and a CVRP all four.

    Attributes:
        coords: `[n, 2]`, in the unit square.
        depot: `bool[n]`: node 0, and its copies, which follow the customers.
        demand: `int32[n]`, 0 at the depot.
        capacity: `int32`.
    """

    coords: Array
    depot: Array | None = None
    demand: Array | None = None
    capacity: Any = None

    @property
    def kind(self) -> str:
        return "tsp" if self.depot is None else "mtsp" if self.demand is None else "cvrp"

    def places(self, nodes: Array) -> Array:
        """`nodes`, with 0 for each copy of the depot."""
        return nodes if self.depot is None else jnp.where(jnp.asarray(self.depot)[nodes], 0, nodes)


def with_depots(
    coords: Array, routes: int, demand: Array | None = None, capacity: Array | None = None
) -> Instance:
    """Adds a copy of the depot, the first of `[..., n, 2]` nodes, for the end of each route."""
    count = coords.shape[-2]
    nodes = np.append(np.arange(count), np.zeros(routes, int))
    depot = np.broadcast_to(nodes == 0, (*coords.shape[:-2], len(nodes)))
    return Instance(
        coords[..., nodes, :],
        depot,  # type: ignore[arg-type]
        None if demand is None else demand[..., nodes],
        capacity,
    )


def most_routes(customers: int, most_demand: int, capacity: int) -> int:
    """The routes needed if every customer had the largest demand (thesis section 5.8.2)."""
    return max(1, -(-customers // (capacity // max(most_demand, 1))))


def standard_capacity(customers: int) -> int:
    """30, 40 and 50 for 20, 50 and 100 customers, as in the standard sets."""
    return round(np.interp(customers, (10, 20, 50, 100), (20, 30, 40, 50)))


def pose(kind: str, coords: Array, salesmen: int, key: Array) -> Instance:
    """A problem of that kind on the points, with demands drawn from 1 to `MOST_DEMAND`."""
    if kind == "tsp":
        return Instance(coords)
    if kind == "mtsp":
        return with_depots(coords, salesmen)
    customers = len(coords) - 1
    capacity = standard_capacity(customers)
    demand = jnp.append(0, jax.random.randint(unrolled(key), (customers,), 1, MOST_DEMAND + 1))
    routes = most_routes(customers, MOST_DEMAND, capacity)
    return with_depots(coords, routes, demand, jnp.int32(capacity))
