"""What each candidate move would gain, and how the light policy ranks the moves.

An edge's *cost* is its length plus its penalty, in units of the instance's mean edge.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.backend import materialise_on_cpu
from maintlog.core.xla.sequential import at
from maintlog.routing.learned_gls.features import StaticFeatures, edge_index
from maintlog.routing.two_opt.candidates import Candidates
from maintlog.routing.two_opt.environment import Search
from maintlog.routing.two_opt.segments import SegmentExchanges

_MIN_GAIN = 1e-4  # Anything less may be rounding error.
_NEW_BEST_SCORE = 1e3  # Far above any gain in cost.

# What weights of 0 mean for `Prices`. They were chosen on generated instances of 100 customers.
_MOVE_PRICE = 0.065
_STEP_PRICE = 0.16
_WITHIN_ROUTE_PRICE = 2.2
_WITHIN_ROUTE_LOGIT = 0.45
_PRICE_SCALE = 2  # How much a small change in one of those weights matters.


class TourEdges(NamedTuple):
    """The tour's edges, in order. Each field is `[n]`.

    Attributes:
        tails: The node that each leaves, with 0 for any depot.
        heads: The node that each enters.
        flat_index: Its place in the flat tables.
        is_loop: Whether it joins the depot to itself, as an empty route does.
        length: Its length.
        cost: Its length and penalty.
        rate: How fast its penalty rises, at most 1.
    """

    tails: Array
    heads: Array
    flat_index: Array
    is_loop: Array
    length: Array
    cost: Array
    rate: Array


class Outcomes(NamedTuple):
    """What some moves would do. The fields broadcast to one shape.

    Attributes:
        gain: The fall in cost.
        gain_rate: How fast that grows, as the penalties of the removed edges rise.
        shortening: The fall in length.
        changes_tour: Whether the result is another solution.
    """

    gain: Array
    gain_rate: Array
    shortening: Array
    changes_tour: Array


class Prices(NamedTuple):
    """Four learned scalars that keep the search from spending its steps on small matters.

    Attributes:
        move: What any move must gain.
        step: What it must gain besides, for each action after its first.
        within_route: What one within a route must gain besides, to be forced by rising penalties.
        within_route_share: The share of the penalties that a move within a route heeds.
    """

    move: Array
    step: Array
    within_route: Array
    within_route_share: Array

    @classmethod
    def from_weights(cls, weights: Array) -> "Prices":
        """The prices of `[4]` weights, which may be any numbers."""
        move, step, within_route, share = jnp.clip(_PRICE_SCALE * weights, -10, 10)
        return cls(
            move=_MOVE_PRICE * jnp.exp(move),
            step=_STEP_PRICE * jnp.exp(step),
            within_route=_WITHIN_ROUTE_PRICE * jnp.exp(within_route),
            within_route_share=jax.nn.sigmoid(_WITHIN_ROUTE_LOGIT + share),
        )


class _Stops(NamedTuple):
    """Nodes and their coordinates, in arrays of one shape."""

    node: Array
    x: Array
    y: Array

    def part(self, index: object) -> "_Stops":
        return _Stops(*(column[index] for column in self))


class Ranking(NamedTuple):
    """Each move's `score`, and the `wait` until rising penalties give it a gain, or else 0."""

    score: Array
    wait: Array


def tour_edges(static: StaticFeatures, costs: Array, tour: Array) -> TourEdges:
    """Looks up the tour's edges, given all edges' `[n * n]` costs. Their rates are all 1."""
    tails = static.instance.places(tour)
    heads = jnp.roll(tails, -1)
    index = edge_index(tails, heads, len(tour))
    rate = jnp.ones(len(tour))
    return TourEdges(tails, heads, index, tails == heads, static.length[index], costs[index], rate)


def two_opt_outcomes(
    static: StaticFeatures, costs: Array, edges: TourEdges, moves: Candidates
) -> Outcomes:
    """`[C, n]` outcomes of the 2-opt and 2-opt* moves, given all edges' `[n * n]` costs."""
    count = len(edges.tails)
    partner = moves.partner
    partner_tails = edges.tails[partner]
    partner_heads = edges.heads[partner]
    joined_to_tail = jnp.where(moves.crossed, partner_heads, partner_tails)
    joined_to_head = jnp.where(moves.crossed, partner_tails, partner_heads)
    tail_edge = edge_index(edges.tails, joined_to_tail, count)
    head_edge = edge_index(edges.heads, joined_to_head, count)
    removed_length = edges.length + edges.length[partner]
    return Outcomes(
        gain=edges.cost + edges.cost[partner] - costs[tail_edge] - costs[head_edge],
        gain_rate=edges.rate + edges.rate[partner] + 1e-9,
        shortening=removed_length - static.length[tail_edge] - static.length[head_edge],
        changes_tour=(tail_edge != edges.flat_index) & (head_edge != edges.flat_index),
    )


