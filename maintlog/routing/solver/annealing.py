"""Simulated annealing: runs jobs' tasks in parallel, one on each core, in short rounds."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from maintlog.core import mesh
from maintlog.core.evaluator import OnProgress
from maintlog.core.xla import sequential

# Only between rounds can the cores share their work, or Ctrl-C end the search.
_ROUNDS = 100
_MIN_ROUND_SECONDS = 0.005
_MAX_ROUND_SECONDS = 0.2
_MIN_ROUND_ITERATIONS = 16
_MIN_COUNTED_ROUND = 200  # Where the effort is a number of iterations.
_MAX_COUNTED_ROUND = 20_000
_MAX_ROUND_GROWTH = 16
_CALL_SECONDS = 2e-4  # With less time left, another round is not worth its call.
_USUAL_RATE = 200_000  # Iterations a second, to choose the first temperature.
_MIN_TEMPERATURE = 1e-3  # For stops that all lie at one point.
_MAX_BYTES = 2**30  # Each core has a copy of its problem, and fewer work if these would be more.


class Effort(NamedTuple):
    """`iterations` of each core if given, which repeats exactly; else `seconds`."""

    seconds: float
    iterations: int | None = None


class Round(NamedTuple):
    """Its iterations; the fractions of the effort at which it begins and ends; and that effort."""

    iterations: int
    begin: float
    end: float
    seconds: float


class Cooling(NamedTuple):
    """The first and the last temperature. With less time than `seconds` it starts cooler."""

    start: float
    end: float
    seconds: float

    def at(self, progress: float, seconds: float) -> float:
        """The temperature when a fraction of the effort is spent. It falls geometrically."""
        coldest = self.end + _MIN_TEMPERATURE
        hottest = max(self.start * min(seconds / self.seconds, 1) ** 0.5, coldest)
        return hottest * (coldest / hottest) ** progress


class Job(Protocol):
    """The search of one problem, which gives out tasks and gathers their outcomes.

    Attributes:
        search: `(task, *inputs) -> outcome`, a program for `sequential.native`.
        inputs: Those that never change.
        useful_cores: The most that it can keep busy.
    """

    search: Callable[..., Any]
    inputs: tuple[Any, ...]
    useful_cores: int

    def tasks(self, cores: int, this_round: Round) -> list[Any]:
        """One for each core. All their arrays are `int32` or `float32`."""

    def gather(self, outcomes: list[Any]) -> None:
        """Takes in what the last tasks gave."""

    def plan(self) -> list[np.ndarray]:
        """The best so far: each vehicle's positions in the stops."""


class Annealed(NamedTuple):
    """The iterations of each core, and whether Ctrl-C ended them."""

    iterations: int
    interrupted: bool


def cores() -> int:
    """How many tasks can run at a time."""
    return len(jax.local_devices(backend="cpu"))


