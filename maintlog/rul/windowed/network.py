"""The networks of thesis sections 3.3 and 4.3.6.

Windows are time-major, `[T, B, q]`. `keys` has one for each window in training, and is else None.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.layers import Dense, Recurrent
from maintlog.core.keys import fold_each
from maintlog.core.xla.backend import materialise_on_cpu
from maintlog.core.xla.matmul import dense_product
from maintlog.rul.windowed.config import Extractor, Head

_CONVOLUTIONS = (
    (10, 10),
    (10, 10),
    (10, 10),
    (10, 10),
    (3, 1),
)  # Length and filters; section 4.6.2.
_XAVIER = nn.initializers.xavier_uniform()
_dense = functools.partial(Dense, kernel_init=_XAVIER)


class Features(nn.Module):
    """`[B, d]` features of windows. Attention weights are sown as `attention`, `[B, T]`."""

    config: Extractor

    @nn.compact
    def __call__(self, windows: Array, keys: Array | None) -> Array:
        config = self.config
        if config.kind == "flat":
            features = windows.swapaxes(0, 1).reshape(windows.shape[1], -1)
        elif config.kind == "cnn":
            features = _dropout(self._convolve(windows), config.dropout, keys, 0)
        else:
            states, final_state = self._recur(windows, keys)
            if config.attention:
                features = self._attend(_dropout(states, config.dropout, keys, 0))
            else:
                features = _dropout(final_state, config.dropout, keys, 0)
        if config.features:
            features = nn.relu(_dense(config.features)(features))
        return features

    def _convolve(self, windows: Array) -> Array:
        """Each convolution runs along time alone, so it is one banded matrix for all sensors."""
        steps, batch, _ = windows.shape
        maps = windows.reshape(steps, -1).T
        for layer, (length, filters) in enumerate(_CONVOLUTIONS):
            channels = maps.shape[1] // steps
            centre = (length - 1) // 2
            shifts = jnp.stack([jnp.eye(steps, k=centre - tap) for tap in range(length)])
            kernel = self.param(f"filter_{layer}", _XAVIER, (length, channels, filters))
            banded = jnp.einsum("kst,kio->sito", shifts, kernel)
            bias = self.param(f"bias_{layer}", nn.initializers.zeros, (filters,))
            convolved = dense_product(maps, banded.reshape(maps.shape[1], -1))
            maps = jnp.tanh(convolved + jnp.tile(bias, steps))
        return maps.reshape(batch, -1)

    def _recur(self, windows: Array, keys: Array | None) -> tuple[Array, Array]:
        """The last layer's `[T, B, d]` hidden states, and `[B, d]` those after the whole window."""
        config = self.config
        states = windows
        for layer, width in enumerate(config.widths):
            inputs = _dropout(states, config.dropout, keys, layer) if layer else states
            states = Recurrent(width, config.kind != "rnn")(inputs)
            final_state = states[-1]
            if config.kind == "blstm":
                backward = Recurrent(width)(inputs[::-1])
                states = jnp.concatenate([states, backward[::-1]], -1)
                final_state = jnp.concatenate([final_state, backward[-1]], -1)
        return states, final_state

    def _attend(self, states: Array) -> Array:
        """Multiplicative attention from the last state to all (equations 3.7 to 3.10)."""
        query = _dense(states.shape[-1], use_bias=False)(states[-1])
        attention = jax.nn.softmax(jnp.sum(states * query, -1), axis=0)
        self.sow("intermediates", "attention", attention.T)
        context = jnp.sum(attention[..., None] * states, 0)
        joined = jnp.concatenate([context, states[-1]], -1)
        return jnp.tanh(_dense(self.config.attention, use_bias=False)(joined))


class Output(nn.Module):
    """One number for each row of `[B, d]` features: a remaining life, or a domain's logit."""

    config: Head

    @nn.compact
    def __call__(self, features: Array, keys: Array | None) -> Array:
        rates = self.config.dropout
        for layer, width in enumerate(self.config.widths):
            features = nn.relu(_dense(width)(features))
            features = _dropout(features, rates[min(layer, len(rates) - 1)], keys, layer)
        return _dense(1)(features)[:, 0]


def _dropout(values: Array, rate: float, keys: Array | None, layer: int) -> Array:
    """Of `[..., B, d]` values, by each row's own key. Without keys nothing is dropped."""
    if keys is None or not rate:
        return values
    row_shape = (*values.shape[:-2], values.shape[-1])
    draw = jax.vmap(lambda key: jax.random.uniform(key, row_shape), out_axes=-2)
    # Without the barrier, XLA would draw the mask again for the gradient.
    kept = materialise_on_cpu(draw(fold_each(keys, layer)) >= rate)
    return values * kept / (1 - rate)
