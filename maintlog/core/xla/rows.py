"""Choosing rows and entries, in ways that are fast on a CPU."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.xla.backend import on_cpu


def select_rows(chosen: Array, new: PyTree, old: PyTree) -> PyTree:
    """`new` in the rows where `chosen` (`bool[B]`) holds, else `old`."""
    return jax.tree.map(functools.partial(jax.vmap(jnp.where), chosen), new, old)


def resample_if(
    wanted: Array, resample: Callable[[Array, PyTree], PyTree], key: Array, old: PyTree
) -> PyTree:
    """`resample(key, old)` if that is `wanted`, else `old`.

    It is a loop that runs once or never. Unlike a cond, that leaves large arrays in place, and
    under vmap is skipped unless some row wants it.
    """

    def once(carry: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
        # Folding in the flag keeps XLA from hoisting the work out of the loop.
        flag, tree = carry
        return jnp.bool_(False), resample(jax.random.fold_in(key, flag.astype(int)), tree)

    return jax.lax.while_loop(lambda carry: carry[0], once, (wanted, old))[1]


def first_max(values: Array) -> Array:
    """`argmax` of a vector. A CPU gets two plain reductions, which it vectorises."""
    if not on_cpu():
        return jnp.argmax(values)
    last = len(values) - 1
    return jnp.where(values == values.max(), jnp.arange(len(values)), last).min()


def take_rows(table: Array, index: Array) -> Array:
    """`table[index]`, for long rows and indices in range."""
    if not on_cpu():
        return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def copy_row(row: Array) -> Array:
        return jax.lax.dynamic_index_in_dim(
            table, row, keepdims=False, allow_negative_indices=False
        )

    # XLA's CPU gather moves one number at a time; this moves whole rows.
    return jax.lax.map(copy_row, index)
