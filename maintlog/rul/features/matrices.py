"""Small matrices: the form in which `run.json` stores them, and some linear algebra."""

from typing import TypeAlias

import numpy as np

Vector: TypeAlias = tuple[float, ...]
Matrix: TypeAlias = tuple[Vector, ...]


def as_vector(array: np.ndarray, digits: int = 10) -> Vector:
    """Plain numbers, rounded so that sums taken in another order give the same model."""
    return tuple(float(f"{value:.{digits}g}") for value in array)


def as_matrix(array: np.ndarray) -> Matrix:
    """Each row as `as_vector` gives it."""
    return tuple(as_vector(row) for row in array)


def matrix_power(symmetric: np.ndarray, power: float) -> np.ndarray:
    """Any real power of a positive definite matrix, by its eigendecomposition."""
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric)
    return eigenvectors * eigenvalues**power @ eigenvectors.T


def second_moments(values: np.ndarray) -> np.ndarray:
    """`[S, S]` mean products of `[N, S]` columns, each over the rows that have both."""
    if not np.isnan(values).any():
        return values.T @ values / max(len(values), 1)
    present = (~np.isnan(values)).astype(float)
    filled = np.nan_to_num(values)
    return filled.T @ filled / np.maximum(present.T @ present, 1)
