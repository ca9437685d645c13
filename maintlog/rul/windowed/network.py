"""The networks of thesis sections 3.3 and 4.3.6. Windows are time-major, `[T, B, q]`."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.layers import Dense, Recurrent
from maintlog.core.keys import fold_each
from maintlog.core.xla.matmul import dense_product
from maintlog.rul.windowed.config import Extractor, Head

_XAVIER = nn.initializers.xavier_uniform()
_dense = functools.partial(Dense, kernel_init=_XAVIER)


def _dropout(values: Array, rate: float, keys: Array | None, layer: int) -> Array:
    """Of `[..., B, d]` values, by each row's own key. Without keys nothing is dropped."""
    if keys is None or not rate:
        return values
    shape = (*values.shape[:-2], values.shape[-1])
    noise = jax.vmap(lambda key: jax.random.uniform(key, shape), 0, -2)(fold_each(keys, layer))
    return values * jax.lax.optimization_barrier(noise >= rate) / (1 - rate)


class Features(nn.Module):
    """`[B, d]` features of windows. Attention weights are sown as `attention`, `[B, T]`."""

    config: Extractor

    @nn.compact
    def __call__(self, windows: Array, keys: Array | None) -> Array:
        config = self.config
        if config.kind == "flat":
            found = windows.swapaxes(0, 1).reshape(windows.shape[1], -1)
        elif config.kind == "cnn":
            found = _dropout(self._convolve(windows), config.dropout, keys, 0)
        else:
            found = self._recur(windows, keys)
        return nn.relu(_dense(config.features)(found)) if config.features else found

    def _convolve(self, windows: Array) -> Array:
        """Each convolution runs along time alone, so it is one banded matrix for all sensors."""
        steps, batch, _ = windows.shape
        maps = windows.reshape(steps, -1).T
        for layer, (length, filters) in enumerate([(10, 10)] * 4 + [(3, 1)]):
            shape = (length, maps.shape[1] // steps, filters)
            taps = jnp.stack([jnp.eye(steps, k=(length - 1) // 2 - tap) for tap in range(length)])
            band = jnp.einsum("kst,kio->sito", taps, self.param(f"filter_{layer}", _XAVIER, shape))
            bias = self.param(f"bias_{layer}", nn.initializers.zeros, (filters,))
            maps = jnp.tanh(
                dense_product(maps, band.reshape(maps.shape[1], -1)) + jnp.tile(bias, steps)
            )
        return maps.reshape(batch, -1)

    def _recur(self, states: Array, keys: Array | None) -> Array:
        config = self.config
        for layer, width in enumerate(config.widths):
            inputs = _dropout(states, config.dropout, keys, layer) if layer else states
            states = Recurrent(width, config.kind != "rnn")(inputs)
            final = states[-1]
            if config.kind == "blstm":
                backward = Recurrent(width)(inputs[::-1])
                states = jnp.concatenate([states, backward[::-1]], -1)
                final = jnp.concatenate([final, backward[-1]], -1)
        if not config.attention:
            return _dropout(final, config.dropout, keys, 0)
        states = _dropout(states, config.dropout, keys, 0)
        query = _dense(states.shape[-1], use_bias=False)(states[-1])
        weights = jax.nn.softmax(jnp.sum(states * query, -1), axis=0)  # Equations 3.9 and 3.10.
        self.sow("intermediates", "attention", weights.T)
        context = jnp.sum(weights[..., None] * states, 0)
        joined = jnp.concatenate([context, states[-1]], -1)
        return jnp.tanh(_dense(config.attention, use_bias=False)(joined))


class Output(nn.Module):
    """One number for each row of features."""

    config: Head

    @nn.compact
    def __call__(self, features: Array, keys: Array | None) -> Array:
        for layer, width in enumerate(self.config.widths):
            rate = self.config.dropout[min(layer, len(self.config.dropout) - 1)]
            features = _dropout(nn.relu(_dense(width)(features)), rate, keys, layer)
        return _dense(1)(features)[:, 0]
