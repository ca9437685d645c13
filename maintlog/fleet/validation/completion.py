"""Makes whole lives, from new to a failure, out of censored and late-entered ones.

This is hot-deck imputation. Where a life is censored, it goes on as a donor did from a like age and
forecast. So every watched period has its say, as in a Kaplan-Meier curve. Past the oldest age that
was seen, the time to failure is drawn from the last forecast and the age model.
"""

import math
from typing import NamedTuple

import numpy as np

from maintlog.fleet.forecasts.bins import ForecastTable
from maintlog.fleet.forecasts.records import Records, Spans
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.rul.survival.weibull import TAIL

_LEAST_LIVES = 240  # Where donors are drawn at random, so that the draws average out.
_MOST_LIVES = 400  # More would hardly change a cost.
_MOST_PERIODS = 4_000_000  # In all lives, which bounds the simulator's memory.
_NEW_SHARE = 0.05  # A life that was watched from this share of the mean life counts as new.
_LEAST_BEGINNINGS = 5  # If fewer are new, those that were entered youngest stand in.
_AGE_WINDOW = 0.005  # Ages that differ by this share of the oldest are alike.
_MOST_FAILURE_CDF = 1 - 1e-7  # Keeps a cumulative hazard finite in single precision.
_FAILED_FILLER_WEIGHT = 1e-9  # Failed lives fill a tail only where no censored one can.
_NEW_BIN = 0  # The least risk: nothing has been read yet of a unit that has just been renewed.


class WholeLives(NamedTuple):
    """`L` lives end to end, each from new until it fails. They have `P` periods in all.

    Attributes:
        bins: `uint8[P]`, that of the forecast in each period.
        lengths: `[L]`, in periods.
        source: `[L]`, the recorded life that each one's end comes from.
        unseen: `[L]`, its periods at ages that were never watched.
    """

    bins: np.ndarray
    lengths: np.ndarray
    source: np.ndarray
    unseen: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        """`[L]`: where each life begins among the `P`."""
        return self.lengths.cumsum() - self.lengths

    @property
    def life(self) -> np.ndarray:
        """`[P]`: each period's life."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def remaining(self) -> np.ndarray:
        """`[P]`: the periods until the failure."""
        return self.lengths.cumsum()[self.life] - np.arange(len(self.bins))


def complete_lives(
    records: Records, bins: ForecastTable, scale: Timescale, seed: int
) -> WholeLives:
    """Lives as the fleet of `records` would have them, if each were watched from new to failure.

    Args:
        records: With at least one failure.
        bins: Those that the records refer to.
        scale: The fleet's.
        seed: Decides the donors and the tails.

    Returns:
        Lives that were whole as they were, and the others completed, perhaps several times each.
    """
    spans, generator = records.spans, np.random.default_rng(seed)
    beginnings = _choose_beginnings(spans, scale, generator)
    entry, first = spans.entry[beginnings], spans.first[beginnings]
    everyone = np.arange(len(beginnings))
    splicer = _Splicer(records.bins, len(beginnings))
    splicer.hold(everyone, first, entry)
    splicer.copy(everyone, first, spans.lengths[beginnings] - entry)

    source = _continue_censored(splicer, records, beginnings, generator)

    unseen = np.zeros(len(source), int)
    survivors = np.flatnonzero(~spans.failed[source])
    if len(survivors):
        last_bin = records.bins[spans.last[source[survivors]]]
        tail_cdf = _tail_cdf(bins, last_bin, splicer.lengths[survivors], scale)
        unseen[survivors] = _draw_failure_times(tail_cdf, scale.times, generator)
        _add_tails(splicer, spans, survivors, unseen[survivors], generator)

    lives = WholeLives(splicer.join(), splicer.lengths, source, unseen)
    lives.bins[lives.starts] = _NEW_BIN
    return _with_early_failures(lives, entry, scale, generator)


class _Splicer:
    """Strings stretches of recorded periods together into `count` lives.

    Its methods take arrays with an entry for each life that is to be lengthened.
    """

    def __init__(self, recorded_bins: np.ndarray, count: int) -> None:
        self.lengths = np.zeros(count, int)
        self._recorded_bins = recorded_bins
        self._stretches: list[np.ndarray] = []

    def copy(self, lives: np.ndarray, first: np.ndarray, counts: np.ndarray) -> None:
        """Appends `counts` recorded periods, from the `first` on."""
        self._append(lives, first, counts, stride=1)

    def hold(self, lives: np.ndarray, period: np.ndarray, counts: np.ndarray) -> None:
        """Appends one recorded `period`, `counts` times over."""
        self._append(lives, period, counts, stride=0)

    def join(self) -> np.ndarray:
        """The bins of all the lives, end to end."""
        stretches = np.concatenate(self._stretches, axis=1)
        by_life = np.argsort(stretches[0], kind="stable")
        _, first, counts, stride = stretches[:, by_life]
        offset = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return self._recorded_bins[np.repeat(first, counts) + np.repeat(stride, counts) * offset]

    def _append(
        self, lives: np.ndarray, first: np.ndarray, counts: np.ndarray, stride: int
    ) -> None:
        self._stretches.append(np.stack([lives, first, counts, np.full(len(lives), stride)]))
        self.lengths[lives] += counts


def _choose_beginnings(
    spans: Spans, scale: Timescale, generator: np.random.Generator
) -> np.ndarray:
    """The recorded life with which each whole one begins."""
    youngest_entries = np.sort(spans.entry)[:_LEAST_BEGINNINGS]
    latest_entry = max(_NEW_SHARE * scale.mean_life, youngest_entries[-1], 1)
    new = np.flatnonzero(spans.entry <= latest_entry)
    repeats = 1 if spans.failed[new].all() else math.ceil(_LEAST_LIVES / len(new))
    most_lives = min(_MOST_LIVES, int(_MOST_PERIODS / scale.mean_life))
    if len(new) > most_lives:
        new = np.sort(generator.permutation(new)[:most_lives])
    repeats = max(min(repeats, most_lives // len(new)), 1)
    return np.tile(new, repeats)


def _continue_censored(
    splicer: _Splicer, records: Records, beginnings: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Lengthens lives until they fail or reach the oldest age, and returns each one's last donor.

    It goes through the ages in order. A censored life's quantile of risk, among all that are being
    built, picks the watched period of like age at the same quantile. To pick the nearest bin
    instead would let small errors add up over many donors, away from the Kaplan-Meier curve.
    """
    spans, source = records.spans, beginnings.copy()
    life, age, first, last = spans.life, spans.age, spans.first, spans.last
    at_risk = np.flatnonzero(age < spans.lengths[life])
    at_risk = at_risk[np.argsort(age[at_risk], kind="stable")]
    ages_at_risk, oldest = age[at_risk], spans.lengths.max()

    def order_by_risk(periods: np.ndarray) -> np.ndarray:
        """With ties broken at random."""
        return np.argsort(records.bins[periods] + generator.random(len(periods)))

    while (censored := ~spans.failed[source] & (splicer.lengths < oldest)).any():
        from_age = splicer.lengths[censored].min()
        to_age = from_age + int(_AGE_WINDOW * oldest)

        running = np.flatnonzero(splicer.lengths - spans.failed[source] >= from_age)
        at_that_age = last[source[running]] - (splicer.lengths[running] - from_age)
        at_that_age = np.maximum(at_that_age, first[source[running]])
        ranking = running[order_by_risk(at_that_age)]
        needs_donor = censored & (splicer.lengths <= to_age)
        ranks = np.flatnonzero(needs_donor[ranking])
        recipients = ranking[ranks]
        quantiles = (ranks + generator.random(len(ranks))) / len(ranking)

        # If none was watched at those ages, the next older period serves.
        start = np.searchsorted(ages_at_risk, from_age)
        stop = max(np.searchsorted(ages_at_risk, to_age, "right"), start + 1)
        pool = at_risk[start:stop]
        if not len(pool):
            break
        donated = pool[order_by_risk(pool)][(quantiles * len(pool)).astype(int)]
        source[recipients] = life[donated]
        splicer.copy(recipients, donated, spans.lengths[life[donated]] - age[donated])
    return source


