"""Routes for a problem. Every figure is computed from them, in the file's own units."""

import dataclasses
import functools

import numpy as np

from maintlog.routing.problem.checker import check_plan
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.reasons import Unassigned, explain
from maintlog.routing.problem.rules import Rule
from maintlog.routing.problem.schedule import Schedule, make_schedule

DECIMALS = 9
"""Sums of decimal numbers keep so many decimals, which hides that 0.1 + 0.2 is not 0.3."""

_STEP_DECIMALS = 3  # Those of the finest rounding.
_COSTS_BESIDE_DISTANCE = {Rule.VEHICLE_COSTS, Rule.CREW_COSTS, Rule.PRIZES}


@dataclasses.dataclass(frozen=True)
class Solution:
    """The routes that `solve` has found. Its lists have an entry for each crew that is used.

    Attributes:
        problem: The stops, as `problem.stops`, and the rules that were applied.
        plan: Crew `k`'s customers at index `k`, as positions in the stops. A route may be empty,
            and so may be absent at the end.
        iterations: Of each chain of the search, or the moves of a policy.
        interrupted: Whether Ctrl-C ended the search.
    """

    problem: Problem
    plan: list[np.ndarray]
    iterations: int = 0
    interrupted: bool = False

    @property
    def visits(self) -> list[np.ndarray]:
        """Each route's positions in the stops, without its start and end."""
        return [route for route in self.plan if len(route)]

    @functools.cached_property
    def schedules(self) -> list[Schedule]:
        """Each route's places, with its times of arrival, waiting and break."""
        if self.problem.single and not self.visits:
            return [make_schedule(self.problem, 0, np.zeros(0, int))]
        numbered = enumerate(self.plan)
        return [make_schedule(self.problem, crew, route) for crew, route in numbered if len(route)]

    @property
    def rings(self) -> list[np.ndarray]:
        """Each route's positions in the stops, with its start first."""
        routes = self.visits or [np.zeros(0, int)]
        return [
            np.append(schedule.path[0], route)
            for schedule, route in zip(self.schedules, routes, strict=False)
        ]

    @property
    def routes(self) -> list[list[int | str]]:
        """The stops' own ids: a TSP's one route has every stop, and others omit the depot."""
        ids = self.problem.stops.ids
        routes = self.rings if self.problem.single else self.visits
        return [[ids[stop] for stop in route] for route in routes]

    @property
    def crews(self) -> list[int | str]:
        """Whose each route is. Vehicles without names are numbered from 1."""
        return [self.problem.crews.ids[schedule.crew] for schedule in self.schedules]

    @property
    def left_out(self) -> np.ndarray:
        """The positions of the customers that are in no route."""
        return np.setdiff1d(self.problem.customers(), np.concatenate([[], *self.visits]))

    @functools.cached_property
    def unassigned(self) -> list[Unassigned]:
        """Each `stop` that is left out, by its id, with the `reason`."""
        return explain(self.problem, self.plan, self.left_out)

    @property
    def notes(self) -> list[str]:
        """What was assumed in reading the problem, and what a reader of the routes should know."""
        problem = self.problem
        notes = list(problem.stops.notes)
        if problem.demand.any() and np.isinf(problem.crews.capacity).all():
            notes.append("without --capacity, demands limit nothing")
        for end in np.setdiff1d(problem.depots, problem.crews.start):
            if problem.service[end]:
                name = problem.stops.ids[end]
                notes.append(f"{name} is a depot or a crew's end, so its service is not planned")
        if missed := self._missed():
            required = np.isinf(problem.prize[problem.customers()]).sum()
            origin = problem.stops.origin
            notes.append(f"{origin}: {missed:,} of the {required:,} required stops did not fit")
        if self.interrupted:
            notes.append("interrupted; these are the best routes so far")
        return notes

    @property
    def distances(self) -> list[float]:
        """Each route's length, in the file's units. They are integers where the file's are."""
        return [self._tidy(schedule.distance) for schedule in self.schedules]

    @property
    def distance(self) -> float:
        """The total distance."""
        return self._tidy(sum(schedule.distance for schedule in self.schedules))

    @property
    def cost(self) -> float:
        """The total distance at each crew's rate, with fixed costs, crew costs and prizes lost."""
        problem, crews = self.problem, self.problem.crews
        if problem.rules().isdisjoint(_COSTS_BESIDE_DISTANCE):
            return self.distance
        prizes = problem.prize[self.left_out]
        total = prizes[np.isfinite(prizes)].sum()
        for schedule in self.schedules:
            crew = schedule.crew
            total += crews.fixed_cost[crew] + crews.distance_cost[crew] * schedule.distance
            if problem.crew_costs is not None:
                total += problem.crew_costs[self.plan[crew], crew].sum()
        return round(float(total), DECIMALS)

    @property
    def durations(self) -> list[float]:
        """Each route's time from beginning to finish, or its distance where times are unknown."""
        return [schedule.duration for schedule in self.schedules]

    @property
    def loads(self) -> list[float]:
        """Each route's total demand."""
        return [round(float(self.problem.demand[ring].sum()), DECIMALS) for ring in self.rings]

    def violations(self) -> list[str]:
        """Checks the routes against every rule, apart from the search.

        Returns:
            A sentence for each broken rule. It is empty for every result of `solve`.
        """
        return [violation.message for violation in check_plan(self.problem, self.plan)]

    def rank(self) -> tuple[bool, int, float, float]:
        """A key that sorts the solutions of one problem, with the best first.

        Returns:
            Whether a rule is broken; how many stops without a prize are left out; the longest
            duration, if a rule is broken or that is the objective, and otherwise 0; and the cost.
        """
        infeasible = bool(self.violations())
        longest = 0.0
        if infeasible or self.problem.objective == "longest":
            longest = max(self.durations, default=0)
        return infeasible, self._missed(), longest, self.cost

    def _missed(self) -> int:
        """How many stops are left out although they have no prize."""
        return int(np.isinf(self.problem.prize[self.left_out]).sum())

    def _tidy(self, distance: float) -> float:
        """A sum of rounded distances, without the error of its binary form."""
        step = self.problem.stops.step
        if step is None or np.isinf(distance):
            return float(distance)
        return round(distance) if step == 1 else round(distance, _STEP_DECIMALS)
