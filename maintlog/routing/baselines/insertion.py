"""Nearest, random and farthest insertion, the construction baselines of Table 5.1."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.blocks import in_blocks
from maintlog.core.xla.rows import first_max

INSERTIONS = ("nearest-insertion", "random-insertion", "farthest-insertion")


def insert(name: str, coords: np.ndarray, seed: int) -> np.ndarray:
    """`[B, n]` tours of `[B, n, 2]` instances. Each stop goes where it adds least."""
    coords = (coords - coords.mean(axis=1, keepdims=True)).astype(np.float32)
    luck = np.random.default_rng(seed).random(coords.shape[:2], np.float32)
    size = max(1, min(128, 4_000_000 // coords.shape[1] ** 2))
    build = functools.partial(_insert, name)
    return in_blocks(build, lambda rows: (coords[rows], luck[rows]), np.arange(len(coords)), size)


@functools.partial(jax.jit, static_argnums=0)
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def _insert(name: str, coords: Array, luck: Array) -> Array:
    (x, y), nodes = coords.T, jnp.arange(len(coords))

    def away(node: Array) -> Array:
        return jnp.hypot(x - x[node], y - y[node])

    def add(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], None]:
        following, leg, gap, inside = carry
        urge = {"nearest": -gap, "random": luck, "farthest": gap}[name.partition("-")[0]]
        node = first_max(jnp.where(inside, -jnp.inf, urge))
        lengths = away(node)
        before = first_max(jnp.where(inside, leg - lengths - lengths[following], -jnp.inf))
        after, pair = following[before], jnp.stack([before, node])
        following = following.at[pair].set(jnp.stack([node, after]))
        leg = leg.at[pair].set(lengths[jnp.stack([before, after])])
        return (following, leg, jnp.minimum(gap, lengths), inside | (nodes == node)), None

    start = first_max(
        jax.vmap(lambda node: away(node).max())(nodes) if "farthest" in name else luck
    )
    first: tuple[Array, ...] = nodes, jnp.zeros(len(nodes)), away(start), nodes == start
    following = jax.lax.scan(add, first, length=len(nodes) - 1)[0][0]
    return jax.lax.scan(lambda node, _: (following[node], node), start, length=len(nodes))[1]
