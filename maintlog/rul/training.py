"""Trains a model of remaining life, or adapts one to another fleet."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from maintlog.core import mesh
from maintlog.core.errors import InputError, check_range, check_seed, listing
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.parallel import parallel_map
from maintlog.io.config import read_config, validate_method
from maintlog.io.files import PathLike, make_folder, read_text, write_text
from maintlog.io.runs.directory import COMPONENTS, Run, component_runs
from maintlog.io.runs.trainable import Experiment, TrainOptions
from maintlog.io.runs.training import Trained, restore_run, train_run, train_unsaved
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.data.checks import LEAST_FAILURES, check_training_data, with_enough_failures
from maintlog.rul.data.cmapss import subset_of
from maintlog.rul.data.lives import Components, Lives, column_names
from maintlog.rul.data.readings import Data, Layout, read_components, read_lives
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
        components: Where there are any, the `component`, counts and `cap` of each. The other
            figures are then their sums, and the longest cap.
    """

    lives: int
    failures: int
    censored: int
    cap: float
    time_unit: str
    notes: list[str]
    components: list[dict[str, Any]] = dataclasses.field(default_factory=list)


def train(
    data: Data,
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
        data: Sensor histories or a lifetime table: a file, columns by heading, or `Lives`. None
            if the `layout` has logs in their place.
        workdir: The run directory. If the logs name components, it gets a run for each.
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
    components = read_training_data(data, layout)
    if not any(components):
        return _train_in(workdir, read_lives(components), None, module, options)
    return _train_components(workdir, components, module, options)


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
        target_layout: That of the target. By default `layout`, without `failed` and the logs.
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
        target_layout = (layout or Layout()).for_another_fleet()
    target = read_lives(target, target_layout, source.schema)
    return _train_in(workdir, source, target, module, options)


def fit(
    data: Data,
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
            Or if it has several components, which are for `fit_components`.
        DivergedError: If the loss or a weight stops being finite.
    """
    _, experiment, run_options = _set_up(read_lives(data, layout), None, module, **options)
    weights = train_unsaved(experiment, **run_options)
    return experiment.trainable.restored("", weights)


def fit_components(
    data: Data,
    layout: Layout | None = None,
    *,
    module: "OwnModule | None" = None,
    **options: Unpack[Options],
) -> Components[Model]:
    """Trains in memory, as `fit` does, a model for each component with at least three failures.

    Args:
        data: As for `train`.
        layout: With the logs that name the components.
        module: Your own network, as for `train`.
        **options: Those of `train`.

    Returns:
        The models by component; under the empty string, where there are none.
    """
    components = read_training_data(data, layout)
    sources = list(components.values())
    if len(sources) == 1:
        return Components({sources[0].component: fit(sources[0], module=module, **options)})

    def fit_one(index: int, on_progress: OnProgress) -> Model:
        return fit(sources[index], module=module, **options | Options(on_progress=on_progress))

    size = sources[0].values.nbytes
    models = parallel_map(fit_one, len(sources), options.get("on_progress"), size)
    return Components(zip(components, models, strict=True))


def read_training_data(data: Data, layout: Layout | None) -> Components[Lives]:
    """The lives of the components that can be learned from."""
    return with_enough_failures(read_components(data, layout), LEAST_FAILURES)


def default_cap(lives: Lives) -> float:
    """The length that nine in ten records stay below, to three digits."""
    length = np.quantile(lives.end - lives.entry, _CAP_QUANTILE) or lives.remaining.max()
    return float(f"{length:.3g}")


def trained_method(workdir: PathLike) -> str | None:
    """The method of the run in `workdir`, if there is one."""
    with contextlib.suppress(InputError):
        return Run(workdir).config(METHODS).method
    return None


def _train_components(
    workdir: PathLike, components: Components[Lives], module: "OwnModule | None", options: Options
) -> Fitted:
    """Each is trained in turn, in a run of its own within `workdir`."""
    for lives in components.values():
        check_training_data(lives)
    _list_components(Path(workdir), list(components))
    starts = component_runs(options.get("start_from") or workdir)
    runs = []
    for index, (lives, folder) in enumerate(
        zip(components.values(), component_runs(workdir), strict=True)
    ):
        own = Options(on_progress=part_of(options.get("on_progress"), index, len(components)))
        if options.get("start_from") and len(starts) == len(components):
            own["start_from"] = starts[index]
        runs.append(_train_in(folder, lives, None, module, options | own))
    summed = ("samples", "updates", "seconds", "compile_seconds", "lives", "failures", "censored")
    totals: dict[str, Any] = {name: sum(getattr(run, name) for run in runs) for name in summed}
    return dataclasses.replace(
        runs[0],
        **totals,
        workdir=str(workdir),
        cap=max(run.cap for run in runs),
        notes=list(dict.fromkeys(note for run in runs for note in run.notes)),
        components=[
            {"component": name, **lives.counts(), "cap": run.cap}
            for (name, lives), run in zip(components.items(), runs, strict=True)
        ],
    )


def _list_components(folder: Path, names: list[str]) -> None:
    """Takes a directory that is new or empty, or that has been used for these same components."""
    file, text = folder / COMPONENTS, json.dumps(names) + "\n"
    if mesh.is_leader():
        if any(folder.glob("[!.]*")) and not (file.is_file() and read_text(file, 1) == text):
            raise InputError(f"{folder}: not empty, and not a run of {listing(names)}")
        make_folder(folder)
        write_text(file, text)
    mesh.now()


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
    notes = []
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
    return [note for lives in task.fleets for note in lives.notes] + source.about(notes)
