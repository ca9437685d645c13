"""Fits a policy's rounds to the crew's calendar, the jobs that were asked for and the last plan."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.dispatch import Network
from maintlog.dispatch.heuristics.scheduler import MARGIN
from maintlog.dispatch.timing.timetabling import Logistics, Round, Timetable, Visits
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.crews import Crew
from maintlog.fleet.inputs.jobs import Request
from maintlog.fleet.inputs.sites import repair_costs
from maintlog.fleet.orders.changes import FAR_MOVE, NEAR_PERIODS
from maintlog.fleet.orders.progress import time_of
from maintlog.fleet.orders.projection import Job, Outlook, projected_periods, start_costs
from maintlog.fleet.orders.reasons import engineer_in_text
from maintlog.fleet.orders.results import REPAIR, TRAVEL, Order, Unassigned
from maintlog.io.spreadsheets.dates import SECONDS

_MOVE_SHARE = 0.07  # Of a renewal's whole cost: what moving a promised job must gain.
_SLACK = 2  # The timetable is so many times as long as the projection, for what is pushed back.
_LEAST_LIFE_SHARE = 0.75  # Of the time that the policy leaves between two renewals of an asset.
_REQUIRED = 1e3  # Leaving out what was asked for costs so many times the dearest other omission.


class Slot(NamedTuple):
    """Who makes a visit, by position in the crew, and in which period from now."""

    engineer: int
    period: int


class Fitted(NamedTuple):
    """Each engineer's `rounds`, and the jobs that are wanted but not within the look-ahead."""

    rounds: list[list[Job]]
    unassigned: list[Unassigned]


class _Wanted(NamedTuple):
    """A job that may be made.

    Attributes:
        asset: Its index in the network.
        action: As in `Order`.
        life: For a renewal, how many come before it.
        proposed: Where the policy put it, if anywhere.
        promised: Where the last plan did.
        request: What the user asks of it.
    """

    asset: int
    action: str
    life: int = 0
    proposed: Slot | None = None
    promised: Slot | None = None
    request: Request | None = None


