"""The LSTM's cell, and two layers whose gradient is written out for speed on a CPU.

`lstm_layer` reads new inputs in each call. `permuted_lstm` reads the same inputs in ever new
orders, so they are projected beforehand. Both backpropagate through time with `_backpropagate`,
and differ in when they sum the kernel's gradient.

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
    state, _ = _advance(gates, cell)
    return state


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


class _Activations(NamedTuple):
    """What the gradient needs of a step, each `[B, d]`."""

    input_gate: Array
    forget_gate: Array
    candidate: Array
    output_gate: Array
    previous_cell: Array
    cell_tanh: Array


class _Step(NamedTuple):
    """What the forward pass keeps. `operand` is what it multiplied by the kernel."""

    operand: Array
    activations: _Activations


def _advance(gates: Array, previous_cell: Array) -> tuple[State, _Activations]:
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
    input_gate, forget_gate, output_gate = map(_sigmoid, (input_gate, forget_gate, output_gate))
    candidate = jnp.tanh(candidate)
    cell = forget_gate * previous_cell + input_gate * candidate
    cell_tanh = jnp.tanh(cell)
    kept = _Activations(input_gate, forget_gate, candidate, output_gate, previous_cell, cell_tanh)
    return (output_gate * cell_tanh, cell), kept


def _pull_back(kept: _Activations, hidden_grad: Array, cell_grad: Array) -> tuple[Array, Array]:
    """The gradients of `_advance`'s arguments, from those of the state that it gave."""

    def sigmoid_slope(gate: Array) -> Array:
        return gate * (1 - gate)

    cell_grad += hidden_grad * kept.output_gate * (1 - kept.cell_tanh**2)
    gates_grads = [
        cell_grad * kept.candidate * sigmoid_slope(kept.input_gate),
        cell_grad * kept.previous_cell * sigmoid_slope(kept.forget_gate),
        cell_grad * kept.input_gate * (1 - kept.candidate**2),
        hidden_grad * kept.cell_tanh * sigmoid_slope(kept.output_gate),
    ]
    return jnp.concatenate(gates_grads, -1), cell_grad * kept.forget_gate


def _backpropagate(
    recurrent_kernel: Array,
    steps: _Step,
    hidden_grads: Array,
    collect: Callable[[PyTree, _Step, Array], tuple[PyTree, Array]],
    total: PyTree = None,
    reverse: bool = False,
) -> tuple[State, PyTree, Array]:
    """Backpropagation through time.

    Args:
        recurrent_kernel: `[d, 4d]`.
        steps: What the forward pass kept, with a leading axis of `T`.
        hidden_grads: `[T, B, d]`, the gradient of the layer's outputs.
        collect: `(total, step, gates_grad) -> (total, output)`, as in a scan.
        total: Its first value.
        reverse: Whether the forward pass ran from the last step to the first.

    Returns:
        The gradient of the initial state, the last `total`, and the stacked outputs.
    """
    transposed = recurrent_kernel.T

    def step_back(carry: tuple[State, PyTree], given: tuple[_Step, Array]) -> tuple[PyTree, Array]:
        (hidden_grad, cell_grad), total = carry
        step, output_grad = given
        gates_grad, cell_grad = _pull_back(step.activations, hidden_grad + output_grad, cell_grad)
        total, output = collect(total, step, gates_grad)
        return ((fast_product(gates_grad, transposed), cell_grad), total), output

    zeros = jnp.zeros_like(hidden_grads[0])
    (state_grad, total), outputs = _scan(
        step_back, ((zeros, zeros), total), (steps, hidden_grads), reverse=not reverse
    )
    return state_grad, total, outputs


@jax.custom_vjp
def _layer(kernel: Array, inputs: Array) -> Array:
    return _layer_forward(kernel, inputs)[0]


def _layer_forward(kernel: Array, inputs: Array) -> tuple[Array, tuple]:
    def advance(state: State, features: Array) -> tuple[State, tuple]:
        hidden, cell = state
        operand = jnp.concatenate([features, hidden], -1)
        state, activations = _advance(fast_product(operand, kernel), cell)
        return state, (state[0], _Step(operand, activations))

    zeros = jnp.zeros((inputs.shape[1], kernel.shape[1] // 4), inputs.dtype)
    _, (hidden, steps) = _scan(advance, (zeros, zeros), inputs)
    return hidden, (kernel, steps)


def _layer_backward(saved: tuple, hidden_grads: Array) -> tuple[Array, Array]:
    """Adds to the kernel's gradient at each step, while the gates' gradient is in the cache.

    The inputs' gradient is a product of its own, so that XLA drops it for a network's first layer.
    """
    kernel, steps = saved
    input_kernel, recurrent_kernel = jnp.split(kernel, [len(kernel) - hidden_grads.shape[-1]])

    def collect(kernel_grad: Array, step: _Step, gates_grad: Array) -> tuple[Array, Array]:
        kernel_grad += sum_outer(step.operand, gates_grad)
        return kernel_grad, fast_product(gates_grad, input_kernel.T)

    _, kernel_grad, inputs_grad = _backpropagate(
        recurrent_kernel, steps, hidden_grads, collect, jnp.zeros_like(kernel)
    )
    return kernel_grad, inputs_grad


def _permuted_forward(
    kernel: Array, inputs: Array, order: Array, state: State, reverse: bool
) -> tuple[Array, tuple]:
    batch, length, width = inputs.shape

    def advance(previous: State, index: Array) -> tuple[State, tuple]:
        hidden, cell = previous
        projected = take_rows(inputs.reshape(-1, width), jnp.arange(batch) * length + index)
        state, activations = _advance(projected + fast_product(hidden, kernel), cell)
        return state, (state[0], _Step(hidden, activations))

    _, (hidden, steps) = _scan(advance, state, order.T, reverse=reverse)
    return hidden, (kernel, order, steps)


def _permuted_backward(
    reverse: bool, saved: tuple, hidden_grads: Array
) -> tuple[Array, Array, None, State]:
    """Keeps the gates' gradients, which are the inputs' too. One product gives the kernel's."""
    kernel, order, steps = saved
    batch, length = order.shape
    width = kernel.shape[1]

    def collect(total: None, step: _Step, gates_grad: Array) -> tuple[None, Array]:
        return total, gates_grad

    state_grad, _, gates_grads = _backpropagate(
        kernel, steps, hidden_grads, collect, reverse=reverse
    )
    gates_grads = gates_grads.reshape(-1, width)
    kernel_grad = sum_outer(steps.operand, gates_grads)
    # The gradient of a permutation is its inverse: a gather, where autodiff would scatter.
    source_rows = jnp.argsort(order, axis=1) * batch + jnp.arange(batch)[:, None]
    inputs_grad = take_rows(gates_grads, source_rows.ravel())
    return kernel_grad, inputs_grad.reshape(batch, length, width), None, state_grad


_layer.defvjp(_layer_forward, _layer_backward)
permuted_lstm.defvjp(_permuted_forward, _permuted_backward)
