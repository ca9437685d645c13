"""Applies a jitted function to any number of rows."""

from collections.abc import Callable

import jax
import numpy as np

from maintlog.core import mesh
from maintlog.core.environment import PyTree

_LEAST_ROWS = 8  # For each device.


def in_blocks(
    function: Callable[..., PyTree],
    inputs: Callable[[np.ndarray], tuple],
    rows: np.ndarray,
    size: int,
) -> PyTree:
    """Joins a jitted `function(*inputs(block))` over blocks of `rows`, each split over the devices.

    Inputs and outputs have a row for each of the block's. Blocks have one size, to compile once.
    """
    device_mesh = mesh.make_mesh(mesh.even_split(size, _LEAST_ROWS))
    outputs = []
    for start in range(0, len(rows), size):
        block = np.resize(rows[start : start + size], size)
        outputs.append(function(*mesh.place(inputs(block), device_mesh, mesh.SHARDED)))
    return jax.tree.map(lambda *blocks: np.concatenate(blocks)[: len(rows)], *mesh.fetch(outputs))
