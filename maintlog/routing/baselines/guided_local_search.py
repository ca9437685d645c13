"""Guided local search on 2-opt moves (Voudouris and Tsang), the light policy's plain relative."""

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, PyTree
from maintlog.core.policy import Policy
from maintlog.routing.baselines.experts import best_move
from maintlog.routing.learned_gls.nearness import distance_matrix
from maintlog.routing.two_opt.environment import STAY, Search, allowed_moves
from maintlog.routing.two_opt.instance import Instance

GUIDED = "guided-local-search"

_PENALTY_WEIGHT = 0.3  # The cost of one penalty, in mean edges of the best tour.
_MAX_PENALTIES_PER_STEP = 100  # Ends the loop where no move is allowed at all.
_MIN_GAIN = 1e-4  # In penalties. Anything less may be rounding error.


def guided_local_search(env: Environment) -> Policy:
    """Best-improvement 2-opt on lengths plus penalties, which it counts in an `[n, n]` memory.

    At a local optimum it penalises the tour's edge of greatest utility, `length / (1 + count)`,
    until some move gains. That takes no step.
    """

    def prepare(weights: PyTree, instance: Instance) -> tuple[Instance, Array]:
        return instance, distance_matrix(instance.coords)

    def start(weights: PyTree, context: tuple[Instance, Array], search: Search) -> Array:
        return jnp.zeros_like(context[1])

    def act(
        weights: PyTree,
        context: tuple[Instance, Array],
        penalties: Array,
        search: Search,
        key: Array,
    ) -> tuple[Array, Array]:
        instance, distances = context
        tour = instance.places(search.tour)
        following = jnp.roll(tour, -1)
        penalty_weight = _PENALTY_WEIGHT * search.best_length / len(tour)
        costs = (distances + penalty_weight * penalties)[tour[:, None], tour]
        # A move that joins the depot to its own copy would only empty a route.
        allowed = (
            allowed_moves(env, instance, search)
            & (jnp.roll(tour, 1)[:, None] != tour)
            & (tour[:, None] != following)
        )
        added = jnp.roll(costs, 1, axis=0) + jnp.roll(costs, -1, axis=1)
        added = jnp.where(allowed, added, jnp.inf)
        added = added.at[0, -1].set(jnp.inf)  # Reversing the whole tour changes nothing.
        edge_lengths = distances[tour, following]

        def gains(counts: Array) -> Array:
            removed = edge_lengths + penalty_weight * counts
            return jnp.roll(removed, 1)[:, None] + removed - added - _MIN_GAIN * penalty_weight

        def is_stuck(carry: tuple[Array, Array]) -> Array:
            counts, rounds = carry
            return (gains(counts).max() <= 0) & (rounds < _MAX_PENALTIES_PER_STEP)

        def penalise(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            counts, rounds = carry
            utility = edge_lengths / (1 + counts)
            return counts.at[jnp.argmax(utility)].add(1), rounds + 1

        counts = penalties[tour, following]
        counts, _ = jax.lax.while_loop(is_stuck, penalise, (counts, jnp.int32(0)))
        penalties = penalties.at[tour, following].max(counts)
        penalties = penalties.at[following, tour].max(counts)
        return best_move(gains(counts), STAY), penalties

    return Policy(GUIDED, act, prepare, start)
