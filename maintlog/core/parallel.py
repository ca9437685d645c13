"""Runs independent jobs side by side, each on devices of its own.

Devices that share one small job wait for each other at every step, and for its compilation.
"""

import queue
import statistics
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

import jax

from maintlog.core import mesh
from maintlog.core.evaluator import OnProgress

Outcome = TypeVar("Outcome")

_MOST_COPIED = 400_000_000  # Bytes. Work on them takes several times as many.


def parallel_map(
    job: Callable[[int, OnProgress], Outcome],
    count: int,
    on_progress: OnProgress | None,
    bytes_per_job: int = 0,
) -> list[Outcome]:
    """`job(index, on_progress)` for each index below `count`.

    If one fails, or on Ctrl-C, the others stop when they next report. Every lane has equally many
    devices, so it does not matter which one a job gets. Several processes make one lane.
    Where each job works on its own copy of `copied` bytes of data, fewer run at once.
    """
    devices = mesh.own_devices()
    room = max(1, _MOST_COPIED // max(bytes_per_job, 1))
    lanes = min(count, len(devices), room) if jax.process_count() == 1 else 1
    width, free = len(devices) // lanes, queue.SimpleQueue[list[int]]()
    for lane in range(lanes):
        free.put(devices[lane * width :][:width])
    done, stop = [0.0] * count, threading.Event()

    def run(index: int) -> Outcome:
        def report(progress: float, metrics: dict[str, float]) -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            done[index] = progress
            if on_progress:
                on_progress(statistics.fmean(done), metrics)

        with mesh.confined(lane := free.get()):
            try:
                return job(index, report)
            finally:
                free.put(lane)

    pool = ThreadPoolExecutor(lanes)
    with warnings.catch_warnings():  # Jobs that each do this may restore each other's filters.
        try:
            futures = [pool.submit(run, index) for index in range(count)]
            for future in as_completed(futures):
                future.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
