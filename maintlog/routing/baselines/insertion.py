"""Nearest, random and farthest insertion, the construction baselines of Table 5.1."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.blocks import in_blocks
from maintlog.core.xla.rows import first_max

INSERTIONS = ("nearest-insertion", "random-insertion", "farthest-insertion")

_BLOCK = 128  # Instances at a time,
_MAX_BLOCK_EDGES = 4_000_000  # or fewer, to bound the memory of their distances.


class _PartialTour(NamedTuple):
    """`[n]` each: a node's successor, its edge to that, its distance to the tour, and if on it."""

    successor: Array
    edge_length: Array
    distance_to_tour: Array
    on_tour: Array


def insertion_tours(name: str, coords: np.ndarray, seed: int) -> np.ndarray:
    """`[B, n]` tours of `[B, n, 2]` instances. Each stop goes where it adds least."""
    instances, nodes, _ = coords.shape
    coords = (coords - coords.mean(axis=1, keepdims=True)).astype(np.float32)
    random_priority = np.random.default_rng(seed).random((instances, nodes), np.float32)
    return in_blocks(
        functools.partial(_build_tour, name),
        lambda rows: (coords[rows], random_priority[rows]),
        np.arange(instances),
        max(1, min(_BLOCK, _MAX_BLOCK_EDGES // nodes**2)),
    )


@functools.partial(jax.jit, static_argnums=0)
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def _build_tour(name: str, coords: Array, random_priority: Array) -> Array:
    x, y = coords.T
    nodes = jnp.arange(len(coords))

    def distances_from(node: Array) -> Array:
        return jnp.hypot(x - x[node], y - y[node])

    def insert_next(tour: _PartialTour, _: None) -> tuple[_PartialTour, None]:
        priority = {
            "nearest-insertion": -tour.distance_to_tour,
            "random-insertion": random_priority,
            "farthest-insertion": tour.distance_to_tour,
        }[name]
        node = first_max(jnp.where(tour.on_tour, -jnp.inf, priority))
        distances = distances_from(node)
        saving = tour.edge_length - distances - distances[tour.successor]
        before = first_max(jnp.where(tour.on_tour, saving, -jnp.inf))
        after = tour.successor[before]
        changed = jnp.stack([before, node])
        return _PartialTour(
            successor=tour.successor.at[changed].set(jnp.stack([node, after])),
            edge_length=tour.edge_length.at[changed].set(distances[jnp.stack([before, after])]),
            distance_to_tour=jnp.minimum(tour.distance_to_tour, distances),
            on_tour=tour.on_tour | (nodes == node),
        ), None

    if name == "farthest-insertion":
        start = first_max(jax.vmap(lambda node: distances_from(node).max())(nodes))
    else:
        start = first_max(random_priority)
    tour = _PartialTour(nodes, jnp.zeros(len(nodes)), distances_from(start), nodes == start)
    tour, _ = jax.lax.scan(insert_next, tour, length=len(nodes) - 1)
    _, order = jax.lax.scan(lambda node, _: (tour.successor[node], node), start, length=len(nodes))
    return order
