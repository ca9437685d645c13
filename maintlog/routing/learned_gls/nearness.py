"""How far each edge is from belonging to a shortest tour: Helsgaun's alpha-nearness."""

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.rows import first_max

_ASCENTS = 24


def distances(coords: Array) -> Array:
    """`[n, n]`."""
    x, y = coords.T
    return jnp.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2)


def _spanning_tree(coords: Array, prices: Array) -> tuple[Array, Array, Array]:
    """Prim's algorithm, where an edge also costs its ends' `prices`.

    Returns:
        The nodes as they are added, the cost of adding each, and each node's parent.
    """
    (x, y), nodes = coords.T, jnp.arange(len(coords))

    def add(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
        cheapest, parent, outside = carry
        node = first_max(jnp.where(outside, -cheapest, -jnp.inf))
        costs = jnp.sqrt((x - x[node]) ** 2 + (y - y[node]) ** 2) + prices + prices[node]
        outside &= nodes != node
        nearer = outside & (costs < cheapest)
        carry = jnp.where(nearer, costs, cheapest), jnp.where(nearer, node, parent), outside
        return carry, (node, cheapest[node])

    first: tuple[Array, ...] = jnp.where(nodes == 0, -1e9, 1e9), jnp.zeros_like(nodes), nodes >= 0
    (_, parent, _), (order, costs) = jax.lax.scan(add, first, length=len(nodes))
    return order, costs, parent


def nearness(coords: Array) -> tuple[Array, Array]:
    """`[n, n]`: what it costs to force each edge into the cheapest tree; and its mean edge.

    Nodes are priced first, after Held and Karp, so that the tree is more nearly a tour.
    """
    count = len(coords)
    scale = _spanning_tree(coords, jnp.zeros(count))[1][1:].sum() / count + 1e-9

    def ascend(carry: tuple[Array, Array], size: Array) -> tuple[tuple[Array, Array], None]:
        prices, earlier = carry
        parent = _spanning_tree(coords, prices)[2]
        excess = jnp.full(count, -1.0).at[parent[1:]].add(1).at[0].add(-1)
        direction = 0.7 * excess + 0.3 * earlier
        return (prices + size * scale * direction, direction), None

    sizes = jnp.geomspace(0.3, 0.03, _ASCENTS)
    (prices, _), _ = jax.lax.scan(ascend, (jnp.zeros(count), jnp.zeros(count)), sizes)
    order, costs, _ = _spanning_tree(coords, prices)
    # The dearest tree edge between two nodes is the dearest that Prim added between them.
    rank = jnp.argsort(order)

    def widen(dearest: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        dearest = jnp.where(rank < step[0], jnp.maximum(dearest, step[1]), -1e9)
        return dearest, dearest

    dearest = jax.lax.scan(widen, jnp.full(count, -1e9), (jnp.arange(count), costs))[1][rank]
    priced = distances(coords) + prices[:, None] + prices
    alpha = priced - jnp.maximum(dearest, dearest.T)
    return jnp.where(jnp.eye(count, dtype=bool), 0, jnp.maximum(alpha, 0)), scale
