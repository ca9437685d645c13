"""Tells a CPU from an accelerator, so that what is meant for the one stays off the other."""

from typing import TypeVar

import jax

Tree = TypeVar("Tree")


def on_cpu() -> bool:
    """Whether programs are compiled for the CPU. Asking starts JAX, so never ask on import."""
    return jax.default_backend() == "cpu"


def materialise_on_cpu(arrays: Tree) -> Tree:
    """Makes a CPU store the arrays, where XLA would compute them again for each reader.

    An accelerator is better off with the fused form, as each stored array costs it a kernel.
    """
    return jax.lax.optimization_barrier(arrays) if on_cpu() else arrays
