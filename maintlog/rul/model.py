"""A trained model, and its run directory."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import seed_key
from maintlog.io.config import validate
from maintlog.io.files import PathLike
from maintlog.io.run import Run
from maintlog.io.tables import Source
from maintlog.rul.distribution import Forecast
from maintlog.rul.history_config import HistoryConfig
from maintlog.rul.history_model import HistoryModel
from maintlog.rul.lives import Lives, Schema
from maintlog.rul.method import ANY, NONE, Estimator
from maintlog.rul.readings import Layout, read_lives
from maintlog.rul.window_config import WindowConfig
from maintlog.rul.window_model import WindowModel

METHODS: tuple[type[HistoryConfig | WindowConfig], ...] = (HistoryConfig, WindowConfig)


@dataclasses.dataclass(frozen=True)
class Problem:
    """What `run.json` says of a model.

    Attributes:
        data: Digests of the source and the target.
        cap: Remaining life is predicted up to this.
        cap_chosen: Whether it was chosen from the data, and not by the user or a preset.
        estimator: The fields of the estimator, such as its scalers.
        judges: By the mark of each life that was trained on, the member that did not see it.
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

    def read(self, data: Source | Lives, layout: Layout | None = None) -> Lives:
        """The inputs that this model needs."""
        return read_lives(data, layout, self.problem.schema)

    def forecast(self, lives: Lives, rows: np.ndarray | None = None) -> Forecast:
        """The distribution of remaining life at `rows`, by default all, from no later reading."""
        rows = np.arange(len(lives.age)) if rows is None else rows
        return self.estimator.forecast(self.weights, self.read(lives), rows)

    def held_out(self, lives: Lives) -> tuple[Lives, Forecast]:
        """The lives that some part of the model has not learned from, and that part's forecasts."""
        lives = self.read(lives)
        judges = np.array([self.problem.judges.get(mark, ANY) for mark in lives.marks()])
        if not len(kept := np.flatnonzero(judges != NONE)):
            raise InputError(f"{lives.origin}: the model has learned from every one of its lives")
        lives = lives.take(kept)
        rows = np.arange(len(lives.age))
        return lives, self.estimator.forecast(self.weights, lives, rows, judges[kept])


def restore(source: Model | PathLike, module: nn.Module | None = None) -> Model:
    """The model of a run directory. Give `module` if the run had its own."""
    if isinstance(source, Model):
        return source
    run = Run(source, "rul")
    run.check_module(module)
    config = run.config(METHODS)
    problem = validate(Problem, run.identity.problem, run.path / "run.json")
    kind: Any = WindowModel if isinstance(config, WindowConfig) else HistoryModel
    fitted = validate(kind.__annotations__["fitted"], problem.estimator, run.path / "run.json")
    estimator = kind(config, problem.cap, fitted, module)
    weights = run.weights(jax.eval_shape(estimator.initial_weights, seed_key(0)))
    if not weights["errors"].any():
        raise InputError(f"{source}: its training has not finished; run the same command again")
    return Model(problem, estimator, weights)
