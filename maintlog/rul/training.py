"""Trains a model of remaining life, or adapts one to another fleet."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from maintlog.core.errors import InputError, check_range, check_seed, listing
from maintlog.io.config import read_config, validate_method
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run
from maintlog.io.runs.trainable import Experiment, TrainOptions
from maintlog.io.runs.training import Trained, restore_run, train_run, train_unsaved
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.data.checks import check_training_data
from maintlog.rul.data.cmapss import subset_of
from maintlog.rul.data.lives import Lives, column_names
from maintlog.rul.data.readings import Layout, read_lives
from maintlog.rul.drift.config import HistoryConfig
from maintlog.rul.drift.training import history_experiment
from maintlog.rul.model import DOMAIN, METHODS, Config, Model
from maintlog.rul.survival.model import SurvivalModel
from maintlog.rul.survival.training import survival_experiment
from maintlog.rul.task import Task
from maintlog.rul.windowed.config import WindowConfig
from maintlog.rul.windowed.training import window_experiment

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule

DEFAULT = "survival"

_CAP_QUANTILE = 0.9  # Of the records' lengths: few are long enough to teach what lies beyond.


class Options(TrainOptions, total=False):
    """The keyword arguments of `train`, `adapt` and `fit`, with those that every domain has.

    Attributes:
        config: A preset's name, a TOML file or a config; by default `survival`.
        overrides: Changes to it, such as `{"window": 20}`.
        cap: Remaining life is learned up to this. By default the preset's, or else the length
            that nine in ten records stay below.
    """

    config: Config | PathLike
    overrides: Mapping[str, Any] | None
    cap: float | None


@dataclasses.dataclass(frozen=True)
class Fitted(Trained):
    """The totals of a run, and what was found in the data that has the failures.

    Attributes:
        workdir: The run directory.
        samples: Examples trained on, over all resumptions.
        updates: Of the learner.
        seconds: Training time, without `compile_seconds`.
        compile_seconds: Time spent on compilation.
        lives: How many the data has.
        failures: Those of them that ended in a failure.
        censored: The others.
        cap: Remaining life was learned up to this.
        time_unit: Such as `1d`, or the heading of the times where they are numbers.
        notes: What to know about how the data was understood, and about the model.
    """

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
    *,
    module: "OwnModule | None" = None,
    **options: Unpack[Options],
) -> Fitted:
    """Learns remaining life from failed and censored lives, or resumes the same run.

    The default model corrects a Weibull hazard of age by sensors, as far as that helps on held-out
    lives. The `*-paper` presets are the LSTMs of thesis chapter 3.

    Args:
        data: Sensor histories or a lifetime table: a file, columns by heading, or `Lives`.
        workdir: The run directory.
        layout: What the file cannot say of itself.
        module: Your own network, Linen or NNX. `HistoryModel` states what it must do for the
            default and `history` configs, and `WindowModel` for the thesis's.
        **options: `config` is a preset's name, a TOML file or a config, and `overrides` changes
            it. Life is learned up to `cap`, by default the preset's or the length that nine in ten
            records stay below. The others are those of every `train`: `samples`, `minutes`,
            `seed`, `optimiser`, `start_from`, `save_seconds` and `on_progress`.

    Returns:
        The run's totals, the counts of lives, and notes on the data.

    Raises:
        InputError: If the data has fewer than three failures or a column that gives the answer, or
            if `workdir` holds another run.
        DivergedError: If the loss or a weight stops being finite.
    """
    return _train_in(workdir, read_lives(data, layout), None, module, options)


def adapt(
    source: Source | Lives,
    target: Source | Lives,
    workdir: PathLike,
    layout: Layout | None = None,
    target_layout: Layout | None = None,
    *,
    module: "OwnModule | None" = None,
    **options: Unpack[Options],
) -> Fitted:
    """Trains on one fleet's failures a model for another, whose units may all still be running.

    The default model takes the target's operating conditions and healthy levels, and relies less
    on sensors that drift differently there. The `*-paper` presets are DANN, CORAL, TCA and the
    baselines of thesis chapter 4.

    Args:
        source: Sensor histories with failures: a file, columns by heading, or `Lives`.
        target: Histories of the same sensors. Only the baselines `target-only` and `blstm` use
            how they end.
        workdir: The run directory.
        layout: What the source's file cannot say of itself.
        target_layout: That of the target. By default `layout`, without `failed` and `events`.
        module: Your own network, as for `train`.
        **options: Those of `train`.

    Returns:
        The run's totals, the counts of the source's lives, and notes on both fleets.

    Raises:
        InputError: As `train` does, or if no sensor shows wear in both fleets.
        DivergedError: If the loss or a weight stops being finite.
    """
    source = read_lives(source, layout)
    if target_layout is None:
        target_layout = dataclasses.replace(layout or Layout(), failed=None, events=None)
    target = read_lives(target, target_layout, source.schema)
    return _train_in(workdir, source, target, module, options)


def fit(
    data: Source | Lives,
    layout: Layout | None = None,
    *,
    module: "OwnModule | None" = None,
    **options: Unpack[Options],
) -> Model:
    """Trains in memory, without a run directory.

    Args:
        data: Sensor histories or a lifetime table: a file, columns by heading, or `Lives`.
        layout: What the file cannot say of itself.
        module: Your own network, as for `train`.
        **options: Those of `train`.

    Returns:
        The model that `train` and then `restore` would give.

    Raises:
        InputError: If the data has fewer than three failures, or a column that gives the answer.
        DivergedError: If the loss or a weight stops being finite.
    """
    _, experiment, run_options = _set_up(read_lives(data, layout), None, module, **options)
    weights = train_unsaved(experiment, **run_options)
    return experiment.trainable.restored("", weights)


def default_cap(lives: Lives) -> float:
    """The length that nine in ten records stay below, to three digits."""
    length = np.quantile(lives.end - lives.entry, _CAP_QUANTILE) or lives.remaining.max()
    return float(f"{length:.3g}")


def trained_method(workdir: PathLike) -> str | None:
    """The method of the run in `workdir`, if there is one."""
    with contextlib.suppress(InputError):
        return Run(workdir).config(METHODS).method
    return None


def _train_in(
    workdir: PathLike,
    source: Lives,
    target: Lives | None,
    module: "OwnModule | None",
    options: Options,
) -> Fitted:
    # `history` was once the default, so its runs carry on unless another config is named.
    if "config" not in options and trained_method(workdir) == HistoryConfig.method:
        options = options | Options(config=HistoryConfig.method)
    task, experiment, run_options = _set_up(source, target, module, **options)
    totals = train_run(workdir, experiment, **run_options)
    model = restore_run(Run(workdir), experiment.trainable)
    return Fitted(
        **vars(totals),
        **source.counts(),  # type: ignore[arg-type]
        cap=task.cap,
        time_unit=source.schema.time_unit or source.schema.time,
        notes=_notes(task, model),
    )


def _set_up(
    source: Lives,
    target: Lives | None,
    module: "OwnModule | None",
    config: Config | PathLike = DEFAULT,
    overrides: Mapping[str, Any] | None = None,
    cap: float | None = None,
    **run_options: Unpack[TrainOptions],
) -> tuple[Task, Experiment, TrainOptions]:
    """Checks the data and sets up its method. Also returns the options that are left over."""
    seed = run_options.get("seed", 0)
    check_seed(seed)
    if cap is not None:
        check_range("the cap", cap, 1e-9, 1e15)
    # A thesis preset has settings for each C-MAPSS subset, or pair of them.
    case = "-".join(subset_of(lives.origin) for lives in (source, target) if lives is not None)
    values, origin = read_config(DOMAIN, config, overrides, case)
    settings = validate_method(METHODS, values, origin)
    check_training_data(source)
    if isinstance(settings, WindowConfig):
        if bool(settings.adaptation) != (target is not None):
            command = "adapt" if settings.adaptation else "train"
            raise InputError(f"{origin}: is for `rul {command}`")
        cap = cap or settings.cap

    task = Task(
        source=source.canonical(),
        target=None if target is None else target.canonical(),
        cap=cap or default_cap(source),
        cap_chosen=cap is None,
        seed=seed,
        module=module,
    )
    if isinstance(settings, WindowConfig):
        experiment = window_experiment(settings, task)
    elif isinstance(settings, HistoryConfig):
        experiment = history_experiment(settings, task)
    else:
        experiment = survival_experiment(settings, task)
    return task, experiment, run_options


def _notes(task: Task, model: Model) -> list[str]:
    source = task.source
    notes = [note for lives in task.fleets for note in lives.notes]
    used = column_names(model.problem.schema.inputs)
    unused = [name for name in column_names(source.schema.inputs) if name not in used]
    if unused:
        where = "" if task.target is None else " in both fleets"
        notes.append(f"not used, as they say nothing of wear{where}: {listing(unused)}")
    lacks_drift = isinstance(model.estimator, SurvivalModel) and model.estimator.drift is None
    if task.module is not None and lacks_drift:
        notes.append("your module is not used: no sensor drifts, or most lives were entered late")
    notes += model.notes
    notes += model.fault_notes(task.target or source)
    if unknown_ages := np.sum(~source.age_known):
        notes.append(f"{unknown_ages:,} lives count their age from their first reading")
    return notes
