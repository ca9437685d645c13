"""Scores a model against true remaining lives."""

import dataclasses
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, read_table
from maintlog.rul.data.headings import UNIT_NAMES
from maintlog.rul.data.lives import Lives
from maintlog.rul.data.readings import LABEL_NAMES, Data, Layout, only_one
from maintlog.rul.distribution import Forecast
from maintlog.rul.measures import censoring_weights
from maintlog.rul.model import Model, Models, Problem, read_for, restore_components

# Equation 3.15: the errors at which the penalty is e - 1, of a prediction that is early or late.
_EARLY_SCALE, _LATE_SCALE = 13, 10
_MOST_EXPONENT = 600  # Keeps the sum of the penalties within float64.


@dataclasses.dataclass(frozen=True)
class Scores:
    """The errors of forecasts against true remaining lives, in the time unit.

    With censored lives, labels are always capped. Rows whose capped life is unknown are then left
    out, and the others get inverse-probability-of-censoring weights.

    Attributes:
        rmse: The root mean squared error.
        score: The PHM08 score of thesis equation 3.15, summed over the rows; None with censoring.
        coverage: The share of labels within the 90% interval. One at the cap is open upward.
        width: The intervals' mean width.
        mean_error: Positive where the model promises too much.
        rmse_uncapped: Against labels that are not capped; None with censoring.
        cap: Of the labels; None if they were not capped, as the model chose its own cap.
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
        """Of all the parts' rows, in turn."""
        return Summary(*map(np.concatenate, zip(*parts, strict=True)))


def summarise(forecast: Forecast, within: float = 0.0) -> Summary:
    """With the risk of failing `within` that time."""
    return Summary(forecast.rul, *forecast.interval(), forecast.risk(within))


def evaluate(
    data: Data, model: Models, truth: Source | None = None, layout: Layout | None = None
) -> Scores:
    """Scores a model against true remaining lives.

    Args:
        data: Sensor histories or a lifetime table: a file, columns by heading, or `Lives`.
        model: A trained model, or its run directory.
        truth: The life left after each unit's last row: a table of `unit` and `RUL`, or one number
            a line in the order of the units.
        layout: What the file cannot say of itself. Of several components, it must choose one.

    Returns:
        The scores of each unit's last row; or without `truth`, of every row whose life is known.

    Raises:
        InputError: If nothing says how much life was left.
    """
    models = restore_components(model)
    components = read_for(models, data, layout)
    lives = only_one(components, "the model")
    model = models[next(iter(components))]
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
        return _scores(model.problem, summary, lives.label, labelled.astype(float))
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
    scored = weight > 0
    rul, low, high = summary.rul[scored], summary.low[scored], summary.high[scored]
    remaining, weight = remaining[scored], weight[scored]

    def mean(values: np.ndarray) -> float:
        return float(values @ weight / max(weight.sum(), 1e-9))

    capped = np.minimum(remaining, problem.cap)
    uncapped = problem.cap_chosen and not censored
    errors = rul - (remaining if uncapped else capped)
    exponents = np.where(errors < 0, -errors / _EARLY_SCALE, errors / _LATE_SCALE)
    penalties = np.expm1(np.minimum(exponents, _MOST_EXPONENT))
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
