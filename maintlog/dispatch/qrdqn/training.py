"""nQR-DDQN on one network: its config, its learner and its policy."""

import dataclasses
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.agents.qrdqn import QRDQN, Quantiles, q_policy, qrdqn
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.learner import Phase
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, NonNegative, Settings, Size
from maintlog.dispatch.problem.environment import Maintenance, Observation, make_params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.qrdqn.network import QuantileNetwork

_MOST_REPLAY_BYTES = 4 * 10**9


@dataclasses.dataclass(frozen=True)
class QModel(Settings):
    """The fields of `QuantileNetwork`. `paper` chooses the thesis's inputs and layers."""

    widths: tuple[Size, ...] = (64, 64, 64)
    quantiles: Size = 51
    paper: bool = True


@dataclasses.dataclass(frozen=True)
class QLearning(Settings):
    """The config of `method = "qrdqn"`. The defaults are the thesis's.

    Attributes:
        samples: The budget where none is given. A sample is one period of one episode.
        horizon: Periods in a training episode.
        failure_reward: Rewards are scaled so that a typical corrective repair costs this much,
            which makes learning the same in any currency. 0 leaves them as they are.
    """

    method: Literal["qrdqn"] = "qrdqn"
    samples: Count = 1_000_000
    horizon: Count = 500
    failure_reward: NonNegative = 0.0
    model: QModel = QModel()
    learner: QRDQN = QRDQN()

    def module(self) -> nn.Module:
        return QuantileNetwork(
            self.model.widths, self.model.quantiles, self.horizon * self.model.paper
        )

    def initial_weights(self, network: Network | None, module: nn.Module, key: Array) -> PyTree:
        assert network is not None  # `phases` has refused that.
        assets, crew = jnp.zeros(len(network.assets), jnp.int32), jnp.zeros(1, jnp.int32)
        return module.init(key, Observation(assets, assets, crew, crew, crew > 0))

    def policy(self, name: str, network: Network, module: nn.Module, weights: PyTree) -> Policy:
        return q_policy(name, Maintenance(), _quantiles(module), weights)

    def phases(self, network: Network | None, module: nn.Module) -> list[Phase]:
        if network is None:
            raise InputError("qrdqn learns one network, not generated ones")
        if network.engineers > 1:
            raise InputError(
                f"qrdqn learns for one engineer, not {network.engineers}; use --config planner"
            )
        if 16 * len(network.assets) * self.learner.memory > _MOST_REPLAY_BYTES:
            raise InputError("learner.memory: the replay would pass the limit of 4 GB")
        params = make_params(network)
        failure = float(np.mean(params.cm_cost + params.cm_time * params.downtime_cost))
        scale = self.failure_reward / failure if self.failure_reward and failure else 1.0
        env, quantiles = Maintenance(self.horizon), _quantiles(module)
        return [Phase(qrdqn(env, params, quantiles, self.learner, network.discount, scale))]


def _quantiles(module: nn.Module) -> Quantiles:
    def apply(weights: PyTree, seen: Observation) -> Array:
        returns, actions = module.apply(weights, seen), len(seen.status) + 1
        if not isinstance(returns, jax.Array) or returns.shape[1:] != (actions,):
            raise InputError(
                f"{type(module).__name__} must return an array of [quantiles, {actions}]"
            )
        return returns

    return apply
