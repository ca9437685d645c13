"""The LSTM's cell, and two layers whose gradient is written out for speed on a CPU.

`lstm_layer` reads new inputs in each call. `permuted_lstm` reads the same inputs in ever new
orders, so they are projected beforehand. Both backpropagate through time with `_backpropagate`,
and differ in what they keep from the forward pass and in when they sum the kernel's gradient.

Shapes are `T` steps, `B` sequences, `q` input features and `d` hidden units. Gates are given
before their activations, in the order input, forget, candidate, output.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.xla.backend import on_cpu
from maintlog.core.xla.matmul import fast_product, sum_outer
from maintlog.core.xla.rows import take_rows

State: TypeAlias = tuple[Array, Array]
"""`(hidden, cell)`, each `[B, d]`."""

_ACCELERATOR_UNROLL = 5  # Steps for each launch, which costs as much as a step's work.


def cell_step(gates: Array, cell: Array) -> State:
    """The next state, given `[B, 4d]` gates and the last `[B, d]` cell state."""
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
    cell = _sigmoid(forget_gate) * cell + _sigmoid(input_gate) * jnp.tanh(candidate)
    return _sigmoid(output_gate) * jnp.tanh(cell), cell


def first_state(gates: Array) -> State:
    """The state after one step from zeros, given `[B, 3d]` gates without the forget gate."""
    input_gate, candidate, output_gate = jnp.split(gates, 3, axis=-1)
    cell = _sigmoid(input_gate) * jnp.tanh(candidate)
    return _sigmoid(output_gate) * jnp.tanh(cell), cell


def lstm_layer(kernel: Array, bias: Array, inputs: Array) -> Array:
    """Runs an LSTM over a batch of sequences, from a state of zeros.

    Args:
        kernel: `[q + d, 4d]`, the input weights above the recurrent weights.
        bias: `[4d]`.
        inputs: `[T, B, q]`.

    Returns:
        `[T, B, d]` hidden states.
    """
    # As the weights of a constant input, the bias needs no operations of its own.
    ones = jnp.ones((*inputs.shape[:2], 1), inputs.dtype)
    return _layer(jnp.concatenate([bias[None], kernel]), jnp.concatenate([ones, inputs], -1))


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def permuted_lstm(kernel: Array, inputs: Array, order: Array, state: State, reverse: bool) -> Array:
    """Runs an LSTM over `inputs[b, order[b, 0]]`, `inputs[b, order[b, 1]]` and so on.

    Args:
        kernel: `[d, 4d]` recurrent weights.
        inputs: `[B, T, 4d]`, already projected and with the bias added.
        order: `[B, T]`, a permutation in each row.
        state: The state before the first input.
        reverse: Whether to read from the last position of `order` to the first.

    Returns:
        `[T, B, d]` hidden states, by position in `order`.
    """
    return _permuted_forward(kernel, inputs, order, state, reverse)[0]


def permuted_lstms(
    kernels: Sequence[Array], inputs: Sequence[Array], order: Array, states: Sequence[State]
) -> list[Array]:
    """`permuted_lstm` of a forward LSTM, and of a backward one if each sequence has two entries.

    An accelerator runs both in one loop, as its time goes by the number of steps.
    """
    if on_cpu() or len(kernels) == 1:
        return [
            permuted_lstm(kernel, projected, order, state, direction == 1)
            for direction, (kernel, projected, state) in enumerate(
                zip(kernels, inputs, states, strict=True)
            )
        ]
    orders = [order, order[:, ::-1]]
    directions = zip(kernels, inputs, orders, states, strict=True)
    stacked = jax.tree.map(lambda *pair: jnp.stack(pair), *directions)
    forward, backward = jax.vmap(lambda *arrays: permuted_lstm(*arrays, False))(*stacked)
    return [forward, backward[::-1]]


def _scan(step: Callable, carry: PyTree, steps: PyTree, reverse: bool = False) -> tuple:
    unroll = 1 if on_cpu() else _ACCELERATOR_UNROLL
    return jax.lax.scan(step, carry, steps, reverse=reverse, unroll=unroll)


def _sigmoid(x: Array) -> Array:
    # One tanh is cheaper than the exponential and division of `jax.nn.sigmoid`.
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


def _backpropagate(
    kernel: Array,
    steps: PyTree,
    hidden_grads: Array,
    recall: Callable[[PyTree], tuple[Array, Array]],
    collect: Callable[[PyTree, PyTree, Array, Array], tuple[PyTree, Array]],
    total: PyTree = None,
    reverse: bool = False,
) -> tuple[State, PyTree, Array]:
    """Backpropagation through time, where a step's gates are `operand @ kernel` plus any offset.

    Args:
        kernel: `[k, 4d]`. The last `d` columns of an operand are the previous hidden state.
        steps: What the forward pass kept, with a leading axis of `T`.
        hidden_grads: `[T, B, d]`, the gradient of the layer's outputs.
        recall: Maps a step to its gates and the cell state before it.
        collect: `(total, step, gates_grad, operand_grad) -> (total, output)`, as in a scan.
        total: Its first value.
        reverse: Whether the forward pass ran from the last step to the first.

    Returns:
        The gradient of the initial state, the last `total`, and the stacked outputs.
    """
    width = hidden_grads.shape[-1]
    transposed = kernel.T

    def step_back(carry: tuple[State, PyTree], given: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
        (hidden_grad, cell_grad), total = carry
        step, output_grad = given
        _, pull_back = jax.vjp(cell_step, *recall(step))
        gates_grad, cell_grad = pull_back((hidden_grad + output_grad, cell_grad))
        operand_grad = fast_product(gates_grad, transposed)
        total, output = collect(total, step, gates_grad, operand_grad)
        return ((operand_grad[:, -width:], cell_grad), total), output

    zeros = jnp.zeros_like(hidden_grads[0])
    (state_grad, total), outputs = _scan(
        step_back, ((zeros, zeros), total), (steps, hidden_grads), reverse=not reverse
    )
    return state_grad, total, outputs


class _LayerStep(NamedTuple):
    """The input joined to the previous hidden state, the gates, and the previous cell state."""

    operand: Array
    gates: Array
    cell: Array


@jax.custom_vjp
def _layer(kernel: Array, inputs: Array) -> Array:
    return _layer_forward(kernel, inputs)[0]


def _layer_forward(kernel: Array, inputs: Array) -> tuple[Array, tuple]:
    def advance(state: State, features: Array) -> tuple[State, tuple]:
        hidden, cell = state
        operand = jnp.concatenate([features, hidden], -1)
        gates = fast_product(operand, kernel)
        state = cell_step(gates, cell)
        return state, (state[0], _LayerStep(operand, gates, cell))

    zeros = jnp.zeros((inputs.shape[1], kernel.shape[1] // 4), inputs.dtype)
    _, (hidden, steps) = _scan(advance, (zeros, zeros), inputs)
    return hidden, (kernel, steps)


def _layer_backward(saved: tuple, hidden_grads: Array) -> tuple[Array, Array]:
    """Reads the stored gates, and adds to the kernel's gradient at each step."""
    kernel, steps = saved
    width = hidden_grads.shape[-1]

    def recall(step: _LayerStep) -> tuple[Array, Array]:
        return step.gates, step.cell

    def collect(
        kernel_grad: Array, step: _LayerStep, gates_grad: Array, operand_grad: Array
    ) -> tuple[Array, Array]:
        return kernel_grad + sum_outer(step.operand, gates_grad), operand_grad[:, :-width]

    _, kernel_grad, inputs_grad = _backpropagate(
        kernel, steps, hidden_grads, recall, collect, jnp.zeros_like(kernel)
    )
    return kernel_grad, inputs_grad


