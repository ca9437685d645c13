"""The planner: a learned policy whose weights serve any network and any crew."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated, Literal

import flax.linen as nn
import jax
from annotated_types import Ge, Le, MinLen
from jax import Array

from maintlog.agents.actor_critic import ActorCritic, actor_critic
from maintlog.core.environment import PyTree
from maintlog.core.learner import Phase, interleave
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Settings, Size
from maintlog.dispatch.planner.actor import planner_actor
from maintlog.dispatch.planner.inputs import Briefing, blank_inputs, brief, choose_stride
from maintlog.dispatch.planner.network import PlannerNetwork
from maintlog.dispatch.planner.task import general_task, network_task
from maintlog.dispatch.problem.environment import Params, make_params
from maintlog.dispatch.problem.network import Network

SHIPPED = Path(__file__).parents[1] / "weights" / "planner"

_MOST_STRETCH = 8

_Assets = Annotated[int, Ge(3), Le(200)]
_Crew = Annotated[int, Ge(1), Le(20)]


@dataclasses.dataclass(frozen=True)
class Planning(Settings):
    """The config of `method = "planner"`.

    Where the planner takes several periods for one, the horizon and the learner's window, discount
    and trace are stretched to match.

    Attributes:
        samples: The budget where none is given. A sample is one period of one episode.
        horizon: Periods in a training episode.
        fresh: Whether to start from random weights, in place of the shipped ones.
        width: Of the network's layers. Any but the shipped width needs `fresh`.
        generated: For training on generated networks, groups that take turns, each as its most
            assets, its most engineers and its batch. Small networks teach the most per second.
        networks: How many are generated for each group.
    """

    method: Literal["planner"] = "planner"
    samples: Count = 5_000_000
    horizon: Count = 320
    fresh: bool = False
    width: Annotated[int, Ge(2), Le(1024)] = 48
    generated: Annotated[tuple[tuple[_Assets, _Crew, Size], ...], MinLen(1)] = (
        (7, 1, 48),
        (16, 1, 80),
        (32, 3, 16),
    )
    networks: Size = 1024
    learner: ActorCritic = ActorCritic()

    def module(self) -> nn.Module:
        return PlannerNetwork(self.width)

    def initial_weights(self, network: Network | None, module: nn.Module, key: Array) -> PyTree:
        return module.init(key, blank_inputs())

    def policy(self, name: str, network: Network, module: nn.Module, weights: PyTree) -> Policy:
        stride = choose_stride(make_params(network))

        def prepare(weights: PyTree, params: Params) -> Briefing:
            one = functools.partial(brief, stride=stride)
            return (jax.vmap(one) if params.discount.ndim else one)(params)

        return dataclasses.replace(planner_actor(module, learning=False), prepare=prepare).policy(
            name, weights
        )

    def phases(self, network: Network | None, module: nn.Module) -> list[Phase]:
        if network is not None:
            params, plain = make_params(network), self.learner
            stride = choose_stride(params)
            learner = dataclasses.replace(
                plain,
                window=plain.window * min(stride, _MOST_STRETCH),
                discount=plain.discount ** (1 / stride),
                trace=plain.trace ** (1 / stride),
            )
            task = network_task(module, self.horizon * stride, params, stride)
            return [Phase(actor_critic(task, learner))]
        learners = [
            actor_critic(
                general_task(module, self.horizon, self.networks, assets, engineers),
                dataclasses.replace(self.learner, batch=batch),
            )
            for assets, engineers, batch in self.generated
        ]
        return [Phase(interleave(learners))]
