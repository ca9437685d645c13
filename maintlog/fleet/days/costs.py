"""What each job costs on each day of the look-ahead, and if it is left until after.

`day_costs` takes NumPy's arrays and JAX's alike, so that `plan` and its replay share it.
"""

from typing import Any, NamedTuple

import numpy as np

from maintlog.dispatch.timing import renewal as timing
from maintlog.fleet.days.reach import Reach
from maintlog.fleet.inputs.territory import HOURS_A_DAY, Territory
from maintlog.fleet.orders.changes import FAR_MOVE, NEAR_PERIODS

UNPLANNED = -1
"""The day of a job that is in no route."""

_LATER_TIMES = 48  # At which a curve is read after the look-ahead.
_NEIGHBOURS_SAMPLED = 700
_MOST_JOBS_A_ROUTE = 30
_DUE_SHARE = 0.15  # Of all parts, those that are near enough to their best day to join a route.
_EMERGENCY_TRIP = 0.5  # Of a trip of its own: what a failure adds to the routes.
_TOLL = 0.01  # Where driving is free, a trip is still charged this share of a renewal.
_MOVE_SHARE = 0.04  # Of a renewal's whole cost: what moving a near job must gain.
_SHORT_NOTICE = 0.3  # Of the charge for moving a near job: that for bringing another near.


class Prices(NamedTuple):
    """What the planner weighs. Each is `[M]`, in money.

    Attributes:
        renewal: The whole cost of one, with its downtime and its `trip`.
        premium: What a failure costs above that.
        trip: A job's usual share of the cost of a route.
        lone_trip: The cost of a route for it alone.
        downtime: For each day.
        moving: What a job that is near must gain to be moved.
    """

    renewal: Any
    premium: Any
    trip: Any
    lone_trip: Any
    downtime: Any
    moving: Any


class Curves(NamedTuple):
    """Forecasts on each day of the look-ahead, and then at `_LATER_TIMES` up to never.

    Attributes:
        failure_cdf: `[..., G]`, the chance of having failed by that morning.
        running: `[..., G]`, the days that it is expected to run until then, times its pace.
    """

    failure_cdf: Any
    running: Any

    @staticmethod
    def of(times: np.ndarray, failure_cdf: np.ndarray, pace: np.ndarray, days: int) -> "Curves":
        """From `[N, T]` curves at `[T]` times, and `[N]` paces, for a look-ahead of `days`."""
        grid = np.append(np.arange(days), np.geomspace(days, times[-1], _LATER_TIMES).round())
        before, share = np.divmod(np.interp(grid, times, np.arange(len(times))), 1)
        before = before.astype(int)
        after = np.minimum(before + 1, len(times) - 1)
        tables = failure_cdf, timing.running_time(times, failure_cdf) * pace[:, None]
        return Curves(*((1 - share) * one[:, before] + share * one[:, after] for one in tables))


class DayCosts(NamedTuple):
    """Costs above that of doing each job now, without the driving within the look-ahead.

    Attributes:
        by_day: `[M, H]`.
        left_out: `[M]`, that of its best later day, with a share of a trip.
        never: `[M]`, that of leaving it to fail; or if it has, of leaving it down meanwhile.
    """

    by_day: Any
    left_out: Any
    never: Any


def tolls(territory: Territory, reach: Reach) -> np.ndarray:
    """`[K]`: what the planner charges for each unit of distance. It is never nothing."""
    rates = territory.crews.distance_cost
    trips = reach.round_trip[np.isfinite(reach.round_trip)]
    usual_trip = (trips.mean() if len(trips) else 0) or 1
    least = _TOLL * (np.median(territory.parts.pm_cost) or 1) / usual_trip
    return np.where(rates > 0, rates, rates[rates > 0].min(initial=least))


def further_trips(reach: Reach, hours: np.ndarray, toll: np.ndarray) -> np.ndarray:
    """`[M, K]`: what a long job's later days cost with each engineer, above the least they can."""
    may_take = reach.may_take(hours)
    costs = np.where(may_take, reach.round_trip, 0) * reach.further_days(hours) * toll
    least = costs.min(axis=1, where=may_take, initial=costs.max())
    return np.where(may_take, costs - least[:, None], 0)


def last_day(hours: Any, further_days: Any) -> Any:
    """The share of its last day for which a job keeps its asset down."""
    return hours / (further_days + 1) / HOURS_A_DAY