def _permuted_gates(kernel: Array, inputs: Array, index: Array, hidden: Array) -> Array:
    """The gates of the step at which sequence `b` reads `inputs[b, index[b]]`."""
    batch, length, width = inputs.shape
    projected = take_rows(inputs.reshape(-1, width), jnp.arange(batch) * length + index)
    return projected + fast_product(hidden, kernel)


def _permuted_forward(
    kernel: Array, inputs: Array, order: Array, state: State, reverse: bool
) -> tuple[Array, tuple]:
    def advance(previous: State, index: Array) -> tuple[State, tuple]:
        hidden, cell = previous
        state = cell_step(_permuted_gates(kernel, inputs, index, hidden), cell)
        return state, (state[0], previous)

    _, (hidden, previous_states) = _scan(advance, state, order.T, reverse=reverse)
    return hidden, (kernel, inputs, order, previous_states)


def _permuted_backward(
    reverse: bool, saved: tuple, hidden_grads: Array
) -> tuple[Array, Array, None, State]:
    """Computes the gates again, which is cheaper than storing and fetching them.

    The gates' gradients are those of the inputs too, so all are kept, and one large product then
    gives the kernel's.
    """
    kernel, inputs, order, previous_states = saved
    batch, length, width = inputs.shape

    def recall(step: tuple[Array, State]) -> tuple[Array, Array]:
        index, (hidden, cell) = step
        return _permuted_gates(kernel, inputs, index, hidden), cell

    def collect(total: None, step: PyTree, gates_grad: Array, _: Array) -> tuple[None, Array]:
        return total, gates_grad

    state_grad, _, gates_grads = _backpropagate(
        kernel, (order.T, previous_states), hidden_grads, recall, collect, reverse=reverse
    )
    gates_grads = gates_grads.reshape(-1, width)
    kernel_grad = sum_outer(previous_states[0], gates_grads)
    # The gradient of a permutation is its inverse: a gather, where autodiff would scatter.
    source_rows = jnp.argsort(order, axis=1) * batch + jnp.arange(batch)[:, None]
    inputs_grad = take_rows(gates_grads, source_rows.ravel())
    return kernel_grad, inputs_grad.reshape(batch, length, width), None, state_grad


_layer.defvjp(_layer_forward, _layer_backward)
permuted_lstm.defvjp(_permuted_forward, _permuted_backward)
