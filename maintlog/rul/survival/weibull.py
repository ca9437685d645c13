"""The age model: a Weibull regression on the units' attributes, with censoring and late entry."""

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import SurvivalCurves, forecast_times
from maintlog.rul.features.matrices import Vector, as_vector

TAIL = 1.25
"""The fitted hazard is followed to this multiple of the oldest age seen, and then held."""

_MOST_LOG_HAZARD = 30.0  # In forecasts, which are kept in float32.
_MOST_FITTED_LOG_HAZARD = 300.0  # In the fit, which only must not overflow in float64.
_STEPS_TO_CAP = 500
_MOST_DEVIATIONS = 12  # An attribute further from its mean is taken to be this far.
_ATTRIBUTE_SPREAD = 0.7  # Prior deviation of all attributes' joint effect on the log of a life.
_OFFSET_BOUNDS = (-100, 20)
_LOG_SHAPE_BOUNDS = (np.log(0.2), np.log(1000))
_EFFECT_BOUNDS = (-3, 3)

_ATTRIBUTE_LEVEL = 0.01  # Of the likelihood-ratio test that admits attributes.
# A parameter must gain a little more than the Bayesian information criterion asks, and never less
# than a test at 5% does.
_BIC_FACTOR, _CHI_SQUARED_AT_5_PERCENT = 1.3, 3.84
# A second mode must gain as much as three parameters, and also this much for each failure.
_SECOND_MODE_PARAMETERS, _SECOND_MODE_GAIN = 3, 0.05
# Two modes start as a bathtub: early failures, and wear-out that is sharper than the one mode was.
_EARLY_SHAPE, _WEAR_OUT_FACTOR = 0.8, 3

_rounded = functools.partial(as_vector, digits=6)  # The search itself is no more exact.


@dataclasses.dataclass(frozen=True)
class AgeModel:
    """Cumulative hazard `sum_j (pace * age / scales[j]) ** shapes[j]`, over one or two modes.

    It is an accelerated failure time model: a unit's pace is the exponential of `effects` times
    its standardised attributes. Runs store these names.

    Attributes:
        scales: Of each mode, in the time unit.
        shapes: Of each mode; 1 where age was not shown to matter.
        oldest: The oldest age seen.
        columns: The indices of the inputs that are used as attributes.
        means: Of those attributes.
        spreads: Their standard deviations.
        effects: Their regression coefficients.
    """

    scales: Vector
    shapes: Vector
    oldest: float
    columns: tuple[int, ...] = ()
    means: Vector = ()
    spreads: Vector = ()
    effects: Vector = ()

    @property
    def spread(self) -> float:
        """Roughly the deviation of the ages at failure, in the sharpest mode."""
        return min(scale / shape for scale, shape in zip(self.scales, self.shapes, strict=True))

    def pace(self, lives: Lives) -> np.ndarray:
        """`[L]`: the acceleration factor, or how many times as fast as usual each unit ages."""
        scores = _standardise(_attributes(lives, self.columns), self.means, self.spreads)
        return np.exp(scores @ np.array(self.effects))

    def cumulative_hazard(self, age: np.ndarray, pace: np.ndarray | float = 1.0) -> np.ndarray:
        """From new to each `age`."""
        followed = np.clip(age, 1e-30, TAIL * self.oldest)
        beyond = np.maximum(age / followed - 1, 0)
        total = np.zeros(())
        for scale, shape in zip(self.scales, self.shapes, strict=True):
            exponent = np.minimum(shape * np.log(pace * followed / scale), _MOST_LOG_HAZARD)
            total = total + np.exp(exponent) * (1 + shape * beyond)
        return total

    def ahead(self, age: np.ndarray, pace: np.ndarray | float, times: np.ndarray) -> np.ndarray:
        """`[N, T]`: the cumulative hazard from each of `N` ages, to `times` later."""
        # Many rows share their age and pace. As complex numbers, the pairs sort quickly.
        distinct, pair_of_row = np.unique(age + 1j * pace, return_inverse=True)
        ages, paces = distinct.real[:, None], distinct.imag[:, None]
        now = self.cumulative_hazard(ages, paces)
        later = self.cumulative_hazard(ages + times, paces)
        # Where the hazard has overflowed, the unit is as good as certain to fail at once.
        overflowed = (later >= np.exp(_MOST_LOG_HAZARD)) & (times > 0)
        hazards = later - now + _MOST_LOG_HAZARD * overflowed
        return hazards.astype(np.float32)[pair_of_row]

    def forecast(self, age: np.ndarray, pace: np.ndarray | float, cap: float) -> SurvivalCurves:
        """For `[N]` units of these ages."""
        times = forecast_times(cap / _STEPS_TO_CAP, cap, self.mean_life(), self.spread)
        return SurvivalCurves.of(times, self.ahead(age, pace, times), cap)

    def mean_life(self) -> float:
        """Of a usual unit: the integral of its survival function."""
        ages = np.append(0, np.geomspace(1e-4, 1e7, 8000) * self.oldest)
        return float(np.trapezoid(np.exp(-self.cumulative_hazard(ages)), ages))

    def unseen_share(self) -> float:
        """The share of lives that outlast the oldest age seen."""
        return float(np.exp(-self.cumulative_hazard(np.array(self.oldest))))


