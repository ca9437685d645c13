"""Tunes the simple rules that the planner must beat, on each fold's training lives."""

import itertools
from collections.abc import Callable

import numpy as np

from maintlog.dispatch.wear.recorded import NEVER, Rule

RULES = ("reactive", "age-based", "on-alert")

_AGES = np.linspace(0.15, 1.45, 14)  # In mean lives.
_RISK_STEPS = 16  # Evenly spread over the grades.
_NUDGES = (-0.65, -0.3, 0, 0.3, 0.65)  # From the best age or risk, in those steps.
# `Rule.weight` and `failure_bonus`. The first is also that of the rough search.
_RANKINGS = ((0.15, 0), (0, 0), (0.4, 0), (1.5, 0), (0.15, 1000))
_PLAINER = 0.003  # Each ranking must save this share on the one before, as it jams more easily.
_LEAST_SAVING = 0.005  # A threshold that saves less on running to failure was found by chance.


def tune_rules(
    costs: Callable[[np.ndarray, int], np.ndarray], lives: np.ndarray, risks: np.ndarray
) -> np.ndarray:
    """Finds each rule's threshold roughly, and then more finely together with its ranking.

    Args:
        costs: From `[trials, folds, fields of Rule]` and the stage, 0 or 1, to `[trials, folds]`.
        lives: `[folds]`, the mean life in periods.
        risks: `[folds, grades]`, rising.

    Returns:
        `[RULES, folds, fields of Rule]`.
    """
    folds = np.arange(len(lives))

    def by_age(step: np.ndarray, ranking: tuple[float, float]) -> list[Rule]:
        ages = lives * (_AGES[0] + step * (_AGES[1] - _AGES[0]))
        return [Rule(round(age), NEVER, *ranking) for age in ages]

    def by_risk(step: np.ndarray, ranking: tuple[float, float]) -> list[Rule]:
        last = risks.shape[1] - 1
        grade = np.clip(np.round((step + 0.75) * last / _RISK_STEPS), 1, last).astype(int)
        levels = (risks[folds, grade - 1] + risks[folds, grade]) / 2
        return [Rule(NEVER, level, *ranking) for level in levels]

    def try_all(families: list[list[list[Rule]]], stage: int) -> list[np.ndarray]:
        """`[trials, folds]` costs for each family."""
        trials = np.concatenate([np.array(family, float) for family in families])
        return np.split(costs(trials, stage), np.cumsum([len(one) for one in families])[:-1])

    def cheapest(family: list[list[Rule]], cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each fold's rule and its cost. The ranking suits the map, and so is one for all folds."""
        by_ranking = cost.reshape(len(_RANKINGS), -1, len(folds))
        handicaps = (1 + _PLAINER) ** np.arange(len(_RANKINGS))
        ranking = np.argmin(by_ranking.min(axis=1).sum(axis=1) * handicaps)
        trial = ranking * by_ranking.shape[1] + by_ranking[ranking].argmin(axis=0)
        return np.array(family, float)[trial, folds], cost[trial, folds]

    makers = ((by_age, len(_AGES)), (by_risk, _RISK_STEPS))
    rough = [
        [make(np.full(len(folds), step), _RANKINGS[0]) for step in range(steps)]
        for make, steps in makers
    ]
    fine = [[[Rule(NEVER, NEVER, *ranking)] * len(folds) for ranking in _RANKINGS]]
    for (make, _), cost in zip(makers, try_all(rough, 0), strict=True):
        trials = itertools.product(_RANKINGS, _NUDGES)
        fine.append([make(cost.argmin(axis=0) + nudge, ranking) for ranking, nudge in trials])
    (reactive, to_beat), *others = map(cheapest, fine, try_all(fine, 1))
    tuned = [
        np.where((cost < (1 - _LEAST_SAVING) * to_beat)[:, None], rules, reactive)
        for rules, cost in others
    ]
    return np.stack([reactive, *tuned])
