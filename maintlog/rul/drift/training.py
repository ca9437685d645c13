"""Trains the drift networks, on failed and censored lives alike, and calibrates them."""

import dataclasses
import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from maintlog.agents.optimiser import choose_optimiser
from maintlog.agents.supervised import padded, sample_examples, supervised
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import fold_each
from maintlog.core.learner import Phase
from maintlog.core.xla.backend import materialise_on_cpu
from maintlog.core.xla.blocks import in_blocks
from maintlog.io.runs.trainable import Experiment
from maintlog.rul.distribution import error_quantiles
from maintlog.rul.drift.config import DriftSettings, HistoryConfig
from maintlog.rul.drift.examples import Examples, fit_preprocessing, make_examples
from maintlog.rul.drift.model import BLOCK, INPUT_GATES, HistoryModel, run_ensemble, run_members
from maintlog.rul.features.matrices import as_vector
from maintlog.rul.features.summaries import SUMMARIES, starts_late
from maintlog.rul.model import ModelTrainable
from maintlog.rul.task import Task

_NOISE_STREAM = 1  # The examples are drawn with the keys themselves.
_UNIT_VARIANCE = 3**0.5  # Scales a uniform draw from -1 to 1.
_BASELINE_NOISE = 2  # A unit's baseline would tell the network which unit it is.
_LATE_ENTRY_NOISE = 0.3  # A history that starts late has only faint trends to go by.
_LEAST_CALIBRATION_ROWS = 200  # Two for each quantile. A smaller group takes all rows' errors.


@dataclasses.dataclass(frozen=True)
class HistoryTrainable(ModelTrainable):
    """The drift networks alone."""

    estimator: HistoryModel
    examples: Examples

    def phases(self, optimiser: optax.GradientTransformation | None) -> Sequence[Phase]:
        config = self.estimator.config
        loss = functools.partial(drift_loss, config, self.estimator.network)
        chosen = choose_optimiser(optimiser, config.adam)
        return [Phase(supervised(loss, padded(self.examples), chosen, config.batch))]

    def finish(self, weights: PyTree) -> PyTree:
        return weights | {"errors": calibrate(self.estimator, weights, self.examples)}


def history_experiment(config: HistoryConfig, task: Task) -> Experiment:
    """The networks learn from the source. A target gives its conditions and its healthy levels."""
    model, examples, folds = set_up_drift(config, task)
    if not model.fitted.sensors:
        raise InputError(
            f"{task.source.origin}: no sensor drifts, so the config `history` has nothing to learn "
            "from; the default, `survival`, can go by age"
        )
    needed, model = model.with_needed_inputs()
    problem = task.problem(model.fitted, task.source.schema.inputs_at(needed), folds)
    return task.experiment(config, HistoryTrainable(problem, model, examples), config.samples)


def set_up_drift(
    config: DriftSettings, task: Task, also: Sequence[int] = ()
) -> tuple[HistoryModel, Examples, np.ndarray]:
    """The untrained model, its examples, and `[L]` the fold of each life of the source.

    The inputs in `also` are seen beside those that drift.
    """
    domains = fit_preprocessing(task.source, task.target, also)
    examples, folds = make_examples(config, task.source, domains, task.cap, task.seed)
    largest = as_vector(examples.time_features.max(axis=0))
    fitted = dataclasses.replace(domains.target, oldest=largest)
    return HistoryModel(config, task.cap, fitted, task.linen_module), examples, folds


@functools.partial(jax.jit, static_argnums=(0, 1))  # The models of all folds share one trace.
def drift_loss(
    config: DriftSettings,
    network: nn.Module,
    weights: PyTree,
    data: tuple[Examples, Array],
    keys: Array,
) -> Array:
    """The censored normal negative log-likelihood of one `padded` example for each of `keys`."""
    batch = sample_examples(data, keys)
    noise = _input_noise(config, batch, keys)

    def negative_log_likelihood(trained: str) -> Array:
        """`[members, B]`, with a gradient for the `trained` part of the weights alone."""
        partly_frozen = jax.lax.stop_gradient(weights) | {trained: weights[trained]}
        inputs = batch.summaries, batch.time_features
        location, scale = run_members(network, partly_frozen, *inputs, noise)
        error = (batch.label - location) / scale
        log_survival = jax.scipy.special.log_ndtr(-error)
        # As in beta-NLL: the plain likelihood would neglect the rows that are hard to predict.
        weight = jax.lax.stop_gradient(jnp.sqrt(scale))
        return weight * jnp.where(batch.uncensored, error**2 / 2 + jnp.log(scale), -log_survival)

    # The gates learn from held-out lives, so they turn down the inputs that only help to memorise.
    held_out = batch.fold == jnp.arange(config.members)[:, None]
    gate_loss = negative_log_likelihood(INPUT_GATES)
    member_loss = negative_log_likelihood("members")
    return jnp.where(held_out, gate_loss, member_loss).mean()


def calibrate(model: HistoryModel, weights: PyTree, examples: Examples) -> np.ndarray:
    """`[2, LEVELS]` quantiles of the standardised out-of-fold errors: early entry, then late."""
    rows = np.flatnonzero(~examples.stretched)
    outputs = in_blocks(
        functools.partial(run_ensemble, model.network, weights),
        lambda block: (examples.summaries[block], examples.time_features[block]),
        rows,
        BLOCK,
    )
    out_of_fold = np.arange(len(rows)), examples.fold[rows]
    errors = (examples.label[rows] - outputs.location[out_of_fold]) / outputs.scale[out_of_fold]
    uncensored = examples.uncensored[rows]

    def quantiles(group: np.ndarray) -> np.ndarray:
        if group.sum() < _LEAST_CALIBRATION_ROWS:
            return error_quantiles(errors, uncensored)
        return error_quantiles(errors[group], uncensored[group])

    return np.stack([quantiles(~outputs.late_entry), quantiles(outputs.late_entry)])


def _input_noise(config: DriftSettings, batch: Examples, keys: Array) -> Array:
    """`[B, SUMMARIES, S]` uniform noise, which regularises the networks."""
    shape = batch.summaries.shape[1:]
    noise_keys = fold_each(keys, _NOISE_STREAM)
    uniform = jax.vmap(lambda key: jax.random.uniform(key, shape, minval=-1))(noise_keys)
    by_summary = np.where(np.arange(SUMMARIES) == 0, _BASELINE_NOISE, 1)
    factor = jnp.where(starts_late(batch.time_features)[:, None], _LATE_ENTRY_NOISE, by_summary)
    # Without the barrier, XLA would draw the noise again in each operation that reads it.
    return materialise_on_cpu(config.noise * _UNIT_VARIANCE * factor[..., None] * uniform)
