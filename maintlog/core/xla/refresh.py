"""Computes a batch's stale rows again, and no others, with gradients."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.xla.backend import on_cpu
from maintlog.core.xla.rows import select_rows, take_rows

RowFunction: TypeAlias = Callable[[PyTree, PyTree], Array]
"""`(weights, inputs[B, ...]) -> outputs[B, ...]`, each row independent of the others."""

_LARGE_BLOCK = 32  # Rows. Large blocks make efficient matrix products.
_SMALL_BLOCK = 8  # Small ones waste little on the last few rows.


def refresh_rows(
    function: RowFunction, weights: PyTree, inputs: PyTree, stale: Array, old: Array
) -> Array:
    """`select_rows(stale, function(weights, inputs), old)`. A CPU computes the stale rows alone.

    An accelerator computes them all, since it takes as long over a block as over a batch.

    Args:
        function: It is called on blocks of rows.
        weights: Its first argument. Gradients reach them.
        inputs: `[B, ...]` arrays. Gradients reach those of floats.
        stale: `bool[B]`, the rows to compute.
        old: `[B, ...]` outputs for the other rows. Gradients reach them.

    Returns:
        `[B, ...]` outputs.
    """
    if on_cpu():
        return _refresh_in_blocks(function, weights, inputs, stale, old)
    return select_rows(stale, function(weights, inputs), old)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _refresh_in_blocks(
    function: RowFunction, weights: PyTree, inputs: PyTree, stale: Array, old: Array
) -> Array:
    def refresh_block(outputs: Array, rows: Array) -> Array:
        fresh = function(weights, _take_block(inputs, rows))
        return outputs.at[rows].set(fresh, mode="drop")

    return _fold_blocks(stale, refresh_block, old)


def _take_block(inputs: PyTree, rows: Array) -> PyTree:
    return jax.tree.map(lambda leaf: take_rows(leaf, jnp.minimum(rows, len(leaf) - 1)), inputs)


def _fold_blocks(chosen: Array, body: Callable[[PyTree, Array], PyTree], carry: PyTree) -> PyTree:
    """Folds `body` over blocks of the chosen rows' indices, padded with an index out of range."""
    batch = len(chosen)
    count = chosen.sum()
    (rows,) = jnp.nonzero(chosen, size=batch + _SMALL_BLOCK, fill_value=batch)
    sizes = [min(_SMALL_BLOCK, batch)]
    if batch >= 2 * _LARGE_BLOCK:
        sizes.insert(0, _LARGE_BLOCK)
    done = jnp.int32(0)
    for size in sizes:
        # Small blocks take all that is left; a large one must be nearly full.
        blocks = (count - done + min(size, _SMALL_BLOCK) - 1) // size

        def block(index: Array, carry: PyTree, size: int = size, done: Array = done) -> PyTree:
            return body(carry, jax.lax.dynamic_slice_in_dim(rows, done + index * size, size))

        carry = jax.lax.fori_loop(0, blocks, block, carry)
        done += blocks * size
    return carry


def _forward(
    function: RowFunction, weights: PyTree, inputs: PyTree, stale: Array, old: Array
) -> tuple[Array, tuple]:
    return _refresh_in_blocks(function, weights, inputs, stale, old), (weights, inputs, stale)


def _backward(
    function: RowFunction, saved: tuple, grads: Array
) -> tuple[PyTree, PyTree, None, Array]:
    """Runs each block forward again, as a loop of unknown length cannot store its residuals."""
    weights, inputs, stale = saved

    def zero_grad(leaf: Array) -> Array | None:
        return jnp.zeros_like(leaf) if jnp.issubdtype(leaf.dtype, jnp.floating) else None

    def add_block(totals: tuple[PyTree, PyTree], rows: Array) -> tuple[PyTree, PyTree]:
        def put_rows(block_grad: Array, total: Array | None) -> Array | None:
            return None if total is None else total.at[rows].set(block_grad, mode="drop")

        weights_total, inputs_total = totals
        _, pull_back = jax.vjp(function, weights, _take_block(inputs, rows))
        weights_grad, block_grad = pull_back(grads.at[rows].get(mode="fill", fill_value=0))
        weights_total = jax.tree.map(jnp.add, weights_total, weights_grad)
        return weights_total, jax.tree.map(put_rows, block_grad, inputs_total)

    zeros = jax.tree.map(zero_grad, (weights, inputs))
    weights_grad, inputs_grad = _fold_blocks(stale, add_block, zeros)
    old_grad = select_rows(stale, jnp.zeros_like(grads), grads)
    return weights_grad, inputs_grad, None, old_grad


_refresh_in_blocks.defvjp(_forward, _backward)
