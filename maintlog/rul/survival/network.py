"""The hazard networks: from a reading's covariates to its log hazard at each time ahead."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.agents.supervised import sample_examples
from maintlog.core.environment import PyTree
from maintlog.rul.drift.network import swish_gate
from maintlog.rul.survival.config import HazardSettings
from maintlog.rul.survival.landmarks import Landmarks, hat_functions, interval_weights, outcomes

KNOTS = 6
"""A network gives the log hazard at so many times ahead, and the rest is interpolated."""

_INPUT_LAYER = "signs"  # The name under which checkpoints store it.
_INPUT_VARIANCE = 0.1  # Small first weights, as the group lasso is to leave most covariates out.
_LINEAR_UNITS = 2  # Wear often raises the log hazard in a straight line, far into its tail.
_MOST_LOG_HAZARD = 8.0  # Over the fleet's mean.
_SMOOTHING = 1e-8  # Gives the norm of zero weights a gradient.


class HazardNetwork(nn.Module):
    """Maps `[B, F]` scaled covariates to `[B, KNOTS]` log hazards, over the fleet's mean."""

    width: int

    @nn.compact
    def __call__(self, covariates: Array) -> Array:
        small = nn.initializers.variance_scaling(_INPUT_VARIANCE, "fan_in", "uniform")
        units = self.width + _LINEAR_UNITS
        hidden = nn.Dense(units, kernel_init=small, name=_INPUT_LAYER)(covariates)
        nonlinear = jnp.arange(units) >= _LINEAR_UNITS
        hidden *= jnp.where(nonlinear, swish_gate(hidden), 1)
        # What raises the hazard at one time ahead mostly does so at the others too.
        proportional = nn.Dense(1, name="shared")(hidden)
        by_knot = nn.Dense(KNOTS, kernel_init=nn.initializers.zeros, name="knots")(hidden)
        return proportional + by_knot


class HazardExamples(NamedTuple):
    """`R` landmarks, as the networks learn from them.

    Attributes:
        covariates: `[R, F]`, scaled.
        remaining: `[R]`, the time to the end of the life, in mean lives.
        failed: `bool[R]`, whether that end is a failure.
        weight: `[R]`, scaled so that a batch's mean loss is that of one failure.
        fold: `[R]`, the member that is not trained on the example.
    """

    covariates: np.ndarray
    remaining: np.ndarray
    failed: np.ndarray
    weight: np.ndarray
    fold: np.ndarray


def make_hazard_examples(
    covariates: np.ndarray, landmarks: Landmarks, fold: np.ndarray, times: np.ndarray
) -> HazardExamples:
    """From `landmarks` and the edges `times` of the intervals ahead, both in mean lives."""
    events, _ = outcomes(landmarks.remaining, landmarks.failed, times)
    failures_per_example = np.mean(landmarks.weight * (events @ interval_weights(times)))
    return HazardExamples(
        covariates=covariates,
        remaining=landmarks.remaining.astype(np.float32),
        failed=landmarks.failed,
        weight=(landmarks.weight / max(failures_per_example, 1e-9)).astype(np.float32),
        fold=fold.astype(np.int32),
    )


def log_hazards(settings: HazardSettings, weights: PyTree, covariates: Array) -> Array:
    """`[members, B, KNOTS]`, for `[B, F]` scaled covariates."""
    run_members: Any = jax.vmap(HazardNetwork(settings.width).apply, (0, None))
    return run_members(weights, covariates)


def hazard_loss(
    settings: HazardSettings,
    times: np.ndarray,
    of_counters: np.ndarray,
    weights: PyTree,
    data: tuple[tuple[HazardExamples, Array], Array],
    keys: Array,
) -> Array:
    """The censored negative log-likelihood of a piecewise exponential model, with a group lasso.

    Args:
        settings: Of the networks.
        times: The edges of the intervals ahead, in mean lives.
        of_counters: `bool[F]`, the covariates that come from counters.
        weights: Of all members. Each learns from the lives outside its own fold.
        data: The `padded` examples, and the number of failures among their lives.
        keys: `[B]`, each of which draws one example.
    """
    examples, failures = data
    batch = sample_examples(examples, keys)
    log_hazard = log_hazards(settings, weights, batch.covariates) @ hat_functions(times, KNOTS)
    # Past this the hazard grows in a straight line, so that no one example can blow up a step.
    excess = jnp.maximum(log_hazard - _MOST_LOG_HAZARD, 0)
    hazard = jnp.exp(log_hazard - excess) * (1 + excess)
    events, exposure = outcomes(batch.remaining, batch.failed, times)
    losses = (hazard * exposure - events * log_hazard) @ interval_weights(times)
    in_training_folds = batch.fold != jnp.arange(len(losses))[:, None]

    sparsity = np.where(of_counters, settings.counter_sparsity, settings.sparsity)
    penalty = _group_lasso(weights["params"], sparsity) / jnp.sqrt(failures)
    return jnp.mean(losses * batch.weight * in_training_folds) + penalty


def _group_lasso(layers: PyTree, sparsity: np.ndarray) -> Array:
    """With a ridge on the output layers, which could otherwise grow to undo it."""
    by_covariate = jnp.sqrt(jnp.sum(layers[_INPUT_LAYER]["kernel"] ** 2, axis=-1) + _SMOOTHING)
    ridge = sum(jnp.sum(layers[name]["kernel"] ** 2, axis=(1, 2)) for name in ("shared", "knots"))
    return jnp.mean(by_covariate @ sparsity + sparsity.min() * ridge / 2)
