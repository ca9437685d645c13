"""What the hazard networks and the trees see at a reading: levels, changes and scatter."""

import dataclasses
import warnings

import numpy as np

from maintlog.rul.data.lives import Lives
from maintlog.rul.features import sensors
from maintlog.rul.features.conditions import Conditions, Matrix, as_matrix
from maintlog.rul.features.summaries import Histories

CLOCK, ALL_COUNTERS = -1, -2
"""Owners of the signs that come from no one input."""

_PER_SENSOR = 12  # Five levels, three changes and four measures of movement.
_LAGS = 3  # A counter's earlier readings one by one, which show what went off together.
_CLOCKS = 3
_NOW, _PAIR, _SHORT, _MIDDLE, _LONG = range(5)  # The windows.
_LONG_SHARE, _LONG_GAPS = 0.15, 24  # The long window is this share of a life, or this many gaps.


@dataclasses.dataclass(frozen=True)
class Signs:
    """How readings become signs. All positions are among the model's inputs.

    Attributes:
        gauges: Sensors that move at most readings. They are standardised, and whitened by `mixing`.
        counters: The other sensors, such as counters and alarm codes, with their least `steps`.
        attributes: Inputs that stay through a life, with their `means`.
        windows: Lengths of the latest stretches that are averaged, in typical lives.
        span: A typical life's length.
        from_new: Whether most lives were watched from new. If not, a sign that reaches back to
            the first reading would mean another thing in service, and is left at zero.
    """

    conditions: Conditions
    gauges: tuple[int, ...]
    mixing: Matrix
    counters: tuple[int, ...]
    steps: tuple[float, ...]
    attributes: tuple[int, ...]
    means: tuple[float, ...]
    windows: tuple[float, ...]
    span: float
    from_new: bool

    @staticmethod
    def find(
        lives: Lives,
        conditions: Conditions,
        gauges: np.ndarray,
        counters: np.ndarray,
        span: float,
        from_new: bool,
    ) -> "Signs":
        scores = conditions.standardise(lives.values, gauges)
        attributes = np.flatnonzero(~lives.varying())
        changes = np.abs(_changes(lives, lives.values[:, counters]))
        with warnings.catch_warnings(action="ignore"):  # Of columns without any value.
            steps = np.nanquantile(np.where(changes > 0, changes, np.nan), 0.1, axis=0)
            means = np.nan_to_num(np.nanmean(lives.values[:, attributes], axis=0))
        gap, watched = lives.gap, np.quantile(lives.end - lives.entry, 0.75)
        longest = max(min(max(_LONG_SHARE * span, _LONG_GAPS * gap), watched / 2), 4 * gap)
        windows = np.array([gap, 2 * gap, *np.geomspace(4 * gap, longest, 3)]) / span
        return Signs(
            conditions=conditions,
            gauges=tuple(gauges.tolist()),
            mixing=as_matrix(sensors.whitening(scores, lives.life)),
            counters=tuple(counters.tolist()),
            steps=as_matrix(np.nan_to_num(steps, nan=1).reshape(1, -1))[0],
            attributes=tuple(attributes.tolist()),
            means=as_matrix(means[None])[0],
            windows=as_matrix(windows[None])[0],
            span=span,
            from_new=from_new,
        )

    @property
    def sensors(self) -> tuple[int, ...]:
        return self.gauges + self.counters

    @property
    def owners(self) -> np.ndarray:
        """`[F]`: the input that each sign comes from; or `ALL_COUNTERS`, or `CLOCK`."""
        parts = np.repeat(self.sensors, _PER_SENSOR), np.tile(self.counters, _LAGS)
        totals = [ALL_COUNTERS] * (_PER_SENSOR + _LAGS) * self._has_total
        return np.concatenate([*parts, totals, self.attributes, [CLOCK] * _CLOCKS]).astype(int)

    @property
    def _has_total(self) -> bool:
        return len(self.counters) > 1

    def at(self, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`float32[rows, F]`: sensors' signs, counters' lags and totals, attributes, clocks."""
        scores = self.conditions.standardise(lives.values, np.array(self.gauges, int))
        counts = lives.values[:, self.counters] / np.array(self.steps)
        movement = np.arcsinh(np.abs(_changes(lives, np.hstack([scores, counts]))))
        histories = Histories(lives, np.hstack([scores, np.arcsinh(counts)]), self.span)

        *levels, overall = histories.recent(rows, self.windows)
        first = histories.earliest(rows, self.windows[_SHORT], overall)
        changes = [
            levels[_NOW] - levels[_MIDDLE],
            levels[_SHORT] - levels[_LONG],
            (levels[_SHORT] - first) * self.from_new,
        ]
        positions = np.stack([*levels, *changes], axis=1)
        gauges = len(self.gauges)
        positions[..., :gauges] @= np.array(self.mixing, np.float32).reshape(gauges, gauges)
        moves = Histories(lives, movement, self.span).recent(rows, self.windows[_PAIR:])[:-1]
        by_sensor = np.concatenate([positions, np.stack(moves, axis=1)], axis=1).swapaxes(1, 2)

        earlier = (np.maximum(rows - lag, histories.first[rows]) for lag in range(1, _LAGS + 1))
        lags = [np.nan_to_num(np.arcsinh(counts[own])) for own in earlier]
        attributes = lives.values[:, self.attributes][rows]
        attributes = np.where(np.isnan(attributes), self.means, attributes)
        age = histories.age[rows]
        watched = age - histories.age[histories.first[rows]]
        if not self.from_new:
            watched = np.minimum(watched, self.windows[_LONG])
        clocks = np.c_[age, np.log(age + self.windows[_PAIR]), watched]
        # Several counters that stir tell more than any one of them, and with fewer failures.
        together = by_sensor[:, gauges:].sum(axis=1)[:, : _PER_SENSOR * self._has_total]
        lags_together = [lag.sum(axis=1, keepdims=True) for lag in lags] * self._has_total
        parts = [
            by_sensor.reshape(len(rows), -1),
            *lags,
            together,
            *lags_together,
            attributes,
            clocks,
        ]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def levels(self, signs: np.ndarray) -> np.ndarray:
        """`[rows, sensors]`: of all `signs`, each sensor's level over the last few readings."""
        return signs[:, _SHORT : _PER_SENSOR * len(self.sensors) : _PER_SENSOR]


def _changes(lives: Lives, values: np.ndarray) -> np.ndarray:
    """From each reading's predecessor; NaN at the start of a life."""
    changes = np.diff(values, axis=0, prepend=np.nan)
    changes[lives.starts[:-1]] = np.nan
    return changes
