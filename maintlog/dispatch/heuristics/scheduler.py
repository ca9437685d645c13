"""The scheduler: keeps a timed round of the most urgent assets for each engineer.

It minimises the sum of the visits' `timing` costs and a toll on travel, many visits ahead. That
pays where failures are foretold long before, and journeys are long. An asset whose renewal does not
pay is not visited until it fails.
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
from maintlog.core.xla.rows import first_max
from maintlog.core.xla.sequential import at as take
from maintlog.dispatch.problem.environment import Observation, Params
from maintlog.dispatch.problem.network import MOST_ASSETS, Network
from maintlog.dispatch.timing import renewal as timing
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.timing.timing_costs import look_up
from maintlog.dispatch.wear import sojourns
from maintlog.dispatch.wear.degradation import FAILED

MOST_ENGINEERS = 50

_STRIDES = 200  # How far it plans. A stride is one period, unless journeys are very long.
_FAR_STRIDES, _FAR_LIVES = 64, 6  # Further on, it only asks whether a later time would be better.
_VISITS, _MOST_VISITS = 12, 150  # For each engineer, and for all.
_PLACES = 16  # In the rounds, to which one try may move an asset.
_MARGIN = 3  # Strides by which an engineer arrives before the repair.
_TOLL = 0.3  # A period of travel takes time from other assets: this share of one's cost rate.
_LATE = 0.3  # The share of the downtime up to a late visit that is charged, as plans will change.
_SOON = 10  # Strides. News about an asset that is due within so many is heeded first.
_PLACE_BITS = MOST_ASSETS.bit_length()  # An asset's index and a repair time share 31 bits.
_NEVER = 10**9
_NOT_DUE = 10**8  # The time of a visit that is not to be made.
_IN_THE_WAY = 1e20


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Context:
    """What is worked out once for a network.

    Attributes:
        cost: `[M, C, strides + 1]`, of a repair just then, above one at the best time.
        due: `[M, C]`, that best time, in periods; or `_NOT_DUE`.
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
    """What the scheduler remembers.

    Attributes:
        order: Each engineer, as `M` plus their index, followed by the assets of their round.
        due: `[M]`, when each asset was due in the last period.
        news: `[M]`, how much has changed for each since its place was last reviewed.
    """

    order: Array
    due: Array
    news: Array


def scheduler_policy(name: str, network: Network) -> Policy:
    """In each period it tries other orders of the rounds, and starts what is due."""
    check_range("the scheduler's engineers", network.engineers, 1, MOST_ENGINEERS)
    kinds = {asset.advance: asset for asset in network.assets}.values()
    lives = [sum(sojourns.moments(stay)[0] for stay in asset.hidden_stays()) for asset in kinds]
    life, travel = min(float(np.median(lives)), sojourns.MOST_AGES), network.travel_times
    round_length = min(_VISITS * travel.mean(), 0.7 * life)
    stride = math.ceil(max(round_length, 2 * travel.max(), 1) / _STRIDES)
    far_stride = math.ceil(max(_FAR_LIVES * life, 2 * _STRIDES * stride) / _FAR_STRIDES)
    prepare = functools.partial(_prepare, stride, far_stride)
    return Policy(name, _act, prepare, _start, level=Level.MODEL)


def _prepare(stride: int, far_stride: int, weights: PyTree, params: Params) -> _Context:
    stakes, model = RepairCosts.of(params), params.degradation
    near, far = stride * np.arange(_STRIDES + 1), far_stride * np.arange(_FAR_STRIDES + 1)
    beyond = np.searchsorted(far, near[-1], side="right")
    times = np.append(near, far[beyond:])
    curves = model.forecasts(_STRIDES, stride), model.forecasts(_FAR_STRIDES, far_stride)
    failure_cdf = jnp.concatenate([curves[0], curves[1][..., beyond:]], axis=-1)

    premium = timing.repair_costs(params, timing.usual_journey(params.travel))[1][:, None]
    waiting = timing.waiting_costs(times, failure_cdf, premium, model.running_worth(stakes))
    due = timing.best_time(times, waiting, premium)
    cost = (waiting - waiting.min(axis=-1, keepdims=True))[..., : len(near)]
    # Where a visit must be late, a failure will wait for it too.
    overdue = failure_cdf[..., : len(near)] * (near > due[..., None])
    cost += _LATE * stride * params.downtime_cost[:, None, None] * jnp.cumsum(overdue, axis=-1)

    # A failed asset is always wanted back, also where its downtime is cheaper than its upkeep.
    rate = model.new_value(stakes) * (1 - params.discount)
    failed = failure_cdf[..., 0] >= 1
    urgency = jnp.maximum(params.downtime_cost - rate, rate)
    cost = jnp.where(failed[..., None], urgency[:, None, None] * near, cost)
    due = jnp.where(failed, 0, jnp.where(due < near[-1], due, _NOT_DUE)).astype(jnp.int32)
    return _Context(params, stride, cost, due, params.travel_cost + _TOLL * jnp.mean(rate))


