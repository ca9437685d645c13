"""The training loop: jitted chunks of updates, until a budget of samples or minutes is spent."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from maintlog.core import mesh
from maintlog.core.chunk import RunChunk, Schedule, compile_chunk
from maintlog.core.environment import PyTree
from maintlog.core.errors import DivergedError, InputError, check_range
from maintlog.core.learner import LAYOUT, Learner, LearnerState, Phase
from maintlog.core.mesh import REPLICATED

_CHUNK_SECONDS = 0.5  # Between reports, and chances to save or to stop on Ctrl-C.
_MOST_UPDATES = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Budget:
    """How long to train. Exactly one field is given.

    Attributes:
        samples: Steps of one environment, or examples. Such a run repeats exactly.
        minutes: Of training time, without compilation.
    """

    samples: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if (self.samples is None) == (self.minutes is None):
            raise InputError("give a budget of samples or of minutes, not both")
        if self.samples is not None:
            check_range("samples", self.samples, 1, 10**13)
        if self.minutes is not None:
            check_range("minutes", self.minutes, 0.001, 10**6)

    @property
    def total(self) -> float:
        """The budget in its own unit, samples or seconds."""
        return 60 * self.minutes if self.minutes else self.samples or 0

    def spent(self, clock: "Clock") -> float:
        """What `clock` has used, in the same unit."""
        return clock.samples if self.minutes is None else clock.seconds


@dataclasses.dataclass(frozen=True)
class Clock:
    """How far a run has come.

    Attributes:
        samples: Steps of one environment, or examples.
        updates: Of the learner.
        seconds: Training time, without `compile_seconds`.
        compile_seconds: Time spent on compilation.
        phase: The index of the phase that is under way.
    """

    samples: int = 0
    updates: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    phase: int = 0


class Report(NamedTuple):
    """The run after a chunk of updates.

    Attributes:
        clock: The totals so far.
        state: On the devices. The next chunk reuses its buffers.
        metrics: The learner's, as means over the chunk.
        progress: The fraction of the budget that is spent.
    """

    clock: Clock
    state: LearnerState
    metrics: dict[str, float]
    progress: float


def state_shapes(learner: Learner, weights: PyTree, key: Array) -> LearnerState:
    """The shapes and types of a learner's state, without making one."""
    return jax.eval_shape(_initialiser(learner), weights, key)


def train(
    phases: Sequence[Phase], start: PyTree | LearnerState, key: Array, budget: Budget, clock: Clock
) -> Iterator[Report]:
    """Trains until the budget is spent.

    Keys and schedules depend on the number of the update alone. So under a budget of samples
    the result is the same wherever the chunks end, and wherever a run was stopped and resumed.

    Args:
        phases: They run in turn, each for its share of the budget.
        start: The first weights, or the state that was saved with `clock`.
        key: The root of the learners' keys.
        budget: For all phases together.
        clock: `Clock()` for a new run.

    Yields:
        A report about twice a second.

    Raises:
        DivergedError: In place of the report of a chunk whose loss or weights are not finite.
    """
    init_key, update_key = jax.random.split(key)
    shares = list(itertools.accumulate((phase.share for phase in phases), initial=0.0))
    edges = [round(budget.total * (share / shares[-1]), 4) for share in shares]
    state = start
    for number in range(clock.phase, len(phases)):
        phase = phases[number]
        begin, end = edges[number : number + 2]
        if budget.spent(clock) >= end:
            continue
        started = mesh.now()
        entered = phases[clock.phase + 1 : number + 1]
        carries_on = all(later.span[0] > 0 for later in entered)
        state = _enter(phase.learner, state, carries_on, jax.random.fold_in(init_key, number))
        run_chunk = compile_chunk(phase, state, update_key)
        compile_seconds = clock.compile_seconds + mesh.now() - started
        clock = dataclasses.replace(clock, phase=number, compile_seconds=compile_seconds)
        for report in _run_phase(phase, run_chunk, state, budget, clock, begin, end):
            clock, state = report.clock, report.state
            yield report


def _enter(learner: Learner, state: PyTree, carries_on: bool, key: Array) -> LearnerState:
    """The learner's state on its mesh: the one given, or a new one with the given weights."""
    device_mesh = mesh.make_mesh(learner.devices)
    if isinstance(state, LearnerState) and carries_on:
        return mesh.place(mesh.fetch(state), device_mesh, LAYOUT)
    weights = mesh.fetch(state.weights if isinstance(state, LearnerState) else state)
    return _initialiser(learner)(*mesh.place((weights, key), device_mesh, REPLICATED))


def _run_phase(
    phase: Phase,
    run_chunk: RunChunk,
    state: LearnerState,
    budget: Budget,
    clock: Clock,
    begin: float,
    end: float,
) -> Iterator[Report]:
    """Runs chunks until `end` of the budget is spent, or the learner has finished."""
    learner = phase.learner
    span = phase.span[1] - phase.span[0]
    seconds_per_update = math.inf
    last_report = mesh.now()
    while budget.spent(clock) < end and not learner.finished(state):
        remaining = end - budget.spent(clock)
        update_cost = min(seconds_per_update, remaining) if budget.minutes else learner.samples
        left = min(math.ceil(remaining / update_cost), _MOST_UPDATES)
        count = max(1, min(left, int(_CHUNK_SECONDS / seconds_per_update)))
        schedule = Schedule(
            first=np.uint32(clock.updates % 2**32),
            updates=np.int32(count),
            left=np.int32(left),
            rate=np.float32(span * update_cost / (end - begin)),
        )
        started = mesh.now()
        state, metrics, finite, made = run_chunk(state, schedule)
        updates = int(made)
        if not finite:
            raise DivergedError(
                f"the loss or a weight is not finite by update {clock.updates + updates:,}"
            )
        now = mesh.now()
        seconds_per_update = (now - started) / updates
        clock = dataclasses.replace(
            clock,
            samples=clock.samples + updates * learner.samples,
            updates=clock.updates + updates,
            seconds=clock.seconds + now - last_report,
        )
        last_report = now
        means = {name: float(value) for name, value in metrics.items()}
        spent = max(budget.spent(clock), end if learner.finished(state) else 0)
        yield Report(clock, state, means, min(1.0, spent / budget.total))


def _initialiser(learner: Learner) -> Callable[[PyTree, Array], LearnerState]:
    return mesh.sharded(learner.init, mesh.make_mesh(learner.devices), REPLICATED, LAYOUT)
