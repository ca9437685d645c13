"""The light policy's network."""

from collections.abc import Iterable

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from maintlog.routing.learned_gls.features import FEATURES

OUTPUTS = 2

_HIDDEN_SCALE = 0.3  # About 1 / sqrt(FEATURES), which keeps the tanh out of saturation.


class EdgeNetwork(nn.Module):
    """The light policy's network: one hidden layer and a skip connection, shared by all edges.

    It steers guided local search, by saying how fast each edge's penalty rises at a local optimum
    and how much is added when the edge is removed. Untrained, it gives zeros, so all penalties rise
    alike. A module that takes its place under `LightConfig` has the same call.

    Attributes:
        width: The number of hidden units.
    """

    width: int = 4

    @nn.compact
    def __call__(self, features: Array) -> Array:
        """Scores each edge of a tour.

        Args:
            features: `[9, n]`, with a column for each edge. The rows are a constant; the logs of
                its length, alpha-nearness and penalty; its penalty per length; the log of the
                spacing of nodes around it; whether it is in the best tour; whether it touches the
                depot; and the log of its route's spare capacity.

        Returns:
            `[2, n]`: the log of the rate at which each edge's penalty rises, and the log of its
            penalty on removal, both before the policy's fixed scale and offset.
        """
        chex.assert_shape(features, (FEATURES, None))
        hidden_kernel = self.param(
            "hidden", nn.initializers.normal(_HIDDEN_SCALE), (self.width, FEATURES)
        )
        output_kernel = self.param(
            "output", nn.initializers.zeros, (OUTPUTS, FEATURES + self.width)
        )
        hidden = jnp.tanh(_small_product(hidden_kernel, features))
        return _small_product(output_kernel, [*features, *hidden])


def _small_product(kernel: Array, rows: Iterable[Array]) -> Array:
    """`kernel @ rows` as sums of products, which fuse. A matrix product this small does not pay."""
    return jnp.asarray(
        sum(column[:, None] * row for column, row in zip(kernel.T, rows, strict=True))
    )
