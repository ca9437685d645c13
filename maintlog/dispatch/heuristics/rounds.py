"""The scheduler's rounds of visits: their timetable, and the local search that improves them.

All rounds stand in one giant tour, `int32[L]`: each engineer, as `M` plus their index, is followed
by the assets of their round.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.backend import materialise_on_cpu
from maintlog.core.xla.rows import first_max
from maintlog.core.xla.sequential import at
from maintlog.dispatch.heuristics.visit_costs import LOOK_AHEAD, NOT_DUE, VisitCosts
from maintlog.dispatch.problem.environment import Observation
from maintlog.dispatch.problem.network import MOST_ASSETS
from maintlog.dispatch.timing.timing_costs import look_up
from maintlog.dispatch.wear.degradation import FAILED
from maintlog.dispatch.wear.recorded import Prognosis

_NEIGHBOURS = 16  # The positions to which one try may move an asset.
_SOON = 10  # Strides. A change for an asset that is due within so many is heeded first.
_PLACE_BITS = MOST_ASSETS.bit_length()  # An asset's index and a repair time share 31 bits.
_STRIDE_BITS = LOOK_AHEAD.bit_length()  # A number of strides and a condition share another 31.
_FOR_EVER = 10**9  # Longer than `NOT_DUE`, and within 32 bits.
_BLOCKING_PENALTY = 1e20  # For a visit that is not due, ahead of one that is.


class Rounds(NamedTuple):
    """What the scheduler remembers.

    Attributes:
        tour: `int32[L]`, the giant tour.
        due: `int32[M]`, when each asset was due at the last review.
        staleness: `[M]`, how much has changed for each since its position was last tried.
    """

    tour: Array
    due: Array
    staleness: Array


def first_rounds(costs: VisitCosts, observation: Observation, visits: int) -> Rounds:
    """Deals out the `visits` most urgent assets to the engineers in turn."""
    assets = len(observation.status)
    engineers = jnp.arange(len(observation.busy))
    due = costs.due_times(observation)
    urgent = jnp.argsort(_queue_ranks(costs, observation, due))[:visits]
    entries = jnp.append(assets + engineers, urgent)
    owners = jnp.append(engineers, jnp.arange(len(urgent)) % len(engineers))
    return Rounds(entries[jnp.argsort(owners)], due, jnp.zeros(assets))


def review(costs: VisitCosts, observation: Observation, rounds: Rounds) -> Rounds:
    """Takes in this period's due times, and moves what is not due to the end of its round."""
    due = costs.due_times(observation)
    change = jnp.minimum(jnp.abs(due - rounds.due), LOOK_AHEAD * costs.stride)
    staleness = rounds.staleness + (1 + change) / (due + _SOON * costs.stride)
    tour = rounds.tour
    is_engineer = tour >= len(due)
    is_idle = ~is_engineer & (due[tour] == NOT_DUE)
    round_number = jnp.cumsum(is_engineer)
    return Rounds(tour[jnp.argsort(2 * round_number + is_idle)], due, staleness)


def improve(costs: VisitCosts, observation: Observation, rounds: Rounds, tries: int) -> Rounds:
    """Local search, in which each try moves one asset to where it costs least.

    That is an asset which displaces a less urgent one, or else the stalest. The last tries take
    each engineer's first asset, which may have just been repaired.
    """
    assets = len(observation.status)
    engineers = len(observation.busy)
    due = rounds.due
    ranks = _queue_ranks(costs, observation, due)

    def try_move(number: Array, rounds: Rounds) -> Rounds:
        engineer = number - tries + engineers
        is_last_try = engineer >= 0
        tour = rounds.tour

        is_listed = jnp.zeros(assets + engineers, bool).at[tour].set(True)[:assets]
        entering = first_max(jnp.where(is_listed, -_FOR_EVER, -ranks))
        listed_ranks = jnp.where(tour < assets, ranks[tour], -1)
        leaving = first_max(listed_ranks)
        is_sooner = ranks[entering] < listed_ranks[leaving]
        displaces = ~is_listed[entering] & is_sooner & ~is_last_try
        tour = tour.at[leaving].set(jnp.where(displaces, entering, tour[leaving]))

        stalest = first_max(jnp.where(tour < assets, rounds.staleness[tour], -1))
        first_visit = jnp.minimum(first_max(tour == assets + engineer) + 1, len(tour) - 1)
        moved = jnp.where(is_last_try, first_visit, jnp.where(displaces, leaving, stalest))
        staleness = jnp.where(jnp.arange(assets) == tour[moved], 0, rounds.staleness)

        destinations = _destinations(costs, observation, due, tour, moved)
        candidates = _neighbourhood(len(tour), moved, destinations)
        _, totals = timetable(costs, observation, due, tour, candidates)
        return Rounds(tour[candidates[:, first_max(-totals)]], due, staleness)

    return jax.lax.fori_loop(0, tries, try_move, rounds)


