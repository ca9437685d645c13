"""Trains the default model: the age model first, then the learners, and last their weights."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.agents.supervised import padded, supervised
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.learner import Phase
from maintlog.rul.data import faults
from maintlog.rul.data.fingerprints import deal_lives
from maintlog.rul.data.lives import Lives
from maintlog.rul.drift.examples import Examples, find_conditions, typical_life
from maintlog.rul.drift.training import calibrate, drift_loss, drift_task
from maintlog.rul.features import sensors
from maintlog.rul.features.conditions import as_matrix
from maintlog.rul.features.summaries import EARLY
from maintlog.rul.method import Job
from maintlog.rul.survival import stacking, trees
from maintlog.rul.survival.config import SurvivalConfig
from maintlog.rul.survival.covariates import ALL_COUNTERS, Signs
from maintlog.rul.survival.experts import Experts
from maintlog.rul.survival.imputation import Imputer
from maintlog.rul.survival.landmarks import Landmarks, draw_landmarks, interval_weights, outcomes
from maintlog.rul.survival.model import SurvivalModel
from maintlog.rul.survival.network import HazardExamples, hazard_loss
from maintlog.rul.survival.statistics import Findings, Scaling
from maintlog.rul.survival.weibull import fit_age_model

_LANDMARKS, _MOST_LANDMARKS, _LANDMARKS_PER_FAILURE = 10_000, 25_000, 25
_MOST_SIGNS = 20_000_000  # At all landmarks together.
_NETWORK_INTERVALS = 14
_HAZARD_LOSS_WEIGHT = 0.02  # Keeps the two kinds of network from clipping each other's gradients.


def survival_job(
    config: SurvivalConfig,
    source: Lives,
    target: Lives | None,
    cap: float,
    seed: int,
    module: nn.Module | None,
) -> Job:
    """With a `target`, only the drift networks are trained, and they take that fleet's scales."""
    if target is not None:
        return _transfer_job(config, source, target, cap, seed, module)
    limits, lives = _sound(source)
    span = typical_life(lives)
    needed, gauges, counters = _choose_inputs(lives, limits, span)
    lives = lives.select(tuple(lives.schema.inputs[column] for column in needed))
    findings = _findings(lives, tuple(limits[column] for column in needed), cap)
    generator = np.random.default_rng(seed)
    folds = deal_lives(lives, config.members, generator)
    if not len(gauges) + len(counters):
        return _job(SurvivalModel(config, cap, findings, module), lives, folds)

    from_new = bool(np.mean(lives.entry <= EARLY * span) >= 0.5)
    conditions = find_conditions(lives, span)
    signs = Signs.find(lives, conditions, gauges, counters, span, from_new)
    if len(gauges) > 1:
        imputer = Imputer(conditions, signs.gauges, span).fit(lives)
        findings, lives = dataclasses.replace(findings, imputer=imputer), imputer(lives)
    findings = dataclasses.replace(findings, signs=signs)
    drift_examples = None
    if from_new and (len(gauges) or module):
        drift, examples, folds = drift_task(config, lives, None, cap, seed, module)
        if drift.fitted.sensors:
            findings, drift_examples = dataclasses.replace(findings, drift=drift.fitted), examples

    usable = ~np.isnan(lives.values[:, signs.sensors]).all(axis=1)
    count = np.clip(_LANDMARKS_PER_FAILURE * lives.failed.sum(), _LANDMARKS, _MOST_LANDMARKS)
    landmarks = draw_landmarks(
        lives, usable, min(count, _MOST_SIGNS // len(signs.owners)), generator
    )
    table, fold = signs.at(lives, landmarks.rows), folds[landmarks.life]
    scaling = Scaling.find(table)
    model = SurvivalModel(config, cap, dataclasses.replace(findings, scaling=scaling), module)
    in_lives = landmarks._replace(remaining=landmarks.remaining / findings.life)

    # The trees grow while the networks compile.
    pool = ThreadPoolExecutor(1)
    arguments = config.trees, table, landmarks, fold, findings.tree_horizons, seed
    growing = pool.submit(trees.grow_forests, *arguments) if config.trees.rounds else None
    pool.shutdown(wait=False)

    def weigh(weights: PyTree) -> dict[str, PyTree]:
        forests = {"forests": growing.result()} if growing else {}
        experts = model.experts(weights | forests, lives, landmarks.rows, fold)
        return forests | {"stack": _stack(experts, in_lives)}

    hazard_examples = _hazard_examples(findings, scaling(table), in_lives, fold)
    return _job(model, lives, folds, drift_examples, hazard_examples, weigh)


def _transfer_job(
    config: SurvivalConfig,
    source: Lives,
    target: Lives,
    cap: float,
    seed: int,
    module: nn.Module | None,
) -> Job:
    source = _sound(source)[1]
    # Nothing may be learned from how the target's records end.
    limits, target = _sound(target.replace(failed=np.zeros(len(target), bool)))
    drift, examples, folds = drift_task(config, source, target, cap, seed, module)
    if not drift.fitted.sensors:
        raise InputError(f"{target.origin}: no sensor shows wear in both fleets; use `rul train`")
    needed, drift = drift.with_needed_inputs()
    source = source.select(tuple(source.schema.inputs[column] for column in needed))
    # The target's units may wear much further than any of them has so far.
    limits = tuple(limits[column].loosened() for column in needed)
    findings = dataclasses.replace(_findings(source, limits, cap), drift=drift.fitted)
    return _job(SurvivalModel(config, cap, findings, module), source, folds, examples)


def _sound(lives: Lives) -> tuple[tuple[faults.Limits, ...], Lives]:
    limits = faults.find_limits(lives)
    return limits, faults.without_faults(lives, faults.find_faults(lives, limits))


def _choose_inputs(
    lives: Lives, limits: tuple[faults.Limits, ...], span: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs that the model reads, and the gauges' and counters' places among those."""
    varying = lives.varying()
    continuous = np.array([one.continuous for one in limits], bool)
    attributes = ~varying & (np.fmax.reduce(lives.values) > np.fmin.reduce(lives.values))
    gauges, telling = np.zeros((2, len(varying)), bool)
    if (varying & continuous).any():
        conditions = find_conditions(lives, span)
        telling = np.array(conditions.telling) > 0
        # A column that steps with the operating condition is no counter.
        continuous |= telling
        candidates = np.flatnonzero(varying & continuous)
        scores = conditions.standardise(lives.values, candidates)
        useful = sensors.informative(scores, lives.life) | sensors.foretelling(scores, lives)
        gauges[candidates] = useful
        telling &= useful.any()
    counters = varying & ~continuous
    needed = np.flatnonzero(attributes | counters | gauges | telling)
    return needed, np.flatnonzero(gauges[needed]), np.flatnonzero(counters[needed])


def _findings(lives: Lives, limits: tuple[faults.Limits, ...], cap: float) -> Findings:
    age = fit_age_model(lives)
    followed = np.quantile(lives.end - lives.entry, 0.95)
    figures = age.mean_life(), lives.gap, lives.delay, min(cap, followed)
    life, gap, delay, reach = as_matrix(np.array([figures]))[0]
    return Findings(age, limits, cap, life, gap, delay, reach)


def _network_times(findings: Findings) -> np.ndarray:
    """Fewer of the `learned_times`, in mean lives."""
    times = findings.learned_times
    wanted = np.geomspace(times[1], times[-1], _NETWORK_INTERVALS)
    chosen = np.unique(np.abs(times - wanted[:, None]).argmin(axis=1))
    return np.append(0, times[chosen]) / findings.life


def _hazard_examples(
    findings: Findings, signs: np.ndarray, landmarks: Landmarks, fold: np.ndarray
) -> HazardExamples:
    times = _network_times(findings)
    fails = outcomes(landmarks.remaining, landmarks.failed, times)[0] @ interval_weights(times)
    weight = landmarks.weight / max(np.mean(landmarks.weight * fails), 1e-9)
    remaining = landmarks.remaining.astype(np.float32)
    return HazardExamples(signs, remaining, landmarks.failed, weight.astype("f"), fold.astype("i"))


def _stack(experts: Experts, landmarks: Landmarks) -> np.ndarray:
    """The experts' weights, from each landmark's forecast by the members that never saw it."""
    times = experts.findings.learned_times / experts.findings.life
    opinions = np.zeros((len(times) - 1, stacking.EXPERTS, len(landmarks.rows)), np.float32)
    for expert, log_hazard in experts.opinions(np.ones(stacking.EXPERTS, bool)):
        opinions[:, expert] = log_hazard.T
    age_alone = np.minimum(experts.of_age().T, stacking.MOST_LOG_HAZARD)
    return stacking.fit_weights(opinions, landmarks, times, age_alone)


def _job(
    model: SurvivalModel,
    lives: Lives,
    folds: np.ndarray,
    drift_examples: Examples | None = None,
    hazard_examples: HazardExamples | None = None,
    weigh: Callable[[PyTree], dict[str, PyTree]] = lambda weights: {},
) -> Job:
    """Both kinds of network learn in one loop, each from its own examples, if it has any."""
    config, drift = model.config, model.drift
    data: dict[str, PyTree] = {}
    if drift_examples:
        data["drift"] = padded(drift_examples)
    if hazard_examples:
        data["hazard"] = padded(hazard_examples), np.float32(lives.failed.sum())
    times = _network_times(model.fitted).astype(np.float32)

    def loss(weights: PyTree, data: dict[str, PyTree], keys: Array) -> Array:
        total = jnp.zeros(())
        if drift:
            total += drift_loss(drift, weights, data["drift"], keys)
        if signs := model.fitted.signs:
            fixed = config.hazard, times, np.isin(signs.owners, (*signs.counters, ALL_COUNTERS))
            own = hazard_loss(*fixed, weights["hazard"], data["hazard"], keys)
            total += _HAZARD_LOSS_WEIGHT * own
        return total

    def finish(weights: PyTree) -> PyTree:
        # Until now `errors` is zero, which marks a run as unfinished.
        errors = {"errors": np.ones(1, np.float32)}
        if drift and drift_examples:
            errors = calibrate(drift, weights, drift_examples)
        return weights | errors | model.fitted_shapes() | weigh(weights | errors)

    return Job(
        estimator=model,
        inputs=lives.schema.inputs,
        phases=[Phase(supervised(loss, data, config.adam, config.batch))],
        samples=config.samples if data else config.batch,
        out_of_fold=folds,
        start=lambda weights: weights,
        finish=finish,
    )
