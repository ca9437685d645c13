"""Cross-validation by unit, beside the forecasts of age alone."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np

from maintlog.core.errors import check_range, check_seed
from maintlog.core.evaluator import OnProgress
from maintlog.core.parallel import parallel_map
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.data.checks import check_training_data
from maintlog.rul.data.lives import Lives, stratified_folds
from maintlog.rul.data.readings import Layout, read_lives
from maintlog.rul.distribution import Forecast
from maintlog.rul.evaluation import Scores, Summary, score_summary, summarise
from maintlog.rul.measures import RiskBin, RiskScores, bin_risks, score_risks
from maintlog.rul.prediction import choose_horizon
from maintlog.rul.survival.weibull import fit_age_model
from maintlog.rul.training import Options, default_cap, fit

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule


@dataclasses.dataclass(frozen=True)
class Measures(RiskScores):
    """The `RiskScores` of all folds' rows together, and these.

    Attributes:
        rmse: The mean of the folds' `Scores`.
        coverage: The mean share of labels within the 90% interval.
        calibration: Predicted against observed risk, by rising risk.
    """

    rmse: float
    coverage: float
    calibration: list[RiskBin]


@dataclasses.dataclass(frozen=True)
class Validation(Measures):
    """How well a model forecasts units that it has not seen.

    The first four measures are of the risk of failing `within` the horizon, and are None where the
    rows cannot tell.

    Attributes:
        auc: The chance that a row which fails within it has a higher risk than one that does not.
        average_precision: The area under the curve of precision against recall.
        brier_skill: The share of the squared error of one constant risk that is saved.
        concordance: Harrell's: the chance that of two rows the one to fail first has more risk.
        rmse: The mean of the folds', in the time unit.
        coverage: The mean share of labels within the 90% interval.
        calibration: By rising risk, each bin's `predicted` and `observed` risk, and its `rows`.
        within: The horizon, in the time unit.
        baseline: The same measures for a Weibull distribution of age alone.
        folds: The scores of each.
        notes: What to know about how the data was understood, and about the models.
    """

    within: float
    baseline: Measures
    folds: list[Scores]
    notes: list[str]


class _Tested(NamedTuple):
    """One fold's scores, and the risk at each of its rows."""

    scores: Scores
    risk: np.ndarray


def validate(
    data: Source | Lives,
    folds: int = 10,
    layout: Layout | None = None,
    *,
    within: float | None = None,
    module: "OwnModule | None" = None,
    **options: Unpack[Options],
) -> Validation:
    """Trains once for each fold of the units, and scores the forecasts at all of that fold's rows.

    Args:
        data: Sensor histories or a lifetime table, with failed and censored lives.
        folds: Their number. Units with a failure are shared out evenly.
        layout: What the file cannot say of itself.
        within: The horizon of the risks; by default about a tenth of the cap.
        module: Your own network, as for `train`.
        **options: Those of `train`.

    Returns:
        Measures that suit censoring, beside those of age alone.

    Raises:
        InputError: As `train` does, or if there are more folds than units with a failure.
    """
    lives = read_lives(data, layout)
    check_training_data(lives)
    fold = _folds_by_unit(lives, folds, options.get("seed", 0))
    within = choose_horizon(within, options.get("cap") or default_cap(lives))
    test_sets = [lives.take(np.flatnonzero(fold == number)) for number in range(folds)]

    def test(number: int, on_progress: OnProgress) -> tuple[_Tested, _Tested, bool]:
        training_set, test_set = lives.take(np.flatnonzero(fold != number)), test_sets[number]
        model = fit(training_set, module=module, **options | Options(on_progress=on_progress))
        age_model = fit_age_model(training_set.select(()))

        def by_age(batch: Lives) -> Forecast:
            return age_model.forecast(batch.age, pace=1, cap=model.problem.cap)

        def tested(forecast: Callable[[Lives], Forecast]) -> _Tested:
            parts = [summarise(forecast(batch), within) for batch in test_set.batches()]
            summary = Summary.join(parts)
            return _Tested(score_summary(model.problem, summary, test_set), summary.risk)

        return tested(model.forecast), tested(by_age), model.uses_sensors

    results = parallel_map(test, folds, options.get("on_progress"), lives.values.nbytes)
    of_model, of_age, uses_sensors = zip(*results, strict=True)
    notes = lives.notes
    if age_models := folds - sum(uses_sensors):
        notes.append(f"in {age_models} of {folds} folds no sensor helped, so the model went by age")
    return Validation(
        **vars(_pooled(of_model, test_sets, within)),
        within=within,
        baseline=_pooled(of_age, test_sets, within),
        folds=[one.scores for one in of_model],
        notes=notes,
    )


def cross_validate(
    data: Source | Lives,
    folds: int = 10,
    layout: Layout | None = None,
    *,
    module: "OwnModule | None" = None,
    **options: Unpack[Options],
) -> list[Scores]:
    """Cross-validates by unit, as `validate` does.

    Args:
        data: Sensor histories or a lifetime table, with failed and censored lives.
        folds: Their number.
        layout: What the file cannot say of itself.
        module: Your own network, as for `train`.
        **options: Those of `train`.

    Returns:
        The scores of each fold.
    """
    return validate(data, folds, layout, module=module, **options).folds


def _folds_by_unit(lives: Lives, folds: int, seed: int) -> np.ndarray:
    """`[L]` stratified folds, in which all lives of a unit stay together."""
    _, unit = np.unique(lives.units, return_inverse=True)
    has_failed = np.bincount(unit, lives.failed) > 0
    check_range("folds", folds, 2, max(2, int(has_failed.sum())))
    check_seed(seed)
    return stratified_folds(has_failed, folds, np.random.default_rng(seed))[unit]


def _pooled(tested: Sequence[_Tested], test_sets: list[Lives], within: float) -> Measures:
    risk = np.concatenate([one.risk for one in tested])
    remaining = np.concatenate([lives.remaining for lives in test_sets])
    failed = np.concatenate([lives.failed[lives.life] for lives in test_sets])
    at_risk = remaining > 0
    outcomes = risk[at_risk], remaining[at_risk], failed[at_risk], within
    return Measures(
        **vars(score_risks(*outcomes)),
        rmse=float(np.mean([one.scores.rmse for one in tested])),
        coverage=float(np.mean([one.scores.coverage for one in tested])),
        calibration=bin_risks(*outcomes),
    )
