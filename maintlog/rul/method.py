"""What prediction asks of a family of models, and how one member of an ensemble is chosen."""

from typing import Protocol

import chex
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import Forecast

# These stand in for the number of a life's out-of-fold member. Runs store their values.
ALL_MEMBERS = -1
"""No member was trained on the life, so its forecast is the mean of them all."""
NO_MEMBER = -2
"""Every member was trained on the life, so it has no out-of-fold forecast."""


class Estimator(Protocol):
    """All of a model but its weights: the config, the cap and the fitted preprocessing."""

    def initial_weights(self, key: Array) -> PyTree:
        """Fresh weights. Their `errors` stay zero until training has finished."""

    def fitted_shapes(self) -> dict[str, PyTree]:
        """The weights that the end of training adds to the `initial_weights`."""
        return {}

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> Forecast:
        """The distribution of remaining life at some rows, each from no later reading.

        Args:
            weights: Of a finished training.
            lives: With the inputs that the model reads.
            rows: `[R]`, indices of readings in `lives`.
            out_of_fold: `[L]`, the one member to ask for each life. By default all are averaged.

        Returns:
            `R` forecasts.
        """

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """Attributes each forecast to the inputs.

        Args:
            weights: Of a finished training.
            lives: With the inputs that the model reads.
            rows: `[R]`, indices of readings in `lives`.

        Returns:
            `[R, inputs]`, what each input's change since the first readings adds to remaining life.
        """


def members_at(lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None) -> np.ndarray:
    """`[R]`: the member that forecasts each of `rows`, given each life's `out_of_fold` one."""
    if out_of_fold is None:
        return np.full(len(rows), ALL_MEMBERS)
    return out_of_fold[lives.life[rows]]


def select_member(outputs: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Of `[R, members, ...]` outputs: that of each row's `member`, or the mean of all members."""
    averaged = member < 0
    selected = outputs[np.arange(len(outputs)), np.maximum(member, 0)]
    selected[averaged] = outputs[averaged].mean(axis=1)
    return selected


def check_module_output(output: Array, shape: tuple[int | None, ...]) -> None:
    """Asserts the shape of what a network has returned. None allows any length."""
    chex.assert_shape(output, shape, custom_message="The module's output has the wrong shape.")
