"""CORAL and transfer component analysis (TCA), on single rows (thesis section 4.6.3)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.rul.features.matrices import matrix_power

COMPONENTS = 20
LANDMARKS = 1000
"""The rows that TCA is fitted on, half from each domain. Its cost is cubic in their number."""

_LEAST_VARIANCE = 1e-3  # Of the first component's, so that scaling does not blow up rounding noise.


def coral(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Whitens the `[N, q]` rows of `source`, and recolours them with the covariance of `target`.

    As in the method's paper, both covariances have the identity added. So the alignment is partial
    on standardised inputs, and slight on inputs whose variances are far below 1.
    """
    identity = np.eye(source.shape[1])
    whitening = matrix_power(np.cov(source.T) + identity, -0.5)
    recolouring = matrix_power(np.cov(target.T) + identity, 0.5)
    return source @ whitening @ recolouring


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
