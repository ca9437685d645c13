"""Settings of the default model."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Ge, Le

from maintlog.core.settings import Fraction, NonNegative, Settings, Width
from maintlog.rul.drift.config import DriftSettings


@dataclasses.dataclass(frozen=True)
class HazardSettings(Settings):
    """The hazard networks, of which there are as many as `members`.

    Attributes:
        width: Of the hidden layer.
        sparsity: The weight of a group lasso on each sign's weights, over the root of the failures.
        counter_sparsity: The same for counters' signs, which often tell only in combination.
    """

    width: Width = 16
    sparsity: NonNegative = 0.7
    counter_sparsity: NonNegative = 0.15


@dataclasses.dataclass(frozen=True)
class TreeSettings(Settings):
    """The boosted trees.

    Attributes:
        rounds: Trees for each horizon and each held-out share of the lives; 0 for none.
        depth: Of each tree.
        learning_rate: The shrinkage of each tree.
        feature_share: The share of the signs that each tree may use.
        least_gain: What a split must gain, as twice the log-likelihood.
    """

    rounds: Annotated[int, Ge(0), Le(2000)] = 50
    depth: Annotated[int, Ge(1), Le(6)] = 4
    learning_rate: Fraction = 0.1
    feature_share: Annotated[float, Ge(0.01), Le(1)] = 0.3
    least_gain: NonNegative = 10.0


@dataclasses.dataclass(frozen=True)
class SurvivalConfig(DriftSettings):
    """The default model: an age model, corrected by three learners as far as held-out lives allow.

    The settings of `HistoryConfig` are those of its drift networks, and of the training that the
    hazard networks share with them.
    """

    method: Literal["survival"] = "survival"
    hazard: HazardSettings = HazardSettings()
    trees: TreeSettings = TreeSettings()
