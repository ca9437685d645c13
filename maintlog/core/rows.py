"""Work on chosen rows of a batch."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree

RowFunction: TypeAlias = Callable[[PyTree, Array], Array]
"""`(weights, inputs[B, ...]) -> outputs[B, ...]`, each row independent of the others."""

_BLOCK = 8


def select_rows(chosen: Array, new: PyTree, old: PyTree) -> PyTree:
    """`new` in the rows where `chosen` (`bool[B]`) holds, else `old`."""
    return jax.tree.map(functools.partial(jax.vmap(jnp.where), chosen), new, old)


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
    function: RowFunction, weights: PyTree, inputs: Array, stale: Array, old: Array
) -> Array:
    """`select_rows(stale, function(weights, inputs), old)`, at the cost of the stale rows alone.

    Gradients reach `weights` and `old`, but not `inputs`.
    """

    def body(outputs: Array, rows: Array) -> Array:
        return outputs.at[rows].set(
            function(weights, inputs.at[rows].get(mode="clip")), mode="drop"
        )

    return _over_blocks(stale, body, old)


def _over_blocks(chosen: Array, body: Callable[[PyTree, Array], PyTree], carry: PyTree) -> PyTree:
    """Folds `body` over blocks of the chosen rows' indices, padded with an index out of range."""
    batch = len(chosen)
    size = min(_BLOCK, batch)
    (rows,) = jnp.nonzero(chosen, size=-(-batch // size) * size, fill_value=batch)
    blocks = rows.reshape(-1, size)
    return jax.lax.fori_loop(
        0, -(-chosen.sum() // size), lambda block, carry: body(carry, blocks[block]), carry
    )


def _forward(
    function: RowFunction, weights: PyTree, inputs: Array, stale: Array, old: Array
) -> tuple[Array, tuple]:
    return refresh_rows(function, weights, inputs, stale, old), (weights, inputs, stale)


def _backward(
    function: RowFunction, saved: tuple, grads: Array
) -> tuple[PyTree, None, None, Array]:
    weights, inputs, stale = saved

    def body(total: PyTree, rows: Array) -> PyTree:
        block = inputs.at[rows].get(mode="clip")
        _, pull_back = jax.vjp(lambda weights: function(weights, block), weights)
        (grad,) = pull_back(grads.at[rows].get(mode="fill", fill_value=0))
        return jax.tree.map(jnp.add, total, grad)

    total = _over_blocks(stale, body, jax.tree.map(jnp.zeros_like, weights))
    return total, None, None, select_rows(stale, jnp.zeros_like(grads), grads)


refresh_rows.defvjp(_forward, _backward)
