"""What the training of every 2-opt policy shares."""

import dataclasses
from typing import Any, Generic, TypeVar

import flax.linen as nn

from maintlog.core.environment import Environment
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.io.runs.trainable import Trainable
from maintlog.routing.shipped import locate_run
from maintlog.routing.two_opt.environment import TwoOpt

Config = TypeVar("Config", bound=Any)


@dataclasses.dataclass(frozen=True)
class TwoOptTrainable(Trainable[Policy], Generic[Config]):
    """A method for 2-opt, set up with its network and environment.

    Attributes:
        config: The method's settings, among them `problem` and `horizon`.
        network: The built-in network, or a researcher's own.
        variant: A researcher's own environment, if any.
    """

    config: Config
    network: nn.Module
    variant: Environment | None

    @property
    def env(self) -> Environment:
        """The variant, or else the stock environment."""
        return TwoOpt(self.config.horizon) if self.variant is None else self.variant

    def starting_run(self, start_from: PathLike | None) -> PathLike | None:
        config = self.config
        return locate_run(start_from, config.problem, config.nodes) if start_from else None
