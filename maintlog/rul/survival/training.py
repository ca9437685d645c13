"""Trains the default model: the age model first, then the learners, and last their stacking."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from maintlog.agents.optimiser import choose_optimiser
from maintlog.agents.supervised import padded, supervised
from maintlog.core import memory
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.learner import Phase
from maintlog.io.runs.trainable import Experiment
from maintlog.rul.data.faults import find_limits, without_faults
from maintlog.rul.data.fingerprints import assign_folds
from maintlog.rul.data.lives import Lives
from maintlog.rul.drift.examples import Examples, typical_life
from maintlog.rul.drift.training import calibrate, drift_loss, set_up_drift
from maintlog.rul.features.conditions import find_conditions
from maintlog.rul.features.summaries import EARLY_LIFE
from maintlog.rul.model import ModelTrainable
from maintlog.rul.survival import stacking, trees
from maintlog.rul.survival.config import MOST_LANDMARKS, SurvivalConfig
from maintlog.rul.survival.covariates import Covariates
from maintlog.rul.survival.experts import Experts
from maintlog.rul.survival.imputation import Imputer
from maintlog.rul.survival.landmarks import Landmarks, draw_landmarks
from maintlog.rul.survival.model import SurvivalModel
from maintlog.rul.survival.network import (
    HazardExamples,
    LossTerms,
    hazard_loss,
    make_hazard_examples,
)
from maintlog.rul.survival.selection import select_inputs
from maintlog.rul.survival.statistics import Scaling, Statistics
from maintlog.rul.task import Task

_LANDMARKS_PER_FAILURE = 25  # Enough for the readings just before each.
_MOST_NUMBERS = 20_000_000  # In the covariates of all landmarks, which bounds their memory.
_HAZARD_LOSS_WEIGHT = 0.02  # Keeps the two kinds of network from clipping each other's gradients.


class _StackingSet(NamedTuple):
    """Where the learners' out-of-fold forecasts are compared with what happened.

    Attributes:
        experts: As yet without weights. At each landmark they ask the member not trained on it.
        landmarks: With `remaining` in mean lives.
        forests: The boosted trees, which grow in a thread; None if the config has none.
    """

    experts: Experts
    landmarks: Landmarks
    forests: Future[dict[str, np.ndarray]] | None


@dataclasses.dataclass(frozen=True)
class SurvivalTrainable(ModelTrainable):
    """Both kinds of network learn in one loop, each from its own examples, if it has any."""

    estimator: SurvivalModel
    drift_examples: Examples | None = None
    hazard_examples: HazardExamples | None = None
    stacking_set: _StackingSet | None = None

    def phases(self, optimiser: optax.GradientTransformation | None) -> Sequence[Phase]:
        config, fitted = self.estimator.config, self.estimator.fitted
        data: dict[str, PyTree] = {}
        if self.drift_examples:
            data["drift"] = padded(self.drift_examples)
        if self.hazard_examples and self.stacking_set and fitted.signs:
            failures = self.stacking_set.experts.lives.failed.sum()
            of_counters = fitted.signs.of_counters
            terms = LossTerms.of(config.hazard, fitted.network_times, of_counters, failures)
            data["hazard"] = padded(self.hazard_examples), terms
        chosen = choose_optimiser(optimiser, config.adam)
        return [Phase(supervised(self._loss, data, chosen, config.batch), is_brief=True)]

    def finish(self, weights: PyTree) -> PyTree:
        """Calibrates the drift networks, and adds the trees and the stacking weights."""
        model = self.estimator
        errors = np.ones(1, np.float32)  # Anything but zero marks the run as finished.
        if model.drift and self.drift_examples:
            errors = calibrate(model.drift, weights, self.drift_examples)
        weights = weights | {"errors": errors} | model.fitted_shapes()
        if self.stacking_set is None:
            return weights

        experts, landmarks, forests = self.stacking_set
        if forests:
            weights["forests"] = forests.result()
        memory.release()
        experts = dataclasses.replace(experts, weights=weights)
        times = model.fitted.learned_times / model.fitted.life
        stack = stacking.fit_weights(
            experts.all_log_hazards(), landmarks, times, experts.of_age().T
        )
        return weights | {"stack": stack}

    def _loss(self, weights: PyTree, data: dict[str, PyTree], keys: Array) -> Array:
        model = self.estimator
        total = jnp.zeros(())
        if model.drift:
            total += drift_loss(model.config, model.drift.network, weights, data["drift"], keys)
        if model.fitted.signs:
            of_hazards = hazard_loss(model.config.hazard, weights["hazard"], data["hazard"], keys)
            total += _HAZARD_LOSS_WEIGHT * of_hazards
        return total


def survival_experiment(config: SurvivalConfig, task: Task) -> Experiment:
    """With a target, only the drift networks are trained, and they take that fleet's scales."""
    if task.target is None:
        trainable = _for_own_fleet(config, task)
    else:
        trainable = _for_target(config, task, task.target)
    memory.release()
    has_networks = trainable.drift_examples or trainable.hazard_examples
    return task.experiment(config, trainable, config.samples if has_networks else config.batch)