def segment_outcomes(
    static: StaticFeatures, costs: Array, edges: TourEdges, moves: SegmentExchanges
) -> Outcomes:
    """`[S, S, M]` outcomes of the exchanges.

    They differ only in which stops they join, so one table of `[S + 1, S + 1, M]` edges serves all.
    """
    count = len(edges.tails)
    x, y = static.instance.coords[edges.tails].T / static.mean_edge
    # Positions in the tour: on from the tail of the one edge, and back from the head of the other.
    ahead = jnp.concatenate([moves.forward[:1], moves.forward + 1])
    behind = jnp.concatenate([moves.backward[:, :1] + 1, moves.backward], axis=1)
    stops_ahead, stops_behind = (
        _Stops(*materialise_on_cpu([at(column, positions) for column in (edges.tails, x, y)]))
        for positions in (ahead, behind)
    )

    def cost(one: _Stops, other: _Stops) -> Array:
        return materialise_on_cpu(at(costs, edge_index(one.node, other.node, count)))

    def length(one: _Stops, other: _Stops) -> Array:
        return materialise_on_cpu(jnp.sqrt((one.x - other.x) ** 2 + (one.y - other.y) ** 2))

    def added(measure: Callable[[_Stops, _Stops], Array]) -> Array:
        """Each route's two new edges, or the one that closes its gap if it takes in no stop."""
        across = measure(stops_ahead, stops_behind)
        gap_ahead = measure(stops_ahead.part(np.s_[:1]), stops_ahead.part(np.s_[1:]))
        gap_behind = measure(stops_behind.part(np.s_[:, :1]), stops_behind.part(np.s_[:, 1:]))
        in_one = jnp.where(takes_stops, across[:1, 1:2] + across[1:, :-1], gap_ahead)
        in_other = jnp.where(gives_stops, across[1:2, :1] + across[:-1, 1:], gap_behind)
        return in_one + in_other

    def removed(column: Array) -> Array:
        """The sum over the edges at the segments' ends, of which an empty segment has one."""
        forward, backward = materialise_on_cpu(
            (at(column, moves.forward), at(column, moves.backward))
        )
        return forward[:1] + gives_stops * forward + backward[:, :1] + takes_stops * backward

    has_stops = np.arange(len(moves.forward)) > 0
    gives_stops, takes_stops = has_stops[:, None, None], has_stops[None, :, None]
    shortening = removed(edges.length) - added(length)
    return Outcomes(
        gain=removed(edges.cost) - added(cost),
        gain_rate=removed(edges.rate) + 1e-9,
        shortening=shortening,
        changes_tour=jnp.abs(shortening) > _MIN_GAIN,
    )


def plain_score(outcomes: Outcomes) -> Array:
    """A move's gain in cost, or else minus the wait until rising penalties give it one."""
    gain = outcomes.gain
    return jnp.where(gain > _MIN_GAIN, gain, (gain - _MIN_GAIN) / outcomes.gain_rate)


def priced_ranking(outcomes: Outcomes, prices: Prices, steps: Array, same_route: Array) -> Ranking:
    """Ranks moves by their gain per step after paying the prices, or else by their wait."""
    gain, gain_rate, shortening, _ = outcomes
    gain = jnp.where(same_route, shortening + prices.within_route_share * (gain - shortening), gain)
    gain -= prices.move + prices.step * (steps - 1)
    reluctance = jnp.where(same_route, prices.within_route, 0)
    has_gain = gain > _MIN_GAIN
    score = jnp.where(has_gain, gain, gain - reluctance) / jnp.where(has_gain, steps, gain_rate)
    return Ranking(score, jnp.maximum(-gain, 0) / gain_rate)


def with_aspiration(
    score: Array, outcomes: Outcomes, allowed: Array, static: StaticFeatures, search: Search
) -> Array:
    """Puts first any move that makes the best tour yet, and last those that may not be made."""
    gain_on_best = outcomes.shortening - (search.length - search.best_length) / static.mean_edge
    score = jnp.where(gain_on_best > _MIN_GAIN, _NEW_BEST_SCORE * (1 + gain_on_best), score)
    return jnp.where(allowed & outcomes.changes_tour, score, -jnp.inf)
