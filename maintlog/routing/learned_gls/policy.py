"""The light policy: 2-opt under edge penalties that a tiny network raises.

Each step takes the move that most shortens the tour, penalties included. Where there is none, the
penalties of the tour's edges rise, each at the rate that the network gives it, until there is one.
All lengths are in units of the instance's own mean edge, so the weights serve any size and scale.
"""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.policy import Policy
from maintlog.core.xla.rows import first_max
from maintlog.routing.learned_gls.nearness import distances, nearness
from maintlog.routing.two_opt import depots
from maintlog.routing.two_opt.candidates import candidates, exchange, nearest, route_ends
from maintlog.routing.two_opt.environment import STAY, Search
from maintlog.routing.two_opt.instance import Instance

FEATURES = 9

_NEIGHBOURS = {"tsp": 5, "mtsp": 8, "cvrp": 10}
_ROUNDING = 1e-4


class EdgeNetwork(nn.Module):
    """Maps `[FEATURES, n]` to each edge's log-rate, and its log-penalty when it is removed."""

    width: int = 4

    @nn.compact
    def __call__(self, features: Array) -> Array:
        hidden = self.param("hidden", nn.initializers.normal(0.3), (self.width, FEATURES))
        output = self.param("output", nn.initializers.zeros, (2, FEATURES + self.width))
        # Sums of products, which fuse: the matrices are too small for a matrix product to pay.
        inner = sum(weight[:, None] * row for weight, row in zip(hidden.T, features, strict=True))
        rows = [*features, *jnp.tanh(inner)]
        return jnp.asarray(
            sum(weight[:, None] * row for weight, row in zip(output.T, rows, strict=True))
        )


def initial_weights(network: nn.Module, key: Array) -> PyTree:
    """Untrained, all edges' penalties rise alike."""
    edges = network.init(key, jnp.zeros((FEATURES, 1)))
    return {"edges": edges, "fading": jnp.zeros(()), "prior": jnp.zeros(())}


class _Context(NamedTuple):
    """Matrices are flat, and hold the edge between nodes `a < b` at `a * n + b`."""

    instance: Instance
    scale: Array
    length: Array
    alpha: Array
    spacing: Array
    neighbours: Array


class _Memory(NamedTuple):
    cost: Array
    pending: Array


def light_policy(name: str, network: nn.Module, weights: PyTree) -> Policy:
    """`network` is an `EdgeNetwork`, or any module with the same shapes."""

    def act(
        weights: PyTree, context: _Context, memory: _Memory, search: Search, key: Array
    ) -> tuple[Array, _Memory]:
        instance, count = context.instance, len(search.tour)
        tails = instance.places(search.tour)
        heads = jnp.roll(tails, -1)
        edges = _edge(tails, heads, count)
        length, cost = context.length[edges], memory.cost[edges]
        outputs: PyTree = network.apply(
            weights["edges"], _features(context, search, edges, length, cost)
        )
        idle = tails == heads
        log_rate = jnp.where(idle, -1e9, 4 * outputs[0])
        rate = jnp.exp(jnp.maximum(log_rate - log_rate.max(), -12)) * ~idle
        rate, length, cost = jax.lax.optimization_barrier((rate, length, cost))

        partner, allowed, crossed = candidates(
            instance, context.neighbours, search.tour, first_max(rate)
        )
        ends = tails[partner], heads[partner]
        added = [
            _edge(own, jnp.where(crossed, other, same), count)
            for own, same, other in zip((tails, heads), ends, ends[::-1], strict=True)
        ]
        allowed &= (added[0] != edges) & (added[1] != edges)
        gain = cost + cost[partner] - memory.cost[added[0]] - memory.cost[added[1]]
        score = jnp.where(
            gain > _ROUNDING, gain, (gain - _ROUNDING) / (rate + rate[partner] + 1e-9)
        )
        # A move that makes the best tour yet comes first, whatever the penalties.
        saving = length + length[partner] - context.length[added[0]] - context.length[added[1]]
        record = saving - (search.length - search.best_length) / context.scale
        score = jnp.where(record > _ROUNDING, 1e3 * (1 + record), score)
        score = jnp.where(allowed, score, -jnp.inf)
        by_edge = functools.reduce(jnp.maximum, score)
        edge = first_max(by_edge)
        row, best = first_max(score[:, edge]), by_edge[edge]
        other = partner[row, edge]
        action = exchange(edge, other)
        pending = jnp.array(STAY)
        if instance.depot is not None:
            start, stop = (
                end[other] for end in route_ends(jnp.asarray(instance.depot)[search.tour])
            )
            turn = jnp.asarray(crossed)[row, 0]
            pending = jnp.where(turn, exchange(edge, start + stop - 1 - other), pending)
            action = jnp.where(turn, jnp.stack([start + 1, stop - 1]), action)

        waiting, stuck = memory.pending[0] >= 0, best == -jnp.inf
        wait = jnp.where(waiting | stuck, 0, jnp.clip(-best, 0, 1e3))
        removed = ((jnp.arange(count) == edge) | (jnp.arange(count) == other)) & (wait > 0) & ~idle
        raised = cost + wait * rate + removed * jnp.exp(jnp.minimum(outputs[1] - 2, 5))
        costs = _fade(
            weights, context, memory.cost.at[edges].max(raised), search.steps % count, count
        )
        action = jnp.where(waiting, memory.pending, jnp.where(stuck, jnp.array(STAY), action))
        return action, _Memory(costs, jnp.where(waiting | stuck, jnp.array(STAY), pending))

    def start(weights: PyTree, context: _Context, search: Search) -> _Memory:
        return _Memory(_resting(weights, context.length, context.alpha), jnp.array(STAY))

    return Policy(name, act, _prepare, start, weights)


