"""Trains a model of remaining life, or adapts one to another fleet."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict, Unpack

import flax.linen as nn
import numpy as np

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError, check_range, check_seed, listing
from maintlog.core.evaluator import OnProgress
from maintlog.io.config import as_dict, read_config, validate_method
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Identity, Run
from maintlog.io.runs.old_training import (
    SAVE_SECONDS,
    Trained,
    choose_budget,
    starting_weights,
    train_in,
    train_unsaved,
)
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.data.checks import check_training_data
from maintlog.rul.data.cmapss import subset_of
from maintlog.rul.data.fingerprints import fingerprints
from maintlog.rul.data.lives import Lives
from maintlog.rul.data.readings import Layout, read_lives
from maintlog.rul.drift.config import HistoryConfig
from maintlog.rul.drift.training import history_job
from maintlog.rul.method import Job
from maintlog.rul.model import METHODS, Config, Model, Problem, load_weights
from maintlog.rul.survival.model import OWN_WEIGHTS
from maintlog.rul.survival.training import survival_job
from maintlog.rul.windowed.config import WindowConfig
from maintlog.rul.windowed.training import window_job

DEFAULT = "survival"


class Options(TypedDict, total=False):
    """The keyword arguments of `train`, `adapt` and `fit`.

    Attributes:
        config: A preset's name, a TOML file or a config; by default `survival`.
        overrides: Changes to it, such as `{"window": 20}`.
        cap: Remaining life is learned up to this. By default the preset's, or else the length
            that nine in ten records stay below.
        samples: A budget of examples. By default the config's.
        minutes: A budget of training time instead.
        seed: Decides the first weights, the held-out units and the batches.
        module: Your own network; see `HistoryModel` and `WindowModel`.
        start_from: A run directory whose weights training starts from.
        save_seconds: Training time between checkpoints.
        on_progress: Is called after each chunk of updates.
    """

    config: Config | PathLike
    overrides: Mapping[str, Any] | None
    cap: float | None
    samples: int | None
    minutes: float | None
    seed: int
    module: nn.Module | None
    start_from: PathLike | None
    save_seconds: float
    on_progress: OnProgress | None


@dataclasses.dataclass(frozen=True)
class Fitted(Trained):
    """Also what was found in the data that has the failures."""

    lives: int
    failures: int
    censored: int
    cap: float
    time_unit: str
    notes: list[str]


def train(
    data: Source | Lives,
    workdir: PathLike,
    layout: Layout | None = None,
    **options: Unpack[Options],
) -> Fitted:
    """Trains on sensor histories in `workdir`, or resumes the same run there."""
    setup = _set_up(read_lives(data, layout), None, **_for_workdir(workdir, options))
    return _train(setup, workdir)


def adapt(
    source: Source | Lives,
    target: Source | Lives,
    workdir: PathLike,
    layout: Layout | None = None,
    target_layout: Layout | None = None,
    **options: Unpack[Options],
) -> Fitted:
    """Trains on the failures of `source` a model for `target`, whose units may all be running.

    `target_layout` is by default `layout`, without its `failed` and `events`.
    """
    labelled = read_lives(source, layout)
    others = target_layout or dataclasses.replace(layout or Layout(), failed=None, events=None)
    running = read_lives(target, others, labelled.schema)
    return _train(_set_up(labelled, running, **_for_workdir(workdir, options)), workdir)


def fit(data: Source | Lives, layout: Layout | None = None, **options: Unpack[Options]) -> Model:
    """The model that `train` would give, without a run directory."""
    setup = _set_up(read_lives(data, layout), None, **options)
    weights = train_unsaved(setup.identity, setup.job.phases, setup.weights, setup.on_progress)
    return Model(setup.problem, setup.job.estimator, setup.job.finish(weights))


def default_cap(lives: Lives) -> float:
    """The length that nine in ten records stay below."""
    longest = np.quantile(lives.end - lives.entry, 0.9) or lives.remaining.max()
    return float(f"{longest:.3g}")


def trained_method(workdir: PathLike) -> str | None:
    """That of the run in `workdir`, if there is one."""
    with contextlib.suppress(InputError):
        return Run(workdir).config(METHODS).method
    return None


def _for_workdir(workdir: PathLike, options: Options) -> Options:
    """Unless a config is named, a run of `history` carries on as that."""
    carries_on = "config" not in options and trained_method(workdir) == HistoryConfig.method
    return options | Options(config=HistoryConfig.method) if carries_on else options


class _Setup(NamedTuple):
    source: Lives
    target: Lives | None
    config: Config
    job: Job
    problem: Problem
    identity: Identity
    weights: PyTree
    save_seconds: float
    on_progress: OnProgress | None


def _set_up(
    source: Lives,
    target: Lives | None,
    config: Config | PathLike = DEFAULT,
    overrides: Mapping[str, Any] | None = None,
    cap: float | None = None,
    samples: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    module: nn.Module | None = None,
    start_from: PathLike | None = None,
    save_seconds: float = SAVE_SECONDS,
    on_progress: OnProgress | None = None,
) -> _Setup:
    check_seed(seed)
    if cap is not None:
        check_range("the cap", cap, 1e-9, 1e15)
    given = [lives for lives in (source, target) if lives is not None]
    case = "-".join(subset_of(lives.origin) for lives in given)
    values, origin = read_config("rul", config, overrides, case)
    settings = validate_method(METHODS, values, origin)
    check_training_data(source)
    source, target = source.canonical(), target and target.canonical()
    if isinstance(settings, WindowConfig):
        if bool(settings.adaptation) != (target is not None):
            raise InputError(
                f"{origin}: is for `rul {'adapt' if settings.adaptation else 'train'}`"
            )
        if not source.schema.inputs:
            raise InputError(f"{source.origin}: has no sensor column")
        job = window_job(settings, source, target, cap or settings.cap, seed, module)
    else:
        make_job: Any = history_job if isinstance(settings, HistoryConfig) else survival_job
        job = make_job(settings, source, target, cap or default_cap(source), seed, module)
    problem = Problem(
        data=tuple(lives.digest() for lives in (source, target) if lives is not None),
        cap=job.estimator.cap,
        cap_chosen=cap is None and not isinstance(settings, WindowConfig),
        schema=dataclasses.replace(source.schema, inputs=job.inputs),
        estimator=as_dict(job.estimator.fitted),
        judges=dict(
            zip(fingerprints(source.select(job.inputs)), job.out_of_fold.tolist(), strict=True)
        ),
    )
    budget = choose_budget(samples, minutes, job.samples)
    identity = Identity.of("rul", as_dict(problem), seed, budget, module, start_from)
    fresh = starting_weights(job.estimator.initial_weights, seed, start_from, OWN_WEIGHTS)
    weights = job.start(fresh)
    weights["errors"] = np.zeros_like(weights["errors"])
    return _Setup(
        source, target, settings, job, problem, identity, weights, save_seconds, on_progress
    )


def _train(setup: _Setup, workdir: PathLike) -> Fitted:
    source, target, config, job, problem, identity, weights, save_seconds, on_progress = setup
    trained = train_in(
        workdir, identity, config, job.phases, weights, save_seconds, on_progress, job.finish
    )
    used = {one.column for one in job.inputs}
    unused = list(
        dict.fromkeys(one.column for one in source.schema.inputs if one.column not in used)
    )
    notes = [note for lives in (source, target) if lives for note in lives.notes]
    if unused:
        notes.append(
            f"not used, as they say nothing of wear{' in both fleets' * bool(target)}: "
            f"{listing(unused)}"
        )
    model = Model(problem, job.estimator, load_weights(Run(workdir), job.estimator))
    notes += [*model.notes, *model.fault_notes(target or source)]
    if not source.age_known.all():
        notes.append(
            f"{np.sum(~source.age_known):,} lives count their age from their first reading"
        )
    return Fitted(
        **vars(trained),
        **source.counts(),  # type: ignore[arg-type]
        cap=problem.cap,
        time_unit=source.schema.time_unit or source.schema.time,
        notes=notes,
    )
