"""The settings that all 2-opt policies' training shares."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Ge, Le

from maintlog.core.settings import Settings
from maintlog.routing.problem.standard import MIN_SALESMAN_STOPS


@dataclasses.dataclass(frozen=True)
class InstanceConfig(Settings):
    """The instances to train on.

    Attributes:
        problem: Their kind.
        nodes: The stops of a TSP, or the customers where there is a depot.
        salesmen: The routes of an mTSP.
    """

    problem: Literal["tsp", "mtsp", "cvrp"] = "tsp"
    nodes: Annotated[int, Ge(4), Le(1000)] = 20
    salesmen: Annotated[int, Ge(1), Le(500)] = 2

    def __post_init__(self) -> None:
        if self.problem == "mtsp" and self.nodes < MIN_SALESMAN_STOPS * self.salesmen:
            raise ValueError(
                f"nodes must be at least {MIN_SALESMAN_STOPS} for each of the salesmen"
            )

    @property
    def points(self) -> int:
        """The number of points to draw: `nodes`, and the depot if there is one."""
        return self.nodes if self.problem == "tsp" else self.nodes + 1
