"""What the drift networks learn from: the data's own scales, and examples with variations."""

from typing import NamedTuple

import numpy as np

from maintlog.rul.data.fingerprints import deal_lives
from maintlog.rul.data.lives import Lives
from maintlog.rul.drift.config import DriftSettings
from maintlog.rul.drift.model import Preparation
from maintlog.rul.features import sensors
from maintlog.rul.features.conditions import Conditions, as_matrix
from maintlog.rul.features.summaries import CLOCKS, EARLY, Histories, View

_MOST_NUMBERS = 20_000_000  # In the examples' summaries.
_VARIANTS = 2  # For each history as it was recorded.
_NOISIER = 1.6  # A sensor with this much more noise in the target is left out.
_FLEET_GAIN, _SENSOR_GAIN = 0.2, 0.3  # The most by which a target may differ, as logarithms.


class Prepared(NamedTuple):
    """The same sensors on one scale, in the source and in the fleet that the model is for.

    `doubtful` is None without a target, and else marks the sensors that may drift either way there.
    """

    source: Preparation
    target: Preparation
    doubtful: np.ndarray | None


class Examples(NamedTuple):
    """`bound` is a fraction of the cap: the life left if `exact`, and else a lower bound of it."""

    sensors: np.ndarray
    clocks: np.ndarray
    bound: np.ndarray
    exact: np.ndarray
    fold: np.ndarray
    stretched: np.ndarray


def prepare(source: Lives, target: Lives | None) -> Prepared:
    """Of a target it uses the readings, and never how or when its records end."""
    span = typical_life(source)
    fleets = [source] if target is None else [source, target]
    columns = np.arange(len(source.schema.inputs))
    conditions = [find_conditions(lives, span) for lives in fleets]
    scores = [
        own.standardise(lives.values, columns)
        for own, lives in zip(conditions, fleets, strict=True)
    ]
    kept = sensors.informative(scores[0], source.life)
    gain, doubtful = np.ones(kept.sum()), None
    if target is not None:
        noise = [
            sensors.noise_correlation(own, lives.life)[1]
            for own, lives in zip(scores, fleets, strict=True)
        ]
        kept &= np.nan_to_num(scores[1]).any(axis=0) & (noise[1] < _NOISIER * noise[0])
        agreeing, gain = sensors.compare_fleets(
            *(
                Histories(lives, own[:, kept], span)
                for own, lives in zip(scores, fleets, strict=True)
            )
        )
        doubtful = ~agreeing
    mixing = sensors.whitening(scores[0][:, kept], source.life)
    mixing /= np.std(np.nan_to_num(scores[0][:, kept]) @ mixing, axis=0) + 1e-9
    chosen, unbounded = tuple(columns[kept].tolist()), (np.inf,) * CLOCKS
    return Prepared(
        Preparation(span, conditions[0], chosen, as_matrix(mixing), unbounded),
        Preparation(span, conditions[-1], chosen, as_matrix(mixing / gain[:, None]), unbounded),
        doubtful,
    )


def typical_life(lives: Lives) -> float:
    """The median age at failure, which is the networks' unit of time."""
    return float(f"{np.median(lives.end[lives.failed]) or lives.end.max():.6g}")


def find_conditions(lives: Lives, span: float) -> Conditions:
    """From the rows of new units or, if there are few, those of the youngest."""
    youngest = np.partition(lives.age, rank := min(500, len(lives.age) // 5))[rank]
    return Conditions.find(lives.values, lives.life, lives.age <= max(EARLY * span, youngest))


def make_examples(
    config: DriftSettings, lives: Lives, prepared: Prepared, cap: float, seed: int
) -> tuple[Examples, np.ndarray]:
    """Histories as recorded, and variants that start in mid-life or pass at another pace.

    The slower ones show what becomes of units that outlast the records, as censored ones do.
    Also returns each life's fold.
    """
    generator, histories = np.random.default_rng(seed), prepared.source.histories(lives)
    width = len(prepared.source.sensors)
    count = min(len(lives.age), _MOST_NUMBERS // ((1 + _VARIANTS) * (7 * width + 50)))
    rows = np.tile(np.sort(generator.choice(len(lives.age), count, replace=False)), 1 + _VARIANTS)
    varied, life = np.arange(len(rows)) >= count, lives.life[rows]

    def sometimes(chance: float) -> np.ndarray:
        return varied & (generator.random(len(rows)) < chance)

    seen = rows - histories.first[rows] + 1
    late = sometimes(0.5)
    length = np.where(late, seen ** np.sqrt(generator.random(len(rows))), seen)
    # A short history leans on how long lives usually are, so that is kept more nearly true.
    reach, stretched = config.stretch * np.where(late, 0.3, 1), sometimes(0.9)
    unseen = (
        min(2 * np.mean(~lives.failed), 1) * config.stretch
        if prepared.doubtful is None
        else config.stretch
    )
    stretch = np.exp(stretched * generator.uniform(-reach, reach + unseen))
    age_known = lives.age_known[life] & ~sometimes(0 if lives.schema.time_is_age else 0.5)
    gains: np.ndarray | float = 1.0
    if prepared.doubtful is not None:
        wobble = generator.uniform(-1, 1, (3, len(rows), 1, width))
        gains = np.exp(_FLEET_GAIN * wobble[0, ..., :1] + _SENSOR_GAIN * wobble[1])
        gains *= np.where(prepared.doubtful, np.sign(wobble[2]), 1)
    fold = deal_lives(lives, config.members, generator)
    left = stretch * lives.remaining[rows] / cap
    view = View(rows, rows + 1 - length.astype(int), age_known, stretch)
    return Examples(
        *prepared.source.inputs(histories, view, gains),
        np.minimum(left, 1).astype(np.float32),
        lives.failed[life] & (left < 1),
        fold[life].astype(np.int32),
        stretched,
    ), fold
