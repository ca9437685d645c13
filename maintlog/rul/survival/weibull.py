"""The age model: a Weibull regression on the units' attributes, with censoring and late entry."""

import dataclasses
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import SurvivalCurves, forecast_times

TAIL = 1.25
"""The fitted hazard is followed to this multiple of the oldest age seen, and then held."""

_LOG_SHAPES = (np.log(0.2), np.log(1000))
_MOST_LOG_HAZARD = 30.0
_STEPS_TO_CAP = 500
_ATTRIBUTE_LEVEL = 0.01  # Of the likelihood-ratio test that admits attributes.
_ATTRIBUTE_SPREAD = 0.7  # Prior deviation of all attributes' joint effect on the log of a life.
_MOST_DEVIATIONS = 12  # An attribute further from its mean is taken to be this far.
_SECOND_MODE_GAIN = 0.05  # Log-likelihood for each failure, below which one mode will do.


@dataclasses.dataclass(frozen=True)
class AgeModel:
    """Cumulative hazard `sum_j (pace * age / scales[j]) ** shapes[j]`, over one or two modes.

    A unit's pace is the exponential of `effects` times its standardised attributes.

    Attributes:
        scales: In the time unit.
        shapes: 1 where age was not shown to matter.
        oldest: The oldest age seen.
        columns: The inputs that are used as attributes, with their `means` and `spreads`.
    """

    scales: tuple[float, ...]
    shapes: tuple[float, ...]
    oldest: float
    columns: tuple[int, ...] = ()
    means: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()
    effects: tuple[float, ...] = ()

    @property
    def spread(self) -> float:
        """Roughly the deviation of the ages at failure, in the sharpest mode."""
        return min(scale / shape for scale, shape in zip(self.scales, self.shapes, strict=True))

    def pace(self, lives: Lives) -> np.ndarray:
        """`[L]`: how many times as fast as the usual unit each one ages."""
        scores = _standardise(_attributes(lives, self.columns), self.means, self.spreads)
        return np.exp(scores @ np.array(self.effects))

    def cumulative_hazard(self, age: np.ndarray, pace: np.ndarray | float = 1.0) -> np.ndarray:
        """From new to each `age`."""
        followed = np.clip(age, 1e-30, TAIL * self.oldest)
        held = np.maximum(age / followed - 1, 0)
        total = np.zeros(())
        for scale, shape in zip(self.scales, self.shapes, strict=True):
            exponent = np.minimum(shape * np.log(pace * followed / scale), _MOST_LOG_HAZARD)
            total = total + np.exp(exponent) * (1 + shape * held)
        return total

    def ahead(self, age: np.ndarray, pace: np.ndarray | float, times: np.ndarray) -> np.ndarray:
        """`[N, T]`: the cumulative hazard from each of `N` ages, to `times` later."""
        # Many rows share their age and attributes.
        distinct, which = np.unique(age + 1j * pace, return_inverse=True)
        ages, paces = distinct.real[:, None], distinct.imag[:, None]
        later = self.cumulative_hazard(ages + times, paces)
        # Where the hazard has overflowed, the unit is as good as certain to fail at once.
        overdue = (later >= np.exp(_MOST_LOG_HAZARD)) * (times > 0) * _MOST_LOG_HAZARD
        return (later - self.cumulative_hazard(ages, paces) + overdue).astype(np.float32)[which]

    def forecast(self, age: np.ndarray, pace: np.ndarray | float, cap: float) -> SurvivalCurves:
        """For `[N]` units of these ages."""
        times = forecast_times(cap / _STEPS_TO_CAP, cap, self.mean_life(), self.spread)
        return SurvivalCurves.of(times, self.ahead(age, pace, times), cap)

    def mean_life(self) -> float:
        """Of a usual unit."""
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
    """By maximum likelihood. A shape, attributes and a second mode must each earn their place."""
    from scipy.special import chdtri  # Slow to import.

    oldest, lives = float(lives.end.max()), lives.of_known_age()
    end = np.maximum(lives.end - lives.delay * lives.failed, lives.entry)
    watched = end > lives.entry
    failures = max(np.sum(lives.failed & watched), 1)
    typical = float(
        np.median(end[lives.failed & watched] if (lives.failed & watched).any() else end)
    )
    columns = np.flatnonzero(~lives.varying())
    attributes = _attributes(lives, tuple(columns))
    with warnings.catch_warnings(action="ignore"):  # Of attributes without any value.
        means, spreads = np.nanmean(attributes, axis=0), np.nanstd(attributes, axis=0)
    differ = spreads > 1e-9 * np.abs(means)
    columns, means, spreads = columns[differ], means[differ], spreads[differ]
    scores = _standardise(attributes[:, differ], means, spreads)[watched]
    log_ages = (np.log(np.maximum(age[watched] / typical, 1e-300)) for age in (lives.entry, end))
    sample = _Sample(*log_ages, lives.failed[watched], scores)  # type: ignore[call-arg]

    # Like the Bayesian information criterion, and never laxer than a test at 5%.
    price = max(1.3 * np.log(failures), 3.84) / 2
    plain = sample._replace(scores=scores[:, :0])
    best = _maximise(plain, [1.0])
    if len(columns):
        adjusted = _maximise(sample, best.shapes)
        needed = chdtri(np.linalg.matrix_rank(scores), _ATTRIBUTE_LEVEL) / 2
        if adjusted.log_likelihood - best.log_likelihood > needed:
            best = adjusted
    if not len(best.effects):
        sample, columns, means, spreads = plain, columns[:0], means[:0], spreads[:0]
    memoryless = _maximise(sample, [1.0], free_shape=False)
    if best.log_likelihood - memoryless.log_likelihood < price:
        best = memoryless
    two_modes = _maximise(sample, [0.8, 3 * max(best.shapes[0], 1)])
    if two_modes.log_likelihood - best.log_likelihood > max(
        3 * price, _SECOND_MODE_GAIN * failures
    ):
        best = two_modes
    return AgeModel(
        scales=_rounded(typical * np.exp(-best.offsets / best.shapes)),
        shapes=_rounded(best.shapes),
        oldest=oldest,
        columns=tuple(columns.tolist()),
        means=_rounded(means),
        spreads=_rounded(spreads),
        effects=_rounded(best.effects),
    )


