"""How assets wear: the part of dispatch that can be swapped."""

from typing import Any, NamedTuple, Protocol

from jax import Array

from maintlog.core.environment import PyTree
from maintlog.dispatch.timing.repair_costs import RepairCosts

HEALTHY = 0
"""The status of an asset that works, and has raised no alert."""

ALERT = 1
"""The status of an asset that has raised an alert, and still works."""

FAILED = 2
"""The status of an asset that has failed, and whose repair has not begun."""

REPAIRING = 3
"""The status of an asset that is under repair."""

STATUSES = ("healthy", "alert", "failed", "repairing")


class Moments(NamedTuple):
    """The life left at an alert, which is all that level L1 knows of the model.

    Attributes:
        mean: `[M]`, of the periods from an alert to the failure.
        variance: `[M]`, of the same.
    """

    mean: Array
    variance: Array


class Model(Protocol):
    """What a planner knows of how `M` assets wear. It is a pytree."""

    @property
    def residual(self) -> Moments:
        """Of the life left at an alert."""

    def conditions(self, observation: Any) -> Array:
        """`int32[M]`: which of `C` conditions each asset is in, by an `Observation`. New is 0."""

    def forecasts(self, count: int, stride: int = 1) -> Array:
        """`[M, C, count + 1]`: the chance of being failed 0, 1, ... strides on, if left alone."""

    def new_value(self, costs: RepairCosts) -> Array:
        """`[M]`: each new asset's least expected cost, with an engineer of its own."""

    def running_worth(self, costs: RepairCosts) -> Array:
        """`[M, C or 1]`: what it saves to put off an asset's later lives by a period."""


class Degradation(Protocol):
    """A pytree of parameters, whose methods move the hidden `wear` of all `M` assets."""

    @property
    def model(self) -> Model:
        """All that a policy at level L2 is told."""

    def new(self, key: Array) -> PyTree:
        """The wear at the start of an episode."""

    def advance(self, wear: PyTree, renewed: Array, key: Array) -> PyTree:
        """The wear a period later. Assets where `renewed` holds are as new."""

    def status(self, wear: PyTree) -> Array:
        """`int32[M]`: `HEALTHY`, `ALERT` or `FAILED`."""

    def signal(self, wear: PyTree) -> Array | None:
        """What else is seen of the assets, if anything."""
