"""What `route train` can be told."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Ge, Le, MultipleOf

from maintlog.agents.cloning import Cloning
from maintlog.agents.policy_gradient import PolicyGradient
from maintlog.core.settings import Count, Positive, Settings
from maintlog.routing.network import PointerNetwork


@dataclasses.dataclass(frozen=True)
class Model(Settings):
    """The fields of `PointerNetwork`."""

    width: Annotated[int, Ge(2), Le(2048), MultipleOf(2)] = 128
    layers: Annotated[int, Ge(0), Le(32)] = 3
    dual: bool = True
    clip: Positive = 10.0

    def build(self) -> PointerNetwork:
        return PointerNetwork(**dataclasses.asdict(self))


@dataclasses.dataclass(frozen=True)
class RoutingConfig(Settings):
    """Cloning for `cloning.share` of the budget, then policy gradient (Algorithm 2).

    Attributes:
        nodes: The size of the training instances, which are uniform in the unit square.
        samples: The budget where none is given. A sample is one move of one instance.
        horizon: Moves on an instance before it is replaced.
        expert: Whom to clone. It restarts at each local optimum.
    """

    nodes: Annotated[int, Ge(4), Le(1000)] = 20
    samples: Count = 5_000_000
    horizon: Count = 200
    expert: Literal["best-improvement", "first-improvement"] = "best-improvement"
    model: Model = Model()
    cloning: Cloning = Cloning()
    policy_gradient: PolicyGradient = PolicyGradient()
