"""Instances as the 2-opt environment sees them: each visit to the depot is a node of its own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.keys import unrolled
from maintlog.routing.problem.standard import MAX_DEMAND, standard_capacity


class Instance(NamedTuple):
    """The `params` of `TwoOpt`. A TSP has `coords` alone, an mTSP also `depot`, a CVRP all four.

    Attributes:
        coords: `[n, 2]`, in the unit square.
        depot: `bool[n]`, true for node 0 and for its copies, which follow the customers. There is
            one copy for the end of each route.
        demand: `int32[n]`, 0 at the depot.
        capacity: An `int32` scalar, the most demand on one route.
    """

    coords: Array
    depot: Array | None = None
    demand: Array | None = None
    capacity: Any = None

    @property
    def kind(self) -> str:
        """`tsp`, `mtsp` or `cvrp`."""
        if self.depot is None:
            return "tsp"
        return "mtsp" if self.demand is None else "cvrp"

    def places(self, nodes: Array) -> Array:
        """Identifies the copies of the depot with the depot itself.

        Args:
            nodes: Node numbers, of any shape.

        Returns:
            The same, with 0 for each copy of the depot.
        """
        if self.depot is None:
            return nodes
        return jnp.where(jnp.asarray(self.depot)[nodes], 0, nodes)


def with_depots(coords: Any, routes: int, demand: Any = None, capacity: Any = None) -> Instance:
    """Adds a copy of the depot, the first of `[..., n, 2]` nodes, for the end of each route.

    The arrays may be NumPy's or JAX's.
    """
    nodes = np.append(np.arange(coords.shape[-2]), np.zeros(routes, int))
    is_depot: Any = np.broadcast_to(nodes == 0, (*coords.shape[:-2], len(nodes)))
    if demand is not None:
        demand = demand[..., nodes]
    return Instance(coords[..., nodes, :], is_depot, demand, capacity)


def max_routes(customers: int, max_demand: int, capacity: int) -> int:
    """The routes needed if every customer had the largest demand (thesis section 5.8.2)."""
    customers_per_route = capacity // max(max_demand, 1)
    return max(1, -(-customers // customers_per_route))


def make_instance(kind: str, coords: Array, salesmen: int, key: Array) -> Instance:
    """An instance of that kind on the points, with demands drawn from 1 to `MAX_DEMAND`."""
    if kind == "tsp":
        return Instance(coords)
    if kind == "mtsp":
        return with_depots(coords, salesmen)
    customers = len(coords) - 1
    capacity = standard_capacity(customers)
    demand = jax.random.randint(unrolled(key), (customers,), 1, MAX_DEMAND + 1)
    routes = max_routes(customers, MAX_DEMAND, capacity)
    return with_depots(coords, routes, jnp.append(0, demand), jnp.int32(capacity))
