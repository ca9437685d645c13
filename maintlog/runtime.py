"""Process-wide settings, which only a program's entry point should apply."""

import contextlib
import ctypes
import gc
import math
import os
import platform
from pathlib import Path

_XLA_FLAGS = (
    # Compiles a small loop into one native function, in place of a dispatch for each operation.
    # A higher threshold takes in loops with matrix products, which then run 50 times slower.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=32768",
    "--xla_cpu_prefer_vector_width=512",
    # Devices that wait 40 s for each other would abort the process, as after Ctrl-Z.
    "--xla_cpu_collective_call_terminate_timeout_seconds=100000000",
)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_CGROUP = Path("/sys/fs/cgroup")
# The files that hold a CPU quota and its period, in versions 2 and 1 of Linux's control groups.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def configure() -> None:
    """Applies the command's speed settings. Call it before JAX first computes anything.

    Each CPU core that a container's quota allows becomes a device, compiled programs are cached on
    disk, freed memory is kept for reuse, and garbage is collected less often. On an accelerator,
    matrix products keep all of float32's digits, except in the built-in networks. `XLA_FLAGS` and
    JAX's own environment variables prevail where they are set, except for `JAX_ENABLE_X64`:
    programs and checkpoints are of 32 bits, and what needs 64 asks for them itself.
    """
    gc.set_threshold(100_000)  # Importing and tracing make many objects, and little garbage.
    # NumPy's products are small here, and its threads would spin on cores that others need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    import jax
    import platformdirs

    given = os.environ.get("XLA_FLAGS", "")
    ours = [flag for flag in _XLA_FLAGS if flag.partition("=")[0] not in given]
    os.environ["XLA_FLAGS"] = " ".join([*ours, given]).strip()
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in given:
        jax.config.update("jax_num_cpu_devices", _usable_cores())
    jax.config.update("jax_enable_x64", False)
    if jax.config.values["jax_default_matmul_precision"] is None:
        # A GPU would round the operands of every product to three digits. Only networks bear that.
        jax.config.update("jax_default_matmul_precision", "highest")
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("maintlog"))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    if platform.libc_ver()[0] == "glibc":
        # By default each large buffer is unmapped after use, and page-faulted in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _usable_cores() -> int:
    """Those that the process may run on, or as many as its quota of CPU time keeps busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # No quota is written as `max`, or as -1.
            quota, period = map(int, " ".join((_CGROUP / one).read_text() for one in names).split())
            if quota > 0:
                return min(cores or 1, math.ceil(quota / period))
    return cores or 1
