"""Cross-validation by unit, beside the forecasts of age alone."""

import dataclasses
from typing import NamedTuple, Unpack

import numpy as np

from maintlog.core.errors import check_range, check_seed
from maintlog.core.evaluator import OnProgress
from maintlog.core.parallel import parallel_map
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.data.checks import check_training_data
from maintlog.rul.data.lives import Lives, stratified_folds
from maintlog.rul.data.readings import Layout, read_lives
from maintlog.rul.evaluation import Scores, Summary, score_summary, summarise
from maintlog.rul.measures import RiskBin, RiskScores, bin_risks, score_risks
from maintlog.rul.prediction import choose_horizon
from maintlog.rul.survival.weibull import fit_age_model
from maintlog.rul.training import Options, default_cap, fit


@dataclasses.dataclass(frozen=True)
class Measures(RiskScores):
    """Of all folds' rows together; `rmse` and `coverage` are the means of the folds' `Scores`."""

    rmse: float
    coverage: float
    calibration: list[RiskBin]


@dataclasses.dataclass(frozen=True)
class Validation(Measures):
    """How well a model forecasts units that it has not seen.

    Attributes:
        within: The horizon of the risks, in the time unit.
        baseline: The same measures for a Weibull distribution of age alone.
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
    **options: Unpack[Options],
) -> Validation:
    """Trains once for each fold of the units, and scores the forecasts at all of that fold's rows.

    Args:
        data: Sensor histories or a lifetime table, with failed and censored lives.
        folds: Their number. Units with a failure are shared out evenly.
        layout: What the file cannot say of itself.
        within: The horizon of the risks; by default about a tenth of the cap.
        options: Those of `train`.
    """
    lives = read_lives(data, layout)
    check_training_data(lives)
    unit = np.unique(lives.units, return_inverse=True)[1]
    has_failed = np.bincount(unit, lives.failed) > 0
    check_range("folds", folds, 2, max(2, int(has_failed.sum())))
    check_seed(seed := options.get("seed", 0))
    within = choose_horizon(within, options.get("cap") or default_cap(lives))
    fold = stratified_folds(has_failed, folds, np.random.default_rng(seed))[unit]
    held_out = [lives.take(np.flatnonzero(fold == number)) for number in range(folds)]

    def test(number: int, on_progress: OnProgress) -> tuple[_Tested, _Tested, bool]:
        training, held = lives.take(np.flatnonzero(fold != number)), held_out[number]
        model = fit(training, **options | Options(on_progress=on_progress))
        by_age, cap = fit_age_model(training.select(())), model.problem.cap

        def tested(parts: list[Summary]) -> _Tested:
            summary = Summary.join(parts)
            return _Tested(score_summary(model.problem, summary, held), summary.risk)

        own = [summarise(model.forecast(batch), within) for batch in held.batches()]
        plain = [summarise(by_age.forecast(batch.age, 1, cap), within) for batch in held.batches()]
        return tested(own), tested(plain), model.uses_sensors

    results = parallel_map(test, folds, options.get("on_progress"), lives.values.nbytes)
    own, plain, sensing = zip(*results, strict=True)
    remaining = np.concatenate([held.remaining for held in held_out])
    failed = np.concatenate([held.failed[held.life] for held in held_out])
    at_risk = remaining > 0

    def measures(tested: tuple[_Tested, ...]) -> Measures:
        risk = np.concatenate([one.risk for one in tested])
        outcomes = risk[at_risk], remaining[at_risk], failed[at_risk], within
        return Measures(
            **vars(score_risks(*outcomes)),
            rmse=float(np.mean([one.scores.rmse for one in tested])),
            coverage=float(np.mean([one.scores.coverage for one in tested])),
            calibration=bin_risks(*outcomes),
        )

    notes = lives.notes
    if by_age := folds - sum(sensing):
        notes.append(f"in {by_age} of {folds} folds no sensor helped, so the model went by age")
    return Validation(
        **vars(measures(own)),
        within=within,
        baseline=measures(plain),
        folds=[one.scores for one in own],
        notes=notes,
    )


def cross_validate(
    data: Source | Lives, folds: int = 10, layout: Layout | None = None, **options: Unpack[Options]
) -> list[Scores]:
    """The scores of each fold of `validate`."""
    return validate(data, folds, layout, **options).folds
