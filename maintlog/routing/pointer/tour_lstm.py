"""An LSTM that reads the same inputs in ever new orders, without projecting them again."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.lstm import State, cell_step
from maintlog.core.xla.matmul import sum_outer
from maintlog.core.xla.rows import take_rows


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def lstm(kernel: Array, inputs: Array, order: Array, state: State, reverse: bool) -> Array:
    """Reads `inputs[b, order[b, 0]]`, `inputs[b, order[b, 1]]` and so on.

    Args:
        kernel: `[d, 4d]` recurrent weights, for the input, forget, cell and output gates.
        inputs: `[B, n, 4d]` inputs, already projected and with the bias added.
        order: `[B, n]`, a permutation in each row.
        state: The state before the first input.
        reverse: Whether to read from the last position to the first.

    Returns:
        `[n, B, d]` hidden states, by position.
    """
    return _forward(kernel, inputs, order, state, reverse)[0]


def _gates(kernel: Array, inputs: Array, index: Array, hidden: Array) -> Array:
    batch, length, width = inputs.shape
    rows = take_rows(inputs.reshape(-1, width), jnp.arange(batch) * length + index)
    return rows + hidden @ kernel


def _forward(
    kernel: Array, inputs: Array, order: Array, state: State, reverse: bool
) -> tuple[Array, tuple]:
    def body(old: State, index: Array) -> tuple[State, tuple[Array, State]]:
        new = cell_step(_gates(kernel, inputs, index, old[0]), old[1])
        return new, (new[0], old)

    _, outputs = jax.lax.scan(body, state, order.T, reverse=reverse)
    hidden, earlier = outputs
    return hidden, (kernel, inputs, order, earlier)


def _backward(reverse: bool, saved: tuple, hidden_grads: Array) -> tuple[Array, Array, None, State]:
    # Gates are computed again: that is cheaper than storing and fetching them.
    kernel, inputs, order, earlier = saved
    batch, length, width = inputs.shape
    transposed = kernel.T

    def body(grads: State, step: tuple[Array, State, Array]) -> tuple[State, Array]:
        index, (hidden, cell), output_grad = step
        _, pull_back = jax.vjp(cell_step, _gates(kernel, inputs, index, hidden), cell)
        gates_grad, cell_grad = pull_back((grads[0] + output_grad, grads[1]))
        return (gates_grad @ transposed, cell_grad), gates_grad

    zeros = jnp.zeros_like(hidden_grads[0])
    steps = (order.T, earlier, hidden_grads)
    state_grad, gates_grads = jax.lax.scan(body, (zeros, zeros), steps, reverse=not reverse)
    gates_grads = gates_grads.reshape(-1, width)
    kernel_grad = sum_outer(earlier[0], gates_grads)
    # The gradient of a permutation is its inverse: a gather, where autodiff would scatter.
    source = jnp.argsort(order, axis=1) * batch + jnp.arange(batch)[:, None]
    inputs_grad = take_rows(gates_grads, source.ravel())
    return kernel_grad, inputs_grad.reshape(batch, length, width), None, state_grad


lstm.defvjp(_forward, _backward)
