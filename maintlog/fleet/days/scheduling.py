"""Fills a timetable by one routing problem, whose vehicles are the engineers' shifts."""

import dataclasses

import numpy as np

from maintlog.fleet.days.continuity import Continuity, Unfinished
from maintlog.fleet.days.costs import UNPLANNED, Prices, further_trips, with_moves
from maintlog.fleet.days.problem import routing_problem
from maintlog.fleet.days.timetable import Shift, Timetable, Visit
from maintlog.fleet.days.workload import Workload
from maintlog.routing.problem.checker import route_violations
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.schedule import Schedule, make_schedule, overrun
from maintlog.routing.solving import solve_problems

_MOST_JOBS = 4000  # With the homes, their distances are still held as a table.
_ITERATIONS_A_JOB = 150
_LEAST_ITERATIONS, _MOST_ITERATIONS = 5000, 400_000
_REQUIRED = 2  # The urgency of a job with a deadline. That of a failure is 1.
_HANDOVER = 0.25  # Of the charge for another day: that for another engineer on the same one.


class Scheduler:
    """Adds the workload's visits to a timetable.

    Attributes:
        begun: The jobs that had begun under the last plan.
    """

    def __init__(
        self,
        timetable: Timetable,
        workload: Workload,
        last: Continuity,
        prices: Prices,
        tolls: np.ndarray,
        seed: int,
    ) -> None:
        self.timetable, self.workload, self.last = timetable, workload, last
        self.tolls, self.seed = tolls, seed
        self.begun: set[int] = set()
        self._is_long = workload.reach.is_long(workload.hours)
        self._sites = timetable.territory.parts.place[workload.part]

        days, engineers = last.planned_shifts()
        moving = prices.moving[workload.part] * bool(last.bookings)
        costs = with_moves(workload.costs, moving, days)
        is_handover = (days != UNPLANNED)[:, None] & (engineers[:, None] != np.arange(len(tolls)))
        trips = further_trips(workload.reach, workload.hours, tolls)
        self._by_engineer = trips + _HANDOVER * moving[:, None] * is_handover
        self._downtime = prices.downtime[workload.part] * workload.is_down
        self._by_day, self._left_out = costs.by_day, costs.left_out

    def fill(self) -> None:
        """A long job is routed by its first stretch. It then gets whole days, around the rest."""
        self.begun, unfinished = self.last.keep_begun(self.timetable)
        for rest in unfinished:
            self._go_on_with(rest)
        is_open = ~np.isin(np.arange(len(self._sites)), list(self.begun))
        routes = self._route(is_open)
        firsts = {
            job: shift for shift, (jobs, _) in routes.items() for job in jobs if self._is_long[job]
        }
        if firsts:
            # A long job spares the shifts of short ones that are required, or are more urgent.
            is_required = np.isinf(self._left_out)
            urgency = np.where(is_required, _REQUIRED, self.workload.is_down)
            others = np.where(self._is_long, 0, urgency + is_required)
            for job in sorted(firsts, key=lambda job: (-urgency[job], firsts[job])):
                spared = {
                    at for at, (jobs, _) in routes.items() if others[jobs].max() > urgency[job]
                }
                self._begin_long(job, firsts[job], spared)
            routes = self._route(is_open & ~self._is_long)
        for shift, (jobs, schedule) in routes.items():
            times = zip(jobs, schedule.start[1:], schedule.departure[1:], strict=False)
            self.timetable.visits[shift] += [
                Visit(job, self._sites[job], *at) for job, *at in times
            ]
            if schedule.break_start is not None:
                self.timetable.breaks[shift] = schedule.break_start

    def _route(self, is_open: np.ndarray) -> dict[Shift, tuple[list[int], Schedule]]:
        """Routes for what is left of the shifts: the jobs of each, and their times."""
        workload = self.workload
        shifts, crews = self.timetable.remainders(workload.allowed.shape[1], self.tolls)
        if crews is None:
            return {}
        day, engineer = np.array(shifts).T
        is_possible = workload.allowed.any(axis=2) & is_open[:, None]
        least = self._by_day.min(axis=1, where=is_possible, initial=self._by_day.max())
        gain = np.where(is_possible.any(axis=1), self._left_out - least, 0)
        jobs = np.sort(np.argsort(-gain, kind="stable")[: min((gain > 0).sum(), _MOST_JOBS)])
        if not len(jobs):
            return {}

        costs = (
            self._by_day[jobs][:, day] + self._by_engineer[jobs][:, engineer] - least[jobs, None]
        )
        allowed = workload.allowed[jobs][:, day, engineer] & (costs < gain[jobs, None])
        # In units of distance, costs need no rule of their own where all vehicles' are alike.
        unit = self.tolls.max()
        crews = dataclasses.replace(
            crews, distance_cost=crews.distance_cost / unit, fixed_cost=crews.fixed_cost / unit
        )
        problem = routing_problem(
            self.timetable.territory,
            self._sites[jobs],
            crews,
            service=workload.reach.first_stretch(workload.hours)[jobs],
            earliest=workload.earliest[jobs],
            latest=np.maximum(workload.latest, workload.earliest)[jobs],
            prize=gain[jobs] / unit,
            allowed=allowed,
            crew_costs=np.where(allowed, costs, 0) / unit,
        )
        problem = dataclasses.replace(problem, initial=self._last_routes(jobs, shifts, allowed))
        iterations = np.clip(_ITERATIONS_A_JOB * len(jobs), _LEAST_ITERATIONS, _MOST_ITERATIONS)
        (solution,) = solve_problems([problem], iterations=int(iterations), seed=self.seed)
        if solution.interrupted:
            raise KeyboardInterrupt
        routes = {}
        for route, times in zip(solution.visits, solution.schedules, strict=True):
            shift, downtime = shifts[times.crew], self._downtime[jobs]
            if downtime[route].any() or self.timetable.visits[shift]:
                route, times = _soonest(problem, route, times, downtime)
            routes[shift] = jobs[route].tolist(), times
        return routes

    def _last_routes(
        self, jobs: np.ndarray, shifts: list[Shift], allowed: np.ndarray
    ) -> list[np.ndarray]:
        """For each shift, the positions among `jobs` of those that it had and may keep."""
        vehicle_of = {shift: vehicle for vehicle, shift in enumerate(shifts)}
        routes: list[list[tuple[float, int]]] = [[] for _ in shifts]
        for stop, booking in enumerate(map(self.last.first, jobs.tolist())):
            if booking and booking.shift in vehicle_of and allowed[stop, vehicle_of[booking.shift]]:
                routes[vehicle_of[booking.shift]].append((booking.visit.start, stop))
        return [np.array([stop for _, stop in sorted(route)], int) for route in routes]

    def _go_on_with(self, unfinished: Unfinished) -> None:
        """By whoever finishes first; or if several do, by who began it."""
        job, hours, engineer = unfinished
        able = np.flatnonzero(self.workload.reach.daily[job]).tolist()
        if (request := self.workload.request[job]) and request.engineer is not None:
            able = [one for one in able if one == request.engineer]
        able.sort(key=lambda other: other != engineer)
        options = [self._stretches(job, hours, Shift(0, one), set()) for one in able]
        self._enter(job, min(filter(None, options), key=lambda one: one[-1][0].day, default=[]))

    def _begin_long(self, job: int, routed: Shift, spared: set[Shift]) -> None:
        """On the first free day from that of its route on; or if none is allowed, on an earlier."""
        allowed, hours = self.workload.allowed[job], self.workload.hours[job]
        starts = [Shift(*one) for one in np.argwhere(allowed).tolist()]
        starts.sort(
            key=lambda one: (one.day < routed.day, abs(one.day - routed.day), one != routed)
        )
        for shift in starts:
            if self.timetable.visits[shift] or shift in spared:
                continue
            stretches = self._stretches(job, hours, shift, spared)
            if stretches and stretches[0][0] == shift:
                self._enter(job, stretches)
                return

    def _stretches(
        self, job: int, hours: float, first: Shift, taken: set[Shift]
    ) -> list[tuple[Shift, float, float]]:
        daily = self.workload.reach.stretches[job, first.engineer]
        return self.timetable.stretches(daily, hours, first, self.workload.earliest[job], taken)

    def _enter(self, job: int, stretches: list[tuple[Shift, float, float]]) -> None:
        for shift, start, end in stretches:
            self.timetable.visits[shift].append(Visit(job, self._sites[job], start, end))


def _soonest(
    problem: Problem, route: np.ndarray, found: Schedule, downtime: np.ndarray
) -> tuple[np.ndarray, Schedule]:
    """The route with no delay, and in the direction that gets to what is down sooner."""
    options = [(route, found)]
    for stops in (route, route[::-1]):
        times = make_schedule(problem, found.crew, stops, soonest=True)
        if not (route_violations(problem, stops, times) or overrun(times.distance, found.distance)):
            options.insert(-1, (stops, times))
    return min(options, key=lambda one: downtime[one[0]] @ one[1].start[1 : len(route) + 1])
