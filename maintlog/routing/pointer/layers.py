"""Layers with PyTorch's default initialisation, which the thesis uses."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.layers import Dense


def uniform_initialiser(fan_in: int) -> nn.initializers.Initializer:
    """Uniform within `1 / sqrt(fan_in)` of zero."""
    bound = fan_in**-0.5

    def initialise(
        key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None
    ) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return initialise


def linear(fan_in: int, width: int, use_bias: bool = True) -> nn.Dense:
    """A dense layer that starts as `torch.nn.Linear` does."""
    initialiser = uniform_initialiser(fan_in)
    return Dense(width, use_bias, kernel_init=initialiser, bias_init=initialiser)
