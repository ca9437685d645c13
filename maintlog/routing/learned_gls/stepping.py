"""Plays moves of several actions one step at a time, and keeps the edges' costs meanwhile."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap

from maintlog.core.environment import PyTree
from maintlog.core.xla.backend import on_cpu
from maintlog.routing.learned_gls.features import StaticFeatures
from maintlog.routing.two_opt.environment import STAY, Search
from maintlog.routing.two_opt.segments import MOST_ACTIONS


class Memory(NamedTuple):
    """Every edge's `[n * n]` cost, and the last move's actions to come, ending in `STAY`."""

    cost: Array
    pending: Array

    @classmethod
    def first(cls, cost: Array) -> "Memory":
        """The memory before any move."""
        return cls(cost, jnp.array([STAY] * MOST_ACTIONS))


class Decision(NamedTuple):
    """`[MOST_ACTIONS, 2]` actions to take, and the flat indices and raised costs of `[n]` edges."""

    actions: Array
    edges: Array
    costs: Array


Decide: TypeAlias = Callable[[PyTree, StaticFeatures, Array, Search], Decision]
"""`(weights, static, costs, search) -> decision`"""


def next_action(
    decide: Decide,
    weights: PyTree,
    static: StaticFeatures,
    memory: Memory,
    search: Search,
    *,
    is_dear: bool,
) -> tuple[Array, Memory]:
    """The next action of the move under way, or else the first of a new decision.

    If a decision `is_dear`, a CPU takes the episodes of a batch in turn, so that it can skip those
    in the middle of a move.
    """
    takes_turns = is_dear and on_cpu()

    def go_on(weights: PyTree, static: StaticFeatures, memory: Memory, search: Search) -> Decision:
        count = len(search.tour)
        rest = Decision(memory.pending, jnp.zeros(count, jnp.int32), jnp.full(count, -jnp.inf))
        has_rest = memory.pending[0, 0] >= 0
        new = functools.partial(decide, weights, static, memory.cost, search)
        if takes_turns:
            return jax.lax.cond(has_rest, lambda: rest, new)
        return jax.tree.map(functools.partial(jnp.where, has_rest), rest, new())

    step = sequential_vmap(go_on) if takes_turns else go_on
    actions, edges, raised_costs = step(weights, static, memory, search)
    pending = jnp.vstack([actions[1:], jnp.array(STAY)])
    return actions[0], Memory(memory.cost.at[edges].max(raised_costs), pending)
