"""Ways to wait less for the compiler."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from maintlog.core.xla.backend import on_cpu

_QUICK = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):  # Its older code generator is the quicker; later it is gone.
    _QUICK["xla_cpu_use_fusion_emitters"] = False

BRIEF_TRAINING = {"xla_backend_optimization_level": 1}
"""A CPU's options for a training of seconds. It compiles sooner, and runs as fast."""
BRIEF_RUN = _QUICK | BRIEF_TRAINING
"""The same for a simulation, which then compiles in about half the time."""


def quick_jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, for a program that takes a CPU far less time to run than to compile well."""
    return jax.jit(function, compiler_options=_QUICK if on_cpu() else None, **options)


def in_background(lowered: jax.stages.Lowered) -> Future:
    """Compiles while the caller lowers and compiles the next program, from `lowered.out_info`."""
    pool = ThreadPoolExecutor(1)
    compiled = pool.submit(lowered.compile)
    pool.shutdown(wait=False)
    return compiled
