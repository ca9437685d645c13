"""Work on chosen rows of a batch."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import mesh
from maintlog.core.environment import PyTree

RowFunction: TypeAlias = Callable[[PyTree, PyTree], Array]
"""`(weights, inputs[B, ...]) -> outputs[B, ...]`, each row independent of the others."""

# Large blocks make efficient matrix products; small ones waste little on the last few rows.
_LARGE, _SMALL = 32, 8


def select_rows(chosen: Array, new: PyTree, old: PyTree) -> PyTree:
    """`new` in the rows where `chosen` (`bool[B]`) holds, else `old`."""
    return jax.tree.map(functools.partial(jax.vmap(jnp.where), chosen), new, old)


def in_blocks(
    function: Callable[..., PyTree],
    inputs: Callable[[np.ndarray], tuple],
    rows: np.ndarray,
    size: int,
) -> PyTree:
    """Joins a jitted `function(*inputs(block))` over blocks of `rows`, each split over the devices.

    Inputs and outputs have a row for each of the block's. Blocks have one size, to compile once.
    """
    grid = mesh.make_mesh(mesh.even_split(size, _SMALL))
    parts = [
        function(*mesh.place(inputs(np.resize(rows[start : start + size], size)), grid, mesh.SPLIT))
        for start in range(0, len(rows), size)
    ]
    return jax.tree.map(lambda *blocks: np.concatenate(blocks)[: len(rows)], *mesh.fetch(parts))


def first_max(values: Array) -> Array:
    """`argmax` of a vector, as two plain reductions, which a CPU vectorises."""
    last = len(values) - 1
    return jnp.where(values == values.max(), jnp.arange(len(values)), last).min()


def take_rows(table: Array, index: Array) -> Array:
    """`table[index]`, for long rows and indices in range."""

    def copy(table: Array, index: Array) -> Array:
        # XLA's CPU gather moves one number at a time; this moves whole rows.
        return jax.lax.map(
            lambda row: jax.lax.dynamic_index_in_dim(
                table, row, keepdims=False, allow_negative_indices=False
            ),
            index,
        )

    return jax.lax.platform_dependent(
        table, index, cpu=copy, default=lambda table, index: table[index]
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def refresh_rows(
    function: RowFunction, weights: PyTree, inputs: PyTree, stale: Array, old: Array
) -> Array:
    """`select_rows(stale, function(weights, inputs), old)`, at the cost of the stale rows alone.

    Gradients reach `weights` and `old`, but not `inputs`.
    """

    def body(outputs: Array, rows: Array) -> Array:
        return outputs.at[rows].set(function(weights, _block(inputs, rows)), mode="drop")

    return _over_blocks(stale, body, old)


def _block(inputs: PyTree, rows: Array) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.at[rows].get(mode="clip"), inputs)


def _over_blocks(chosen: Array, body: Callable[[PyTree, Array], PyTree], carry: PyTree) -> PyTree:
    """Folds `body` over blocks of the chosen rows' indices, padded with an index out of range."""
    batch, count, done = len(chosen), chosen.sum(), jnp.int32(0)
    (rows,) = jnp.nonzero(chosen, size=batch + _SMALL, fill_value=batch)
    for size in [_LARGE] * (batch >= 2 * _LARGE) + [min(_SMALL, batch)]:
        # Small blocks take all that is left; a large one must be nearly full.
        blocks = (count - done + min(size, _SMALL) - 1) // size

        def block(index: Array, carry: PyTree, size: int = size, done: Array = done) -> PyTree:
            return body(carry, jax.lax.dynamic_slice_in_dim(rows, done + index * size, size))

        carry, done = jax.lax.fori_loop(0, blocks, block, carry), done + blocks * size
    return carry


def _forward(
    function: RowFunction, weights: PyTree, inputs: PyTree, stale: Array, old: Array
) -> tuple[Array, tuple]:
    return refresh_rows(function, weights, inputs, stale, old), (weights, inputs, stale)


def _backward(
    function: RowFunction, saved: tuple, grads: Array
) -> tuple[PyTree, None, None, Array]:
    weights, inputs, stale = saved

    def body(total: PyTree, rows: Array) -> PyTree:
        block = _block(inputs, rows)
        _, pull_back = jax.vjp(lambda weights: function(weights, block), weights)
        (grad,) = pull_back(grads.at[rows].get(mode="fill", fill_value=0))
        return jax.tree.map(jnp.add, total, grad)

    total = _over_blocks(stale, body, jax.tree.map(jnp.zeros_like, weights))
    return total, None, None, select_rows(stale, jnp.zeros_like(grads), grads)


refresh_rows.defvjp(_forward, _backward)
