"""First- and best-improvement 2-opt (thesis section 6.3.2), as policies."""

import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.policy import Policy
from maintlog.routing.two_opt.environment import RESTART, STAY, Search, TwoOpt
from maintlog.routing.two_opt.instance import Instance

EXPERTS = (
    "best-improvement",
    "best-improvement-restarts",
    "first-improvement",
    "first-improvement-restarts",
)

# A gain must exceed float32's error in four edge lengths, or a search could cycle.
_ROUNDING = 1e-6


def move_gains(coords: Array, tour: Array) -> Array:
    """`[n, n]`: by how much the move `(i, j)`, for `i < j`, shortens the tour."""
    x, y = coords[tour].T
    stop = (x, y)
    before, after = (jnp.roll(x, 1), jnp.roll(y, 1)), (jnp.roll(x, -1), jnp.roll(y, -1))

    def distance(a: tuple[Array, ...], b: tuple[Array, ...]) -> Array:
        return jnp.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2)

    def at_i(point: tuple[Array, Array]) -> tuple[Array, ...]:
        return tuple(axis[:, None] for axis in point)

    removed = distance(before, stop)[:, None] + distance(stop, after)
    added = distance(at_i(before), stop) + distance(at_i(stop), after)
    positions = jnp.arange(len(tour))
    whole = positions - positions[:, None] == positions[-1]
    gains = removed - added
    return jnp.where(whole | (jnp.abs(gains) < _ROUNDING * removed), 0, gains)


def best_move(scores: Array, otherwise: tuple[int, int]) -> Array:
    """The move with the highest of `[n, n]` scores, if that is positive."""
    # Two short argmaxes: one over all moves is several times slower on a CPU.
    by_first = scores.max(axis=1)
    first = jnp.argmax(by_first)
    move = jnp.stack([first, jnp.argmax(scores[first])])
    return jnp.where(by_first[first] > 0, move, jnp.array(otherwise))


def expert(name: str, env: TwoOpt) -> Policy:
    """One of `EXPERTS`. At a local optimum it stays, or with `-restarts` starts afresh."""
    stuck = RESTART if name.endswith("-restarts") else STAY

    def act(
        weights: PyTree, instance: Instance, memory: PyTree, search: Search, key: Array
    ) -> tuple[Array, PyTree]:
        gains = jnp.where(env.moves(instance, search), move_gains(instance.coords, search.tour), 0)
        scores = gains if name.startswith("best") else (gains > 0).astype(gains.dtype)
        return best_move(scores, stuck), memory

    return Policy(name, act)
