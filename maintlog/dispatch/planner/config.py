"""The settings of `method = "planner"`."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Ge, Le, MinLen

from maintlog.agents.actor_critic import ActorCritic
from maintlog.core.settings import Count, Settings, Size

_Assets = Annotated[int, Ge(3), Le(200)]
_Engineers = Annotated[int, Ge(1), Le(20)]


@dataclasses.dataclass(frozen=True)
class Planning(Settings):
    """The config of the planner, which is trained by actor-critic with minus regret as its reward.

    Where the planner takes several periods for one, the horizon and the learner's window, discount
    and trace are stretched to match.

    Attributes:
        method: Names the method in a config file.
        samples: The budget where none is given. A sample is one period of one episode.
        horizon: Periods in a training episode, also in a variant of the environment.
        fresh: Whether to start from random weights, in place of the shipped ones.
        width: Of the network's layers. Any but the shipped width needs `fresh`.
        generated: For training on generated networks, groups that take turns, each as its most
            assets, its most engineers and its batch. Small networks teach the most per second.
        networks: How many are generated for each group.
        learner: The settings of the learner.
    """

    method: Literal["planner"] = "planner"
    samples: Count = 5_000_000
    horizon: Count = 320
    fresh: bool = False
    width: Annotated[int, Ge(2), Le(1024)] = 48
    generated: Annotated[tuple[tuple[_Assets, _Engineers, Size], ...], MinLen(1)] = (
        (7, 1, 48),
        (16, 1, 80),
        (32, 3, 16),
    )
    networks: Size = 1024
    learner: ActorCritic = ActorCritic()
