"""The settings of the thesis's network and of its training."""

import dataclasses
from typing import Annotated, Literal

import jax
from annotated_types import Ge, Le, MultipleOf
from jax import Array

from maintlog.agents.cloning import Cloning
from maintlog.agents.policy_gradient import PolicyGradient
from maintlog.core.keys import unrolled
from maintlog.core.settings import Count, Fraction, Positive, Settings
from maintlog.routing.pointer.encoder import Directions
from maintlog.routing.pointer.network import PointerNetwork
from maintlog.routing.two_opt.config import InstanceConfig
from maintlog.routing.two_opt.instance import Instance, make_instance


@dataclasses.dataclass(frozen=True)
class Model(Settings):
    """The fields of `PointerNetwork`, which documents them."""

    width: Annotated[int, Ge(2), Le(2048), MultipleOf(2)] = 128
    layers: Annotated[int, Ge(0), Le(32)] = 3
    dual: bool = True
    clip: Positive = 10.0
    lstm: Directions = "both"
    shared: bool = False


@dataclasses.dataclass(frozen=True)
class RoutingConfig(InstanceConfig):
    """Settings of the thesis's network: behaviour cloning, then policy gradient.

    These are Algorithms 1 and 2 of thesis chapters 5 and 6. Cloning takes `cloning.share` of the
    budget, by default none.

    Attributes:
        problem: `tsp`, `mtsp` or `cvrp`.
        nodes: The stops of a TSP, or the customers where there is a depot.
        salesmen: The routes of an mTSP.
        samples: The budget where none is given. A sample is one move of one instance.
        horizon: Moves on an instance before it is replaced.
        expert: The heuristic to clone. It restarts at each local optimum.
        teacher_forcing: The chance that, in cloning, the pointer makes its second pick after
            reading the expert's first pick, and not one of its own (section 6.5.1).
        model: The fields of `PointerNetwork`.
        cloning: The settings of the first phase.
        policy_gradient: The settings of the second.
    """

    samples: Count = 5_000_000
    horizon: Count = 200
    expert: Literal["best-improvement", "first-improvement"] = "best-improvement"
    teacher_forcing: Fraction = 1.0
    model: Model = Model()
    cloning: Cloning = Cloning()
    policy_gradient: PolicyGradient = PolicyGradient()

    def network(self) -> PointerNetwork:
        """Makes the built-in network.

        Returns:
            The module, without weights. For the CVRP it reads demands.
        """
        return PointerNetwork(**dataclasses.asdict(self.model), demand=self.problem == "cvrp")

    def generate(self, key: Array) -> Instance:
        """Draws a training instance.

        Args:
            key: Decides the instance.

        Returns:
            One instance, uniform in the unit square.
        """
        key = unrolled(key)
        coords = jax.random.uniform(key, (self.points, 2))
        return make_instance(self.problem, coords, self.salesmen, jax.random.fold_in(key, 1))
