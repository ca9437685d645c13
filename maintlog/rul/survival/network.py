"""The hazard networks: from a reading's covariates to its log hazard at each time ahead."""

import functools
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

INTERVALS = 14
"""The most in which the loss is taken: about two for each knot."""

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


class LossTerms(NamedTuple):
    """What the loss needs of the data besides examples, in shapes that hardly depend on it.

    Attributes:
        times: `[INTERVALS + 1]` edges, in mean lives. The last may be repeated.
        basis: `[KNOTS, INTERVALS]`, which interpolates between the knots.
        importance: `[INTERVALS]`, each one's weight.
        sparsity: `[F]`, the weight of each covariate's group lasso.
        failures: Their number.
    """

    times: np.ndarray
    basis: np.ndarray
    importance: np.ndarray
    sparsity: np.ndarray
    failures: np.ndarray

    @staticmethod
    def of(
        settings: HazardSettings, times: np.ndarray, of_counters: np.ndarray, failures: int
    ) -> "LossTerms":
        """From distinct `times`, and `bool[F]` whether each covariate comes from a counter."""
        spare = (0, INTERVALS + 1 - len(times))
        terms = (
            np.pad(times, spare, "edge"),
            np.pad(hat_functions(times, KNOTS), ((0, 0), spare)),
            np.pad(interval_weights(times), spare),
            np.where(of_counters, settings.counter_sparsity, settings.sparsity),
            failures,
        )
        return LossTerms._make(np.asarray(term, np.float32) for term in terms)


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


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def initial_members(settings: HazardSettings, members: int, covariates: int, key: Array) -> PyTree:
    """Fresh weights of the ensemble, for so many `covariates`."""
    member, blank = HazardNetwork(settings.width), jnp.zeros((1, covariates))
    return jax.vmap(lambda key: member.init(key, blank))(jax.random.split(key, members))


def log_hazards(settings: HazardSettings, weights: PyTree, covariates: Array) -> Array:
    """`[members, B, KNOTS]`, for `[B, F]` scaled covariates."""
    run_members: Any = jax.vmap(HazardNetwork(settings.width).apply, (0, None))
    return run_members(weights, covariates)


@functools.partial(jax.jit, static_argnums=0)  # The models of all folds share one trace.
def hazard_loss(
    settings: HazardSettings,
    weights: PyTree,
    data: tuple[tuple[HazardExamples, Array], LossTerms],
    keys: Array,
) -> Array:
    """The censored negative log-likelihood of a piecewise exponential model, with a group lasso.

    Args:
        settings: Of the networks.
        weights: Of all members. Each learns from the lives outside its own fold.
        data: The `padded` examples, and the other terms.
        keys: `[B]`, each of which draws one example.
    """
    examples, terms = data
    batch = sample_examples(examples, keys)
    log_hazard = log_hazards(settings, weights, batch.covariates) @ terms.basis
    # Past this the hazard grows in a straight line, so that no one example can blow up a step.
    excess = jnp.maximum(log_hazard - _MOST_LOG_HAZARD, 0)
    hazard = jnp.exp(log_hazard - excess) * (1 + excess)
    events, exposure = outcomes(batch.remaining, batch.failed, terms.times)
    losses = (hazard * exposure - events * log_hazard) @ terms.importance
    in_training_folds = batch.fold != jnp.arange(len(losses))[:, None]

    penalty = _group_lasso(weights["params"], terms.sparsity) / jnp.sqrt(terms.failures)
    return jnp.mean(losses * batch.weight * in_training_folds) + penalty


def _group_lasso(layers: PyTree, sparsity: np.ndarray) -> Array:
    """With a ridge on the output layers, which could otherwise grow to undo it."""
    by_covariate = jnp.sqrt(jnp.sum(layers[_INPUT_LAYER]["kernel"] ** 2, axis=-1) + _SMOOTHING)
    ridge = sum(jnp.sum(layers[name]["kernel"] ** 2, axis=(1, 2)) for name in ("shared", "knots"))
    return jnp.mean(by_covariate @ sparsity + sparsity.min() * ridge / 2)
