"""nQR-DDQN on one network: its learner and its policy."""

from typing import TYPE_CHECKING

import jax
import numpy as np
import optax
from jax import Array

from maintlog.agents.qrdqn import q_policy, qrdqn
from maintlog.core.environment import Environment, PyTree
from maintlog.core.errors import InputError
from maintlog.core.learner import Phase
from maintlog.core.policy import Policy
from maintlog.dispatch.own_modules import choose_module
from maintlog.dispatch.problem.environment import Maintenance, Observation, make_params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.variants import (
    added_fields,
    blank_observation,
    with_horizon,
    without_added_fields,
)
from maintlog.dispatch.qrdqn.config import QLearning
from maintlog.dispatch.qrdqn.network import QuantileNetwork
from maintlog.io.runs.trainable import Trainable

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule

_MOST_REPLAY_BYTES = 4 * 10**9
_BYTES_PER_NUMBER = 8  # A transition holds two observations, in 32-bit words.


class QLearningMethod(Trainable[Policy]):
    """nQR-DDQN, set up for a network with one engineer.

    Args:
        config: Its settings.
        network: None, which stands for generated networks, is refused.
        module: A researcher's own network, in place of `QuantileNetwork`.
        env: A variant of the environment.
        sees_added_fields: Whether the network is shown what the variant adds to observations.
    """

    def __init__(
        self,
        config: QLearning,
        network: Network | None,
        module: "OwnModule | None",
        env: Environment | None,
        sees_added_fields: bool = True,
    ) -> None:
        if network is None:
            raise InputError("qrdqn learns one network, not generated ones")
        if network.engineers > 1:
            raise InputError(
                f"qrdqn learns for one engineer, not {network.engineers}; use --config planner"
            )
        paper_horizon = config.horizon if config.model.paper else 0
        built_in = QuantileNetwork(config.model.widths, config.model.quantiles, paper_horizon)
        self.config = config
        self.env = env
        self.module = choose_module(module, built_in)
        self.module_name = type(built_in if module is None else module).__name__
        self.params = make_params(network)
        self.discount = network.discount
        self.blank = blank_observation(env, self.params)
        self.added_numbers = sum(leaf.size for leaf in jax.tree.leaves(added_fields(self.blank)))
        self.sees_added_fields = sees_added_fields and self.added_numbers > 0

    def initial_weights(self, key: Array) -> PyTree:
        returns, weights = self.module.init_with_output(key, self._shown(self.blank))
        self._check_returns(returns)
        return weights

    def phases(self, optimiser: optax.GradientTransformation | None) -> list[Phase]:
        numbers = self.blank.status.size + self.blank.periods.size + self.added_numbers
        if _BYTES_PER_NUMBER * numbers * self.config.learner.memory > _MOST_REPLAY_BYTES:
            raise InputError("learner.memory: the replay would pass the limit of 4 GB")
        learner = qrdqn(
            with_horizon(self.env, self.config.horizon),
            self.params,
            self._quantiles,
            self.config.learner,
            self.discount,
            self._reward_scale(),
            optimiser=optimiser,
        )
        return [Phase(learner)]

    def restored(self, name: str, weights: PyTree) -> Policy:
        env = Maintenance() if self.env is None else self.env
        return q_policy(name, env, self._quantiles, weights)

    def _shown(self, observation: Observation) -> Observation:
        """A network that was made for stock observations also serves a variant that adds more."""
        return observation if self.sees_added_fields else without_added_fields(observation)

    def _quantiles(self, weights: PyTree, observation: Observation) -> Array:
        if self.sees_added_fields and not jax.tree.leaves(added_fields(observation)):
            raise InputError(
                f"this policy needs the observations of {type(self.env).__name__}; "
                "give that as env=, or with --import and --env"
            )
        returns: PyTree = self.module.apply(weights, self._shown(observation))
        return returns

    def _check_returns(self, returns: object) -> None:
        actions = len(self.blank.status) + 1
        if not isinstance(returns, jax.Array) or returns.shape[1:] != (actions,):
            raise InputError(f"{self.module_name} must return an array of [quantiles, {actions}]")

    def _reward_scale(self) -> float:
        params = self.params
        failure_cost = float(np.mean(params.cm_cost + params.cm_time * params.downtime_cost))
        if self.config.failure_reward and failure_cost:
            return self.config.failure_reward / failure_cost
        return 1.0
