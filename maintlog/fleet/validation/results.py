"""What a backtest found, how far it can be trusted, and whether a rule beat the planner."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.core.statistics import interval
from maintlog.fleet.validation.completion import WholeLives

NORMAL_95 = 1.96
"""The standard errors in the half-width of a 95% interval."""

_TIE = 0.01  # A rule that is cheaper by less than this share, and not clearly, has only tied.
_NOTABLE_UNSEEN = 0.01  # The share of the replayed time past the ages seen that is worth a note.
_OVERLOAD = 0.9  # A crew that failures alone keep so busy has no time to prevent any.
_DESCRIPTIONS = {  # Of the simple rules.
    "reactive": "running to failure",
    "age-based": "renewing at the best age",
    "on-alert": "repairing on alert",
    "opportunistic": "repairing on alert, with detours",
}


@dataclasses.dataclass(frozen=True)
class Result:
    """One policy's long-run figures, for the whole fleet.

    Intervals are half-widths at 95%, in which an asset's lives are one observation. They are None
    where there is only one.

    Attributes:
        policy: `planner`, `reactive`, `age-based`, `on-alert` or `clairvoyant`; with shifts
            also `opportunistic`.
        engineers: The size of the crew.
        cost: Per period, of repairs, downtime and travel.
        ci95: The interval of `cost`, with the error of the fitted tail.
        failures: Per period.
        saving: By how much the planner costs less per period, on common random numbers.
        saving_ci95: The interval of `saving`.
        clear: Whether that interval leaves out zero.
        availability: The share of periods in which an asset works.
        utilisation: The share in which an engineer travels or repairs.
        components: Where there are any, what each costs per period, with a share of the travel.
        distance: With shifts, how far the crew drives in a day.
        wages: The part of `cost` that they are, if any were given.
        moved: With shifts, the share of the next five days' jobs that change day overnight.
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
    components: dict[str, float] = dataclasses.field(default_factory=dict)
    distance: float | None = None
    wages: float | None = None
    moved: float | None = None


@dataclasses.dataclass(frozen=True)
class PolicyCost:
    """What a policy costs in the long run, with a crew that is always at hand.

    Attributes:
        policy: `planner`, `reactive`, `age-based` or `on-alert`.
        cost: Per period, for all the assets in service.
        ci95: The half-width of its 95% interval.
    """

    policy: str
    cost: float
    ci95: float | None


def total_costs(components: Sequence[Mapping[str, tuple[float, float | None]]]) -> list[PolicyCost]:
    """From each component's cost and half-width, by policy. Their errors are independent."""
    totals = []
    for policy in components[0]:
        costs, intervals = zip(*(own[policy] for own in components), strict=True)
        ci95 = None if None in intervals else math.hypot(*intervals)
        totals.append(PolicyCost(policy, sum(costs), ci95))
    return totals


class Comparison(NamedTuple):
    """The fields of a `Backtest` with these names, before the fitted tail's error is added."""

    results: list[Result]
    crews: list[Result]
    free_to_move: Result | None = None


class Outcome(NamedTuple):
    """One policy's means in the simulator, as in `Result`.

    Attributes:
        pseudo_values: `[groups]`, the cost as each group of assets' lives puts it. They can be
            treated as independent observations, and paired between policies.
    """

    cost: float
    pseudo_values: np.ndarray
    failures: float
    availability: float
    utilisation: float
    components: dict[str, float] | None = None
    distance: float | None = None
    wages: float | None = None
    moved: float | None = None

    def result(self, policy: str, engineers: int, planner: "Outcome") -> Result:
        """With its intervals, and the planner's saving on it."""
        _, ci95 = interval(self.pseudo_values)
        saving, saving_ci95 = interval(self.pseudo_values - planner.pseudo_values)
        return Result(
            policy=policy,
            engineers=engineers,
            cost=self.cost,
            ci95=ci95,
            failures=self.failures,
            saving=saving,
            saving_ci95=saving_ci95,
            clear=abs(saving) > (saving_ci95 or math.inf),
            availability=self.availability,
            utilisation=self.utilisation,
            components=self.components or {},
            distance=self.distance,
            wages=self.wages,
            moved=self.moved,
        )


