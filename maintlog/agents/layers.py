"""Layers for any domain's networks, with gradients that are fast on a CPU."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.lstm import lstm_layer
from maintlog.core.xla.matmul import dense_product

Dense = functools.partial(nn.Dense, dot_general=dense_product)


class Recurrent(nn.Module):
    """An LSTM (thesis equations 3.1 to 3.6), or a plain RNN, over `[T, B, q]` sequences."""

    width: int
    gated: bool = True

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        d, gates = self.width, 4 if self.gated else 1
        kernel = jnp.concatenate(
            [
                self.param(
                    "input", nn.initializers.xavier_uniform(), (inputs.shape[-1], gates * d)
                ),
                self.param("recurrent", nn.initializers.orthogonal(), (d, gates * d)),
            ]
        )
        bias = self.param("bias", nn.initializers.zeros, (gates * d,))
        if self.gated:
            remembering = jnp.arange(4 * d) // d == 1  # The forget gate starts open.
            return lstm_layer(kernel, bias + remembering, inputs)

        def step(hidden: Array, given: Array) -> tuple[Array, Array]:
            hidden = jnp.tanh(dense_product(jnp.concatenate([given, hidden], -1), kernel) + bias)
            return hidden, hidden

        return jax.lax.scan(step, jnp.zeros((inputs.shape[1], d)), inputs)[1]
