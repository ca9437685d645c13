"""Stacking: weighs the learners against each other, by their out-of-fold likelihood.

In each interval ahead, the hazard is the exponential of a weighted sum of the experts' log hazards,
plus a floor for failures that nothing foretells. The weights change smoothly with the time ahead.
The first two experts are a constant and the age model, and the last row of weights is the floor's.
"""

from typing import NamedTuple

import numpy as np

from maintlog.rul.survival.landmarks import Landmarks, hat_functions, interval_weights, outcomes
from maintlog.rul.survival.trees import HORIZONS

CONSTANT, AGE, DRIFT, NETWORK, TREES = range(5)
EXPERTS = FLOOR = TREES + HORIZONS
KNOTS = 7
"""Each weight is fitted at so many times ahead, and is interpolated between them."""

_MOST_LOG_HAZARD = 12.0
_FIRST_LOG_FLOOR = -3.0  # A fit starts with one failure in twenty unforetold.
_LEAST_STANDARD_ERRORS = 2.0  # By which the learners must beat the age model.
_DECISIVE_GAIN = 7.0  # Or by this log-likelihood, which chance gives once in a thousand times.
_RIDGE, _SMOOTHING = 0.5, 8.0  # Penalties on the weights and on their steps, in log-likelihood.
_INTERCEPT_PENALTY = 0.01  # The constant and the floor bear only this share of those.
_CONVERGED, _MOST_STEPS = 0.05, 30  # The gain in log-likelihood at which a fit stops.
_LEAST_STEP = 1e-4  # A step is halved until it gains, or is this small.
_LEAST_WEIGHT = 1e-6  # An expert with less is left out, and so is never run.
_DAMPING = 1e-5  # Of the Hessian's diagonal, which makes up for the rounding of sums in float32.


class _Sample(NamedTuple):
    """`R` landmarks in `K` intervals.

    Attributes:
        experts: `[K, EXPERTS, R]` log hazards.
        events: `[K, R]`, the weighted failures.
        exposure: `[K, R]`, the weighted time at risk.
    """

    experts: np.ndarray
    events: np.ndarray
    exposure: np.ndarray

    def take(self, kept: np.ndarray) -> "_Sample":
        return _Sample(*(part[..., kept] for part in self))

    def hazards(self, weights: np.ndarray) -> np.ndarray:
        """`[K, R]`, from `[EXPERTS + 1, K]` weights."""
        weights = weights.astype(np.float32)
        weighted_sum = (weights[:FLOOR].T[:, None] @ self.experts)[:, 0]
        return hazard(weighted_sum, weights[FLOOR, :, None])

    def log_likelihood(self, hazards: np.ndarray) -> np.ndarray:
        """`[K, R]`, of a piecewise exponential model with these hazards."""
        return self.events * np.log(hazards) - self.exposure * hazards


def age_model_weights() -> np.ndarray:
    """`[EXPERTS + 1, KNOTS]`: those of the age model, and the floor that a fit starts from."""
    weights = np.zeros((EXPERTS + 1, KNOTS), np.float32)
    weights[AGE] = 1
    weights[FLOOR] = _FIRST_LOG_FLOOR
    return weights


def hazard(weighted_sum: np.ndarray, log_floor: np.ndarray) -> np.ndarray:
    """Over the fleet's mean, from the weighted sum of the experts' log hazards."""
    return np.exp(np.minimum(weighted_sum, _MOST_LOG_HAZARD)) + np.exp(log_floor)


def fit_weights(
    experts: np.ndarray, landmarks: Landmarks, times: np.ndarray, age_alone: np.ndarray
) -> np.ndarray:
    """`[EXPERTS + 1, KNOTS]` weights; the age model's unless the learners clearly beat it.

    That is judged on each half of the lives, with weights that are fitted to the other half.

    Args:
        experts: `[K, EXPERTS, R]` out-of-fold log hazards, by interval and landmark.
        landmarks: With `remaining` in mean lives.
        times: `[K + 1]` edges of the intervals, in mean lives.
        age_alone: `[K, R]`, the age model's log hazards without the bounds of an expert.
    """
    events, exposure = outcomes(landmarks.remaining, landmarks.failed, times)
    importance = landmarks.weight[:, None] * interval_weights(times)
    sample = _Sample(
        experts,
        (events * importance).T.astype(np.float32),
        (exposure * importance).T.astype(np.float32),
    )
    basis = hat_functions(times, KNOTS)
    _, life = np.unique(landmarks.life, return_inverse=True)
    has_failed = np.bincount(life, landmarks.failed) > 0
    half = _stratified_halves(has_failed)[life]

    age_hazards = np.exp(np.minimum(age_alone, _MOST_LOG_HAZARD))
    gains = -sample.log_likelihood(age_hazards).sum(axis=0)
    weights, by_half = age_model_weights(), []
    for side in range(2):
        held_out = half == side
        weights = _maximise(sample.take(~held_out), basis, start=weights)
        by_half.append(weights)
        gains += sample.log_likelihood(sample.hazards(weights @ basis)).sum(axis=0) * held_out

    counts_per_failure = sample.events.sum() / max(has_failed.sum(), 1)
    if not _is_clear_gain(np.bincount(life, gains), counts_per_failure):
        return age_model_weights()
    return _maximise(sample, basis, start=np.mean(by_half, axis=0))


