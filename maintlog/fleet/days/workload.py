"""The jobs of one plan: who may do each and when, and what it costs on each day."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.fleet.days.costs import DayCosts, Prices
from maintlog.fleet.days.reach import Reach
from maintlog.fleet.days.roster import Calendar, Roster
from maintlog.fleet.inputs.jobs import Request
from maintlog.fleet.inputs.territory import HOURS_A_DAY, Territory
from maintlog.fleet.orders.results import REPAIR

_SOONER = 0.01  # Of a trip, for each day: other things being equal, added work is done early.
_SECOND = 1 / 3600  # Hours. A request's `until` is so much later than its latest start.


class Workload(NamedTuple):
    """`J` jobs: the renewal of each part in turn, and then other work that was asked for.

    Attributes:
        part: `[J]`, where each is.
        request: The row of the jobs that asks for it or holds it, if any.
        is_down: `bool[J]`, whether it is the repair of a failure.
        hours: `[J]`.
        earliest: `[J]`, its earliest start, in hours from the midnight of its day.
        latest: `[J]`, its latest start.
        allowed: `bool[J, H, K]`, the shifts in which it may start.
        costs: By its timing alone. A job that is required costs infinitely much to leave out.
        delay: `[J]`, what leaving it out costs above its best day; 0 if that is a later one.
        reach: Of each engineer, for each job.
    """

    part: np.ndarray
    request: list[Request | None]
    is_down: np.ndarray
    hours: np.ndarray
    earliest: np.ndarray
    latest: np.ndarray
    allowed: np.ndarray
    costs: DayCosts
    delay: np.ndarray
    reach: Reach

    @staticmethod
    def of(
        territory: Territory,
        reach: Reach,
        prices: Prices,
        costs: DayCosts,
        is_down: np.ndarray,
        requests: Sequence[Request],
        roster: Roster,
        calendar: Calendar,
    ) -> "Workload":
        """From the `costs` of the parts' renewals, and the `roster` of the look-ahead."""
        parts = territory.parts
        renewals: list[Request | None] = [None] * len(is_down)
        for request in requests:
            if request.action == REPAIR:
                renewals[territory.part_of[request.label]] = request
        others = [request for request in requests if request.action != REPAIR]
        part = np.array([*range(len(is_down)), *(territory.part_of[one.label] for one in others)])
        asked = [*renewals, *others]
        is_renewal = np.arange(len(part)) < len(is_down)
        is_down = is_down[part] & is_renewal
        hours = np.where(is_down, parts.cm_hours[part], parts.pm_hours[part])
        hours = np.array(
            [(one and one.hours) or usual for one, usual in zip(asked, hours, strict=True)]
        )

        delay = costs.left_out - prices.trip - costs.by_day.min(axis=1)
        delay = np.where(is_down, costs.never[part], np.maximum(delay[part], 0))
        by_day = costs.by_day[part]
        by_day[~is_renewal] = np.outer(
            prices.trip[part[~is_renewal]], _SOONER * np.arange(len(roster.start))
        )
        left_out = np.where(is_renewal, costs.left_out[part], prices.trip[part])
        reach = reach.take(part)
        workload = Workload(
            part=part,
            request=asked,
            is_down=is_down,
            hours=hours,
            earliest=parts.opens[part],
            latest=parts.closes[part] - reach.first_stretch(hours),
            allowed=reach.may_take(hours)[:, None] & roster.is_working,
            costs=DayCosts(by_day, left_out, np.where(is_renewal, costs.never[part], np.nan)),
            delay=np.where(is_renewal, delay, np.nan),
            reach=reach,
        )
        for job, wish in enumerate(asked):
            if wish:
                workload._honour(job, wish, prices, roster, calendar)
        return workload

    def action(self, job: int) -> str:
        """As in its orders."""
        request = self.request[job]
        return request.action if request else REPAIR

    def is_asked_for(self, job: int) -> bool:
        """Whether the user wants it done, and does not just hold it."""
        request = self.request[job]
        return request is not None and not request.is_hold

    def _honour(
        self, job: int, request: Request, prices: Prices, roster: Roster, calendar: Calendar
    ) -> None:
        """Narrows the job's shifts and hours, and raises what leaving it out costs."""
        allowed, (days, engineers) = self.allowed[job], roster.start.shape
        if request.engineer is not None:
            allowed &= np.arange(engineers) == request.engineer
        midnights = HOURS_A_DAY * np.arange(days)[:, None]
        earliest, until = calendar.hours([request.earliest, request.until])
        opens, latest = earliest - midnights, until - _SECOND - midnights
        is_whole = (opens <= roster.start) & (latest >= roster.end - self.hours[job])
        is_whole &= latest >= roster.start
        if (allowed & is_whole).any():
            allowed &= is_whole
        else:
            # A job has one window for all its days, so it gets the first day that has any of it.
            allowed &= np.maximum(opens, self.earliest[job]) <= np.minimum(latest, self.latest[job])
            allowed &= (opens < roster.end) & (latest >= roster.start)
            day = allowed.any(axis=1).argmax()
            allowed[day + 1 :] = False
            self.earliest[job] = max(self.earliest[job], opens[day, 0])
            self.latest[job] = min(self.latest[job], latest[day, 0])

        if until <= days * HOURS_A_DAY:
            self.costs.left_out[job] = np.inf
        elif np.isinf(until) and not request.is_hold:
            # It is worth a trip of its own, but yields to failures and to work with a deadline.
            part = self.part[job]
            wanted = (
                self.costs.by_day[job].max() + 2 * prices.lone_trip[part] + prices.renewal[part]
            )
            self.costs.left_out[job] = max(self.costs.left_out[job], wanted)
