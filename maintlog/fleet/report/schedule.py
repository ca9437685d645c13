"""The orders, sorted into the report's days, weeks and rounds."""

import collections
import datetime
from collections.abc import Sequence
from typing import NamedTuple

from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.orders.progress import time_of
from maintlog.fleet.orders.results import Order, Plan, Route
from maintlog.io.spreadsheets.dates import SECONDS

_WEEKEND = (5, 6)


class Tour(NamedTuple):
    """One engineer's `route` of a day, with its `orders` in turn."""

    route: Route
    orders: list[Order]


class Day(NamedTuple):
    """One day of a plan for crews on shifts. Both dicts are by engineer.

    Attributes:
        date: In ISO form.
        tours: Of those who have work.
        absences: Why others are not at work.
    """

    date: str
    tours: dict[int | str, Tour]
    absences: dict[int | str, str]

    @property
    def jobs(self) -> int:
        """How many there are."""
        return sum(len(tour.orders) for tour in self.tours.values())


def days(plan: Plan, today: datetime.date) -> list[Day]:
    """Each day of the look-ahead."""
    by_id = {order.order: order for order in plan.orders}
    dates = [str(today + datetime.timedelta(day)) for day in range(plan.look_ahead)]
    found = {date: Day(date, {}, {}) for date in dates}
    for route in plan.routes:
        tour = Tour(route, [by_id[name] for name in route.orders])
        found.setdefault(route.day, Day(route.day, {}, {})).tours[route.engineer] = tour
    for off in plan.days_off:
        if off.day in found:
            found[off.day].absences[off.engineer] = off.reason
    return list(found.values())


def weeks(all_days: Sequence[Day]) -> list[list[Day]]:
    """From Monday to Sunday, without the days of a weekend on which nobody has work."""
    by_monday = collections.defaultdict(list)
    for day in all_days:
        date = datetime.date.fromisoformat(day.date)
        if day.tours or date.weekday() not in _WEEKEND:
            by_monday[date.toordinal() - date.weekday()].append(day)
    return list(by_monday.values())


def rounds(plan: Plan, engineers: Sequence[int | str]) -> dict[int | str, list[Order]]:
    """Each engineer's orders."""
    by_engineer: dict[int | str, list[Order]] = {engineer: [] for engineer in engineers}
    for order in plan.orders:
        by_engineer[order.engineer].append(order)
    return by_engineer


def absences(plan: Plan, clock: Clock) -> dict[int | str, list[tuple[float, float]]]:
    """By engineer, the start and the length of each day off, in periods from now."""
    period = clock.period * clock.unit
    by_engineer = collections.defaultdict(list)
    for off in plan.days_off:
        start = time_of(off.day, clock) - (clock.now or 0)
        by_engineer[off.engineer].append((start / period, SECONDS["d"] / period))
    return dict(by_engineer)