def make_prices(territory: Territory, reach: Reach, move_cost: float | None) -> Prices:
    """Those of the territory's parts. A `move_cost` replaces the usual one."""
    parts, crews, toll = territory.parts, territory.crews, tolls(territory, reach)
    trip_costs = np.where(reach.unbroken > 0, toll * reach.round_trip + crews.fixed_cost, np.inf)
    nearest = trip_costs.argmin(axis=1)
    rows = np.arange(len(nearest))
    lone_trip = np.nan_to_num(trip_costs[rows, nearest], posinf=0)

    on_site = (crews.shift_end - crews.shift_start - crews.break_length)[nearest]
    trip = _shared_trip(territory, lone_trip, toll[nearest], on_site - reach.driving[rows, nearest])
    downtime = parts.downtime_cost

    def work(hours: np.ndarray) -> np.ndarray:
        further = reach.further_days(hours)[rows, nearest]
        return downtime * last_day(hours, further) + (downtime + lone_trip) * further

    renewal = parts.pm_cost + work(parts.pm_hours) + trip
    emergency_trip = np.maximum(_EMERGENCY_TRIP * lone_trip, trip)
    failure = parts.cm_cost + work(parts.cm_hours) + emergency_trip
    failure += downtime * _usual_wait(territory)
    moving = _MOVE_SHARE * renewal if move_cost is None else np.full(len(rows), move_cost)
    return Prices(renewal, failure - renewal, trip, lone_trip, downtime, moving)


def day_costs(curves: Curves, prices: Prices, worth: Any, is_down: Any, days: int) -> DayCosts:
    """The timing costs `V` of `M` parts; or for those that are down, their downtime.

    Args:
        curves: Of each.
        prices: Theirs.
        worth: `[M]`, that of a day of running.
        is_down: `bool[M]`.
        days: The look-ahead, `H`.
    """
    xp = curves.running.__array_namespace__()
    waiting = prices.premium[:, None] * curves.failure_cdf - worth[:, None] * curves.running
    downtime = prices.downtime[:, None] * xp.arange(days)
    down_throughout = prices.downtime * days
    # A failure is repaired however little its downtime costs, and before any renewal of its like.
    still_down = down_throughout + 2 * prices.lone_trip + prices.renewal + abs(prices.premium)
    return DayCosts(
        by_day=xp.where(is_down[:, None], downtime, waiting[:, :days]),
        left_out=xp.where(is_down, still_down, waiting[:, days:].min(axis=1) + prices.trip),
        never=xp.where(is_down, down_throughout, waiting[:, -1]),
    )


def with_moves(costs: DayCosts, moving: Any, planned_day: Any) -> DayCosts:
    """Adds the `[M]` charges for moving jobs from their `[M]` days in the last plan."""
    xp = costs.by_day.__array_namespace__()
    days, is_planned = xp.arange(costs.by_day.shape[1]), planned_day != UNPLANNED
    leaving = xp.where(is_planned & (planned_day < NEAR_PERIODS), 1, FAR_MOVE)
    entering = xp.where(days < NEAR_PERIODS, _SHORT_NOTICE, FAR_MOVE)
    share = xp.maximum(leaving[:, None], entering) * (days != planned_day[:, None])
    return costs._replace(
        by_day=costs.by_day + moving[:, None] * share,
        left_out=costs.left_out + moving * leaving * is_planned,
    )


def _shared_trip(
    territory: Territory, lone_trip: np.ndarray, toll: np.ndarray, spare_hours: np.ndarray
) -> np.ndarray:
    """`[M]`: each job's share of the best route with other jobs that fall due near it.

    Of the parts within a radius `r`, a few are due. A tour of those `n` is about `r * sqrt(n)` long
    (Beardwood, Halton and Hammersley), and must fit in the `spare_hours` of the trip.
    """
    places, hours = territory.parts.place, territory.parts.pm_hours
    stride = len(places) // _NEIGHBOURS_SAMPLED + 1
    others = np.arange(1, _MOST_JOBS_A_ROUTE)
    ranks = np.round(others / _DUE_SHARE / stride).astype(int)
    sample = places[::stride]
    others, ranks = others[ranks < len(sample)], ranks[ranks < len(sample)]
    tours, driving = (
        np.sqrt(others) * np.sort(table(places[:, None], sample), axis=1)[:, ranks]
        for table in (territory.distance, territory.hours)
    )
    fits = hours[:, None] + others * np.median(hours) + driving <= spare_hours[:, None]
    shares = (lone_trip[:, None] + toll[:, None] * tours) / (others + 1)
    return np.minimum(lone_trip, shares.min(axis=1, where=fits, initial=np.inf))


def _usual_wait(territory: Territory) -> np.ndarray:
    """`[M]`: the mean days from a failure until someone with the skill is at work."""
    is_covered = territory.skilled @ territory.works
    week = is_covered.shape[1]
    coming = (np.arange(week)[:, None] + np.arange(week)) % week
    return is_covered[:, coming].argmax(axis=2).mean(axis=1)
