"""Refuses training data from which a model would learn nothing, or the wrong thing."""

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.rul.data.lives import Components, Lives

LEAST_FAILURES = 3

_EXACT = 0.9999  # No true sensor is so well correlated with the time to failure.
_LEAST_VALUES = 5  # With fewer times to failure, it might be by chance.
_LATE_SHARE = 0.25  # Of the rows, which alone show up a label that has been capped.
_SLOPE_TOLERANCE = 0.1
_MOST_ROWS = 100_000


def check_ends(lives: Lives) -> None:
    """Refuses data that does not tell failed units from those that still run."""
    if not lives.ends_given and not lives.failed.any():
        raise InputError(
            f"{lives.origin}: does not say how its records end. Name a column that is 1 at a "
            "failure with --failed COLUMN, give --failed all if every record ends in one, or "
            "give a maintenance log with --events or --failures"
        )


def with_enough_failures(components: Components[Lives], least: int) -> Components[Lives]:
    """Leaves out, with a remark, components that have failed too seldom; unless all have."""
    rare = [name for name, lives in components.items() if lives.failed.sum() < least]
    if not 0 < len(rare) < len(components):
        return components
    note = f"components with fewer than {least} failures, which are left out: {listing(rare)}"
    kept = {name: lives for name, lives in components.items() if name not in rare}
    return Components(
        {name: lives.replace(remarks=(*lives.remarks, note)) for name, lives in kept.items()}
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
    if not np.isnan(lives.label).all() and not _labels_count_down(lives):
        raise InputError(
            f"{lives.origin}: RUL does not fall by one for each "
            f"{lives.schema.time_unit or 'step'} of {lives.schema.time}; "
            "convert it, or leave it out with --ignore RUL"
        )


def _labels_count_down(lives: Lives) -> bool:
    """Whether they fall as time passes, or else no life has more than one."""
    changes = np.diff(lives.label)
    changing = (np.diff(lives.life) == 0) & (np.nan_to_num(changes) != 0)
    if not changing.any():
        return bool(np.bincount(lives.life, ~np.isnan(lives.label)).max() <= 1)
    slope = np.median(changes[changing] / np.diff(lives.age)[changing])
    return bool(abs(slope + 1) < _SLOPE_TOLERANCE)


def _check_leaks(lives: Lives) -> None:
    """Refuses a column that is the time to failure, or the age at failure, in any unit."""
    rows = np.flatnonzero(lives.failed[lives.life])
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    to_last_reading = lives.age[lives.last][lives.life] - lives.age
    for time_left in (to_last_reading, lives.remaining):
        late_rows = rows[time_left[rows] <= np.quantile(time_left[rows], _LATE_SHARE)]
        for tested in (rows, late_rows):
            age, left = lives.age[tested], time_left[tested]
            if _tracks(age, left):
                continue  # All lives are equally long, so any clock tracks what is left.
            for one, column in zip(lives.schema.inputs, lives.values[tested].T, strict=True):
                if _tracks(column, left) or _tracks(column - age, left):
                    raise InputError(
                        f"{lives.origin}: the column {one.column} gives the time to failure "
                        "exactly, so it is the answer and not a sensor. Check the headers, or "
                        f"leave it out with --ignore '{one.column}'"
                    )


def _tracks(column: np.ndarray, left: np.ndarray) -> bool:
    given = ~np.isnan(column)
    column, left = column[given], left[given]
    if len(np.unique(left)) < _LEAST_VALUES or not np.ptp(column):
        return False
    return bool(abs(np.corrcoef(column, left)[0, 1]) > _EXACT)
