"""Cross-validation by unit, beside the forecasts of age alone."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from maintlog.core.errors import check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.parallel import map_folds
from maintlog.io.spreadsheets.units import Amount
from maintlog.rul.data.checks import check_training_data
from maintlog.rul.data.lives import Lives, stratified_folds
from maintlog.rul.data.readings import Data, Layout
from maintlog.rul.distribution import Forecast
from maintlog.rul.evaluation import Scores, Summary, score_summary, summarise
from maintlog.rul.measures import RiskBin, RiskScores, bin_risks, score_risks
from maintlog.rul.prediction import choose_horizon
from maintlog.rul.survival.weibull import fit_age_model
from maintlog.rul.training import Options, default_cap, fit, read_training_data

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
        components: Where there are any, a `Validation` of each. The measures above are then the
            means of theirs, and `folds` has all of theirs in turn.
        component: That which one of those is of.
    """

    within: float
    baseline: Measures
    folds: list[Scores]
    notes: list[str]
    components: list["Validation"] = dataclasses.field(default_factory=list)
    component: str | None = None


class _Outcomes(NamedTuple):
    """`[N]`: each row's risk, the time to the end of its life, and whether that is a failure."""

    risk: np.ndarray
    remaining: np.ndarray
    failed: np.ndarray


class _Tested(NamedTuple):
    """One fold's scores, and the risk at each of its rows."""

    scores: Scores
    risk: np.ndarray


def validate(
    data: Data,
    folds: int = 10,
    layout: Layout | None = None,
    *,
    within: Amount | None = None,
    module: "OwnModule | None" = None,
    **options: Unpack[Options],
) -> Validation:
    """Trains once for each fold of the units, and scores the forecasts at all of that fold's rows.

    Args:
        data: Sensor histories or a lifetime table, with failed and censored lives. None if the
            `layout` has logs in their place.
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
    components = list(read_training_data(data, layout).values())
    for lives in components:
        check_training_data(lives)
    splits = [folds_by_unit(lives, folds, options.get("seed", 0)) for lives in components]
    cap = options.get("cap") or min(map(default_cap, components))
    within = choose_horizon(within, cap, components[0].schema)
    found, outcomes = [], []
    for index, (lives, fold) in enumerate(zip(components, splits, strict=True)):
        own = Options(on_progress=part_of(options.get("on_progress"), index, len(components)))
        validation, *pair = _validate(lives, fold, within, module, options | own)
        found.append(validation)
        outcomes.append(pair)
    if not found[0].component:
        return found[0]
    of_model, of_age = zip(*outcomes, strict=True)
    return Validation(
        **vars(_mean(found, of_model, within)),
        within=within,
        baseline=_mean([one.baseline for one in found], of_age, within),
        folds=[scores for one in found for scores in one.folds],
        notes=list(dict.fromkeys(note for one in found for note in one.notes)),
        components=found,
    )


def _validate(
    lives: Lives, fold: np.ndarray, within: float, module: "OwnModule | None", options: Options
) -> tuple[Validation, _Outcomes, _Outcomes]:
    """Of one component; with the outcomes of the model, and of age alone."""
    folds = int(fold.max()) + 1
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

    results = map_folds(test, folds, options.get("on_progress"), lives.values.nbytes)
    of_model, of_age, uses_sensors = zip(*results, strict=True)
    notes = lives.notes
    if age_models := folds - sum(uses_sensors):
        note = f"in {age_models} of {folds} folds no sensor helped, so the model went by age"
        notes += lives.about([note])
    outcomes, outcomes_of_age = _outcomes(of_model, test_sets), _outcomes(of_age, test_sets)
    validation = Validation(
        **vars(_pooled(of_model, outcomes, within)),
        within=within,
        baseline=_pooled(of_age, outcomes_of_age, within),
        folds=[one.scores for one in of_model],
        notes=notes,
        component=lives.component or None,
    )
    return validation, outcomes, outcomes_of_age


def cross_validate(
    data: Data,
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


def folds_by_unit(lives: Lives, folds: int, seed: int) -> np.ndarray:
    """`[L]` stratified folds, in which all lives of a unit stay together."""
    _, unit = np.unique(lives.units, return_inverse=True)
    has_failed = np.bincount(unit, lives.failed) > 0
    check_range("folds", folds, 2, max(2, int(has_failed.sum())))
    check_seed(seed)
    return stratified_folds(has_failed, folds, np.random.default_rng(seed))[unit]


def _outcomes(tested: Sequence[_Tested], test_sets: list[Lives]) -> _Outcomes:
    """Of all folds' rows that come before the end of their lives."""
    risk = np.concatenate([one.risk for one in tested])
    remaining = np.concatenate([lives.remaining for lives in test_sets])
    failed = np.concatenate([lives.failed[lives.life] for lives in test_sets])
    at_risk = remaining > 0
    return _Outcomes(risk[at_risk], remaining[at_risk], failed[at_risk])


def _pooled(tested: Sequence[_Tested], outcomes: _Outcomes, within: float) -> Measures:
    return Measures(
        **vars(score_risks(*outcomes, within)),
        rmse=float(np.mean([one.scores.rmse for one in tested])),
        coverage=float(np.mean([one.scores.coverage for one in tested])),
        calibration=bin_risks(*outcomes, within),
    )


def _mean(measures: Sequence[Measures], outcomes: Sequence[_Outcomes], within: float) -> Measures:
    """Over the components that have each measure. The calibration is that of all their rows."""

    def mean(name: str) -> Any:
        known = [getattr(one, name) for one in measures if getattr(one, name) is not None]
        return float(np.mean(known)) if known else None

    names = [field.name for field in dataclasses.fields(Measures) if field.name != "calibration"]
    together = _Outcomes._make(map(np.concatenate, zip(*outcomes, strict=True)))
    return Measures(
        **{name: mean(name) for name in names}, calibration=bin_risks(*together, within)
    )
