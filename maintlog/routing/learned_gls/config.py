"""Trains the light policy, on generated instances of mixed shapes."""

import dataclasses
import math
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.evolution import Evolution, evolution
from maintlog.core import rollout
from maintlog.core.environment import PyTree
from maintlog.core.keys import unrolled
from maintlog.core.learner import Phase
from maintlog.core.settings import Count, Size
from maintlog.routing.learned_gls import policy as light
from maintlog.routing.pointer.config import Posed
from maintlog.routing.two_opt.environment import TwoOpt
from maintlog.routing.two_opt.instance import Instance, pose

_CLUSTERS = 8


@dataclasses.dataclass(frozen=True)
class LightConfig(Posed):
    """The light policy, trained to make the best tour short throughout the last two thirds.

    Attributes:
        samples: The budget where none is given. A sample is one move of one instance.
        horizon: Moves in an episode.
        width: The hidden units of `EdgeNetwork`.
    """

    method: Literal["light"] = "light"
    samples: Count = 40_000_000
    horizon: Count = 1000
    width: Size = 4
    evolution: Evolution = Evolution()

    def network(self) -> nn.Module:
        return light.EdgeNetwork(self.width)

    def generate(self, key: Array) -> Instance:
        """Half are uniform, a quarter clustered, and a quarter on a grid with gaps."""
        keys, count = jax.random.split(unrolled(key), 7), self.points
        uniform = jax.random.uniform(keys[0], (count, 2))
        centres = jax.random.uniform(keys[1], (_CLUSTERS, 4))
        own = centres[jax.random.randint(keys[2], (count,), 0, _CLUSTERS)]
        clustered = own[:, :2] + (0.005 + 0.08 * own[:, 2:] ** 2) * jax.random.normal(
            keys[3], (count, 2)
        )
        side = math.isqrt(2 * count)
        cells = jax.random.permutation(keys[4], side * (side + 1))[:count]
        grid = jnp.stack(jnp.divmod(cells, side), -1) / side * (0.5 + centres[0, :2] / 2)
        shape = jax.random.randint(keys[5], (), 0, 4)
        coords = jnp.select([shape < 2, shape == 2], [uniform, clustered], grid)
        return pose(self.problem, coords, self.salesmen, keys[6])


def light_phases(config: LightConfig, network: nn.Module) -> list[Phase]:
    env = TwoOpt(config.horizon)

    def cost(weights: PyTree, key: Array) -> Array:
        instance_key, play_key = jax.random.split(unrolled(key))
        best = rollout.from_start(
            env,
            light.light_policy("training", network, weights),
            config.generate(instance_key),
            play_key[None],
            config.horizon,
            lambda transition: transition.step.state.best_length,
        )
        return 100 * jnp.log(best[config.horizon // 3 :]).mean()

    return [Phase(evolution(cost, config.horizon, config.evolution))]
