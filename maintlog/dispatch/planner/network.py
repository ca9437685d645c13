"""The planner's network: the same small layers for every asset, joined by pooling."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from maintlog.agents.layers import Dense
from maintlog.dispatch.planner.inputs import Inputs


class _Tower(nn.Module):
    """`[B, M, 2]` outputs, from each asset's row and from a summary of all rows."""

    width: int

    @nn.compact
    def __call__(self, inputs: Inputs) -> Array:
        hidden = nn.relu(Dense(self.width)(inputs.rows))
        peak = jnp.max(hidden * inputs.present[..., None], axis=1)
        here = jnp.sum(hidden * inputs.here[..., None], axis=1)
        summary = nn.relu(Dense(self.width)(jnp.concatenate([peak, here, inputs.crew], -1)))
        hidden = nn.relu(
            Dense(self.width, use_bias=False)(hidden) + Dense(self.width)(summary)[:, None]
        )
        return Dense(2, kernel_init=nn.initializers.normal(0.01))(hidden)


class PlannerNetwork(nn.Module):
    """Scores one engineer's picks, and values the state, for a batch of `Inputs`."""

    width: int = 48

    @nn.compact
    def __call__(self, inputs: Inputs) -> tuple[Array, Array]:
        """`[B, M + 1]` logits, and `[B]` values, which weigh each asset by its stakes."""
        go, repair = 4 * jnp.moveaxis(_Tower(self.width)(inputs), -1, 0)
        value = -jnp.sum(inputs.sizes * (0.5 + _Tower(self.width * 2 // 3)(inputs)), axis=(1, 2))
        return jnp.concatenate(
            [go, jnp.sum(repair * inputs.here, axis=1, keepdims=True)], axis=1
        ), value
