"""Trains the drift networks, on failed and censored lives alike, and calibrates them."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.agents.supervised import padded, sample_examples, supervised
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import fold_each
from maintlog.core.learner import Phase
from maintlog.core.xla.blocks import in_blocks
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import error_quantiles
from maintlog.rul.drift.config import DriftSettings, HistoryConfig
from maintlog.rul.drift.examples import Examples, make_examples, prepare
from maintlog.rul.drift.model import BLOCK, HistoryModel, locate
from maintlog.rul.features.conditions import as_matrix
from maintlog.rul.features.summaries import starts_late
from maintlog.rul.method import Job


def history_job(
    config: HistoryConfig,
    source: Lives,
    target: Lives | None,
    cap: float,
    seed: int,
    module: nn.Module | None,
) -> Job:
    """The networks learn from the source. A target gives its conditions and its healthy levels."""
    model, examples, folds = drift_task(config, source, target, cap, seed, module)
    if not model.fitted.sensors:
        raise InputError(
            f"{source.origin}: no sensor drifts, so the config `history` has nothing to learn "
            "from; the default, `survival`, can go by age"
        )
    needed, model = model.with_needed_inputs()
    loss = functools.partial(drift_loss, model)
    return Job(
        estimator=model,
        inputs=tuple(source.schema.inputs[column] for column in needed),
        phases=[Phase(supervised(loss, padded(examples), config.adam, config.batch))],
        samples=config.samples,
        out_of_fold=folds,
        start=lambda weights: weights,
        finish=lambda weights: weights | calibrate(model, weights, examples),
    )


def drift_task(
    config: DriftSettings,
    source: Lives,
    target: Lives | None,
    cap: float,
    seed: int,
    module: nn.Module | None,
) -> tuple[HistoryModel, Examples, np.ndarray]:
    """The untrained model, its examples, and each life's fold."""
    prepared = prepare(source, target)
    examples, folds = make_examples(config, source, prepared, cap, seed)
    oldest = as_matrix(examples.clocks.max(axis=0)[None])[0]
    fitted = dataclasses.replace(prepared.target, oldest=oldest)
    return HistoryModel(config, cap, fitted, module), examples, folds


def drift_loss(
    model: HistoryModel, weights: PyTree, data: tuple[Examples, Array], keys: Array
) -> Array:
    """The censored normal likelihood of one `padded` example for each of `keys`."""
    config, batch = model.config, sample_examples(data, keys)
    shape = batch.sensors.shape[1:]
    noise = jax.vmap(lambda key: jax.random.uniform(key, shape, minval=-1))(fold_each(keys, 1))
    # A new unit's level would tell the network which unit it is, so it is blurred more.
    # A history that starts late has only faint trends to go by, so it is blurred less.
    blur = jnp.where(starts_late(batch.clocks)[:, None], 0.3, 1 + (np.arange(shape[0]) == 0))
    noise = jax.lax.optimization_barrier(config.noise * 3**0.5 * blur[..., None] * noise)

    def surprise(learning: str) -> Array:
        free = jax.lax.stop_gradient(weights) | {learning: weights[learning]}
        location, scale = model.members(free, batch.sensors, batch.clocks, noise)
        error = (batch.bound - location) / scale
        survival = jax.scipy.special.log_ndtr(-error)
        # The plain likelihood would neglect the rows that are hard to predict.
        weight = jax.lax.stop_gradient(jnp.sqrt(scale))
        return weight * jnp.where(batch.exact, error**2 / 2 + jnp.log(scale), -survival)

    # Networks learn from their own lives, and which inputs to trust from the others.
    held = batch.fold == jnp.arange(config.members)[:, None]
    return jnp.where(held, surprise("trust"), surprise("members")).mean()


def calibrate(model: HistoryModel, weights: PyTree, examples: Examples) -> dict[str, np.ndarray]:
    """From each life's errors under the one member that never saw it."""
    rows = np.flatnonzero(~examples.stretched)
    *outputs, late = in_blocks(
        functools.partial(locate, model, weights),
        lambda rows: (examples.sensors[rows], examples.clocks[rows]),
        rows,
        BLOCK,
    )
    location, scale = (part[np.arange(len(rows)), examples.fold[rows]] for part in outputs)
    errors = (examples.bound[rows] - location) / scale
    groups = [group if group.sum() >= 200 else np.ones_like(group) for group in (~late, late)]
    return {
        "errors": np.stack(
            [error_quantiles(errors[one], examples.exact[rows][one]) for one in groups]
        )
    }