def _prepare(weights: PyTree, instance: Instance) -> _Context:
    alpha, scale = nearness(instance.coords)
    alpha, length, nodes = alpha / scale, distances(instance.coords) / scale, jnp.arange(len(alpha))
    useless = (nodes[:, None] == nodes) | (instance.places(nodes) != nodes)
    count = min(_NEIGHBOURS[instance.kind], len(nodes))
    neighbours = nearest(jnp.where(useless, jnp.inf, alpha + 0.1 * length), count)
    spacing = length[nodes, neighbours[:3]].mean(axis=0)
    return _Context(instance, scale, length.ravel(), alpha.ravel(), spacing, neighbours)


def _edge(one: Array, other: Array, count: int) -> Array:
    return jnp.minimum(one, other) * count + jnp.maximum(one, other)


def _resting(weights: PyTree, length: Array, alpha: Array) -> Array:
    """An edge's cost without a penalty."""
    return length + 0.2 * weights["prior"] * jnp.minimum(alpha, 1)


def _fade(weights: PyTree, context: _Context, cost: Array, node: Array, count: int) -> Array:
    """Lets the penalties at one node fade. Nodes take turns."""
    old, length, alpha = (
        jax.lax.dynamic_slice_in_dim(matrix, node * count, count)
        for matrix in (cost, context.length, context.alpha)
    )
    faded = old + jax.nn.sigmoid(weights["fading"] - 2) * (_resting(weights, length, alpha) - old)
    return jax.lax.dynamic_update_slice_in_dim(cost, faded, node * count, 0)


def _features(context: _Context, search: Search, edges: Array, length: Array, cost: Array) -> Array:
    instance, tour = context.instance, search.tour
    places = instance.places(tour)
    best = instance.places(search.best_tour)
    following = jnp.zeros_like(best).at[best].set(jnp.roll(best, -1))
    heads, spacing = jnp.roll(places, -1), context.spacing[places]
    in_best = (following[places] == heads) | (following[heads] == places)
    at_depot = fill = jnp.zeros(len(tour))
    if instance.depot is not None:
        at_depot = 1.0 * ((places == 0) | (heads == 0))
    if instance.demand is not None:
        cuts = depots.cuts(instance, tour)
        fill = jnp.log(1.05 - (cuts.until + cuts.after) / instance.capacity) / 2 + 1
    penalty = jnp.maximum(cost - length, 0)
    return jnp.stack(
        [
            jnp.ones(len(tour)),
            jnp.log(length + 0.1),
            jnp.log(context.alpha[edges] + 0.05) / 2 + 1,
            jnp.log(penalty + 0.2) + 1,
            jnp.minimum(penalty / (length + 0.1), 3),
            jnp.log((spacing + jnp.roll(spacing, -1)) / 2 + 0.1),
            in_best - 0.5,
            at_depot,
            fill,
        ]
    )
