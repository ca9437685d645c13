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

_GROWING = {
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


def tree_shapes(settings: TreeSettings) -> dict[str, np.ndarray]:
    """Blank forests of complete binary trees, with nodes in breadth-first order.

    Thresholds are in float64, which an export does not round.
    """
    trees, leaves = (settings.rounds, FORESTS, HORIZONS), 2**settings.depth
    return {
        "signs": np.zeros((*trees, leaves - 1), np.int32),
        "thresholds": np.zeros((*trees, leaves - 1), np.float64),
        "leaves": np.zeros((*trees, leaves), np.float32),
    }


def grow_forests(
    settings: TreeSettings,
    signs: np.ndarray,
    landmarks: Landmarks,
    fold: np.ndarray,
    horizons: np.ndarray,
    seed: int,
) -> dict[str, np.ndarray]:
    """Each forest gives the log odds of failing within each of `horizons`.

    A landmark that is censored sooner counts for the share of the horizon that it was watched.
    """
    import lightgbm  # Slow to import, and needed for training alone.

    forests = tree_shapes(settings)
    growing = _GROWING | {
        "max_depth": settings.depth,
        "num_leaves": 2**settings.depth,
        "learning_rate": settings.learning_rate,
        "feature_fraction": settings.feature_share,
        "min_gain_to_split": settings.least_gain,
    }
    for forest in range(FORESTS):
        own = fold % FORESTS != forest
        remaining, failed = landmarks.remaining[own], landmarks.failed[own]
        data = lightgbm.Dataset(signs[own], failed, params=growing).construct()
        for index, horizon in enumerate(horizons):
            watched = np.where(failed, 1, np.minimum(remaining / horizon, 1))
            data.set_label(failed & (remaining <= horizon))
            data.set_weight(landmarks.weight[own] * watched)
            own_seed = {"seed": (seed + HORIZONS * forest + index) % 2**31}
            booster = lightgbm.train(growing | own_seed, data, settings.rounds)
            for number, tree in enumerate(booster.dump_model()["tree_info"]):
                arrays = {name: part[number, forest, index] for name, part in forests.items()}
                _store(tree["tree_structure"], 0, **arrays)
    return forests


@jax.jit
def log_odds(forests: PyTree, signs: Array) -> Array:
    """`[B, FORESTS, HORIZONS]`, for `[B, F]` signs."""
    columns = signs.T

    def add(total: Array, trees: PyTree) -> tuple[Array, None]:
        def value(node: int) -> Array:
            if (leaf := node - trees["signs"].shape[-1]) >= 0:
                return trees["leaves"][..., leaf, None]
            left = columns[trees["signs"][..., node]] <= trees["thresholds"][..., node, None]
            return jnp.where(left, value(2 * node + 1), value(2 * node + 2))

        return total + value(0), None

    total = jax.lax.scan(add, jnp.zeros((FORESTS, HORIZONS, len(signs))), forests)[0]
    return jnp.moveaxis(total, -1, 0)


def _store(
    node: dict[str, Any], place: int, signs: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray
) -> None:
    """Writes LightGBM's subtree at `place`. A leaf above the last level fills all below it."""
    if place >= len(signs):
        leaves[place - len(signs)] = node["leaf_value"]
        return
    signs[place], thresholds[place] = node.get("split_feature", 0), node.get("threshold", 0)
    for child, side in enumerate(("left_child", "right_child"), 2 * place + 1):
        _store(node.get(side, node), child, signs, thresholds, leaves)
