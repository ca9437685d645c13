"""Past lives: whether there are enough, and their split by asset."""

import dataclasses
import math

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.tables import MOST_ROWS
from maintlog.rul import Layout, Lives, Model
from maintlog.rul.data.checks import check_ends
from maintlog.rul.data.lives import stratified_folds

LEAST_FAILURES, FEW_FAILURES = 5, 30
LEAST_PERIODS, MOST_PERIODS = 8, 20_000
"""In the mean life of a fleet that is replayed."""

_FOLDS = 5


def split_period(layout: Layout | None) -> tuple[Layout, float]:
    """A plain number for the period counts the readings' own time units. Otherwise it is one."""
    layout = layout or Layout()
    try:
        period = float(layout.period or "")
    except ValueError:
        return layout, 1.0
    if not 0 < period < math.inf:
        raise InputError(f"the period must be positive, not {layout.period}")
    return dataclasses.replace(layout, period=None), period


def check_history(lives: Lives, period: float) -> list[str]:
    """Refuses lives that cannot be planned from, and returns notes on those that barely can."""
    check_ends(lives)
    if (failures := int(lives.failed.sum())) < LEAST_FAILURES:
        raise InputError(
            f"{lives.origin}: {failures} failures are too few to calibrate predictions; "
            f"at least {LEAST_FAILURES} are needed"
        )
    if period != 1 and lives.schema.time_unit:
        raise InputError(f"{lives.origin}: is dated, so --period needs a unit, as in {period:g}d")
    few = f"only {failures} failures calibrate the predictions, so the risks are rough"
    return [few] * (failures < FEW_FAILURES)


def check_period(lives: Lives, life: float, period: float) -> None:
    """Refuses a period in which lives of this mean length are too short or too long to replay."""
    watched = np.sum(lives.end - lives.entry) / period
    if not LEAST_PERIODS <= life / period <= MOST_PERIODS or watched > MOST_ROWS:
        raise InputError(
            f"{lives.origin}: a usual life lasts {life / period:,.3g} periods; the limits are "
            f"{LEAST_PERIODS} to {MOST_PERIODS:,}, and {MOST_ROWS:,} for all lives. "
            f"Give a {'shorter' if life / period < LEAST_PERIODS else 'longer'} --period"
        )


def held_out(model: Model, history: Lives, period: float) -> tuple[Lives, np.ndarray]:
    """The lives to judge a model by, and for each the member that has not learned from it."""
    lives, out_of_fold = model.unseen(history)
    if len(lives) < len(history):
        origin = f"{lives.origin}, without the lives that the model was trained on"
        check_history(lives.replace(origin=origin), period)
    used = lives.of_known_age()
    return used, out_of_fold if used is lives else out_of_fold[lives.age_known]


def split(lives: Lives, seed: int) -> list[np.ndarray]:
    """`bool[L]` for each fold. An asset's lives share one fold, and each fold has a failure."""
    unit = asset_numbers(lives)
    has_failed = np.bincount(unit, lives.failed) > 0
    count = max(min(_FOLDS, has_failed.sum()), 1)
    folds = stratified_folds(has_failed, count, np.random.default_rng(seed))[unit]
    failures = np.bincount(folds, lives.failed)
    if failures.sum() - failures.max() < LEAST_FAILURES - 1:
        raise InputError(
            f"{lives.origin}: {failures.sum():.0f} failures of {has_failed.sum()} assets are too "
            "few to replay some by a model of the others"
        )
    return list(folds == np.arange(count)[:, None])


def asset_numbers(lives: Lives) -> np.ndarray:
    """`[L]`: the same number for the lives of one asset."""
    return np.unique(lives.units, return_inverse=True)[1]
