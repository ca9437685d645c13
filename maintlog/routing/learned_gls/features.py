"""What the light policy knows of an instance, and of each edge of a tour.

All lengths are in units of the instance's own mean edge, so the weights serve any size and scale.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from maintlog.routing.learned_gls.nearness import alpha_nearness, distance_matrix
from maintlog.routing.two_opt import depots
from maintlog.routing.two_opt.candidates import nearest_neighbours
from maintlog.routing.two_opt.environment import Search
from maintlog.routing.two_opt.instance import Instance

# Alpha-nearness is made for one tour, so problems with several routes need longer lists.
_NEIGHBOURS = {"tsp": 5, "mtsp": 8, "cvrp": 10}
_LENGTH_TIE_BREAK = 0.1  # Many edges have an alpha of 0, and of those the shortest come first.
_SPACING_NEIGHBOURS = 3
# A vehicle travels to and from the depot anyway, so that share of an edge's way there is free.
_RADIAL_DISCOUNT = 0.3


class StaticFeatures(NamedTuple):
    """What is computed once for an instance. Flat tables are indexed by `edge_index`.

    Attributes:
        instance: The instance itself.
        mean_edge: The unit of the lengths below, in the instance's units.
        length: `[n * n]`, each edge's length.
        alpha: `[n * n]`, each edge's alpha-nearness.
        spacing: `[n]`, each node's mean distance to its first few neighbours.
        neighbours: `[K, n]`, each node's candidate list.
    """

    instance: Instance
    mean_edge: Array
    length: Array
    alpha: Array
    spacing: Array
    neighbours: Array


class EdgeFeatures(NamedTuple):
    """The rows of the network's input, each `[n]`, for the edges of the tour in order.

    Their offsets and scales bring them to about -1 to 1, and are part of the trained weights.
    """

    constant: Array
    log_length: Array
    log_alpha: Array
    log_penalty: Array
    penalty_per_length: Array
    log_spacing: Array
    in_best_tour: Array
    at_depot: Array
    log_spare_capacity: Array


FEATURES = len(EdgeFeatures._fields)


def edge_index(node: Array, other: Array, count: int) -> Array:
    """Where a flat table holds the edge between two of `count` nodes, in either direction."""
    return jnp.minimum(node, other) * count + jnp.maximum(node, other)


def static_features(instance: Instance, radial: bool) -> StaticFeatures:
    """Computes the tables of one instance, in time that is quadratic in its nodes.

    Candidate lists go by alpha-nearness. If `radial`, they go by length, favouring the edges that
    point to the depot, and leave the depot out: its edges come with those between customers.
    """
    alpha, mean_edge = alpha_nearness(instance.coords)
    alpha = alpha / mean_edge
    length = distance_matrix(instance.coords) / mean_edge
    nodes = jnp.arange(len(alpha))
    is_loop = nodes[:, None] == nodes
    is_depot_copy = instance.places(nodes) != nodes
    ranking = jnp.where(is_loop | is_depot_copy, jnp.inf, alpha + _LENGTH_TIE_BREAK * length)
    count = min(_NEIGHBOURS[instance.kind], len(nodes))
    neighbours = nearest_neighbours(ranking, count)
    spacing = length[nodes, neighbours[:_SPACING_NEIGHBOURS]].mean(axis=0)
    if radial:
        discounted = length - _RADIAL_DISCOUNT * jnp.abs(length[0, :, None] - length[0])
        is_depot = instance.places(nodes) == 0
        neighbours = nearest_neighbours(jnp.where(is_loop | is_depot, jnp.inf, discounted), count)
    return StaticFeatures(instance, mean_edge, length.ravel(), alpha.ravel(), spacing, neighbours)


def edge_demand(instance: Instance, tails: Array, heads: Array) -> Array:
    """`[n]`: the demand at each edge's two ends, from -2 for none to 2 for twice the usual."""
    demand = jnp.asarray(instance.demand)
    mean_demand = demand.sum(dtype=float) / jnp.maximum(jnp.count_nonzero(demand), 1) + 1e-9
    return jnp.minimum((demand[tails] + demand[heads]) / mean_demand - 2, 2)


def edge_features(
    static: StaticFeatures, search: Search, edges: Array, length: Array, cost: Array
) -> Array:
    """`[FEATURES, n]`, given the tour's `[n]` edge indices, lengths and penalised costs."""
    instance = static.instance
    count = len(search.tour)
    tails = instance.places(search.tour)
    heads = jnp.roll(tails, -1)
    best_tour = instance.places(search.best_tour)
    best_successor = jnp.zeros_like(best_tour).at[best_tour].set(jnp.roll(best_tour, -1))
    in_best_tour = (best_successor[tails] == heads) | (best_successor[heads] == tails)
    spacing = static.spacing[tails]
    at_depot = log_spare_capacity = jnp.zeros(count)
    if instance.depot is not None:
        at_depot = 1.0 * ((tails == 0) | (heads == 0))
    if instance.demand is not None:
        loads = depots.route_loads(instance, search.tour)
        utilisation = (loads.through + loads.after) / instance.capacity
        log_spare_capacity = jnp.log(1.05 - utilisation) / 2 + 1
    penalty = jnp.maximum(cost - length, 0)
    features = EdgeFeatures(
        constant=jnp.ones(count),
        log_length=jnp.log(length + 0.1),
        log_alpha=jnp.log(static.alpha[edges] + 0.05) / 2 + 1,
        log_penalty=jnp.log(penalty + 0.2) + 1,
        penalty_per_length=jnp.minimum(penalty / (length + 0.1), 3),
        log_spacing=jnp.log((spacing + jnp.roll(spacing, -1)) / 2 + 0.1),
        in_best_tour=in_best_tour - 0.5,
        at_depot=at_depot,
        log_spare_capacity=log_spare_capacity,
    )
    return jnp.stack(features)
