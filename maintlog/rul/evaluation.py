"""Scores a model against true remaining lives."""

import dataclasses
from typing import Unpack

import numpy as np

from maintlog.core.errors import InputError, check_range, check_seed
from maintlog.core.evaluator import OnProgress
from maintlog.core.lanes import side_by_side
from maintlog.io.files import PathLike
from maintlog.io.tables import MOST_ROWS, Source, read_table
from maintlog.rul.events import UNIT_NAMES
from maintlog.rul.lives import Lives
from maintlog.rul.model import Model, restore
from maintlog.rul.readings import LABEL_NAMES, Layout, read_lives
from maintlog.rul.training import Options, fit


@dataclasses.dataclass(frozen=True)
class Scores:
    """Labels are capped at `cap`, unless it is None: the model's own choice of cap is not applied.

    Attributes:
        score: Equation 3.15, summed over the rows.
        coverage: The share of labels within the 90% interval. One at the cap is open upward.
        width: The intervals' mean width.
        mean_error: Positive where the model promises too much.
        rows: How many were scored.
    """

    rmse: float
    score: float
    coverage: float
    width: float
    mean_error: float
    rmse_uncapped: float
    cap: float | None
    rows: int


def evaluate(
    data: Source | Lives,
    model: Model | PathLike,
    truth: Source | None = None,
    layout: Layout | None = None,
) -> Scores:
    """Scores each unit's last row against `truth`; without it, every row whose life is known.

    `truth` is a table of `unit` and `RUL`, or one number a line in the order of the units.
    """
    model = restore(model)
    lives = model.read(data, layout)
    if truth is not None:
        rows = lives.last[lives.current]
        return score(model, lives, rows, _read_truth(truth, lives.units[lives.current]))
    if not lives.ends_given:
        raise InputError(
            f"{lives.origin}: does not say how much life was left; "
            "give --truth, a column named RUL, --failed or --events"
        )
    known = np.where(lives.failed[lives.life], lives.remaining, np.nan)
    labels = known if np.isnan(lives.label).all() else lives.label
    if not len(rows := np.flatnonzero(~np.isnan(labels))):
        raise InputError(f"{lives.origin}: no unit has failed, so there is nothing to score")
    return score(model, lives, rows, labels[rows])


def score(model: Model, lives: Lives, rows: np.ndarray, remaining: np.ndarray) -> Scores:
    """Scores `rows`, whose true remaining lives are given."""
    forecast, cap = model.forecast(lives, rows), model.problem.cap
    capped, (low, high) = np.minimum(remaining, cap), forecast.interval()
    errors = forecast.rul - (remaining if model.problem.cap_chosen else capped)
    penalties = np.expm1(np.minimum(np.where(errors < 0, -errors / 13, errors / 10), 600))
    return Scores(
        rmse=float(np.sqrt(np.mean(errors**2))),
        score=float(penalties.sum()),
        coverage=float(np.mean((low <= capped) & (capped <= high))),
        width=float(np.mean(high - low)),
        mean_error=float(errors.mean()),
        rmse_uncapped=float(np.sqrt(np.mean((forecast.rul - remaining) ** 2))),
        cap=None if model.problem.cap_chosen else cap,
        rows=len(rows),
    )


def cross_validate(
    data: Source | Lives, folds: int = 10, layout: Layout | None = None, **options: Unpack[Options]
) -> list[Scores]:
    """Trains once for each fold of the units, and scores all rows of that fold's failed lives."""
    lives = read_lives(data, layout)
    failing = sorted(set(lives.units[lives.failed]))
    check_range("folds", folds, 2, max(2, len(failing)))
    check_seed(seed := options.get("seed", 0))
    order = np.random.default_rng(seed).permutation(np.array(failing, object))

    def validate(fold: int, on_progress: OnProgress) -> Scores:
        held = np.isin(lives.units, order[fold::folds])
        own = options | Options(on_progress=on_progress)
        model = fit(lives.take(np.flatnonzero(~held)), **own)
        tested = lives.take(np.flatnonzero(held & lives.failed))
        return score(model, tested, np.arange(len(tested.age)), tested.remaining)

    return side_by_side(validate, folds, options.get("on_progress"), lives.values.nbytes)


def _read_truth(source: Source, units: np.ndarray) -> np.ndarray:
    columns = {"rul": (*LABEL_NAMES, "truth"), "unit": UNIT_NAMES}
    table = read_table(source, columns, ["rul"], MOST_ROWS, headless=["RUL"])
    values = table.numbers("rul")[:, 0]
    if (values < 0).any():
        raise table.refuse((values < 0).argmax(), "RUL is negative")
    if "unit" not in table.columns:
        if len(values) != len(units):
            raise InputError(f"{table.path}: has {len(values):,} values for {len(units):,} units")
        return values
    by_unit = dict(zip(table.ids("unit"), values, strict=True))
    if absent := [unit for unit in units if unit not in by_unit]:
        raise InputError(f"{table.path}: has no row for unit {absent[0]!r}")
    return np.array([by_unit[unit] for unit in units])
