"""What the drift networks learn from: the data's own scales, and augmented examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.rul.data import large
from maintlog.rul.data.fingerprints import assign_folds
from maintlog.rul.data.lives import Lives
from maintlog.rul.drift.config import DriftSettings
from maintlog.rul.drift.model import Preprocessing
from maintlog.rul.features import sensors
from maintlog.rul.features.conditions import find_conditions
from maintlog.rul.features.matrices import as_matrix
from maintlog.rul.features.shift import compare_fleets
from maintlog.rul.features.summaries import SUMMARIES, TIME_FEATURES, Histories, Segments

_MOST_NUMBERS = 20_000_000  # In all examples together, which bounds their memory.
_OTHER_NUMBERS = 50  # That an example takes while it is made, besides its summaries.
_AUGMENTED_COPIES = 2  # Of each history as it was recorded.
# The chances that an augmented copy starts in mid-life, has another pace, and hides its age.
_LATE_START_CHANCE = 0.5
_STRETCH_CHANCE = 0.9
_HIDDEN_AGE_CHANCE = 0.5
# A short history leans on how long lives usually are, so it gets only this share of the stretch.
_LATE_START_STRETCH = 0.3

_MOST_NOISE_RATIO = 1.6  # A sensor with this much more noise in the target is left out.
# The most by which a target's signals may be stronger or weaker, as logarithms.
_FLEET_LOG_GAIN = 0.2
_SENSOR_LOG_GAIN = 0.3


class Domains(NamedTuple):
    """The same sensors on one scale, in the source and in the fleet that the model is for.

    Attributes:
        source: For the training examples.
        target: For forecasts. Without a target it equals `source`.
        inconsistent: `bool[S]`, the sensors that may drift either way in the target; None if there
            is no target.
    """

    source: Preprocessing
    target: Preprocessing
    inconsistent: np.ndarray | None


class Examples(NamedTuple):
    """`E` histories with their labels.

    Attributes:
        summaries: `[E, SUMMARIES, S]`.
        time_features: `[E, TIME_FEATURES]`.
        label: `[E]`, the remaining life as a fraction of the cap, or a lower bound of it.
        uncensored: `bool[E]`, whether the label is exact.
        fold: `[E]`, the member that is not trained on the example.
        stretched: `bool[E]`, whether its time passes at another pace than was recorded.
    """

    summaries: np.ndarray
    time_features: np.ndarray
    label: np.ndarray
    uncensored: np.ndarray
    fold: np.ndarray
    stretched: np.ndarray


def typical_life(lives: Lives) -> float:
    """The median age at failure, which is the networks' unit of time."""
    median = np.median(lives.end[lives.failed]) or lives.end.max()
    return float(f"{median:.6g}")


def fit_preprocessing(source: Lives, target: Lives | None, also: Sequence[int] = ()) -> Domains:
    """Of a target it uses the readings, and never how or when its records end.

    The networks get the inputs that drift; and if there are any, `also` these.
    """
    span = typical_life(source)
    columns = np.arange(len(source.schema.inputs))
    source_conditions = find_conditions(source, span)
    source = large.sample(source)
    source_scores = source_conditions.standardise(source.values, columns)
    kept = sensors.informative(source_scores, source.life)
    kept[list(also)] |= kept.any()

    if target is None:
        target_conditions, gain, inconsistent = source_conditions, np.ones(kept.sum()), None
    else:
        target_conditions = find_conditions(target, span)
        target = large.sample(target)
        target_scores = target_conditions.standardise(target.values, columns)
        _, source_noise = sensors.noise_correlation(source_scores, source.life)
        _, target_noise = sensors.noise_correlation(target_scores, target.life)
        kept &= np.nan_to_num(target_scores).any(axis=0)
        kept &= target_noise < _MOST_NOISE_RATIO * source_noise
        shift = compare_fleets(
            Histories(source, source_scores[:, kept], span),
            Histories(target, target_scores[:, kept], span),
        )
        gain, inconsistent = shift.gain, ~shift.consistent

    mixing = sensors.whitening(source_scores[:, kept], source.life)
    whitened = np.nan_to_num(source_scores[:, kept]) @ mixing
    mixing /= np.std(whitened, axis=0) + 1e-9
    chosen = tuple(columns[kept].tolist())
    unbounded = (np.inf,) * TIME_FEATURES
    return Domains(
        Preprocessing(span, source_conditions, chosen, as_matrix(mixing), unbounded),
        Preprocessing(
            span, target_conditions, chosen, as_matrix(mixing / gain[:, None]), unbounded
        ),
        inconsistent,
    )


