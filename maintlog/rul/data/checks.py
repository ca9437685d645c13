"""Refuses training data from which a model would learn nothing, or the wrong thing."""

import numpy as np

from maintlog.core.errors import InputError
from maintlog.rul.data.lives import Lives

LEAST_FAILURES = 3

_EXACT = 0.9999
_MOST_ROWS = 100_000


def check_ends(lives: Lives) -> None:
    """Refuses data that does not tell failed units from those that still run."""
    if not lives.ends_given and not lives.failed.any():
        raise InputError(
            f"{lives.origin}: does not say how its records end. Name a column that is 1 at a "
            "failure with --failed COLUMN, give --failed all if every record ends in one, or "
            "give a maintenance log with --events"
        )


def check_training_data(lives: Lives) -> None:
    """Needs some failures, no input that is the answer, and labels in the unit of the times."""
    check_ends(lives)
    if not lives.failed.any():
        raise InputError(
            f"{lives.origin}: no unit has failed: no row of the failed column is 1, and no logged "
            "failure follows a reading. `rul adapt` can carry over another fleet's failures"
        )
    if lives.failed.sum() < LEAST_FAILURES:
        raise InputError(
            f"{lives.origin}: {lives.failed.sum()} failed lives are too few; training and "
            f"calibration need at least {LEAST_FAILURES}"
        )
    if not lives.remaining.max() > 0:
        raise InputError(f"{lives.origin}: no reading is from before the end of its life")
    if lives.schema.entry is None:
        _check_leaks(lives)
    changes = np.diff(lives.label)
    steps = (np.diff(lives.life) == 0) & (np.nan_to_num(changes) != 0)
    if not np.isnan(lives.label).all() and not (
        abs(np.median(changes[steps] / np.diff(lives.age)[steps]) + 1) < 0.1
        if steps.any()
        else np.bincount(lives.life, ~np.isnan(lives.label)).max() <= 1
    ):
        raise InputError(
            f"{lives.origin}: RUL does not fall by one for each "
            f"{lives.schema.time_unit or 'step'} of {lives.schema.time}; "
            "convert it, or leave it out with --ignore RUL"
        )


def _check_leaks(lives: Lives) -> None:
    life = lives.life
    rows = np.flatnonzero(lives.failed[life])
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    age = lives.age[rows]
    for left in (lives.age[lives.last][life[rows]] - age, lives.remaining[rows]):
        # The late rows alone show up a label that has been capped.
        for part in (slice(None), left <= np.quantile(left, 0.25)):
            if _tracks(age[part], left[part]):
                continue  # All lives are equally long, so any clock tracks what is left.
            for one, column in zip(lives.schema.inputs, lives.values[rows][part].T, strict=True):
                if _tracks(column, left[part]) or _tracks(column - age[part], left[part]):
                    raise InputError(
                        f"{lives.origin}: the column {one.column} gives the time to failure "
                        "exactly, so it is the answer and not a sensor. Check the headers, or "
                        f"leave it out with --ignore '{one.column}'"
                    )


def _tracks(column: np.ndarray, left: np.ndarray) -> bool:
    given = ~np.isnan(column)
    column, left = column[given], left[given]
    if len(np.unique(left)) < 5 or not np.ptp(column):
        return False
    return bool(abs(np.corrcoef(column, left)[0, 1]) > _EXACT)
