"""Routes for a problem. Every figure is computed from them, in the file's own units."""

import dataclasses

import numpy as np

from maintlog.routing.problem.definition import Problem

LOAD_DECIMALS = 12
"""Loads are shown with so many decimals, which hides that 0.1 + 0.2 is not 0.3 in binary."""


@dataclasses.dataclass(frozen=True)
class Solution:
    """The routes that `solve` has found.

    Attributes:
        problem: The stops, as `problem.stops`, and the limits that were applied.
        visits: Each route's positions in the stops, without the depot.
        iterations: Of each chain of the search, or the moves of a policy.
        interrupted: Whether Ctrl-C ended the search.
    """

    problem: Problem
    visits: list[np.ndarray]
    iterations: int = 0
    interrupted: bool = False

    @property
    def rings(self) -> list[np.ndarray]:
        """Each route's positions in the stops, with the depot first."""
        if self.problem.single and not self.visits:
            return [np.array([self.problem.depot])]
        return [self.problem.ring(route) for route in self.visits]

    @property
    def routes(self) -> list[list[int | str]]:
        """The stops' own ids: a TSP's one route has every stop, and others omit the depot."""
        ids = self.problem.stops.ids
        routes = self.rings if self.problem.single else self.visits
        return [[ids[stop] for stop in route] for route in routes]

    @property
    def distances(self) -> list[float]:
        """Each route's length, in the file's units. They are integers where the file's are."""
        stops = self.problem.stops
        number_type = int if stops.whole else float
        return [number_type(stops.legs(ring).sum()) for ring in self.rings]

    @property
    def cost(self) -> float:
        """The total distance, whatever the objective."""
        return sum(self.distances)

    @property
    def durations(self) -> list[float]:
        """Each route's time for travel and service, or its distance where there is no speed."""
        return [self.problem.duration(ring[1:]) for ring in self.rings]

    @property
    def loads(self) -> list[float]:
        """Each route's total demand."""
        return [round(float(self.problem.demand[ring].sum()), LOAD_DECIMALS) for ring in self.rings]

    def rank(self) -> tuple[bool, float, float]:
        """A key that sorts the solutions of one problem, with the best first.

        Returns:
            Whether a limit is broken; the longest duration, if one is or that is the objective, and
            otherwise 0; and the total distance.
        """
        infeasible = self.problem.violation(self.visits) is not None
        longest = 0.0
        if infeasible or self.problem.objective == "longest":
            longest = max(self.durations, default=0)
        return infeasible, longest, self.cost
