"""Trains the light policy by evolution strategies."""

from collections.abc import Collection

import jax
import jax.numpy as jnp
import optax
from jax import Array

from maintlog.agents.evolution import evolution
from maintlog.core import rollout
from maintlog.core.environment import PyTree
from maintlog.core.keys import unrolled
from maintlog.core.learner import Phase
from maintlog.core.policy import Policy
from maintlog.routing.learned_gls.config import LightConfig
from maintlog.routing.learned_gls.policy import initial_weights, light_policy
from maintlog.routing.two_opt.trainable import TwoOptTrainable
from maintlog.routing.two_opt.variants import Scored

# No tour in the unit square is this short, but a variant's bonuses can bring a cost below it.
_LINEAR_BELOW = 0.01


class LightTrainable(TwoOptTrainable[LightConfig]):
    """Evolution strategies over whole episodes, as a penalty pays off hundreds of moves later."""

    def initial_weights(self, key: Array) -> PyTree:
        return initial_weights(self.network, key, has_segments=self.config.segment is not None)

    def optional_weights(self) -> Collection[str]:
        return ("prices", "slopes")

    def phases(self, optimiser: optax.GradientTransformation | None) -> list[Phase]:
        config = self.config
        return [Phase(evolution(self.episode_loss, config.horizon, config.evolution, optimiser))]

    def restored(self, name: str, weights: PyTree) -> Policy:
        return light_policy(name, self.network, weights, self.env, self.config.segment)

    def episode_loss(self, weights: PyTree, key: Array) -> Array:
        """The mean log cost over an episode's last two thirds, times 100 to read as a percentage.

        The cost at a step is the initial tour's length minus the rewards so far. In the stock
        environment that is the best tour's length.
        """

        def cost_so_far(transition: rollout.Transition) -> Array:
            state = transition.step.state
            return state.best_length + state.extra_cost

        horizon = self.config.horizon
        instance_key, play_key = jax.random.split(unrolled(key))
        instance = self.config.generate(instance_key)
        policy = self.restored("training", weights)
        costs = rollout.from_start(
            Scored(self.env), policy, instance, play_key[None], horizon, cost_so_far
        )
        return 100 * _extended_log(costs[horizon // 3 :]).mean()


def _extended_log(costs: Array) -> Array:
    """The log, continued along its tangent, so that it rises and is finite for all costs."""
    above = jnp.maximum(costs, _LINEAR_BELOW)
    return jnp.log(above) + (costs - above) / _LINEAR_BELOW
