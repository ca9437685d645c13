"""One member of the drift ensemble."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


def swish_gate(values: Array) -> Array:
    """`sigmoid(2 * values)`, by `tanh`, which is faster on a CPU. Swish multiplies by it."""
    return 0.5 + 0.5 * jnp.tanh(values)


class Member(nn.Module):
    """A multilayer perceptron, with the inputs and outputs that `HistoryModel` states."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, summaries: Array, time_features: Array) -> Array:
        flat_summaries = summaries.reshape(len(time_features), -1)
        hidden = jnp.concatenate([flat_summaries, time_features], axis=1)
        for width in self.widths:
            hidden = nn.Dense(width)(hidden)
            hidden *= swish_gate(hidden)
        return nn.Dense(2, kernel_init=nn.initializers.zeros)(hidden)