def affordable_cores(job: Job) -> int:
    """How many of them can each have a copy of the job's inputs."""
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(job.inputs))
    return max(1, min(cores(), _MAX_BYTES // size))


def form(job: Job) -> Any:
    """Jobs of one form can share a compiled program."""
    leaves, structure = jax.tree.flatten(job.inputs)
    return job.search, structure, [leaf.shape for leaf in leaves]


def anneal(
    jobs: Sequence[Job], cores_each: int, effort: Effort, on_progress: OnProgress | None
) -> Annealed:
    """The jobs must have one `form`. Compilation does not count toward the time."""
    pace = _Pace(effort)
    run = None
    try:
        while pace.progress < 1:
            this_round = pace.begin_round()
            tasks = [task for job in jobs for task in job.tasks(cores_each, this_round)]
            if run is None:
                inputs = [job.inputs for job in jobs for _ in range(cores_each)]
                run = _Runner(jobs[0].search, tasks[0], inputs)
                pace.overlook(run.compile_seconds)
            outcomes = run(tasks)
            for index, job in enumerate(jobs):
                job.gather(outcomes[index * cores_each : (index + 1) * cores_each])
            pace.finish_round()
            if on_progress:
                on_progress(min(pace.progress, 1), {})
    except KeyboardInterrupt:
        return Annealed(pace.done, True)
    return Annealed(pace.done, False)


class _Pace:
    """Divides an effort into rounds.

    Attributes:
        iterations: Those of the next round.
        done: Those of all so far.
        progress: The fraction of the effort that is spent.
    """

    def __init__(self, effort: Effort) -> None:
        self.effort = effort
        self.started = self.round_started = time.perf_counter()
        self.done = 0
        self.progress = self.step = 0.0
        self.iterations = _MIN_ROUND_ITERATIONS
        if effort.iterations is not None:
            share = np.clip(
                math.ceil(effort.iterations / _ROUNDS), _MIN_COUNTED_ROUND, _MAX_COUNTED_ROUND
            )
            self.iterations = min(int(share), effort.iterations)

    def overlook(self, seconds: float) -> None:
        self.started += seconds
        self.round_started += seconds

    def begin_round(self) -> Round:
        seconds, iterations = self.effort
        self.round_started = time.perf_counter()
        if iterations is not None:
            seconds, self.step = iterations / _USUAL_RATE, self.iterations / iterations
        return Round(self.iterations, self.progress, min(self.progress + self.step, 1), seconds)

    def finish_round(self) -> None:
        seconds, iterations = self.effort
        self.done += self.iterations
        if iterations is not None:
            self.progress = self.done / iterations
            self.iterations = min(self.iterations, iterations - self.done)
            return
        now = time.perf_counter()
        elapsed, taken = now - self.started, now - self.round_started
        seconds = max(seconds, 1e-9)
        self.progress = (elapsed + _CALL_SECONDS) / seconds
        wanted = np.clip(seconds / _ROUNDS, _MIN_ROUND_SECONDS, _MAX_ROUND_SECONDS)
        growth = min(min(wanted, seconds - elapsed) / taken, _MAX_ROUND_GROWTH)
        self.step = growth * taken / seconds
        self.iterations = max(_MIN_ROUND_ITERATIONS, int(self.iterations * growth))


class _Layout(NamedTuple):
    """How a tree of 32-bit arrays lies in one vector, which is quicker to pass than they are."""

    structure: Any
    leaves: tuple[jax.ShapeDtypeStruct, ...]

    @staticmethod
    def of(tree: Any) -> "_Layout":
        leaves, structure = jax.tree.flatten(tree)
        return _Layout(structure, tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves))

    def unpack(self, vector: Any) -> Any:
        leaves, start = [], 0
        for leaf in self.leaves:
            size = math.prod(leaf.shape)
            leaves.append(vector[start : start + size].view(leaf.dtype).reshape(leaf.shape))
            start += size
        return self.structure.unflatten(leaves)


class _Runner:
    """Runs a search on as many cores as it has inputs, which stay there."""

    def __init__(self, search: Callable[..., Any], task: Any, inputs: list[Any]) -> None:
        started = time.perf_counter()
        compiled = _compile(search, _Layout.of(task), _Layout.of(inputs[0]), len(inputs))
        self.compile_seconds = time.perf_counter() - started
        self.program, device_mesh, self.outcome = compiled
        sharding = jax.NamedSharding(device_mesh, mesh.SHARDED)

        def place(*rows: np.ndarray) -> Array:
            shape = (len(rows), *rows[0].shape)
            shards = jax.device_put([row[None] for row in rows], list(device_mesh.devices))
            return jax.make_array_from_single_device_arrays(shape, sharding, shards)

        self.inputs = jax.tree.map(place, *inputs)

    def __call__(self, tasks: list[Any]) -> list[Any]:
        vectors = [
            np.concatenate([leaf.ravel().view(np.int32) for leaf in jax.tree.leaves(task)])
            for task in tasks
        ]
        outcomes = np.asarray(self.program(np.stack(vectors), self.inputs))
        return [self.outcome.unpack(vector) for vector in outcomes]


@functools.cache
def _compile(
    search: Callable[..., Any], task: _Layout, inputs: _Layout, count: int
) -> tuple[Any, Mesh, _Layout]:
    """One round of `search` on `count` cores; their mesh; and the layout of an outcome."""
    device_mesh = Mesh(np.array(jax.local_devices(backend="cpu")[:count]), (mesh.AXIS,))
    layouts = []

    def packed_search(vector: Array, given: Any) -> Array:
        outcome = search(task.unpack(vector), *given)
        layouts.append(_Layout.of(outcome))
        leaves = jax.tree.leaves(outcome)
        return jnp.concatenate([lax.bitcast_convert_type(x, jnp.int32).ravel() for x in leaves])

    def run_round(*arguments: Any) -> Array:
        own = jax.tree.map(lambda rows: rows[0], arguments)
        return sequential.native(packed_search)(*own)[None]

    sharded = mesh.sharded(
        run_round, device_mesh, mesh.SHARDED, mesh.SHARDED, cpu_options=sequential.COMPILER_OPTIONS
    )
    vectors = jax.ShapeDtypeStruct((count, sum(leaf.size for leaf in task.leaves)), np.int32)
    stacked = [jax.ShapeDtypeStruct((count, *leaf.shape), leaf.dtype) for leaf in inputs.leaves]
    program = sharded.lower(vectors, inputs.structure.unflatten(stacked)).compile()
    return program, device_mesh, layouts[0]
