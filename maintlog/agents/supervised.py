"""Gradient descent on a fixed set of examples, with early stopping if wanted."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from maintlog.agents.optimiser import Optimiser
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.learner import Learner, LearnerState, Metrics

Loss: TypeAlias = Callable[[PyTree, PyTree, Array], Array]
"""`(weights, data, keys) -> mean loss`, of one example drawn with each of `keys`."""

_LEAST_ROWS = 32


class Stopping(NamedTuple):
    """Keeps the weights with the lowest score, and stops after `patience` updates without one.

    Attributes:
        score: `(weights, data) -> scalar`, on this device's share of the held-out examples.
        steps: Gradient steps between scores, which together make one update.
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
    step = 2 ** max(count.bit_length() - 2, 0)
    size = -(-count // step) * step
    columns = jax.tree.map(lambda column: np.resize(column, (size, *column.shape[1:])), examples)
    return columns, np.uint32(count)


def sample_examples(data: tuple[PyTree, Array], keys: Array) -> PyTree:
    """One of the `padded` examples for each key."""
    rows = draw(keys, data[1])
    return jax.tree.map(lambda column: column[rows], data[0])


def supervised(loss: Loss, data: PyTree, optimiser: Optimiser, batch: int) -> Learner:
    """Each update is one step on `batch` examples."""

    def init(weights: PyTree, key: Array) -> LearnerState:
        return LearnerState(weights, optimiser.init(weights), ())

    def update(
        data: PyTree, state: LearnerState, key: Array, progress: Array
    ) -> tuple[LearnerState, Metrics]:
        value, grads = jax.value_and_grad(loss)(state.weights, data, mesh.row_keys(key, batch))
        stepped = optimiser.step(state.weights, state.shared, mesh.average(grads), progress)
        return LearnerState(*stepped, ()), {"loss": value}

    return Learner(init, Partial(update, data), batch, mesh.even_split(batch, _LEAST_ROWS))


def stop_early(learner: Learner, stopping: Stopping) -> Learner:
    """A `supervised` learner whose `weights` are always the best so far."""
    assert isinstance(learner.update, Partial)
    step, (data,) = learner.update.func, learner.update.args

    def init(weights: PyTree, key: Array) -> LearnerState:
        inner = learner.init(weights, key)
        return LearnerState(weights, (inner, jnp.float32(jnp.inf), jnp.int32(0)), ())

    def update(
        data: PyTree, state: LearnerState, key: Array, progress: Array
    ) -> tuple[LearnerState, Metrics]:
        inner, best, waited = state.shared
        inner, metrics = jax.lax.scan(
            lambda inner, key: step(data, inner, key, progress),
            inner,
            jax.random.split(key, stopping.steps),
        )
        score = mesh.average(stopping.score(inner.weights, data))
        better = score < best
        kept = jax.tree.map(lambda *pair: jnp.where(better, *pair), inner.weights, state.weights)
        shared = inner, jnp.minimum(score, best), jnp.where(better, 0, waited + 1)
        return LearnerState(kept, shared, ()), {"loss": metrics["loss"].mean(), "held_out": score}

    return Learner(
        init,
        Partial(update, data),
        learner.samples * stopping.steps,
        learner.devices,
        lambda state: state.shared[2] >= stopping.patience,
    )
