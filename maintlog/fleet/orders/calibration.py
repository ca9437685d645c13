"""What the history says of planning for one set of sites, given a model."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.dispatch.wear.recorded import Rule
from maintlog.fleet.forecasts.timescale import CostRates
from maintlog.fleet.inputs.parts import component_rows
from maintlog.fleet.inputs.sites import repair_costs
from maintlog.fleet.validation.completion import complete_lives
from maintlog.fleet.validation.folds import HeldOut, interleave, split_records
from maintlog.fleet.validation.renewal_reward import TimingPolicy
from maintlog.fleet.validation.results import (
    Imputation,
    PolicyCost,
    Result,
    compared,
    describe_results,
    total_costs,
)
from maintlog.fleet.validation.rules import RULES
from maintlog.fleet.validation.simulator import BacktestSimulator, ReplayBudget
from maintlog.rul.survival.weibull import AgeModel


@dataclasses.dataclass(frozen=True)
class Calibration:
    """The prices of time, the tuned rules and each policy's cost, as plain data for JSON.

    Attributes:
        age_model: Fitted to the held-out lives.
        cost_rate: For each asset, as in `CostRates`.
        worth: For each asset, as in `CostRates`.
        results: Of a backtest on those lives; empty if they are too few to split.
        rules: The simple rules by name, each with the median of the folds' settings.
        notes: On the results.
        theory: In place of `results`, the costs with a crew that is always at hand.
    """

    age_model: AgeModel
    cost_rate: list[float]
    worth: list[float]
    results: list[Result]
    rules: dict[str, Rule]
    notes: list[str]
    theory: list[PolicyCost] = dataclasses.field(default_factory=list)

    @property
    def rates(self) -> CostRates:
        """The prices of time, as arrays."""
        return CostRates(np.array(self.cost_rate), np.array(self.worth))


def calibrate(
    history: Mapping[str, HeldOut],
    network: Network,
    policy: Policy,
    budget: ReplayBudget,
    seed: int,
    on_progress: OnProgress | None,
) -> list[Calibration]:
    """Prices time and backtests `policy`, on the models' out-of-fold forecasts of the history.

    Returns:
        One for each component. Their results and notes are the same, and are of the whole fleet.
    """
    renewal, premium = repair_costs(network)
    priced = [
        _priced(_timing_policy(history[name], seed), renewal[rows], premium[rows])
        for name, rows in component_rows(network).items()
    ]
    fold_count = budget.folds(network, max(own.scale.mean_life for own in history.values()))
    try:
        folds = [split_records(own, fold_count, seed) for own in history.values()]
    except InputError as error:
        notes = [f"costs are not compared: {error}"]
        return [dataclasses.replace(one, notes=notes) for one in priced]

    simulator = BacktestSimulator(network, interleave(folds), seed, budget)
    outcomes, tuned = simulator.compare(policy, on_progress)
    results = compared(outcomes, network.engineers)
    imputation = Imputation.total(
        [
            Imputation.of(own.lives, [fold.test for fold in own_folds])
            for own, own_folds in zip(history.values(), folds, strict=True)
        ]
    )

    def rules(component: int) -> dict[str, Rule]:
        medians = np.quantile(tuned[:, component :: len(priced)], 0.5, axis=1, method="lower")
        return dict(zip(RULES, map(Rule._make, medians.tolist()), strict=True))

    widened, notes = imputation.widen_all(results), imputation.notes() + describe_results(results)
    return [
        dataclasses.replace(one, results=widened, rules=rules(component), notes=notes)
        for component, one in enumerate(priced)
    ]


def price_time(
    history: Mapping[str, HeldOut], costs: Mapping[str, tuple[np.ndarray, np.ndarray]], seed: int
) -> list[Calibration]:
    """As `calibrate`, with no replay. `costs` are each component's renewals' and premiums."""
    priced, by_policy, imputations = [], [], []
    for name, own in costs.items():
        timing = _timing_policy(history[name], seed)
        priced.append(_priced(timing, *own))
        by_policy.append(timing.compare_with_rules(*own))
        imputations.append(Imputation.of(history[name].lives, [timing.lives]))
    notes, theory = Imputation.total(imputations).notes(), total_costs(by_policy)
    return [dataclasses.replace(one, notes=notes, theory=theory) for one in priced]


def _timing_policy(history: HeldOut, seed: int) -> TimingPolicy:
    lives, records, bins, scale = history
    whole = complete_lives(records, bins, scale, seed)
    return TimingPolicy(whole, bins, scale, patient=bool(lives.component))


def _priced(timing: TimingPolicy, renewal: np.ndarray, premium: np.ndarray) -> Calibration:
    cost_rate, worth = timing.cost_rates(renewal, premium)
    return Calibration(timing.scale.age_model, cost_rate.tolist(), worth.tolist(), [], {}, [])
