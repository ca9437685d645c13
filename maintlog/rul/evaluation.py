"""Scores a model against true remaining lives."""

import dataclasses
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, read_table
from maintlog.rul.data.events import UNIT_NAMES
from maintlog.rul.data.lives import Lives
from maintlog.rul.data.readings import LABEL_NAMES, Layout
from maintlog.rul.distribution import Forecast
from maintlog.rul.measures import censoring_weights
from maintlog.rul.model import Model, Problem, restore


@dataclasses.dataclass(frozen=True)
class Scores:
    """Labels are capped at `cap`, unless it is None: the model's own choice of cap is not applied.

    With censored lives the cap is always applied. Rows whose capped life is unknown are then left
    out, and the others weighted up for them; `score` and `rmse_uncapped` cannot be known.

    Attributes:
        score: Equation 3.15, summed over the rows.
        coverage: The share of labels within the 90% interval. One at the cap is open upward.
        width: The intervals' mean width.
        mean_error: Positive where the model promises too much.
        rows: How many were scored.
    """

    rmse: float
    score: float | None
    coverage: float
    width: float
    mean_error: float
    rmse_uncapped: float | None
    cap: float | None
    rows: int


class Summary(NamedTuple):
    """`[N]`: what is scored of a `Forecast`."""

    rul: np.ndarray
    low: np.ndarray
    high: np.ndarray
    risk: np.ndarray

    @staticmethod
    def join(parts: list["Summary"]) -> "Summary":
        return Summary(*map(np.concatenate, zip(*parts, strict=True)))


def summarise(forecast: Forecast, within: float = 0.0) -> Summary:
    return Summary(forecast.rul, *forecast.interval(), forecast.risk(within))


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
    labelled = ~np.isnan(lives.label)
    if not (lives.failed.any() or labelled.any()):
        raise InputError(f"{lives.origin}: no unit has failed, so there is nothing to score")
    summary = Summary.join([summarise(model.forecast(batch)) for batch in lives.batches()])
    if labelled.any():
        return _scores(model.problem, summary, lives.label, labelled * 1.0)
    return score_summary(model.problem, summary, lives)


def score(model: Model, lives: Lives, rows: np.ndarray, remaining: np.ndarray) -> Scores:
    """Scores `rows`, whose true remaining lives are given."""
    summary = summarise(model.forecast(lives, rows))
    return _scores(model.problem, summary, remaining, np.ones(len(rows)))


def score_summary(problem: Problem, summary: Summary, lives: Lives) -> Scores:
    """Scores forecasts at every row against the lives' own ends."""
    remaining = lives.remaining
    weight = censoring_weights(remaining, lives.failed[lives.life], problem.cap)
    if lives.schema.entry is not None:
        weight *= remaining > 0  # A lifetime's last row only says how it ended.
    return _scores(problem, summary, remaining, weight, censored=not lives.failed.all())


def _scores(
    problem: Problem,
    summary: Summary,
    remaining: np.ndarray,
    weight: np.ndarray,
    censored: bool = False,
) -> Scores:
    rul, low, high, remaining, weight = (
        column[weight > 0] for column in (*summary[:3], remaining, weight)
    )

    def mean(values: np.ndarray) -> float:
        return float(values @ weight / max(weight.sum(), 1e-9))

    capped, uncapped = np.minimum(remaining, problem.cap), problem.cap_chosen and not censored
    errors = rul - (remaining if uncapped else capped)
    penalties = np.expm1(np.minimum(np.where(errors < 0, -errors / 13, errors / 10), 600))
    return Scores(
        rmse=mean(errors**2) ** 0.5,
        score=None if censored else float(penalties.sum()),
        coverage=mean((low <= capped) & (capped <= high)),
        width=mean(high - low),
        mean_error=mean(errors),
        rmse_uncapped=None if censored else mean((rul - remaining) ** 2) ** 0.5,
        cap=None if uncapped else problem.cap,
        rows=len(rul),
    )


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
