"""From one plan to the next: the jobs' lasting ids, and what has changed."""

import collections
import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from maintlog.core.errors import InputError
from maintlog.fleet.orders.results import Change, Order
from maintlog.io.config import validate
from maintlog.io.files import PathLike, write_text

FILE_NAME = "last-plan.json"
"""In the plan's folder."""

NEAR_PERIODS = 5
"""A job within so many periods, or with shifts days, has been promised."""
FAR_MOVE = 0.1
"""Of what moving it must gain, for any other move. Ties are then not broken anew each day."""

_LATER_STRETCH = "/"  # In an id, before the number of a long job's second or later order.

Explain: TypeAlias = Callable[[Order | None, Order | None], str]
"""Gives the reason for a change, from the job as it was and as it is. One may be None."""


@dataclasses.dataclass(frozen=True)
class LastPlan:
    """What one run leaves for the next. Before the first run all is empty.

    Attributes:
        orders: As they were issued, with their ids.
        shelved: Jobs that have dropped out undone. One that returns has its old id.
        issued: How many ids there have been, so that none is used twice.
        now: When it was made, as `Clock.now` has it.
    """

    orders: list[Order] = dataclasses.field(default_factory=list)
    shelved: list[Order] = dataclasses.field(default_factory=list)
    issued: int = 0
    now: float | None = None

    @staticmethod
    def read(folder: PathLike) -> "LastPlan":
        """That in the folder, if any."""
        file = Path(folder, FILE_NAME)
        if not file.exists():
            return LastPlan()
        try:
            fields = json.loads(file.read_bytes())
            if not isinstance(fields, dict) or "issued" not in fields:
                raise ValueError
            return validate(LastPlan, fields, file)
        except (OSError, ValueError, RecursionError):
            raise InputError(
                f"{file}: is not a plan that can be read; move it away to start afresh"
            ) from None

    def write(self, folder: PathLike) -> None:
        """Replaces that in the folder."""
        write_text(Path(folder, FILE_NAME), json.dumps(dataclasses.asdict(self)))

    def without(self, is_done: Callable[[Order], bool]) -> "LastPlan":
        """With the finished jobs struck out. Further work at their assets gets new ids."""
        orders = [order for order in self.orders if not (order.is_job and is_done(order))]
        shelved = [order for order in self.shelved if not is_done(order)]
        return dataclasses.replace(self, orders=orders, shelved=shelved)

    def followed_by(
        self, orders: Sequence[Order], now: float | None, explain: Explain
    ) -> tuple["LastPlan", list[Change]]:
        """Gives new orders their ids, and compares them with these.

        A job that has no id yet takes that of the first open one with its asset, component and
        action, or else a new one. Another time on the same day is no change.

        Args:
            orders: By time. A later stretch of a long job has the id that `stretch_id("", n)`
                gives, which is completed from the stretch before it.
            now: As `Clock.now`.
            explain: For each change.

        Returns:
            The plan whose `orders` have ids; and the changes, of which a first plan has none.
        """
        current = {job_id(order): order for order in reversed(self.orders) if order.is_job}
        known = {job_id(order): order for order in self.shelved} | current
        claimed = {job_id(order) for order in orders}
        unclaimed = collections.defaultdict[tuple[str, str], list[str]](list)
        for name in dict.fromkeys(map(job_id, [*self.orders, *self.shelved])):
            if name in known and name not in claimed:
                unclaimed[_work(known[name])].append(name)

        issued, numbered = self.issued, []
        latest_id: dict[tuple[str, str], str] = {}
        jobs: dict[str, Order] = {}
        for order in orders:
            if order.is_job:
                work, name = _work(order), job_id(order)
                if not name and order.order:
                    name = latest_id[work]
                elif not name and unclaimed[work]:
                    name = unclaimed[work].pop(0)
                elif not name:
                    issued += 1
                    name = f"WO-{issued:05}"
                latest_id[work] = name
                order = dataclasses.replace(order, order=stretch_id(name, stretch_number(order)))
                jobs.setdefault(name, order)
            numbered.append(order)

        is_first = not self.orders and not self.issued
        changes = [] if is_first else _changes(current, jobs, self.orders, explain)
        shelved = [order for name, order in known.items() if name not in jobs]
        return LastPlan(numbered, shelved, issued, now), changes


def job_id(order: Order) -> str:
    """That which all stretches of a job share; empty if it has none yet."""
    return (order.order or "").partition(_LATER_STRETCH)[0]


def stretch_number(order: Order) -> int:
    """Which of its job's orders this is, from 1."""
    return int((order.order or "").partition(_LATER_STRETCH)[2] or 1)


def stretch_id(job: str, number: int) -> str:
    """The id of a job's order with that number."""
    return job if number == 1 else f"{job}{_LATER_STRETCH}{number}"


def day_of(start: str | float) -> str | float:
    """The date in an order's start, or the start itself if that is a number."""
    return start[: len("YYYY-MM-DD")] if isinstance(start, str) else start


def _work(order: Order) -> tuple[str, str]:
    return order.label, order.action


def _changes(
    before: dict[str, Order], after: dict[str, Order], issued: Sequence[Order], explain: Explain
) -> list[Change]:
    """From each job's first order in the two plans. One under way is compared at its next."""
    by_id = {order.order: order for order in issued}
    changes = []
    for name in after | before:
        new = after.get(name)
        old = by_id.get(new.order if new else name) or before.get(name)
        if old and new and (day_of(old.start), old.engineer) == (day_of(new.start), new.engineer):
            continue
        job = new or before[name]
        was, now = (order.start if order else None for order in (old, new))
        changes.append(Change(name, job.asset, was, now, explain(old, new), job.component))
    return changes