def _tail_cdf(
    bins: ForecastTable, last_bin: np.ndarray, age: np.ndarray, scale: Timescale
) -> np.ndarray:
    """`[N, T]`: by the last forecast as far as the age model extrapolates, and then by age."""
    times = scale.times * scale.period
    by_forecast = -np.log1p(-np.minimum(bins.failure_cdf[last_bin], _MOST_FAILURE_CDF))
    by_age = scale.age_model.ahead(age * scale.period, bins.pace[last_bin], times)
    is_near = times[1:] <= (TAIL - 1) * scale.age_model.oldest
    increments = np.where(is_near, np.diff(by_forecast), np.diff(by_age))
    cumulative_hazard = np.pad(increments.cumsum(axis=1), ((0, 0), (1, 0)))
    return -np.expm1(-cumulative_hazard)


def _draw_failure_times(
    failure_cdf: np.ndarray, times: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """`[N]` whole periods from `[N, T]` CDFs, by stratified inverse-transform sampling."""
    quantiles = (generator.permutation(len(failure_cdf)) + 0.5) / len(failure_cdf)
    drawn = [
        np.interp(quantile, curve, times)
        for quantile, curve in zip(quantiles, failure_cdf, strict=True)
    ]
    return np.maximum(np.ceil(drawn), 1).astype(int)


def _add_tails(
    splicer: _Splicer,
    spans: Spans,
    lives: np.ndarray,
    tail_lengths: np.ndarray,
    generator: np.random.Generator,
) -> None:
    """Each tail ends as some failed life did. Until then it has the forecasts of censored ones."""
    survived = spans.counts - 1
    ending = generator.choice(np.flatnonzero(spans.failed), len(lives))
    ending_lengths = np.minimum(survived[ending], tail_lengths)
    weights = survived * ~spans.failed + _FAILED_FILLER_WEIGHT * survived
    missing = tail_lengths - ending_lengths
    while len(short := np.flatnonzero(missing)):
        filler = generator.choice(len(weights), len(short), p=weights / weights.sum())
        counts = np.minimum(survived[filler], missing[short])
        splicer.copy(lives[short], spans.last[filler] - counts, counts)
        missing[short] -= counts
    splicer.copy(lives, spans.last[ending] - ending_lengths, ending_lengths)


def _with_early_failures(
    lives: WholeLives, entry: np.ndarray, scale: Timescale, generator: np.random.Generator
) -> WholeLives:
    """Undoes left truncation: before the age of its `entry`, a life fails by the age model."""
    unwatched = np.where(entry > 1, entry, 0)  # A first reading at age 1 is no late entry.
    if not unwatched.any():
        return lives
    from_new = scale.failure_cdf_by_age(np.zeros(len(entry)), np.ones(len(entry)))
    failure_age = _draw_failure_times(from_new, scale.times, generator)
    fails_early = failure_age <= unwatched
    lengths = np.where(fails_early, failure_age, lives.lengths)
    unseen = np.where(fails_early, failure_age, lives.unseen + unwatched)
    age = np.arange(len(lives.bins)) - lives.starts[lives.life]
    return WholeLives(lives.bins[age < lengths[lives.life]], lengths, lives.source, unseen)
