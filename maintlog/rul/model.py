"""A trained model, and its run directory."""

import dataclasses
from typing import Any, TypeAlias

import flax.linen as nn
import jax
import numpy as np

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import seed_key
from maintlog.io.config import validate
from maintlog.io.files import PathLike
from maintlog.io.runs.checkpoint import fill
from maintlog.io.runs.directory import Run
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.data.faults import Limits, describe_faults, find_faults
from maintlog.rul.data.fingerprints import find_out_of_fold
from maintlog.rul.data.lives import Lives, Schema
from maintlog.rul.data.readings import Layout, read_lives
from maintlog.rul.distribution import Forecast
from maintlog.rul.drift.config import HistoryConfig
from maintlog.rul.drift.model import HistoryModel
from maintlog.rul.method import NONE, Estimator
from maintlog.rul.survival.config import SurvivalConfig
from maintlog.rul.survival.model import SurvivalModel
from maintlog.rul.windowed.config import WindowConfig
from maintlog.rul.windowed.model import WindowModel

Config: TypeAlias = SurvivalConfig | HistoryConfig | WindowConfig

_ESTIMATORS: dict[type[Config], Any] = {
    SurvivalConfig: SurvivalModel,
    HistoryConfig: HistoryModel,
    WindowConfig: WindowModel,
}
METHODS = tuple(_ESTIMATORS)


@dataclasses.dataclass(frozen=True)
class Problem:
    """What `run.json` says of a model.

    Attributes:
        data: Digests of the source and the target.
        cap: Remaining life is predicted up to this.
        cap_chosen: Whether it was chosen from the data, and not by the user or a preset.
        estimator: The fields of the estimator, such as its scalers.
        judges: By each training life's fingerprint, its out-of-fold member. Runs store this name.
    """

    data: tuple[str, ...]
    cap: float
    cap_chosen: bool
    schema: Schema
    estimator: dict[str, Any]
    judges: dict[str, int]


@dataclasses.dataclass(frozen=True)
class Model:
    """Predicts remaining life, in the time unit of the data that it learned from."""

    problem: Problem
    estimator: Estimator
    weights: PyTree = dataclasses.field(repr=False)

    @property
    def limits(self) -> tuple[Limits, ...]:
        """Of each input's sound readings; none unless this is the default model."""
        return self.estimator.fitted.limits if isinstance(self.estimator, SurvivalModel) else ()

    @property
    def uses_sensors(self) -> bool:
        """False if forecasts go by age and attributes alone."""
        estimator = self.estimator
        return not isinstance(estimator, SurvivalModel) or estimator.uses_sensors(self.weights)

    @property
    def sensors(self) -> list[int]:
        """The places among the inputs of the sensors that forecasts go by."""
        if isinstance(self.estimator, SurvivalModel):
            return self.estimator.sensors if self.uses_sensors else []
        return list(range(len(self.problem.schema.inputs)))

    @property
    def notes(self) -> list[str]:
        """What its forecasts rest on, where that is less than a user might think."""
        estimator = self.estimator
        if not isinstance(estimator, SurvivalModel):
            return []
        return estimator.describe(self.weights, self.problem.schema)

    def fault_notes(self, lives: Lives) -> list[str]:
        """Names the readings of `lives` that the model leaves out."""
        lives = self.read(lives)
        found = describe_faults(lives, find_faults(lives, self.limits))
        return [f"{lives.origin}: {found}"] * bool(found)

    def read(self, data: Source | Lives, layout: Layout | None = None) -> Lives:
        """The inputs that this model needs."""
        return read_lives(data, layout, self.problem.schema)

    def forecast(
        self, lives: Lives, rows: np.ndarray | None = None, out_of_fold: np.ndarray | None = None
    ) -> Forecast:
        """The distribution of remaining life at `rows`, by default all, from no later reading.

        `out_of_fold` names for each life the one member to ask, as `unseen` gives them.
        """
        rows = np.arange(len(lives.age)) if rows is None else rows
        return self.estimator.forecast(self.weights, self.read(lives), rows, out_of_fold)

    def held_out(self, lives: Lives) -> tuple[Lives, Forecast]:
        """The lives that some part of the model has not learned from, and that part's forecasts."""
        lives, out_of_fold = self.unseen(lives)
        return lives, self.forecast(lives, out_of_fold=out_of_fold)

    def unseen(self, lives: Lives) -> tuple[Lives, np.ndarray]:
        """The lives that some member has not learned from, and that member for each."""
        lives = self.read(lives)
        out_of_fold = find_out_of_fold(self.problem.judges, lives)
        if not len(kept := np.flatnonzero(out_of_fold != NONE)):
            raise InputError(f"{lives.origin}: the model has learned from every one of its lives")
        return lives.take(kept), out_of_fold[kept]


def restore(source: Model | PathLike, module: nn.Module | None = None) -> Model:
    """The model of a run directory. Give `module` if the run had its own."""
    if isinstance(source, Model):
        return source
    run = Run(source, "rul")
    run.check_module(module)
    config = run.config(METHODS)
    problem = validate(Problem, run.identity.problem, run.path / "run.json")
    kind = _ESTIMATORS[type(config)]
    fitted = validate(kind.__annotations__["fitted"], problem.estimator, run.path / "run.json")
    estimator = kind(config, problem.cap, fitted, module)
    return Model(problem, estimator, load_weights(run, estimator))


def load_weights(run: Run, estimator: Estimator) -> PyTree:
    """Those of a run that has finished."""
    saved = run.load("weights")[0]["weights"]
    if not np.any(saved.get("errors", 1)):
        raise InputError(f"{run.path}: its training has not finished; run the same command again")
    template = jax.eval_shape(estimator.initial_weights, seed_key(0)) | estimator.fitted_shapes()
    return fill(template, saved, run.path)
