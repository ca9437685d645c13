"""First solutions and feasible 2-opt moves where there is a depot (thesis section 5.8).

A solution is one tour that starts and ends at the depot and passes it between routes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.routing.two_opt.instance import LEAST_STOPS, Instance


def initial_tour(instance: Instance, key: Array) -> Array:
    """The customers in random order, cut by equation 5.26 or wherever a vehicle is full."""
    assert instance.depot is not None
    depot = jnp.asarray(instance.depot)
    nodes = jnp.arange(len(depot))
    order = jnp.argsort(jnp.where(depot, 2, jax.random.uniform(key, depot.shape)))
    customers = jnp.sum(~depot)
    if instance.demand is None:
        routes = depot.sum() - 1
        between = jnp.maximum(customers // routes - 1, LEAST_STOPS)
        route = jnp.clip((nodes - LEAST_STOPS) // between + 1, 0, routes - 1)
    else:

        def serve(load: Array, demand: Array) -> tuple[Array, Array]:
            full = load + demand > instance.capacity
            return jnp.where(full, 0, load) + demand, full

        route = jax.lax.scan(serve, jnp.int32(0), instance.demand[order])[1].cumsum()
    # The depots are the last of `order`, and the one of rank r goes before route r.
    place = jnp.where(nodes < customers, 2 * route + 1, 2 * (nodes - customers))
    return order[jnp.argsort(place)]


class Cuts(NamedTuple):
    """What a move needs to know about the positions at its ends.

    Loads are demands, or for the mTSP numbers of customers. They stop at the nearest depot.

    Attributes:
        position: In the tour.
        depot: Whether the depot stands there.
        route: The number of depots up to here, this position included.
        before: The load before this position.
        until: The same, with it.
        onward: The load from this position on.
        after: The same, without it.
    """

    position: Array
    depot: Array
    route: Array
    before: Array
    until: Array
    onward: Array
    after: Array

    def at(self, index: object) -> "Cuts":
        return Cuts(*(column[index] for column in self))


def cuts(instance: Instance, tour: Array) -> Cuts:
    """Prefix sums over the tour, after which any move is checked in constant time."""
    depot = jnp.asarray(instance.depot)[tour]
    load = jnp.int32(~depot) if instance.demand is None else instance.demand[tour]
    total = load.cumsum()
    until = total - jax.lax.cummax(jnp.where(depot, total, 0))
    onward = jax.lax.cummin(jnp.where(depot, total, total[-1]), reverse=True) - total + load
    return Cuts(
        jnp.arange(len(tour)),
        depot,
        depot.cumsum(),
        jnp.roll(until, 1),
        until,
        onward,
        jnp.roll(onward, -1),
    )


def allowed(instance: Instance, first: Cuts, last: Cuts) -> Array:
    """Whether the stretch from `first` to `last` may be reversed (equations 5.30 and 5.34)."""
    within_route = (first.route == last.route) & ~first.depot
    if instance.demand is None:
        ends = ~first.depot & ~last.depot
    else:
        final = len(instance.demand) - 1
        ends = ((first.position > 0) | last.depot) & ((last.position < final) | first.depot)
    loads_fit = fits(instance, first.before + last.until, first.onward + last.after)
    return (first.position < last.position) & ends & (within_route | loads_fit)


def fits(instance: Instance, one: Array, other: Array) -> Array:
    """Whether two routes may have these loads."""
    if instance.demand is None:
        return jnp.minimum(one, other) >= LEAST_STOPS
    return jnp.maximum(one, other) <= instance.capacity
