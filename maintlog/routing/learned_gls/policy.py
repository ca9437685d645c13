"""The light policy: guided local search under edge penalties that a tiny network raises.

Each step takes the move that most shortens the tour, penalties included. Where there is none, the
penalties of the tour's edges rise, each at the rate that the network gives it, until there is one.
An edge's *cost* is its length plus its penalty, in units of the instance's mean edge.
"""

import functools
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, PyTree
from maintlog.core.policy import Policy
from maintlog.core.xla.rows import first_max
from maintlog.routing.learned_gls.features import (
    FEATURES,
    StaticFeatures,
    edge_features,
    edge_index,
    static_features,
)
from maintlog.routing.learned_gls.network import OUTPUTS
from maintlog.routing.two_opt import depots
from maintlog.routing.two_opt.candidates import Candidates, candidate_moves, exchange_action
from maintlog.routing.two_opt.environment import STAY, Search, allowed_moves
from maintlog.routing.two_opt.instance import Instance
from maintlog.routing.two_opt.variants import has_own_mask

_MIN_GAIN = 1e-4  # Anything less may be rounding error.
_NEW_BEST_SCORE = 1e3  # Far above any gain in cost.
_MAX_WAIT = 1e3  # Bounds one step's rise in penalties where all rates are nearly 0.
_MIN_LOG_RATE = -12  # Relative to the fastest edge, so that every penalty rises a little.
_MAX_LOG_REMOVAL_PENALTY = 5  # Keeps costs finite under any weights.

# These set what weights of 0 mean, and how much a small change in one matters.
_LOG_RATE_SCALE = 4
_LOG_REMOVAL_PENALTY_OFFSET = 2
_FADING_LOGIT_OFFSET = 2
_PRIOR_SCALE = 0.2


class _Memory(NamedTuple):
    """Every edge's `[n * n]` cost, and the second action of a 2-opt* move or else `STAY`."""

    cost: Array
    pending: Array


class _TourEdges(NamedTuple):
    """The tour's edges, in order. Each field is `[n]`.

    Attributes:
        tails: The node that each leaves, with 0 for any depot.
        heads: The node that each enters.
        flat_index: Its place in the flat tables.
        is_loop: Whether it joins the depot to itself, as an empty route does.
        length: Its length.
        cost: Its length and penalty.
        rate: How fast its penalty rises, at most 1.
        removal_score: The network's second output.
    """

    tails: Array
    heads: Array
    flat_index: Array
    is_loop: Array
    length: Array
    cost: Array
    rate: Array
    removal_score: Array


class _Move(NamedTuple):
    """The chosen exchange of `edge` and `partner`, from that `row` of the candidates."""

    edge: Array
    partner: Array
    row: Array
    score: Array


def initial_weights(network: nn.Module, key: Array) -> PyTree:
    """The network's weights, the logit of the penalties' `fading`, and alpha-nearness's `prior`."""
    edges = network.init(key, jnp.zeros((FEATURES, 1)))
    return {"edges": edges, "fading": jnp.zeros(()), "prior": jnp.zeros(())}


def light_policy(name: str, network: nn.Module, weights: PyTree, env: Environment) -> Policy:
    """The policy of an `EdgeNetwork`, or of any module with the same call.

    Its candidate lists keep to the stock rules. `env.mask`, which takes time in proportion to all
    moves, is consulted only where a variant overrides it.
    """

    def prepare(weights: PyTree, instance: Instance) -> StaticFeatures:
        return static_features(instance)

    def start(weights: PyTree, static: StaticFeatures, search: Search) -> _Memory:
        return _Memory(_base_cost(weights, static.length, static.alpha), jnp.array(STAY))

    def act(
        weights: PyTree, static: StaticFeatures, memory: _Memory, search: Search, key: Array
    ) -> tuple[Array, _Memory]:
        instance = static.instance
        edges = _read_tour(network, weights, static, memory.cost, search)
        moves = candidate_moves(instance, static.neighbours, search.tour, first_max(edges.rate))
        if has_own_mask(env):
            moves = _restrict(moves, allowed_moves(env, instance, search))
        move = _choose(moves, _score_moves(static, memory.cost, search, edges, moves))
        action, pending = _actions(instance, search.tour, moves, move)

        has_pending = memory.pending[0] >= 0
        is_stuck = move.score == -jnp.inf
        makes_no_new_move = has_pending | is_stuck
        wait = jnp.where(makes_no_new_move, 0, jnp.clip(-move.score, 0, _MAX_WAIT))
        cost = memory.cost.at[edges.flat_index].max(_raised_costs(edges, move, wait))
        cost = _fade_penalties(weights, static, cost, search)

        action = jnp.where(is_stuck, jnp.array(STAY), action)
        action = jnp.where(has_pending, memory.pending, action)
        pending = jnp.where(makes_no_new_move, jnp.array(STAY), pending)
        return action, _Memory(cost, pending)

    return Policy(name, act, prepare, start, weights)


