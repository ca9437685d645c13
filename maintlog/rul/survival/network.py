"""The hazard networks: from a reading's signs to its log hazard at each time ahead."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.agents.supervised import sample_examples
from maintlog.core.environment import PyTree
from maintlog.rul.survival.config import HazardSettings
from maintlog.rul.survival.landmarks import hat_functions, interval_weights, outcomes

KNOTS = 6
"""A network gives the log hazard at so many times ahead, and the rest is interpolated."""

_LINEAR_UNITS = 2  # Wear often raises the log hazard in a straight line, far into its tail.
_MOST_LOG_HAZARD = 8.0  # Over the fleet's mean.


class HazardNetwork(nn.Module):
    """Maps `[B, F]` standardised signs to `[B, KNOTS]` log hazards, over the fleet's mean."""

    width: int

    @nn.compact
    def __call__(self, signs: Array) -> Array:
        start = nn.initializers.variance_scaling(0.1, "fan_in", "uniform")
        hidden = nn.Dense(self.width + _LINEAR_UNITS, kernel_init=start, name="signs")(signs)
        bends = jnp.arange(hidden.shape[1]) >= _LINEAR_UNITS
        hidden *= jnp.where(bends, 0.5 + 0.5 * jnp.tanh(hidden), 1)
        # What raises the hazard at one time ahead mostly does so at the others too.
        shared = nn.Dense(1, name="shared")(hidden)
        return shared + nn.Dense(KNOTS, kernel_init=nn.initializers.zeros, name="knots")(hidden)


class HazardExamples(NamedTuple):
    """Landmarks with their standardised signs. `weight` makes a batch's loss that of a failure."""

    signs: np.ndarray
    remaining: np.ndarray
    failed: np.ndarray
    weight: np.ndarray
    fold: np.ndarray


def log_hazards(settings: HazardSettings, weights: PyTree, signs: Array) -> Array:
    """`[members, B, KNOTS]`."""
    return jax.vmap(HazardNetwork(settings.width).apply, (0, None))(weights, signs)  # type: ignore[return-value]


def hazard_loss(
    settings: HazardSettings,
    times: np.ndarray,
    of_counters: np.ndarray,
    weights: PyTree,
    data: tuple[tuple[HazardExamples, Array], Array],
    keys: Array,
) -> Array:
    """The piecewise exponential likelihood of one example for each of `keys`, with a penalty.

    Args:
        settings: Of the networks.
        times: The edges of the intervals ahead, in mean lives.
        of_counters: `bool[F]`, the signs that come from counters.
        weights: Of all members. Each learns from the lives outside its own fold.
        data: The `padded` examples, and the number of failures among their lives.
        keys: `[B]`.
    """
    examples, failures = data
    batch = sample_examples(examples, keys)
    log_hazard = log_hazards(settings, weights, batch.signs) @ hat_functions(times, KNOTS)
    # Past this the hazard grows in a straight line, so that no one example can blow up a step.
    excess = jnp.maximum(log_hazard - _MOST_LOG_HAZARD, 0)
    hazard = jnp.exp(log_hazard - excess) * (1 + excess)
    fails, at_risk = outcomes(batch.remaining, batch.failed, times)
    losses = (hazard * at_risk - fails * log_hazard) @ interval_weights(times)
    learns = batch.fold != jnp.arange(len(losses))[:, None]

    layers = weights["params"]
    norms = jnp.sqrt(jnp.sum(layers["signs"]["kernel"] ** 2, axis=-1) + 1e-8)
    outputs = sum(jnp.sum(layers[name]["kernel"] ** 2, axis=(1, 2)) for name in ("shared", "knots"))
    sparsity = np.where(of_counters, settings.counter_sparsity, settings.sparsity)
    penalty = jnp.mean(norms @ sparsity + sparsity.min() * outputs / 2) / jnp.sqrt(failures)
    return jnp.mean(losses * batch.weight * learns) + penalty
