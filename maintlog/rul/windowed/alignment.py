"""CORAL and transfer component analysis (TCA), on single rows (thesis section 4.6.3)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.rul.features.matrices import matrix_power

COMPONENTS = 20
LANDMARKS = 1000
"""The rows that TCA is fitted on, half from each domain. Its cost is cubic in their number."""

_CORAL_RIDGE = 1e-3  # Enough to invert a covariance with constant sensors in it.
_LEAST_VARIANCE = 1e-3  # Of the first component's, so that scaling does not blow up rounding noise.


def coral(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The `[N, q]` rows of `source`, with the mean and the covariance of `target`.

    The method's paper takes inputs of zero mean and unit variance, and adds the identity to both
    covariances. On inputs that are scaled to 0..1 that would swamp them, so here the ridge is a
    small share of their mean variance.
    """
    whitening = matrix_power(_regularised_covariance(source), -0.5)
    recolouring = matrix_power(_regularised_covariance(target), 0.5)
    centred = source - source.mean(axis=0, dtype=float)
    return centred @ whitening @ recolouring + target.mean(axis=0, dtype=float)


def _regularised_covariance(rows: np.ndarray) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(rows.T))
    mean_variance = np.diag(covariance).mean() or 1.0
    return covariance + _CORAL_RIDGE * mean_variance * np.eye(len(covariance))


def transfer_components(source: np.ndarray, target: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """TCA with an RBF kernel and λ = γ = 1, for `project`.

    The components have the most variance in the kernel's space, relative to the squared maximum
    mean discrepancy between the domains plus a ridge penalty.
    """
    from scipy.linalg import eigh  # Slow to import.

    generator = np.random.default_rng(seed)
    half = LANDMARKS // 2
    landmarks = np.concatenate([generator.choice(source, half), generator.choice(target, half)])
    kernel = np.asarray(_rbf_kernel(landmarks, landmarks), np.float64)
    mean_discrepancy = kernel[:, :half].mean(axis=1) - kernel[:, half:].mean(axis=1)
    centred = kernel - kernel.mean(axis=0)
    variances, directions = eigh(
        centred.T @ centred,
        np.outer(mean_discrepancy, mean_discrepancy) + np.eye(LANDMARKS),
        subset_by_index=(LANDMARKS - COMPONENTS, LANDMARKS - 1),
    )
    variances = np.maximum(variances, _LEAST_VARIANCE * variances.max() + 1e-9)
    directions *= np.sqrt(LANDMARKS / variances)
    return {"landmarks": landmarks.astype(np.float32), "directions": directions.astype(np.float32)}


def project(components: dict[str, Array], rows: Array) -> Array:
    """`[..., COMPONENTS]` of `[..., q]` rows, each of at most unit variance on the landmarks."""
    return _rbf_kernel(rows, components["landmarks"]) @ components["directions"]


def _rbf_kernel(rows: Array | np.ndarray, landmarks: Array | np.ndarray) -> Array:
    squared_norms = (rows**2).sum(-1)[..., None] + (landmarks**2).sum(-1)
    products = jnp.matmul(rows, landmarks.T, precision="highest")
    return jnp.exp(2 * products - squared_norms)
