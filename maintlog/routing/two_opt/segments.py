"""Exchanges of two short segments of a CVRP's tour, played as sequences of feasible 2-opt moves.

This is Taillard's CROSS exchange, with both segments reversed. Where one segment is empty it is a
relocation (Or-opt). It takes two 2-opt moves. Where the first of them would overload a vehicle it
takes four: a spare route holds part of that vehicle's load for the time being.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.backend import materialise_on_cpu
from maintlog.routing.two_opt import depots
from maintlog.routing.two_opt.candidates import exchange_action
from maintlog.routing.two_opt.environment import STAY
from maintlog.routing.two_opt.instance import Instance

MOST_ACTIONS = 4


class SegmentExchanges(NamedTuple):
    """The exchanges that complete each of `M` 2-opt moves, for segments of up to `S - 1` stops.

    Entry `[a, b, m]` exchanges the `a` stops after one edge of move `m` with the `b` stops before
    the other. So it also removes the edges `a` places on from the one, and `b` back from the other.

    Attributes:
        forward: `[S, 1, M]`, the one edge and those that follow it.
        backward: `[1, S, M]`, the other edge and those before it.
        allowed: `bool[S, S, M]`, whether the exchange is feasible.
        same_route: `bool[M]`, whether it stays within one route.
        steps: `[S, S, M]`, the number of actions that it takes.
    """

    forward: Array
    backward: Array
    allowed: Array
    same_route: Array
    steps: Array


def segment_exchanges(
    instance: Instance, tour: Array, edge: Array, partner: Array, longest: int
) -> SegmentExchanges:
    """Completes the `[M]` 2-opt moves of `edge` and `partner`, which need not be feasible."""
    last_edge = len(tour) - 2
    loads = depots.route_loads(instance, tour)
    stops = np.arange(longest + 1)
    forward = edge + stops[:, None, None]
    backward = partner - stops[None, :, None]

    def read(edges: Array) -> tuple[Array, Array]:
        """The load before each edge, and whether it is in the same route as the first of them."""
        route = loads.route.at[edges].get(mode="clip", wrap_negative_indices=False)
        load = loads.through.at[edges].get(mode="clip", wrap_negative_indices=False)
        return load, (route == route[:1, :1]) & (edges >= 0) & (edges <= last_edge)

    route_load = loads.through + loads.after
    (load_forward, stays_forward), (load_backward, stays_backward) = materialise_on_cpu(
        (read(forward), read(backward))
    )
    own_load, other_load, same_route = materialise_on_cpu(
        (route_load[edge], route_load[partner], loads.route[edge] == loads.route[partner])
    )

    def fits(load: Array) -> Array:
        """Whether one of the two routes may have this load, and the other the rest."""
        return same_route | depots.loads_fit(instance, load, own_load + other_load - load)

    given = load_forward - load_forward[:1]
    taken = load_backward[:, :1] - load_backward
    may_start = fits(load_forward[:1] + load_backward[:, :1]) | fits(load_forward + load_backward)
    has_spare_route = loads.is_depot[last_edge]
    are_apart = jnp.where(edge < partner, backward - forward, edge - partner) > 1
    moves_a_stop = stops[:, None, None] + stops[None, :, None] > 0
    allowed = (
        (stays_forward & stays_backward & are_apart & moves_a_stop)
        & fits(own_load - given + taken)
        & (may_start | (has_spare_route & (jnp.maximum(edge, partner) < last_edge)))
    )
    steps = jnp.where(may_start, 2, MOST_ACTIONS)
    return SegmentExchanges(forward, backward, allowed, same_route, steps)


def segment_actions(instance: Instance, tour: Array, edges: Array) -> Array:
    """`[MOST_ACTIONS, 2]` actions, ending in `STAY`, of the exchange that removes `[4]` edges."""
    loads = depots.route_loads(instance, tour)
    edges = jnp.sort(edges)
    first, second, third, fourth = edges

    def fits(edge: Array, partner: Array) -> Array:
        heads = loads.through[edge] + loads.through[partner]
        tails = loads.after[edge] + loads.after[partner]
        same_route = loads.route[edge] == loads.route[partner]
        return same_route | depots.loads_fit(instance, heads, tails)

    def inner_then_outer(edges: Array) -> list[Array]:
        return [exchange_action(edges[1], edges[2]), exchange_action(edges[0], edges[3])]

    inner, outer = inner_then_outer(edges)
    mirrored_inner = outer.sum() - inner[::-1]
    stay = jnp.array(STAY)

    # The part that is split off into the last route, which is empty, is one of the overloaded two.
    spare = len(tour) - 2
    heads_overload = loads.through[second] + loads.through[third] > instance.capacity
    split = exchange_action(jnp.where(heads_overload, first, fourth), jnp.int32(spare))
    edges_after_split = jnp.where(heads_overload, first + spare - edges, edges)
    return jnp.select(
        [fits(second, third), fits(first, fourth)],
        [jnp.stack([inner, outer, stay, stay]), jnp.stack([outer, mirrored_inner, stay, stay])],
        jnp.stack([split, *inner_then_outer(edges_after_split), split]),
    )
