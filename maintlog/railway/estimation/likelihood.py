"""The likelihood of a log by the forward algorithm, and its maximisation under the prior.

`sequences` are a log's observations in the `[T, columns]` layout of `Log.packed_rows`. `weights`
has that shape too, and is 0 on the rows that do not count.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from maintlog.agents.optimiser import Adam
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.railway.estimation.parameters import Unconstrained
from maintlog.railway.estimation.prior import negative_log_prior
from maintlog.railway.pomdp.belief import Model, Seen

_STEPS_PER_CHUNK = 25  # Between reports of progress.
_ADAM = Adam(learning_rate=0.08, decay=0.1)  # Gradients are exact, so steps can be large.
_BY_COLUMN = PartitionSpec(None, mesh.AXIS)


@jax.jit
def log_likelihood(parameters: Unconstrained, sequences: Seen, weights: Array) -> Array:
    """The weighted sum of each measurement's log-density, given those before it."""
    return forward_algorithm(parameters.model(), sequences, weights)


@jax.jit
def expected_counts(parameters: Unconstrained, sequences: Seen, weights: Array) -> Array:
    """`[A, S]`: how often each action is expected to have been taken in each state.

    Those counts are the log-likelihood's gradient in the logarithms of the transitions.
    """
    model = parameters.model()

    def of_transitions(moves: Array) -> Array:
        return forward_algorithm(model._replace(moves=moves), sequences, weights)

    transition_counts = jax.grad(of_transitions)(model.moves) * model.moves
    return jnp.sum(transition_counts, axis=-1)[1:]  # The first matrix is of no action.


def maximise_posterior(
    start: Unconstrained,
    sequences: Seen,
    weights: np.ndarray,
    steps: int,
    device_mesh: Mesh,
    on_steps: Callable[[int], None],
) -> Unconstrained:
    """Takes full-batch Adam steps, and tells `on_steps` of each few that it has taken.

    `weights` must be equal on the rows that count, and sum to 1.
    """
    data = mesh.place((sequences, weights), device_mesh, _BY_COLUMN)
    state = mesh.place((start, _ADAM.init(start)), device_mesh, mesh.REPLICATED)
    take_chunk = _compiled_chunk(device_mesh)
    for first in range(0, steps, _STEPS_PER_CHUNK):
        state = jax.block_until_ready(take_chunk(state, *data, first, steps))
        on_steps(_STEPS_PER_CHUNK)
    parameters, _ = state
    return mesh.fetch(parameters)


def forward_algorithm(model: Model, sequences: Seen, weights: Array) -> Array:
    """The weighted sum of the log-densities under any model."""

    def step(beliefs: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.vmap(model.filter_step)(beliefs, *inputs)

    first_beliefs = jnp.tile(model.start(), (weights.shape[1], 1))
    log_likelihoods = jax.vmap(jax.vmap(model.log_likelihood))(sequences)
    _, log_evidence = jax.lax.scan(step, first_beliefs, (sequences.last_action, log_likelihoods))
    return jnp.sum(weights * log_evidence)


@functools.cache
def _compiled_chunk(device_mesh: Mesh) -> Any:
    """A chunk of steps, from number `first` of `steps`, with the columns split over the devices."""

    def chunk(state: PyTree, sequences: Seen, weights: Array, first: Array, steps: Array) -> PyTree:
        # The loss is per row, so the prior gets the weight of one.
        row_weight = jax.lax.pmax(weights.max(), mesh.AXIS)

        def loss(parameters: Unconstrained) -> Array:
            penalty = negative_log_prior(parameters) * row_weight
            # The devices' gradients are averaged, but their likelihoods must add up.
            return penalty - device_mesh.size * log_likelihood(parameters, sequences, weights)

        def step(number: Array, state: PyTree) -> PyTree:
            parameters, moments = state
            grads = mesh.average(jax.grad(loss)(parameters))
            return _ADAM.step(parameters, moments, grads, number / steps)

        return jax.lax.fori_loop(first, first + _STEPS_PER_CHUNK, step, state)

    in_specs = (mesh.REPLICATED, _BY_COLUMN, _BY_COLUMN, mesh.REPLICATED, mesh.REPLICATED)
    return mesh.sharded(chunk, device_mesh, in_specs, mesh.REPLICATED)
