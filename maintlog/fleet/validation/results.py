"""What a replay found, how far it can be trusted, and whether a rule beat the planner."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.statistics import interval
from maintlog.fleet.validation.completion import WholeLives
from maintlog.fleet.validation.rules import RULES

_NOISE = 0.01  # A rule that is cheaper by less than this share, and not clearly, has only tied.
_NOTABLE = 0.01  # The share of the replayed time past the ages seen that is worth a note.
_DESCRIPTIONS = {
    "reactive": "running to failure",
    "age-based": "renewing at the best age",
    "on-alert": "repairing on alert",
}


@dataclasses.dataclass(frozen=True)
class Result:
    """Long-run figures for each period. Intervals are half-widths at 95%, over the assets' lives.

    Attributes:
        failures: For each period, in the whole fleet.
        saving: By how much the planner costs less.
        clear: Whether that saving's interval leaves out zero.
        availability: The share of periods in which an asset works.
        utilisation: The share in which an engineer travels or repairs.
    """

    policy: str
    engineers: int
    cost: float
    ci95: float | None
    failures: float
    saving: float
    saving_ci95: float | None
    clear: bool
    availability: float
    utilisation: float


class Replayed(NamedTuple):
    """Means for each period. `by_group` is the cost as each group of assets' lives puts it."""

    cost: float
    by_group: np.ndarray
    failures: float
    availability: float
    utilisation: float

    def result(self, policy: str, engineers: int, planner: "Replayed") -> Result:
        saving, margin = interval(self.by_group - planner.by_group)
        return Result(
            policy=policy,
            engineers=engineers,
            cost=self.cost,
            ci95=interval(self.by_group)[1],
            failures=self.failures,
            saving=saving,
            saving_ci95=margin,
            clear=abs(saving) > (margin or math.inf),
            availability=self.availability,
            utilisation=self.utilisation,
        )


def unseen_share(lives: Sequence[WholeLives]) -> float:
    """The share of their time that is at ages which were never watched."""
    return sum(own.unseen.sum() for own in lives) / sum(own.lengths.sum() for own in lives)


def widened(ci95: float | None, cost: float, unseen: float, failures: int) -> float | None:
    """With the error of the fitted tail, whose hazard is known to one in root `failures`."""
    return ci95 and math.hypot(ci95, 1.96 * cost * unseen / math.sqrt(failures))


def describe_completion(counts: dict[str, int], unseen: float) -> list[str]:
    """Notes on the lives that were pieced together."""
    notes = []
    if counts["censored"]:
        notes.append(
            f"{counts['censored']:,} of {counts['lives']:,} lives are censored; "
            "each was continued as another life went on from a like state"
        )
    if unseen >= _NOTABLE:
        notes.append(
            f"{unseen:.0%} of the replayed time is at ages that were never watched, "
            "and rests on the fitted tail"
        )
    return notes


def describe_savings(results: Sequence[Result]) -> list[str]:
    """Notes on the savings that may be none."""
    return [
        f"the saving on {one.policy}, with a crew of {one.engineers}, may be none: "
        "its interval includes zero"
        for one in results
        if not one.clear and one.policy in RULES
    ]


def better_rule(results: Sequence[Result]) -> Result | None:
    """Of one crew's results, the cheapest rule if it beats the planner; the simplest of equals."""
    rules = [one for one in results if one.policy in RULES]
    best = min(rules, key=lambda one: one.cost, default=None)
    if best is None or best.saving >= 0:
        return None
    return best if best.clear or -best.saving > _NOISE * best.cost else None


def describe_defeat(rule: Result) -> str:
    share = -rule.saving / (rule.cost - rule.saving)
    return (
        f"on this history {_DESCRIPTIONS[rule.policy]} ({rule.policy}) costs {share:.1%} less "
        "than the planner"
    )