def make_examples(
    config: DriftSettings, lives: Lives, domains: Domains, cap: float, seed: int
) -> tuple[Examples, np.ndarray]:
    """Histories as recorded, and copies that start in mid-life or pass at another pace.

    Returns:
        The examples, and `[L]` each life's fold.
    """
    generator = np.random.default_rng(seed)
    copies = 1 + _AUGMENTED_COPIES
    example_size = SUMMARIES * len(domains.source.sensors) + _OTHER_NUMBERS
    recorded = min(len(lives.age), _MOST_NUMBERS // (copies * example_size))
    rows = np.sort(generator.choice(len(lives.age), recorded, replace=False))
    rows = np.tile(rows, copies)
    life = lives.life[rows]
    augmented = np.arange(len(rows)) >= recorded

    def sometimes(chance: float) -> np.ndarray:
        return augmented & (generator.random(len(rows)) < chance)

    full_length = rows - lives.starts[life] + 1
    late_start = sometimes(_LATE_START_CHANCE)
    cut_length = full_length ** np.sqrt(generator.random(len(rows)))
    length = np.where(late_start, cut_length, full_length).astype(int)

    # Slower copies show what becomes of units that outlast the records, as censored ones do, and
    # as those of another fleet may.
    outlasting = min(2 * np.mean(~lives.failed), 1) if domains.inconsistent is None else 1
    log_range = config.stretch * np.where(late_start, _LATE_START_STRETCH, 1)
    stretched = sometimes(_STRETCH_CHANCE)
    log_stretch = generator.uniform(-log_range, log_range + outlasting * config.stretch)
    stretch = np.exp(np.where(stretched, log_stretch, 0))

    hidden_age = sometimes(0 if lives.schema.time_is_age else _HIDDEN_AGE_CHANCE)
    age_known = lives.age_known[life] & ~hidden_age
    gains = _random_gains(domains.inconsistent, len(rows), generator)

    def inputs(batch: Lives, own: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        segments = Segments(own, own + 1 - length[places], age_known[places], stretch[places])
        own_gains = gains[places] if isinstance(gains, np.ndarray) else gains
        return domains.source.inputs(domains.source.histories(batch), segments, own_gains)

    summaries, time_features = large.at_rows(lives, rows, inputs)

    folds = assign_folds(lives, config.members, generator)
    remaining = stretch * lives.remaining[rows] / cap
    examples = Examples(
        summaries=summaries,
        time_features=time_features,
        label=np.minimum(remaining, 1).astype(np.float32),
        uncensored=lives.failed[life] & (remaining < 1),
        fold=folds[life].astype(np.int32),
        stretched=stretched,
    )
    return examples, folds


def _random_gains(
    inconsistent: np.ndarray | None, count: int, generator: np.random.Generator
) -> np.ndarray | float:
    """`[count, 1, S]` domain randomisation. An inconsistent sensor also gets a random sign."""
    if inconsistent is None:
        return 1.0
    of_fleet, of_sensor, sign = generator.uniform(-1, 1, (3, count, 1, len(inconsistent)))
    gains = np.exp(_FLEET_LOG_GAIN * of_fleet[..., :1] + _SENSOR_LOG_GAIN * of_sensor)
    return gains * np.where(inconsistent, np.sign(sign), 1)
