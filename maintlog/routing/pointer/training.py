"""Trains the thesis's network, or a module in its place, by cloning and then policy gradient."""

import dataclasses
import math

import optax
from jax import Array

from maintlog.agents.cloning import cloning
from maintlog.agents.on_policy import Task
from maintlog.agents.policy_gradient import policy_gradient
from maintlog.core.environment import PyTree
from maintlog.core.learner import Phase
from maintlog.core.policy import Policy
from maintlog.routing.baselines.experts import expert
from maintlog.routing.pointer.actor import initial_weights, make_actor
from maintlog.routing.pointer.config import RoutingConfig
from maintlog.routing.two_opt.trainable import TwoOptTrainable
from maintlog.routing.two_opt.variants import TrainingEpisodes


class PointerTrainable(TwoOptTrainable[RoutingConfig]):
    """Algorithms 1 and 2 of the thesis."""

    def initial_weights(self, key: Array) -> PyTree:
        return initial_weights(self.network, self.config.generate(key), key, self.env)

    def phases(self, optimiser: optax.GradientTransformation | None) -> list[Phase]:
        config = self.config
        env = self.env
        gradient_config = config.policy_gradient
        if self.variant is not None:
            # The wrapper clips in the learner's place, and leaves the extra cost whole.
            env = TrainingEpisodes(env, config.horizon, gradient_config.max_reward)
            gradient_config = dataclasses.replace(gradient_config, max_reward=math.inf)
        task = Task(make_actor(self.network, env, config.teacher_forcing), env, config.generate)
        teacher = expert(f"{config.expert}-restarts", env)
        gradient_share = 1 - config.cloning.share
        return [
            cloning(task, teacher, config.cloning, optimiser),
            *policy_gradient(task, gradient_config, gradient_share, optimiser),
        ]

    def restored(self, name: str, weights: PyTree) -> Policy:
        return make_actor(self.network, self.env).policy(name, weights)

    def optional_weights(self) -> tuple[str, ...]:
        return ("embed_demand",)  # So that a CVRP can start from a TSP's weights.
