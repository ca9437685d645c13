"""The LSTM's cell, and a layer whose gradient is written out for speed on a CPU."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.matmul import sum_outer

State: TypeAlias = tuple[Array, Array]
"""`(hidden, cell)`, each `[B, d]`."""


def cell_step(gates: Array, cell: Array) -> State:
    """The next state, given `[B, 4d]` input, forget, cell and output gates."""
    write, keep, candidate, show = jnp.split(gates, 4, axis=-1)
    cell = _sigmoid(keep) * cell + _sigmoid(write) * jnp.tanh(candidate)
    return _sigmoid(show) * jnp.tanh(cell), cell


def first_state(gates: Array) -> State:
    """The state after one step from zeros, given `[B, 3d]` input, cell and output gates."""
    write, candidate, show = jnp.split(gates, 3, axis=-1)
    cell = _sigmoid(write) * jnp.tanh(candidate)
    return _sigmoid(show) * jnp.tanh(cell), cell


def lstm_layer(kernel: Array, bias: Array, inputs: Array) -> Array:
    """The `[T, B, d]` hidden states for `[T, B, q]` inputs, from a state of zeros.

    `kernel` is `[q + d, 4d]` and `bias` `[4d]`, for the input, forget, cell and output gates.
    """
    ones = jnp.ones((*inputs.shape[:2], 1), inputs.dtype)
    return _layer(jnp.concatenate([bias[None], kernel]), jnp.concatenate([ones, inputs], -1))


def _sigmoid(x: Array) -> Array:
    # One tanh is cheaper than the exponential and division of `jax.nn.sigmoid`.
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


@jax.custom_vjp
def _layer(kernel: Array, inputs: Array) -> Array:
    return _forward(kernel, inputs)[0]


def _forward(kernel: Array, inputs: Array) -> tuple[Array, tuple]:
    def body(old: State, given: Array) -> tuple[State, tuple[Array, tuple]]:
        joined = jnp.concatenate([given, old[0]], -1)
        gates = joined @ kernel
        new = cell_step(gates, old[1])
        return new, (new[0], (joined, gates, old[1]))

    zeros = jnp.zeros((inputs.shape[1], kernel.shape[1] // 4), inputs.dtype)
    hidden, steps = jax.lax.scan(body, (zeros, zeros), inputs)[1]
    return hidden, (kernel, steps)


def _backward(saved: tuple, hidden_grads: Array) -> tuple[Array, Array]:
    kernel, steps = saved
    width = hidden_grads.shape[-1]
    transposed = kernel.T

    def body(carry: tuple, step: tuple) -> tuple[tuple, Array]:
        hidden_grad, cell_grad, kernel_grad = carry
        (joined, gates, cell), output_grad = step
        gates_grad, cell_grad = jax.vjp(cell_step, gates, cell)[1](
            (hidden_grad + output_grad, cell_grad)
        )
        joined_grad = gates_grad @ transposed
        kernel_grad += sum_outer(joined, gates_grad)
        return (joined_grad[:, -width:], cell_grad, kernel_grad), joined_grad[:, :-width]

    zeros = jnp.zeros_like(hidden_grads[0])
    first = (zeros, zeros, jnp.zeros_like(kernel))
    last, input_grads = jax.lax.scan(body, first, (steps, hidden_grads), reverse=True)
    return last[2], input_grads


_layer.defvjp(_forward, _backward)
