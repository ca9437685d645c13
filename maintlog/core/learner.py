"""What the training loop asks of a learner."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
from jax import Array
from jax.tree_util import Partial

from maintlog.core.environment import PyTree
from maintlog.core.mesh import REPLICATED, SHARDED


class LearnerState(NamedTuple):
    """Everything that training needs to go on.

    Attributes:
        weights: What inference needs.
        shared: What else all devices hold alike, such as the optimiser.
        rows: What is split over devices on its leading axis, such as environments and replay.
    """

    weights: PyTree
    shared: PyTree
    rows: PyTree


LAYOUT = LearnerState(REPLICATED, REPLICATED, SHARDED)

Metrics: TypeAlias = dict[str, Array]
"""Scalars, one of them `loss`."""


@dataclasses.dataclass(frozen=True)
class Learner:
    """Two pure functions, which run inside `mesh.sharded` on each device's share of the rows.

    Attributes:
        init: `(weights, key) -> state`.
        update: `(state, key, progress) -> (state, metrics)`, with `progress` from 0 to 1. If it is
            a `jax.tree_util.Partial`, its arguments, such as a data set, are copied to each device
            and stay out of the compiled program and of checkpoints.
        samples: The samples that one update takes, on all devices together.
        devices: How many devices share the rows.
        finished: `state -> bool`: whether to stop before the budget is spent.
    """

    init: Callable[[PyTree, Array], LearnerState]
    update: Callable[[LearnerState, Array, Array], tuple[LearnerState, Metrics]]
    samples: int
    devices: int
    finished: Callable[[LearnerState], Array | bool] = lambda state: False

    @property
    def bound_update(self) -> Partial:
        """`update` as a tree, whose leaves are the arrays that it was given."""
        return self.update if isinstance(self.update, Partial) else Partial(self.update)


@dataclasses.dataclass(frozen=True)
class Phase:
    """A stretch of a run with one compiled update. Weights carry over from phase to phase.

    Attributes:
        learner: What runs.
        share: The fraction of the run's budget that it gets.
        span: The progress that the learner is told, at the start and at the end. A phase that
            starts past 0 takes over the whole state of the one before, in place of `init`.
        is_brief: Whether it takes only seconds, so that a CPU should compile it in haste.
    """

    learner: Learner
    share: float = 1.0
    span: tuple[float, float] = (0.0, 1.0)
    is_brief: bool = False


def interleave(learners: Sequence[Learner]) -> Learner:
    """Learners that take turns in each update, with one set of weights and one `shared` state."""

    def init(weights: PyTree, key: Array) -> LearnerState:
        states = [
            learner.init(weights, jax.random.fold_in(key, turn))
            for turn, learner in enumerate(learners)
        ]
        return states[0]._replace(rows=[state.rows for state in states])

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        rows = list(state.rows)
        all_metrics = []
        for turn, learner in enumerate(learners):
            turn_key = jax.random.fold_in(key, turn)
            state, metrics = learner.update(state._replace(rows=rows[turn]), turn_key, progress)
            rows[turn] = state.rows
            all_metrics.append(metrics)
        means = jax.tree.map(lambda *values: sum(values) / len(values), *all_metrics)
        return state._replace(rows=rows), means

    samples = sum(learner.samples for learner in learners)
    devices = math.gcd(*(learner.devices for learner in learners))
    return Learner(init, update, samples, devices)
