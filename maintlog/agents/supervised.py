"""Gradient descent on a fixed set of examples, with early stopping if wanted."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.tree_util import Partial

from maintlog.agents.optimiser import Optimiser, differentiate
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.xla.sequential import power_of_two_above

Loss: TypeAlias = Callable[[PyTree, PyTree, Array], Array]
"""`(weights, data, keys) -> mean loss`, of one example drawn with each of `keys`."""

_LEAST_ROWS = 32  # With fewer examples each, devices lose more by waiting than they gain.


class Stopping(NamedTuple):
    """Keeps the weights with the lowest score, and stops after `patience` updates without one.

    Attributes:
        score: `(weights, data) -> scalar`, on this device's share of the held-out examples.
        steps: Gradient steps between scores, which together make one update.
        patience: Updates without a new lowest score after which training stops.
    """

    score: Callable[[PyTree, PyTree], Array]
    steps: int
    patience: int


def draw(keys: Array, count: int | Array) -> Array:
    """An index below `count` for each key."""
    return jax.vmap(lambda key: jax.random.bits(key) % count)(keys).astype(int)


def padded(examples: PyTree) -> tuple[PyTree, np.uint32]:
    """Columns of examples at a round length, and their count. Like sizes then share a program."""
    count = len(jax.tree.leaves(examples)[0])
    size = power_of_two_above(count)
    columns = jax.tree.map(lambda column: np.resize(column, (size, *column.shape[1:])), examples)
    return columns, np.uint32(count)


def sample_examples(data: tuple[PyTree, Array], keys: Array) -> PyTree:
    """One of the `padded` examples for each key."""
    columns, count = data
    rows = draw(keys, count)
    return jax.tree.map(lambda column: column[rows], columns)


def supervised(loss: Loss, data: PyTree, optimiser: Optimiser, batch: int) -> Learner:
    """Minibatch gradient descent.

    Args:
        loss: `(weights, data, keys) -> mean loss`, of one example drawn with each of `keys`.
        data: Arrays that are copied to each device, and stay out of checkpoints.
        optimiser: `Adam`, `Sgd`, or what `choose_optimiser` gives.
        batch: The examples in an update, over all devices.

    Returns:
        A learner that takes one step in each update.
    """

    def init(weights: PyTree, key: Array) -> LearnerState:
        return LearnerState(weights, optimiser.init(weights), ())

    def update(
        data: PyTree, state: LearnerState, key: Array, progress: Array
    ) -> tuple[LearnerState, Metrics]:
        keys = mesh.row_keys(key, batch)
        objective, grads = differentiate(lambda weights: loss(weights, data, keys), state.weights)
        weights, moments = optimiser.step(
            state.weights, state.shared, mesh.average(grads), progress, objective
        )
        return LearnerState(weights, moments, ()), {"loss": objective.value}

    return Learner(init, Partial(update, data), batch, mesh.even_split(batch, _LEAST_ROWS))


def stop_early(learner: Learner, stopping: Stopping) -> Learner:
    """A `supervised` learner whose `weights` are always the best so far."""
    assert isinstance(learner.update, Partial)
    gradient_step = learner.update.func
    (data,) = learner.update.args

    def init(weights: PyTree, key: Array) -> LearnerState:
        lowest_score, waited = jnp.float32(jnp.inf), jnp.int32(0)
        return LearnerState(weights, (learner.init(weights, key), lowest_score, waited), ())

    def update(
        data: PyTree, state: LearnerState, key: Array, progress: Array
    ) -> tuple[LearnerState, Metrics]:
        def step(latest: LearnerState, key: Array) -> tuple[LearnerState, Metrics]:
            return gradient_step(data, latest, key, progress)

        latest, lowest_score, waited = state.shared
        latest, metrics = jax.lax.scan(step, latest, jax.random.split(key, stopping.steps))
        score = mesh.average(stopping.score(latest.weights, data))
        improved = score < lowest_score
        best_weights = optax.tree.where(improved, latest.weights, state.weights)
        shared = latest, jnp.minimum(score, lowest_score), jnp.where(improved, 0, waited + 1)
        means = {"loss": metrics["loss"].mean(), "held_out": score}
        return LearnerState(best_weights, shared, ()), means

    def out_of_patience(state: LearnerState) -> Array:
        _, _, waited = state.shared
        return waited >= stopping.patience

    samples = learner.samples * stopping.steps
    return Learner(init, Partial(update, data), samples, learner.devices, out_of_patience)
