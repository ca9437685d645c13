"""Tunes the simple rules that the planner must beat, by grid search on each fold's training lives.

A candidate is a `[folds, fields of Rule]` array, as each fold has its own ages and risks.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import chex
import numpy as np

from maintlog.dispatch.wear.recorded import NEVER, Rule

RULES = ("reactive", "age-based", "on-alert")

Simulate: TypeAlias = Callable[[np.ndarray, int], np.ndarray]
"""From `[candidates, folds, fields]` and the stage, 0 or 1, to `[candidates, folds]` costs."""


class _Ranking(NamedTuple):
    """The fields of a `Rule` that say which job it serves first."""

    weight: float
    failure_bonus: float


# From the plainest. The first is also that of the coarse search.
_RANKINGS = (
    _Ranking(weight=0.15, failure_bonus=0),
    _Ranking(weight=0, failure_bonus=0),
    _Ranking(weight=0.4, failure_bonus=0),
    _Ranking(weight=1.5, failure_bonus=0),
    _Ranking(weight=0.15, failure_bonus=1000),
)
_AGES = np.linspace(0.15, 1.45, 14)  # The coarse grid, in mean lives.
_RISK_STEPS = 16  # The coarse grid, evenly spread over the bins.
_FIRST_RISK_STEP = 0.75  # Where it starts, so that the fine grid reaches both ends.
_FINE_OFFSETS = (-0.65, -0.3, 0, 0.3, 0.65)  # From the best age or risk, in coarse steps.
_RANKING_HANDICAP = 0.003  # Each must save this share on the one before, as it jams more easily.
_LEAST_SAVING = 0.005  # A threshold that saves less on running to failure was found by chance.

COARSE_CANDIDATES = len(_AGES) + _RISK_STEPS
"""Those of the first stage. The second has nearly twice as many."""


def tune_rules(simulate: Simulate, mean_lives: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """Finds each rule's threshold coarsely, and then more finely together with its ranking.

    Args:
        simulate: Gives the candidates' costs, on common random numbers.
        mean_lives: `[folds]`, in periods.
        risks: `[folds, bins]`, rising.

    Returns:
        `[RULES, folds, fields of Rule]`.
    """
    chex.assert_rank([mean_lives, risks], [1, 2])
    chex.assert_equal_shape_prefix([mean_lives, risks], 1)
    folds = np.arange(len(mean_lives))

    def by_age(step: np.ndarray | int, ranking: _Ranking) -> list[Rule]:
        ages = mean_lives * (_AGES[0] + step * (_AGES[1] - _AGES[0]))
        return [Rule(round(age), NEVER, *ranking) for age in ages]

    def by_risk(step: np.ndarray | int, ranking: _Ranking) -> list[Rule]:
        last_bin = risks.shape[1] - 1
        first_alerting = np.round((step + _FIRST_RISK_STEP) * last_bin / _RISK_STEPS)
        first_alerting = np.clip(first_alerting, 1, last_bin).astype(int)
        levels = (risks[folds, first_alerting - 1] + risks[folds, first_alerting]) / 2
        return [Rule(NEVER, level, *ranking) for level in levels]

    def around(best_step: np.ndarray, make: Callable[..., list[Rule]]) -> list[list[Rule]]:
        grid = itertools.product(_RANKINGS, _FINE_OFFSETS)
        return [make(best_step + offset, ranking) for ranking, offset in grid]

    coarse = [
        [by_age(step, _RANKINGS[0]) for step in range(len(_AGES))],
        [by_risk(step, _RANKINGS[0]) for step in range(_RISK_STEPS)],
    ]
    age_costs, risk_costs = _simulate_families(simulate, coarse, stage=0)
    fine = [
        [[Rule(NEVER, NEVER, *ranking)] * len(folds) for ranking in _RANKINGS],
        around(age_costs.argmin(axis=0), by_age),
        around(risk_costs.argmin(axis=0), by_risk),
    ]
    fine_costs = _simulate_families(simulate, fine, stage=1)

    (reactive, reactive_cost), *preventive = map(_cheapest, fine, fine_costs)
    tuned = [reactive]
    for rule, cost in preventive:
        pays = cost < (1 - _LEAST_SAVING) * reactive_cost
        tuned.append(np.where(pays[:, None], rule, reactive))
    return np.stack(tuned)


def _simulate_families(
    simulate: Simulate, families: list[list[list[Rule]]], stage: int
) -> list[np.ndarray]:
    """The `[candidates, folds]` costs of each family, from one run of the simulator."""
    candidates = np.concatenate([np.array(family, float) for family in families])
    ends = np.cumsum([len(family) for family in families])
    return np.split(simulate(candidates, stage), ends[:-1])


def _cheapest(family: list[list[Rule]], costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each fold's rule and its cost. The ranking suits the map, and so is one for all folds."""
    folds = np.arange(costs.shape[1])
    by_ranking = costs.reshape(len(_RANKINGS), -1, len(folds))
    handicaps = (1 + _RANKING_HANDICAP) ** np.arange(len(_RANKINGS))
    ranking = np.argmin(by_ranking.min(axis=1).sum(axis=1) * handicaps)
    best = ranking * by_ranking.shape[1] + by_ranking[ranking].argmin(axis=0)
    return np.array(family, float)[best, folds], costs[best, folds]
