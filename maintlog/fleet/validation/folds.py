"""Cross-fitting by asset: no life is replayed under forecasts or rules that learned from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.parallel import map_folds
from maintlog.fleet.forecasts.bins import ForecastTable
from maintlog.fleet.forecasts.records import Records, record_forecasts
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.history import LEAST_FAILURES, held_out
from maintlog.fleet.validation.completion import WholeLives, complete_lives
from maintlog.rul.data.lives import stratified_folds
from maintlog.rul.survival.weibull import fit_age_model

GROUPS = 64
"""Of assets whose lives are one observation. More would hardly narrow an interval."""

FOLDS = 5
"""Unless the failures are too few for so many, or a short replay has no time for them."""

# With `all_sensors`, a sensor that barely drifts cannot give some folds another program to compile.
_LIGHT_MODEL = {"members": 4, "samples": 200_000, "landmarks": 5000, "all_sensors": True}
_RUN_TO_FAILURE = 0.9  # The share of lives that must fail, for that model to do.
_FAILURES_FOR_FEWER_FOLDS = 60  # Half of them then still tune a rule fairly well.


class HeldOut(NamedTuple):
    """A history as one model forecasts it, with members that have not seen each life.

    Attributes:
        lives: Those that the model is judged by.
        records: Its forecasts of them.
        bins: Those that the records refer to.
        scale: Learned from those lives.
    """

    lives: rul.Lives
    records: Records
    bins: ForecastTable
    scale: Timescale


class Fold(NamedTuple):
    """Lives to learn from, and those of other assets to replay.

    Attributes:
        scale: Learned from the first.
        bins: Those that both refer to.
        training: Whole lives, forecast by members of the model that have not seen them.
        test: Whole lives, forecast by a model that has not seen them.
        assets: For each of `test`, the number of the asset that its end comes from.
    """

    scale: Timescale
    bins: ForecastTable
    training: WholeLives
    test: WholeLives
    assets: np.ndarray

    @staticmethod
    def of(
        scale: Timescale,
        bins: ForecastTable,
        training: Records,
        test: Records,
        test_assets: np.ndarray,
        seed: int,
    ) -> "Fold":
        """From the records as they were watched, and the asset of each life in `test`."""
        whole_training = complete_lives(training, bins, scale, seed)
        whole_test = complete_lives(test, bins, scale, seed)
        return Fold(scale, bins, whole_training, whole_test, test_assets[whole_test.source])


def cross_fit(
    lives: rul.Lives,
    period: float,
    seed: int,
    on_progress: OnProgress | None,
    cap: float | None = None,
    samples: int | None = None,
    is_light: bool = False,
) -> list[Fold]:
    """For each fold, trains a model and finds bins that know nothing of that fold's assets.

    The models are those of `rul.train`, or smaller ones that learn in a fifth of the time.
    """
    overrides = _LIGHT_MODEL if is_light else None
    replayable = lives.of_known_age()
    test_masks, assets = _split_by_asset(replayable, seed), _asset_numbers(replayable)

    def fit_fold(index: int, progress: OnProgress) -> Fold:
        in_test = test_masks[index]
        test = replayable.take(np.flatnonzero(in_test))
        others = lives.take(np.flatnonzero(~np.isin(lives.units, test.units)))
        model = rul.fit(
            others, overrides=overrides, cap=cap, samples=samples, seed=seed, on_progress=progress
        )
        training, out_of_fold = held_out(model, others, period)
        scale = Timescale(fit_age_model(training), period)
        training_records, bins = record_forecasts(model, training, out_of_fold, scale)
        test_records, _ = record_forecasts(model, model.read(test), None, scale, bins)
        return Fold.of(scale, bins, training_records, test_records, assets[in_test], seed)

    return map_folds(fit_fold, len(test_masks), on_progress, lives.values.nbytes)


def suits_light_models(lives: rul.Lives) -> bool:
    """Whether lives run to failure, with no input that rests at zero as an alarm code does."""
    rests_at_zero = np.mean(lives.values == 0, axis=0) > 0.5
    has_codes = (rests_at_zero & lives.varying()).any()
    return bool(lives.failed.mean() >= _RUN_TO_FAILURE and not has_codes)


def split_records(history: HeldOut, wanted: int, seed: int) -> list[Fold]:
    """Folds of one model's records, which saves training several.

    There are fewer than `FOLDS` only if that is `wanted`, and failures are plentiful.
    """
    lives, records, bins, scale = history
    count = wanted if lives.failed.sum() >= _FAILURES_FOR_FEWER_FOLDS else FOLDS
    assets = _asset_numbers(lives)
    return [
        Fold.of(scale, bins, records.take(~in_test), records.take(in_test), assets[in_test], seed)
        for in_test in _split_by_asset(lives, seed, count)
    ]


def interleave(by_component: Sequence[Sequence[Fold]]) -> list[Fold]:
    """By fold and then by component. One with fewer folds than the others repeats its own."""
    count = max(map(len, by_component))
    return [folds[index % len(folds)] for index in range(count) for folds in by_component]


def groups_of_lives(folds: Sequence[Fold]) -> np.ndarray:
    """For the test lives of all folds in turn, which of the `GROUPS` each belongs to."""
    assets = np.concatenate([fold.assets for fold in folds])
    return np.unique(assets, return_inverse=True)[1] % GROUPS


def _split_by_asset(lives: rul.Lives, seed: int, most: int = FOLDS) -> list[np.ndarray]:
    """`bool[L]` for each fold. An asset's lives share one fold, and each fold has a failure."""
    asset = _asset_numbers(lives)
    has_failed = np.bincount(asset, lives.failed) > 0
    count = max(min(most, has_failed.sum()), 1)
    fold = stratified_folds(has_failed, count, np.random.default_rng(seed))[asset]
    failures = np.bincount(fold, lives.failed)
    fewest_in_training = failures.sum() - failures.max()
    if fewest_in_training < LEAST_FAILURES - 1:
        raise InputError(
            f"{lives.origin}: {failures.sum():.0f} failures of {has_failed.sum()} assets are too "
            "few to replay some by a model of the others"
        )
    return [fold == index for index in range(count)]


def _asset_numbers(lives: rul.Lives) -> np.ndarray:
    """`[L]`: the same number for the lives of one asset."""
    return np.unique(lives.units, return_inverse=True)[1]
