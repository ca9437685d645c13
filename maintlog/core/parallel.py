"""Runs independent jobs in parallel, each on devices of its own.

Devices that share one small job wait for each other at every step, and for its compilation.
"""

import queue
import statistics
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

import jax

from maintlog.core import mesh
from maintlog.core.cohort import Cohort
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.xla.backend import on_cpu

Outcome = TypeVar("Outcome")

_MOST_BYTES = 400_000_000  # Of the running jobs' data. Work on it takes several times as much.
_SMALL_BYTES = 60_000_000  # Jobs with so little data in all may outnumber the cores...
_JOBS_FOR_A_CORE = 3  # ...by this much, so that none idles while a job waits for the compiler.
_MOST_VMAPPED = 16  # Each job keeps its state on the device, and a thread.


def parallel_map(
    job: Callable[[int, OnProgress], Outcome],
    count: int,
    on_progress: OnProgress | None,
    bytes_per_job: int = 0,
) -> list[Outcome]:
    """Runs jobs in threads, each of which has an equal share of the devices.

    If one fails, or on Ctrl-C, the others stop when they next report. With several processes the
    jobs run in turn, each on all devices.

    Args:
        job: `(index, on_progress) -> outcome`.
        count: The number of jobs.
        on_progress: Is told the mean of their progress.
        bytes_per_job: The size of the data that each copies. Where it is large, fewer run at once.

    Returns:
        The outcomes, by index.
    """
    devices = mesh.own_devices()
    fit_in_memory = max(1, _MOST_BYTES // max(bytes_per_job, 1))
    workers = min(count, len(devices), fit_in_memory) if jax.process_count() == 1 else 1
    share = len(devices) // workers
    free_devices = queue.SimpleQueue[list[int]]()
    for worker in range(workers):
        free_devices.put(devices[worker * share : (worker + 1) * share])

    def run(index: int, on_progress: OnProgress) -> Outcome:
        taken = free_devices.get()
        try:
            with mesh.confined(taken):
                return job(index, on_progress)
        finally:
            free_devices.put(taken)

    return _in_threads(run, count, workers, on_progress)


def map_folds(
    job: Callable[[int, OnProgress], Outcome],
    count: int,
    on_progress: OnProgress | None,
    bytes_per_job: int,
) -> list[Outcome]:
    """`parallel_map` of jobs that need the same programs, as the folds of a validation do.

    A program is compiled for one device, but a CPU's device runs the programs of several threads
    at once. So where there are fewer cores than jobs, all use the first device and compile once.
    """
    devices = mesh.own_devices()
    if not (on_cpu() and jax.process_count() == 1 and 1 < len(devices) < count):
        return parallel_map(job, count, on_progress, bytes_per_job)
    size = max(bytes_per_job, 1)
    workers = max(len(devices), min(_JOBS_FOR_A_CORE * len(devices), _SMALL_BYTES // size))
    workers = min(workers, max(1, _MOST_BYTES // size))

    def run(index: int, on_progress: OnProgress) -> Outcome:
        with mesh.confined(devices[:1] if workers > 1 else devices):
            return job(index, on_progress)

    return _in_threads(run, count, workers, on_progress)


def overlapped(
    jobs: Sequence[Callable[[OnProgress], Any]], on_progress: OnProgress | None
) -> list[Any]:
    """Runs jobs in threads that all use all devices, so that one compiles while another runs.

    Their programs must exchange nothing between devices, where two could wait for each other.
    With one device, or several processes, the jobs run in turn.
    """
    devices = mesh.own_devices()
    workers = min(len(jobs), len(devices)) if jax.process_count() == 1 else 1

    def run(index: int, on_progress: OnProgress) -> Any:
        with mesh.confined(devices):
            return jobs[index](on_progress)

    return _in_threads(run, len(jobs), workers, on_progress)


def map_seeds(
    job: Callable[[int, OnProgress], Outcome], count: int, on_progress: OnProgress | None
) -> list[Outcome]:
    """`parallel_map` of training jobs, except on a single accelerator.

    There the jobs form cohorts, in which those that differ only in their arrays, as seeds do, have
    their updates vmapped. On a CPU that does not pay.
    """
    if on_cpu() or len(mesh.own_devices()) > 1 or jax.process_count() > 1:
        return parallel_map(job, count, on_progress)
    devices = mesh.own_devices()

    def run_cohort(first: int, members: int) -> list[Outcome]:
        cohort = Cohort(members)

        def run(member: int, on_progress: OnProgress) -> Outcome:
            with cohort.membership(), mesh.confined(devices):
                return job(first + member, on_progress)

        progress = part_of(on_progress, first / members, count / members)
        return _in_threads(run, members, members, progress)

    outcomes = []
    for first in range(0, count, _MOST_VMAPPED):
        outcomes += run_cohort(first, min(_MOST_VMAPPED, count - first))
    return outcomes


def _in_threads(
    job: Callable[[int, OnProgress], Outcome],
    count: int,
    workers: int,
    on_progress: OnProgress | None,
) -> list[Outcome]:
    fractions_done = [0.0] * count
    stop = threading.Event()

    def run(index: int) -> Outcome:
        def report(progress: float, metrics: dict[str, float]) -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            fractions_done[index] = progress
            if on_progress:
                on_progress(statistics.fmean(fractions_done), metrics)

        return job(index, report)

    pool = ThreadPoolExecutor(workers)
    with warnings.catch_warnings():  # Jobs that each do this may restore each other's filters.
        try:
            futures = [pool.submit(run, index) for index in range(count)]
            for future in as_completed(futures):
                future.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=workers < count)  # A cohort waits for all its members.
    return [future.result() for future in futures]
