"""What has become of the last plan's jobs, and of those that were asked for."""

import datetime
import math
from collections.abc import Sequence

import numpy as np

from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.jobs import Request
from maintlog.fleet.inputs.situation import Situation
from maintlog.fleet.orders.changes import LastPlan
from maintlog.fleet.orders.results import REPAIR, Order

_ROUNDING = 1e-6  # Of a time unit.


class Progress:
    """Tells from the assets' ages which renewals have been made.

    Attributes:
        last: The last plan without the jobs that are done.
        requests: Those that are still open.
        notes: On the others.
    """

    def __init__(
        self,
        last: LastPlan,
        requests: Sequence[Request],
        situations: Sequence[Situation],
        clock: Clock,
    ) -> None:
        self._clock, self._last_now = clock, last.now
        self._slack = _ROUNDING * clock.unit
        self._renewed = {
            health.label: clock.now - age * clock.unit
            for situation in situations
            for health, age in zip(situation.assets, situation.age, strict=True)
            if clock.now is not None and health.status == "working" and not math.isnan(age)
        }
        self._asked = {(one.label, one.action) for one in requests}
        self.last = last.without(self._is_done)
        self.requests = [request for request in requests if not self._is_met(request)]
        self.notes = [
            f"{one.label}: is renewed as the jobs ask, so its row can go"
            for one in requests
            if self._is_met(one)
        ]

    def _is_done(self, order: Order) -> bool:
        """A renewal is done once it is logged, and other work once it is taken off the jobs."""
        has_begun = time_of(order.start, self._clock) <= (self._clock.now or 0)
        if order.action != REPAIR:
            return has_begun and (order.label, order.action) not in self._asked
        if self._last_now is None:
            return False
        since_last_plan = self._renewed.get(order.label, -math.inf) - self._last_now
        return since_last_plan > (-self._slack if has_begun else self._slack)

    def _is_met(self, request: Request) -> bool:
        renewed = self._renewed.get(request.label, -math.inf)
        is_dated_renewal = request.action == REPAIR and math.isfinite(request.earliest)
        return is_dated_renewal and renewed + self._slack >= request.earliest


def time_of(shown: str | float | None, clock: Clock) -> float:
    """An order's start or end on the clock; NaN if it is of another kind than the clock's times."""
    if shown is None or isinstance(shown, str) != clock.dated:
        return math.nan
    if not isinstance(shown, str):
        return shown
    moment = datetime.datetime.fromisoformat(shown)
    if moment.tzinfo:
        return moment.timestamp()
    local = moment.replace(tzinfo=datetime.UTC).timestamp()
    return float(clock.zone.from_local(np.array(local))) if clock.zone else local
