"""Runs the training loop in a run directory: resumes, logs and saves."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import jax
from jax import Array

from maintlog.core import loop, mesh
from maintlog.core.environment import PyTree
from maintlog.core.errors import DivergedError, InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.keys import seed_key
from maintlog.core.learner import LearnerState, Phase
from maintlog.core.xla.compiling import quick_jit
from maintlog.io.files import PathLike
from maintlog.io.runs import checkpoint, training
from maintlog.io.runs.directory import Identity, Run
from maintlog.io.runs.lock import lock_run

SAVE_SECONDS = 20.0

_WEIGHTS = 2  # The loop splits the root key into streams 0 and 1.


@dataclasses.dataclass(frozen=True)
class Trained(training.Trained):
    """Totals of a run, over all its resumptions. `seconds` leaves out `compile_seconds`."""

    workdir: str
    samples: int
    updates: int
    seconds: float
    compile_seconds: float

    @staticmethod
    def of(workdir: PathLike, clock: loop.Clock) -> "Trained":
        return Trained(
            str(workdir), clock.samples, clock.updates, clock.seconds, clock.compile_seconds
        )


def choose_budget(samples: int | None, minutes: float | None, default_samples: int) -> loop.Budget:
    """The budget that was asked for, or else the config's."""
    return loop.Budget(default_samples if samples is None and minutes is None else samples, minutes)


def starting_weights(
    initialise: Callable[[Array], PyTree],
    seed: int,
    earlier: PathLike | None,
    new: Collection[str] = (),
) -> PyTree:
    """Fresh weights, or an earlier run's, which must have the same shapes.

    Weights under a name in `new` may be in just one of the two models. If need be they start fresh.
    """
    fresh = jax.device_get(quick_jit(initialise)(jax.random.fold_in(seed_key(seed), _WEIGHTS)))
    if earlier is None:
        return fresh
    run, wanted = Run(earlier), checkpoint.flatten(fresh)

    def is_new(name: str) -> bool:
        return not set(name.split(".")).isdisjoint(new)

    optional = {name: array for name, array in wanted.items() if is_new(name)}
    saved = {
        name: array
        for name, array in run.load("weights")[0]["weights"].items()
        if name in wanted or not is_new(name)
    }
    return checkpoint.fill(fresh, optional | saved, run.path)


def train_in(
    workdir: PathLike,
    identity: Identity,
    config: Any,
    phases: Sequence[Phase],
    weights: PyTree,
    save_seconds: float = SAVE_SECONDS,
    on_progress: OnProgress | None = None,
    finish: Callable[[PyTree], PyTree] = lambda weights: weights,
) -> Trained:
    """Trains from `weights`, or from the directory's newest checkpoint, to the end of the budget.

    A checkpoint is saved after the first chunk, then every `save_seconds`, and at the end.
    `finish` gives the last one's weights from those that were trained.
    """
    key, budget = seed_key(identity.seed), identity.budget
    assert budget is not None
    with _opened(workdir, identity, config) as run:
        start, clock = weights, loop.Clock()
        if run.checkpoints():
            start, clock = _resume(run, phases, weights, key)
        if writes := mesh.is_leader():
            run.rewind_log(clock)
        saved_at = -math.inf
        try:
            for clock, state, metrics, progress in loop.train(phases, start, key, budget, clock):  # noqa: B020
                if writes:
                    run.log({**dataclasses.asdict(clock), **metrics})
                if progress >= 1 or clock.seconds - saved_at >= save_seconds:
                    state, saved_at = mesh.fetch(state), clock.seconds
                    kept = finish(state.weights) if progress >= 1 else state.weights
                    run.save(state._replace(weights=kept)._asdict(), clock)
                if on_progress:
                    on_progress(progress, {**metrics, "samples": clock.samples})
        except DivergedError as error:
            good = run.checkpoints()
            outcome = (
                f"the last good checkpoint is {good[-1]}"
                if good
                else "there was no good state to save"
            )
            raise DivergedError(
                f"{workdir}: {error}; {outcome}. Try a lower learning rate"
            ) from None
    return Trained.of(workdir, clock)


def train_unsaved(
    identity: Identity, phases: Sequence[Phase], weights: PyTree, on_progress: OnProgress | None
) -> PyTree:
    """The weights that `train_in` would reach, with nothing written."""
    key, budget = seed_key(identity.seed), identity.budget
    assert budget is not None
    for report in loop.train(phases, weights, key, budget, loop.Clock()):
        if on_progress:
            on_progress(report.progress, report.metrics)
    return mesh.fetch(report.state.weights)


@contextlib.contextmanager
def _opened(workdir: PathLike, identity: Identity, config: Any) -> Iterator[Run]:
    """The leader claims the directory. Other processes, which must see it too, wait for that."""
    with lock_run(workdir, identity, config) if mesh.is_leader() else contextlib.nullcontext():
        mesh.now()
        yield Run(workdir)
        mesh.now()


def _resume(
    run: Run, phases: Sequence[Phase], weights: PyTree, key: Array
) -> tuple[LearnerState, loop.Clock]:
    parts, clock = run.load(*LearnerState._fields)
    if not parts["shared"] and not parts["rows"]:
        raise InputError(
            f"{run.path}: exported weights cannot be resumed; use a new --workdir with --start-from"
        )
    shapes = loop.state_shapes(phases[clock.phase].learner, weights, key)
    # The last checkpoint also holds what `finish` has added.
    learned = checkpoint.flatten(shapes.weights)
    parts["weights"] = {name: part for name, part in parts["weights"].items() if name in learned}
    return LearnerState(
        *(checkpoint.fill(tree, parts[name], run.path) for name, tree in shapes._asdict().items())
    ), clock
