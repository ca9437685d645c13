"""What a plan takes over from the last one: where each job was, and the work that has begun."""

import collections
import math
from typing import NamedTuple

import numpy as np

from maintlog.fleet.days.costs import UNPLANNED
from maintlog.fleet.days.roster import Calendar
from maintlog.fleet.days.timetable import Shift, Timetable, Visit
from maintlog.fleet.days.workload import Workload
from maintlog.fleet.inputs.parts import label
from maintlog.fleet.inputs.territory import HOURS_A_DAY, Territory
from maintlog.fleet.orders.changes import LastPlan, job_id, stretch_number
from maintlog.fleet.orders.results import Order


class Booking(NamedTuple):
    """An order of the last plan, in this plan's terms.

    Attributes:
        order: As it was issued.
        shift: Its day is negative if it is past, and its engineer is -1 if they are gone.
        visit: Its job is that of the workload.
    """

    order: Order
    shift: Shift
    visit: Visit


class Unfinished(NamedTuple):
    """A long job that has begun: its index, the hours left, and whose it was."""

    job: int
    hours: float
    engineer: int


class Continuity:
    """The last plan, matched to a workload.

    Attributes:
        bookings: Each job's orders in it, by time.
    """

    def __init__(
        self, last: LastPlan, workload: Workload, territory: Territory, calendar: Calendar
    ) -> None:
        self.bookings = collections.defaultdict[int, list[Booking]](list)
        self._jobs = len(workload.part)
        engineers = {str(name): engineer for engineer, name in enumerate(territory.crews.ids)}
        parts, unmatched = territory.parts, collections.defaultdict(list)
        for job, part in enumerate(workload.part.tolist()):
            request = workload.request[job]
            component = request.component if request else parts.component[part]
            unmatched[label(parts.asset[part], component), workload.action(job)].append(job)

        job_of: dict[str, int] = {}
        for order in last.orders:
            start, end = map(calendar.hours_until, (order.start, order.end))
            alike = unmatched[order.label, order.action]
            if job_id(order) not in job_of and alike and not math.isnan(start + end):
                # Of like jobs at one site, an order is that of the first that may be on its day.
                day = np.clip(start // HOURS_A_DAY, 0, workload.allowed.shape[1] - 1).astype(int)
                job_of[job_id(order)] = alike.pop(workload.allowed[alike, day].any(axis=1).argmax())
            if job_id(order) in job_of:
                job = job_of[job_id(order)]
                engineer = engineers.get(str(order.engineer), -1)
                # A night shift's small hours belong to the day before.
                overnight = max(territory.crews.shift_end[engineer] - HOURS_A_DAY, 0)
                day = int((start - overnight) // HOURS_A_DAY)
                start, end = start - day * HOURS_A_DAY, end - day * HOURS_A_DAY
                visit = Visit(job, parts.place[workload.part[job]], start, end, order.order or "")
                self.bookings[job].append(Booking(order, Shift(day, engineer), visit))

    def first(self, job: int) -> Booking | None:
        """The job's first order, if it had any."""
        return next(iter(self.bookings.get(job, ())), None)

    def planned_shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each job's `[J]` day and engineer, or `UNPLANNED`. A day that is past counts as none."""
        days, engineers = np.full((2, self._jobs), UNPLANNED)
        for job, (first, *_) in self.bookings.items():
            if first.shift.day >= 0:
                days[job], engineers[job] = first.shift
        return days, engineers

    def keep_begun(self, timetable: Timetable) -> tuple[set[int], list[Unfinished]]:
        """Enters today's visits whose journeys have begun, as they were.

        Returns:
            All jobs that have begun; and those of them that need further days. Stretches on
            earlier days are taken to have been worked.
        """
        bookings = [booking for own in self.bookings.values() for booking in own]
        today = [one for one in bookings if one.shift.day == 0 and one.shift.engineer >= 0]
        begun: set[int] = set()
        for _, shift, visit in sorted(today, key=lambda one: (one.shift, one.visit.start)):
            earlier, roster = timetable.visits[shift], timetable.roster
            place = np.array(timetable.path(shift)[-2])
            sets_out = visit.start - timetable.territory.hours(place, np.array(visit.place))
            is_at_work = roster.start[shift] < min(timetable.now, visit.end) <= roster.end[shift]
            goes_on = bool(earlier) and earlier[-1].job == visit.job
            if goes_on or (is_at_work and sets_out < timetable.now):
                earlier.append(visit)
                begun.add(visit.job)

        kept = {visit.order for visits in timetable.visits.values() for visit in visits}
        unfinished = []
        for job, own in self.bookings.items():
            rest = [one for one in own if one.shift.day >= 0 and one.visit.order not in kept]
            if rest and stretch_number(rest[0].order) > 1:
                hours = sum(one.visit.end - one.visit.start for one in rest)
                unfinished.append(Unfinished(job, hours, rest[0].shift.engineer))
        return begun | {one.job for one in unfinished}, unfinished

    def stretches_before(self, job: int) -> int:
        """How many of a begun job's stretches were on earlier days."""
        coming = (one for one in self.bookings[job] if one.shift.day >= 0)
        return stretch_number(next(coming).order) - 1
