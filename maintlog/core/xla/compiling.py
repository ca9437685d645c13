"""Ways to wait less for the compiler."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

_QUICK = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):  # Its older code generator is the quicker; later it is gone.
    _QUICK["xla_cpu_use_fusion_emitters"] = False

quick_jit: Any = functools.partial(jax.jit, compiler_options=_QUICK)
"""For a program that takes far less time to run than to compile well."""


def in_background(lowered: jax.stages.Lowered) -> Future:
    """Compiles while the caller lowers and compiles the next program, from `lowered.out_info`."""
    pool = ThreadPoolExecutor(1)
    compiled = pool.submit(lowered.compile)
    pool.shutdown(wait=False)
    return compiled
