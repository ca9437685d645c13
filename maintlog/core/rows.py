"""Choosing rows and entries, in ways that are fast on a CPU."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree


def select_rows(chosen: Array, new: PyTree, old: PyTree) -> PyTree:
    """`new` in the rows where `chosen` (`bool[B]`) holds, else `old`."""
    return jax.tree.map(functools.partial(jax.vmap(jnp.where), chosen), new, old)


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