def _read_tour(
    network: nn.Module, weights: PyTree, static: StaticFeatures, costs: Array, search: Search
) -> _TourEdges:
    """Looks up the tour's edges, and runs the network on them."""
    count = len(search.tour)
    tails = static.instance.places(search.tour)
    heads = jnp.roll(tails, -1)
    index = edge_index(tails, heads, count)
    length = static.length[index]
    cost = costs[index]
    features = edge_features(static, search, index, length, cost)
    outputs: PyTree = network.apply(weights["edges"], features)
    chex.assert_shape(outputs, (OUTPUTS, count))
    is_loop = tails == heads
    log_rate = jnp.where(is_loop, -1e9, _LOG_RATE_SCALE * outputs[0])
    rate = jnp.exp(jnp.maximum(log_rate - log_rate.max(), _MIN_LOG_RATE)) * ~is_loop
    # Without the barrier XLA would compute these again for every candidate.
    rate, length, cost = jax.lax.optimization_barrier((rate, length, cost))
    return _TourEdges(tails, heads, index, is_loop, length, cost, rate, outputs[1])


def _restrict(moves: Candidates, allowed: Array) -> Candidates:
    """Keeps the candidates that an `[n, n]` mask allows.

    2-opt* moves are dropped, as the mask of their second action is not known yet.
    """
    edges = jnp.arange(moves.partner.shape[1])
    first, last = exchange_action(edges, moves.partner)
    return moves._replace(allowed=moves.allowed & ~moves.crossed & allowed[first, last])


def _score_moves(
    static: StaticFeatures, costs: Array, search: Search, edges: _TourEdges, moves: Candidates
) -> Array:
    """`[C, n]`: a move's gain in cost, or else minus the wait until rising penalties give it one.

    A move that makes the best tour yet comes first, whatever the penalties.
    """
    count = len(search.tour)
    partner = moves.partner
    partner_tails = edges.tails[partner]
    partner_heads = edges.heads[partner]
    joined_to_tail = jnp.where(moves.crossed, partner_heads, partner_tails)
    joined_to_head = jnp.where(moves.crossed, partner_tails, partner_heads)
    tail_edge = edge_index(edges.tails, joined_to_tail, count)
    head_edge = edge_index(edges.heads, joined_to_head, count)
    changes_tour = (tail_edge != edges.flat_index) & (head_edge != edges.flat_index)

    gain = edges.cost + edges.cost[partner] - costs[tail_edge] - costs[head_edge]
    gain_rate = edges.rate + edges.rate[partner] + 1e-9
    score = jnp.where(gain > _MIN_GAIN, gain, (gain - _MIN_GAIN) / gain_rate)

    removed_length = edges.length + edges.length[partner]
    shortening = removed_length - static.length[tail_edge] - static.length[head_edge]
    gain_on_best = shortening - (search.length - search.best_length) / static.mean_edge
    score = jnp.where(gain_on_best > _MIN_GAIN, _NEW_BEST_SCORE * (1 + gain_on_best), score)
    return jnp.where(moves.allowed & changes_tour, score, -jnp.inf)


def _choose(moves: Candidates, scores: Array) -> _Move:
    """The candidate with the highest score, by two short searches in place of one long one."""
    best_by_edge = functools.reduce(jnp.maximum, scores)
    edge = first_max(best_by_edge)
    row = first_max(scores[:, edge])
    return _Move(edge, moves.partner[row, edge], row, best_by_edge[edge])


def _actions(
    instance: Instance, tour: Array, moves: Candidates, move: _Move
) -> tuple[Array, Array]:
    """The action to take now, and the one to follow it or else `STAY`."""
    exchange = exchange_action(move.edge, move.partner)
    if instance.depot is None:
        return exchange, jnp.array(STAY)
    route_starts, route_ends = depots.route_ends(jnp.asarray(instance.depot)[tour])
    start = route_starts[move.partner]
    end = route_ends[move.partner]
    reverse_route = jnp.stack([start + 1, end - 1])
    exchange_after_reversal = exchange_action(move.edge, start + end - 1 - move.partner)
    is_crossed = jnp.asarray(moves.crossed)[move.row, 0]
    return (
        jnp.where(is_crossed, reverse_route, exchange),
        jnp.where(is_crossed, exchange_after_reversal, jnp.array(STAY)),
    )


def _raised_costs(edges: _TourEdges, move: _Move, wait: Array) -> Array:
    """`[n]` costs after the wait. Edges that it forces out get more, to keep them out a while."""
    positions = jnp.arange(len(edges.cost))
    is_removed = (positions == move.edge) | (positions == move.partner)
    is_forced_out = is_removed & (wait > 0) & ~edges.is_loop
    log_penalty = edges.removal_score - _LOG_REMOVAL_PENALTY_OFFSET
    removal_penalty = jnp.exp(jnp.minimum(log_penalty, _MAX_LOG_REMOVAL_PENALTY))
    return edges.cost + wait * edges.rate + is_forced_out * removal_penalty


def _base_cost(weights: PyTree, length: Array, alpha: Array) -> Array:
    """An edge's cost without a penalty."""
    return length + _PRIOR_SCALE * weights["prior"] * jnp.minimum(alpha, 1)


def _fade_penalties(weights: PyTree, static: StaticFeatures, costs: Array, search: Search) -> Array:
    """Lets the penalties in one node's row decay. Nodes take turns, which keeps a step linear."""
    count = len(search.tour)
    row_start = search.steps % count * count

    def row(table: Array) -> Array:
        return jax.lax.dynamic_slice_in_dim(table, row_start, count)

    cost = row(costs)
    base_cost = _base_cost(weights, row(static.length), row(static.alpha))
    fading = jax.nn.sigmoid(weights["fading"] - _FADING_LOGIT_OFFSET)
    faded = cost + fading * (base_cost - cost)
    return jax.lax.dynamic_update_slice_in_dim(costs, faded, row_start, 0)
