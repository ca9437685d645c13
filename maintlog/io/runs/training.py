"""Trains any `Trainable` in a run directory, with resuming, and restores it from there."""

import contextlib
import dataclasses
import math
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar, Unpack

import jax
import numpy as np

from maintlog.core import loop, mesh
from maintlog.core.environment import PyTree
from maintlog.core.errors import DivergedError, InputError
from maintlog.core.keys import seed_key
from maintlog.core.learner import LearnerState, Phase
from maintlog.core.xla.compiling import quick_jit
from maintlog.io.files import PathLike
from maintlog.io.runs import checkpoint
from maintlog.io.runs.directory import Identity, Run
from maintlog.io.runs.lock import lock_run
from maintlog.io.runs.trainable import Experiment, Trainable, TrainOptions
from maintlog.io.runs.user_code import describe, describe_optimiser

Restored = TypeVar("Restored")

_SAVE_SECONDS = 20.0
_WEIGHTS_STREAM = 2  # The loop splits the root key into streams 0 and 1.


@dataclasses.dataclass(frozen=True)
class Trained:
    """The totals of a run, over all its resumptions.

    Attributes:
        workdir: The run directory.
        samples: Steps of one environment, or examples.
        updates: Of the learner.
        seconds: Training time, without `compile_seconds`.
        compile_seconds: Time spent on compilation.
    """

    workdir: str
    samples: int
    updates: int
    seconds: float
    compile_seconds: float


class _Prepared(NamedTuple):
    identity: Identity
    budget: loop.Budget
    phases: Sequence[Phase]
    weights: PyTree


def train_run(
    workdir: PathLike, experiment: Experiment, **options: Unpack[TrainOptions]
) -> Trained:
    """Trains to the end of the budget, from the directory's newest checkpoint if it has one.

    A checkpoint is saved after the first chunk of updates, then every `save_seconds`, and at the
    end.

    Raises:
        InputError: If the directory holds another run.
        DivergedError: If the loss or a weight stops being finite.
    """
    prepared = _prepare(experiment, options)
    save_seconds = options.get("save_seconds", _SAVE_SECONDS)
    on_progress = options.get("on_progress")
    key = seed_key(prepared.identity.seed)
    with _opened(workdir, prepared.identity, experiment) as run:
        start, clock = prepared.weights, loop.Clock()
        if run.checkpoints():
            start, clock = _resume(run, prepared)
        if mesh.is_leader():
            run.rewind_log(clock)
        saved_at = -math.inf
        with _naming_last_checkpoint(run):
            for report in loop.train(prepared.phases, start, key, prepared.budget, clock):
                clock, finished = report.clock, report.progress >= 1
                if mesh.is_leader():
                    run.log(dataclasses.asdict(clock) | report.metrics)
                if finished or clock.seconds - saved_at >= save_seconds:
                    state = mesh.fetch(report.state)
                    if finished:
                        state = state._replace(weights=experiment.trainable.finish(state.weights))
                    run.save(state._asdict(), clock)
                    saved_at = clock.seconds
                if on_progress:
                    on_progress(report.progress, report.metrics | {"samples": clock.samples})
    return Trained(str(workdir), clock.samples, clock.updates, clock.seconds, clock.compile_seconds)


def train_unsaved(experiment: Experiment, **options: Unpack[TrainOptions]) -> PyTree:
    """The weights that `train_run` would save last, with nothing written."""
    identity, budget, phases, weights = _prepare(experiment, options)
    for report in loop.train(phases, weights, seed_key(identity.seed), budget, loop.Clock()):
        if on_progress := options.get("on_progress"):
            on_progress(report.progress, report.metrics)
    return experiment.trainable.finish(mesh.fetch(report.state.weights))


def restore_run(run: Run, trainable: Trainable[Restored], name: str | None = None) -> Restored:
    """The policy or model of a run's newest weights, labelled with `name` or the run's path."""
    return trainable.restored(name or str(run.path), run.weights(trainable.saved_shapes()))


