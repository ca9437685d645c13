"""Simulated annealing: runs jobs in parallel, one on each core, in short chunks as they cool."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from maintlog.core import mesh
from maintlog.core.evaluator import OnProgress
from maintlog.core.xla import sequential
from maintlog.routing.solver.jobs import Job

# The temperature falls between chunks, and only there can Ctrl-C end the search.
_CHUNKS = 40
_MIN_CHUNK_SECONDS = 0.003
_MAX_CHUNK_SECONDS = 0.2
_MIN_CHUNK_ITERATIONS = 16
_MAX_CHUNK_ITERATIONS = 20_000
_MAX_CHUNK_GROWTH = 16
_CALL_SECONDS = 2e-4  # With less time left, another chunk is not worth its call.
_USUAL_RATE = 200_000  # Iterations a second, to choose the first temperature.
_MIN_TEMPERATURE = 1e-3  # For stops that all lie at one point.


class Effort(NamedTuple):
    """`iterations` of each chain if given, which repeats exactly; else `seconds`."""

    seconds: float
    iterations: int | None = None


class Annealed(NamedTuple):
    """Each job's routes, the iterations of each, and whether Ctrl-C ended them."""

    routes: list[list[np.ndarray]]
    iterations: int
    interrupted: bool


def cores() -> int:
    """How many jobs can run at a time."""
    return len(jax.local_devices(backend="cpu"))


def anneal(
    jobs: Sequence[Job], seeds: Sequence[int], effort: Effort, on_progress: OnProgress | None
) -> Annealed:
    """The jobs must have one search and one size. Compilation does not count toward the time."""
    pace = _Pace(effort)
    inputs = [
        (job.initial_state(seed), job.data, job.rules)
        for job, seed in zip(jobs, seeds, strict=True)
    ]
    state, data, rules = jax.tree.map(lambda *rows: np.stack(rows), *inputs)
    hottest, coldest = _temperatures(jobs, effort)
    interrupted = False
    try:
        compiling_since = time.perf_counter()
        leaves, structure = jax.tree.flatten(
            (state, data, rules, np.zeros(len(jobs), np.int32), hottest)
        )
        shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
        run_chunk, device_mesh = _compile(jobs[0].search, structure, shapes)
        pace.started += time.perf_counter() - compiling_since
        state, data, rules = mesh.place((state, data, rules), device_mesh, mesh.SHARDED)
        while pace.progress < 1:
            chunk_started = time.perf_counter()
            temperature = hottest * (coldest / hottest) ** pace.progress
            iterations = np.full(len(jobs), pace.chunk, np.int32)
            state = jax.block_until_ready(run_chunk(state, data, rules, iterations, temperature))
            pace.finish_chunk(chunk_started)
            if on_progress:
                on_progress(min(pace.progress, 1), {})
    except KeyboardInterrupt:
        interrupted = True

    def fetch(row: int, name: str) -> np.ndarray:
        return np.asarray(state[name])[row]

    routes = [job.routes(functools.partial(fetch, row)) for row, job in enumerate(jobs)]
    return Annealed(routes, pace.done, interrupted)


class _Pace:
    """Divides an effort into chunks.

    Attributes:
        chunk: The iterations of the next one.
        done: Those of all so far.
        progress: The fraction of the effort that is spent.
    """

    def __init__(self, effort: Effort) -> None:
        self.effort = effort
        self.started = time.perf_counter()
        self.done = 0
        self.progress = 0.0
        self.chunk = _MIN_CHUNK_ITERATIONS
        if effort.iterations is not None:
            self.chunk = min(math.ceil(effort.iterations / _CHUNKS), _MAX_CHUNK_ITERATIONS)

    def finish_chunk(self, chunk_started: float) -> None:
        seconds, iterations = self.effort
        self.done += self.chunk
        if iterations is not None:
            self.progress = self.done / iterations
            self.chunk = min(self.chunk, iterations - self.done)
            return
        now = time.perf_counter()
        elapsed = now - self.started
        self.progress = (elapsed + _CALL_SECONDS) / max(seconds, 1e-9)
        chunk_seconds = np.clip(seconds / _CHUNKS, _MIN_CHUNK_SECONDS, _MAX_CHUNK_SECONDS)
        growth = min(chunk_seconds, seconds - elapsed) / (now - chunk_started)
        self.chunk = max(_MIN_CHUNK_ITERATIONS, int(self.chunk * min(growth, _MAX_CHUNK_GROWTH)))


def _temperatures(jobs: Sequence[Job], effort: Effort) -> tuple[np.ndarray, np.ndarray]:
    """Each job's first and last. A short search starts cooler, as it could not settle again."""
    start, end, ample_seconds = np.array([job.cooling for job in jobs]).T + _MIN_TEMPERATURE
    seconds = effort.seconds if effort.iterations is None else effort.iterations / _USUAL_RATE
    start = np.maximum(start * np.minimum(seconds / ample_seconds, 1) ** 0.5, end)
    return start.astype(np.float32), end.astype(np.float32)


@functools.cache
def _compile(search: Callable[..., Any], structure: Any, shapes: tuple) -> tuple[Any, Mesh]:
    """One chunk of `search` on as many cores as its arguments have rows."""
    devices = jax.local_devices(backend="cpu")[: shapes[0].shape[0]]
    device_mesh = Mesh(np.array(devices), (mesh.AXIS,))

    def chunk(*arguments: Any) -> Any:
        state = sequential.native(search)(*jax.tree.map(lambda rows: rows[0], arguments))
        return jax.tree.map(lambda value: value[None], state)

    sharded = mesh.sharded(
        chunk, device_mesh, mesh.SHARDED, mesh.SHARDED, options=sequential.COMPILER_OPTIONS
    )
    return sharded.lower(*structure.unflatten(shapes)).compile(), device_mesh
