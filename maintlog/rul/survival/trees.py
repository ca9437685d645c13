"""Boosted trees, for sparse codes and counters that jump. LightGBM grows them; JAX runs them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.rul.survival.config import TreeSettings
from maintlog.rul.survival.landmarks import Landmarks

FORESTS = 4
"""Each is grown without its own share of the lives: those whose fold it is, modulo this."""
HORIZONS = 3
"""Each forest has trees for so many horizons."""

_LIGHTGBM_PARAMETERS = {
    "objective": "binary",
    "max_bin": 63,
    "min_data_in_leaf": 50,
    "lambda_l2": 2.0,
    "max_delta_step": 4.0,  # With so few failures, an unbounded Newton step overshoots.
    "use_missing": False,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


def blank_forests(settings: TreeSettings) -> dict[str, np.ndarray]:
    """Blank forests of complete binary trees, with nodes in breadth-first order.

    Checkpoints store each split's covariate under `signs`. Thresholds are in float64, which an
    export does not round.
    """
    trees = (settings.rounds, FORESTS, HORIZONS)
    leaves = 2**settings.depth
    return {
        "signs": np.zeros((*trees, leaves - 1), np.int32),
        "thresholds": np.zeros((*trees, leaves - 1), np.float64),
        "leaves": np.zeros((*trees, leaves), np.float32),
    }


def grow_forests(
    settings: TreeSettings,
    covariates: np.ndarray,
    landmarks: Landmarks,
    fold: np.ndarray,
    horizons: np.ndarray,
    seed: int,
) -> dict[str, np.ndarray]:
    """Each forest gives the log odds of failing within each of `horizons`.

    A landmark that is censored sooner counts for the share of the horizon that it was watched.
    """
    import lightgbm  # Slow to import, and needed for training alone.

    forests = blank_forests(settings)
    parameters = _LIGHTGBM_PARAMETERS | {
        "max_depth": settings.depth,
        "num_leaves": 2**settings.depth,
        "learning_rate": settings.learning_rate,
        "feature_fraction": settings.feature_share,
        "min_gain_to_split": settings.least_gain,
    }
    for forest in range(FORESTS):
        training = fold % FORESTS != forest
        remaining, failed = landmarks.remaining[training], landmarks.failed[training]
        data = lightgbm.Dataset(covariates[training], failed, params=parameters).construct()
        for index, horizon in enumerate(horizons):
            watched = np.where(failed, 1, np.minimum(remaining / horizon, 1))
            data.set_label(failed & (remaining <= horizon))
            data.set_weight(landmarks.weight[training] * watched)
            seeded = {"seed": (seed + HORIZONS * forest + index) % 2**31}
            booster = lightgbm.train(parameters | seeded, data, settings.rounds)
            for number, tree in enumerate(booster.dump_model()["tree_info"]):
                arrays = {name: part[number, forest, index] for name, part in forests.items()}
                _store(tree["tree_structure"], 0, arrays)
    return forests


@jax.jit
def log_odds(forests: PyTree, covariates: Array) -> Array:
    """`[B, FORESTS, HORIZONS]`, for `[B, F]` covariates."""
    columns = covariates.T
    splits = forests["signs"].shape[-1]

    def add_round(total: Array, trees: PyTree) -> tuple[Array, None]:
        def subtree(node: int) -> Array:
            if node >= splits:
                return trees["leaves"][..., node - splits, None]
            tested = columns[trees["signs"][..., node]]
            goes_left = tested <= trees["thresholds"][..., node, None]
            return jnp.where(goes_left, subtree(2 * node + 1), subtree(2 * node + 2))

        return total + subtree(0), None

    total, _ = jax.lax.scan(add_round, jnp.zeros((FORESTS, HORIZONS, len(covariates))), forests)
    return jnp.moveaxis(total, -1, 0)


def _store(subtree: dict[str, Any], node: int, tree: dict[str, np.ndarray]) -> None:
    """Writes LightGBM's `subtree` at `node`. A leaf above the last level fills all below it."""
    splits = len(tree["signs"])
    if node >= splits:
        tree["leaves"][node - splits] = subtree["leaf_value"]
        return
    tree["signs"][node] = subtree.get("split_feature", 0)
    tree["thresholds"][node] = subtree.get("threshold", 0)
    _store(subtree.get("left_child", subtree), 2 * node + 1, tree)
    _store(subtree.get("right_child", subtree), 2 * node + 2, tree)
