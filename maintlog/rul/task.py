"""What a user has asked to have learned, from which each method sets up its `Experiment`."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import numpy as np

from maintlog.io.config import as_dict
from maintlog.io.runs.trainable import Experiment
from maintlog.rul.data.fingerprints import unique_fingerprints
from maintlog.rul.data.lives import Input, Lives
from maintlog.rul.model import DOMAIN, Config, ModelTrainable, Problem, linen_or_none

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule


@dataclasses.dataclass(frozen=True)
class Task:
    """The data of a training run, in canonical order, and the choices that all methods share.

    Attributes:
        source: The fleet with the failures.
        target: The fleet that the model is adapted to, if any.
        cap: Remaining life is learned up to this, in the time unit.
        cap_chosen: Whether it was chosen from the data, and not by the user or a preset.
        seed: Decides the folds and the examples.
        module: A user's own network, as it was given.
    """

    source: Lives
    target: Lives | None
    cap: float
    cap_chosen: bool
    seed: int
    module: "OwnModule | None"

    @property
    def fleets(self) -> list[Lives]:
        """The source, and the target if there is one."""
        return [self.source] if self.target is None else [self.source, self.target]

    @functools.cached_property
    def linen_module(self) -> nn.Module | None:
        return linen_or_none(self.module)

    def problem(self, fitted: Any, inputs: tuple[Input, ...], out_of_fold: np.ndarray) -> Problem:
        """What `run.json` will say of the model.

        Args:
            fitted: The estimator's dataclass of preprocessing statistics.
            inputs: Those of the source that the estimator reads.
            out_of_fold: `[L]`, for each life of the source the member that is not trained on it.
        """
        fingerprints = unique_fingerprints(self.source.select(inputs))
        return Problem(
            data=tuple(lives.digest() for lives in self.fleets),
            cap=self.cap,
            cap_chosen=self.cap_chosen,
            schema=dataclasses.replace(self.source.schema, inputs=inputs, zone=None),
            estimator=as_dict(fitted),
            judges=dict(zip(fingerprints, out_of_fold.tolist(), strict=True)),
            component=self.source.component or None,
        )

    def experiment(self, config: Config, trainable: ModelTrainable, samples: int) -> Experiment:
        """The run to train, with `samples` as its default budget."""
        problem = as_dict(trainable.problem)
        return Experiment(DOMAIN, problem, config, trainable, samples, self.module)
