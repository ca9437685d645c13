"""Initial solutions and feasible 2-opt moves where there is a depot (thesis section 5.8).

A solution is one giant tour that starts and ends at the depot and passes it between routes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.routing.problem.standard import MIN_SALESMAN_STOPS
from maintlog.routing.two_opt.instance import Instance


def initial_tour(instance: Instance, key: Array) -> Array:
    """The customers in random order, cut by equation 5.26 or wherever a vehicle is full."""
    is_depot = jnp.asarray(instance.depot)
    ranks = jnp.arange(len(is_depot))
    # Uniform numbers are below 1, so the depots come last.
    order = jnp.argsort(jnp.where(is_depot, 2, jax.random.uniform(key, is_depot.shape)))
    customers = jnp.sum(~is_depot)
    if instance.demand is None:
        routes = is_depot.sum() - 1
        route_size = jnp.maximum(customers // routes - 1, MIN_SALESMAN_STOPS)
        route = jnp.clip((ranks - MIN_SALESMAN_STOPS) // route_size + 1, 0, routes - 1)
    else:

        def serve(load: Array, demand: Array) -> tuple[Array, Array]:
            full = load + demand > instance.capacity
            return jnp.where(full, 0, load) + demand, full

        _, starts_route = jax.lax.scan(serve, jnp.int32(0), instance.demand[order])
        route = starts_route.cumsum()
    # Depot number r sorts just before the customers of route r.
    sort_key = jnp.where(ranks < customers, 2 * route + 1, 2 * (ranks - customers))
    return order[jnp.argsort(sort_key)]


class RouteLoads(NamedTuple):
    """What a move needs to know about the positions at its ends. Each field is `[n]`.

    Loads are demands, or for the mTSP numbers of customers. They stop at the nearest depot.

    Attributes:
        position: In the tour.
        is_depot: Whether the depot stands there.
        route: The number of depots up to here, this position included.
        before: The load before this position.
        through: The load up to and with this position.
        onward: The load from this position on.
        after: The load after this position.
    """

    position: Array
    is_depot: Array
    route: Array
    before: Array
    through: Array
    onward: Array
    after: Array

    def at(self, index: object) -> "RouteLoads":
        """Indexes every field."""
        return RouteLoads(*(column[index] for column in self))


def route_loads(instance: Instance, tour: Array) -> RouteLoads:
    """Prefix sums over the tour, after which any move is checked in constant time."""
    is_depot = jnp.asarray(instance.depot)[tour]
    demand = jnp.int32(~is_depot) if instance.demand is None else instance.demand[tour]
    total = demand.cumsum()
    total_at_start = jax.lax.cummax(jnp.where(is_depot, total, 0))
    total_at_end = jax.lax.cummin(jnp.where(is_depot, total, total[-1]), reverse=True)
    through = total - total_at_start
    onward = total_at_end - total + demand
    return RouteLoads(
        position=jnp.arange(len(tour)),
        is_depot=is_depot,
        route=is_depot.cumsum(),
        before=jnp.roll(through, 1),
        through=through,
        onward=onward,
        after=jnp.roll(onward, -1),
    )


def route_ends(is_depot: Array) -> tuple[Array, Array]:
    """For the edge that leaves each position, the positions of the depots before and after it."""
    positions = jnp.arange(len(is_depot))
    last_depot = jax.lax.cummax(jnp.where(is_depot, positions, 0))
    next_depot = jax.lax.cummin(jnp.where(is_depot, positions, len(is_depot)), reverse=True)
    return last_depot, jnp.roll(next_depot, -1)


def may_reverse(instance: Instance, first: RouteLoads, last: RouteLoads) -> Array:
    """Whether the segment from `first` to `last` may be reversed (equations 5.30 and 5.34)."""
    within_route = (first.route == last.route) & ~first.is_depot
    if instance.demand is None:
        valid_ends = ~first.is_depot & ~last.is_depot
    else:
        final = len(instance.demand) - 1
        starts_at_depot = (first.position > 0) | last.is_depot
        ends_at_depot = (last.position < final) | first.is_depot
        valid_ends = starts_at_depot & ends_at_depot
    fits = loads_fit(instance, first.before + last.through, first.onward + last.after)
    return (first.position < last.position) & valid_ends & (within_route | fits)


def loads_fit(instance: Instance, load: Array, other_load: Array) -> Array:
    """Whether two routes may have these loads."""
    if instance.demand is None:
        return jnp.minimum(load, other_load) >= MIN_SALESMAN_STOPS
    return jnp.maximum(load, other_load) <= instance.capacity
