"""The hand-written backward pass against autodiff of a plain LSTM."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog.core.xla.lstm import lstm_layer, permuted_lstm

STEPS, BATCH, FEATURES, WIDTH = 5, 3, 4, 2


def plain_lstm(recurrent, projected, state, reverse=False):
    def step(state, offset):
        hidden, cell = state
        gates = offset + hidden @ recurrent
        input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=1)
        cell = jax.nn.sigmoid(forget_gate) * cell + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(output_gate) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return jax.lax.scan(step, state, projected, reverse=reverse)[1]


def assert_same_values_and_gradients(fast, plain, shapes):
    random = np.random.default_rng(0)
    arguments = [random.normal(size=shape).astype("f") for shape in shapes]
    cotangent = random.normal(size=(STEPS, BATCH, WIDTH)).astype("f")

    def outputs_and_gradients(function):
        outputs, pull_back = jax.vjp(function, *arguments)
        return outputs, pull_back(cotangent)

    with jax.default_matmul_precision("highest"):
        both = jax.jit(lambda: (outputs_and_gradients(fast), outputs_and_gradients(plain)))()
    chex.assert_trees_all_close(*both, atol=1e-4)


def test_the_layer_equals_a_plain_lstm():
    def plain(kernel, bias, inputs):
        zeros = jnp.zeros((BATCH, WIDTH))
        return plain_lstm(kernel[FEATURES:], inputs @ kernel[:FEATURES] + bias, (zeros, zeros))

    shapes = [(FEATURES + WIDTH, 4 * WIDTH), (4 * WIDTH,), (STEPS, BATCH, FEATURES)]
    assert_same_values_and_gradients(lstm_layer, plain, shapes)


@pytest.mark.parametrize("reverse", [False, True])
def test_the_permuted_layer_equals_a_plain_lstm_on_permuted_inputs(reverse):
    order = np.random.default_rng(1).random((BATCH, STEPS)).argsort(axis=1)

    def fast(kernel, inputs, *state):
        return permuted_lstm(kernel, inputs, order, state, reverse)

    def plain(kernel, inputs, *state):
        return plain_lstm(kernel, inputs[np.arange(BATCH), order.T], state, reverse)

    shapes = [(WIDTH, 4 * WIDTH), (BATCH, STEPS, 4 * WIDTH), (BATCH, WIDTH), (BATCH, WIDTH)]
    assert_same_values_and_gradients(fast, plain, shapes)
