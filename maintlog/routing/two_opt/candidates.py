"""Candidate lists: a few 2-opt moves for each edge of a tour. Edge `k` leaves position `k`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.backend import materialise_on_cpu
from maintlog.core.xla.rows import first_max
from maintlog.routing.two_opt import depots
from maintlog.routing.two_opt.environment import STAY
from maintlog.routing.two_opt.instance import Instance


class Candidates(NamedTuple):
    """`C` moves for each of `n` edges.

    Attributes:
        partner: `[C, n]`, the edge with which edge `k` may be exchanged.
        allowed: `bool[C, n]`, whether that is a feasible move.
        crossed: `bool[C, 1]`. A 2-opt move joins the two edges' tails, and their heads. A crossed
            one, 2-opt*, joins each tail to the other's head. That takes two actions, as the
            partner's route is reversed first.
        same_route: `bool[C, n]`, whether the two edges are in one route.
    """

    partner: Array
    allowed: Array
    crossed: np.ndarray
    same_route: Array


def nearest_neighbours(costs: Array, count: int) -> Array:
    """`[count, n]`: the cheapest columns of each row of `[n, n]` costs, cheapest first."""

    def take_cheapest(costs: Array, _: None) -> tuple[Array, Array]:
        column = jax.vmap(first_max)(-costs)
        is_taken = jnp.arange(len(costs)) == column[:, None]
        return jnp.where(is_taken, jnp.inf, costs), column

    return jax.lax.scan(take_cheapest, costs, length=count)[1]


def candidate_moves(instance: Instance, neighbours: Array, tour: Array, focus: Array) -> Candidates:
    """Moves that join a node to one of its `neighbours`, and all that remove the edge `focus`.

    The first rows, two for each neighbour, are the 2-opt moves that join neighbours.
    """
    count = len(tour)
    edges = jnp.arange(count)
    position = jnp.zeros_like(tour).at[tour].set(edges, unique_indices=True)
    # The edges that leave and that enter the neighbours of each edge's tail.
    leaving = position[neighbours[:, tour]]
    entering = jnp.where(leaving == 0, count, leaving) - 1
    with_focus = jnp.full((1, count), focus)
    two_opt = [leaving, jnp.roll(entering, -1, axis=1), with_focus]
    if instance.depot is not None:
        two_opt_star = [entering, jnp.roll(leaving, -1, axis=1), with_focus]
        return _with_depot(instance, tour, edges, two_opt, two_opt_star)
    partner = jnp.concatenate(two_opt)
    apart = jnp.abs(partner - edges)
    not_adjacent = (apart > 1) & (apart < count - 1)
    crossed = np.zeros((len(partner), 1), bool)
    return Candidates(partner, not_adjacent, crossed, jnp.ones(partner.shape, bool))


def _with_depot(
    instance: Instance, tour: Array, edges: Array, two_opt: list[Array], two_opt_star: list[Array]
) -> Candidates:
    """Adds moves that open a spare route to the rows of partners, and checks all for loads."""
    count = len(tour)
    loads = depots.route_loads(instance, tour)
    from_depot = loads.is_depot
    to_depot = jnp.roll(from_depot, -1)
    empty_route = jnp.argmax(from_depot & to_depot)
    two_opt = [*two_opt, jnp.full((1, count), empty_route)]
    partner = jnp.concatenate([*two_opt, *two_opt_star])
    crossed = np.arange(len(partner))[:, None] >= sum(map(len, two_opt))

    def joined_to(at_tail: Array, at_head: Array) -> tuple[Array, Array]:
        """The partner's values at the ends that are joined to an edge's tail, and to its head."""
        at_tail, at_head = at_tail[partner], at_head[partner]
        return jnp.where(crossed, at_head, at_tail), jnp.where(crossed, at_tail, at_head)

    load_to_tail, load_to_head = joined_to(loads.through, loads.after)
    fits = depots.loads_fit(instance, loads.through + load_to_tail, loads.after + load_to_head)
    if instance.demand is None:  # The mTSP reverses only segments that end in customers.
        depot_to_tail, depot_to_head = joined_to(from_depot, to_depot)
        valid_ends = jnp.where(
            partner > edges, ~to_depot & ~depot_to_tail, ~from_depot & ~depot_to_head
        )
    else:
        valid_ends = jnp.bool_(True)
    route_start, route_end = depots.route_ends(from_depot)
    is_reversible = (route_end - route_start > 2)[partner]
    same_route = loads.route[partner] == loads.route
    feasible = jnp.where(crossed, ~same_route & fits & is_reversible, same_route | fits)
    keeps_closing_edge = jnp.maximum(partner, edges) < count - 1
    not_adjacent = crossed | (jnp.abs(partner - edges) > 1)
    allowed = feasible & valid_ends & (keeps_closing_edge & not_adjacent)
    return Candidates(partner, materialise_on_cpu(allowed), crossed, same_route)


def move_actions(
    instance: Instance, tour: Array, edge: Array, partner: Array, is_crossed: Array
) -> Array:
    """`[2, 2]`: the two actions of a 2-opt* move, or the one of a 2-opt move and then `STAY`."""
    two_opt = jnp.stack([exchange_action(edge, partner), jnp.array(STAY)])
    if instance.depot is None:
        return two_opt
    route_starts, route_ends = depots.route_ends(jnp.asarray(instance.depot)[tour])
    start = route_starts[partner]
    end = route_ends[partner]
    reverse_route = jnp.stack([start + 1, end - 1])
    exchange_after_reversal = exchange_action(edge, start + end - 1 - partner)
    return jnp.where(is_crossed, jnp.stack([reverse_route, exchange_after_reversal]), two_opt)


def exchange_action(edge: Array, partner: Array) -> Array:
    """The action that exchanges two edges, by reversing the segment between them."""
    return jnp.stack([jnp.minimum(edge, partner) + 1, jnp.maximum(edge, partner)])
