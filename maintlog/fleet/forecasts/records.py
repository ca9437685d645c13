"""Lives period by period, with the forecast that a planner would have had in each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.fleet.forecasts.bins import BLOCK_ROWS, ForecastTable, assign_bins, find_bins
from maintlog.fleet.forecasts.timescale import Timescale

_FEATURE_HORIZONS = 8  # At which a curve is summarised, from one period to half a life.
_HAZARD_FLOOR = 0.02  # Of the fleet's mean hazard. Lower ones are not told apart.
_CUMULATIVE_HAZARD_CEILING = 5.0  # Above this a failure is as good as certain.
_PACE_WEIGHT = 3.0  # Makes the one feature for pace count about as much as those for hazard.
_SAMPLE_SIZE = 20_000  # Whole curves that are kept for the clustering.
_DECIMALS = 6  # Ages in periods are rounded first, lest 0.3 / 0.1 become 4 periods.


class Spans(NamedTuple):
    """The ages, in periods, at which `L` lives were watched. They have `P` periods in all.

    Attributes:
        entry: `[L]`, the first age.
        lengths: `[L]`, the last.
        failed: `bool[L]`, whether it failed then. The others are censored.
    """

    entry: np.ndarray
    lengths: np.ndarray
    failed: np.ndarray

    @staticmethod
    def of(lives: rul.Lives, period: float) -> "Spans":
        """A failure counts at the end of its period, and only whole periods count as survived."""
        entry = np.round(lives.entry / period, _DECIMALS)
        end = np.round(lives.end / period, _DECIMALS)
        lengths = np.where(lives.failed, np.maximum(np.ceil(end), 1), np.floor(end)).astype(int)
        first = np.minimum(np.ceil(entry).astype(int), lengths - lives.failed)
        return Spans(first, lengths, lives.failed)

    @property
    def counts(self) -> np.ndarray:
        """`[L]`: each life's periods, both ends included."""
        return self.lengths - self.entry + 1

    @property
    def first(self) -> np.ndarray:
        """`[L]`: where each life begins among the `P`."""
        return self.counts.cumsum() - self.counts

    @property
    def last(self) -> np.ndarray:
        """`[L]`: where it ends."""
        return self.counts.cumsum() - 1

    @property
    def life(self) -> np.ndarray:
        """`[P]`: each period's life."""
        return np.repeat(np.arange(len(self.lengths)), self.counts)

    @property
    def age(self) -> np.ndarray:
        """`[P]`: the age in each period."""
        return np.arange(self.counts.sum()) - np.repeat(self.first - self.entry, self.counts)

    def take(self, chosen: np.ndarray | slice) -> "Spans":
        """Those of some lives."""
        return Spans._make(column[chosen] for column in self)


class Records(NamedTuple):
    """Lives end to end, as they were watched.

    Attributes:
        spans: When that was.
        bins: `uint8[P]`, that of the forecast in each period.
    """

    spans: Spans
    bins: np.ndarray

    def take(self, chosen: np.ndarray) -> "Records":
        """The lives where `bool[L]` holds."""
        return Records(self.spans.take(chosen), self.bins[chosen[self.spans.life]])


def record_forecasts(
    model: rul.Model,
    lives: rul.Lives,
    out_of_fold: np.ndarray | None,
    scale: Timescale,
    bins: ForecastTable | None = None,
) -> tuple[Records, ForecastTable]:
    """Gives each period the latest forecast, conditioned on the unit's having run since.

    Args:
        model: What forecasts.
        lives: Of known age.
        out_of_fold: `[L]`, the member of the model to ask for each life; by default all.
        scale: The fleet's.
        bins: By default they are found by clustering these very forecasts.

    Returns:
        The records, and the bins that they refer to.
    """
    spans = Spans.of(lives, scale.period)
    thinning = int(spans.counts.sum()) // _SAMPLE_SIZE + 1
    generator = np.random.default_rng(0)
    features, samples = [], []
    for forecast, elapsed, pace in _forecasts_by_period(model, lives, spans, out_of_fold, scale):
        features.append(_features(forecast, elapsed, pace, scale))
        if bins is None:
            kept = generator.permutation(len(elapsed))[::thinning]
            failure_cdf = scale.failure_cdf(forecast.take(kept), elapsed[kept])
            samples.append(ForecastTable(features[-1][kept], failure_cdf, pace[kept]))
    if bins is None:
        sample = ForecastTable._make(map(np.concatenate, zip(*samples, strict=True)))
        bins = find_bins(sample, scale)
    return Records(spans, assign_bins(np.concatenate(features), bins)), bins


def _forecasts_by_period(
    model: rul.Model,
    lives: rul.Lives,
    spans: Spans,
    out_of_fold: np.ndarray | None,
    scale: Timescale,
) -> Iterator[tuple[rul.Forecast, np.ndarray, np.ndarray]]:
    """Blocks of periods: the latest forecasts, the time units since them, and the paces."""
    done = 0
    for batch in lives.batches():
        in_batch = slice(done, done + len(batch))
        done += len(batch)
        members = None if out_of_fold is None else out_of_fold[in_batch]
        forecast = model.forecast(batch, out_of_fold=members)
        batch_spans = spans.take(in_batch)
        rows, elapsed = _latest_readings(batch, batch_spans, scale.period)
        pace = scale.age_model.pace(batch)[batch_spans.life]
        for start in range(0, len(rows), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            yield forecast.take(rows[block]), elapsed[block], pace[block]


def _latest_readings(
    lives: rul.Lives, spans: Spans, period: float
) -> tuple[np.ndarray, np.ndarray]:
    """`[P]`: the row of each period's latest reading, and the time units since."""
    life, age = spans.life, spans.age
    # All lives are laid on one rising axis, so that one search serves them all.
    spacing = spans.lengths.max() + 2
    known_from = lives.life * spacing + np.ceil(np.round(lives.age / period, _DECIMALS))
    rows = np.searchsorted(known_from, life * spacing + age, side="right") - 1
    rows = np.maximum(rows, lives.starts[life])
    elapsed = np.round(age * period - lives.age[rows], 9)
    return rows, np.maximum(elapsed, 0)


def _features(
    forecast: rul.Forecast, elapsed: np.ndarray, pace: np.ndarray, scale: Timescale
) -> np.ndarray:
    """`[N, D]`: the logarithms of the mean hazard up to several horizons, and of the pace."""
    horizons = scale.period * np.geomspace(1, max(scale.mean_life / 2, 2), _FEATURE_HORIZONS)
    cumulative = np.clip(forecast.hazard_after(elapsed, horizons), 0, _CUMULATIVE_HAZARD_CEILING)
    relative_hazard = cumulative / horizons * scale.mean_life * scale.period
    columns = [np.log(relative_hazard + _HAZARD_FLOOR), _PACE_WEIGHT * np.log(pace)]
    return np.column_stack(columns).astype(np.float32)
