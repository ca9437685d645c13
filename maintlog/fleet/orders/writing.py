"""Turns the rounds of a crew that stays out into orders, each with its reason and its saving."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import listing
from maintlog.dispatch import Network
from maintlog.dispatch.timing import renewal as timing
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.crews import Crew
from maintlog.fleet.inputs.jobs import Request
from maintlog.fleet.inputs.parts import component_rows
from maintlog.fleet.inputs.sites import repair_costs
from maintlog.fleet.orders.fitting import Fitted
from maintlog.fleet.orders.progress import Progress, time_of
from maintlog.fleet.orders.projection import Job, Outlook
from maintlog.fleet.orders.reasons import engineer_in_text, renewal_reason
from maintlog.fleet.orders.results import DOWN, PLANNED, REPAIR, TRAVEL, URGENT, WAIT, Down, Order

_MOST_NAMED = 5  # Of the repairs that come before that of an asset which is down.


class OrderWriter:
    """Puts the `fitted` rounds into words. Some engineers first finish `journeys`."""

    def __init__(
        self,
        network: Network,
        outlooks: Sequence[Outlook],
        crew: Crew,
        clock: Clock,
        look_ahead: int,
        fitted: Fitted,
        progress: Progress,
        journeys: dict[int, Order],
    ) -> None:
        self.network, self.crew, self.clock, self.look_ahead = network, crew, clock, look_ahead
        self.rounds, self.journeys = fitted.rounds, journeys
        last_start = max((jobs[-1].period for jobs in self.rounds if jobs), default=0)
        self.at_work = crew.at_work(clock, max(last_start, look_ahead))
        self.obstacles = {(one.label, one.action): one.reason for one in fitted.unassigned}
        self.requests = {(one.label, one.action): one for one in progress.requests}
        self.health = [health for outlook in outlooks for health in outlook.situation.assets]
        self.entries = [
            (outlook, position)
            for outlook in outlooks
            for position in range(len(outlook.situation.assets))
        ]
        self.waiting_costs = _waiting_costs(network, outlooks)
        # By asset: its first repair, and who makes it.
        self.first_repairs: dict[int, tuple[Job, int]] = {}
        assigned = ((job, engineer) for engineer, jobs in enumerate(self.rounds) for job in jobs)
        for job, engineer in sorted(assigned):
            if job.action == REPAIR:
                self.first_repairs.setdefault(job.asset, (job, engineer))

    def orders(self, engineer: int) -> list[Order]:
        """Those of one engineer that start within the look-ahead."""
        jobs, here = self.rounds[engineer], self.crew.location[engineer]
        orders = self._present_orders(engineer)
        for job, before, following in zip(jobs, [None, *jobs], [*jobs[1:], None], strict=False):
            if job.period >= self.look_ahead:
                break
            if job.action == TRAVEL:
                order = self._order(engineer, job, self._travel_reason(following))
                orders.append(dataclasses.replace(order, origin=self.health[here].asset))
            else:
                reason = self._job_reason(job) + self._shared_visit(before, job)
                orders.append(self._as_job(self._order(engineer, job, reason), job))
            here = job.asset
        return orders

    def down(self) -> list[Down]:
        """The assets that have failed, the first to be repaired first."""

        def repair_period(asset: int) -> float:
            return self.first_repairs[asset][0].period if asset in self.first_repairs else math.inf

        failed = [asset for asset, health in enumerate(self.health) if health.status == "failed"]
        return [self._explain_wait(asset) for asset in sorted(failed, key=repair_period)]

    def absence(self, old: Order) -> str | None:
        """What now keeps its engineer from an order of the last plan, if anything."""
        if old.engineer not in self.crew.ids:
            return "is no longer in the crew"
        engineer = self.crew.ids.index(old.engineer)  # type: ignore[arg-type]
        start = np.nan_to_num(time_of(old.start, self.clock))
        period = min(int(self.clock.periods_until(start)), self.look_ahead - 1)
        if not self.at_work[engineer, period]:
            return "is not at work then"
        return "is not free then" if period < self.crew.busy[engineer] else None

    def _present_orders(self, engineer: int) -> list[Order]:
        """The rest of a journey under way, or a wait, if no job or journey starts now."""
        jobs, here = self.rounds[engineer], self.crew.location[engineer]
        busy = int(self.crew.busy[engineer])
        if busy and (journey := self.journeys.get(engineer)):
            reason = "to finish the journey that is under way"
            order = self._order(engineer, Job(0, busy, here, TRAVEL), reason)
            return [dataclasses.replace(order, origin=journey.origin)]
        idle = min(jobs[0].period, self.look_ahead) if jobs else self.look_ahead
        reason = "nothing is due yet" if self.at_work[engineer, 0] else "not at work"
        wait = self._order(engineer, Job(0, idle, here, WAIT), "not free yet" if busy else reason)
        return [wait] if idle else []

    def _order(self, engineer: int, job: Job, reason: str) -> Order:
        return Order(
            engineer=self.crew.ids[engineer],
            asset=self.health[job.asset].asset,
            action=job.action,
            start=self.clock.after(job.period),
            reason=reason,
            period=job.period,
            periods=job.periods,
            end=self.clock.after(job.period + job.periods),
        )

    def _as_job(self, order: Order, job: Job) -> Order:
        """With its component, its priority and its saving."""
        health, request = self.health[job.asset], self._request(job)
        component = request.component if request else health.component
        priority = URGENT if request and not request.is_hold else PLANNED
        saving = None
        if self._is_first_repair(job) and health.status == "failed":
            periods_gained = max(self.look_ahead - job.period - job.periods, 0)
            priority, saving = DOWN, self.network.assets[job.asset].downtime_cost * periods_gained
        elif self._is_first_repair(job):
            times, waiting = self.entries[job.asset][0].scale.times, self.waiting_costs[job.asset]
            saving = round(float(waiting[-1] - np.interp(job.period, times, waiting)), 2)
            is_overdue = waiting.argmin() == 0 and waiting[-1] > 0
            priority = URGENT if is_overdue else priority
        return dataclasses.replace(order, component=component, priority=priority, saving=saving)

    def _is_first_repair(self, job: Job) -> bool:
        return job.action == REPAIR and job == self.first_repairs[job.asset][0]

    def _request(self, job: Job) -> Request | None:
        health = self.health[job.asset]
        of_the_part = self.requests.get((health.label, job.action))
        return of_the_part or self.requests.get((health.asset, job.action))

    def _explain_wait(self, asset: int) -> Down:
        names, clock = self.network.names, self.clock
        health = self.health[asset]
        if asset not in self.first_repairs:
            unreached = "no engineer gets to it within the look-ahead"
            reason = self.obstacles.get((health.label, REPAIR), unreached)
            return Down(health.asset, None, reason, health.component)
        repair, engineer = self.first_repairs[asset]
        request = self._request(repair)
        if request and request.earliest > (clock.now or 0):
            reason = f"it is held until {clock.show(request.earliest)}"
            return Down(health.asset, clock.after(repair.period), reason, health.component)
        earlier = [job for job in self.rounds[engineer] if job.period < repair.period]
        causes = []
        if busy := int(self.crew.busy[engineer]):
            hindrance = "is under way" if engineer in self.journeys else "is not free"
            causes.append(f"{hindrance} until {clock.after(busy)}")
        if others := [names[job.asset] for job in earlier if job.action != TRAVEL]:
            listed = listing(others, _MOST_NAMED)
            causes.append(f"first repairs {listed}, which cannot wait as cheaply")
        at_work = self.at_work[engineer]
        journeys = [job for job in earlier if job.action == TRAVEL]
        if travel := sum(at_work[job.period : job.period + job.periods].sum() for job in journeys):
            causes.append(f"travels for {clock.duration(travel * clock.period)}")
        if time_off := np.sum(~at_work[busy : repair.period]):
            causes.append(f"is off for {clock.duration(time_off * clock.period)}")
        reason = (
            f"{engineer_in_text(self.crew.ids[engineer])} {', and '.join(causes) or 'is there'}"
        )
        return Down(health.asset, clock.after(repair.period), reason, health.component)

    def _shared_visit(self, before: Job | None, job: Job) -> str:
        if before is None or before.action != REPAIR or before.asset == job.asset:
            return ""
        earlier = self.health[before.asset]
        is_shared = earlier.asset == self.health[job.asset].asset
        return f"; in one visit with {earlier.component}" if is_shared else ""

    def _travel_reason(self, following: Job | None) -> str:
        if following is None or following.action == TRAVEL:
            return "to be near the next repair"
        start = f"{'on' if self.clock.dated else 'at'} {self.clock.after(following.period)}"
        if following.action != REPAIR:
            return f"for its {following.action} {start}"
        what = self.health[following.asset].component or "it"
        return f"to repair {what} {start}: {self._job_reason(following)}"

    def _job_reason(self, job: Job) -> str:
        if job.action != REPAIR:
            return "it was asked for"
        if not self._is_first_repair(job):
            return "its next life will be near its end"
        if self.health[job.asset].status == "failed":
            cost = self.network.assets[job.asset].downtime_cost
            return f"it has failed, and costs {cost:,g} for each period that it is down"
        outlook, position = self.entries[job.asset]
        reason = renewal_reason(outlook.situation, position, job.period, self.clock)
        request = self._request(job)
        return f"it was asked for; {reason}" if request and not request.is_hold else reason


def _waiting_costs(network: Network, outlooks: Sequence[Outlook]) -> list[np.ndarray]:
    """Each asset's timing costs `V`, at the times of its scale."""
    _, premium = repair_costs(network)
    curves: list[np.ndarray] = []
    for (situation, scale, rates, _), rows in zip(
        outlooks, component_rows(network).values(), strict=True
    ):
        failure_cdf, worth = situation.failure_cdf(scale, 0), rates.worth * situation.pace
        curves += list(timing.waiting_costs(scale.times, failure_cdf, premium[rows], worth))
    return curves
