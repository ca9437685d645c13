"""Runs jobs side by side, one on each core, in short chunks as the temperature falls."""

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

_CHUNKS = 40
_CHUNK_SECONDS = (0.003, 0.2)
_USUAL_RATE = 200_000  # Iterations a second, to choose the first temperature.
_MOST_STEPS = 20_000  # In a chunk, which cannot be interrupted.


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
    return len(jax.local_devices(backend="cpu"))


@functools.cache
def _compile(search: Callable[..., Any], structure: Any, shapes: tuple) -> tuple[Any, Mesh]:
    grid = Mesh(np.array(jax.local_devices(backend="cpu")[: shapes[0].shape[0]]), (mesh.AXIS,))

    def chunk(*arguments: Any) -> Any:
        state = sequential.native(search)(*jax.tree.map(lambda rows: rows[0], arguments))
        return jax.tree.map(lambda value: value[None], state)

    compiled = mesh.sharded(
        chunk, grid, mesh.SHARDED, mesh.SHARDED, options=sequential.COMPILER_OPTIONS
    )
    return compiled.lower(*structure.unflatten(shapes)).compile(), grid


def anneal(
    jobs: Sequence[Job], seeds: Sequence[int], effort: Effort, on_progress: OnProgress | None
) -> Annealed:
    """The jobs must have one search and one size. Compilation does not count toward the time."""
    started = time.perf_counter()
    starts = [
        (job.first(seed), job.landscape, job.rules) for job, seed in zip(jobs, seeds, strict=True)
    ]
    given = jax.tree.map(lambda *rows: np.stack(rows), *starts)
    hot, cold, ample = np.array([job.heat for job in jobs]).T + 1e-3
    allowed = effort.seconds if effort.iterations is None else effort.iterations / _USUAL_RATE
    hot = np.maximum(hot * np.minimum(allowed / ample, 1) ** 0.5, cold)
    hot, cold = hot.astype(np.float32), cold.astype(np.float32)
    leaves, structure = jax.tree.flatten((*given, np.zeros(len(jobs), np.int32), hot))
    state, done, interrupted = given[0], 0, False
    try:
        paused = time.perf_counter()
        chunk, grid = _compile(
            jobs[0].search,
            structure,
            tuple(jax.ShapeDtypeStruct(one.shape, one.dtype) for one in leaves),
        )
        started += time.perf_counter() - paused
        state, *fixed = mesh.place(given, grid, mesh.SHARDED)
        target, progress = np.clip(effort.seconds / _CHUNKS, *_CHUNK_SECONDS), 0.0
        steps = (
            16
            if effort.iterations is None
            else min(math.ceil(effort.iterations / _CHUNKS), _MOST_STEPS)
        )
        while progress < 1:
            ticked, heat = time.perf_counter(), hot * (cold / hot) ** progress
            state = jax.block_until_ready(
                chunk(state, *fixed, np.full(len(jobs), steps, np.int32), heat)
            )
            done, now = done + steps, time.perf_counter()
            if effort.iterations is None:
                progress = (now - started + 2e-4) / max(effort.seconds, 1e-9)
                wanted = min(target, started + effort.seconds - now) / (now - ticked)
                steps = max(16, int(steps * min(wanted, 16)))
            else:
                progress, steps = done / effort.iterations, min(steps, effort.iterations - done)
            if on_progress:
                on_progress(min(progress, 1), {})
    except KeyboardInterrupt:
        interrupted = True
    final = {
        name: np.asarray(state[name])
        for name in ("best", "next", "record", "open")
        if name in state
    }
    routes = [
        job.routes({name: rows[index] for name, rows in final.items()})
        for index, job in enumerate(jobs)
    ]
    return Annealed(routes, done, interrupted)
