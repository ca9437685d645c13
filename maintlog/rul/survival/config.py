"""Settings of the default model."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Ge, Le

from maintlog.core.settings import Fraction, NonNegative, Settings, Width
from maintlog.rul.drift.config import DriftSettings

MOST_LANDMARKS = 25_000
"""More would take too long to learn from."""


@dataclasses.dataclass(frozen=True)
class HazardSettings(Settings):
    """The hazard networks, of which there are as many as `members`.

    Attributes:
        width: Of the hidden layer.
        sparsity: The weight of a group lasso on each covariate's weights, over the square root
            of the number of failures.
        counter_sparsity: The same for counters, which often tell only in combination.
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
        feature_share: The share of the covariates that each tree may use.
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

    Attributes:
        members: Of the drift ensemble and of the hazard ensemble. Each leaves out its own fold.
        widths: Of each drift network's hidden layers.
        noise: The standard deviation of the noise added to their inputs in training.
        stretch: The most by which their training slows time down or speeds it up, as a logarithm.
        batch: Examples for each kind of network in a gradient step.
        samples: The budget where none is given. All members learn from each sample.
        adam: The optimiser of both kinds of network.
        method: Names this config in a TOML file.
        landmarks: The readings from which the hazard networks, the trees and the stacking learn.
            More are taken where there are many failures.
        all_sensors: Whether the drift networks also see the sensors that warn without drifting.
        hazard: The hazard networks.
        trees: The boosted trees.
    """

    method: Literal["survival"] = "survival"
    landmarks: Annotated[int, Ge(1000), Le(MOST_LANDMARKS)] = 10_000
    all_sensors: bool = False
    hazard: HazardSettings = HazardSettings()
    trees: TreeSettings = TreeSettings()
