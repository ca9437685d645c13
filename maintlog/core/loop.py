"""The training loop: jitted chunks of updates, until a budget of samples or minutes is spent."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.errors import DivergedError, InputError, check_range
from maintlog.core.learner import LAYOUT, Learner, LearnerState, Metrics, Phase

_CHUNK_SECONDS = 0.5
_MOST_UPDATES = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Budget:
    """How long to train: by `samples`, which repeats exactly, or by `minutes`."""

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
        return self.samples if self.minutes is None else 60 * self.minutes  # type: ignore[return-value]

    def spent(self, clock: "Clock") -> float:
        """What `clock` has used, in the same unit."""
        return clock.samples if self.minutes is None else clock.seconds


@dataclasses.dataclass(frozen=True)
class Clock:
    """How far a run has come. `seconds` leaves out `compile_seconds`."""

    samples: int = 0
    updates: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    phase: int = 0


class Report(NamedTuple):
    """The run after a chunk. The next chunk reuses the buffers of `state`."""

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
    """Trains from `start`: weights, or the state that was saved with `clock`.

    Keys and schedules depend on the number of the update alone. So under a budget of samples
    the result is the same wherever the chunks end, and wherever a run was stopped and resumed.

    Raises:
        DivergedError: In place of the report of a chunk whose loss or weights are not finite.
    """
    init_key, update_key = jax.random.split(key)
    shares = list(itertools.accumulate((phase.share for phase in phases), initial=0.0))
    edges = [round(budget.total * (share / shares[-1]), 4) for share in shares]
    state = start
    for number, phase in list(enumerate(phases))[clock.phase :]:
        end, length = edges[number + 1], edges[number + 1] - edges[number]
        if budget.spent(clock) >= end:
            continue
        started = mesh.now()
        learner, (low, high) = phase.learner, phase.span
        grid = mesh.make_mesh(learner.devices)
        carries_on = all(later.span[0] > 0 for later in phases[clock.phase + 1 : number + 1])
        if isinstance(state, LearnerState) and carries_on:
            state = mesh.place(mesh.fetch(state), grid, LAYOUT)
        else:
            weights = state.weights if isinstance(state, LearnerState) else state
            state = _initialiser(learner)(
                *mesh.place(
                    (mesh.fetch(weights), jax.random.fold_in(init_key, number)),
                    grid,
                    mesh.REPLICATED,
                )
            )
        update = learner.update if isinstance(learner.update, Partial) else Partial(learner.update)
        fixed = mesh.place((update, update_key), grid, mesh.REPLICATED)
        chunk = _chunk(learner, high).lower(state, *fixed, *_counts(0, 0, 0, 0.0)).compile()
        ticked = mesh.now()
        clock = dataclasses.replace(
            clock, phase=number, compile_seconds=clock.compile_seconds + ticked - started
        )
        pace = math.inf
        while (remaining := end - budget.spent(clock)) > 0 and not learner.finished(state):
            cost = learner.samples if budget.minutes is None else min(pace, remaining)
            left = min(math.ceil(remaining / cost), _MOST_UPDATES)
            count = max(1, min(left, int(_CHUNK_SECONDS / pace)))
            started = mesh.now()
            state, metrics, finite, made = chunk(
                state, *fixed, *_counts(clock.updates, count, left, (high - low) * cost / length)
            )
            count = int(made)
            if not finite:
                raise DivergedError(
                    f"the loss or a weight is not finite by update {clock.updates + count:,}"
                )
            now = mesh.now()
            pace = (now - started) / count
            clock = dataclasses.replace(
                clock,
                samples=clock.samples + count * learner.samples,
                updates=clock.updates + count,
                seconds=clock.seconds + now - ticked,
            )
            ticked = now
            means = {name: float(value) for name, value in metrics.items()}
            spent = max(budget.spent(clock), end if learner.finished(state) else 0)
            yield Report(clock, state, means, min(1.0, spent / budget.total))


def _counts(first: int, count: int, left: int, rate: float) -> tuple[Any, ...]:
    return np.uint32(first % 2**32), np.int32(count), np.int32(left), np.float32(rate)


def _initialiser(learner: Learner) -> Callable[[PyTree, Array], LearnerState]:
    return mesh.sharded(learner.init, mesh.make_mesh(learner.devices), mesh.REPLICATED, LAYOUT)


def _chunk(learner: Learner, high: float) -> Any:
    """`count` updates, of the `left` that remain before the progress reaches `high`."""

    def run(
        state: LearnerState,
        update: Partial,
        key: Array,
        first: Array,
        count: Array,
        left: Array,
        rate: Array,
    ) -> tuple[LearnerState, Metrics, Array, Array]:
        @jax.jit  # Traced once, for its shapes and for the loop.
        def one(index: Array, state: LearnerState) -> tuple[LearnerState, Metrics]:
            progress = jnp.clip(high - (left - index) * rate, 0.0, 1.0)
            return update(
                state, jax.random.fold_in(key, first + index.astype(first.dtype)), progress
            )

        def body(carry: PyTree) -> PyTree:
            index, state, sums = carry
            state, metrics = one(index, state)
            return index + 1, state, jax.tree.map(jnp.add, sums, metrics)

        zeros = {name: jnp.zeros(()) for name in jax.eval_shape(one, count, state)[1]}
        made, state, sums = jax.lax.while_loop(
            lambda carry: (carry[0] < count) & jnp.logical_not(learner.finished(carry[1])),
            body,
            (jnp.int32(0), state, zeros),
        )
        metrics = mesh.average({name: total / made for name, total in sums.items()})
        finite = [
            jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((metrics["loss"], state.weights))
        ]
        return state, metrics, jnp.stack(finite).all(), made

    copied = mesh.REPLICATED
    return mesh.sharded(
        run,
        mesh.make_mesh(learner.devices),
        (LAYOUT, *[copied] * 6),
        (LAYOUT, *[copied] * 3),
        donate=(0,),
    )
