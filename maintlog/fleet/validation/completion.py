"""Makes whole lives, from new to a failure, out of censored and late-entered ones.

Where a life is censored, it goes on as another life did from a like age and forecast. So every
watched period has its say, as in a Kaplan-Meier curve. Past the oldest age that was seen, the time
to failure is drawn from the last forecast and the age model.
"""

from typing import NamedTuple

import numpy as np

from maintlog.fleet.forecasts.records import Curves, Records
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.rul.survival.weibull import TAIL

_LEAST_LIVES, _MOST_LIVES = 240, 400  # Where lives are pieced together, and in any case.
_MOST_PERIODS = 4_000_000
_NEW_SHARE, _LEAST_STARTERS = 0.05, 5  # A life that was watched from this share of its age is new.
_AGE_WINDOW = 0.005  # Ages this share of the oldest apart are alike.


class WholeLives(NamedTuple):
    """`L` lives end to end, with a grade for each period from new until they fail.

    Attributes:
        lengths: `[L]`, in periods.
        source: `[L]`, the recorded life that each one's end comes from.
        unseen: `[L]`, its periods at ages that were never watched.
    """

    grades: np.ndarray
    lengths: np.ndarray
    source: np.ndarray
    unseen: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @property
    def life(self) -> np.ndarray:
        """`[P]`, each period's life."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def left(self) -> np.ndarray:
        """`[P]`, the periods until the failure."""
        return self.lengths.cumsum()[self.life] - np.arange(len(self.grades))


def complete(records: Records, grades: Curves, scale: Timescale, seed: int) -> WholeLives:
    """Lives as the fleet of `records` would have them, if each were watched from new to failure.

    Args:
        records: Graded, with at least one failure.
        grades: What those grades forecast.
        scale: The fleet's.
        seed: Decides the pieces.
    """
    generator = np.random.default_rng(seed)
    source = _starters(records, scale, generator)
    pieces = _Pieces(records, len(source))
    everyone, entry = np.arange(len(source)), records.entry[source]
    pieces.add(everyone, records.starts[source], entry, held=True)
    pieces.add(everyone, records.starts[source], records.lengths[source] - entry)

    _continue_censored(pieces, records, source, generator)

    last_grade = records.states[records.starts + records.counts - 1]
    unseen = np.zeros(len(source), int)
    if len(going := np.flatnonzero(~records.failed[source])):
        curves = _tail_curves(grades, last_grade[source[going]], pieces.lengths[going], scale)
        unseen[going] = _draw_times(curves, scale.times, generator)
        _add_tails(pieces, records, going, unseen[going], generator)
    lives = WholeLives(pieces.join(), pieces.lengths, source, unseen)
    lives.grades[lives.starts] = (
        0  # Nothing has been read yet of a unit that has just been renewed.
    )
    return _with_early_failures(lives, entry, scale, generator)


class _Pieces:
    """Stretches of recorded periods, which are strung together into `count` lives."""

    def __init__(self, records: Records, count: int) -> None:
        self.states, self.lengths = records.states, np.zeros(count, int)
        self.stretches: list[np.ndarray] = []

    def add(
        self, lives: np.ndarray, first: np.ndarray, counts: np.ndarray, held: bool = False
    ) -> None:
        """Lengthens `lives` by `counts` periods from the `first` on; or by that one, `held`."""
        self.stretches.append(np.stack([lives, first, counts, np.full(len(lives), not held)]))
        self.lengths[lives] += counts

    def join(self) -> np.ndarray:
        stretches = np.concatenate(self.stretches, axis=1)
        _, first, counts, step = stretches[:, np.argsort(stretches[0], kind="stable")]
        into = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return self.states[np.repeat(first, counts) + np.repeat(step, counts) * into]


def _continue_censored(
    pieces: _Pieces, records: Records, source: np.ndarray, generator: np.random.Generator
) -> None:
    """Lengthens lives until they fail or reach the oldest age, and updates their `source`.

    It goes through the ages in order. A censored life's rank in risk, among all that are being
    built, picks the watched period of like age and the same rank. To pick the nearest grade
    instead would let small errors add up over many pieces, away from the Kaplan-Meier curve.
    """
    life, age = records.life, records.age
    watched = np.flatnonzero(age < records.lengths[life])
    watched = watched[np.argsort(age[watched], kind="stable")]
    ages, oldest = age[watched], records.lengths.max()
    starts, last = records.starts, records.starts + records.counts - 1

    def shuffled_order(periods: np.ndarray) -> np.ndarray:
        return np.argsort(records.states[periods] + generator.random(len(periods)))

    while (censored := ~records.failed[source] & (pieces.lengths < oldest)).any():
        now = pieces.lengths[censored].min()
        until = now + int(_AGE_WINDOW * oldest)
        running = np.flatnonzero(pieces.lengths - records.failed[source] >= now)
        at_now = last[source[running]] - (pieces.lengths[running] - now)
        by_risk = running[shuffled_order(np.maximum(at_now, starts[source[running]]))]
        ranks = np.flatnonzero((censored & (pieces.lengths <= until))[by_risk])
        levels = (ranks + generator.random(len(ranks))) / len(by_risk)

        first = np.searchsorted(ages, now)
        donors = watched[first : max(np.searchsorted(ages, until, "right"), first + 1)]
        if not len(donors):
            return
        period = donors[shuffled_order(donors)][(levels * len(donors)).astype(int)]
        source[by_risk[ranks]] = life[period]
        pieces.add(by_risk[ranks], period, records.lengths[life[period]] - age[period])


def _starters(records: Records, scale: Timescale, generator: np.random.Generator) -> np.ndarray:
    """The recorded life with which each whole one begins."""
    youngest = np.sort(records.entry)[min(_LEAST_STARTERS, len(records.entry)) - 1]
    new = np.flatnonzero(records.entry <= max(_NEW_SHARE * scale.life, youngest, 1))
    repeats = 1 if records.failed[new].all() else -(-_LEAST_LIVES // len(new))
    most = min(_MOST_LIVES, int(_MOST_PERIODS / scale.life))
    if len(new) > most:
        new = np.sort(generator.permutation(new)[:most])
    return np.tile(new, max(min(repeats, most // len(new)), 1))


def _tail_curves(
    grades: Curves, grade: np.ndarray, age: np.ndarray, scale: Timescale
) -> np.ndarray:
    """`[n, T]` chances of having failed: by the last forecast for a while, and then by age."""
    by_grade = -np.log1p(-np.minimum(grades.failure_cdf[grade], 1 - 1e-7))
    by_age = scale.age.ahead(age * scale.period, grades.pace[grade], scale.times * scale.period)
    trusted = scale.times[1:] * scale.period <= (TAIL - 1) * scale.age.oldest
    rises = np.where(trusted, np.diff(by_grade), np.diff(by_age))
    return -np.expm1(-np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0))))


def _draw_times(
    failure_cdf: np.ndarray, times: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """A whole number of periods from each curve, at evenly spread levels."""
    levels = (generator.permutation(len(failure_cdf)) + 0.5) / len(failure_cdf)
    found = [
        np.interp(level, curve, times) for level, curve in zip(levels, failure_cdf, strict=True)
    ]
    return np.maximum(np.ceil(found), 1).astype(int)


def _add_tails(
    pieces: _Pieces,
    records: Records,
    lives: np.ndarray,
    periods: np.ndarray,
    generator: np.random.Generator,
) -> None:
    """Each tail ends as some failed life did. Until then it has the readings of censored ones."""
    watched = records.counts - 1
    ending = generator.choice(np.flatnonzero(records.failed), len(lives))
    last = np.minimum(watched[ending], periods)
    chances = watched * ~records.failed + 1e-9 * watched
    missing = periods - last
    while len(short := np.flatnonzero(missing)):
        filler = generator.choice(len(chances), len(short), p=chances / chances.sum())
        counts = np.minimum(watched[filler], missing[short])
        pieces.add(lives[short], records.starts[filler] + watched[filler] - counts, counts)
        missing[short] -= counts
    pieces.add(lives, records.starts[ending] + watched[ending] - last, last)


def _with_early_failures(
    lives: WholeLives, entry: np.ndarray, scale: Timescale, generator: np.random.Generator
) -> WholeLives:
    """Before the age at which its first piece was watched, a life fails by the age model."""
    unwatched = np.where(entry > 1, entry, 0)
    if not unwatched.any():
        return lives
    from_new = scale.failure_cdf_by_age(np.zeros(len(entry)), np.ones(len(entry)))
    drawn = _draw_times(from_new, scale.times, generator)
    early = drawn <= unwatched
    lengths = np.where(early, drawn, lives.lengths)
    age = np.arange(len(lives.grades)) - lives.starts[lives.life]
    unseen = np.where(early, drawn, lives.unseen + unwatched)
    return WholeLives(lives.grades[age < lengths[lives.life]], lengths, lives.source, unseen)
