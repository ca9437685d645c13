"""Trains the default model: the age model first, then the learners, and last their weights."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.agents.supervised import padded, supervised
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.learner import Phase
from maintlog.rul import faults, sensors
from maintlog.rul.conditions import as_matrix
from maintlog.rul.fingerprints import deal_lives
from maintlog.rul.history_data import Examples, find_conditions, typical_life
from maintlog.rul.history_training import calibrate, drift_loss, drift_task
from maintlog.rul.lives import Lives
from maintlog.rul.method import Job
from maintlog.rul.summaries import EARLY
from maintlog.rul.survival import stacking, trees
from maintlog.rul.survival.config import SurvivalConfig
from maintlog.rul.survival.landmarks import Landmarks, draw_landmarks, interval_weights, outcomes
from maintlog.rul.survival.model import Findings, Scaling, SurvivalModel
from maintlog.rul.survival.network import HazardExamples, hazard_loss
from maintlog.rul.survival.signs import Signs
from maintlog.rul.survival.weibull import fit_age_model

_LANDMARKS, _MOST_LANDMARKS, _LANDMARKS_PER_FAILURE = 10_000, 40_000, 40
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
        return _job(SurvivalModel(config, cap, findings, module), lives, folds, {}, dict)

    from_new = bool(np.mean(lives.entry <= EARLY * span) >= 0.5)
    signs = Signs.find(lives, find_conditions(lives, span), gauges, counters, span, from_new)
    findings = dataclasses.replace(findings, signs=signs)
    data: dict[str, PyTree] = {}
    if from_new:
        drift, examples, folds = drift_task(config, lives, None, cap, seed, module)
        if drift.fitted.sensors:
            findings, data["drift"] = dataclasses.replace(findings, drift=drift.fitted), examples

    failures = int(lives.failed.sum())
    usable = ~np.isnan(lives.values[:, signs.sensors]).all(axis=1)
    count = int(np.clip(_LANDMARKS_PER_FAILURE * failures, _LANDMARKS, _MOST_LANDMARKS))
    landmarks = draw_landmarks(lives, usable, count, generator)
    table, fold = signs.at(lives, landmarks.rows), folds[landmarks.life]
    scaling = _scaling(table)
    model = SurvivalModel(config, cap, dataclasses.replace(findings, scaling=scaling), module)
    in_lives = landmarks._replace(remaining=landmarks.remaining / findings.life)
    data["hazard"] = _hazard_examples(model, scaling(table), in_lives, fold), np.float32(failures)

    # The trees grow while the networks compile.
    pool = ThreadPoolExecutor(1)
    arguments = config.trees, table, landmarks, fold, model.tree_horizons, seed
    growing = pool.submit(trees.grow_forests, *arguments) if config.trees.rounds else None
    pool.shutdown(wait=False)

    def weigh(weights: PyTree) -> dict[str, PyTree]:
        forests = {"forests": growing.result()} if growing else {}
        stack = _stack(model, weights | forests, lives, in_lives, table, fold)
        return forests | {"stack": stack}

    return _job(model, lives, folds, data, weigh)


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
    return _job(
        SurvivalModel(config, cap, findings, module), source, folds, {"drift": examples}, dict
    )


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
    counters, gauges, telling = (
        varying & ~continuous,
        np.zeros_like(varying),
        np.zeros_like(varying),
    )
    if len(candidates := np.flatnonzero(varying & continuous)):
        conditions = find_conditions(lives, span)
        scores = conditions.standardise(lives.values, candidates)
        useful = sensors.informative(scores, lives.life) | sensors.foretelling(scores, lives)
        gauges[candidates] = useful
        telling = (np.array(conditions.telling) > 0) & useful.any()
    needed = np.flatnonzero(attributes | counters | gauges | telling)
    return needed, np.flatnonzero(gauges[needed]), np.flatnonzero(counters[needed])


def _findings(lives: Lives, limits: tuple[faults.Limits, ...], cap: float) -> Findings:
    age = fit_age_model(lives)
    followed = np.quantile(lives.end - lives.entry, 0.95)
    figures = age.mean_life(), lives.gap, lives.delay, min(cap, followed)
    return Findings(age, limits, *as_matrix(np.array([figures]))[0])


def _scaling(signs: np.ndarray) -> Scaling:
    signs = signs.astype(float)
    spreads = signs.std(axis=0)
    spreads = np.where(spreads > 1e-6 * np.abs(signs).max(axis=0), spreads, 1)
    summaries = signs.mean(axis=0), spreads, signs.min(axis=0), signs.max(axis=0)
    return Scaling(*as_matrix(np.array([*summaries, np.median(signs, axis=0)])))


def _network_times(model: SurvivalModel) -> np.ndarray:
    """Fewer of the `learned_times`, in mean lives."""
    times = model.learned_times
    wanted = np.geomspace(times[1], times[-1], _NETWORK_INTERVALS)
    chosen = np.unique(np.abs(times - wanted[:, None]).argmin(axis=1))
    return np.append(0, times[chosen]) / model.fitted.life


def _hazard_examples(
    model: SurvivalModel, signs: np.ndarray, landmarks: Landmarks, fold: np.ndarray
) -> HazardExamples:
    times = _network_times(model)
    fails = outcomes(landmarks.remaining, landmarks.failed, times)[0] @ interval_weights(times)
    weight = landmarks.weight / max(np.mean(landmarks.weight * fails), 1e-9)
    remaining = landmarks.remaining.astype(np.float32)
    return HazardExamples(signs, remaining, landmarks.failed, weight.astype("f"), fold.astype("i"))


def _stack(
    model: SurvivalModel,
    weights: PyTree,
    lives: Lives,
    landmarks: Landmarks,
    signs: np.ndarray,
    fold: np.ndarray,
) -> np.ndarray:
    """The experts' weights, from each landmark's forecast by the members that never saw it."""
    age, times, rows = model.fitted.age, model.learned_times, landmarks.rows
    by_age = age.ahead(lives.age[rows], age.pace(lives)[landmarks.life], times)
    experts = np.zeros((len(times) - 1, stacking.EXPERTS, len(rows)), np.float32)
    everyone = np.ones(stacking.EXPERTS, bool)
    for expert, own in model.experts(weights, lives, rows, fold, signs, by_age, everyone):
        experts[:, expert] = own.T
    age_alone = np.minimum(model.log_hazards(by_age).T, stacking.MOST_LOG_HAZARD)
    return stacking.fit_weights(experts, landmarks, times / model.fitted.life, age_alone)


def _job(
    model: SurvivalModel, lives: Lives, folds: np.ndarray, data: dict[str, PyTree], weigh: PyTree
) -> Job:
    """Both kinds of network learn in one loop, each from its own `data`, if it has any."""
    config, drift = model.config, model.drift
    examples: Examples | None = data.get("drift")

    def loss(weights: PyTree, data: dict[str, PyTree], keys: Array) -> Array:
        total = jnp.zeros(())
        if drift:
            total += drift_loss(drift, weights, data["drift"], keys)
        if "hazard" in data:
            learn = functools.partial(hazard_loss, config.hazard, _network_times(model))
            total += _HAZARD_LOSS_WEIGHT * learn(weights["hazard"], data["hazard"], keys)
        return total

    def finish(weights: PyTree) -> PyTree:
        # Until now `errors` is zero, which marks a run as unfinished.
        errors = {"errors": np.ones(1, np.float32)}
        if drift and examples:
            errors = calibrate(drift, weights, examples)
        return (
            weights | errors | model.fitted_shapes() | weigh(weights | errors)
            if data.get("hazard")
            else weights | errors | model.fitted_shapes()
        )

    batches: dict[str, PyTree] = {}
    if examples:
        batches["drift"] = padded(examples)
    if "hazard" in data:
        batches["hazard"] = padded(data["hazard"][0]), data["hazard"][1]
    return Job(
        estimator=model,
        inputs=lives.schema.inputs,
        phases=[Phase(supervised(loss, batches, config.adam, config.batch))],
        samples=config.samples if data else config.batch,
        judges=folds,
        start=lambda weights: weights,
        finish=finish,
    )
