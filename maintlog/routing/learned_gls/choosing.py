"""Chooses the light policy's next move, and spells it out as actions of the 2-opt environment."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.backend import materialise_on_cpu
from maintlog.core.xla.rows import first_max
from maintlog.routing.learned_gls import scoring
from maintlog.routing.learned_gls.features import StaticFeatures
from maintlog.routing.learned_gls.scoring import Outcomes, Prices, TourEdges
from maintlog.routing.two_opt.candidates import Candidates, move_actions
from maintlog.routing.two_opt.environment import STAY, Search
from maintlog.routing.two_opt.segments import MOST_ACTIONS, segment_actions, segment_exchanges


class Move(NamedTuple):
    """A chosen move.

    Attributes:
        actions: `[MOST_ACTIONS, 2]`, ending in `STAY` where it takes fewer.
        removed: `[4]`, the edges of the tour that it removes, some perhaps named twice.
        score: Its rank among the moves, which is minus infinity if none may be made.
        wait: How long the penalties must rise for it to gain.
    """

    actions: Array
    removed: Array
    score: Array
    wait: Array


def choose_two_opt(
    static: StaticFeatures, costs: Array, search: Search, edges: TourEdges, moves: Candidates
) -> Move:
    """The best of the 2-opt and 2-opt* `moves`."""
    outcomes = scoring.two_opt_outcomes(static, costs, edges, moves)
    scores = scoring.plain_score(outcomes)
    scores = scoring.with_aspiration(scores, outcomes, moves.allowed, static, search)
    best_by_edge = functools.reduce(jnp.maximum, scores)  # Under vmap this is quicker than `max`.
    edge = first_max(best_by_edge)
    row = first_max(scores[:, edge])
    actions, removed = _spell_out(static, search, moves, row, edge)
    return _settle(Move(actions, removed, best_by_edge[edge], wait=-best_by_edge[edge]))


def choose_any_move(
    static: StaticFeatures,
    costs: Array,
    search: Search,
    edges: TourEdges,
    moves: Candidates,
    prices: Prices,
    longest: int,
) -> Move:
    """The best of those, and of the exchanges of segments with up to `longest` stops."""
    outcomes = materialise_on_cpu(scoring.two_opt_outcomes(static, costs, edges, moves))
    ranking = scoring.priced_ranking(
        outcomes, prices, 1 + jnp.int32(moves.crossed), moves.same_route
    )
    scores = scoring.with_aspiration(ranking.score, outcomes, moves.allowed, static, search)
    best = _highest(scores)
    two_opt = Move(*_spell_out(static, search, moves, *best), scores[best], ranking.wait[best])

    # An exchange is two 2-opt moves, of which one must gain. So each edge's best is completed.
    edge = jnp.arange(len(search.tour))
    partner = _best_partners(moves, outcomes, rows=2 * len(static.neighbours))
    ends = materialise_on_cpu((jnp.append(edge, partner), jnp.append(partner, edge)))
    exchange = _best_exchange(static, costs, search, edges, prices, *ends, longest)
    better = functools.partial(jnp.where, exchange.score > two_opt.score)
    return _settle(jax.tree.map(better, exchange, two_opt))


def _settle(move: Move) -> Move:
    """Stays if the move may not be made, and waits only for one that needs it."""
    is_stuck = move.score == -jnp.inf
    actions = jnp.where(is_stuck, jnp.array(STAY), move.actions)
    return move._replace(actions=actions, wait=jnp.where(is_stuck | (move.score > 0), 0, move.wait))


def _spell_out(
    static: StaticFeatures, search: Search, moves: Candidates, row: Array, edge: Array
) -> tuple[Array, Array]:
    """The actions and the removed edges of one of the candidates, as a `Move` holds them."""
    partner = moves.partner[row, edge]
    is_crossed = jnp.asarray(moves.crossed)[row, 0]
    actions = move_actions(static.instance, search.tour, edge, partner, is_crossed)
    stays = jnp.array([STAY] * (MOST_ACTIONS - len(actions)))
    return jnp.vstack([actions, stays]), jnp.stack([edge, partner, edge, partner])


def _best_partners(moves: Candidates, outcomes: Outcomes, rows: int) -> Array:
    """`[n]`: each edge's partner in its best move of the first `rows`, whatever the loads."""
    scores = jnp.where(outcomes.changes_tour, scoring.plain_score(outcomes), -jnp.inf)[:rows]
    scores = materialise_on_cpu(scores)
    is_best = scores == materialise_on_cpu(scores.max(axis=0))
    return jnp.where(is_best, moves.partner[:rows], 0).max(axis=0)


def _best_exchange(
    static: StaticFeatures,
    costs: Array,
    search: Search,
    edges: TourEdges,
    prices: Prices,
    edge: Array,
    partner: Array,
    longest: int,
) -> Move:
    """The best exchange of segments that completes one of the moves of `edge` and `partner`."""
    moves = segment_exchanges(static.instance, search.tour, edge, partner, longest)
    outcomes = scoring.segment_outcomes(static, costs, edges, moves)
    ranking = scoring.priced_ranking(outcomes, prices, moves.steps, moves.same_route)
    scores = scoring.with_aspiration(ranking.score, outcomes, moves.allowed, static, search)
    scores = materialise_on_cpu(scores).reshape(-1, len(edge))
    row, column = _highest(scores)
    ahead, behind = jnp.divmod(row, longest + 1)
    edge, partner = edge[column], partner[column]
    removed = materialise_on_cpu(jnp.stack([edge, edge + ahead, partner - behind, partner]))
    return Move(
        actions=segment_actions(static.instance, search.tour, removed),
        removed=removed,
        score=scores[row, column],
        wait=ranking.wait[ahead, behind, column],
    )


def _highest(scores: Array) -> tuple[Array, Array]:
    """The row and column of the highest score, by two short searches in place of one long one."""
    column = first_max(materialise_on_cpu(scores.max(axis=0)))
    return materialise_on_cpu((first_max(scores[:, column]), column))