def compared(outcomes: Mapping[str, Outcome], engineers: int) -> list[Result]:
    """Each policy's result beside that of the `planner`, which is among them."""
    planner = outcomes["planner"]
    return [outcome.result(name, engineers, planner) for name, outcome in outcomes.items()]


def pseudo_values(cost: float, group_costs: np.ndarray, group_periods: np.ndarray) -> np.ndarray:
    """The `cost` is a ratio of sums over groups, and its pseudo-values are the linear part."""
    residuals = group_costs - group_costs.sum() * group_periods / group_periods.sum()
    return cost + len(residuals) * residuals


class Imputation(NamedTuple):
    """How much of the whole lives was filled in.

    Attributes:
        lives: How many recorded ones there were, of which `failures` failed.
        unseen: The share of the whole lives' time that is at ages which were never watched.
    """

    lives: int
    failures: int
    unseen: float

    @staticmethod
    def of(recorded: rul.Lives, completed: Sequence[WholeLives]) -> "Imputation":
        """From the lives, and the sets of whole ones that were made of them."""
        unseen = sum(lives.unseen.sum() for lives in completed)
        total = sum(lives.lengths.sum() for lives in completed)
        return Imputation(len(recorded), int(recorded.failed.sum()), unseen / total)

    @staticmethod
    def total(components: Sequence["Imputation"]) -> "Imputation":
        """Of all components together, each of which is replayed for the same time."""
        lives, failures, unseen = zip(*components, strict=True)
        return Imputation(sum(lives), sum(failures), sum(unseen) / len(unseen))

    def widen(self, ci95: float | None, cost: float) -> float | None:
        """Adds the error of the fitted tail, whose hazard is known to one in root `failures`."""
        tail_error = NORMAL_95 * cost * self.unseen / math.sqrt(self.failures)
        return ci95 and math.hypot(ci95, tail_error)

    def widen_all(self, results: Sequence[Result]) -> list[Result]:
        """The results, with that error in the intervals of their costs."""
        return [
            dataclasses.replace(result, ci95=self.widen(result.ci95, result.cost))
            for result in results
        ]

    def notes(self) -> list[str]:
        """What a user should know of it."""
        notes = []
        if censored := self.lives - self.failures:
            notes.append(
                f"{censored:,} of {self.lives:,} lives are censored; "
                "each was continued as another life went on from a like state"
            )
        if self.unseen >= _NOTABLE_UNSEEN:
            notes.append(
                f"{self.unseen:.0%} of the replayed time is at ages that were never watched, "
                "and rests on the fitted tail"
            )
        return notes


def describe_results(results: Sequence[Result]) -> list[str]:
    """Notes on the crews that are overloaded, and on the savings that may be none."""
    overloads = [
        f"failures alone keep a crew of {result.engineers} busy for {result.utilisation:.0%} of "
        "the time, which leaves little for renewals; try more engineers"
        for result in results
        if result.policy == "reactive" and result.utilisation >= _OVERLOAD
    ]
    unclear_savings = [
        f"the saving on {result.policy}, with a crew of {result.engineers}, may be none: "
        "its interval includes zero"
        for result in results
        if result.policy in _DESCRIPTIONS and not result.clear
    ]
    return overloads + unclear_savings


def better_rule(results: Sequence[Result]) -> Result | None:
    """Of one crew's results, the cheapest rule if it beats the planner; the simplest of equals."""
    rules = [result for result in results if result.policy in _DESCRIPTIONS]
    best = min(rules, key=lambda rule: rule.cost, default=None)
    if best is None or best.saving >= 0:
        return None
    return best if best.clear or -best.saving > _TIE * best.cost else None


def describe_defeat(rule: Result) -> str:
    """By how much this rule beats the planner."""
    planner_cost = rule.cost - rule.saving
    return (
        f"on this history {_DESCRIPTIONS[rule.policy]} ({rule.policy}) costs "
        f"{-rule.saving / planner_cost:.1%} less than the planner"
    )
