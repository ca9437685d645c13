"""Each part of the default model as an expert on the hazard, and their weighted verdict."""

import dataclasses
import functools
from collections.abc import Iterator

import jax
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.xla.blocks import in_blocks
from maintlog.rul.data.lives import Lives
from maintlog.rul.drift.model import BLOCK, HistoryModel
from maintlog.rul.method import ANY, by_member
from maintlog.rul.survival import network, stacking, trees
from maintlog.rul.survival.config import HazardSettings
from maintlog.rul.survival.landmarks import hat_functions
from maintlog.rul.survival.stacking import AGE, CONSTANT, DRIFT, FLOOR, NETWORK, TREES
from maintlog.rul.survival.statistics import Findings
from maintlog.rul.survival.weibull import TAIL

_RANGE = (-7.0, 7.0)  # Of an expert's log hazard, so that no one of them can veto the others.


@dataclasses.dataclass(frozen=True)
class Experts:
    """At `R` usable rows. Log hazards are over the fleet's mean, between the `learned_times`.

    Attributes:
        lives: Without faulty readings.
        asked: `[R]`, the member to ask at each row, or `ANY`.
        signs: `[R, F]`.
        by_age: `[R, T]`, the age model's cumulative hazards.
    """

    settings: HazardSettings
    findings: Findings
    drift: HistoryModel | None
    weights: PyTree
    lives: Lives
    rows: np.ndarray
    asked: np.ndarray
    signs: np.ndarray
    by_age: np.ndarray

    def cumulative_hazards(self) -> np.ndarray:
        """`[R, T]`, with the experts weighted as in the `stack`."""
        times, oldest = self.findings.learned_times, self.findings.age.oldest
        say = self.weights["stack"] @ hat_functions(times, stacking.KNOTS)
        score = np.zeros((len(self.rows), len(times) - 1), np.float32)
        for expert, log_hazard in self.opinions(say.any(axis=1)):
            score += say[expert] * log_hazard
        learned = stacking.hazard(score, say[FLOOR]) * self._widths
        # Far past the oldest age seen, the learners know nothing.
        known = times[:-1] <= TAIL * oldest - np.minimum(self.lives.age[self.rows, None], oldest)
        rises = np.diff(self.by_age, prepend=np.float32(0))
        np.copyto(rises[:, 1 : len(times)], learned, where=known)
        return rises.cumsum(axis=1)

    def opinions(self, wanted: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each `wanted` expert's number and log hazards, which broadcast to `[R, K]`."""
        yield CONSTANT, np.ones((1, 1), np.float32)
        yield AGE, np.clip(self.of_age(), *_RANGE)
        if self.drift and wanted[DRIFT]:
            yield DRIFT, np.clip(self._of_drift(self.drift), *_RANGE)
        if self.findings.scaling and wanted[NETWORK]:
            yield NETWORK, np.clip(self._of_networks(self.findings.scaling(self.signs)), *_RANGE)
        if "forests" in self.weights and wanted[TREES:FLOOR].any():
            yield from enumerate(self._of_trees().T[..., None], TREES)

    def of_age(self) -> np.ndarray:
        """`[R, K]`."""
        return self._log_hazards(self.by_age[:, : len(self._widths) + 1])

    def _log_hazards(self, cumulative: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(np.diff(cumulative) / self._widths, 1e-12))

    @functools.cached_property
    def _widths(self) -> np.ndarray:
        """`[K]`, in mean lives."""
        return (np.diff(self.findings.learned_times) / self.findings.life).astype(np.float32)

    def _of_drift(self, drift: HistoryModel) -> np.ndarray:
        """`[R, K]`, with the shape of the errors that the networks made on held-out lives."""
        histories = drift.fitted.histories(self.lives)
        forecast = drift.distribution(self.weights, histories, self.rows, self.asked)
        times = self.findings.learned_times + self.findings.delay
        return self._log_hazards(forecast.cumulative_hazard(times))

    def _of_networks(self, inputs: np.ndarray) -> np.ndarray:
        """`[R, K]`."""
        run = functools.partial(_knots, self.settings, self.weights["hazard"])
        knots = by_member(_over_rows(run, inputs), self.asked)
        return knots @ hat_functions(self.findings.learned_times, network.KNOTS)

    def _of_trees(self) -> np.ndarray:
        """`[R, HORIZONS]`. Where failing within a horizon is rare, its odds are a hazard."""
        odds = _over_rows(functools.partial(trees.log_odds, self.weights["forests"]), self.signs)
        odds = by_member(odds, np.where(self.asked < 0, ANY, self.asked % trees.FORESTS))
        return odds + np.log(self.findings.life / self.findings.tree_horizons).astype(np.float32)


def _over_rows(function: PyTree, inputs: np.ndarray) -> np.ndarray:
    return in_blocks(function, lambda rows: (inputs[rows],), np.arange(len(inputs)), BLOCK)


@functools.partial(jax.jit, static_argnums=0)
def _knots(settings: HazardSettings, weights: PyTree, signs: Array) -> Array:
    """`[B, members, KNOTS]`."""
    return network.log_hazards(settings, weights, signs).swapaxes(0, 1)
