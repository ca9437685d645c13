"""Turns a filled timetable into orders and routes, and says why each thing is as it is."""

import collections
import math
from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import listing
from maintlog.fleet.days.costs import Prices
from maintlog.fleet.days.roster import Calendar
from maintlog.fleet.days.scheduling import Scheduler
from maintlog.fleet.days.timetable import Shift, Visit
from maintlog.fleet.inputs.clock import Clock, rough
from maintlog.fleet.inputs.parts import label
from maintlog.fleet.inputs.situation import Situation
from maintlog.fleet.inputs.territory import HOURS_A_DAY
from maintlog.fleet.orders.changes import LastPlan, job_id, stretch_id
from maintlog.fleet.orders.explaining import ChangeExplainer
from maintlog.fleet.orders.reasons import renewal_reason
from maintlog.fleet.orders.results import (
    DOWN,
    PLANNED,
    REPAIR,
    URGENT,
    Change,
    DayOff,
    Down,
    Order,
    Route,
    Unassigned,
)
from maintlog.routing.problem.crews import ANYWHERE

_MOST_NAMED = 3  # Of the jobs that another one waits for, or makes room for.


class Issuer:
    """Words for what a scheduler has done. `clock` counts in days."""

    def __init__(
        self,
        scheduler: Scheduler,
        situations: Sequence[Situation],
        prices: Prices,
        calendar: Calendar,
        clock: Clock,
    ) -> None:
        self.timetable, self.workload = scheduler.timetable, scheduler.workload
        self.last, self.begun = scheduler.last, scheduler.begun
        self.territory, self.roster = self.timetable.territory, self.timetable.roster
        self.prices, self.calendar, self.clock = prices, calendar, clock
        self.days = self.workload.allowed.shape[1]
        self._forecasts = [(one, row) for one in situations for row in range(len(one.assets))]
        visits = ((shift, one) for shift, own in self.timetable.visits.items() for one in own)
        self._visits = sorted(visits, key=lambda pair: (pair[0].day, pair[1].start, pair[0]))
        self._stretches = collections.defaultdict[int, list[tuple[Shift, Visit]]](list)
        for shift, visit in self._visits:
            self._stretches[visit.job].append((shift, visit))
        self._spare = self.timetable.spare_hours(self.days)
        self._may_take = self.workload.reach.may_take(self.workload.hours)
        self._booked = {job_id(own[0].order): own[0] for own in self.last.bookings.values()}

    def orders(
        self, last: LastPlan, unassigned: Sequence[Unassigned]
    ) -> tuple[LastPlan, list[Change]]:
        """The plan that follows `last`, with its orders by time, and what has changed."""
        orders = [self._order(shift, visit) for shift, visit in self._visits]
        requests, labels = list(filter(None, self.workload.request)), self.territory.part_of
        explain = ChangeExplainer(
            requests, unassigned, labels, self._absence, self.clock, self._gain
        )
        return last.followed_by(orders, self.clock.now, explain)

    def routes(self, orders: Sequence[Order]) -> list[Route]:
        """Given the `orders` with their ids."""
        ids = collections.defaultdict[Shift, list[str]](list)
        for (shift, _), order in zip(self._visits, orders, strict=True):
            ids[shift].append(order.order or "")
        points = self.territory.places.on_map()
        return [self._route(shift, ids[shift], points) for shift in sorted(ids)]

    def days_off(self) -> list[DayOff]:
        """Within the look-ahead."""
        shifts = map(Shift._make, np.argwhere(~self.roster.is_working[: self.days]).tolist())
        return [
            DayOff(
                self._engineer(shift),
                self.calendar.date(shift.day),
                "leave" if self.roster.is_usual[shift] else "day off",
            )
            for shift in shifts
        ]

    def unassigned(self) -> list[Unassigned]:
        """What is due or asked for, and is left out for more than a later route's sake."""
        workload, found = self.workload, []
        for job, delay in enumerate(workload.delay.tolist()):
            is_wanted = workload.is_down[job] or workload.is_asked_for(job)
            if job in self._stretches or not (is_wanted or delay > 0):
                continue
            is_dear = delay > self.prices.lone_trip[workload.part[job]]
            if is_wanted or is_dear or not self._has_room(job):
                asset, component = self._subject(job)
                cost = None if math.isnan(delay) else round(delay, 2)
                reason = self._why_left_out(job)
                found.append(Unassigned(asset, reason, cost, workload.action(job), component))
        return sorted(found, key=lambda one: -(math.inf if one.cost is None else one.cost))

    def down(self) -> list[Down]:
        """The parts that have failed, the first to be repaired first."""
        found = []
        for job in np.flatnonzero(self.workload.is_down).tolist():
            (asset, component), start, reason = self._subject(job), None, None
            if job in self._stretches:
                shift, visit = self._stretches[job][0]
                start, reason = self.calendar.show(shift.day, visit.start), self._wait(job, shift)
            found.append(Down(asset, start, reason or self._why_left_out(job), component))
        return sorted(found, key=lambda down: (down.start is None, down.start))

    def _engineer(self, shift: Shift) -> int | str:
        return self.territory.crews.ids[shift.engineer]

    def _subject(self, job: int) -> tuple[str, str | None]:
        """Its asset, and any component."""
        parts, part, request = (
            self.territory.parts,
            self.workload.part[job],
            self.workload.request[job],
        )
        return parts.asset[part], request.component if request else parts.component[part] or None

    def _order(self, shift: Shift, visit: Visit) -> Order:
        job, workload, stretches = visit.job, self.workload, self._stretches[visit.job]
        (asset, component), day = self._subject(job), stretches[0][0].day
        before = self.last.stretches_before(job) if job in self.begun else 0
        number = before + stretches.index((shift, visit)) + 1
        booking = self.last.first(job)
        reason = self._reason(job, day) + self._shared_visit(shift, visit)
        if before + len(stretches) > 1:
            reason = f"stretch {number} of {before + len(stretches)}: {reason}"
        by_day = workload.costs.by_day[job]
        saving = float(workload.costs.never[job] - by_day[min(day, self.days - 1)])
        is_urgent = workload.is_asked_for(job) or (workload.delay[job] > 0 and not by_day.argmin())
        return Order(
            engineer=self._engineer(shift),
            asset=asset,
            action=workload.action(job),
            start=self.calendar.show(shift.day, visit.start),
            reason=reason,
            period=shift.day,
            periods=1,
            component=component,
            order=stretch_id(job_id(booking.order) if booking else "", number),
            end=self.calendar.show(shift.day, visit.end),
            priority=DOWN if workload.is_down[job] else URGENT if is_urgent else PLANNED,
            saving=None if math.isnan(saving) or number > before + 1 else round(saving, 2),
        )

    def _reason(self, job: int, day: int) -> str:
        workload, part = self.workload, self.workload.part[job]
        if workload.action(job) != REPAIR:
            return "it was asked for"
        if workload.is_down[job]:
            cost = self.prices.downtime[part]
            reason = f"it has failed, and costs {cost:,g} for each day that it is down"
        else:
            situation, row = self._forecasts[part]
            reason = renewal_reason(situation, row, day, self.clock)
        if workload.is_asked_for(job):
            return f"it was asked for; {reason}"
        return f"{self._hold(job)}; {reason}" if self._hold(job) else reason

    def _hold(self, job: int) -> str:
        """Says until when the job is held, if it still is."""
        request = self.workload.request[job]
        if request is None or request.earliest <= (self.clock.now or 0):
            return ""
        return f"it is held until {self.clock.show(request.earliest)}"

    def _shared_visit(self, shift: Shift, visit: Visit) -> str:
        others = [one.job for one in self.timetable.visits[shift] if one.place == visit.place]
        names = [
            self._subject(job)[1] or self.workload.action(job) for job in others if job != visit.job
        ]
        return f"; in one visit with {listing(list(dict.fromkeys(names)))}" if names else ""

    def _route(self, shift: Shift, orders: list[str], points: np.ndarray | None) -> Route:
        path, rest = self.timetable.path(shift), self.timetable.break_start(shift)
        start, end = (self.calendar.show(shift.day, time) for time in self.timetable.span(shift))
        length = self.territory.crews.break_length[shift.engineer]
        return Route(
            engineer=self._engineer(shift),
            day=self.calendar.date(shift.day),
            start=start,
            end=end,
            distance=round(self.timetable.distance(shift), 3),
            orders=orders,
            path=[] if points is None else points[path[path != ANYWHERE]].tolist(),
            break_start=None if rest is None else self.calendar.show(shift.day, rest),
            break_end=None if rest is None else self.calendar.show(shift.day, rest + length),
        )

    def _has_room(self, job: int) -> bool:
        """Whether a shift that may take it has the time for a trip of its own."""
        needed = self.workload.hours[job] + self.workload.reach.driving[job]
        return bool((self.workload.allowed[job] & (self._spare >= needed)).any())

    def _why_left_out(self, job: int) -> str:
        workload, request, part = self.workload, self.workload.request[job], self.workload.part[job]
        parts, ids = self.territory.parts, self.territory.crews.ids
        chosen = None if request is None else request.engineer
        able = slice(None) if chosen is None else [chosen]
        who = "no engineer" if chosen is None else f"it is pinned to {ids[chosen]}, who"
        if not self.territory.skilled[part, able].any():
            return f"{who} {'has' if chosen is None else 'lacks'} the skill {parts.skill[part]}"
        if not self._may_take[job, able].any():
            limit = "its opening hours and " * bool(np.isfinite(parts.closes[part]))
            can = "can" if chosen is None else "cannot"
            return f"{who} {can} get there, do it and get back within {limit}a shift"
        if request and self.calendar.hours(request.earliest) >= self.days * HOURS_A_DAY:
            return f"{self._hold(job)}, which is after the look-ahead"
        when = "on the days that it may be done" if request else "within the look-ahead"
        if not workload.allowed[job].any():
            at_work = "who can do it is" if chosen is None else "is not"
            return f"{who} {at_work} at work {when}"
        if self._has_room(job) and np.isfinite(workload.costs.left_out[job]):
            return "it can wait for a later route, which costs less"
        return f"{who} {'who can do it has' if chosen is None else 'has no'} time left {when}"

    def _wait(self, job: int, shift: Shift) -> str:
        """What holds up the repair of a failure."""
        visits = self.timetable.visits[shift]
        earlier = [
            label(*self._subject(one.job)) for one in visits[: [v.job for v in visits].index(job)]
        ]
        then = f"after {listing(earlier, _MOST_NAMED)}" if earlier else "first"
        route = f"{self._engineer(shift)} goes there {then}"
        sooner = self.workload.allowed[job, : shift.day]
        if not shift.day:
            return route
        if not sooner.any():
            return f"{self._hold(job) or 'nobody who may do it is at work sooner'}; {route}"
        return f"an earlier visit would cost more than the wait; {route}"

    def _absence(self, old: Order) -> str | None:
        """What keeps its engineer from an order of the last plan."""
        if job_id(old) not in self._booked:  # That plan was not in days.
            return None
        was = self._booked[job_id(old)].shift
        if was.engineer < 0:
            return "is no longer among the crews"
        return None if was.day < 0 or self.roster.is_working[was] else "is not at work that day"

    def _gain(self, old: Order) -> str | None:
        """Why a job has left its day: for its own sake, or for that of an urgent one."""
        if job_id(old) not in self._booked:
            return None
        workload, (_, was, visit) = self.workload, self._booked[job_id(old)]
        job, (shift, _) = visit.job, self._stretches[visit.job][0]
        if job in self.begun or not 0 <= was.day < self.days:
            return None
        gain = workload.costs.by_day[job, was.day] - workload.costs.by_day[job, shift.day]
        if gain > self.prices.moving[workload.part[job]] / 2:
            change = "higher" if shift.day < was.day else "lower"
            cause = "it is down" if workload.is_down[job] else f"its risk is now {change}"
            return f"{cause}, and the move saves about {rough(gain)}"
        newcomers = [
            label(*self._subject(other))
            for other in (visit.job for visit in self.timetable.visits[was])
            if workload.is_down[other] or workload.is_asked_for(other)
            if not (earlier := self.last.first(other)) or earlier.shift != was
        ]
        return f"it makes room for {listing(newcomers, _MOST_NAMED)}" if newcomers else None
