"""Trains and adapts the thesis's models (sections 3.4.5, 4.5.1 and 4.6)."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from maintlog.agents.optimiser import Adam, Sgd, choose_optimiser
from maintlog.agents.supervised import Stopping, draw, stop_early, supervised
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import fold_each
from maintlog.core.learner import Phase
from maintlog.core.xla.blocks import in_blocks
from maintlog.io.runs.trainable import Experiment
from maintlog.rul.data.checks import check_training_data
from maintlog.rul.distribution import error_quantiles
from maintlog.rul.method import ALL_MEMBERS, NO_MEMBER
from maintlog.rul.model import ModelTrainable
from maintlog.rul.task import Task
from maintlog.rul.windowed import alignment
from maintlog.rul.windowed.config import WindowConfig
from maintlog.rul.windowed.examples import Domain, held_out, make_domain
from maintlog.rul.windowed.model import BLOCK, Scaler, WindowModel, predict_life
from maintlog.rul.windowed.network import Output

_Data: TypeAlias = tuple[Domain, Domain | None]
"""A labelled domain, and DANN's unlabelled one."""

_MOST_STEPS = 1000  # In an epoch, which cannot be interrupted.
_MAX_GRADIENT_NORM = 1.0  # Section 3.4.5.
_PROJECTION_BLOCK = 4096  # Rows, whose kernel with TCA's landmarks takes 16 MB.
# Are folded into a window's key, apart from the streams of `WindowModel`.
_TARGET_STREAM = 200
_ADVERSARY_STREAM = 300
_SOURCE_LABEL, _TARGET_LABEL = 0, 1


@dataclasses.dataclass(frozen=True)
class WindowTrainable(ModelTrainable):
    """A model of the thesis, with early stopping.

    Attributes:
        labelled: One for each phase: the source, the target, or both in turn for fine-tuning.
        unlabelled: The target, for DANN.
        components: TCA's projection, which `labelled` has been through already.
    """

    estimator: WindowModel
    labelled: list[Domain]
    unlabelled: Domain | None
    components: dict[str, np.ndarray] | None

    def steps_per_epoch(self, labelled: Domain) -> int:
        """Enough batches for as many windows as the larger domain has."""
        domains = [domain for domain in (labelled, self.unlabelled) if domain is not None]
        windows = max(len(domain.training_rows) for domain in domains)
        return min(math.ceil(windows / self.estimator.config.batch), _MOST_STEPS)

    def phases(self, optimiser: optax.GradientTransformation | None) -> Sequence[Phase]:
        model, config = self.estimator, self.estimator.config
        preset_type = Adam if config.optimiser == "adam" else Sgd
        preset = preset_type(config.learning_rate, max_norm=_MAX_GRADIENT_NORM)
        chosen = choose_optimiser(optimiser, preset)
        loss = functools.partial(_loss, model)
        score = functools.partial(_held_out_loss, model)
        phases = []
        for domain in self.labelled:
            learner = supervised(loss, (domain, self.unlabelled), chosen, config.batch)
            stopping = Stopping(score, self.steps_per_epoch(domain), config.patience)
            learner = stop_early(learner, stopping)
            phases.append(Phase(learner, learner.samples))
        return phases

    def start(self, weights: PyTree) -> PyTree:
        weights = super().start(weights)
        return weights if self.components is None else weights | {"components": self.components}

    def finish(self, weights: PyTree) -> PyTree:
        """Adds the quantiles of the errors on the held-out lives."""
        model, domain = self.estimator, self.labelled[-1]
        networks = {name: part for name, part in weights.items() if name != "components"}
        predicted = in_blocks(
            functools.partial(predict_life, model, networks),
            lambda block: (domain.windows(block, model.config.window).swapaxes(0, 1),),
            domain.held_out_rows,
            BLOCK,
        )
        errors = model.cap * domain.label[domain.held_out_rows] - np.clip(predicted, 0, model.cap)
        quantiles = error_quantiles(errors, np.ones(len(errors), bool))
        # An optimiser with weight decay would have shrunk the components.
        fixed = {} if self.components is None else {"components": self.components}
        return weights | fixed | {"errors": quantiles[None]}


