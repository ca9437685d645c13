"""Runs a 2-opt policy on a batch of instances, in any units."""

import numpy as np

from maintlog.core import evaluator
from maintlog.core.environment import Instances, PyTree
from maintlog.core.errors import InputError, check_range
from maintlog.core.policy import Policy
from maintlog.routing.environment import Instance, TwoOpt
from maintlog.routing.experts import EXPERTS

_MOST_EXPERT_STOPS = 5_000


def search(
    policy: Policy,
    coords: np.ndarray,
    steps: int,
    seed: int,
    on_progress: evaluator.OnProgress | None,
) -> tuple[np.ndarray, float]:
    """The best tour found for each of `[B, n, 2]` instances, and the steps per second."""
    check_range("steps", steps, 0, 10**9)
    nodes = coords.shape[1]
    if policy.name in EXPERTS and nodes > _MOST_EXPERT_STOPS:
        raise InputError(
            f"{policy.name} weighs every move, and is limited to {_MOST_EXPERT_STOPS:,} stops"
        )
    played = evaluator.play(
        TwoOpt(),
        policy,
        Instances(Instance(_fit_unit_square(coords)), 0),
        episodes=len(coords),
        steps=steps,
        seed=seed,
        block=max(1, min(64, 4_000_000 // nodes**2)),
        keep=lambda state: state.best_tour,
        on_progress=on_progress,
    )
    return played.kept, played.steps_per_second


def _fit_unit_square(coords: np.ndarray) -> PyTree:
    """Centres and scales each instance, keeping its shape, to span as `n` uniform points do."""
    low, high = coords.min(axis=1, keepdims=True), coords.max(axis=1, keepdims=True)
    span, nodes = (high - low).max(axis=2, keepdims=True), coords.shape[1]
    unit = (coords - (low + high) / 2) / np.where(span > 0, span, 1)
    return (0.5 + unit * nodes / (nodes + 1)).astype(np.float32)