def _is_clear_gain(gain_by_life: np.ndarray, counts_per_failure: float) -> bool:
    """By a t-test; or, as a handful of failures can hardly pass one, by the likelihood ratio."""
    standard_error = gain_by_life.std() * np.sqrt(len(gain_by_life))
    needed = min(_LEAST_STANDARD_ERRORS * standard_error, _DECISIVE_GAIN * counts_per_failure)
    return bool(gain_by_life.sum() > needed)


def _stratified_halves(failed: np.ndarray) -> np.ndarray:
    """0 or 1 for each life, in turn among the censored ones and then among the failed."""
    return np.argsort(np.argsort(failed, kind="stable")) % 2


def _maximise(sample: _Sample, basis: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Fisher scoring on the penalised likelihood. No learner gets a negative weight."""
    penalty = _penalty_matrix()

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        hazards = sample.hazards(weights.reshape(-1, KNOTS) @ basis)
        log_likelihood = np.sum(sample.log_likelihood(hazards), dtype=float)
        return weights @ penalty @ weights / 2 - log_likelihood, hazards

    weights = start.ravel().astype(float)
    loss, hazards = evaluate(weights)
    for _ in range(_MOST_STEPS):
        gradient, information = _gradient_and_information(sample, basis, weights, hazards)
        step = _bounded_newton_step(weights, gradient + penalty @ weights, information + penalty)
        next_loss, hazards = evaluate(weights + step)
        while next_loss > loss and np.abs(step).max() > _LEAST_STEP:
            step /= 2
            next_loss, hazards = evaluate(weights + step)
        weights = weights + step
        if loss - next_loss < _CONVERGED:
            break
        loss = next_loss
    weights = np.where(np.abs(weights) > _LEAST_WEIGHT, weights, 0)
    return weights.reshape(-1, KNOTS).astype(np.float32)


def _penalty_matrix() -> np.ndarray:
    """The quadratic form, of the flattened weights, that shrinks and smooths them."""
    differences = np.diff(np.eye(KNOTS), axis=0)
    along_knots = _RIDGE * np.eye(KNOTS) + _SMOOTHING * differences.T @ differences
    by_expert = np.ones(EXPERTS + 1)
    by_expert[[CONSTANT, FLOOR]] = _INTERCEPT_PENALTY
    return np.kron(np.diag(by_expert), along_knots)


def _gradient_and_information(
    sample: _Sample, basis: np.ndarray, weights: np.ndarray, hazards: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The negative log-likelihood's gradient, and the Fisher information, in the flat weights."""
    floor = np.exp(np.float32(weights[-KNOTS:]) @ basis)
    floor_share = floor[:, None, None] / hazards[:, None]
    # Of the log hazard, by each expert's weight in that interval and then by the floor's.
    jacobian = np.concatenate([sample.experts * (1 - floor_share), floor_share], axis=1)
    expected = sample.exposure * hazards
    slopes = (jacobian @ (expected - sample.events)[..., None])[..., 0]
    curvatures = ((jacobian * expected[:, None]) @ jacobian.swapaxes(1, 2)).astype(float)
    gradient = (basis @ slopes).T.ravel()
    information = np.einsum("kef,ak,bk->eafb", curvatures, basis, basis, optimize=True)
    return gradient, information.reshape(len(weights), len(weights))


def _bounded_newton_step(
    weights: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
) -> np.ndarray:
    """To the quadratic model's minimum within the bounds, as a least-squares problem."""
    from scipy.optimize import lsq_linear  # Slow to import.

    lower_bounds = np.full((EXPERTS + 1, KNOTS), -np.inf)
    lower_bounds[DRIFT:FLOOR] = 0
    root = np.linalg.cholesky(hessian + _DAMPING * np.diag(np.diag(hessian)))
    target = root.T @ weights - np.linalg.solve(root, gradient)
    return lsq_linear(root.T, target, (lower_bounds.ravel(), np.inf), "bvls").x - weights
