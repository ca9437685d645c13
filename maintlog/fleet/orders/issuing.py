"""Turns the projected jobs into work orders, each with its reason."""

import math
from collections.abc import Sequence

from maintlog.core.errors import listing
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.crews import Crew
from maintlog.fleet.orders.projection import Job, Outlook, project_jobs
from maintlog.fleet.orders.reasons import renewal_reason
from maintlog.fleet.orders.results import Down, Order

_MOST_NAMED = 5  # Of the repairs that come before that of an asset which is down.


def make_orders(
    network: Network,
    policy: Policy,
    outlooks: Sequence[Outlook],
    crew: Crew,
    clock: Clock,
    look_ahead: int,
) -> tuple[list[Order], list[Down]]:
    """The orders by time, of which each engineer has one for now; and the assets that are down."""
    rounds = project_jobs(network, policy, outlooks, crew, look_ahead)
    writer = _OrderWriter(network, outlooks, crew, clock, rounds)
    down = writer.down()
    down_names = {entry.asset for entry in down}
    orders = [
        order for engineer in range(len(rounds)) for order in writer.orders(engineer, look_ahead)
    ]
    orders.sort(key=lambda order: (order.period, order.asset not in down_names))
    return orders, down


class _OrderWriter:
    """Puts into words the `rounds`, which are each engineer's jobs."""

    def __init__(
        self,
        network: Network,
        outlooks: Sequence[Outlook],
        crew: Crew,
        clock: Clock,
        rounds: list[list[Job]],
    ) -> None:
        self.network, self.crew, self.clock, self.rounds = network, crew, clock, rounds
        self.health = [health for outlook in outlooks for health in outlook.situation.assets]
        self.entries = [
            (outlook.situation, position)
            for outlook in outlooks
            for position in range(len(outlook.situation.assets))
        ]
        # By asset: its first repair, and who makes it.
        self.first_repairs: dict[int, tuple[Job, int]] = {}
        assigned = ((job, engineer) for engineer, jobs in enumerate(rounds) for job in jobs)
        for job, engineer in sorted(assigned):
            if job.is_repair:
                self.first_repairs.setdefault(job.asset, (job, engineer))

    def orders(self, engineer: int, look_ahead: int) -> list[Order]:
        """Those of one engineer that start within the look-ahead."""
        jobs = self.rounds[engineer]

        def order(asset: int, action: str, reason: str, period: int, periods: int) -> Order:
            who, health, start = (
                self.crew.ids[engineer],
                self.health[asset],
                self.clock.after(period),
            )
            component = health.component if action == "repair" else None
            return Order(who, health.asset, action, start, reason, period, periods, component)

        orders = []
        idle = min(jobs[0].period, look_ahead) if jobs else look_ahead
        if idle:
            reason = "not free yet" if self.crew.busy[engineer] else "nothing is due yet"
            orders.append(order(self.crew.location[engineer], "wait", reason, 0, idle))
        for job, before, following in zip(jobs, [None, *jobs], [*jobs[1:], None], strict=False):
            if job.period >= look_ahead:
                break
            if job.is_repair:
                action, reason = (
                    "repair",
                    self._repair_reason(job) + self._shared_visit(before, job),
                )
            else:
                action, reason = "travel", self._travel_reason(following)
            orders.append(order(job.asset, action, reason, job.period, job.periods))
        return orders

    def down(self) -> list[Down]:
        """The assets that have failed, the first to be repaired first."""

        def repair_period(asset: int) -> float:
            return self.first_repairs[asset][0].period if asset in self.first_repairs else math.inf

        failed = [asset for asset, health in enumerate(self.health) if health.status == "failed"]
        return [self._explain_wait(asset) for asset in sorted(failed, key=repair_period)]

    def _explain_wait(self, asset: int) -> Down:
        names, clock = self.network.names, self.clock
        health = self.health[asset]
        if asset not in self.first_repairs:
            reason = "no engineer gets to it within the look-ahead"
            return Down(health.asset, None, reason, health.component)
        repair, engineer = self.first_repairs[asset]
        earlier = [job for job in self.rounds[engineer] if job.period < repair.period]
        causes = []
        if busy := int(self.crew.busy[engineer]):
            causes.append(f"is not free until {clock.after(busy)}")
        if others := [names[job.asset] for job in earlier if job.is_repair]:
            listed = listing(others, _MOST_NAMED)
            causes.append(f"first repairs {listed}, which cannot wait as cheaply")
        if travel := sum(job.periods for job in earlier if not job.is_repair):
            causes.append(f"travels for {clock.duration(travel * clock.period)}")
        name = self.crew.ids[engineer]
        who = f"engineer {name}" if isinstance(name, int) else name
        reason = f"{who} {', and '.join(causes) or 'is there'}"
        return Down(health.asset, clock.after(repair.period), reason, health.component)

    def _shared_visit(self, before: Job | None, job: Job) -> str:
        if before is None or not before.is_repair or before.asset == job.asset:
            return ""
        earlier = self.health[before.asset]
        is_shared = earlier.asset == self.health[job.asset].asset
        return f"; in one visit with {earlier.component}" if is_shared else ""

    def _travel_reason(self, following: Job | None) -> str:
        if following is None or not following.is_repair:
            return "to be near the next repair"
        start = self.clock.after(following.period)
        what = self.health[following.asset].component or "it"
        return f"to repair {what} at {start}: {self._repair_reason(following)}"

    def _repair_reason(self, job: Job) -> str:
        health = self.health[job.asset]
        first_repair, _ = self.first_repairs[job.asset]
        if job.period > first_repair.period:
            return "its next life will be near its end"
        if health.status == "failed":
            cost = self.network.assets[job.asset].downtime_cost
            return f"it has failed, and costs {cost:,g} for each period that it is down"
        situation, position = self.entries[job.asset]
        return renewal_reason(situation, position, job.period, self.clock)
