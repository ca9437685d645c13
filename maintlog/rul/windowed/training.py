"""Trains and adapts the thesis's models (sections 3.4.5, 4.5.1 and 4.6)."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from maintlog.agents.optimiser import Adam, Sgd
from maintlog.agents.supervised import Stopping, draw, stop_early, supervised
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import fold_each
from maintlog.core.learner import Learner, Phase
from maintlog.core.xla.blocks import in_blocks
from maintlog.rul.data.checks import check_training_data
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import error_quantiles
from maintlog.rul.method import ANY, NONE, Job
from maintlog.rul.windowed import alignment
from maintlog.rul.windowed.config import WindowConfig
from maintlog.rul.windowed.model import BLOCK, Scaler, WindowModel, locate, window_rows
from maintlog.rul.windowed.network import Output

_MOST_STEPS = 1000  # In an epoch, which cannot be interrupted.


class _Domain(NamedTuple):
    """Scaled rows, each one's first row and label, and the rows that end a window."""

    values: PyTree
    first: PyTree
    label: PyTree
    train: PyTree
    held: PyTree

    def windows(self, rows: PyTree, window: int) -> Array:
        return self.values[window_rows(rows, self.first[rows], window)]


def held_out(lives: Lives, seed: int) -> np.ndarray:
    """`bool[L]`: a tenth of the lives, with a failed one among them."""
    order = np.random.default_rng(seed).permutation(len(lives))
    order = order[np.argsort(~lives.failed[order], kind="stable")]
    return np.isin(np.arange(len(lives)), order[::10])


def window_job(
    config: WindowConfig,
    source: Lives,
    target: Lives | None,
    cap: float,
    seed: int,
    module: nn.Module | None,
) -> Job:
    """The model scales inputs as the target's, where there is one."""
    method, target = config.adaptation, target or source
    scalers = [Scaler.fit(lives.values, config.scaling) for lives in (source, target)]
    model = WindowModel(config, cap, scalers[1], module)
    values, fixed = [scalers[0](source.values), scalers[1](target.values)], {}
    if method == "coral":
        values[0] = alignment.coral(*values).astype(np.float32)
    if method == "tca":
        fixed["components"] = components = alignment.transfer_components(*values, seed)  # type: ignore[call-arg,arg-type]
        project = functools.partial(jax.jit(alignment.project), components)
        values[0] = in_blocks(
            project, lambda rows: (values[0][rows],), np.arange(len(values[0])), 4096
        )
    labelled = [] if method == "target-only" else [_domain(model, source, values[0], seed)]
    if method in ("target-only", "fine-tune"):
        check_training_data(target)
        labelled.append(_domain(model, target, values[1], seed))
    unlabelled = _domain(model, target, values[1], seed, False) if method == "dann" else None
    learners = [_learner(model, domain, unlabelled) for domain in labelled]

    def finish(weights: PyTree) -> PyTree:
        # The domain's rows have been projected already.
        domain, trained = labelled[-1], {name: weights[name] for name in weights.keys() - fixed}
        found = in_blocks(
            functools.partial(locate, model, trained),
            lambda rows: (domain.windows(rows, config.window).swapaxes(0, 1),),
            domain.held,
            BLOCK,
        )
        errors = cap * domain.label[domain.held] - np.clip(found, 0, cap)
        return weights | {"errors": error_quantiles(errors, np.ones(len(errors), bool))[None]}

    return Job(
        estimator=model,
        inputs=source.schema.inputs,
        phases=[Phase(learner, learner.samples) for learner in learners],
        samples=config.epochs * sum(learner.samples for learner in learners),
        out_of_fold=np.where(held_out(source, seed), ANY, NONE),
        start=lambda weights: weights | fixed,
        finish=finish,
    )


def _domain(
    model: WindowModel, lives: Lives, values: np.ndarray, seed: int, labelled: bool = True
) -> _Domain:
    """A window's label is that of the row after it (section 3.3.2)."""
    life, rows = lives.life, np.arange(len(values))
    first, last = lives.starts[life], lives.last[life]
    label = np.minimum(lives.remaining[np.minimum(rows + 1, last)] / model.cap, 1)
    usable = rows >= np.minimum(first + model.config.window - 1, last - 1)
    if labelled:
        usable &= ((rows < last) | (first == last)) & (lives.failed[life] | (label == 1))
    held = held_out(lives, seed)[life] & labelled
    if not (usable & ~held).any():
        raise InputError(f"{lives.origin}: too few readings to train on")
    return _Domain(values, first, label.astype("f"), rows[usable & ~held], rows[usable & held])


def _learner(model: WindowModel, source: _Domain, target: _Domain | None) -> Learner:
    config = model.config

    def error(predicted: Array, label: Array) -> Array:
        return jnp.mean(jnp.abs(predicted - label) ** (2 if config.loss == "mse" else 1))

    def penalty(head: PyTree) -> Array | float:
        return (
            config.l2 / 2 * sum(jnp.sum(layer["kernel"] ** 2) for layer in head["params"].values())
        )

    def loss(weights: PyTree, data: PyTree, keys: Array) -> Array:
        source, target = data
        rows = source.train[draw(keys, len(source.train))]
        features = model.features(weights, source.windows(rows, config.window), keys)
        total = error(model.regress(weights, features, keys), source.label[rows])
        total += penalty(weights["regression"])
        if target is None:
            return total
        others = fold_each(keys, 200)
        rows = target.train[draw(others, len(target.train))]
        both = features, model.features(weights, target.windows(rows, config.window), others)
        confusion = 0.0
        for domain, (found, own) in enumerate(zip(both, (keys, others), strict=True)):
            reversed_gradient = 2 * jax.lax.stop_gradient(found) - found
            logits: PyTree = Output(config.adversary).apply(
                weights["adversary"], reversed_gradient, fold_each(own, 300)
            )
            confusion += optax.sigmoid_binary_cross_entropy(logits, domain).mean()
        # Equations 4.13 and 4.18 to 4.20, as one step at the regression's learning rate.
        pace = config.adversary.learning_rate / config.learning_rate
        return total + pace * (config.adversary.weight * confusion + penalty(weights["adversary"]))

    def score(weights: PyTree, data: PyTree) -> Array:
        source = data[0]
        blocks = jnp.resize(source.held, (-(-len(source.held) // config.batch), config.batch))

        def block(rows: Array) -> Array:
            rows = rows[mesh.row_numbers(config.batch)]
            features = model.features(weights, source.windows(rows, config.window))
            return error(model.regress(weights, features), source.label[rows])

        return jax.lax.map(block, blocks).mean() + penalty(weights["regression"])

    optimiser = (Adam if config.optimiser == "adam" else Sgd)(config.learning_rate, max_norm=1.0)
    windows = max(len(domain.train) for domain in (source, target) if domain)
    steps = min(-(-windows // config.batch), _MOST_STEPS)
    learner = supervised(loss, (source, target), optimiser, config.batch)
    return stop_early(learner, Stopping(score, steps, config.patience))
