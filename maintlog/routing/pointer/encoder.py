"""The thesis's tour encoder (section 5.5.1): graph convolutions, then a bidirectional LSTM.

Shapes are `B` instances, `n` nodes and `d` features. Sequences are time-major, `[n, B, d]`.
"""

from typing import Literal, NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.lstm import first_state, permuted_lstms
from maintlog.routing.pointer.layers import linear, uniform_initialiser
from maintlog.routing.two_opt.instance import Instance

Directions: TypeAlias = Literal["both", "forward", "none"]
"""The directions in which LSTMs read a tour."""

_LSTMS = {"none": 0, "forward": 1, "both": 2}
_LAST_READ = (-1, 0)  # The positions at which the forward and the backward LSTM end.


class NodeFeatures(NamedTuple):
    """The network's inputs.

    Attributes:
        coords: `[..., n, 2]`.
        in_graph: `[..., n, 1]`: 0 for the copies of a depot (equation 5.27), and 1 for the rest.
        demand: `[..., n, 1]` fractions of the capacity, for the CVRP.
    """

    coords: Array
    in_graph: Array
    demand: Array | None

    @staticmethod
    def of(instance: Instance) -> "NodeFeatures":
        """The features of an instance, or of a batch of them."""
        in_graph = jnp.ones(instance.coords.shape[:-1])
        if instance.depot is not None:
            in_graph = (in_graph - instance.depot).at[..., 0].set(1)
        demand = None
        if instance.demand is not None:
            demand = (instance.demand / jnp.expand_dims(instance.capacity, -1))[..., None]
        return NodeFeatures(instance.coords, in_graph[..., None], demand)

    def identity_tours(self) -> Array:
        """`[B, n]` tours that visit a batch's nodes in the order given."""
        batch, nodes, _ = self.coords.shape
        return jnp.broadcast_to(jnp.arange(nodes), (batch, nodes))


class GraphEmbedding(NamedTuple):
    """What does not depend on the order of the tour.

    Attributes:
        nodes: `[..., n, d]` node embeddings.
        lstm_inputs: Their `[..., n, 4d]` projections into the forward and the backward LSTM.
        max_pooled: `[..., d]`, their maximum.
        mean_pooled: `[..., d]`, their mean.
    """

    nodes: Array
    lstm_inputs: tuple[Array, ...]
    max_pooled: Array
    mean_pooled: Array


class Encoder(nn.Module):
    """The encoder in two parts: `graph` once per instance, and `read` once per tour.

    Its fields are those of `PointerNetwork`.
    """

    width: int
    layers: int
    lstm: Directions
    demand: bool

    def setup(self) -> None:
        # These names are keys in checkpoints.
        d = self.width
        initialiser = uniform_initialiser(d)
        directions = range(_LSTMS[self.lstm])
        self.embed = linear(2, d)
        if self.demand:
            self.embed_demand = self.param("embed_demand", uniform_initialiser(3), (d,))
        # Each graph convolution's kernel, with its bias as the last row.
        self.convolve = [
            self.param(f"convolve_{layer}", initialiser, (d + 1, d)) for layer in range(self.layers)
        ]
        # Each LSTM's input weights and recurrent weights.
        self.project = [linear(d, 4 * d) for _ in directions]
        self.recur = [self.param(f"recur_{index}", initialiser, (d, 4 * d)) for index in directions]
        # An LSTM of its own reads the tour's far end, to give each of those its initial state.
        # It takes one step from zeros, so it needs no forget gate and no recurrent weights.
        self.wrap = [linear(d, 3 * d) for _ in directions]

    def graph(self, features: NodeFeatures) -> GraphEmbedding:
        """Embeds the nodes (equations 5.5 to 5.7, and 5.32)."""
        left, right = _edge_weight_factors(features.coords, features.in_graph)
        nodes = self.embed(features.coords)
        if self.demand and features.demand is not None:
            nodes += features.demand * self.embed_demand
        for layer in self.convolve:
            kernel, bias = layer[:-1], layer[-1]
            messages = right.mT @ nodes @ kernel + right.sum(axis=-2)[..., None] * bias
            nodes += nn.relu(left @ messages)
        return GraphEmbedding(
            nodes=nodes,
            lstm_inputs=tuple(project(nodes) for project in self.project),
            max_pooled=nodes.max(axis=-2),
            mean_pooled=_graph_mean(nodes, features.in_graph)[..., 0, :],
        )

    def read(self, graph: GraphEmbedding, tour: Array) -> tuple[list[Array], Array]:
        """Each direction's hidden states, and the `[B, d]` tour vector (equations 5.8 to 5.11)."""
        rows = jnp.arange(len(tour))
        if self.lstm == "none":
            return [graph.nodes[rows, tour.T]], graph.mean_pooled
        last_read = _LAST_READ[: _LSTMS[self.lstm]]
        initial_states = [
            first_state(wrap(graph.nodes[rows, tour[:, position]]))
            for wrap, position in zip(self.wrap, last_read, strict=True)
        ]
        states = permuted_lstms(self.recur, graph.lstm_inputs, tour, initial_states)
        final_states = [
            hidden[position] for hidden, position in zip(states, last_read, strict=True)
        ]
        return states, jnp.asarray(sum(final_states))

    def __call__(self, stops: NodeFeatures) -> Array:
        """The tour vector alone, from nodes in tour order."""
        _, tour_vector = self.read(self.graph(stops), stops.identity_tours())
        return tour_vector


def _graph_mean(values: Array, in_graph: Array) -> Array:
    """The `[..., 1, d]` mean over the nodes that are in the graph."""
    total = jnp.sum(values * in_graph, axis=-2, keepdims=True)
    return total / in_graph.sum(axis=-2, keepdims=True)


def _edge_weight_factors(coords: Array, in_graph: Array) -> tuple[Array, Array]:
    """Two `[..., n, 4]` factors of the normalised edge weights (equation 5.6).

    Weights are squared distances, and `|a - b|² = |a|² + |b|² - 2 a·b` has rank four. So a
    graph layer takes time in proportion to `n`, not `n²`.
    """
    centred = coords - _graph_mean(coords, in_graph)
    square = jnp.sum(centred**2, axis=-1, keepdims=True)
    degree = in_graph.sum(axis=-2, keepdims=True) * (square + _graph_mean(square, in_graph))
    scale = jax.lax.rsqrt(degree + 1e-12)
    ones = jnp.ones_like(square)
    left = scale * jnp.concatenate([square, ones, -2 * centred], -1)
    right = scale * in_graph * jnp.concatenate([ones, square, centred], -1)
    return left, right
