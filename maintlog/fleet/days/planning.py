"""The part of `plan` for crews with shifts: from forecasts to a route for each day."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.fleet.days.continuity import Continuity
from maintlog.fleet.days.costs import Curves, day_costs, make_prices, tolls
from maintlog.fleet.days.issuing import Issuer
from maintlog.fleet.days.options import choose_look_ahead
from maintlog.fleet.days.reach import Reach
from maintlog.fleet.days.roster import Calendar, Roster
from maintlog.fleet.days.scheduling import Scheduler
from maintlog.fleet.days.timetable import Timetable
from maintlog.fleet.days.workload import Workload
from maintlog.fleet.inputs.calendars import Leave, read_leave, read_times
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.jobs import Request, read_jobs
from maintlog.fleet.inputs.territory import Roadways, load_territory, open_shifts
from maintlog.fleet.orders.calibration import Calibration
from maintlog.fleet.orders.changes import LastPlan, job_id, stretch_number
from maintlog.fleet.orders.fitted import FittedFolder
from maintlog.fleet.orders.issuing import Issued
from maintlog.fleet.orders.progress import Progress, time_of
from maintlog.fleet.orders.projection import Outlook
from maintlog.fleet.orders.results import Unassigned
from maintlog.fleet.report.maps import Places
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.io.spreadsheets.tables import Source, Table

_THEORY = (
    "these costs are for each day, with an engineer always at hand and a usual share of a route "
    "for each job; `backtest` replays the routes, and compares other rules"
)
_OVERRUN_DAYS = 1500  # A long job may go on for so many after the look-ahead.


def read_absences(leave: Source | None, crews: Table, clock: Clock) -> list[Leave]:
    """The leave, and the time until each engineer's `free_from`."""
    free_from = read_times(crews, "free_from", clock).tolist()
    waits = [
        Leave(row, -math.inf, time) for row, time in enumerate(free_from) if not math.isnan(time)
    ]
    return [*read_leave(leave, crews.text("id"), clock), *waits]


