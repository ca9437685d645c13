"""What the history says of planning for one set of sites, given a model."""

import dataclasses

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.dispatch.wear.recorded import Rule
from maintlog.fleet.forecasts.records import Records, record_forecasts
from maintlog.fleet.forecasts.timescale import CostRates, Timescale
from maintlog.fleet.inputs.history import held_out
from maintlog.fleet.inputs.parts import component_rows
from maintlog.fleet.inputs.sites import repair_costs
from maintlog.fleet.validation.completion import complete_lives
from maintlog.fleet.validation.folds import interleave, split_records
from maintlog.fleet.validation.renewal_reward import TimingPolicy
from maintlog.fleet.validation.results import (
    Imputation,
    PolicyCost,
    Result,
    describe_results,
    total_costs,
)
from maintlog.fleet.validation.rules import RULES
from maintlog.fleet.validation.simulator import BacktestSimulator
from maintlog.rul.survival.weibull import AgeModel, fit_age_model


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
    models: rul.Components[rul.Model],
    history: rul.Components[rul.Lives],
    network: Network,
    policy: Policy,
    period: float,
    seed: int,
    on_progress: OnProgress | None,
) -> list[Calibration]:
    """Prices time and backtests `policy`, on the models' out-of-fold forecasts of the history.

    Returns:
        One for each component. Their results and notes are the same, and are of the whole fleet.
    """
    renewal, premium = repair_costs(network)
    priced, recorded = [], []
    for name, rows in component_rows(network).items():
        lives, records, timing = _held_out_policy(models[name], history[name], period, seed)
        priced.append(_priced(timing, renewal[rows], premium[rows]))
        recorded.append((lives, records, timing.bins, timing.scale))
    try:
        folds = [split_records(*own, seed) for own in recorded]
    except InputError as error:
        notes = [f"costs are not compared: {error}"]
        return [dataclasses.replace(one, notes=notes) for one in priced]

    simulator = BacktestSimulator(network, interleave(folds), seed)
    results, tuned = simulator.compare(simulator.run_planner(policy, None), on_progress)
    imputation = Imputation.total(
        [
            Imputation.of(lives, [fold.test for fold in own])
            for (lives, *_), own in zip(recorded, folds, strict=True)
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
    models: rul.Components[rul.Model],
    history: rul.Components[rul.Lives],
    costs: dict[str, tuple[np.ndarray, np.ndarray]],
    period: float,
    seed: int,
) -> list[Calibration]:
    """As `calibrate`, with no replay. `costs` are each component's renewals' and premiums."""
    priced, compared, imputations = [], [], []
    for name, own in costs.items():
        lives, _, timing = _held_out_policy(models[name], history[name], period, seed)
        priced.append(_priced(timing, *own))
        compared.append(timing.compare_with_rules(*own))
        imputations.append(Imputation.of(lives, [timing.lives]))
    notes, theory = Imputation.total(imputations).notes(), total_costs(compared)
    return [dataclasses.replace(one, notes=notes, theory=theory) for one in priced]


def _held_out_policy(
    model: rul.Model, history: rul.Lives, period: float, seed: int
) -> tuple[rul.Lives, Records, TimingPolicy]:
    """The lives that the model is judged by, its forecasts of them, and the policy on those."""
    lives, out_of_fold = held_out(model, history, period)
    scale = Timescale(fit_age_model(lives), period)
    records, bins = record_forecasts(model, lives, out_of_fold, scale)
    whole = complete_lives(records, bins, scale, seed)
    return lives, records, TimingPolicy(whole, bins, scale, patient=bool(history.component))


def _priced(timing: TimingPolicy, renewal: np.ndarray, premium: np.ndarray) -> Calibration:
    cost_rate, worth = timing.cost_rates(renewal, premium)
    return Calibration(timing.scale.age_model, cost_rate.tolist(), worth.tolist(), [], {}, [])
