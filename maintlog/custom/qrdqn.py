"""Quantile-regression Q-learning for a researcher's problem."""

import dataclasses
from typing import Annotated, Literal

import chex
import flax.linen as nn
import optax
from annotated_types import MaxLen
from jax import Array

from maintlog.agents.optimiser import Adam
from maintlog.agents.qrdqn import QRDQN, qrdqn
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.learner import Phase
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Settings, Size, Width
from maintlog.custom.network import Network, Perceptron, reward_scale
from maintlog.custom.problem import FiniteHorizon, Problem, Timed
from maintlog.io.runs.trainable import Trainable


@dataclasses.dataclass(frozen=True)
class QRDQNConfig(Settings):
    """The config of `method = "qrdqn"`, for actions of one stage.

    A `module` maps one observation, and the share of the horizon that is left, to
    `[quantiles, choices]` returns.

    Attributes:
        method: Names this config in a file.
        samples: The budget where none is given. A sample is one step of one episode.
        widths: The hidden layers of the built-in network.
        quantiles: How many it gives for each action.
        learner: Its `huber` is in units of the random policy's typical reward.
    """

    method: Literal["qrdqn"] = "qrdqn"
    samples: Count = 2_000_000
    widths: Annotated[tuple[Width, ...], MaxLen(8)] = (64, 64)
    quantiles: Size = 11
    learner: QRDQN = QRDQN(
        environments=64,
        batch=256,
        memory=200_000,
        n_steps=1,
        n_step_weight=0.0,
        epsilon_start=1.0,
        epsilon_end=0.05,
        exploration=0.3,
        target_period=1,
        target_step=0.01,
        adam=Adam(learning_rate=2e-3, decay=0.03),
    )


class QRDQNMethod(Trainable[Policy]):
    """Q-learning, set up for one problem."""

    def __init__(self, config: QRDQNConfig, problem: Problem, own: nn.Module | None) -> None:
        if problem.stages > 1:
            raise InputError(
                f"qrdqn needs actions of one stage, not {problem.stages}; use actor-critic"
            )
        self.config = config
        self.problem = problem
        built_in = Perceptron(config.widths, config.quantiles * problem.choices)
        self.network = Network(
            problem, own, built_in, lambda outputs: outputs.reshape(config.quantiles, -1)
        )

    def initial_weights(self, key: Array) -> PyTree:
        return self.network.initial_weights(key)

    def phases(self, optimiser: optax.GradientTransformation | None) -> list[Phase]:
        learner = qrdqn(
            FiniteHorizon(self.problem),
            self.problem.params,
            self._quantiles,
            self.config.learner,
            self.problem.discount,
            reward_scale(self.problem),
            optimiser,
        )
        return [Phase(learner)]

    def restored(self, name: str, weights: PyTree) -> Policy:
        return self.network.greedy_policy(
            name, weights, scores=lambda returns: returns.mean(axis=0, keepdims=True)
        )

    def _quantiles(self, weights: PyTree, observation: Timed) -> Array:
        returns = self.network.for_one(weights, observation)
        try:
            chex.assert_shape([returns], (None, self.problem.choices))
        except (AssertionError, AttributeError):
            wanted = f"an array of [quantiles, {self.problem.choices}]"
            raise InputError(f"module: must return {wanted}") from None
        return returns
