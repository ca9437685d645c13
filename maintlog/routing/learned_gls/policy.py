"""The light policy: guided local search under edge penalties that a tiny network raises.

Each step takes the move that most shortens the tour, penalties included. Where there is none, the
penalties of the tour's edges rise, each at the rate that the network gives it, until there is one.
A move that takes several actions is played out before the next is chosen.
"""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, PyTree
from maintlog.core.policy import Policy
from maintlog.core.xla.backend import materialise_on_cpu
from maintlog.core.xla.rows import first_max
from maintlog.routing.learned_gls.choosing import Move, choose_any_move, choose_two_opt
from maintlog.routing.learned_gls.features import (
    FEATURES,
    EdgeFeatures,
    StaticFeatures,
    edge_demand,
    edge_features,
    static_features,
)
from maintlog.routing.learned_gls.network import OUTPUTS
from maintlog.routing.learned_gls.scoring import Prices, TourEdges, tour_edges
from maintlog.routing.learned_gls.stepping import Decision, Memory, next_action
from maintlog.routing.two_opt.candidates import Candidates, candidate_moves, exchange_action
from maintlog.routing.two_opt.environment import Search, allowed_moves
from maintlog.routing.two_opt.instance import Instance
from maintlog.routing.two_opt.variants import has_own_mask

_MAX_WAIT = 1e3  # Bounds one step's rise in penalties where all rates are nearly 0.
_MIN_LOG_RATE = -12  # Relative to the fastest edge, so that every penalty rises a little.
_MAX_LOG_REMOVAL_PENALTY = 5  # Keeps costs finite under any weights.

# These set what weights of 0 mean, and how much a small change in one matters.
_LOG_RATE_SCALE = 4
_LOG_REMOVAL_PENALTY_OFFSET = 2
_FADING_LOGIT_OFFSET = 2
_PRIOR_SCALE = 0.2
# With exchanges of segments it pays to move large demands first, and keep short edges out longer.
_RATE_BY_DEMAND = 0.6
_REMOVAL_BY_LOG_LENGTH = -0.45


def initial_weights(network: nn.Module, key: Array, has_segments: bool) -> PyTree:
    """The network's weights, the logit of the penalties' `fading`, and alpha-nearness's `prior`.

    A policy that exchanges segments also has `prices`, and `slopes` on demand and length.
    """
    edges = network.init(key, jnp.zeros((FEATURES, 1)))
    weights = {"edges": edges, "fading": jnp.zeros(()), "prior": jnp.zeros(())}
    if has_segments:
        weights |= {"prices": jnp.zeros(len(Prices._fields)), "slopes": jnp.zeros(OUTPUTS)}
    return weights


def light_policy(
    name: str, network: nn.Module, weights: PyTree, env: Environment, segment: int | None
) -> Policy:
    """The policy of an `EdgeNetwork`, or of any module with the same call.

    On a CVRP it also exchanges segments of up to `segment` stops, if that is given.

    Its candidate lists keep to the stock rules. `env.mask`, which takes time in proportion to all
    moves, is consulted only where a variant overrides it.
    """

    def longest_segment(instance: Instance) -> int:
        """0 where segments are not exchanged. A variant's mask is known for one action only."""
        return segment if segment and instance.kind == "cvrp" and not has_own_mask(env) else 0

    def prepare(weights: PyTree, instance: Instance) -> StaticFeatures:
        return static_features(instance, radial=longest_segment(instance) > 0)

    def start(weights: PyTree, static: StaticFeatures, search: Search) -> Memory:
        return Memory.first(_base_cost(weights, static.length, static.alpha))

    def decide(weights: PyTree, static: StaticFeatures, costs: Array, search: Search) -> Decision:
        instance = static.instance
        longest = longest_segment(instance)
        edges, removal_score = _read_tour(network, weights, static, costs, search, longest > 0)
        moves = candidate_moves(instance, static.neighbours, search.tour, first_max(edges.rate))
        if has_own_mask(env):
            moves = _restrict(moves, allowed_moves(env, instance, search))
        if longest:
            prices = Prices.from_weights(weights["prices"])
            move = choose_any_move(static, costs, search, edges, moves, prices, longest)
        else:
            move = choose_two_opt(static, costs, search, edges, moves)
        return Decision(move.actions, edges.flat_index, _raised_costs(edges, removal_score, move))

    def act(
        weights: PyTree, static: StaticFeatures, memory: Memory, search: Search, key: Array
    ) -> tuple[Array, Memory]:
        is_dear = longest_segment(static.instance) > 0
        action, memory = next_action(decide, weights, static, memory, search, is_dear=is_dear)
        return action, memory._replace(cost=_fade_penalties(weights, static, memory.cost, search))

    return Policy(name, act, prepare, start, weights)


def _read_tour(
    network: nn.Module,
    weights: PyTree,
    static: StaticFeatures,
    costs: Array,
    search: Search,
    has_segments: bool,
) -> tuple[TourEdges, Array]:
    """The tour's edges with the network's rates, and its `[n]` scores of their removal."""
    edges = tour_edges(static, costs, search.tour)
    features = edge_features(static, search, edges.flat_index, edges.length, edges.cost)
    outputs: PyTree = network.apply(weights["edges"], features)
    chex.assert_shape(outputs, (OUTPUTS, len(search.tour)))
    if has_segments:
        slopes = weights["slopes"] + jnp.array([_RATE_BY_DEMAND, _REMOVAL_BY_LOG_LENGTH])
        demand = edge_demand(static.instance, edges.tails, edges.heads)
        outputs += slopes[:, None] * jnp.stack([demand, EdgeFeatures(*features).log_length])
    log_rate = jnp.where(edges.is_loop, -1e9, _LOG_RATE_SCALE * outputs[0])
    rate = jnp.exp(jnp.maximum(log_rate - log_rate.max(), _MIN_LOG_RATE)) * ~edges.is_loop
    # XLA would otherwise compute these again for every candidate.
    rate, length, cost = materialise_on_cpu((rate, edges.length, edges.cost))
    return edges._replace(rate=rate, length=length, cost=cost), outputs[1]


def _restrict(moves: Candidates, allowed: Array) -> Candidates:
    """Keeps the candidates that an `[n, n]` mask allows.

    2-opt* moves are dropped, as the mask of their second action is not known yet.
    """
    edges = jnp.arange(moves.partner.shape[1])
    first, last = exchange_action(edges, moves.partner)
    return moves._replace(allowed=moves.allowed & ~moves.crossed & allowed[first, last])


def _raised_costs(edges: TourEdges, removal_score: Array, move: Move) -> Array:
    """`[n]` costs after the wait. Edges that it forces out get more, to keep them out a while."""
    wait = jnp.minimum(move.wait, _MAX_WAIT)
    positions = jnp.arange(len(edges.cost))
    is_removed = (positions == move.removed[:, None]).any(axis=0)
    is_forced_out = is_removed & (wait > 0) & ~edges.is_loop
    log_penalty = removal_score - _LOG_REMOVAL_PENALTY_OFFSET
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
