"""Process-wide settings, which only a program's entry point should apply."""

import ctypes
import gc
import os
import platform
import re

from maintlog.core.errors import InputError

_XLA_FLAGS = (
    # Compiles a small loop into one native function, in place of a dispatch for each operation.
    # A higher threshold takes in loops with matrix products, which then run 50 times slower.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=32768",
    "--xla_cpu_prefer_vector_width=512",
    # Devices that wait 40 s for each other would abort the process, as after Ctrl-Z.
    "--xla_cpu_collective_call_terminate_timeout_seconds=100000000",
)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def configure() -> None:
    """Applies the command's speed settings. Call it before JAX first computes anything.

    Each CPU core becomes a device, compiled programs are cached on disk, freed memory is kept for
    reuse, and garbage is collected less often. `XLA_FLAGS` and JAX's own environment variables
    prevail where they are set.
    """
    gc.set_threshold(100_000)  # Importing and tracing make many objects, and little garbage.

    import jax
    import platformdirs

    given = os.environ.get("XLA_FLAGS", "")
    ours = [flag for flag in _XLA_FLAGS if flag.partition("=")[0] not in given]
    os.environ["XLA_FLAGS"] = " ".join([*ours, given]).strip()
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in given:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        jax.config.update("jax_num_cpu_devices", cores or 1)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("maintlog"))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    if platform.libc_ver()[0] == "glibc":
        # By default each large buffer is unmapped after use, and page-faulted in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def join(coordinator: str, processes: int | None = None, process_id: int | None = None) -> None:
    """Makes this one of several processes that share all batches. Call it after `configure`.

    Args:
        coordinator: `HOST:PORT` of process 0, which listens on that address alone.
        processes: Their number. JAX reads this and the next from SLURM or Open MPI.
        process_id: From 0.

    Raises:
        InputError: If the address or the numbers cannot be right.
    """
    import jax

    if not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"the coordinator must be HOST:PORT, not {coordinator!r}")
    try:
        jax.distributed.initialize(
            coordinator, processes, process_id, coordinator_bind_address=coordinator
        )
    except ValueError as error:
        raise InputError(f"--processes and --process-id: {error}") from error
