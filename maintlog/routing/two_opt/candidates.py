"""A short list of 2-opt moves for each edge of a tour. Edge `k` leaves position `k`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.rows import first_max
from maintlog.routing.two_opt import depots
from maintlog.routing.two_opt.instance import Instance


class Candidates(NamedTuple):
    """`[C, n]`: edge `k` may be exchanged with `partner[c, k]` where that is `allowed`.

    A move joins the two edges' first ends, and their second ends. In the rows that are `crossed`
    it joins first to second instead. That is two moves: the partner's route is turned round first.
    """

    partner: Array
    allowed: Array
    crossed: np.ndarray


def nearest(costs: Array, count: int) -> Array:
    """`[count, n]`: the cheapest columns of each row."""

    def take(costs: Array, _: None) -> tuple[Array, Array]:
        column = jax.vmap(first_max)(-costs)
        return jnp.where(jnp.arange(len(costs)) == column[:, None], jnp.inf, costs), column

    return jax.lax.scan(take, costs, length=count)[1]


def candidates(instance: Instance, neighbours: Array, tour: Array, focus: Array) -> Candidates:
    """Moves that join a node to one of its `neighbours`, and all that remove the edge `focus`."""
    count, edges = len(tour), jnp.arange(len(tour))
    after = jnp.zeros_like(tour).at[tour].set(edges, unique_indices=True)[neighbours[:, tour]]
    before = jnp.where(after == 0, count, after) - 1
    rows = [after, jnp.roll(before, -1, axis=1), jnp.full((1, count), focus)]
    if instance.depot is None:
        partner = jnp.concatenate(rows)
        apart = jnp.abs(partner - edges)
        return Candidates(
            partner, (apart > 1) & (apart < count - 1), np.zeros((len(partner), 1), bool)
        )
    cuts = depots.cuts(instance, tour)
    ends_at_depot = jnp.roll(cuts.depot, -1)
    rows.append(jnp.full((1, count), jnp.argmax(cuts.depot & ends_at_depot)))  # A spare vehicle.
    straight = sum(map(len, rows))
    partner = jnp.concatenate([*rows, before, jnp.roll(after, -1, axis=1), rows[2]])
    crossed = np.arange(len(partner))[:, None] >= straight

    def facing(first: Array, second: Array) -> tuple[Array, Array]:
        first, second = first[partner], second[partner]
        return jnp.where(crossed, second, first), jnp.where(crossed, first, second)

    head, tail = facing(cuts.until, cuts.after)
    fits = depots.fits(instance, cuts.until + head, cuts.after + tail)
    if instance.demand is None:
        from_depot, to_depot = facing(cuts.depot, ends_at_depot)
        ends = jnp.where(partner > edges, ~ends_at_depot & ~from_depot, ~cuts.depot & ~to_depot)
    else:
        ends = jnp.bool_(True)
    start, stop = route_ends(cuts.depot)
    same_route = cuts.route[partner] == cuts.route
    possible = jnp.where(
        crossed, ~same_route & fits & (stop - start > 2)[partner], same_route | fits
    )
    inner = (jnp.maximum(partner, edges) < count - 1) & (crossed | (jnp.abs(partner - edges) > 1))
    return Candidates(partner, jax.lax.optimization_barrier(possible & ends & inner), crossed)


def route_ends(depot: Array) -> tuple[Array, Array]:
    """For each edge, the positions of the depots before and after it."""
    positions = jnp.arange(len(depot))
    stop = jax.lax.cummin(jnp.where(depot, positions, len(depot)), reverse=True)
    return jax.lax.cummax(jnp.where(depot, positions, 0)), jnp.roll(stop, -1)


def exchange(edge: Array, partner: Array) -> Array:
    """The action that exchanges two edges."""
    return jnp.stack([jnp.minimum(edge, partner) + 1, jnp.maximum(edge, partner)])
