"""The learners' built-in networks. Each states the contract of a module that replaces it."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from maintlog.agents.layers import Dense, Recurrent
from maintlog.core.environment import PyTree
from maintlog.core.xla.lstm import cell_step


class Memory(nn.Module):
    """The network of the `recurrent` learner: a dense layer, an LSTM cell and a dense head.

    Your own module, Linen or NNX, can replace it if it is called as this one is:
    `module(inputs, state) -> (logits, value, state)`.

    For `A` actions, an input has `F = 5 + A + E` features. They are the measurement, the one before
    and their difference, each scaled and squashed by `asinh`; the share of the horizon that is
    left; a signal that rises to 1 over the last periods; the last action, one-hot; and the `E`
    numbers that a variant adds to the observation.

    Attributes:
        width: Of each layer.
        actions: How many actions there are.
    """

    width: int
    actions: int

    @nn.compact
    def __call__(self, inputs: Array, state: PyTree) -> tuple[Array, Array, PyTree]:
        """One period of a batch of sections.

        Args:
            inputs: `[B, F]`.
            state: What the last call returned, and zeros of that form at an episode's start. It is
                None in the calls that initialise the weights and find that form.

        Returns:
            `[B, A]` logits of the actions, the `[B]` value, and the next state: any tree of
            arrays that lead with `B`, or `()` for a module without memory.
        """
        if state is None:
            zeros = jnp.zeros((len(inputs), self.width))
            state = (zeros, zeros)
        hidden, cell = state
        embedded = nn.relu(Dense(self.width)(inputs))
        gates = Dense(4 * self.width)(jnp.concatenate([embedded, hidden], axis=-1))
        hidden, cell = cell_step(gates, cell)
        features = nn.relu(Dense(self.width)(jnp.concatenate([embedded, hidden], axis=-1)))
        # Zeros make the first policy uniform.
        outputs = Dense(1 + self.actions, kernel_init=nn.initializers.zeros)(features)
        logits = outputs[:, 1:]
        value = outputs[:, 0]
        return logits, value, (hidden, cell)


class Stack(nn.Module):
    """The network of Arcieri et al.'s SAC: LSTM layers with ReLU, and a dense head.

    Your own module, Linen or NNX, can replace it if it is called as this one is:
    `module(windows) -> outputs`. The actor and the two critics are three copies of it. An NNX
    module brings its own first weights, whose rows are shuffled for the second critic.

    For `A` actions and `S` states, an input's `F` features are the measurement, scaled and squashed
    by `asinh`; the share of the horizon that is left; the last action, one-hot, if
    `SacConfig.actions`; the `S` beliefs, if `SacConfig.beliefs`; and the numbers that a variant
    adds to the observation. With `SacConfig.unscaled`, the first two are the measurement itself
    and the period's number.

    Attributes:
        widths: Of the LSTM layers.
        actions: How many actions there are.
    """

    widths: tuple[int, ...]
    actions: int

    @nn.compact
    def __call__(self, windows: Array) -> Array:
        """Scores the actions after each of a batch of windows.

        Args:
            windows: `[window, B, F]`, oldest first, with zeros before an episode's start.

        Returns:
            `[B, A]`: the actor's logits, or a critic's action values.
        """
        features = windows
        for width in self.widths:
            features = nn.relu(Recurrent(width)(features))
        return nn.Dense(self.actions)(features[-1])