def timetable(
    costs: VisitCosts, observation: Observation, due: Array, tour: Array, candidates: Array
) -> tuple[Array, Array]:
    """Times the visits of many rearrangements of a tour.

    A repair is made at its best time, or as much earlier as the later ones need, if it can be;
    but never so early that it would be better left undone.

    Args:
        costs: The network's tables.
        observation: At the start of this period.
        due: `int32[M]`, the best time for each asset.
        tour: `int32[L]`.
        candidates: `int32[L, B]`, each column a permutation of the tour's positions.

    Returns:
        `int32[L, B]`, the periods until each visit starts, and the `[B]` costs of the candidates.
    """
    params = costs.params
    assets = len(observation.status)
    place = _places(observation, tour)
    repair_times = jnp.where(observation.status == FAILED, params.cm_time, params.pm_time)
    duration = repair_times[place] * (tour < assets)  # Only an engineer's own entry has none.
    due = jnp.append(due, observation.busy)[tour]
    conditions = params.degradation.conditions(observation)[place]
    soonest = costs.soonest[place, conditions] * (tour < assets)

    # Gathers take most of the time. So a visit's facts are packed, and each is gathered once.
    facts = duration << _PLACE_BITS | place, due, conditions << _STRIDE_BITS | soonest
    job, due, health = (at(fact, candidates) for fact in materialise_on_cpu(facts))
    place = job & (2**_PLACE_BITS - 1)
    duration = job >> _PLACE_BITS
    soonest = costs.stride * (health & (2**_STRIDE_BITS - 1))
    conditions = health >> _STRIDE_BITS

    is_visit = duration > 0
    previous_place = jnp.roll(place, 1, axis=0)
    travel = at(params.travel.ravel(), previous_place * assets + place) * is_visit
    least_gap = jnp.where(is_visit, travel + jnp.roll(duration, 1, axis=0), -_FOR_EVER)
    start = _start_times(due, soonest, least_gap)

    tolled = travel
    if isinstance(params.degradation, Prognosis) and params.degradation.site is not None:
        # A short journey takes no period, but is worth saving: the parts of a machine share one.
        site = at(params.degradation.site, place)
        tolled = jnp.maximum(travel, is_visit & (site != jnp.roll(site, 1, axis=0)))
    start_stride = jax.lax.div(start + costs.stride - 1, costs.stride)
    visit_cost = look_up(costs.cost, place, conditions, start_stride) + costs.toll * tolled
    # A visit that is not due costs nothing, unless it stands in the way of one that is.
    is_made = is_visit & ((due < NOT_DUE) | (start < NOT_DUE // 2))
    is_blocking = is_made & (due == NOT_DUE)
    return start, jnp.sum(visit_cost * is_made + _BLOCKING_PENALTY * is_blocking, axis=0)


def _queue_ranks(costs: VisitCosts, observation: Observation, due: Array) -> Array:
    """`int32[M]`: by when each is due and within reach, and among equals the failed first.

    So of a long backlog, the nearest enter the rounds.
    """
    nearest_engineer = costs.params.travel[observation.location].min(axis=0)
    earliest_start = jnp.maximum(due, nearest_engineer)
    return 2 * earliest_start + (observation.status != FAILED)


def _start_times(due: Array, soonest: Array, least_gap: Array) -> Array:
    """`[L, B]`: the latest starts that keep to `due`, delayed where nobody can be there by then.

    `least_gap` is the time needed after the start before. A negative one begins a new round.
    """

    def bring_forward(latest: Array, visit: tuple[Array, Array]) -> tuple[Array, Array]:
        due, gap = visit
        start = jnp.where(gap < 0, due, jnp.minimum(due, latest))
        return start - gap, start

    def delay(previous_start: Array, visit: tuple[Array, Array]) -> tuple[Array, Array]:
        wanted, gap = visit
        start = jnp.maximum(wanted, previous_start + gap)
        return start, start

    unbounded = jnp.full(due.shape[1], _FOR_EVER)
    _, wanted = jax.lax.scan(bring_forward, unbounded, (due, least_gap), reverse=True)
    _, start = jax.lax.scan(delay, unbounded, (jnp.maximum(wanted, soonest), least_gap))
    return start


def _neighbourhood(length: int, moved: Array, destinations: Array) -> Array:
    """`[L, 1 + 3 D]` permutations: no change, and three moves to each of `[D]` `destinations`.

    The stretch between the two positions is rotated by one (relocate), rotated by two (or-opt), or
    reversed (2-opt).
    """
    positions = jnp.arange(length)[:, None]
    low = jnp.minimum(moved, destinations)
    high = jnp.maximum(moved, destinations)
    in_stretch = (positions >= low) & (positions <= high)
    stretch_length = high - low + 1

    def rotated(steps: int) -> Array:
        shifted = positions + steps * jnp.sign(destinations - moved)
        return shifted - stretch_length * (shifted > high) + stretch_length * (shifted < low)

    stretches = rotated(1), rotated(2), low + high - positions
    moves = [jnp.where(in_stretch, stretch, positions) for stretch in stretches]
    return jnp.concatenate([positions, *moves], 1)


def _destinations(
    costs: VisitCosts, observation: Observation, due: Array, tour: Array, moved: Array
) -> Array:
    """The positions nearest to the one `moved`, in place and time. The first is never one."""
    if len(tour) - 1 <= _NEIGHBOURS:
        return jnp.arange(1, len(tour))
    place = _places(observation, tour)
    due = due[place]
    return_trip = 2 * costs.params.travel[place[moved], place]
    time_apart = jnp.abs(due - due[moved]) * (tour < len(observation.status))
    _, nearest = jax.lax.top_k(-jnp.float32((return_trip + time_apart)[1:]), _NEIGHBOURS)
    return 1 + nearest


def _places(observation: Observation, tour: Array) -> Array:
    """`int32[L]`: the asset at which each entry of the tour stands."""
    return jnp.append(jnp.arange(len(observation.status)), observation.location)[tour]
