"""The settings of `method = "planner"`."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Ge, Le, MinLen

from maintlog.agents.actor_critic import ActorCritic
from maintlog.agents.optimiser import Adam
from maintlog.core.settings import Count, NonNegative, Positive, Settings, Size

_Assets = Annotated[int, Ge(3), Le(200)]
_Engineers = Annotated[int, Ge(1), Le(20)]
_SolvedAssets = Annotated[int, Ge(3), Le(6)]
_SolvedNetworks = Annotated[int, Ge(1), Le(2048)]  # Each leaves up to 0.7 MB of decisions.


@dataclasses.dataclass(frozen=True)
class Imitation(Settings):
    """Settings of imitation, which takes the place of actor-critic if `solved` names any networks.

    A sample is then one decision from each solved group.

    Attributes:
        solved: Groups of generated networks to solve exactly, each as its assets and its number.
        kept: Groups of generated networks on which the starting planner's own decisions are kept,
            each as its most assets and its most engineers.
        batch: The decisions from each solved group in an update.
        temperature: A pick that costs this share of a period's cost above the best one is taught
            to be `e` times less likely.
        kept_weight: The weight of the kept decisions, where those of solutions have 1.
        adam: The optimiser.
    """

    solved: tuple[tuple[_SolvedAssets, _SolvedNetworks], ...] = ()
    kept: Annotated[tuple[tuple[_Assets, _Engineers], ...], MinLen(1)] = ((4, 1), (16, 1), (32, 3))
    batch: Size = 96
    temperature: Positive = 0.08
    kept_weight: NonNegative = 1.0
    adam: Adam = Adam(learning_rate=6e-3, decay=0.02, max_norm=1.0)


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
        imitation: For learning from exact solutions of generated networks instead.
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
    imitation: Imitation = Imitation()
