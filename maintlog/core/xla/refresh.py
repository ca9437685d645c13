"""Computes a batch's stale rows again, and no others, with gradients."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.xla.rows import select_rows

RowFunction: TypeAlias = Callable[[PyTree, PyTree], Array]
"""`(weights, inputs[B, ...]) -> outputs[B, ...]`, each row independent of the others."""

# Large blocks make efficient matrix products; small ones waste little on the last few rows.
_LARGE, _SMALL = 32, 8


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