def _start(weights: PyTree, context: _Context, seen: Observation) -> _Rounds:
    count, crew, due = len(seen.status), len(seen.busy), context.dues(seen)
    urgent = jnp.argsort(due)[: min(_VISITS * crew, _MOST_VISITS)]
    owner = jnp.append(jnp.arange(crew), jnp.arange(len(urgent)) % crew)
    order = jnp.append(count + jnp.arange(crew), urgent)[jnp.argsort(owner)]
    rounds = _review(context, seen, _Rounds(order, due, jnp.zeros(count)))
    return _search(context, seen, rounds, 4 * len(order))


def _act(
    weights: PyTree, context: _Context, rounds: _Rounds, seen: Observation, key: Array
) -> tuple[Array, _Rounds]:
    count, crew, here = len(seen.status), len(seen.busy), seen.location
    rounds = _search(context, seen, _review(context, seen, rounds), 2 + 2 * crew)
    unmoved = jnp.arange(len(rounds.order))[:, None]
    starts = _timetable(context, seen, rounds.order, unmoved)[0][:, 0]
    first = jax.vmap(first_max)(rounds.order == count + jnp.arange(crew)[:, None]) + 1
    asset, start = jnp.append(rounds.order, count)[first], starts[first]
    ready = jnp.where(
        asset == here,
        start <= 0,
        start <= context.params.travel[here, asset] + _MARGIN * context.stride,
    )
    ready &= jnp.append(rounds.due, _NOT_DUE)[jnp.minimum(asset, count)] < _NOT_DUE
    ready &= seen.busy == 0
    return jnp.where(ready, jnp.where(asset == here, count, asset), here), rounds


def _review(context: _Context, seen: Observation, rounds: _Rounds) -> _Rounds:
    """Takes in this period's dues, and moves what is not due to the end of its round."""
    count, due, order = len(seen.status), context.dues(seen), rounds.order
    change = jnp.minimum(jnp.abs(due - rounds.due), _STRIDES * context.stride)
    news = rounds.news + (1 + change) / (due + _SOON * context.stride)
    idle = (order < count) & (due[order] == _NOT_DUE)
    order = order[jnp.argsort(2 * jnp.cumsum(order >= count) + idle)]
    return _Rounds(order, due, news)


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
        work << _PLACE_BITS | place,
        jnp.append(context.dues(seen), seen.busy)[order],
        params.degradation.conditions(seen)[place],
    )
    packed, due, conditions = (take(one, moves) for one in jax.lax.optimization_barrier(facts))
    place, work = packed & (2**_PLACE_BITS - 1), packed >> _PLACE_BITS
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
    cost = look_up(context.cost, place, conditions, strides)
    # A visit that is not due costs nothing, unless it stands in the way of one that is.
    made = (work > 0) & ((due < _NOT_DUE) | (start < _NOT_DUE // 2))
    in_the_way = made & (due == _NOT_DUE)
    return start, jnp.sum((cost + context.toll * travel) * made + _IN_THE_WAY * in_the_way, axis=0)


def _search(context: _Context, seen: Observation, rounds: _Rounds, tries: int) -> _Rounds:
    """Each try moves one asset to where it costs least.

    That is an asset which displaces a less urgent one, or else the one with the most news. The
    last tries take each engineer's first asset, which may have just been repaired.
    """
    count, due, positions = len(seen.status), rounds.due, jnp.arange(len(rounds.order))

    def improve(number: Array, rounds: _Rounds) -> _Rounds:
        order = rounds.order
        listed = jnp.zeros(count + len(seen.busy), bool).at[order].set(True)[:count]
        entering = first_max(jnp.where(listed, -_NEVER, -due))
        slack = jnp.where(order < count, due[order], -1)
        leaving = first_max(slack)
        engineer = number - tries + len(seen.busy)
        swap = ~listed[entering] & (due[entering] < slack[leaving]) & (engineer < 0)
        order = order.at[leaving].set(jnp.where(swap, entering, order[leaving]))
        newest = first_max(jnp.where(order < count, rounds.news[order], -1))
        focus = jnp.where(swap, leaving, newest)
        first = jnp.minimum(first_max(order == count + engineer) + 1, len(order) - 1)
        focus = jnp.where(engineer < 0, focus, first)
        news = jnp.where(jnp.arange(count) == order[focus], 0, rounds.news)
        row, to = positions[:, None], _destinations(context, seen, order, focus)
        low, high = jnp.minimum(focus, to), jnp.maximum(focus, to)
        # The stretch between them is rotated by one or two, or reversed.
        inside, size = (row >= low) & (row <= high), high - low + 1
        shifted = (row + by * jnp.sign(to - focus) for by in (1, 2))
        rotated = [one - size * (one > high) + size * (one < low) for one in shifted]
        moves = [jnp.where(inside, one, row) for one in (*rotated, low + high - row)]
        orders = jnp.concatenate([row, *moves], 1)
        best = first_max(-_timetable(context, seen, order, orders)[1])
        return _Rounds(order[orders[:, best]], due, news)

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
