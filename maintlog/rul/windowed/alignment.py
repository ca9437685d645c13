"""CORAL and transfer component analysis, on single rows (thesis section 4.6.3)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

COMPONENTS = 20
LANDMARKS = 1000


def matrix_power(symmetric: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * values**power @ vectors.T


def coral(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`source` with the covariance of `target`. As in CORAL, each has the identity added."""
    own, other = (np.cov(rows.T) + np.eye(rows.shape[1]) for rows in (source, target))
    return source @ matrix_power(own, -0.5) @ matrix_power(other, 0.5)


def transfer_components(source: np.ndarray, target: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """TCA with an RBF kernel and λ = γ = 1, fitted on `LANDMARKS` rows. See `project`."""
    from scipy.linalg import eigh  # Slow to import.

    generator, half = np.random.default_rng(seed), LANDMARKS // 2
    landmarks = np.concatenate([generator.choice(rows, half) for rows in (source, target)])
    kernel = np.asarray(_kernel(landmarks, landmarks), np.float64)
    mismatch = kernel[:, :half].mean(axis=1) - kernel[:, half:].mean(axis=1)
    centred = kernel - kernel.mean(axis=0)
    variances, directions = eigh(
        centred.T @ centred,
        np.outer(mismatch, mismatch) + np.eye(LANDMARKS),
        subset_by_index=(LANDMARKS - COMPONENTS, LANDMARKS - 1),
    )
    directions *= np.sqrt(LANDMARKS / np.maximum(variances, 1e-3 * variances.max() + 1e-9))
    return {"landmarks": landmarks.astype("f"), "directions": directions.astype("f")}


def project(components: dict[str, Array], rows: Array) -> Array:
    """`[..., COMPONENTS]`, each of at most unit variance on the landmarks."""
    return _kernel(rows, components["landmarks"]) @ components["directions"]


def _kernel(rows: Array | np.ndarray, landmarks: Array | np.ndarray) -> Array:
    squares = (rows**2).sum(-1)[..., None] + (landmarks**2).sum(-1)
    return jnp.exp(2 * jnp.matmul(rows, landmarks.T, precision="highest") - squares)
