"""The thesis's network (section 5.5): graph layers, a bi-LSTM, a pointer and a value head.

Shapes are `B` instances, `n` nodes and `d` features. Sequences are time-major, `[n, B, d]`.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.lstm import first_state, lstm
from maintlog.core.matmul import dense_product


class Graph(NamedTuple):
    """What does not depend on the order of the tour.

    Attributes:
        nodes: `[..., n, d]` node embeddings.
        inputs: Their `[..., n, 4d]` projections into the forward and the backward LSTM.
        peak: `[..., d]`, their maximum.
        mean: `[..., d]`, their mean.
    """

    nodes: Array
    inputs: tuple[Array, Array]
    peak: Array
    mean: Array


def _uniform(fan_in: int) -> nn.initializers.Initializer:
    """PyTorch's default, which the thesis uses."""
    bound = fan_in**-0.5
    return lambda key, shape, dtype=jnp.float32, out_sharding=None: jax.random.uniform(
        key, shape, dtype, -bound, bound
    )


def _dense(fan_in: int, width: int, use_bias: bool = True) -> nn.Dense:
    start = _uniform(fan_in)
    return nn.Dense(width, use_bias, kernel_init=start, bias_init=start, dot_general=dense_product)


def _edge_factors(coords: Array) -> tuple[Array, Array]:
    """Two `[..., n, 4]` factors of the normalised edge weights (equation 5.6).

    Weights are squared distances, and `|a - b|² = |a|² + |b|² - 2 a·b` has rank four. So a
    graph layer takes time in proportion to `n`, not `n²`.
    """
    centred = coords - coords.mean(axis=-2, keepdims=True)
    square = jnp.sum(centred**2, axis=-1, keepdims=True)
    degree = coords.shape[-2] * square + square.sum(axis=-2, keepdims=True)
    scale, one = jax.lax.rsqrt(degree + 1e-12), jnp.ones_like(square)
    return scale * jnp.concatenate([square, one, -2 * centred], -1), scale * jnp.concatenate(
        [one, square, centred], -1
    )


class Encoder(nn.Module):
    """Section 5.5.1, in two parts: `graph` once per instance, `read` once per tour."""

    width: int
    layers: int

    def setup(self) -> None:
        d = self.width
        self.embed = _dense(2, d)
        self.convolve = [
            self.param(f"convolve_{layer}", _uniform(d), (d + 1, d)) for layer in range(self.layers)
        ]
        self.project = [_dense(d, 4 * d) for _ in range(2)]
        self.recur = [
            self.param(f"recur_{direction}", _uniform(d), (d, 4 * d)) for direction in range(2)
        ]
        # An LSTM that takes one step from zeros needs no forget gate and no recurrent weights.
        self.wrap = [_dense(d, 3 * d) for _ in range(2)]

    def graph(self, coords: Array) -> Graph:
        """Equations 5.5 to 5.7. The last row of a layer's matrix is its bias."""
        left, right = _edge_factors(coords)
        nodes = self.embed(coords)
        for layer in self.convolve:
            pooled = right.mT @ nodes @ layer[:-1] + right.sum(axis=-2)[..., None] * layer[-1]
            nodes += nn.relu(left @ pooled)
        return Graph(
            nodes,
            (self.project[0](nodes), self.project[1](nodes)),
            nodes.max(axis=-2),
            nodes.mean(axis=-2),
        )

    def read(self, graph: Graph, tour: Array) -> tuple[Array, Array, Array]:
        """Equations 5.8 to 5.11: forward states, backward states, and the `[B, d]` tour vector."""
        states = []
        for direction, previous in enumerate((tour[:, -1], tour[:, 0])):
            state = first_state(self.wrap[direction](graph.nodes[jnp.arange(len(tour)), previous]))
            states.append(
                lstm(self.recur[direction], graph.inputs[direction], tour, state, direction == 1)
            )
        forward, backward = states
        return forward, backward, forward[-1] + backward[0]

    def __call__(self, stops: Array) -> Array:
        """The tour vector alone, from `[B, n, 2]` coordinates in tour order."""
        order = jnp.broadcast_to(jnp.arange(stops.shape[1]), stops.shape[:2])
        return self.read(self.graph(stops), order)[2]


class Reading(NamedTuple):
    """An encoded state: `stops` and `keys` are `[n, B, d]`, `query` is `[B, d]`, `value` `[B]`."""

    stops: Array
    keys: Array
    query: Array
    value: Array


class PointerNetwork(nn.Module):
    """The policy and value network.

    Attributes:
        width: `d`.
        layers: Graph layers.
        dual: Whether a second encoder reads the best tour (chapter 5) or not (chapter 6).
        clip: Logits lie within this (equation 5.18).
    """

    width: int = 128
    layers: int = 3
    dual: bool = True
    clip: float = 10.0

    def setup(self) -> None:
        d, tours = self.width, 1 + self.dual
        self.encoder = Encoder(d, self.layers)
        self.best_encoder = Encoder(d, self.layers)
        self.mix = [_dense(d, d), _dense(d, d, use_bias=False)]
        self.to_query = [_dense(d, d // tours) for _ in range(tours)]
        self.to_value = [_dense(d, d // tours) for _ in range(tours)]
        self.from_query, self.from_pick = _dense(d, d), _dense(d, d, use_bias=False)
        self.no_pick = self.param("no_pick", _uniform(d), (d,))
        self.key, self.ask = _dense(d, d, use_bias=False), _dense(d, d, use_bias=False)
        self.score = self.param("score", _uniform(d), (d,))
        self.critic = [_dense(d, d), _dense(d, 1)]

    def graph(self, coords: Array) -> Graph:
        return self.encoder.graph(coords)

    def read(self, graph: Graph, tour: Array, best: Array | None) -> Reading:
        """Equations 5.12, 5.15, 5.16, 5.19 and 5.20. `best` is the best tour's vector."""
        forward, backward, current = self.encoder.read(graph, tour)
        stops = jnp.tanh(self.mix[0](forward) + self.mix[1](backward))
        tours = [current] if best is None else [current, best]

        def join(layers: list[nn.Dense]) -> Array:
            return jnp.concatenate(
                [layer(tour) for layer, tour in zip(layers, tours, strict=True)], -1
            )

        value = self.critic[1](nn.relu(self.critic[0](graph.mean + join(self.to_value))))
        return Reading(stops, self.key(stops), graph.peak + join(self.to_query), value[:, 0])

    def point(self, reading: Reading, picks: Array, stage: int) -> Array:
        """`[B, n]` logits of the pick at `stage` (equations 5.14, 5.17 and 5.18), not masked."""
        query = jnp.tanh(self.from_query(reading.query) + self.from_pick(self.no_pick))
        for pick in picks.T[:stage]:
            stop = reading.stops[pick, jnp.arange(len(pick))]
            query = jnp.tanh(self.from_query(query) + self.from_pick(stop))
        return self.clip * jnp.tanh(jnp.tanh(reading.keys + self.ask(query)) @ self.score).T

    def __call__(self, coords: Array) -> Array:
        """Touches every weight once, for `init`. `coords` is `[B, n, 2]`."""
        tour = jnp.broadcast_to(jnp.arange(coords.shape[1]), coords.shape[:2])
        best = self.best_encoder(coords) if self.dual else None
        return self.point(self.read(self.graph(coords), tour, best), tour[:, :2], 1)