def _maximise(sample: _Sample, shapes: list[float] | np.ndarray, free_shape: bool = True) -> _Fit:
    """A failure adds the log hazard at its age; a life takes away the hazard while watched."""
    from scipy.optimize import minimize  # Slow to import.

    modes, count = len(shapes), sample.scores.shape[1]
    precision = count / _ATTRIBUTE_SPREAD**2

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        offsets, log_shapes, effects = np.split(parameters, [modes, 2 * modes])
        shape, log_pace = np.exp(log_shapes)[:, None], sample.scores @ effects
        scaled_end = shape * (sample.log_end + log_pace)
        scaled_entry = shape * (sample.log_entry + log_pace)
        at_end, at_entry = (
            np.exp(np.minimum(scaled + offsets[:, None], 10 * _MOST_LOG_HAZARD))
            for scaled in (scaled_end, scaled_entry)
        )
        by_mode = scaled_end + (offsets + log_shapes)[:, None]
        log_hazard = np.logaddexp.reduce(by_mode, axis=0)
        blame = np.exp(by_mode - log_hazard) * sample.failed
        exposure = at_end - at_entry
        loss = exposure.sum() - log_hazard @ sample.failed + precision * effects @ effects / 2
        slope_of_shapes = at_end * scaled_end - at_entry * scaled_entry - blame * (1 + scaled_end)
        slopes = [
            np.sum(exposure - blame, axis=1),
            slope_of_shapes.sum(axis=1) * free_shape,
            np.sum(shape * (exposure - blame), axis=0) @ sample.scores + precision * effects,
        ]
        return loss / len(log_pace), np.concatenate(slopes) / len(log_pace)

    log_shapes = np.clip(np.log(shapes), *_LOG_SHAPES)
    exposures = np.logaddexp.reduce(np.exp(log_shapes)[:, None] * sample.log_end, axis=1)
    offsets = np.log(max(sample.failed.sum(), 1) / modes) - exposures
    found = minimize(
        objective,
        np.concatenate([offsets, log_shapes, np.zeros(count)]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-100, 20)] * modes + [_LOG_SHAPES] * modes + [(-3, 3)] * count,
        options={"ftol": 1e-13, "gtol": 1e-8, "maxiter": 300},
    )
    offsets, log_shapes, effects = np.split(found.x, [modes, 2 * modes])
    return _Fit(-found.fun * len(sample.failed), offsets, np.exp(log_shapes), effects)


def _attributes(lives: Lives, columns: tuple[int, ...]) -> np.ndarray:
    """`[L, columns]`: each life's first value, or NaN."""
    values = lives.values[:, list(columns)]
    rows = np.where(np.isnan(values), len(values), np.arange(len(values))[:, None])
    first = np.minimum.reduceat(rows, lives.starts[:-1])
    padded = np.vstack([values, np.full(len(columns), np.nan)])
    return np.take_along_axis(padded, first, axis=0)


def _standardise(attributes: np.ndarray, means: ArrayLike, spreads: ArrayLike) -> np.ndarray:
    scores = np.nan_to_num((attributes - np.array(means)) / np.array(spreads))
    return np.clip(scores, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    """So that the same data gives the same run on any machine."""
    return tuple(float(f"{value:.6g}") for value in values)
