"""Past lives: whether there are enough, and their split by asset."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.dispatch.sojourns import MOST_AGES
from maintlog.io.tables import MOST_ROWS
from maintlog.rul import Layout, Lives
from maintlog.rul.lives import deal

LEAST_FAILURES, FEW_FAILURES = 5, 30

_LEAST_PERIODS = 8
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
    if (failures := int(lives.failed.sum())) < LEAST_FAILURES:
        raise InputError(
            f"{lives.origin}: {failures} failures are too few to calibrate predictions; "
            f"at least {LEAST_FAILURES} are needed"
        )
    if period != 1 and lives.schema.time_unit:
        raise InputError(f"{lives.origin}: is dated, so --period needs a unit, as in {period:g}d")
    usual = np.median(lives.end[lives.failed]) / period
    if not _LEAST_PERIODS <= usual <= MOST_AGES or lives.end.sum() / period > MOST_ROWS:
        raise InputError(
            f"{lives.origin}: a usual life lasts {usual:,.3g} periods; the limits are "
            f"{_LEAST_PERIODS} to {MOST_AGES:,}, and {MOST_ROWS:,} for all lives. "
            f"Give a {'shorter' if usual < _LEAST_PERIODS else 'longer'} --period"
        )
    few = f"only {failures} failures calibrate the predictions, so the risks are rough"
    return [few] * (failures < FEW_FAILURES)


def whole(lives: Lives) -> np.ndarray:
    """`bool[L]`: the lives that were watched from early on to their failure.

    Those of unknown age count as whole only where there are too few others.
    """
    watched = lives.failed & (lives.age[lives.starts[:-1]] <= lives.end / 2)
    certain = watched & lives.age_known
    return certain if certain.sum() >= 2 * LEAST_FAILURES else watched


class Split(NamedTuple):
    """One fold.

    Attributes:
        training: `bool[L]`, the lives of all other assets.
        test: `bool[L]`, its own whole lives.
        whole: Which of the training lives are whole.
        units: A number for the asset of each test life.
    """

    training: np.ndarray
    test: np.ndarray
    whole: np.ndarray
    units: np.ndarray


def split(lives: Lives, seed: int) -> list[Split]:
    """An asset's lives share one fold, and each fold has a whole life."""
    (units, unit), complete = np.unique(lives.units, return_inverse=True), whole(lives)
    usable = np.bincount(unit, complete, len(units)) > 0
    folds = deal(usable, max(min(_FOLDS, usable.sum()), 1), np.random.default_rng(seed))[unit]
    counts = np.bincount(folds, complete)
    if counts.sum() - counts.max() < LEAST_FAILURES - 1:
        raise InputError(
            f"{lives.origin}: {counts.sum():.0f} whole lives of {usable.sum()} assets are too few "
            "to replay some by a model of the others"
        )
    return [
        Split(~own, own & complete, complete[~own], unit[own & complete])
        for own in folds == np.arange(len(counts))[:, None]
    ]
