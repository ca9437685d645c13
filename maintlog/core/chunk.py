"""A chunk of a learner's updates as one compiled program, alone or vmapped over a cohort."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from maintlog.core import cohort, mesh
from maintlog.core.keys import ordinary, unrolled
from maintlog.core.learner import LAYOUT, LearnerState, Metrics, Phase
from maintlog.core.mesh import REPLICATED
from maintlog.core.xla.compiling import BRIEF_TRAINING


class Schedule(NamedTuple):
    """Where a chunk stands in its phase.

    Attributes:
        first: The number of its first update in the run.
        updates: The most that it makes.
        left: The updates from its start to the end of the phase.
        rate: The progress that each makes.
    """

    first: Any = np.uint32(0)
    updates: Any = np.int32(0)
    left: Any = np.int32(0)
    rate: Any = np.float32(0)


class Outcome(NamedTuple):
    """What a chunk leaves.

    Attributes:
        state: The learner's.
        metrics: Their means over the chunk.
        finite: Whether the loss and all weights are.
        updates: How many were made.
    """

    state: LearnerState
    metrics: Metrics
    finite: Array
    updates: Array


class _Arguments(NamedTuple):
    state: LearnerState
    update: Partial
    key: Array
    schedule: Schedule


RunChunk: TypeAlias = Callable[[LearnerState, Schedule], Outcome]

_ARGUMENT_SPECS = (LAYOUT, REPLICATED, REPLICATED, REPLICATED)
_OUTCOME_SPECS = Outcome._make(_ARGUMENT_SPECS)


def compile_chunk(phase: Phase, state: LearnerState, key: Array) -> RunChunk:
    """The program of a phase's chunks. It may reuse the buffers of the state that it is given."""
    program = chunk_program(phase)
    update, key = mesh.place(
        (phase.learner.bound_update, key), mesh.make_mesh(phase.learner.devices), REPLICATED
    )
    with mesh.compiling_turn("tracing"):  # The first can then compile while the others trace.
        lowered = program.lower(state, update, key, Schedule())
    members = cohort.current()
    if members is None:
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves((state, update)))
        with mesh.compiling_turn(shapes):
            compiled = lowered.compile()
        return lambda state, schedule: compiled(state, update, key, schedule)

    # A learner may depend on its seed through constants, which the program's text holds.
    digest = hashlib.sha256(lowered.as_text().encode()).digest()
    vmapped = _Vmapped(phase, jax.tree.structure(update))

    def run_chunk(state: LearnerState, schedule: Schedule) -> Outcome:
        return members.call(digest, vmapped, _Arguments(state, update, key, schedule))

    run_chunk(state, Schedule())  # Compiles it, and makes no update.
    return run_chunk


def chunk_program(phase: Phase) -> Any:
    """The jitted `(state, learner.bound_update, key, schedule) -> Outcome`."""
    device_mesh = mesh.make_mesh(phase.learner.devices)
    run = functools.partial(_run, phase)
    options = mesh.CPU_OPTIONS | (BRIEF_TRAINING if phase.is_brief else {})
    specs = _ARGUMENT_SPECS, _OUTCOME_SPECS
    return mesh.sharded(run, device_mesh, *specs, donate=(0,), cpu_options=options)


def _run(
    phase: Phase, state: LearnerState, update: Partial, key: Array, schedule: Schedule
) -> Outcome:
    @jax.jit  # Traced once, for its shapes and for the loop.
    def numbered_update(index: Array, state: LearnerState) -> tuple[LearnerState, Metrics]:
        progress = jnp.clip(phase.span[1] - (schedule.left - index) * schedule.rate, 0.0, 1.0)
        number = schedule.first + index.astype(jnp.uint32)
        return update(state, ordinary(jax.random.fold_in(unrolled(key), number)), progress)

    def unfinished(carry: tuple[Array, LearnerState, Metrics]) -> Array:
        index, state, _ = carry
        return (index < schedule.updates) & jnp.logical_not(phase.learner.finished(state))

    def body(carry: tuple[Array, LearnerState, Metrics]) -> tuple[Array, LearnerState, Metrics]:
        index, state, sums = carry
        state, metrics = numbered_update(index, state)
        return index + 1, state, jax.tree.map(jnp.add, sums, metrics)

    _, names = jax.eval_shape(numbered_update, schedule.updates, state)
    zeros = {name: jnp.zeros(()) for name in names}
    made, state, sums = jax.lax.while_loop(unfinished, body, (jnp.int32(0), state, zeros))
    metrics = mesh.average({name: total / made for name, total in sums.items()})
    watched = jax.tree.leaves((metrics["loss"], state.weights))
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in watched]).all()
    return Outcome(state, metrics, finite, made)


class _Vmapped:
    """Runs the chunks of several runs on one device, as many at a time as its memory takes.

    The runs' programs are the same, so one run's phase and update function serve them all.
    """

    def __init__(self, phase: Phase, update_structure: Any) -> None:
        self._phase = phase
        self._update_structure = update_structure
        self._most_runs = 0  # That it has been asked for.
        self._width = 0  # The runs that the compiled program takes.
        self._compiled: Any = None

    def __call__(self, calls: list[_Arguments]) -> list[Outcome]:
        # With one count for all, the loop need not hold back some runs' states while others go on.
        wanted = [int(call.schedule.updates) for call in calls]
        updates = np.int32(min(filter(None, wanted), default=0))
        calls = [call._replace(update=self._shared(call.update)) for call in calls]
        if len(calls) > self._most_runs:
            self._compile(calls)
        outcomes = []
        for start in range(0, len(calls), self._width):
            batch = calls[start : start + self._width]
            padded = batch + batch[:1] * (self._width - len(batch))
            outcomes += self._compiled(padded, updates)[: len(batch)]
        return outcomes

    def _shared(self, update: Partial) -> Partial:
        return jax.tree.unflatten(self._update_structure, jax.tree.leaves(update))

    def _compile(self, calls: list[_Arguments]) -> None:
        device_mesh = mesh.make_mesh(1)
        program = mesh.sharded(self._run_all, device_mesh, REPLICATED, REPLICATED)
        self._most_runs = self._width = len(calls)
        while True:
            self._compiled = program.lower(calls[: self._width], np.int32(0)).compile()
            if self._width == 1 or _fits(self._compiled, device_mesh.devices.item()):
                return
            self._width //= 2

    def _run_all(self, calls: list[_Arguments], updates: Array) -> list[Outcome]:
        def run(call: _Arguments) -> Outcome:
            schedule = call.schedule._replace(updates=updates)
            return _run(self._phase, call.state, call.update, call.key, schedule)

        def of_run(index: int) -> Outcome:
            return jax.tree.map(lambda leaf: leaf[index], outcomes)

        outcomes = jax.vmap(run)(jax.tree.map(lambda *leaves: jnp.stack(leaves), *calls))
        return [of_run(index) for index in range(len(calls))]


def _fits(compiled: Any, device: Any) -> bool:
    """Whether the device has free memory for a program's outputs and temporary arrays."""
    stats = device.memory_stats()
    if not stats:
        return True
    needs = compiled.memory_analysis()
    free = stats["bytes_limit"] - stats["bytes_in_use"]
    return needs.temp_size_in_bytes + needs.output_size_in_bytes <= free
