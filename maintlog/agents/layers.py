"""Layers for any domain's networks, with gradients that are fast on a CPU."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.lstm import lstm_layer
from maintlog.core.xla.matmul import dense_product

Dense = functools.partial(nn.Dense, dot_general=dense_product)

_GATES, _FORGET_GATE = 4, 1  # In order: input, forget, cell and output.


class Recurrent(nn.Module):
    """An LSTM (thesis equations 3.1 to 3.6), or a plain RNN, over `[T, B, q]` sequences."""

    width: int
    gated: bool = True

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        """The `[T, B, width]` hidden states, from a state of zeros."""
        units = (_GATES if self.gated else 1) * self.width
        xavier, orthogonal = nn.initializers.xavier_uniform(), nn.initializers.orthogonal()
        input_kernel = self.param("input", xavier, (inputs.shape[-1], units))
        recurrent_kernel = self.param("recurrent", orthogonal, (self.width, units))
        kernel = jnp.concatenate([input_kernel, recurrent_kernel])
        bias = self.param("bias", nn.initializers.zeros, (units,))
        if self.gated:
            starts_open = jnp.arange(units) // self.width == _FORGET_GATE
            return lstm_layer(kernel, bias + starts_open, inputs)

        def step(hidden: Array, given: Array) -> tuple[Array, Array]:
            joined = jnp.concatenate([given, hidden], -1)
            hidden = jnp.tanh(dense_product(joined, kernel) + bias)
            return hidden, hidden

        _, hidden = jax.lax.scan(step, jnp.zeros((inputs.shape[1], self.width)), inputs)
        return hidden
