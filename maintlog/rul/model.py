"""A trained model, and its run directory."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import chex
import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError, listing
from maintlog.core.keys import seed_key
from maintlog.core.learner import Phase
from maintlog.io.config import validate
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run, component_runs
from maintlog.io.runs.trainable import Trainable
from maintlog.io.runs.training import restore_run
from maintlog.rul.data.faults import Limits, describe_faults, find_faults
from maintlog.rul.data.fingerprints import find_out_of_fold
from maintlog.rul.data.lives import WHOLE, Components, Lives, Schema
from maintlog.rul.data.readings import Data, Layout, only_one, read_components, read_lives
from maintlog.rul.distribution import Forecast
from maintlog.rul.drift.config import HistoryConfig
from maintlog.rul.drift.model import HistoryModel, Preprocessing
from maintlog.rul.method import NO_MEMBER, Estimator
from maintlog.rul.survival.config import SurvivalConfig
from maintlog.rul.survival.model import SURVIVAL_ONLY_WEIGHTS, SurvivalModel
from maintlog.rul.survival.statistics import Statistics
from maintlog.rul.windowed.config import WindowConfig
from maintlog.rul.windowed.model import Scaler, WindowModel

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule

Config: TypeAlias = SurvivalConfig | HistoryConfig | WindowConfig

DOMAIN = "rul"

# For each config: its estimator, and the type of that estimator's `fitted`.
_ESTIMATORS: dict[type[Config], tuple[Any, Any]] = {
    SurvivalConfig: (SurvivalModel, Statistics),
    HistoryConfig: (HistoryModel, Preprocessing),
    WindowConfig: (WindowModel, Scaler),
}
METHODS = tuple(_ESTIMATORS)


@dataclasses.dataclass(frozen=True)
class Problem:
    """What `run.json` says of a model. Runs store these names.

    Attributes:
        data: Digests of the source and the target.
        cap: Remaining life is predicted up to this.
        cap_chosen: Whether it was chosen from the data, and not by the user or a preset.
        schema: How the training data was read, with the inputs that the model needs.
        estimator: The estimator's `fitted` statistics, such as its scalers.
        judges: The out-of-fold member of each training life, by the life's fingerprint.
        component: That whose lives it learned from, if any.
    """

    data: tuple[str, ...]
    cap: float
    cap_chosen: bool
    schema: Schema
    estimator: dict[str, Any]
    judges: dict[str, int]
    component: str | None = None


@dataclasses.dataclass(frozen=True)
class Model:
    """Predicts remaining life, in the time unit of the data that it learned from.

    `fit` and `restore` make one.

    Attributes:
        problem: What it was trained on, with its `cap` and the `schema` of its inputs.
        estimator: The method: a `SurvivalModel`, a `HistoryModel` or a `WindowModel`.
        weights: The estimator's trained arrays.
    """

    problem: Problem
    estimator: Estimator
    weights: PyTree = dataclasses.field(repr=False)

    @property
    def component(self) -> str:
        """That which it forecasts; empty for whole assets."""
        return self.problem.component or WHOLE

    @property
    def limits(self) -> tuple[Limits, ...]:
        """The limits of each input's sound readings; none unless this is the default model."""
        if isinstance(self.estimator, SurvivalModel):
            return self.estimator.fitted.limits
        return ()

    @property
    def uses_sensors(self) -> bool:
        """False if forecasts go by age and attributes alone."""
        if isinstance(self.estimator, SurvivalModel):
            return self.estimator.uses_sensors(self.weights)
        return True

    @property
    def sensors(self) -> list[int]:
        """The indices, among the inputs, of the sensors that forecasts go by."""
        if isinstance(self.estimator, SurvivalModel):
            return self.estimator.sensors if self.uses_sensors else []
        return list(range(len(self.problem.schema.inputs)))

    @property
    def notes(self) -> list[str]:
        """What its forecasts rest on, where that is less than a user might think."""
        if isinstance(self.estimator, SurvivalModel):
            return self.estimator.describe(self.weights, self.problem.schema)
        return []

    def fault_notes(self, lives: Lives) -> list[str]:
        """Names the faulty readings that the model leaves out.

        Args:
            lives: The readings to check.

        Returns:
            One note, or none if all readings are sound.
        """
        lives = self.read(lives)
        description = describe_faults(lives, find_faults(lives, self.limits))
        return [f"{lives.origin}: {description}"] if description else []

    def read(self, data: Data, layout: Layout | None = None) -> Lives:
        """Reads data as the training data was read.

        Args:
            data: A file, columns by heading, or `Lives`; None where there are only logs.
            layout: What the file cannot say of itself.

        Returns:
            Lives with the inputs that this model needs, in its unit of time.

        Raises:
            InputError: If the data is malformed, or lacks one of those inputs.
        """
        return only_one(read_for(Components({self.component: self}), data, layout), "the data")

    def forecast(
        self, lives: Lives, rows: np.ndarray | None = None, out_of_fold: np.ndarray | None = None
    ) -> Forecast:
        """The distribution of remaining life at some readings, each from no later reading.

        Args:
            lives: As `read` gives them.
            rows: `[R]`, indices of readings in `lives`. By default all.
            out_of_fold: `[L]`, the one member to ask for each life, as `unseen` gives them. By
                default all members are averaged.

        Returns:
            `R` forecasts.
        """
        if rows is None:
            rows = np.arange(len(lives.age))
        chex.assert_rank(rows, 1)
        if out_of_fold is not None:
            chex.assert_shape(out_of_fold, (len(lives),))
        return self.estimator.forecast(self.weights, self.read(lives), rows, out_of_fold)

    def held_out(self, lives: Lives) -> tuple[Lives, Forecast]:
        """Out-of-fold forecasts, which are honest even for lives of the training data.

        Args:
            lives: Any lives, of the training data or not.

        Returns:
            The lives that `unseen` keeps, and the forecast at each of their rows.
        """
        lives, out_of_fold = self.unseen(lives)
        return lives, self.forecast(lives, out_of_fold=out_of_fold)

    def unseen(self, lives: Lives) -> tuple[Lives, np.ndarray]:
        """Finds for each life a member of the ensemble that was not trained on it.

        Args:
            lives: Those of the training data are recognised by their first readings.

        Returns:
            The `L` lives that have such a member, and `[L]` its number, or -1 if all will do.

        Raises:
            InputError: If no life has one.
        """
        lives = self.read(lives)
        out_of_fold = find_out_of_fold(self.problem.judges, lives)
        kept = np.flatnonzero(out_of_fold != NO_MEMBER)
        if not len(kept):
            raise InputError(f"{lives.origin}: the model has learned from every one of its lives")
        return lives.take(kept), out_of_fold[kept]


