"""Each part of the default model as an expert on the hazard, and their stacked forecast."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.xla.blocks import in_blocks
from maintlog.rul.data.lives import Lives
from maintlog.rul.drift.model import BLOCK, HistoryModel
from maintlog.rul.method import ALL_MEMBERS, select_member
from maintlog.rul.survival import network, stacking, trees
from maintlog.rul.survival.config import HazardSettings
from maintlog.rul.survival.landmarks import hat_functions
from maintlog.rul.survival.stacking import AGE, CONSTANT, DRIFT, EXPERTS, FLOOR, NETWORK, TREES
from maintlog.rul.survival.statistics import Statistics
from maintlog.rul.survival.weibull import TAIL

_RANGE = (-7.0, 7.0)  # Of an expert's log hazard, so that no one of them can veto the others.
_LEAST_HAZARD = 1e-12  # Keeps its logarithm finite.


@dataclasses.dataclass(frozen=True)
class Experts:
    """The experts at `R` usable rows.

    Their hazards are multiples of the fleet's mean, in the `K` intervals of the `learned_times`.

    Attributes:
        settings: Of the hazard networks.
        fitted: The model's statistics.
        drift: The drift networks, if the model has any.
        weights: Of the whole model.
        lives: Without faulty readings.
        rows: `[R]`, in `lives`.
        member: `[R]`, the member to ask at each row, or `ALL_MEMBERS`.
        covariates: `[R, F]`.
        by_age: `[R, T]`, the age model's cumulative hazards.
        drift_inputs: The drift networks' inputs at the rows, if they have been made beforehand.
    """

    settings: HazardSettings
    fitted: Statistics
    drift: HistoryModel | None
    weights: PyTree
    lives: Lives
    rows: np.ndarray
    member: np.ndarray
    covariates: np.ndarray
    by_age: np.ndarray
    drift_inputs: tuple[np.ndarray, np.ndarray] | None = None

    def without_readings(self) -> "Experts":
        """The same experts, with all that they need of the readings, which can then be freed."""
        inputs = self.drift.fitted.inputs_at(self.lives, self.rows) if self.drift else None
        return dataclasses.replace(self, lives=self.lives.select(()), drift_inputs=inputs)

    def cumulative_hazards(self) -> np.ndarray:
        """`[R, T]`, with the experts weighted as in the `stack`."""
        times = self.fitted.learned_times
        stack = self.weights["stack"] @ hat_functions(times, stacking.KNOTS)
        weighted_sum = np.zeros((len(self.rows), len(times) - 1), np.float32)
        for expert, log_hazard in self._log_hazards(wanted=stack.any(axis=1)):
            weighted_sum += stack[expert] * log_hazard
        learned = stacking.hazard(weighted_sum, stack[FLOOR]) * self._widths

        # Far past the oldest age seen, both only guess, so neither may cut a life short.
        oldest = self.fitted.age.oldest
        age = np.minimum(self.lives.age[self.rows, None], oldest)
        known = times[:-1] <= TAIL * oldest - age
        increments = np.diff(self.by_age, prepend=np.float32(0))
        lesser = np.minimum(learned, increments[:, 1 : len(times)])
        increments[:, 1 : len(times)] = np.where(known, learned, lesser)
        return increments.cumsum(axis=1)

    def all_log_hazards(self) -> np.ndarray:
        """`[K, EXPERTS, R]`, with zeros for the experts that this model lacks."""
        log_hazards = np.zeros((len(self._widths), EXPERTS, len(self.rows)), np.float32)
        for expert, log_hazard in self._log_hazards(wanted=np.ones(EXPERTS, bool)):
            log_hazards[:, expert] = log_hazard.T
        return log_hazards

    def of_age(self) -> np.ndarray:
        """`[R, K]`: the age model's log hazards, without the bounds of an expert."""
        return self._per_interval(self.by_age[:, : len(self._widths) + 1])

    def _log_hazards(self, wanted: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each `wanted` expert's number and log hazards, which broadcast to `[R, K]`."""
        yield CONSTANT, np.ones((1, 1), np.float32)
        yield AGE, np.clip(self.of_age(), *_RANGE)
        if self.drift and wanted[DRIFT]:
            yield DRIFT, np.clip(self._of_drift(self.drift), *_RANGE)
        if self.fitted.scaling and wanted[NETWORK]:
            scaled = self.fitted.scaling(self.covariates)
            yield NETWORK, np.clip(self._of_networks(scaled), *_RANGE)
        if "forests" in self.weights and wanted[TREES:FLOOR].any():
            for expert, at_horizon in enumerate(self._of_trees().T, TREES):
                yield expert, at_horizon[:, None]

    @functools.cached_property
    def _widths(self) -> np.ndarray:
        """`[K]`, in mean lives."""
        return (np.diff(self.fitted.learned_times) / self.fitted.life).astype(np.float32)

    def _per_interval(self, cumulative: np.ndarray) -> np.ndarray:
        """`[R, K]` log hazards, from `[R, K + 1]` cumulative ones."""
        return np.log(np.maximum(np.diff(cumulative) / self._widths, _LEAST_HAZARD))

    def _of_drift(self, drift: HistoryModel) -> np.ndarray:
        """`[R, K]`, with the shape of the errors that the networks made on held-out lives."""
        if self.drift_inputs:
            forecast = drift.distribution_from(self.weights, self.drift_inputs, self.member)
        else:
            histories = drift.fitted.histories(self.lives)
            forecast = drift.distribution(self.weights, histories, self.rows, self.member)
        times = self.fitted.learned_times + self.fitted.delay
        return self._per_interval(forecast.cumulative_hazard(times))

    def _of_networks(self, scaled: np.ndarray) -> np.ndarray:
        """`[R, K]`."""
        run = functools.partial(_run_networks, self.settings, self.weights["hazard"])
        at_knots = select_member(_over_rows(run, scaled), self.member)
        return at_knots @ hat_functions(self.fitted.learned_times, network.KNOTS)

    def _of_trees(self) -> np.ndarray:
        """`[R, HORIZONS]`. Where failing within a horizon is rare, its odds are a hazard."""
        run = functools.partial(trees.log_odds, self.weights["forests"])
        forest = np.where(self.member < 0, ALL_MEMBERS, self.member % trees.FORESTS)
        log_odds = select_member(_over_rows(run, self.covariates), forest)
        return log_odds + np.log(self.fitted.life / self.fitted.tree_horizons).astype(np.float32)


def _over_rows(function: Callable[[Array], Array], inputs: np.ndarray) -> np.ndarray:
    return in_blocks(function, lambda rows: (inputs[rows],), np.arange(len(inputs)), BLOCK)


@functools.partial(jax.jit, static_argnums=0)
def _run_networks(settings: HazardSettings, weights: PyTree, covariates: Array) -> Array:
    """`[B, members, KNOTS]`."""
    return network.log_hazards(settings, weights, covariates).swapaxes(0, 1)