class _Sample(NamedTuple):
    """Logarithms of ages over a typical one; `scores` are the standardised attributes."""

    log_entry: np.ndarray
    log_end: np.ndarray
    failed: np.ndarray
    scores: np.ndarray


class _Fit(NamedTuple):
    """A mode's log cumulative hazard is `shape * (log age + effects @ scores) + offset`."""

    log_likelihood: float
    offsets: np.ndarray
    shapes: np.ndarray
    effects: np.ndarray


def fit_age_model(lives: Lives) -> AgeModel:
    """By maximum likelihood. A shape, attributes and a second mode must each pass a test."""
    oldest = float(lives.end.max())
    lives = lives.of_known_age()
    end = np.maximum(lives.end - lives.delay * lives.failed, lives.entry)
    watched = end > lives.entry
    seen_to_fail = lives.failed & watched
    typical = float(np.median(end[seen_to_fail] if seen_to_fail.any() else end))

    columns = np.flatnonzero(~lives.varying())
    attributes = _attributes(lives, columns.tolist())
    with warnings.catch_warnings(action="ignore"):  # Of attributes without any value.
        means, spreads = np.nanmean(attributes, axis=0), np.nanstd(attributes, axis=0)
    used = spreads > 1e-9 * np.abs(means)
    scores = _standardise(attributes[:, used], means[used], spreads[used])

    def log_age(age: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(age[watched] / typical, 1e-300))

    sample = _Sample(log_age(lives.entry), log_age(end), lives.failed[watched], scores[watched])
    best = _select_model(sample)
    used &= len(best.effects) > 0
    return AgeModel(
        scales=_rounded(typical * np.exp(-best.offsets / best.shapes)),
        shapes=_rounded(best.shapes),
        oldest=oldest,
        columns=tuple(columns[used].tolist()),
        means=_rounded(means[used]),
        spreads=_rounded(spreads[used]),
        effects=_rounded(best.effects),
    )


def _select_model(sample: _Sample) -> _Fit:
    """Likelihood-ratio tests: of the attributes, of a shape other than 1, and of a second mode."""
    from scipy.special import chdtri  # Slow to import.

    without_attributes = sample._replace(scores=sample.scores[:, :0])
    best = _maximise(without_attributes, [1.0])
    if sample.scores.shape[1]:
        regression = _maximise(sample, best.shapes)
        critical_gain = chdtri(np.linalg.matrix_rank(sample.scores), _ATTRIBUTE_LEVEL) / 2
        if regression.log_likelihood - best.log_likelihood > critical_gain:
            best = regression
    if not len(best.effects):
        sample = without_attributes

    failures = max(sample.failed.sum(), 1)
    parameter_cost = max(_BIC_FACTOR * np.log(failures), _CHI_SQUARED_AT_5_PERCENT) / 2
    exponential = _maximise(sample, [1.0], free_shape=False)
    if best.log_likelihood - exponential.log_likelihood < parameter_cost:
        best = exponential

    bathtub = _maximise(sample, [_EARLY_SHAPE, _WEAR_OUT_FACTOR * max(best.shapes[0], 1)])
    mode_cost = max(_SECOND_MODE_PARAMETERS * parameter_cost, _SECOND_MODE_GAIN * failures)
    return bathtub if bathtub.log_likelihood - best.log_likelihood > mode_cost else best


