"""Routes for a problem. Every figure is computed from them, in the file's own units."""

import dataclasses

import numpy as np

from maintlog.routing.problem.definition import Problem


@dataclasses.dataclass(frozen=True)
class Solution:
    """`visits` holds each route's positions in the stops, without the depot.

    Attributes:
        iterations: Of each chain of the search, or the moves of a policy.
        interrupted: Whether Ctrl-C ended the search.
    """

    problem: Problem
    visits: list[np.ndarray]
    iterations: int = 0
    interrupted: bool = False

    @property
    def rings(self) -> list[np.ndarray]:
        """The same, each with the depot first."""
        return [
            self.problem.ring(route) for route in self.visits or [np.zeros(0)] * self.problem.single
        ]

    @property
    def routes(self) -> list[list[int | str]]:
        """The stops' own ids: a TSP's one route has every stop, and others omit the depot."""
        ids = self.problem.stops.ids
        return [
            [ids[stop] for stop in route]
            for route in (self.rings if self.problem.single else self.visits)
        ]

    @property
    def distances(self) -> list[float]:
        """Of each route. They are integers where the file's distances are."""
        stops = self.problem.stops
        kind = int if stops.whole else float
        return [kind(stops.legs(ring).sum()) for ring in self.rings]

    @property
    def cost(self) -> float:
        """The total distance, whatever the objective."""
        return sum(self.distances)

    @property
    def durations(self) -> list[float]:
        """Of each route; its distance where there is no speed."""
        return [self.problem.duration(ring[1:]) for ring in self.rings]

    @property
    def loads(self) -> list[float]:
        return [round(float(self.problem.demand[ring].sum()), 12) for ring in self.rings]

    def rank(self) -> tuple[bool, float, float]:
        """Lower is better."""
        infeasible = self.problem.fault(self.visits) is not None
        longest = max(self.durations, default=0) * (
            infeasible or self.problem.objective == "longest"
        )
        return infeasible, longest, self.cost