def _prepare(experiment: Experiment, options: TrainOptions) -> _Prepared:
    if unknown := options.keys() - TrainOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    samples, minutes = options.get("samples"), options.get("minutes")
    if samples is None and minutes is None:
        samples = experiment.samples
    budget = loop.Budget(samples, minutes)
    seed = options.get("seed", 0)
    start_from = options.get("start_from")
    optimiser = options.get("optimiser")
    trainable = experiment.trainable
    weights = trainable.start(_starting_weights(trainable, seed, start_from))
    identity = Identity(
        domain=experiment.domain,
        problem=experiment.problem,
        seed=seed,
        budget=budget,
        module=describe(experiment.module),
        start_from=str(start_from or ""),
        env=describe(experiment.env),
        optimiser=describe_optimiser(optimiser, weights),
    )
    return _Prepared(identity, budget, trainable.phases(optimiser), weights)


def _starting_weights(trainable: Trainable, seed: int, start_from: PathLike | None) -> PyTree:
    """Fresh weights, or an earlier run's, which must have the same shapes."""
    key = jax.random.fold_in(seed_key(seed), _WEIGHTS_STREAM)
    with mesh.compiling_turn("initial weights"):
        # The function is new for each call, as a trainable need not be hashable.
        fresh = jax.device_get(quick_jit(lambda key: trainable.initial_weights(key))(key))
    earlier = trainable.starting_run(start_from)
    if earlier is None:
        return fresh

    def is_optional(name: str) -> bool:
        return not set(name.split(".")).isdisjoint(trainable.optional_weights())

    run, wanted = Run(earlier), checkpoint.flatten(fresh)
    saved = run.load("weights")[0]["weights"]
    defaults = {name: array for name, array in wanted.items() if is_optional(name)}
    kept = {name: array for name, array in saved.items() if name in wanted or not is_optional(name)}
    return checkpoint.fill(fresh, defaults | kept, run.path)


@contextlib.contextmanager
def _opened(workdir: PathLike, identity: Identity, experiment: Experiment) -> Iterator[Run]:
    """The leader locks the directory. Other processes, which must see it too, wait for that."""
    with contextlib.ExitStack() as stack:
        if mesh.is_leader():
            stack.enter_context(lock_run(workdir, identity, experiment.config))
        mesh.now()
        _check_shared(workdir)
        yield Run(workdir)
        mesh.now()


def _check_shared(workdir: PathLike) -> None:
    """Refuses a directory in which the processes do not all find the same files."""
    found = [*Path(workdir).glob("run.json"), *Path(workdir).glob("checkpoints/*")]
    fingerprint = zlib.crc32(" ".join(sorted(path.name for path in found)).encode())
    fingerprints = mesh.by_process(lambda _: np.array([fingerprint]), jax.process_count())
    if len(set(fingerprints)) > 1:
        raise InputError(
            f"{workdir}: is not the same directory for every process; "
            "put it on a disk that all of them share"
        )


@contextlib.contextmanager
def _naming_last_checkpoint(run: Run) -> Iterator[None]:
    try:
        yield
    except DivergedError as error:
        outcome = "there was no good state to save"
        if good := run.checkpoints():
            outcome = f"the last good checkpoint is {good[-1]}"
        raise DivergedError(f"{run.path}: {error}; {outcome}. Try a lower learning rate") from None


def _resume(run: Run, prepared: _Prepared) -> tuple[LearnerState, loop.Clock]:
    parts, clock = run.load(*LearnerState._fields)
    if not parts["shared"] and not parts["rows"]:
        raise InputError(
            f"{run.path}: exported weights cannot be resumed; use a new --workdir with --start-from"
        )
    learner = prepared.phases[clock.phase].learner
    shapes = loop.state_shapes(learner, prepared.weights, seed_key(0))
    # The last checkpoint also holds what `finish` has added.
    learned = checkpoint.flatten(shapes.weights)
    parts["weights"] = {name: part for name, part in parts["weights"].items() if name in learned}
    filled = {
        name: checkpoint.fill(template, parts[name], run.path)
        for name, template in shapes._asdict().items()
    }
    return LearnerState(**filled), clock