Models: TypeAlias = Model | Components[Model] | PathLike
"""A model, one for each component, or the run directory of either."""


@dataclasses.dataclass(frozen=True)
class ModelTrainable(Trainable[Model]):
    """What all methods share, which is enough to restore a run. Subclasses add the examples."""

    problem: Problem
    estimator: Estimator

    def initial_weights(self, key: Array) -> PyTree:
        return self.estimator.initial_weights(key)

    def phases(self, optimiser: optax.GradientTransformation | None) -> Sequence[Phase]:
        return ()

    def restored(self, name: str, weights: PyTree) -> Model:
        return Model(self.problem, self.estimator, weights)

    def start(self, weights: PyTree) -> PyTree:
        # The calibration of an earlier run would mark this one as finished.
        return weights | {"errors": np.zeros_like(weights["errors"])}

    def saved_shapes(self) -> PyTree:
        trained = jax.eval_shape(self.estimator.initial_weights, seed_key(0))
        return trained | self.estimator.fitted_shapes()

    def optional_weights(self) -> Collection[str]:
        return SURVIVAL_ONLY_WEIGHTS


def restore(source: Models, module: "OwnModule | None" = None) -> Model:
    """Loads the model of a run directory.

    Args:
        source: The directory of a finished or exported run. A `Model` is returned as it is.
        module: Your own network, Linen or NNX, if the run was trained with one.

    Returns:
        The model, with the run's newest weights.

    Raises:
        InputError: If the run is unfinished, damaged or of another domain, or if `module` is not
            the one that it was trained with. Or if it has several components.
    """
    return only_one(restore_components(source, module), source)


