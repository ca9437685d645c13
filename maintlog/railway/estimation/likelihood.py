"""The likelihood of a log by the forward algorithm, arranged for a quick gradient.

It is that of `belief.filter_sequences`, to about a hundred-thousandth for each measurement.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.railway.estimation.layout import Layout
from maintlog.railway.pomdp import student
from maintlog.railway.pomdp.belief import LEAST_PROBABILITY, Model

_TABLE_PIECES = 128  # Coarser than the filter's, as each gradient builds the table anew.
_FIRST_AND_LAST = (0, -1)
_TINY = 1e-30


def log_evidence(model: Model, layout: Layout) -> Array:
    """`[T, columns]`: each measurement's log-density given those before it, and 0 for padding."""
    log_densities = _in_order_of_time(_log_densities(model, layout), layout)
    largest = jax.lax.stop_gradient(log_densities.max(axis=0))
    densities = jnp.exp(log_densities - largest).swapaxes(0, 1)
    taken = jax.nn.one_hot(layout.last_action + 1, len(model.moves), axis=1)

    def step(beliefs: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        taken, densities = inputs
        # One product for all actions, as the gradient of an indexed read is slow.
        by_action = taken[:, None] * beliefs
        predicted = jnp.einsum("asn,asc->nc", model.moves, by_action, precision="highest")
        joint = (predicted + LEAST_PROBABILITY) * densities
        evidence = joint.sum(axis=0)
        return joint / evidence, evidence

    first_beliefs = jnp.broadcast_to(model.start()[:, None], densities.shape[1:])
    _, evidence = jax.lax.scan(step, first_beliefs, (taken, densities))
    return jnp.log(evidence) + largest


def _log_densities(model: Model, layout: Layout) -> Array:
    """`[S, N, block]`: of each measurement in each state.

    The truncation's normaliser is dear, so it is found at a block's ends and interpolated.
    """
    states = jnp.arange(model.loc.shape[1])[:, None, None]
    ends = layout.previous[:, _FIRST_AND_LAST]
    position = (layout.previous - ends[:, :1]) / (jnp.diff(ends) + _TINY)

    def interpolate(at_ends: Array) -> Array:
        return at_ends[..., :1] + position * jnp.diff(at_ends)

    last_action = layout.block_action[:, None]
    distribution, centre, scale = model.measurement_distribution(last_action, ends, states)
    bound = -centre / scale
    masses = student.mass_table(model.df, _TABLE_PIECES)
    log_normaliser = jnp.log(scale) + student.log_mass(masses, distribution, bound)
    standardised = interpolate(bound) + layout.measurement * (1 / scale)
    log_kernel = student.log_kernel(standardised, jnp.ravel(model.df)[distribution])
    return log_kernel - interpolate(log_normaliser)


def _in_order_of_time(in_blocks: Array, layout: Layout) -> Array:
    """From `[S, N, block]` to `[S, T, columns]`. The gradient is the inverse permutation."""

    def read(values: Array, places: Array) -> Array:
        return jax.lax.collapse(values, 1).at[:, places].get(mode="fill", fill_value=0)

    @jax.custom_gradient
    def permute(values: Array) -> tuple[Array, Callable[[Array], Array]]:
        permuted = read(values, layout.place_in_blocks)
        return permuted, lambda gradient: read(gradient, layout.place_in_sequences)

    return permute(in_blocks)
