"""Trains and restores the planner: a learned policy whose weights serve any network and crew."""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import optax
from jax import Array

from maintlog.agents.actor_critic import actor_critic
from maintlog.core.environment import Environment, PyTree
from maintlog.core.errors import InputError
from maintlog.core.learner import Learner, Phase, interleave
from maintlog.core.policy import Policy
from maintlog.dispatch.own_modules import choose_module
from maintlog.dispatch.planner.actor import check_outputs, planner_actor
from maintlog.dispatch.planner.config import Planning
from maintlog.dispatch.planner.imitation import imitation
from maintlog.dispatch.planner.inputs import blank_inputs
from maintlog.dispatch.planner.network import PlannerNetwork
from maintlog.dispatch.planner.static_features import StaticFeatures, choose_stride, static_features
from maintlog.dispatch.planner.task import generated_task, network_task
from maintlog.dispatch.problem.environment import Params, make_params
from maintlog.dispatch.problem.network import Network
from maintlog.io.files import PathLike
from maintlog.io.runs.trainable import Trainable

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule

SHIPPED = Path(__file__).parents[1] / "weights" / "planner"

_MOST_WINDOW_STRETCH = 8  # An update's time and memory grow with its window.


class PlannerMethod(Trainable[Policy]):
    """The planner, set up for a network.

    Args:
        config: Its settings.
        network: None trains on generated networks.
        module: A researcher's own network, in place of `PlannerNetwork`.
        env: A variant of the environment to train on.
    """

    def __init__(
        self,
        config: Planning,
        network: Network | None,
        module: "OwnModule | None",
        env: Environment | None,
    ) -> None:
        self.config = config
        self.network = network
        self.env = env
        self.module = choose_module(module, PlannerNetwork(config.width))
        self.has_own_module = module is not None
        self.first_weights: PyTree = None

    def initial_weights(self, key: Array) -> PyTree:
        inputs = blank_inputs()
        outputs, weights = self.module.init_with_output(key, inputs)
        if self.has_own_module:
            check_outputs(inputs, outputs)
        return weights

    def starting_run(self, start_from: PathLike | None) -> PathLike | None:
        if start_from or self.config.fresh or self.has_own_module:
            return start_from
        return SHIPPED

    def start(self, weights: PyTree) -> PyTree:
        self.first_weights = weights
        return weights

    def phases(self, optimiser: optax.GradientTransformation | None) -> list[Phase]:
        if self.config.imitation.solved:
            return [Phase(self._imitation_learner(optimiser))]
        if self.network is None:
            return [Phase(self._generated_learner(optimiser))]
        return [Phase(self._network_learner(make_params(self.network), optimiser))]

    def restored(self, name: str, weights: PyTree) -> Policy:
        assert self.network is not None
        stride = choose_stride(make_params(self.network))
        of_one_network = functools.partial(static_features, stride=stride)

        def prepare(weights: PyTree, params: Params) -> StaticFeatures:
            is_batch = params.discount.ndim > 0
            return jax.vmap(of_one_network)(params) if is_batch else of_one_network(params)

        actor = planner_actor(self.module, learning=False)
        return dataclasses.replace(actor, prepare=prepare).policy(name, weights)

    def _network_learner(
        self, params: Params, optimiser: optax.GradientTransformation | None
    ) -> Learner:
        stride = choose_stride(params)
        settings = self.config.learner
        stretched = dataclasses.replace(
            settings,
            window=settings.window * min(stride, _MOST_WINDOW_STRETCH),
            discount=settings.discount ** (1 / stride),
            trace=settings.trace ** (1 / stride),
        )
        task = network_task(self.module, self.env, self.config.horizon * stride, params, stride)
        return actor_critic(task, stretched, optimiser=optimiser)

    def _imitation_learner(self, optimiser: optax.GradientTransformation | None) -> Learner:
        if self.network is not None or self.env is not None:
            raise InputError(
                "imitation.solved: imitation is for `generated` networks in the stock environment"
            )
        return imitation(self.module, self.first_weights, self.config, optimiser)

    def _generated_learner(self, optimiser: optax.GradientTransformation | None) -> Learner:
        config = self.config
        learners = []
        for assets, engineers, batch in config.generated:
            task = generated_task(
                self.module, self.env, config.horizon, config.networks, assets, engineers
            )
            settings = dataclasses.replace(config.learner, batch=batch)
            learners.append(actor_critic(task, settings, optimiser=optimiser))
        return interleave(learners)
