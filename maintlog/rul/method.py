"""What training and prediction ask of a family of models."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.learner import Phase
from maintlog.rul.data.lives import Input, Lives
from maintlog.rul.distribution import Forecast

ANY, NONE = -1, -2
"""Judges of a life that no part of a model has learned from, and of one that all of it has."""


def by_member(outputs: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Of `[N, members, ...]` outputs: each row's `asked` member's, or for `ANY` their mean."""
    chosen = outputs[np.arange(len(outputs)), np.maximum(asked, 0)]
    chosen[asked < 0] = outputs[asked < 0].mean(axis=1)
    return chosen


class Estimator(Protocol):
    """All of a model but its weights. It is a dataclass, and is stored as plain data."""

    def initial_weights(self, key: Array) -> PyTree: ...

    def fitted_shapes(self) -> dict[str, PyTree]:
        """The weights that the end of training adds to the `initial_weights`."""

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> Forecast:
        """Of these rows, each from the readings of its life up to and including it.

        `out_of_fold` names for each life the one member to ask, or is `ANY`.
        """

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[rows, inputs]`: what each input's change since the first readings adds to life."""


class Job(NamedTuple):
    """A training run, ready to start.

    Attributes:
        inputs: Those that the estimator reads.
        samples: The default budget.
        out_of_fold: For each life of the source, the member that does not learn from it.
        start: Adds to fresh weights what is fitted without gradients.
        finish: Calibrates the trained weights.
    """

    estimator: Any
    inputs: tuple[Input, ...]
    phases: Sequence[Phase]
    samples: int
    out_of_fold: np.ndarray
    start: Callable[[PyTree], PyTree]
    finish: Callable[[PyTree], PyTree]
