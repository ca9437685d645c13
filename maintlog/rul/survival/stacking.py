"""Weighs the learners against each other, by how well they forecast lives that they never saw.

In each interval ahead, the hazard is the exponential of a weighted sum of the experts' log hazards,
plus a floor for failures that nothing foretells. The weights change smoothly with the time ahead.
The first two experts are a constant and the age model, and the last row of weights is the floor's.
"""

import numpy as np

from maintlog.rul.survival.landmarks import Landmarks, hat_functions, interval_weights, outcomes
from maintlog.rul.survival.trees import HORIZONS

CONSTANT, AGE, DRIFT, NETWORK, TREES = range(5)
EXPERTS = FLOOR = TREES + HORIZONS
KNOTS = 7
MOST_LOG_HAZARD = 12.0

_RIDGE, _SMOOTHING = 0.5, 8.0  # Penalties on the weights and on their steps, in log-likelihood.
_CONVERGED, _MOST_STEPS = 0.05, 30  # The gain in log-likelihood at which a fit stops.
_FIRST_FLOOR = -3.0
_LEAST_DEVIATIONS = 2.0  # By which the gain over the age model must exceed its standard error.


def blank_weights() -> np.ndarray:
    """`[EXPERTS + 1, KNOTS]`: those of the age model, and the floor that a fit starts from."""
    weights = np.zeros((EXPERTS + 1, KNOTS), np.float32)
    weights[AGE], weights[FLOOR] = 1, _FIRST_FLOOR
    return weights


def hazard(score: np.ndarray, log_floor: np.ndarray) -> np.ndarray:
    """Over the fleet's mean, from the experts' weighted sum."""
    return np.exp(np.minimum(score, MOST_LOG_HAZARD)) + np.exp(log_floor)


def fit_weights(
    experts: np.ndarray, landmarks: Landmarks, times: np.ndarray, age_alone: np.ndarray
) -> np.ndarray:
    """`[EXPERTS + 1, KNOTS]` weights; blank ones unless they clearly beat the age model.

    That is judged on each half of the lives, with weights that are fitted to the other half.

    Args:
        experts: `[K, EXPERTS, R]` out-of-fold log hazards, by interval and landmark.
        landmarks: With `remaining` in mean lives.
        times: `[K + 1]` edges of the intervals, in mean lives.
        age_alone: `[K, R]`, the age model's log hazards without the bounds of an expert.
    """
    fails, at_risk = outcomes(landmarks.remaining, landmarks.failed, times)
    importance = landmarks.weight[:, None] * interval_weights(times)
    fails, at_risk = ((part * importance).T.astype(np.float32) for part in (fails, at_risk))
    hats = hat_functions(times, KNOTS)
    lives, life = np.unique(landmarks.life, return_inverse=True)
    life_failed = np.bincount(life, landmarks.failed) > 0
    half = (np.argsort(np.argsort(life_failed, kind="stable")) % 2)[life]

    def log_likelihood(hazards: np.ndarray) -> np.ndarray:
        return np.sum(fails * np.log(hazards) - at_risk * hazards, axis=0)

    gains, halves = -log_likelihood(np.exp(age_alone)), list[np.ndarray]()
    for side in range(2):
        own = half != side
        start = halves[-1] if halves else blank_weights()
        halves.append(_maximise(experts[..., own], fails[:, own], at_risk[:, own], hats, start))
        gains += log_likelihood(_combine(experts, halves[-1] @ hats)) * ~own
    by_life = np.bincount(life, gains)
    if by_life.sum() <= _LEAST_DEVIATIONS * by_life.std() * np.sqrt(len(lives)):
        return blank_weights()
    return _maximise(experts, fails, at_risk, hats, np.mean(halves, axis=0))


def _combine(experts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`[K, R]` hazards, from `[EXPERTS + 1, K]` weights."""
    weights = weights.astype(np.float32)
    return hazard((weights[:FLOOR].T[:, None] @ experts)[:, 0], weights[FLOOR, :, None])


def _maximise(
    experts: np.ndarray, fails: np.ndarray, at_risk: np.ndarray, hats: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Fisher scoring on the penalised likelihood. No learner gets a negative weight."""
    from scipy.optimize import lsq_linear  # Slow to import.

    steps = np.diff(np.eye(KNOTS), axis=0)
    is_level = np.isin(np.arange(EXPERTS + 1), (CONSTANT, FLOOR))
    along_knots = _RIDGE * np.eye(KNOTS) + _SMOOTHING * steps.T @ steps
    penalty = np.kron(np.diag(np.where(is_level, 0.01, 1)), along_knots)
    least = np.full((EXPERTS + 1, KNOTS), -np.inf)
    least[DRIFT:FLOOR] = 0

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        hazards = _combine(experts, weights.reshape(-1, KNOTS) @ hats)
        loss = np.sum(at_risk * hazards - fails * np.log(hazards), dtype=float)
        return loss + weights @ penalty @ weights / 2, hazards

    weights = start.ravel().astype(float)
    loss, hazards = evaluate(weights)
    for _ in range(_MOST_STEPS):
        unforetold = np.exp(np.float32(weights[-KNOTS:]) @ hats)[:, None, None] / hazards[:, None]
        jacobian = np.concatenate([experts * (1 - unforetold), unforetold], axis=1)
        expected = at_risk * hazards
        slopes = (jacobian @ (expected - fails)[..., None])[..., 0]
        curvatures = (jacobian * expected[:, None]) @ jacobian.swapaxes(1, 2)
        gradient = (hats @ slopes).T.ravel() + penalty @ weights
        hessian = np.einsum("kef,ak,bk->eafb", curvatures.astype(float), hats, hats, optimize=True)
        root = np.linalg.cholesky(_definite(hessian.reshape(penalty.shape) + penalty))
        target = root.T @ weights - np.linalg.solve(root, gradient)
        step = lsq_linear(root.T, target, (least.ravel(), np.inf), "bvls").x - weights
        while (tried := evaluate(weights + step))[0] > loss and np.abs(step).max() > 1e-4:
            step /= 2
        weights, gain, (loss, hazards) = weights + step, loss - tried[0], tried
        if gain < _CONVERGED:
            break
    return np.where(np.abs(weights) > 1e-6, weights, 0).reshape(-1, KNOTS).astype(np.float32)


def _definite(hessian: np.ndarray) -> np.ndarray:
    """Makes up for the rounding of sums in float32."""
    return hessian + 1e-5 * np.diag(np.diag(hessian))
