"""The settings of `method = "qrdqn"`."""

import dataclasses
from typing import Literal

from maintlog.agents.qrdqn import QRDQN
from maintlog.core.settings import Count, NonNegative, Settings, Size


@dataclasses.dataclass(frozen=True)
class QModel(Settings):
    """The settings of the built-in quantile network.

    Attributes:
        widths: Of the hidden layers.
        quantiles: Of each action's return.
        paper: Whether to use the thesis's inputs and layers.
    """

    widths: tuple[Size, ...] = (64, 64, 64)
    quantiles: Size = 51
    paper: bool = True


@dataclasses.dataclass(frozen=True)
class QLearning(Settings):
    """The config of nQR-DDQN (thesis Algorithm 3). The defaults are those of Table 7.3.

    Attributes:
        method: Names the method in a config file.
        samples: The budget where none is given. A sample is one period of one episode.
        horizon: Periods in a training episode, also in a variant of the environment.
        failure_reward: Rewards are scaled so that a typical corrective repair costs this much,
            which makes learning the same in any currency. 0 leaves them as they are.
        model: The built-in network. A module of your own replaces it.
        learner: The settings of the learner.
    """

    method: Literal["qrdqn"] = "qrdqn"
    samples: Count = 1_000_000
    horizon: Count = 500
    failure_reward: NonNegative = 0.0
    model: QModel = QModel()
    learner: QRDQN = QRDQN()
