"""Says why a job is new, is gone or has moved since the last plan."""

from collections.abc import Callable, Collection, Sequence

from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.jobs import Request
from maintlog.fleet.orders.changes import day_of
from maintlog.fleet.orders.progress import time_of
from maintlog.fleet.orders.reasons import engineer_in_text
from maintlog.fleet.orders.results import DOWN, REPAIR, Order, Unassigned


class ChangeExplainer:
    """Is called with a job as it was and as it is, as `LastPlan.followed_by` does.

    Args:
        requests: The jobs that are asked for now.
        unassigned: Those that the new plan leaves out.
        labels: Of the assets and the parts that are planned.
        absence: Says what now keeps an old order's engineer from it, if anything does.
        clock: The readings'.
        gain: Says what an old order's move to another day gains, where that is known.
    """

    def __init__(
        self,
        requests: Sequence[Request],
        unassigned: Sequence[Unassigned],
        labels: Collection[str],
        absence: Callable[[Order], str | None],
        clock: Clock,
        gain: Callable[[Order], str | None] = lambda order: None,
    ) -> None:
        self._gain = gain
        self._requests = {(one.label, one.action): one for one in requests}
        self._obstacles = {(one.label, one.action): one.reason for one in unassigned}
        self._labels, self._absence, self._clock = labels, absence, clock

    def __call__(self, old: Order | None, new: Order | None) -> str:
        if new is None:
            assert old
            return self._why_gone(old)
        if new.priority == DOWN and (old is None or old.priority != DOWN):
            return "it has failed"
        request = self._requests.get((new.label, new.action))
        if old is None:
            is_asked = request and not request.is_hold
            return "it was asked for" if is_asked else "it has come due within the look-ahead"
        return self._why_moved(old, new, request)

    def _why_gone(self, old: Order) -> str:
        if old.label not in self._labels:
            return "it is no longer among the sites"
        if obstacle := self._obstacles.get((old.label, old.action)):
            return obstacle
        if old.action != REPAIR and (old.label, old.action) not in self._requests:
            return "it is no longer asked for"
        return "it can now wait until after the look-ahead"

    def _why_moved(self, old: Order, new: Order, request: Request | None) -> str:
        start = time_of(old.start, self._clock)
        is_same_day = day_of(old.start) == day_of(new.start)
        if start < (self._clock.now or 0) and not is_same_day:
            return "it is not reported as done"
        if request and not request.earliest <= start < request.until:
            return "the jobs ask for another date"
        if request and request.engineer is not None and old.engineer != new.engineer:
            return f"the jobs ask for {engineer_in_text(new.engineer)}"
        if absence := self._absence(old):
            return f"{engineer_in_text(old.engineer)} {absence}"
        if is_same_day:
            return f"it now fits better into the work of {engineer_in_text(new.engineer)}"
        return self._gain(old) or "the latest forecasts and the other jobs make this date cheaper"
