"""How far each edge is from belonging to a shortest tour: Helsgaun's alpha-nearness."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.rows import first_max

# The subgradient ascent is short, as it costs a spanning tree a step and need only rank edges.
_ASCENT_STEPS = 24
_FIRST_STEP_SIZE = 0.3  # In mean edges. Sizes fall geometrically.
_LAST_STEP_SIZE = 0.03
_MOMENTUM = 0.3  # The share of the previous direction, which damps oscillation.
_HUGE = 1e9  # Stands for infinity where sums must stay finite.


class _SpanningTree(NamedTuple):
    """`[n]` each: the nodes as they are added, the cost of each addition, each node's parent."""

    order: Array
    costs: Array
    parent: Array


def distance_matrix(coords: Array) -> Array:
    """`[n, n]` straight distances between `[n, 2]` points."""
    x, y = coords.T
    return jnp.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2)


def alpha_nearness(coords: Array) -> tuple[Array, Array]:
    """What it costs to force each edge into the minimum spanning tree.

    Nodes first get Held and Karp's multipliers, so that the tree is more nearly a tour.

    Returns:
        `[n, n]` costs, and the mean edge of the plain tree, which is the instance's own scale.
    """
    count = len(coords)
    plain_tree = _spanning_tree(coords, jnp.zeros(count))
    mean_edge = plain_tree.costs[1:].sum() / count + 1e-9
    multipliers = _held_karp_multipliers(coords, mean_edge)
    bottlenecks = _bottlenecks(_spanning_tree(coords, multipliers))
    costs = distance_matrix(coords) + multipliers[:, None] + multipliers
    alpha = jnp.maximum(costs - bottlenecks, 0)
    return jnp.where(jnp.eye(count, dtype=bool), 0, alpha), mean_edge


def _spanning_tree(coords: Array, multipliers: Array) -> _SpanningTree:
    """Prim's algorithm from node 0, where an edge also costs its two ends' `multipliers`."""
    x, y = coords.T
    nodes = jnp.arange(len(coords))

    def add(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
        cheapest, parent, outside = carry
        node = first_max(jnp.where(outside, -cheapest, -jnp.inf))
        distances = jnp.sqrt((x - x[node]) ** 2 + (y - y[node]) ** 2)
        costs = distances + multipliers + multipliers[node]
        outside &= nodes != node
        is_nearer = outside & (costs < cheapest)
        carry = jnp.where(is_nearer, costs, cheapest), jnp.where(is_nearer, node, parent), outside
        return carry, (node, cheapest[node])

    cheapest = jnp.where(nodes == 0, -_HUGE, _HUGE)
    empty_tree: tuple[Array, ...] = cheapest, jnp.zeros_like(nodes), nodes >= 0
    (_, parent, _), (order, costs) = jax.lax.scan(add, empty_tree, length=len(nodes))
    return _SpanningTree(order, costs, parent)


def _held_karp_multipliers(coords: Array, mean_edge: Array) -> Array:
    """`[n]` costs of visiting each node, which push the tree's degrees toward two."""
    count = len(coords)

    def ascend(carry: tuple[Array, Array], step_size: Array) -> tuple[tuple[Array, Array], None]:
        multipliers, direction = carry
        parent = _spanning_tree(coords, multipliers).parent
        # A node's degree is its children and its parent, and the root has no parent.
        children_less_one = jnp.full(count, -1.0).at[parent[1:]].add(1)
        excess_degree = children_less_one.at[0].add(-1)
        direction = (1 - _MOMENTUM) * excess_degree + _MOMENTUM * direction
        return (multipliers + step_size * mean_edge * direction, direction), None

    step_sizes = jnp.geomspace(_FIRST_STEP_SIZE, _LAST_STEP_SIZE, _ASCENT_STEPS)
    (multipliers, _), _ = jax.lax.scan(ascend, (jnp.zeros(count), jnp.zeros(count)), step_sizes)
    return multipliers


def _bottlenecks(tree: _SpanningTree) -> Array:
    """`[n, n]`: the dearest edge on the tree's path between two nodes.

    It is the dearest edge that Prim's algorithm added between adding the one and the other.
    """
    count = len(tree.order)
    rank = jnp.argsort(tree.order)

    def extend(dearest: Array, addition: tuple[Array, Array]) -> tuple[Array, Array]:
        added_rank, cost = addition
        dearest = jnp.where(rank < added_rank, jnp.maximum(dearest, cost), -_HUGE)
        return dearest, dearest

    _, by_rank = jax.lax.scan(extend, jnp.full(count, -_HUGE), (jnp.arange(count), tree.costs))
    to_earlier_nodes = by_rank[rank]
    return jnp.maximum(to_earlier_nodes, to_earlier_nodes.T)
