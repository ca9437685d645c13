"""The thesis's network (section 5.5): tour encoders, a pointer and a value head.

Shapes are `B` instances, `n` nodes and `d` features. Sequences are time-major, `[n, B, d]`.
"""

from typing import NamedTuple

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from maintlog.routing.pointer.encoder import Directions, Encoder, GraphEmbedding, NodeFeatures
from maintlog.routing.pointer.layers import linear, uniform_initialiser


class EncodedState(NamedTuple):
    """What the pointer and the critic make of a state.

    Attributes:
        stops: `[n, B, d]`, the embedding of each position of the tour.
        keys: `[n, B, d]`, their attention keys.
        query: `[B, d]`, the initial query.
        value: `[B]`, the critic's estimate.
    """

    stops: Array
    keys: Array
    query: Array
    value: Array


class PointerNetwork(nn.Module):
    """The policy and value network of thesis section 5.5.

    Graph convolutions and a bidirectional LSTM encode the current tour, and a second encoder the
    best tour. A pointer then picks the two ends of a 2-opt move by attention over the positions.
    The work is split into `graph`, `read` and `point`, by how often each part must be done.

    Attributes:
        width: `d`, the number of features in every layer.
        layers: The number of graph convolutions.
        dual: Whether a second encoder reads the best tour (chapter 5) or not (chapter 6).
        clip: Logits lie within this of zero (equation 5.18).
        lstm: `both` directions, or the ablations `forward` and `none` of Table 5.4.
        shared: Whether one encoder's weights read both tours, another ablation.
        demand: Whether demands are an input, as for the CVRP.
    """

    width: int = 128
    layers: int = 3
    dual: bool = True
    clip: float = 10.0
    lstm: Directions = "both"
    shared: bool = False
    demand: bool = False

    @nn.nowrap
    def make_encoder(self, **placement: None) -> Encoder:
        """Makes an encoder with this network's settings.

        Args:
            **placement: `parent=None` for one that is applied on its own.

        Returns:
            The module, without weights.
        """
        return Encoder(self.width, self.layers, self.lstm, self.demand, **placement)

    def setup(self) -> None:
        """Declares the layers. Their names are keys in checkpoints."""
        d = self.width
        tours = 2 if self.dual else 1
        self.encoder = self.make_encoder()
        self.best_encoder = self.encoder if self.shared else self.make_encoder()
        # Equation 5.12 mixes the two directions' states.
        self.mix = [linear(d, d), linear(d, d, use_bias=False)]
        # Each tour's vector gives a share of the initial query, and of the critic's input.
        self.to_query = [linear(d, d // tours) for _ in range(tours)]
        self.to_value = [linear(d, d // tours) for _ in range(tours)]
        # Equation 5.14 updates the query with the last pick, or at first with `no_pick`.
        self.from_query = linear(d, d)
        self.from_pick = linear(d, d, use_bias=False)
        self.no_pick = self.param("no_pick", uniform_initialiser(d), (d,))
        # Equation 5.17 is additive attention, with these as K, Q and v.
        self.key = linear(d, d, use_bias=False)
        self.ask = linear(d, d, use_bias=False)
        self.score = self.param("score", uniform_initialiser(d), (d,))
        self.critic = [linear(d, d), linear(d, 1)]

    def graph(self, nodes: NodeFeatures) -> GraphEmbedding:
        """Embeds the nodes, once for each instance.

        Args:
            nodes: The features of `[B, n]` nodes.

        Returns:
            All that does not depend on the tour's order.
        """
        chex.assert_shape(nodes.coords, (..., None, 2))
        return self.encoder.graph(nodes)

    def read(self, graph: GraphEmbedding, tour: Array, best: Array | None) -> EncodedState:
        """Encodes a state, once for each move (equations 5.12, 5.15, 5.16, 5.19 and 5.20).

        Args:
            graph: The result of `graph`.
            tour: `int32[B, n]`, the current tours.
            best: `[B, d]`, the best tours' vectors, or None without a second encoder.

        Returns:
            What `point` needs, and the state's value.
        """
        chex.assert_shape(tour, graph.nodes.shape[:2])
        states, current = self.encoder.read(graph, tour)
        stops = jnp.tanh(sum(mix(hidden) for mix, hidden in zip(self.mix, states, strict=False)))
        tour_vectors = [current] if best is None else [current, best]

        def project_tours(layers: list[nn.Dense]) -> Array:
            shares = [layer(vector) for layer, vector in zip(layers, tour_vectors, strict=True)]
            return jnp.concatenate(shares, -1)

        hidden_layer, output_layer = self.critic
        hidden = nn.relu(hidden_layer(graph.mean_pooled + project_tours(self.to_value)))
        value = output_layer(hidden)[:, 0]
        query = graph.max_pooled + project_tours(self.to_query)
        return EncodedState(stops, self.key(stops), query, value)

    def point(self, reading: EncodedState, picks: Array, stage: int) -> Array:
        """Scores the positions for one pick (equations 5.14, 5.17 and 5.18).

        Args:
            reading: The result of `read`.
            picks: `int32[B, 2]`, of which those before `stage` are read.
            stage: 0 for the move's first position, and 1 for its last.

        Returns:
            `[B, n]` logits, not masked.
        """
        query = jnp.tanh(self.from_query(reading.query) + self.from_pick(self.no_pick))
        for pick in picks.T[:stage]:
            picked_stop = reading.stops[pick, jnp.arange(len(pick))]
            query = jnp.tanh(self.from_query(query) + self.from_pick(picked_stop))
        attention = jnp.tanh(reading.keys + self.ask(query)) @ self.score
        return self.clip * jnp.tanh(attention).T

    def __call__(self, nodes: NodeFeatures) -> Array:
        """Touches every weight once, for `init`."""
        tour = nodes.identity_tours()
        best = self.best_encoder(nodes) if self.dual else None
        encoded = self.read(self.graph(nodes), tour, best)
        return self.point(encoded, tour[:, :2], 1)