class Fitter:
    """Makes the best timetable of the jobs in a policy's `proposal`, which are rounds.

    A proposal that breaks no rule, and agrees with the `promises`, stands as it is.
    """

    def __init__(
        self,
        network: Network,
        outlooks: Sequence[Outlook],
        crew: Crew,
        clock: Clock,
        look_ahead: int,
        proposal: list[list[Job]],
        requests: Sequence[Request],
        promises: Sequence[Order],
    ) -> None:
        self._network, self._outlooks, self._crew, self._clock = network, outlooks, crew, clock
        self._look_ahead, self._proposal = look_ahead, proposal
        self._health = [health for outlook in outlooks for health in outlook.situation.assets]
        self._horizon = _SLACK * projected_periods(network, look_ahead)
        self._expired = [one for one in requests if not self._window(one)]
        self._wanted = self._gather([one for one in requests if self._window(one)], promises)
        self._durations = np.array(list(map(self._duration, self._wanted)), int)
        # A job that starts at the horizon still has to be finished.
        longest = int(self._durations.max(initial=0))
        self._at_work = crew.at_work(clock, 2 * self._horizon + 7 * longest)

    def fit(self) -> Fitted:
        """Searches from the proposal, and from the promises if they differ; the cheaper wins."""
        is_free = bool(self._at_work.all()) and not any(job.request for job in self._wanted)
        expired = [one.as_expired() for one in self._expired]
        proposed = [job.proposed for job in self._wanted]
        promised = [job.promised for job in self._wanted]
        if is_free and self._keeps_promises(proposed):
            return Fitted(self._proposal, expired)
        if not self._wanted:
            return Fitted([[] for _ in self._proposal], expired)
        timing, toll = start_costs(self._network, self._outlooks, self._horizon)
        logistics = self._logistics(toll)
        visits = self._visits(timing, logistics, proposed)
        timetable = self._search(visits, logistics, proposed, is_settled=is_free)
        if not self._keeps_promises(self._slots_in(timetable, logistics)):
            anchors = [old or new for old, new in zip(promised, proposed, strict=True)]
            visits = self._visits(timing, logistics, anchors, near_moves=True)
            afresh = Timetable(visits, logistics, [own.order for own in timetable.rounds])
            steady = self._search(visits, logistics, promised)
            timetable = min(steady, afresh, key=lambda one: one.cost)
        rounds = [self._jobs(own, logistics) for own in timetable.rounds]
        unassigned = self._unassigned(self._slots_in(timetable, logistics), timing)
        return Fitted(rounds, unassigned + expired)

    def _gather(self, requests: Sequence[Request], promises: Sequence[Order]) -> list[_Wanted]:
        """Joins what the policy, the user and the last plan say of each job."""
        positions = self._network.positions
        wanted: dict[tuple[int, str, int], _Wanted] = {}

        def add(asset: int, action: str, **fields: Slot | Request) -> None:
            """To the first job of that kind that does not have those fields yet."""
            for number in itertools.count():
                new = _Wanted(asset, action, life=number * (action == REPAIR))
                job = wanted.get((asset, action, number), new)
                if not any(getattr(job, name) for name in fields):
                    wanted[asset, action, number] = job._replace(**fields)  # type: ignore[arg-type]
                    return

        planned = [(job, engineer) for engineer, jobs in enumerate(self._proposal) for job in jobs]
        for job, engineer in sorted(planned):
            if job.action == REPAIR:
                add(job.asset, REPAIR, proposed=Slot(engineer, job.period))
        for request in sorted(requests, key=lambda request: request.earliest):
            add(positions[request.label], request.action, request=request)
        for order in promises:
            if slot := self._promised_slot(order):
                add(positions[order.label], order.action, promised=slot)
        asked = {job.asset for job in wanted.values() if job.request and job.action == REPAIR}
        # Once the user has timed a renewal, the policy's time for the next one means nothing.
        return [
            job
            for job in wanted.values()
            if (job.proposed and job.asset not in asked if job.life else self._is_open(job))
        ]

    def _is_open(self, job: _Wanted) -> bool:
        is_kept = job.proposed or (job.promised and job.action == REPAIR)
        if job.request and job.action != REPAIR:
            return self._window(job.request).start < self._look_ahead
        return bool(is_kept) or self._is_required(job)

    def _is_required(self, job: _Wanted) -> bool:
        """Whether the user asks for it within the look-ahead."""
        if job.request is None or job.request.is_hold:
            return False
        window = self._window(job.request)
        is_undated = math.isinf(job.request.until) and window.start < self._look_ahead
        return is_undated or window.stop <= self._look_ahead

    def _promised_slot(self, order: Order) -> Slot | None:
        start, ids = time_of(order.start, self._clock), self._crew.ids
        is_known = order.engineer in ids and order.label in self._network.positions
        if not (order.is_job and is_known) or self._clock.now is None or math.isnan(start):
            return None
        period = int(self._clock.periods_until(np.array(start)))
        return Slot(ids.index(order.engineer), period)  # type: ignore[arg-type]

    def _window(self, request: Request) -> range:
        """The periods in which it may start. One that is shorter than a period has that period."""
        first, stop = self._clock.periods_until(np.array([request.earliest, request.until]))
        return range(max(min(first, stop - 1), 0), stop)

    def _duration(self, job: _Wanted) -> int:
        clock, asset = self._clock, self._network.assets[job.asset]
        if job.request and job.request.hours and clock.dated:
            periods = job.request.hours * SECONDS["h"] / (clock.period * clock.unit)
            return math.ceil(round(periods, 6))
        if job.action != REPAIR:
            return 1
        is_down = self._health[job.asset].status == "failed" and not job.life
        return asset.cm_time if is_down else asset.pm_time

    def _keeps_promises(self, slots: Sequence[Slot | None]) -> bool:
        pairs = zip(self._wanted, slots, strict=True)
        return all(job.promised in (None, slot) for job, slot in pairs)

    def _logistics(self, toll: float) -> Logistics:
        network, crew = self._network, self._crew
        is_free = np.arange(self._at_work.shape[1]) >= crew.busy[:, None]
        working = [np.flatnonzero(periods) for periods in self._at_work & is_free]
        site = np.unique([asset.name for asset in network.assets], return_inverse=True)[1]
        return Logistics(crew.location, working, network.travel_times, site, toll)

    def _visits(
        self,
        timing: np.ndarray,
        logistics: Logistics,
        anchors: Sequence[Slot | None],
        near_moves: bool = False,
    ) -> Visits:
        """With `[M, H]` `timing` costs, and a charge for moving each job from its anchor."""
        assets = np.array([job.asset for job in self._wanted])
        periods, engineers = np.arange(self._horizon), np.arange(len(self._crew.ids))
        moving = _MOVE_SHARE * repair_costs(self._network)[0][assets]
        journeys = logistics.travel[:, assets].mean(axis=0)
        longest_detour = 2 * logistics.toll * max(logistics.travel.max(), 1)
        start_cost = np.zeros((len(assets), self._horizon))
        engineer_cost = np.zeros((len(assets), len(engineers)))
        omission = np.zeros(len(assets))
        for index, (job, anchor) in enumerate(zip(self._wanted, anchors, strict=True)):
            charge = FAR_MOVE * moving[index]
            start_cost[index] = self._timing(job, timing, charge)
            if anchor:
                engineer_cost[index] = charge * (engineers != anchor.engineer)
                is_near = job.promised and anchor.period - journeys[index] < NEAR_PERIODS
                charge = moving[index] if near_moves and is_near else charge
                start_cost[index] += charge * (periods != anchor.period)
            if job.proposed or job.action != REPAIR:
                omission[index] = start_cost[index].max() + longest_detour
            else:  # It is only kept for having been promised, and would else need a later journey.
                omission[index] = charge + logistics.toll * journeys[index] if anchor else 0
            self._forbid(job, start_cost[index], engineer_cost[index])
        is_required = np.array(list(map(self._is_required, self._wanted)))
        omission[is_required] = _REQUIRED * (1 + max(omission.max(), timing[assets].max()))
        pause_cost = [
            self._network.assets[job.asset].downtime_cost * (job.action == REPAIR)
            for job in self._wanted
        ]
        return Visits(
            assets, self._durations, start_cost, engineer_cost, np.array(pause_cost), omission
        )

    def _timing(self, job: _Wanted, timing: np.ndarray, charge: float) -> np.ndarray:
        """`[H]`. A job without a forecast of its own is only a little dearer for each period."""
        if job.action == REPAIR and not job.life:
            return timing[job.asset]
        return charge * np.arange(self._horizon)

    def _forbid(self, job: _Wanted, start_cost: np.ndarray, engineer_cost: np.ndarray) -> None:
        """Makes infinite what is not allowed."""
        if job.life and job.proposed:
            start_cost[: job.proposed.period] = np.inf
        if job.request is None:
            return
        window = self._window(job.request)
        stop = min(window.stop, self._look_ahead) if self._is_required(job) else window.stop
        start_cost[: window.start] = start_cost[stop:] = np.inf
        if job.request.engineer is not None:
            engineer_cost[np.arange(len(engineer_cost)) != job.request.engineer] = np.inf

    def _search(
        self,
        visits: Visits,
        logistics: Logistics,
        slots: Sequence[Slot | None],
        is_settled: bool = False,
    ) -> Timetable:
        """From the rounds that the `slots` make; or from none, if a pin then finds no room."""
        placed = sorted((slot, visit) for visit, slot in enumerate(slots) if slot)
        orders = [
            [visit for slot, visit in placed if slot.engineer == engineer]
            for engineer in range(len(self._crew.ids))
        ]
        timetable = Timetable(visits, logistics, orders)
        if is_settled:
            return timetable
        required = list(map(self._is_required, self._wanted))
        best_start = visits.start_cost.argmin(axis=1)
        sequence = sorted(range(len(slots)), key=lambda one: (not required[one], best_start[one]))
        timetable.improve(sequence)
        if any(required[visit] for visit in timetable.left_out):
            anew = Timetable(visits, logistics, [[] for _ in orders])
            anew.improve(sequence)
            timetable = min(timetable, anew, key=lambda one: one.cost)
        hasty = self._hasty_renewals(self._slots_in(timetable, logistics))
        orders = [[one for one in own.order if one not in hasty] for own in timetable.rounds]
        return Timetable(visits, logistics, orders)

    def _hasty_renewals(self, slots: Sequence[Slot | None]) -> set[int]:
        """Those of a next life that now come too soon after the one before. They can wait."""
        hasty: set[int] = set()
        latest: dict[int, tuple[int, int]] = {}  # By asset: the periods as proposed and as timed.
        for visit, (job, slot) in enumerate(zip(self._wanted, slots, strict=True)):
            if job.proposed is None or slot is None:
                continue
            was_proposed, was_timed = latest.get(job.asset, (0, self._horizon))
            least_life = _LEAST_LIFE_SHARE * (job.proposed.period - was_proposed)
            if job.life and slot.period - was_timed < least_life:
                hasty.add(visit)
            else:
                latest[job.asset] = job.proposed.period, slot.period
        return hasty

    def _slots_in(self, timetable: Timetable, logistics: Logistics) -> list[Slot | None]:
        slots: list[Slot | None] = [None] * len(self._wanted)
        for engineer, own in enumerate(timetable.rounds):
            for visit, tick in zip(own.order, own.starts(), strict=True):
                slots[visit] = Slot(engineer, int(logistics.working[engineer][tick]))
        return slots

    def _jobs(self, own: Round, logistics: Logistics) -> list[Job]:
        """A round with its journeys, which arrive a little early where there is time."""
        working = logistics.working[own.engineer].tolist()

        def job(tick: int, ticks: int, asset: int, action: str) -> Job:
            end = working[tick + ticks - 1] + 1 if ticks else working[tick]
            return Job(working[tick], end - working[tick], asset, action)

        jobs, here, free = [], logistics.location[own.engineer], 0
        for visit, start in zip(own.order, own.starts(), strict=True):
            wanted, duration = self._wanted[visit], int(self._durations[visit])
            if logistics.site[here] != logistics.site[wanted.asset]:
                journey = int(logistics.travel[here, wanted.asset])
                departure = max(start - journey - MARGIN, free) if journey else start
                jobs.append(job(departure, journey, wanted.asset, TRAVEL))
            jobs.append(job(start, duration, wanted.asset, wanted.action))
            here, free = wanted.asset, start + duration
        return jobs

    def _unassigned(self, slots: Sequence[Slot | None], timing: np.ndarray) -> list[Unassigned]:
        """What is asked for, or was proposed within the look-ahead, but is not done in it."""
        found = []
        for job, slot in zip(self._wanted, slots, strict=True):
            is_due = job.proposed and job.proposed.period < self._look_ahead and not job.life
            if (slot and slot.period < self._look_ahead) or not (is_due or self._is_required(job)):
                continue
            cost = None
            if job.action == REPAIR:
                held = self._window(job.request).start if job.request else 0
                resumed = slot.period if slot else max(held, self._look_ahead)
                costs = timing[job.asset]
                cost = round(float(costs.take(resumed, mode="clip") - costs.min()), 2)
                is_slight = cost <= _MOVE_SHARE * self._network.assets[job.asset].pm_cost
                if is_slight and not job.request:
                    continue
            health = self._health[job.asset]
            component = job.request.component if job.request else health.component
            found.append(Unassigned(health.asset, self._obstacle(job), cost, job.action, component))
        return sorted(found, key=lambda one: -(one.cost or 0))

    def _obstacle(self, job: _Wanted) -> str:
        request, clock = job.request, self._clock
        if request is None:
            return "nobody has the working time for it within the look-ahead"
        window = self._window(request)
        if not self._is_required(job) and window.start:
            return f"it is held until {clock.show(request.earliest)}"
        who = "nobody can"
        if request.engineer is not None:
            who = f"{engineer_in_text(self._crew.ids[request.engineer])} cannot"
        last = clock.after(min(window.stop, self._look_ahead) - 1)
        return f"{who} be there and free between {clock.after(window.start)} and {last}"