def _maximise(sample: _Sample, shapes: list[float] | np.ndarray, free_shape: bool = True) -> _Fit:
    """From these first `shapes`, one for each mode."""
    from scipy.optimize import minimize  # Slow to import.

    modes, attributes = len(shapes), sample.scores.shape[1]
    log_shapes = np.clip(np.log(shapes), *_LOG_SHAPE_BOUNDS)
    log_exposures = np.logaddexp.reduce(np.exp(log_shapes)[:, None] * sample.log_end, axis=1)
    offsets = np.log(max(sample.failed.sum(), 1) / modes) - log_exposures
    bounds = [_OFFSET_BOUNDS] * modes + [_LOG_SHAPE_BOUNDS] * modes + [_EFFECT_BOUNDS] * attributes
    found = minimize(
        _negative_log_likelihood,
        np.concatenate([offsets, log_shapes, np.zeros(attributes)]),
        args=(sample, modes, free_shape),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"ftol": 1e-13, "gtol": 1e-8, "maxiter": 300},
    )
    offsets, log_shapes, effects = np.split(found.x, [modes, 2 * modes])
    return _Fit(-found.fun * len(sample.failed), offsets, np.exp(log_shapes), effects)


def _negative_log_likelihood(
    parameters: np.ndarray, sample: _Sample, modes: int, free_shape: bool
) -> tuple[float, np.ndarray]:
    """Its mean over the lives, with a normal prior on the effects; and the gradient of that.

    A failure adds the log hazard at its age, and a life takes away the hazard while watched.
    Arrays are `[modes, lives]`.
    """
    offsets, log_shapes, effects = np.split(parameters, [modes, 2 * modes])
    shape = np.exp(log_shapes)[:, None]
    log_pace = sample.scores @ effects
    scaled_end = shape * (sample.log_end + log_pace)
    scaled_entry = shape * (sample.log_entry + log_pace)
    at_end = np.exp(np.minimum(scaled_end + offsets[:, None], _MOST_FITTED_LOG_HAZARD))
    at_entry = np.exp(np.minimum(scaled_entry + offsets[:, None], _MOST_FITTED_LOG_HAZARD))
    expected = at_end - at_entry

    log_hazard_by_mode = scaled_end + (offsets + log_shapes)[:, None]
    log_hazard = np.logaddexp.reduce(log_hazard_by_mode, axis=0)
    precision = len(effects) / _ATTRIBUTE_SPREAD**2
    loss = expected.sum() - log_hazard @ sample.failed + precision * effects @ effects / 2

    # Each mode's share of each failure.
    observed = np.exp(log_hazard_by_mode - log_hazard) * sample.failed
    by_offset = np.sum(expected - observed, axis=1)
    by_shape = at_end * scaled_end - at_entry * scaled_entry - observed * (1 + scaled_end)
    by_effect = np.sum(shape * (expected - observed), axis=0) @ sample.scores + precision * effects
    gradient = np.concatenate([by_offset, by_shape.sum(axis=1) * free_shape, by_effect])
    return loss / len(log_pace), gradient / len(log_pace)


def _attributes(lives: Lives, columns: Sequence[int]) -> np.ndarray:
    """`[L, columns]`: each life's first value, or NaN."""
    values = lives.values[:, list(columns)]
    blank_row = len(values)
    rows = np.where(np.isnan(values), blank_row, np.arange(len(values))[:, None])
    first_given = np.minimum.reduceat(rows, lives.first)
    padded = np.vstack([values, np.full(len(columns), np.nan)])
    return np.take_along_axis(padded, first_given, axis=0)


def _standardise(attributes: np.ndarray, means: ArrayLike, spreads: ArrayLike) -> np.ndarray:
    scores = np.nan_to_num((attributes - np.array(means)) / np.array(spreads))
    return np.clip(scores, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
