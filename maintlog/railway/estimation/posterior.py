"""The posterior density of a model's parameters given a log, and the search for its mode."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from maintlog.agents.optimiser import Adam
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.mesh import REPLICATED, SHARDED
from maintlog.railway.estimation.layout import Layout
from maintlog.railway.estimation.likelihood import log_evidence
from maintlog.railway.estimation.parameters import Unconstrained
from maintlog.railway.estimation.prior import negative_log_prior

_STEPS_PER_CHUNK = 25  # Between reports of progress.
_ADAM = Adam(learning_rate=0.15, decay=0.1)  # Gradients are exact, so steps can be large.


class Data(NamedTuple):
    """A log on a mesh. Each array leads with the devices.

    Attributes:
        layout: The rows.
        counted: `[devices, T, columns]`: 1 on the rows that count, and else 0.
    """

    layout: Layout
    counted: Array


class Assessment(NamedTuple):
    """What the log says at one value of the parameters.

    Attributes:
        energy: The negative log-posterior, less a constant.
        gradient: That of `energy`.
        log_likelihood: The sum over the counted rows.
        cases: `[A, S]`, how often each action is expected to have been taken in each state.
    """

    energy: Array
    gradient: Unconstrained
    log_likelihood: Array
    cases: Array


@jax.jit  # Traced and differentiated once, for both programs that call it.
def assess_share(parameters: Unconstrained, data: Data) -> Assessment:
    """Inside `mesh.sharded`: assesses each device's share of the log, and adds them up."""
    layout, counted = jax.tree.map(lambda field: field[0], data)
    devices = jax.lax.axis_size(mesh.AXIS)

    def energy_of(parameters: Unconstrained, move_factors: Array) -> tuple[Array, Array]:
        model = parameters.model()
        model = model._replace(moves=model.moves * move_factors)
        # The devices' figures are averaged below, but their likelihoods must add up.
        log_likelihood = devices * jnp.sum(counted * log_evidence(model, layout))
        return negative_log_prior(parameters) - log_likelihood, log_likelihood

    # The log-likelihood's gradient in a factor on a transition is that transition's expected count.
    actions, states, _ = parameters.transition_logits.shape
    move_factors = jnp.ones((1 + actions, states, 1))
    differentiate = jax.value_and_grad(energy_of, argnums=(0, 1), has_aux=True)
    (energy, log_likelihood), (gradient, by_factor) = differentiate(parameters, move_factors)
    cases = -by_factor[1:, :, 0]  # The first matrix is of no action.
    return mesh.average(Assessment(energy, gradient, log_likelihood, cases))


def assess(parameters: Unconstrained, data: Data, device_mesh: Mesh) -> Assessment:
    """As NumPy arrays. It borrows one step of the search, which spares seconds of compilation."""
    search = _start_search(parameters, steps=1, chunk=1, device_mesh=device_mesh)
    _, assessment = on_mesh(_descend, device_mesh)(search, data)
    return mesh.fetch(assessment)


def find_mode(
    start: Unconstrained, data: Data, steps: int, device_mesh: Mesh, on_steps: Callable[[int], None]
) -> Unconstrained:
    """Takes full-batch Adam steps, and tells `on_steps` of each few that it has taken."""
    search = _start_search(start, steps, _STEPS_PER_CHUNK, device_mesh)
    for _ in range(steps // _STEPS_PER_CHUNK):
        search, _ = jax.block_until_ready(on_mesh(_descend, device_mesh)(search, data))
        on_steps(_STEPS_PER_CHUNK)
    return mesh.fetch(search.parameters)


@functools.cache
def on_mesh(function: Callable[[PyTree, Data], PyTree], device_mesh: Mesh) -> Any:
    """Jits `function(state, data)`, with the state replicated and the log split by columns."""
    return mesh.sharded(function, device_mesh, (REPLICATED, SHARDED), REPLICATED)


class _Search(NamedTuple):
    """Adam's state, with the steps that it has `taken`, of `steps` in all and `chunk` at a time."""

    parameters: Unconstrained
    moments: PyTree
    taken: PyTree
    steps: PyTree
    chunk: PyTree


_first_moments = jax.jit(_ADAM.init)


def _start_search(start: Unconstrained, steps: int, chunk: int, device_mesh: Mesh) -> _Search:
    search = _Search(start, _first_moments(start), np.int32(0), np.int32(steps), np.int32(chunk))
    return mesh.place(search, device_mesh, REPLICATED)


def _descend(search: _Search, data: Data) -> tuple[_Search, Assessment]:
    """Takes a chunk of steps. The assessment is of the point from which the last was taken."""

    def step(_: Array, carry: tuple[_Search, Assessment]) -> tuple[_Search, Assessment]:
        search, _assessment = carry
        found = assess_share(search.parameters, data)
        progress = search.taken / search.steps
        moved, moments = _ADAM.step(search.parameters, search.moments, found.gradient, progress)
        return search._replace(parameters=moved, moments=moments, taken=search.taken + 1), found

    shapes = jax.eval_shape(assess_share, search.parameters, data)
    return jax.lax.fori_loop(0, search.chunk, step, (search, jax.tree.map(jnp.zeros_like, shapes)))
