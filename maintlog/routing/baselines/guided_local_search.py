"""Guided local search (Voudouris and Tsang), the light policy's plain relative."""

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, PyTree
from maintlog.core.policy import Policy
from maintlog.routing.baselines.experts import best_move
from maintlog.routing.learned_gls.choosing import Move, choose_any_move
from maintlog.routing.learned_gls.features import StaticFeatures, static_features
from maintlog.routing.learned_gls.nearness import distance_matrix
from maintlog.routing.learned_gls.scoring import Prices, tour_edges
from maintlog.routing.learned_gls.stepping import Decision, Memory, next_action
from maintlog.routing.two_opt.candidates import candidate_moves
from maintlog.routing.two_opt.environment import STAY, Search, allowed_moves
from maintlog.routing.two_opt.instance import Instance
from maintlog.routing.two_opt.segments import MOST_ACTIONS
from maintlog.routing.two_opt.variants import has_own_mask

GUIDED = "guided-local-search"

_PENALTY_WEIGHT = 0.3  # The cost of one penalty, in mean edges of the best tour.
_CVRP_PENALTY_WEIGHT = 0.2  # The same, with exchanges of segments.
_SEGMENT = 8  # The most stops in a segment, as in the light policy's shipped weights.
_MAX_PENALTIES_PER_STEP = 100  # Ends the loop where no move is allowed at all.
_MIN_GAIN = 1e-4  # In penalties. Anything less may be rounding error.


def guided_local_search(env: Environment) -> Policy:
    """Best-improvement search on lengths plus penalties.

    At a local optimum it penalises the tour's edge of greatest utility, `length / (1 + count)`,
    until some move gains. That takes no step. It has all 2-opt moves, except on the stock CVRP,
    where it does better with the moves that the light policy has there.
    """
    two_opt, segments = _on_two_opt_moves(env), _with_segment_exchanges()

    def prepare(weights: PyTree, instance: Instance) -> PyTree:
        has_segments = instance.kind == "cvrp" and not has_own_mask(env)
        return (segments if has_segments else two_opt).prepare(weights, instance)

    def owner(context: PyTree) -> Policy:
        return segments if isinstance(context, StaticFeatures) else two_opt

    def start(weights: PyTree, context: PyTree, search: Search) -> PyTree:
        return owner(context).start(weights, context, search)

    def act(
        weights: PyTree, context: PyTree, memory: PyTree, search: Search, key: Array
    ) -> tuple[Array, PyTree]:
        return owner(context).act(weights, context, memory, search, key)

    return Policy(GUIDED, act, prepare, start)


def _with_segment_exchanges() -> Policy:
    """The search on the light policy's candidates, at the prices that its training starts from."""

    def prepare(weights: PyTree, instance: Instance) -> StaticFeatures:
        return static_features(instance, radial=True)

    def start(weights: PyTree, static: StaticFeatures, search: Search) -> Memory:
        return Memory.first(static.length)

    def decide(weights: PyTree, static: StaticFeatures, costs: Array, search: Search) -> Decision:
        edges = tour_edges(static, costs, search.tour)
        mean_edge = search.best_length / static.mean_edge / len(search.tour)
        penalty = _CVRP_PENALTY_WEIGHT * mean_edge + _MIN_GAIN
        prices = Prices.from_weights(jnp.zeros(len(Prices._fields)))
        prices = prices._replace(within_route=jnp.zeros(()))  # This search forces no move.

        def search_round(carry: tuple[Move, Array, Array]) -> tuple[Move, Array, Array]:
            _, cost, rounds = carry
            worst = jnp.argmax(edges.length / (1 + (cost - edges.length) / penalty))
            cost = cost.at[worst].add(penalty * (rounds > 0))
            moves = candidate_moves(static.instance, static.neighbours, search.tour, worst)
            penalised = edges._replace(cost=cost)
            move = choose_any_move(static, costs, search, penalised, moves, prices, _SEGMENT)
            return move, cost, rounds + 1

        def is_stuck(carry: tuple[Move, Array, Array]) -> Array:
            move, _, rounds = carry
            return (move.wait > 0) & (rounds <= _MAX_PENALTIES_PER_STEP)

        stay = jnp.array([STAY] * MOST_ACTIONS)
        no_move_yet = Move(stay, jnp.zeros(4, jnp.int32), score=jnp.zeros(()), wait=jnp.ones(()))
        first = no_move_yet, edges.cost, jnp.int32(0)
        move, cost, _ = jax.lax.while_loop(is_stuck, search_round, first)
        return Decision(move.actions, edges.flat_index, cost)

    def act(
        weights: PyTree, static: StaticFeatures, memory: Memory, search: Search, key: Array
    ) -> tuple[Array, Memory]:
        return next_action(decide, weights, static, memory, search, is_dear=True)

    return Policy(GUIDED, act, prepare, start)


def _on_two_opt_moves(env: Environment) -> Policy:
    """The search on all moves that `env` allows. It counts penalties in an `[n, n]` memory."""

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
