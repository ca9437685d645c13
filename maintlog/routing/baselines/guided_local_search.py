"""Guided local search on 2-opt moves (Voudouris and Tsang), the light policy's plain relative."""

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.policy import Policy
from maintlog.routing.baselines.experts import best_move
from maintlog.routing.learned_gls.nearness import distances
from maintlog.routing.two_opt.environment import STAY, Search, TwoOpt
from maintlog.routing.two_opt.instance import Instance

GUIDED = "guided-local-search"

_STRENGTH = 0.3  # A penalty, in mean edges of the best tour.
_MOST_PENALTIES = 100  # In one step.


def guided_local_search(env: TwoOpt) -> Policy:
    """At a local optimum it penalises the longest, least penalised edge, which takes no step."""

    def prepare(weights: PyTree, instance: Instance) -> PyTree:
        return instance, distances(instance.coords)

    def act(
        weights: PyTree, context: PyTree, penalties: Array, search: Search, key: Array
    ) -> tuple[Array, Array]:
        (instance, lengths), tour = context, context[0].places(search.tour)
        following, unit = jnp.roll(tour, -1), _STRENGTH * search.best_length / len(tour)
        costs = (lengths + unit * penalties)[tour[:, None], tour]
        allowed = (
            env.moves(instance, search)
            & (jnp.roll(tour, 1)[:, None] != tour)
            & (tour[:, None] != following)
        )
        added = jnp.roll(costs, 1, axis=0) + jnp.roll(costs, -1, axis=1)
        added = jnp.where(allowed, added, jnp.inf).at[0, -1].set(jnp.inf)
        own = lengths[tour, following]

        def gains(counts: Array) -> Array:
            removed = own + unit * counts
            return jnp.roll(removed, 1)[:, None] + removed - added - 1e-4 * unit

        def penalise(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            return carry[0].at[jnp.argmax(own / (1 + carry[0]))].add(1), carry[1] + 1

        counts, _ = jax.lax.while_loop(
            lambda carry: (gains(carry[0]).max() <= 0) & (carry[1] < _MOST_PENALTIES),
            penalise,
            (penalties[tour, following], jnp.int32(0)),
        )
        penalties = penalties.at[tour, following].max(counts).at[following, tour].max(counts)
        return best_move(gains(counts), STAY), penalties

    return Policy(GUIDED, act, prepare, lambda weights, context, search: jnp.zeros_like(context[1]))