def window_experiment(config: WindowConfig, task: Task) -> Experiment:
    """Each fleet has its own scaler, and the model keeps the target's, where there is one."""
    source, target, seed = task.source, task.target or task.source, task.seed
    if not source.schema.inputs:
        raise InputError(f"{source.origin}: has no sensor column")
    scaler = Scaler.fit(target.values, config.scaling)
    model = WindowModel(config, task.cap, scaler, task.linen_module)
    source_values = Scaler.fit(source.values, config.scaling)(source.values)
    target_values = scaler(target.values)

    components = None
    if config.adaptation == "coral":
        source_values = alignment.coral(source_values, target_values).astype(np.float32)
    if config.adaptation == "tca":
        components = alignment.transfer_components(source_values, target_values, seed)
        source_values = _projected(components, source_values)

    labelled, unlabelled = [], None
    if config.adaptation != "target-only":
        labelled.append(make_domain(model, source, source_values, seed))
    if config.adaptation in ("target-only", "fine-tune"):
        check_training_data(target)
        labelled.append(make_domain(model, target, target_values, seed))
    if config.adaptation == "dann":
        unlabelled = make_domain(model, target, target_values, seed, labelled=False)

    out_of_fold = np.where(held_out(source, seed), ALL_MEMBERS, NO_MEMBER)
    problem = task.problem(scaler, source.schema.inputs, out_of_fold)
    trainable = WindowTrainable(problem, model, labelled, unlabelled, components)
    steps = config.epochs * sum(map(trainable.steps_per_epoch, labelled))
    return task.experiment(config, trainable, steps * config.batch)


def _projected(components: dict[str, np.ndarray], values: np.ndarray) -> np.ndarray:
    project = functools.partial(jax.jit(alignment.project), components)
    rows = np.arange(len(values))
    return in_blocks(project, lambda block: (values[block],), rows, _PROJECTION_BLOCK)


def _loss(model: WindowModel, weights: PyTree, data: _Data, keys: Array) -> Array:
    """Of one window from each domain for each of `keys`."""
    config = model.config
    source, target = data
    rows, features = _sample_features(model, weights, source, keys)
    loss = _regression_loss(config, model.regress(weights, features, keys), source.label[rows])
    loss += _l2_penalty(config, weights["regression"])
    if target is None:
        return loss

    target_keys = fold_each(keys, _TARGET_STREAM)
    _, target_features = _sample_features(model, weights, target, target_keys)
    domain_loss = _domain_loss(config, weights, features, keys, _SOURCE_LABEL)
    domain_loss += _domain_loss(config, weights, target_features, target_keys, _TARGET_LABEL)
    adversary_loss = config.adversary.weight * domain_loss
    adversary_loss += _l2_penalty(config, weights["adversary"])
    # Equations 4.13 and 4.18 to 4.20, as one step at the regression's learning rate.
    return loss + _rate_ratio(config) * adversary_loss


def _rate_ratio(config: WindowConfig) -> float:
    """The domain classifier's learning rate, over that of the extractor and the regression."""
    return config.adversary.learning_rate / config.learning_rate


def _held_out_loss(model: WindowModel, weights: PyTree, data: _Data) -> Array:
    """On this device's share of the labelled domain's held-out windows."""
    config = model.config
    domain, _ = data

    def batch_loss(rows: Array) -> Array:
        rows = rows[mesh.row_numbers(config.batch)]
        features = model.features(weights, domain.windows(rows, config.window))
        return _regression_loss(config, model.regress(weights, features), domain.label[rows])

    batches = math.ceil(len(domain.held_out_rows) / config.batch)
    rows = jnp.resize(domain.held_out_rows, (batches, config.batch))
    return jax.lax.map(batch_loss, rows).mean() + _l2_penalty(config, weights["regression"])


def _sample_features(
    model: WindowModel, weights: PyTree, domain: Domain, keys: Array
) -> tuple[Array, Array]:
    """The last row of a random training window for each key, and that window's features."""
    rows = domain.training_rows[draw(keys, len(domain.training_rows))]
    return rows, model.features(weights, domain.windows(rows, model.config.window), keys)


def _regression_loss(config: WindowConfig, predicted: Array, label: Array) -> Array:
    power = 2 if config.loss == "mse" else 1
    return jnp.mean(jnp.abs(predicted - label) ** power)


def _domain_loss(
    config: WindowConfig, weights: PyTree, features: Array, keys: Array, domain_label: int
) -> Array:
    """The domain classifier's cross-entropy, behind a gradient reversal layer."""
    # The extractor follows this gradient at its own learning rate (equation 4.18).
    constant = jax.lax.stop_gradient(features)
    reversed_gradient = constant - (features - constant) / _rate_ratio(config)
    logits: Any = Output(config.adversary).apply(
        weights["adversary"], reversed_gradient, fold_each(keys, _ADVERSARY_STREAM)
    )
    return optax.sigmoid_binary_cross_entropy(logits, domain_label).mean()


def _l2_penalty(config: WindowConfig, head: PyTree) -> Array | float:
    """Equation 3.13."""
    squares = sum(jnp.sum(layer["kernel"] ** 2) for layer in head["params"].values())
    return config.l2 / 2 * squares
