"""The default learner for a researcher's problem: advantage actor-critic."""

import dataclasses
import functools
from typing import Annotated, Literal

import chex
import flax.linen as nn
import jax
import optax
from annotated_types import MaxLen
from jax import Array

from maintlog.agents.actor import Actor, Decision, sample_stages
from maintlog.agents.actor_critic import ActorCritic, actor_critic
from maintlog.agents.on_policy import Task
from maintlog.agents.optimiser import Adam
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.learner import Phase
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Settings, Width
from maintlog.custom.network import Network, Perceptron, reward_scale
from maintlog.custom.problem import FiniteHorizon, Problem, Timed
from maintlog.io.runs.trainable import Trainable


@dataclasses.dataclass(frozen=True)
class ActorCriticConfig(Settings):
    """The config of `method = "actor-critic"`. The trained policy takes its likeliest action.

    A `module` maps one observation, and the share of the horizon that is left, to a pair:
    `[stages, choices]` logits and a scalar value.

    Attributes:
        method: Names this config in a file.
        samples: The budget where none is given. A sample is one step of one episode.
        widths: The hidden layers of the built-in network.
        learner: Its `discount` multiplies the problem's.
    """

    method: Literal["actor-critic"] = "actor-critic"
    samples: Count = 20_000_000
    widths: Annotated[tuple[Width, ...], MaxLen(8)] = (64, 64)
    learner: ActorCritic = ActorCritic(
        batch=128,
        window=16,
        discount=1.0,
        trace=0.7,
        huber=100.0,
        entropy_weight=0.4,  # At 0.1, a 4-out-of-4 system ends in a local optimum.
        entropy_decay=0.02,
        adam=Adam(learning_rate=3e-3, decay=0.03, max_norm=1.0),
    )


class ActorCriticMethod(Trainable[Policy]):
    """Actor-critic, set up for one problem."""

    def __init__(self, config: ActorCriticConfig, problem: Problem, own: nn.Module | None) -> None:
        self.config = config
        self.problem = problem
        self.logits_shape = problem.stages, problem.choices

        def split(outputs: Array) -> tuple[Array, Array]:
            return outputs[1:].reshape(self.logits_shape), outputs[0]

        built_in = Perceptron(config.widths, 1 + problem.stages * problem.choices)
        self.network = Network(problem, own, built_in, split)

    def initial_weights(self, key: Array) -> PyTree:
        return self.network.initial_weights(key)

    def phases(self, optimiser: optax.GradientTransformation | None) -> list[Phase]:
        env = FiniteHorizon(self.problem, reward_scale(self.problem), restart=True)
        actor = Actor(functools.partial(self._decide, env))
        task = Task(actor, env, params=self.problem.params, overlap=True)
        discount = self.config.learner.discount * self.problem.discount
        learner = dataclasses.replace(self.config.learner, discount=discount)
        return [Phase(actor_critic(task, learner, optimiser))]

    def restored(self, name: str, weights: PyTree) -> Policy:
        return self.network.greedy_policy(name, weights, scores=lambda outputs: outputs[0])

    def _decide(
        self,
        env: FiniteHorizon,
        weights: PyTree,
        params: PyTree,
        memory: PyTree,
        observations: Timed,
        keys: Array,
        forced: Array | None,
    ) -> tuple[Decision, PyTree]:
        outputs = self.network(weights, observations)
        try:
            chex.assert_shape(list(outputs), [(len(keys), *self.logits_shape), (len(keys),)])
        except AssertionError:
            wanted = f"logits of shape {self.logits_shape} and a scalar value"
            raise InputError(f"module: must return {wanted}") from None
        logits, value = outputs

        def mask(picks: Array, stage: int) -> Array:
            return jax.vmap(env.mask, (None, 0, 0, None))(params, observations, picks, stage)

        decision = sample_stages(
            self.problem.stages, lambda picks, stage: logits[:, stage], mask, keys, forced, value
        )
        return decision, memory
