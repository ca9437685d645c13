"""What the hazard networks and the trees see at a reading: levels, changes and scatter."""

import dataclasses
import warnings

import numpy as np

from maintlog.rul.data import large
from maintlog.rul.data.lives import Lives
from maintlog.rul.features import sensors
from maintlog.rul.features.conditions import Conditions
from maintlog.rul.features.matrices import Matrix, Vector, as_matrix, as_vector
from maintlog.rul.features.summaries import Histories
from maintlog.rul.survival.rounds import Rounds, find_rounds

# In place of an input's index, these own the covariates that come from no one input.
_TIME, _ALL_COUNTERS = -1, -2

_PER_SENSOR = 12  # Five levels, three changes and four measures of scatter.
_LAGS = 3  # A counter's earlier readings one by one, which show what went off together.
_TIME_COVARIATES, _ROUND_COVARIATES = 3, 2
_NOW, _PAIR, _SHORT, _MIDDLE, _LONG = range(5)  # The windows.
_SHORT_GAPS = 4
_LONG_SHARE, _LONG_GAPS = 0.15, 24  # The long window is this share of a life, or this many gaps.
_WATCHED_QUANTILE = 0.75  # But it must fit twice into the records of this length.
_STEP_QUANTILE = 0.1  # Of a counter's changes: its least step, robustly.