def _for_own_fleet(config: SurvivalConfig, task: Task) -> SurvivalTrainable:
    limits = find_limits(task.source)
    lives = without_faults(task.source, limits)
    span = typical_life(lives)
    needed, gauges, counters = select_inputs(lives, limits, span)
    inputs = lives.schema.inputs_at(needed)
    lives = lives.select(inputs)
    fitted = Statistics.fit(lives, tuple(limits[column] for column in needed), task.cap)
    generator = np.random.default_rng(task.seed)
    folds = assign_folds(lives, config.members, generator)
    if not len(gauges) and not len(counters):
        age_model = SurvivalModel(config, task.cap, fitted, task.linen_module)
        return SurvivalTrainable(task.problem(fitted, inputs, folds), age_model)

    from_new = bool(np.mean(lives.entry <= EARLY_LIFE * span) >= 0.5)
    conditions = find_conditions(lives, span)
    covariates = Covariates.fit(lives, conditions, gauges, counters, span, from_new)
    fitted = dataclasses.replace(fitted, signs=covariates)
    if len(gauges) > 1:
        imputer = Imputer(conditions, covariates.gauges, span).fit(lives)
        fitted = dataclasses.replace(fitted, imputer=imputer)
        lives = imputer(lives, overwrite=lives.values is not task.source.values)

    drift_examples = None
    if from_new and (len(gauges) or task.module is not None):
        also = covariates.sensors if config.all_sensors else ()
        drift, examples, folds = set_up_drift(config, dataclasses.replace(task, source=lives), also)
        if drift.fitted.sensors:
            fitted = dataclasses.replace(fitted, drift=drift.fitted)
            drift_examples = examples

    usable = ~np.isnan(lives.values)[:, covariates.sensors].all(axis=1)
    count = _landmark_count(config, lives, covariates)
    landmarks = draw_landmarks(lives, usable, count, generator)
    fold = folds[landmarks.life]
    experts = SurvivalModel(config, task.cap, fitted).experts({}, lives, landmarks.rows, fold)
    table = experts.covariates
    scaling = Scaling.fit(table)
    fitted = dataclasses.replace(fitted, scaling=scaling)

    forests = None
    if config.trees.rounds:
        # The trees grow while the networks compile.
        pool = ThreadPoolExecutor(1)
        forests = pool.submit(
            trees.grow_forests,
            config.trees,
            table,
            landmarks,
            fold,
            fitted.tree_horizons,
            task.seed,
        )
        pool.shutdown(wait=False)

    in_mean_lives = landmarks._replace(remaining=landmarks.remaining / fitted.life)
    model = SurvivalModel(config, task.cap, fitted, task.linen_module)
    experts = dataclasses.replace(experts, fitted=fitted, drift=model.drift).without_readings()
    return SurvivalTrainable(
        task.problem(fitted, inputs, folds),
        model,
        drift_examples,
        make_hazard_examples(scaling(table), in_mean_lives, fold, fitted.network_times),
        _StackingSet(experts, in_mean_lives, forests),
    )


def _for_target(config: SurvivalConfig, task: Task, target: Lives) -> SurvivalTrainable:
    source = without_faults(task.source, find_limits(task.source))
    # Nothing may be learned from how the target's records end.
    target = target.replace(failed=np.zeros(len(target), bool))
    limits = find_limits(target)
    sound = dataclasses.replace(task, source=source, target=without_faults(target, limits))
    drift, examples, folds = set_up_drift(config, sound)
    if not drift.fitted.sensors:
        raise InputError(f"{target.origin}: no sensor shows wear in both fleets; use `rul train`")

    needed, drift = drift.with_needed_inputs()
    inputs = source.schema.inputs_at(needed)
    # The target's units may wear much further than any of them has so far.
    limits = tuple(limits[column].loosened() for column in needed)
    fitted = Statistics.fit(source.select(inputs), limits, task.cap)
    fitted = dataclasses.replace(fitted, drift=drift.fitted)
    model = SurvivalModel(config, task.cap, fitted, task.linen_module)
    return SurvivalTrainable(task.problem(fitted, inputs, folds), model, examples)


def _landmark_count(config: SurvivalConfig, lives: Lives, covariates: Covariates) -> int:
    wanted = np.clip(_LANDMARKS_PER_FAILURE * lives.failed.sum(), config.landmarks, MOST_LANDMARKS)
    return min(int(wanted), _MOST_NUMBERS // len(covariates.owners))
