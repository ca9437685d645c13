"""The scheduler: keeps a timed round of the most urgent assets for each engineer.

It weighs the same costs of coming early or late as the learned planner does, but many visits
ahead. That pays where failures are foretold long before, and journeys are long.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.errors import check_range
from maintlog.core.policy import Policy
from maintlog.core.rows import first_max
from maintlog.core.sequential import at as take
from maintlog.dispatch import sojourns
from maintlog.dispatch.degradation import FAILED
from maintlog.dispatch.environment import Observation, Params
from maintlog.dispatch.network import Network
from maintlog.dispatch.outlook import at, make_outlook
from maintlog.dispatch.stakes import Stakes

STRIDES = 200
"""How far it looks ahead. A stride is one period, unless lives or journeys are very long."""
MOST_ENGINEERS = 50

_VISITS, _MOST_VISITS = 12, 150  # For each engineer, and for all.
_PLACES = 16  # In the rounds, to which one try may move an asset.
_MARGIN = 3  # Strides by which an engineer arrives before the repair.
_NEVER = 10**9


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Context:
    """What is worked out once for a network.

    Attributes:
        cost: `[M, C, STRIDES + 1]`, of a repair just then, above one at the best time.
        due: `[M, C]`, that best time, in periods.
        toll: Of a period's travel. Besides money it takes time that other assets may need.
    """

    params: Params
    stride: int = dataclasses.field(metadata={"static": True})  # So dividing by it is quick.
    cost: Array
    due: Array
    toll: Array

    def dues(self, seen: Observation) -> Array:
        return self.due[jnp.arange(len(self.due)), self.params.degradation.conditions(seen)]


class _Rounds(NamedTuple):
    """`order` has each engineer, as `M` plus their index, followed by the assets of their round."""

    order: Array
    turn: Array


def scheduler_stride(network: Network) -> int:
    kinds = {asset.advance: asset for asset in network.assets}.values()
    lives = [sum(sojourns.moments(stay)[0] for stay in asset.hidden_stays()) for asset in kinds]
    life = min(float(np.median(lives)), sojourns.MOST_AGES)
    return math.ceil(max(0.7 * life, 2 * network.travel_times.max(), 1) / STRIDES)


def scheduler_policy(name: str, network: Network) -> Policy:
    """In each period it tries other orders of the rounds, and starts what is due."""
    check_range("the scheduler's engineers", network.engineers, 1, MOST_ENGINEERS)
    prepare = functools.partial(_prepare, scheduler_stride(network))
    return Policy(name, _act, prepare, _start, level=Level.MODEL)


def _prepare(stride: int, weights: PyTree, params: Params) -> _Context:
    stakes, model = Stakes.of(params), params.degradation
    new = model.new_value(stakes)
    _, late, early = make_outlook(stakes.every(stride), model.forecasts(STRIDES, stride), new)
    cost = late + early
    # Where waiting costs nothing, it waits.
    due = stride * (STRIDES - jnp.argmin(cost[..., ::-1], axis=-1))
    toll = params.travel_cost + 0.75 * jnp.mean(new) * (1 - params.discount)
    return _Context(params, stride, cost, due, toll)


def _start(weights: PyTree, context: _Context, seen: Observation) -> _Rounds:
    count, crew = len(seen.status), len(seen.busy)
    urgent = jnp.argsort(context.dues(seen))[: min(_VISITS * crew, _MOST_VISITS)]
    owner = jnp.append(jnp.arange(crew), jnp.arange(len(urgent)) % crew)
    order = jnp.append(count + jnp.arange(crew), urgent)[jnp.argsort(owner)]
    return _search(context, seen, _Rounds(order, jnp.int32(0)), 4 * len(order))


def _act(
    weights: PyTree, context: _Context, rounds: _Rounds, seen: Observation, key: Array
) -> tuple[Array, _Rounds]:
    count, crew, here = len(seen.status), len(seen.busy), seen.location
    rounds = _search(context, seen, rounds, 2 + 2 * crew)
    unmoved = jnp.arange(len(rounds.order))[:, None]
    starts = _timetable(context, seen, rounds.order, unmoved)[0][:, 0]
    first = jax.vmap(first_max)(rounds.order == count + jnp.arange(crew)[:, None]) + 1
    asset, start = jnp.append(rounds.order, count)[first], starts[first]
    ready = jnp.where(
        asset == here,
        start <= 0,
        start <= context.params.travel[here, asset] + _MARGIN * context.stride,
    )
    ready &= (asset < count) & (seen.busy == 0)
    return jnp.where(ready, jnp.where(asset == here, count, asset), here), rounds


def _timetable(
    context: _Context, seen: Observation, order: Array, moves: Array
) -> tuple[Array, Array]:
    """For `[L, B]` rearrangements of `order`: when each visit starts, and the cost of each.

    A repair is made at its best time, or as much earlier as the later ones need, if it can be.
    """
    params, count = context.params, len(seen.status)
    place, crew = jnp.append(jnp.arange(count), seen.location)[order], order >= count
    work = jnp.where(seen.status == FAILED, params.cm_time, params.pm_time)[place] * ~crew
    # Gathers take most of the time. So a visit's facts are packed, and each is gathered once.
    # Only an engineer's own entry has no work.
    facts = (
        work << 10 | place,
        jnp.append(context.dues(seen), seen.busy)[order],
        params.degradation.conditions(seen)[place],
    )
    packed, due, conditions = (take(one, moves) for one in jax.lax.optimization_barrier(facts))
    place, work = packed & 1023, packed >> 10
    travel = take(params.travel.ravel(), jnp.roll(place, 1, axis=0) * count + place) * (work > 0)
    gap = jnp.where(work > 0, travel + jnp.roll(work, 1, axis=0), -_NEVER)

    def back(latest: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        due, gap = row
        start = jnp.where(gap < 0, due, jnp.minimum(due, latest))
        return start - gap, start

    def forth(before: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        start = jnp.maximum(row[0], before + row[1])
        return start, start

    never = jnp.full(moves.shape[1], _NEVER)
    wanted = jax.lax.scan(back, never, (due, gap), reverse=True)[1]
    start = jax.lax.scan(forth, never, (wanted, gap))[1]
    strides = jax.lax.div(start + context.stride - 1, context.stride)
    cost = at(context.cost, place, conditions, strides)
    return start, jnp.sum(cost * (work > 0) + context.toll * travel, axis=0)


def _search(context: _Context, seen: Observation, rounds: _Rounds, tries: int) -> _Rounds:
    """Each try moves one asset to where it costs least.

    That is an asset which displaces a less urgent one, or else the next in turn. The last tries
    take each engineer's first asset, which may have just been repaired.
    """
    count, due, positions = len(seen.status), context.dues(seen), jnp.arange(len(rounds.order))

    def improve(number: Array, rounds: _Rounds) -> _Rounds:
        order = rounds.order
        listed = jnp.zeros(count + len(seen.busy), bool).at[order].set(True)[:count]
        entering = first_max(jnp.where(listed, -_NEVER, -due))
        slack = jnp.where(order < count, due[order], -1)
        leaving = first_max(slack)
        engineer = number - tries + len(seen.busy)
        swap = ~listed[entering] & (due[entering] < slack[leaving]) & (engineer < 0)
        order = order.at[leaving].set(jnp.where(swap, entering, order[leaving]))
        focus = jnp.where(swap, leaving, 1 + rounds.turn % (len(order) - 1))
        first = jnp.minimum(first_max(order == count + engineer) + 1, len(order) - 1)
        focus = jnp.where(engineer < 0, focus, first)
        row, to = positions[:, None], _destinations(context, seen, order, focus)
        low, high = jnp.minimum(focus, to), jnp.maximum(focus, to)
        # The stretch between them is rotated by one or two, or reversed.
        inside, size = (row >= low) & (row <= high), high - low + 1
        shifted = (row + by * jnp.sign(to - focus) for by in (1, 2))
        rotated = [one - size * (one > high) + size * (one < low) for one in shifted]
        moves = [jnp.where(inside, one, row) for one in (*rotated, low + high - row)]
        orders = jnp.concatenate([row, *moves], 1)
        best = first_max(-_timetable(context, seen, order, orders)[1])
        return _Rounds(order[orders[:, best]], rounds.turn + (~swap & (engineer < 0)))

    return jax.lax.fori_loop(0, tries, improve, rounds)


def _destinations(context: _Context, seen: Observation, order: Array, focus: Array) -> Array:
    """The positions nearest to `focus` in place and time. The first is never moved."""
    if len(order) - 1 <= _PLACES:
        return jnp.arange(1, len(order))
    count = len(seen.status)
    place = jnp.append(jnp.arange(count), seen.location)[order]
    due = context.dues(seen)[place]
    apart = 2 * context.params.travel[place[focus], place] + jnp.abs(due - due[focus]) * (
        order < count
    )
    return 1 + jax.lax.top_k(-jnp.float32(apart[1:]), _PLACES)[1]