@dataclasses.dataclass(frozen=True)
class Covariates:
    """How readings become time-varying covariates. Runs store these names.

    Attributes:
        conditions: The operating conditions, within which gauges are standardised.
        gauges: The indices, among the model's inputs, of sensors that move at most readings.
        mixing: `[gauges, gauges]`, which whitens those.
        counters: The indices of the other sensors, such as counters and alarm codes.
        steps: The least step of each of those.
        attributes: The indices of inputs that stay through a life.
        means: Of those, for units that lack one.
        windows: Lengths of the latest stretches that are averaged, in typical lives.
        span: A typical life's length.
        from_new: Whether most lives were watched from new. If not, a covariate that reaches back
            to the first reading would mean another thing in service, and is left at zero.
        rounds: Those on which failures are logged, if any. They are sought where there are alarms.
    """

    conditions: Conditions
    gauges: tuple[int, ...]
    mixing: Matrix
    counters: tuple[int, ...]
    steps: Vector
    attributes: tuple[int, ...]
    means: Vector
    windows: Vector
    span: float
    from_new: bool
    rounds: Rounds | None = None

    @staticmethod
    def fit(
        lives: Lives,
        conditions: Conditions,
        gauges: np.ndarray,
        counters: np.ndarray,
        span: float,
        from_new: bool,
    ) -> "Covariates":
        """Finds the other attributes in the training data."""
        sample = large.sample(lives)
        scores = conditions.standardise(sample.values, gauges)
        attributes = np.flatnonzero(~lives.varying())
        changes = np.abs(_changes(lives, lives.values[:, counters]))
        with warnings.catch_warnings(action="ignore"):  # Of columns without any value.
            steps = np.nanquantile(np.where(changes > 0, changes, np.nan), _STEP_QUANTILE, axis=0)
            means = np.nanmean(lives.values[:, attributes], axis=0, dtype=float)
        return Covariates(
            conditions=conditions,
            gauges=tuple(gauges.tolist()),
            mixing=as_matrix(sensors.whitening(scores, sample.life)),
            counters=tuple(counters.tolist()),
            steps=as_vector(np.nan_to_num(steps, nan=1).ravel()),
            attributes=tuple(attributes.tolist()),
            means=as_vector(np.nan_to_num(means)),
            windows=as_vector(_window_lengths(lives, span) / span),
            span=span,
            from_new=from_new,
            rounds=find_rounds(lives) if lives.schema.has_alarms else None,
        )

    @property
    def sensors(self) -> tuple[int, ...]:
        """The gauges, and then the counters."""
        return self.gauges + self.counters

    @property
    def owners(self) -> np.ndarray:
        """`[F]`: the input that each covariate comes from; negative where that is no one input."""
        of_sensors = np.repeat(self.sensors, _PER_SENSOR)
        of_lags = np.tile(self.counters, _LAGS)
        of_totals = [_ALL_COUNTERS] * (_PER_SENSOR + _LAGS) if self._has_totals else []
        of_time = [_TIME] * (_TIME_COVARIATES + _ROUND_COVARIATES * bool(self.rounds))
        parts = of_sensors, of_lags, of_totals, self.attributes, of_time
        return np.concatenate(parts).astype(int)

    @property
    def of_counters(self) -> np.ndarray:
        """`bool[F]`: the covariates that come from counters."""
        return np.isin(self.owners, (*self.counters, _ALL_COUNTERS))

    @property
    def _has_totals(self) -> bool:
        """Several counters that stir tell more than any one of them, and with fewer failures."""
        return len(self.counters) > 1

    def at(self, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`float32[rows, F]`: each sensor's, the counters' lags and totals, attributes and time."""
        return large.at_rows(lives, rows, lambda batch, own, _: self._at(batch, own))

    def _at(self, lives: Lives, rows: np.ndarray) -> np.ndarray:
        scores = self.conditions.standardise(lives.values, np.array(self.gauges, int))
        counts = lives.values[:, self.counters] / np.array(self.steps)
        histories = Histories(lives, np.hstack([scores, np.arcsinh(counts)]), self.span)

        levels = self._levels_and_changes(histories, rows)
        scatter = self._scatter(lives, np.hstack([scores, counts]), rows)
        by_sensor = np.concatenate([levels, scatter], axis=1).swapaxes(1, 2)

        lags = []
        for lag in range(1, _LAGS + 1):
            earlier = np.maximum(rows - lag, histories.first[rows])
            lags.append(np.nan_to_num(np.arcsinh(counts[earlier])))

        totals = []
        if self._has_totals:
            totals.append(by_sensor[:, len(self.gauges) :].sum(axis=1))
            totals += [lagged.sum(axis=1, keepdims=True) for lagged in lags]

        attributes = lives.values[:, self.attributes][rows]
        attributes = np.where(np.isnan(attributes), self.means, attributes)
        time = self._time(histories, rows)
        parts = [by_sensor.reshape(len(rows), -1), *lags, *totals, attributes, time]
        if self.rounds:
            wait = self.rounds.until_next(lives, rows)
            parts.append(np.column_stack([np.log(wait), 1 / wait]))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def recent_levels(self, covariates: np.ndarray) -> np.ndarray:
        """`[R, sensors]`: of `[R, F]` covariates, each sensor's level over the short window."""
        return covariates[:, _SHORT : _PER_SENSOR * len(self.sensors) : _PER_SENSOR]

    def _levels_and_changes(self, histories: Histories, rows: np.ndarray) -> np.ndarray:
        """`[R, 8, sensors]`, with the gauges whitened."""
        *levels, overall = histories.trailing_means(rows, self.windows)
        baseline = histories.early_mean(rows, self.windows[_SHORT], overall)
        jump = levels[_NOW] - levels[_MIDDLE]
        trend = levels[_SHORT] - levels[_LONG]
        drift = (levels[_SHORT] - baseline) * self.from_new
        stacked = np.stack([*levels, jump, trend, drift], axis=1)
        gauges = len(self.gauges)
        stacked[..., :gauges] @= np.array(self.mixing, np.float32).reshape(gauges, gauges)
        return stacked

    def _scatter(self, lives: Lives, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`[R, 4, sensors]`: the mean size of the changes between readings, in each window."""
        movement = Histories(lives, _compressed_size(_changes(lives, values)), self.span)
        *by_window, _ = movement.trailing_means(rows, self.windows[_PAIR:])
        return np.stack(by_window, axis=1)

    def _time(self, histories: Histories, rows: np.ndarray) -> np.ndarray:
        """`[R, 3]`: the age, its logarithm and the time watched, in typical lives."""
        age = histories.age[rows]
        watched = age - histories.age[histories.first[rows]]
        if not self.from_new:
            watched = np.minimum(watched, self.windows[_LONG])
        return np.stack([age, np.log(age + self.windows[_PAIR]), watched], axis=1)


def _window_lengths(lives: Lives, span: float) -> np.ndarray:
    """One reading, two, and then from the short window to the long one in equal ratios."""
    gap = lives.gap
    short = _SHORT_GAPS * gap
    watched = np.quantile(lives.end - lives.entry, _WATCHED_QUANTILE)
    wanted = max(_LONG_SHARE * span, _LONG_GAPS * gap)
    long = max(min(wanted, watched / 2), short)
    return np.array([gap, 2 * gap, *np.geomspace(short, long, 3)])


def _compressed_size(changes: np.ndarray) -> np.ndarray:
    """`arcsinh(abs(changes))`, by its logarithm and in place, at a third of the time."""
    sizes = np.abs(changes, out=changes)
    sizes += np.sqrt(sizes * sizes + 1)
    return np.log(sizes, out=sizes)


def _changes(lives: Lives, values: np.ndarray) -> np.ndarray:
    """From each reading's predecessor; NaN at the start of a life."""
    changes = np.empty(values.shape)
    np.subtract(values[1:], values[:-1], out=changes[1:])
    changes[lives.first] = np.nan
    return changes
