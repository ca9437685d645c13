"""What the history says of planning for one set of sites, given a model."""

import dataclasses

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.dispatch.wear.recorded import Rule
from maintlog.fleet.forecasts.records import record_forecasts
from maintlog.fleet.forecasts.timescale import CostRates, Timescale
from maintlog.fleet.inputs.history import held_out
from maintlog.fleet.inputs.sites import repair_costs
from maintlog.fleet.validation.completion import complete_lives
from maintlog.fleet.validation.folds import split_records
from maintlog.fleet.validation.renewal_reward import TimingPolicy
from maintlog.fleet.validation.results import Imputation, Result, describe_results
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
    """

    age_model: AgeModel
    cost_rate: list[float]
    worth: list[float]
    results: list[Result]
    rules: dict[str, Rule]
    notes: list[str]

    @property
    def rates(self) -> CostRates:
        """The prices of time, as arrays."""
        return CostRates(np.array(self.cost_rate), np.array(self.worth))


def calibrate(
    model: rul.Model,
    history: rul.Lives,
    network: Network,
    policy: Policy,
    period: float,
    seed: int,
    on_progress: OnProgress | None,
) -> Calibration:
    """Prices time and backtests `policy`, on the model's out-of-fold forecasts of the history."""
    lives, out_of_fold = held_out(model, history, period)
    scale = Timescale(fit_age_model(lives), period)
    records, bins = record_forecasts(model, lives, out_of_fold, scale)
    timing_policy = TimingPolicy(complete_lives(records, bins, scale, seed), bins, scale)
    rates = timing_policy.cost_rates(*repair_costs(network))
    priced = Calibration(
        scale.age_model, rates.cost_rate.tolist(), rates.worth.tolist(), [], {}, []
    )
    try:
        folds = split_records(lives, records, bins, scale, seed)
    except InputError as error:
        return dataclasses.replace(priced, notes=[f"costs are not compared: {error}"])

    simulator = BacktestSimulator(network, folds, seed)
    results, tuned = simulator.compare(simulator.run_planner(policy, None), on_progress)
    medians = np.quantile(tuned, 0.5, axis=1, method="lower").tolist()
    imputation = Imputation.of(lives, [fold.test for fold in folds])
    return dataclasses.replace(
        priced,
        results=imputation.widen_all(results),
        rules={name: Rule._make(fields) for name, fields in zip(RULES, medians, strict=True)},
        notes=imputation.notes() + describe_results(results),
    )
