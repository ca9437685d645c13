"""What `route train` can be told."""

import dataclasses
from typing import Annotated, Literal

import jax
from annotated_types import Ge, Le, MultipleOf
from jax import Array

from maintlog.agents.cloning import Cloning
from maintlog.agents.policy_gradient import PolicyGradient
from maintlog.core.keys import unrolled
from maintlog.core.settings import Count, Fraction, Positive, Settings
from maintlog.routing.pointer.network import PointerNetwork, Reader
from maintlog.routing.two_opt.instance import LEAST_STOPS, Instance, pose


@dataclasses.dataclass(frozen=True)
class Model(Settings):
    """The fields of `PointerNetwork`."""

    width: Annotated[int, Ge(2), Le(2048), MultipleOf(2)] = 128
    layers: Annotated[int, Ge(0), Le(32)] = 3
    dual: bool = True
    clip: Positive = 10.0
    lstm: Reader = "both"
    shared: bool = False


@dataclasses.dataclass(frozen=True)
class Posed(Settings):
    """What to train on. `nodes` counts the customers, and `salesmen` is for the mTSP."""

    problem: Literal["tsp", "mtsp", "cvrp"] = "tsp"
    nodes: Annotated[int, Ge(4), Le(1000)] = 20
    salesmen: Annotated[int, Ge(1), Le(500)] = 2

    def __post_init__(self) -> None:
        if self.problem == "mtsp" and self.nodes < LEAST_STOPS * self.salesmen:
            raise ValueError(f"nodes must be at least {LEAST_STOPS} for each of the salesmen")

    @property
    def points(self) -> int:
        return self.nodes + (self.problem != "tsp")


@dataclasses.dataclass(frozen=True)
class RoutingConfig(Posed):
    """The thesis's network: cloning for `cloning.share` of the budget, then policy gradient.

    Attributes:
        samples: The budget where none is given. A sample is one move of one instance.
        horizon: Moves on an instance before it is replaced.
        expert: Whom to clone. It restarts at each local optimum.
        teacher_forcing: See `actors.make_actor`.
    """

    samples: Count = 5_000_000
    horizon: Count = 200
    expert: Literal["best-improvement", "first-improvement"] = "best-improvement"
    teacher_forcing: Fraction = 1.0
    model: Model = Model()
    cloning: Cloning = Cloning()
    policy_gradient: PolicyGradient = PolicyGradient()

    def network(self) -> PointerNetwork:
        return PointerNetwork(**dataclasses.asdict(self.model), demand=self.problem == "cvrp")

    def generate(self, key: Array) -> Instance:
        """A training instance, uniform in the unit square."""
        key = unrolled(key)
        coords = jax.random.uniform(key, (self.points, 2))
        return pose(self.problem, coords, self.salesmen, jax.random.fold_in(key, 1))
