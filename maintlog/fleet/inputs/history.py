"""Past lives: whether there are enough of them, and in periods of a workable length."""

import dataclasses
import math

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.tables import MOST_ROWS
from maintlog.rul.data.checks import check_ends, with_enough_failures
from maintlog.rul.data.readings import Data
from maintlog.rul.model import read_for
from maintlog.rul.survival.weibull import fit_age_model

LEAST_FAILURES = 5
"""One for each fold."""

MOST_PERIODS = 20_000
"""In a mean life, which bounds the time that a backtest takes."""

_LEAST_PERIODS = 8  # In a mean life. With fewer, a renewal cannot be timed.
_FEW_FAILURES = 30  # With fewer, even the mean hazard is uncertain by over a third.


def split_period(layout: rul.Layout | None) -> tuple[rul.Layout, float]:
    """The layout to read with, and the length of a period in the time units that it gives.

    A plain number for the period counts the readings' own time units. Otherwise it is one.
    """
    layout = layout or rul.Layout()
    try:
        period = float(layout.period or "")
    except ValueError:
        return layout, 1.0
    if not 0 < period < math.inf:
        raise InputError(f"the period must be positive, not {layout.period}")
    return dataclasses.replace(layout, period=None), period


def read_history(
    history: Data, layout: rul.Layout, models: rul.Components[rul.Model] | None = None
) -> rul.Components[rul.Lives]:
    """The past lives of the components that can be planned, as any `models` need them."""
    found = read_for(models, history, layout) if models else rul.read_components(history, layout)
    return with_enough_failures(found, LEAST_FAILURES)


def read_in_service(
    readings: Data, layout: rul.Layout, past: rul.Components[rul.Lives]
) -> rul.Components[rul.Lives]:
    """The present lives of those components, as yet without any input."""
    schema = dataclasses.replace(first(past).schema, inputs=())
    if readings is None and schema.timeline is None:
        raise InputError("give --readings too; or neither it nor --history, to go by logs alone")
    found = rul.read_components(readings, layout.in_service(), schema, list(past))
    if lacking := [name for name in past if name not in found]:
        raise InputError(f"the readings have no lives of {lacking[0] or 'whole assets'}")
    return rul.Components({name: found[name] for name in past})


def first(components: rul.Components[rul.Lives]) -> rul.Lives:
    """The lives of one component, for what all share: the clock, and the unit of time."""
    return next(iter(components.values()))


def check_history(lives: rul.Lives, period: float) -> list[str]:
    """Refuses lives that cannot be planned from, and returns notes on those that barely can."""
    check_ends(lives)
    failures = int(lives.failed.sum())
    if failures < LEAST_FAILURES:
        raise InputError(
            f"{lives.origin}: {failures} failures are too few to calibrate predictions; "
            f"at least {LEAST_FAILURES} are needed"
        )
    if period != 1 and lives.schema.time_unit:
        raise InputError(f"{lives.origin}: is dated, so --period needs a unit, as in {period:g}d")
    if failures < _FEW_FAILURES:
        return lives.about(
            [f"only {failures} failures calibrate the predictions, so the risks are rough"]
        )
    return []


def periods_watched(lives: rul.Lives, period: float) -> float:
    """The exposure of all the lives together."""
    return np.sum(lives.end - lives.entry) / period


def replayable_mean_life(lives: rul.Lives, period: float) -> float:
    """The mean life in periods. Refuses one that is too short or too long to simulate."""
    mean_life = fit_age_model(lives).mean_life() / period
    too_short = mean_life < _LEAST_PERIODS
    if too_short or mean_life > MOST_PERIODS or periods_watched(lives, period) > MOST_ROWS:
        raise InputError(
            f"{lives.origin}: a usual life lasts {mean_life:,.3g} periods; the limits are "
            f"{_LEAST_PERIODS} to {MOST_PERIODS:,}, and {MOST_ROWS:,} for all lives. "
            f"Give a {'shorter' if too_short else 'longer'} --period"
        )
    return mean_life


def held_out(model: rul.Model, history: rul.Lives, period: float) -> tuple[rul.Lives, np.ndarray]:
    """The `L` lives of known age to judge a model by, and `[L]`, each one's out-of-fold member."""
    lives, out_of_fold = model.unseen(history)
    if len(lives) < len(history):
        origin = f"{lives.origin}, without the lives that the model was trained on"
        check_history(lives.replace(origin=origin), period)
    usable = lives.of_known_age()
    if usable is lives:
        return lives, out_of_fold
    return usable, out_of_fold[lives.age_known]