class WorkingDays:
    """All that a plan in days needs beside forecasts.

    The arguments are as for `plan` and `load_territory`.

    Attributes:
        clock: The readings', with a day as its period.
        look_ahead: In days.
    """

    def __init__(
        self,
        sites: Source,
        components: list[str],
        clock: Clock,
        period: str,
        roadways: Roadways,
        *,
        crews: Source,
        leave: Source | None,
        jobs: Source | None,
        look_ahead: int | None,
        move_cost: float | None,
        seed: int,
    ) -> None:
        table = open_shifts(crews)
        if not clock.dated:
            raise InputError(
                f"{table.path}: crews with shifts are planned by date, so the readings need dates"
            )
        self.territory = territory = load_territory(sites, table, roadways, components, period)
        self.sites = {name: territory.listed(name) for name in components}
        self.engineers, self.notes, self.seed = territory.crews.ids, territory.notes, seed
        self.clock = clock._replace(period=SECONDS["d"] / clock.unit)
        self.look_ahead = choose_look_ahead(look_ahead, len(table))
        self.leave = read_absences(leave, table, self.clock)
        assets = {name: own.names for name, own in self.sites.items()}
        self.requests = read_jobs(jobs, assets, self.engineers, self.clock)
        self.reach = Reach.of(territory)
        self.prices = make_prices(territory, self.reach, move_cost)

    @property
    def places(self) -> Places:
        """Those of the assets, for a map."""
        parts, places = self.territory.parts, self.territory.places
        if (points := places.on_map()) is None:
            return Places({}, on_globe=False)
        by_asset = dict(zip(parts.asset, points[parts.place].tolist(), strict=True))
        return Places(by_asset, places.geographic)

    def calibrate(
        self,
        fitted: FittedFolder,
        models: rul.Components[rul.Model],
        on_progress: OnProgress | None,
    ) -> list[Calibration]:
        """For each component. It is quick, as nothing is replayed."""
        renewal, premium = self.prices.renewal, self.prices.premium
        costs = {name: (renewal[rows], premium[rows]) for name, rows in self.territory.rows.items()}
        found = fitted.prices_of_time(models, costs, self.clock.period)
        if on_progress:
            on_progress(1, {})
        # Theory cannot tell how the other rules' jobs would share routes.
        theory = [cost for cost in found[0].theory if cost.policy in ("planner", "reactive")]
        notes = [*found[0].notes, _THEORY]
        return [dataclasses.replace(one, notes=notes, theory=theory) for one in found]

    def issue(self, outlooks: Sequence[Outlook], last: LastPlan, rule: str | None = None) -> Issued:
        """Plans the look-ahead, starting from the `last` plan. No `rule` ever takes its place."""
        assert rule is None
        territory, clock, days = self.territory, self.clock, self.look_ahead
        assert clock.now is not None
        calendar = Calendar.on(clock.now, clock.zone)
        situations = [outlook.situation for outlook in outlooks]
        progress = Progress(last, self.requests, situations, clock)
        last = self._with_work_under_way(progress.last, last)
        requests, expired = self._split_by_deadline(progress.requests, last, calendar)

        is_down = np.array([one.status == "failed" for own in situations for one in own.assets])
        curves = Curves._make(map(np.concatenate, zip(*map(self._curves, outlooks), strict=True)))
        worth = np.concatenate([outlook.rates.worth for outlook in outlooks])
        costs = day_costs(curves, self.prices, worth, is_down, days)
        roster = Roster.of(territory, self.leave, calendar, days + _OVERRUN_DAYS)
        in_look_ahead = Roster._make(table[:days] for table in roster)
        workload = Workload.of(
            territory, self.reach, self.prices, costs, is_down, requests, in_look_ahead, calendar
        )
        timetable = Timetable(territory, roster, float(calendar.hours(clock.now)))
        continuity = Continuity(last, workload, territory, calendar)
        scheduler = Scheduler(
            timetable, workload, continuity, self.prices, tolls(territory, self.reach), self.seed
        )
        scheduler.fill()

        issuer = Issuer(scheduler, situations, self.prices, calendar, clock)
        unassigned = [*expired, *issuer.unassigned()]
        following, changes = issuer.orders(last, unassigned)
        return Issued(
            record=following,
            down=issuer.down(),
            routes=issuer.routes(following.orders),
            unassigned=unassigned,
            changes=changes,
            days_off=issuer.days_off(),
            notes=progress.notes,
        )

    def _curves(self, outlook: Outlook) -> Curves:
        """A part of which nothing is known is not expected to fail."""
        situation, scale = outlook.situation, outlook.scale
        failure_cdf = situation.failure_cdf(scale, 0)
        return Curves.of(scale.times, failure_cdf, situation.pace, self.look_ahead)

    def _begun(self, last: LastPlan) -> set[str]:
        """The ids of the jobs that are past their start, or whose first stretch is gone."""
        firsts = {job_id(order): order for order in reversed(last.orders) if order.is_job}
        now = self.clock.now or 0
        return {
            name
            for name, order in firsts.items()
            if stretch_number(order) > 1 or time_of(order.start, self.clock) < now
        }

    def _with_work_under_way(self, open_jobs: LastPlan, last: LastPlan) -> LastPlan:
        """A job that has begun and not ended is not done, though its asset may count as renewed."""
        jobs, now = [order for order in last.orders if order.is_job], self.clock.now or 0
        begun = self._begun(last)
        unfinished = {job_id(one) for one in jobs if time_of(one.end, self.clock) > now}
        kept = {job_id(order) for order in open_jobs.orders} | (begun & unfinished)
        return dataclasses.replace(open_jobs, orders=[one for one in jobs if job_id(one) in kept])

    def _split_by_deadline(
        self, requests: Sequence[Request], last: LastPlan, calendar: Calendar
    ) -> tuple[list[Request], list[Unassigned]]:
        """Those that still bind; and those whose latest start has passed with no work today."""
        now = self.clock.now or 0
        begun = self._begun(last)
        at_work = {
            (order.label, order.action)
            for order in last.orders
            if job_id(order) in begun and calendar.hours_until(order.end) > 0
        }
        binding, expired = [], []
        for one in requests:
            if one.until > now or (one.label, one.action) in at_work:
                binding.append(one)
            else:
                expired.append(one.as_expired())
        return binding, expired
