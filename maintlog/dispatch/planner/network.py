"""The planner's network: the same small layers for every asset, joined by pooling."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from maintlog.agents.layers import Dense
from maintlog.dispatch.planner.inputs import Inputs

_OUTPUT_STDDEV = 0.01  # Of the last layer's first weights, so that the first policy is uniform.
_LOGIT_SCALE = 4  # Lets small weights give a sharp policy.
_FIRST_COST_SHARE = 0.5  # Of the costs at stake, that an untrained critic expects to be paid.


class _Tower(nn.Module):
    """`[B, M, 2]` outputs, from each asset's row and from a summary of all rows."""

    width: int

    @nn.compact
    def __call__(self, inputs: Inputs) -> Array:
        embeddings = nn.relu(Dense(self.width)(inputs.rows))
        max_pooled = jnp.max(embeddings * inputs.present[..., None], axis=1)
        embedding_here = jnp.sum(embeddings * inputs.here[..., None], axis=1)
        pooled = jnp.concatenate([max_pooled, embedding_here, inputs.crew], -1)
        summary = nn.relu(Dense(self.width)(pooled))
        asset_term = Dense(self.width, use_bias=False)(embeddings)
        summary_term = Dense(self.width)(summary)[:, None]
        hidden = nn.relu(asset_term + summary_term)
        return Dense(2, kernel_init=nn.initializers.normal(_OUTPUT_STDDEV))(hidden)


class PlannerNetwork(nn.Module):
    """The planner's actor and critic, which serve any number of assets.

    Each is a small network that all assets share, with a max-pooled summary of them as context. A
    module of your own for `--config planner` has the same call.

    Attributes:
        width: Of the actor's layers. The critic's are two thirds as wide.
    """

    width: int = 48

    @nn.compact
    def __call__(self, inputs: Inputs) -> tuple[Array, Array]:
        """Scores one engineer's picks, and values the state.

        Args:
            inputs: A batch of `B` decisions on `M` assets.

        Returns:
            `[B, M + 1]` logits, of going to or waiting at each asset and of repairing; and `[B]`
            values, which are minus the regret to come, in the unit of the inputs' costs.
        """
        scores = _Tower(self.width)(inputs)
        travel_logits, repair_logits = _LOGIT_SCALE * jnp.moveaxis(scores, -1, 0)
        cost_shares = _FIRST_COST_SHARE + _Tower(self.width * 2 // 3)(inputs)
        value = -jnp.sum(inputs.sizes * cost_shares, axis=(1, 2))
        repair_here = jnp.sum(repair_logits * inputs.here, axis=1, keepdims=True)
        return jnp.concatenate([travel_logits, repair_here], axis=1), value
