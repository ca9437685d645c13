"""The thesis's network (section 5.5): graph layers, a bi-LSTM, a pointer and a value head.

Shapes are `B` instances, `n` nodes and `d` features. Sequences are time-major, `[n, B, d]`.
"""

from typing import Literal, NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.layers import Dense
from maintlog.core.xla.lstm import first_state
from maintlog.routing.pointer.tour_lstm import lstm
from maintlog.routing.two_opt.instance import Instance

Reader: TypeAlias = Literal["both", "forward", "none"]
"""The directions in which LSTMs read a tour."""


class Nodes(NamedTuple):
    """The network's inputs.

    Attributes:
        coords: `[..., n, 2]`.
        counted: `[..., n, 1]`: 0 for the copies of a depot, which are not in the graph
            (equation 5.27), and 1 for every other node.
        demand: `[..., n, 1]` fractions of the capacity, for the CVRP.
    """

    coords: Array
    counted: Array
    demand: Array | None

    @staticmethod
    def of(instance: Instance) -> "Nodes":
        counted, demand = jnp.ones(instance.coords.shape[:-1]), None
        if instance.depot is not None:
            counted = (counted - instance.depot).at[..., 0].set(1)
        if instance.demand is not None:
            demand = (instance.demand / jnp.expand_dims(instance.capacity, -1))[..., None]
        return Nodes(instance.coords, counted[..., None], demand)


class Graph(NamedTuple):
    """What does not depend on the order of the tour.

    Attributes:
        nodes: `[..., n, d]` node embeddings.
        inputs: Their `[..., n, 4d]` projections into the forward and the backward LSTM.
        peak: `[..., d]`, their maximum.
        mean: `[..., d]`, their mean.
    """

    nodes: Array
    inputs: tuple[Array, ...]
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
    return Dense(width, use_bias, kernel_init=start, bias_init=start)


def _mean(values: Array, counted: Array) -> Array:
    return jnp.sum(values * counted, axis=-2, keepdims=True) / counted.sum(axis=-2, keepdims=True)


def _edge_factors(coords: Array, counted: Array) -> tuple[Array, Array]:
    """Two `[..., n, 4]` factors of the normalised edge weights (equation 5.6).

    Weights are squared distances, and `|a - b|² = |a|² + |b|² - 2 a·b` has rank four. So a
    graph layer takes time in proportion to `n`, not `n²`.
    """
    centred = coords - _mean(coords, counted)
    square = jnp.sum(centred**2, axis=-1, keepdims=True)
    degree = counted.sum(axis=-2, keepdims=True) * (square + _mean(square, counted))
    scale, one = jax.lax.rsqrt(degree + 1e-12), jnp.ones_like(square)
    return (
        scale * jnp.concatenate([square, one, -2 * centred], -1),
        scale * counted * jnp.concatenate([one, square, centred], -1),
    )


class Encoder(nn.Module):
    """Section 5.5.1, in two parts: `graph` once per instance, `read` once per tour."""

    width: int
    layers: int
    lstm: Reader
    demand: bool

    def setup(self) -> None:
        d, directions = self.width, range(("none", "forward", "both").index(self.lstm))
        self.embed = _dense(2, d)
        if self.demand:
            self.embed_demand = self.param("embed_demand", _uniform(3), (d,))
        self.convolve = [
            self.param(f"convolve_{layer}", _uniform(d), (d + 1, d)) for layer in range(self.layers)
        ]
        self.project = [_dense(d, 4 * d) for _ in directions]
        self.recur = [self.param(f"recur_{way}", _uniform(d), (d, 4 * d)) for way in directions]
        # An LSTM that takes one step from zeros needs no forget gate and no recurrent weights.
        self.wrap = [_dense(d, 3 * d) for _ in directions]

    def graph(self, given: Nodes) -> Graph:
        """Equations 5.5 to 5.7, and 5.32. The last row of a layer's matrix is its bias."""
        left, right = _edge_factors(given.coords, given.counted)
        nodes = self.embed(given.coords)
        if self.demand and given.demand is not None:
            nodes += given.demand * self.embed_demand
        for layer in self.convolve:
            pooled = right.mT @ nodes @ layer[:-1] + right.sum(axis=-2)[..., None] * layer[-1]
            nodes += nn.relu(left @ pooled)
        return Graph(
            nodes,
            tuple(project(nodes) for project in self.project),
            nodes.max(axis=-2),
            _mean(nodes, given.counted)[..., 0, :],
        )

    def read(self, graph: Graph, tour: Array) -> tuple[list[Array], Array]:
        """Equations 5.8 to 5.11: the states of each direction, and the `[B, d]` tour vector."""
        rows = jnp.arange(len(tour))
        if self.lstm == "none":
            return [graph.nodes[rows, tour.T]], graph.mean
        states = []
        for way, inputs in enumerate(graph.inputs):
            state = first_state(self.wrap[way](graph.nodes[rows, tour[:, way - 1]]))
            states.append(lstm(self.recur[way], inputs, tour, state, way == 1))
        return states, jnp.asarray(sum(one[way - 1] for way, one in enumerate(states)))

    def __call__(self, stops: Nodes) -> Array:
        """The tour vector alone, from nodes in tour order."""
        shape = stops.coords.shape[:2]
        return self.read(self.graph(stops), jnp.broadcast_to(jnp.arange(shape[1]), shape))[1]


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
        lstm: `both`, or an ablation of Table 5.4.
        shared: Whether one encoder's weights read both tours, another ablation.
        demand: Whether demands are an input.
    """

    width: int = 128
    layers: int = 3
    dual: bool = True
    clip: float = 10.0
    lstm: Reader = "both"
    shared: bool = False
    demand: bool = False

    @nn.nowrap
    def make_encoder(self, **placing: None) -> Encoder:
        return Encoder(self.width, self.layers, self.lstm, self.demand, **placing)

    def setup(self) -> None:
        d, tours = self.width, 1 + self.dual
        self.encoder = self.make_encoder()
        self.best_encoder = self.encoder if self.shared else self.make_encoder()
        self.mix = [_dense(d, d), _dense(d, d, use_bias=False)]
        self.to_query = [_dense(d, d // tours) for _ in range(tours)]
        self.to_value = [_dense(d, d // tours) for _ in range(tours)]
        self.from_query, self.from_pick = _dense(d, d), _dense(d, d, use_bias=False)
        self.no_pick = self.param("no_pick", _uniform(d), (d,))
        self.key, self.ask = _dense(d, d, use_bias=False), _dense(d, d, use_bias=False)
        self.score = self.param("score", _uniform(d), (d,))
        self.critic = [_dense(d, d), _dense(d, 1)]

    def graph(self, nodes: Nodes) -> Graph:
        return self.encoder.graph(nodes)

    def read(self, graph: Graph, tour: Array, best: Array | None) -> Reading:
        """Equations 5.12, 5.15, 5.16, 5.19 and 5.20. `best` is the best tour's vector."""
        states, current = self.encoder.read(graph, tour)
        stops = jnp.tanh(sum(mix(one) for mix, one in zip(self.mix, states, strict=False)))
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

    def __call__(self, nodes: Nodes) -> Array:
        """Touches every weight once, for `init`."""
        shape = nodes.coords.shape[:2]
        tour = jnp.broadcast_to(jnp.arange(shape[1]), shape)
        best = self.best_encoder(nodes) if self.dual else None
        return self.point(self.read(self.graph(nodes), tour, best), tour[:, :2], 1)