def restore_components(source: Models, module: "OwnModule | None" = None) -> Components[Model]:
    """Loads the models of a run directory, as `restore` does, where there may be components.

    Args:
        source: The directory of a finished or exported run, or models that are at hand.
        module: Your own network, Linen or NNX, if the run was trained with one.

    Returns:
        A model for each component; under the empty string, where there are none.
    """
    if isinstance(source, Components):
        return source
    if isinstance(source, Model):
        return Components({source.component: source})
    models = (_restore_run(path, module) for path in component_runs(source) or [Path(source)])
    return Components({model.component: model for model in models})


def read_for(models: Components[Model], data: Data, layout: Layout | None) -> Components[Lives]:
    """Each model's lives, with the inputs that it needs. All tables are read once."""
    chosen = layout.component if layout else None
    if chosen is not None and list(models) != [WHOLE]:
        if chosen not in models:
            raise InputError(f"the model has no component {chosen!r}, only {listing(list(models))}")
        models = Components({chosen: models[chosen]})
    schemas = [model.problem.schema for model in models.values()]
    inputs = tuple(dict.fromkeys(one for schema in schemas for one in schema.inputs))
    shared = dataclasses.replace(schemas[0], inputs=inputs)
    is_read = isinstance(data, Lives | Components)
    found = read_components(data, layout, None if is_read else shared, list(models))
    if len(found) == len(models) == 1:  # A model of one kind of thing may be tried on another.
        found = Components(zip(models, found.values(), strict=True))
    if found.keys().isdisjoint(models):
        names = listing(list(models)) or "whole assets"
        raise InputError(f"the model is of {names}, and none of the lives are")
    return Components(
        {
            name: read_lives(found[name], schema=model.problem.schema)
            for name, model in models.items()
            if name in found
        }
    )


def _restore_run(source: PathLike, module: "OwnModule | None") -> Model:
    run = Run(source, DOMAIN)
    network = linen_or_none(run.own_module(module))
    config = run.config(METHODS)
    manifest = run.path / "run.json"
    problem = validate(Problem, run.identity.problem, manifest)
    estimator_type, fitted_type = _ESTIMATORS[type(config)]
    fitted = validate(fitted_type, problem.estimator, manifest)
    estimator = estimator_type(config, problem.cap, fitted, network)

    unfinished = InputError(
        f"{run.path}: its training has not finished; run the same command again"
    )
    try:
        model = restore_run(run, ModelTrainable(problem, estimator))
    except InputError:
        # An unfinished run of the default model lacks the weights that are fitted last.
        if has_finished(run):
            raise
        raise unfinished from None
    if not _is_calibrated(model.weights):
        raise unfinished
    return model


def has_finished(run: Run) -> bool:
    """Whether the newest checkpoint is the last of its training."""
    parts, _ = run.load("weights")
    return _is_calibrated(parts["weights"])


def linen_or_none(module: "OwnModule | None") -> nn.Module | None:
    """A user's module as one of Linen, if there is one."""
    if module is None:
        return None
    from maintlog.core.modules import as_linen  # NNX is slow to import.

    return as_linen(module)


def _is_calibrated(weights: PyTree) -> bool:
    """Weights without any `errors` pass here, to be refused for their shapes."""
    return bool(np.any(weights.get("errors", 1)))
