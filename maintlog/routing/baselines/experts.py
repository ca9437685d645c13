"""First- and best-improvement 2-opt (thesis section 6.3.2), as policies."""

from typing import TypeAlias

import chex
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, PyTree
from maintlog.core.policy import Policy
from maintlog.routing.two_opt.environment import RESTART, STAY, Search, allowed_moves
from maintlog.routing.two_opt.instance import Instance

EXPERTS = (
    "best-improvement",
    "best-improvement-restarts",
    "first-improvement",
    "first-improvement-restarts",
)

# A gain must exceed float32's error in four edge lengths, or a search could cycle.
_MIN_RELATIVE_GAIN = 1e-6

_Points: TypeAlias = tuple[Array, Array]
"""`(x, y)`. Separate axes vectorise better on a CPU than a last axis of two."""


def move_gains(coords: Array, tour: Array) -> Array:
    """The shortening of a tour by each 2-opt move.

    Reversing positions `i` to `j` replaces the edges `(i - 1, i)` and `(j, j + 1)` by `(i - 1, j)`
    and `(i, j + 1)`. Loads are not checked; `TwoOpt.moves` says which moves are feasible.

    Args:
        coords: `[n, 2]`, the nodes' coordinates.
        tour: `int32[n]`, a permutation of the nodes.

    Returns:
        `[n, n]`, the length removed minus the length added, in the units of `coords`. Only the
        entries with `i < j` are moves. A gain within rounding error is 0.
    """
    chex.assert_rank(tour, 1)
    chex.assert_shape(coords, (None, 2))
    x, y = coords[tour].T
    stop = (x, y)
    previous = (jnp.roll(x, 1), jnp.roll(y, 1))
    following = (jnp.roll(x, -1), jnp.roll(y, -1))
    removed = _distance(previous, stop)[:, None] + _distance(stop, following)
    added = _distance(_as_column(previous), stop) + _distance(_as_column(stop), following)
    gains = removed - added
    positions = jnp.arange(len(tour))
    reverses_whole_tour = positions - positions[:, None] == positions[-1]
    is_negligible = jnp.abs(gains) < _MIN_RELATIVE_GAIN * removed
    return jnp.where(reverses_whole_tour | is_negligible, 0, gains)


def best_move(scores: Array, otherwise: tuple[int, int]) -> Array:
    """The move with the highest of `[n, n]` scores, if that is positive."""
    # Two short argmaxes: one over all moves is several times slower on a CPU.
    best_by_row = scores.max(axis=1)
    first = jnp.argmax(best_by_row)
    move = jnp.stack([first, jnp.argmax(scores[first])])
    return jnp.where(best_by_row[first] > 0, move, jnp.array(otherwise))


def expert(name: str, env: Environment) -> Policy:
    """One of `EXPERTS`. At a local optimum it stays, or with `-restarts` starts afresh."""
    at_local_optimum = RESTART if name.endswith("-restarts") else STAY

    def act(
        weights: PyTree, instance: Instance, memory: PyTree, search: Search, key: Array
    ) -> tuple[Array, PyTree]:
        allowed = allowed_moves(env, instance, search)
        scores = jnp.where(allowed, move_gains(instance.coords, search.tour), 0)
        if name.startswith("first"):  # All improving moves tie, and the first of them wins.
            scores = (scores > 0).astype(scores.dtype)
        return best_move(scores, at_local_optimum), memory

    return Policy(name, act)


def _distance(start: _Points, end: _Points) -> Array:
    return jnp.sqrt((start[0] - end[0]) ** 2 + (start[1] - end[1]) ** 2)


def _as_column(points: _Points) -> _Points:
    return points[0][:, None], points[1][:, None]
