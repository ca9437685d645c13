"""Compares the planner with simple rules that have its router, and with crews of other sizes."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.evaluator import OnProgress, part_of
from maintlog.fleet.days.simulator import DaySimulator, Run
from maintlog.fleet.validation.results import Comparison

_NEVER = 1e9
# Thresholds are multiples of the running time that is best where a crew is always at hand.
_AGES = (0.7, 0.85, 1.0, 1.15, 1.3)
_ALERTS = (0.88, 0.94, 1.0, 1.06, 1.12)
_FINE_STEP = 0.03
# The opportunistic rule's thresholds, from the best alert; and its detours, in shares of a trip.
_LATER, _SOONER, _DETOURS = (0.03, 0.09), (0.04, 0.1, 0.16), (0.6, 1.2)
_FINE_DETOUR = 1.35
_STAGES = 4


class _Rule(NamedTuple):
    """The arguments of `DaySimulator.thresholds`."""

    by_age: bool
    must: float
    may: float = _NEVER
    detour: float = 0.0


_REACTIVE = _Rule(by_age=False, must=_NEVER)


def compare(
    simulator: DaySimulator,
    asked: Sequence[int],
    others: Sequence[int],
    on_progress: OnProgress | None,
) -> Comparison:
    """Plays all policies with crews of the `asked` sizes, and the planner with the `others`."""
    sizes, planner = [*asked, *others], simulator.planner()
    runs = {("planner", size): Run(planner, size) for size in sizes}
    for index, size in enumerate(asked):
        rules = _tune(simulator, size, part_of(on_progress, index, 2 * len(asked)))
        runs |= {
            (name, size): Run(simulator.thresholds(*rule), size) for name, rule in rules.items()
        }
        runs["clairvoyant", size] = Run(simulator.clairvoyant(), size, has_foresight=True)
    free_run = Run(planner, asked[0], moves_freely=True)
    free, *played = simulator.play_all([free_run, *runs.values()], part_of(on_progress, 1, 2))
    outcomes = dict(zip(runs, played, strict=True))
    results = [
        outcome.result(name, size, outcomes["planner", size])
        for size in asked
        for (name, engineers), outcome in outcomes.items()
        if engineers == size
    ]
    first = outcomes["planner", asked[0]]
    by_size = [outcomes["planner", size].result("planner", size, first) for size in sorted(sizes)]
    return Comparison(results, by_size, free.result("planner", asked[0], first))


def _tune(simulator: DaySimulator, size: int, on_progress: OnProgress | None) -> dict[str, _Rule]:
    """Each rule at its best on the training lives: on a grid, and then beside the best of that."""
    costs: dict[_Rule, float] = {}
    stages = itertools.count()

    def try_all(*rules: _Rule) -> None:
        new = [rule for rule in dict.fromkeys(rules) if rule not in costs]
        runs = [Run(simulator.thresholds(*rule), size, is_tuning=True) for rule in new]
        played = simulator.play_all(runs, part_of(on_progress, next(stages), _STAGES))
        costs.update(zip(new, (outcome.cost for outcome in played), strict=True))

    def best(by_age: bool, with_detours: bool = False) -> _Rule:
        family = [one for one in costs if one.by_age == by_age and (with_detours or not one.detour)]
        return min([_REACTIVE, *family], key=costs.__getitem__)

    def beside(rule: _Rule, field: str, step: float) -> list[_Rule]:
        values = np.round(getattr(rule, field) + np.array([-step, step]), 6).tolist()
        return [rule._replace(**{field: value}) for value in values if value < _NEVER / 2]

    try_all(
        _REACTIVE, *(_Rule(True, age) for age in _AGES), *(_Rule(False, one) for one in _ALERTS)
    )
    alert = min(best(by_age=False).must, max(_ALERTS))
    grid = itertools.product(_LATER, _SOONER, _DETOURS)
    try_all(
        *beside(best(by_age=True), "must", 2 * _FINE_STEP),
        *beside(best(by_age=False), "must", _FINE_STEP),
        *(_Rule(False, alert + later, alert - sooner, detour) for later, sooner, detour in grid),
    )
    for _ in range(_STAGES - 2):
        rule = best(by_age=False, with_detours=True)
        detours = (rule.detour * _FINE_DETOUR, rule.detour / _FINE_DETOUR)
        try_all(
            *beside(rule, "must", _FINE_STEP),
            *beside(rule, "may", _FINE_STEP),
            *(rule._replace(detour=round(detour, 6)) for detour in detours),
        )
    return {
        "reactive": _REACTIVE,
        "age-based": best(by_age=True),
        "on-alert": best(by_age=False),
        "opportunistic": best(by_age=False, with_detours=True),
    }
