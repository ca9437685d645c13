"""When to renew each asset, where there is no travel to plan."""

import dataclasses
from typing import NamedTuple

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError, check_range, check_seed, listing
from maintlog.core.evaluator import OnProgress
from maintlog.dispatch.problem.components import Component
from maintlog.dispatch.problem.network_files import assets_in, open_unvisited, own_rows
from maintlog.dispatch.timing import renewal as timing
from maintlog.fleet.forecasts.records import record_forecasts
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.clock import STALE_GAPS, Clock
from maintlog.fleet.inputs.history import (
    MOST_PERIODS,
    check_history,
    first,
    held_out,
    periods_watched,
    read_history,
    read_in_service,
    split_period,
)
from maintlog.fleet.inputs.sites import component, period_length
from maintlog.fleet.inputs.situation import match_readings
from maintlog.fleet.inputs.territory import HOURS_COLUMNS, repair_hours
from maintlog.fleet.validation.completion import complete_lives
from maintlog.fleet.validation.renewal_reward import TimingPolicy
from maintlog.fleet.validation.results import Imputation, PolicyCost, total_costs
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.tables import Source
from maintlog.io.spreadsheets.units import Amount
from maintlog.rul.data.lives import total_counts
from maintlog.rul.data.present import Snapshot
from maintlog.rul.data.readings import Data
from maintlog.rul.model import Models, read_for
from maintlog.rul.prediction import choose_horizon, describe, snapshots
from maintlog.rul.survival.weibull import fit_age_model

_LEAST_STEPS = 40  # In a mean life, so that a renewal can be timed to a few percent of it.
_MOST_STEPS_WATCHED = 5_000_000  # In all lives, which bounds the memory.
_MOST_COST = 1e12  # As for the sites.


@dataclasses.dataclass(frozen=True)
class Renewal:
    """One asset at one reading. Lengths of life are in the readings' time unit.

    Attributes:
        asset: Its id in the readings.
        time: The date or time of the reading, from which all else counts.
        rul: The mean life left, up to the cap.
        low: The lower end of the 90% interval of the life left.
        high: Its upper end.
        risk: The chance of failing within the horizon.
        due: The periods until the best renewal: 0 is now, and None means that none pays.
        status: `working`, or `failed`, which is due now.
        note: What to know about this asset's data.
        component: That which this is of; None where assets have none.
    """

    asset: str
    time: float | str
    rul: float
    low: float
    high: float
    risk: float
    due: float | None
    status: str
    note: str | None
    component: str | None = None


@dataclasses.dataclass(frozen=True)
class Due:
    """When to renew each asset.

    Attributes:
        assets: An answer for each asset, or for each of its readings; of each component in turn.
        results: What these answers (`planner`) and simple rules would have cost on the history.
        within: The horizon of the risks, in periods.
        cap: A length of life equal to this means at least that long. It is the longest of any
            components' caps.
        time_unit: That of the lengths of life.
        lives: How many the history has.
        failures: How many of them ended in a failure.
        censored: How many did not.
        notes: What to know about the data and the results.
    """

    assets: list[Renewal]
    results: list[PolicyCost]
    within: float
    cap: float
    time_unit: str
    lives: int
    failures: int
    censored: int
    notes: list[str]


class _SiteCosts(NamedTuple):
    """The `[M]` columns of a sites table that `timing.repair_costs` reads."""

    pm_cost: np.ndarray
    cm_cost: np.ndarray
    downtime_cost: np.ndarray
    pm_time: np.ndarray
    cm_time: np.ndarray


class _Answers(NamedTuple):
    """Those for one component. `costs` are by policy: the cost per period, and its interval."""

    assets: list[Renewal]
    costs: dict[str, tuple[float, float | None]]
    imputation: Imputation
    notes: list[str]


def due(
    history: Data,
    readings: Data,
    layout: rul.Layout | None = None,
    *,
    pm_cost: float | None = None,
    cm_cost: float | None = None,
    sites: Source | None = None,
    within: Amount | None = None,
    every_row: bool = False,
    model: Models | None = None,
    cap: float | None = None,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Due:
    """Finds the time at which each asset's renewal costs least, which may be never.

    With survival `S` from now, that is the `t` with the least timing cost

        V(t) = premium * (1 - S(t)) - g * (the integral of S from 0 to t),

    where the premium is what a failure costs above a renewal, and `g` is the policy's own long-run
    cost per period on the history's held-out lives.

    Args:
        history: Sensor readings of past lives, or a lifetime table; None to go by logs alone.
        readings: Those of the assets in service; likewise None.
        layout: For both. Its `period` may also be a number of their time units.
        pm_cost: Of a renewal; with `cm_cost`, unless there are `sites`.
        cm_cost: Of a failure and its repair.
        sites: A table of each asset's costs, and perhaps its downtime and repair times. It may
            have a row for each `component`.
        within: The horizon of the risks, in periods; by default about a tenth of the cap.
        every_row: Whether to answer at each reading, from it and earlier ones alone.
        model: Of remaining life, or its run, in place of one trained on the history.
        cap: Lengths of life are reported up to this, as in `rul.train`.
        samples: The training budget, as in `rul.train`.
        seed: Decides the training, and how censored lives are continued.
        on_progress: Is called during training.

    Returns:
        Each asset's forecast and best time, and the cost of following them beside simple rules.
    """
    # All that can be refused is read before anything is trained.
    check_seed(seed)
    layout, period = split_period(layout)
    given_models = None if model is None else rul.restore_components(model)
    past = read_history(history, layout, given_models)
    notes = [
        note for lives in past.values() for note in (*lives.remarks, *check_history(lives, period))
    ]
    schema = first(past).schema
    choose_horizon(within, 1, schema, period)
    in_service, priced = read_in_service(readings, layout, past), {}
    for name, lives in in_service.items():
        priced[name] = _read_costs(pm_cost, cm_cost, sites, lives, period, list(past))
        notes += match_readings(lives, list(priced[name][0]))

    models = given_models or rul.fit_components(
        past, cap=cap, samples=samples, seed=seed, on_progress=on_progress
    )
    models = rul.Components({name: models[name] for name in past})
    caps = [one.problem.cap for one in models.values()]
    within = choose_horizon(within, min(caps), schema, period)
    clock = Clock.of(first(in_service), None, period)
    answers = [
        _answer(models[name], past[name], current, *priced[name], clock, within, every_row, seed)
        for name, current in read_for(models, readings, layout.in_service()).items()
    ]

    notes += [note for one in answers for note in one.notes]
    notes += Imputation.total([one.imputation for one in answers]).notes()
    return Due(
        assets=[renewal for one in answers for renewal in one.assets],
        results=total_costs([one.costs for one in answers]),
        within=within,
        cap=max(caps),
        time_unit=schema.time_unit or schema.time,
        **total_counts(past.values()),
        notes=list(dict.fromkeys(notes)),
    )


def _answer(
    model: rul.Model,
    past: rul.Lives,
    current: rul.Lives,
    site_of: dict[str, int],
    costs: _SiteCosts,
    clock: Clock,
    within: float,
    every_row: bool,
    seed: int,
) -> _Answers:
    period, gap = clock.period, current.gap
    current = current.take(np.flatnonzero([unit in site_of for unit in current.units]))
    notes = [*past.about(model.notes), *model.fault_notes(past)]
    notes += [*current.remarks, *model.fault_notes(current)]

    lives, out_of_fold = held_out(model, past, period)
    scale = _choose_steps(lives, period)
    records, bins = record_forecasts(model, lives, out_of_fold, scale)
    whole = complete_lives(records, bins, scale, seed)
    timing_policy = TimingPolicy(whole, bins, scale, patient=bool(past.component))
    renewal, premium = timing.repair_costs(costs)
    worth = timing_policy.cost_rates(renewal, premium).worth

    assets: list[Renewal] = []
    for snapshot in snapshots(model, current, every_row):
        site = [site_of[unit] for unit in snapshot.lives.units]
        best_steps = _best_steps(snapshot, scale, premium[site], worth[site])
        best_periods = best_steps * scale.period / period
        predictions = describe(snapshot, snapshot.forecast, within * period, None)
        assets += map(_renewal, predictions, best_periods.tolist())
        if not every_row:
            notes += _stale_notes(snapshot, clock, gap)

    served = [site_of[unit] for unit in current.units[current.current]]
    costs_per_step = timing_policy.compare_with_rules(renewal[served], premium[served])
    imputation = Imputation.of(lives, [timing_policy.lives])
    steps_per_period = period / scale.period
    by_policy = {}
    for name, (cost, ci95) in costs_per_step.items():
        cost, ci95 = steps_per_period * cost, steps_per_period * ci95
        by_policy[name] = cost, imputation.widen(ci95, cost)
    return _Answers(assets, by_policy, imputation, notes)


def _read_costs(
    pm_cost: float | None,
    cm_cost: float | None,
    sites: Source | None,
    in_service: rul.Lives,
    period: float,
    components: list[str],
) -> tuple[dict[str, int], _SiteCosts]:
    """Each asset's index by its name, and the costs."""
    if sites is not None and pm_cost is None and cm_cost is None:
        length = period_length(in_service.schema, period)
        part = component(in_service.component, components)
        names, costs = _read_sites(sites, length, part)
    elif sites is None and pm_cost is not None and cm_cost is not None:
        check_range("--pm-cost", pm_cost, 0, _MOST_COST)
        check_range("--cm-cost", cm_cost, 0, _MOST_COST)
        names = in_service.units[in_service.current].tolist()
        rows = [[pm_cost, cm_cost, 0, 0, 0]] * len(names)  # Repairs take no time.
        costs = _SiteCosts._make(np.array(rows, float).T)
    else:
        raise InputError("give either --pm-cost and --cm-cost, or --sites")
    site_of = {name: index for index, name in enumerate(names)}
    return site_of, costs


def _read_sites(sites: Source, period: str, part: Component | None) -> tuple[list[str], _SiteCosts]:
    """A table for crews with shifts gives repairs in hours, which count as parts of a period."""
    table = own_rows(open_unvisited(sites, HOURS_COLUMNS), part)
    assets = assets_in(table, wearing=False, period=period, length="")
    rows = [[getattr(asset, field) for field in _SiteCosts._fields] for asset in assets]
    costs = _SiteCosts._make(np.array(rows, float).T)
    if "pm_hours" in table.columns and "pm_time" not in table.columns and costs.downtime_cost.any():
        if not period:
            raise InputError(
                f"{table.path}: {table.heading('pm_hours')} cannot be converted, as the readings' "
                "times have no unit of time; give pm_time and cm_time, in periods"
            )
        pm_time, cm_time = np.array(repair_hours(table)) * units.factor("h", period)
        costs = costs._replace(pm_time=pm_time, cm_time=cm_time)
    return [asset.name for asset in assets], costs


def _choose_steps(lives: rul.Lives, period: float) -> Timescale:
    """A timescale whose step is a period; or a part of one for short lives, or several for long."""
    age_model = fit_age_model(lives)
    mean_life = age_model.mean_life() / period
    if mean_life < _LEAST_STEPS:
        return Timescale(age_model, period / np.ceil(_LEAST_STEPS / mean_life))
    excess = max(mean_life / MOST_PERIODS, periods_watched(lives, period) / _MOST_STEPS_WATCHED)
    return Timescale(age_model, period * np.ceil(excess))


def _best_steps(
    snapshot: Snapshot, scale: Timescale, premium: np.ndarray, worth: np.ndarray
) -> np.ndarray:
    """`[R]` steps until each row's best renewal, from the `[L]` lives' `premium` and `worth`."""
    life = snapshot.lives.life[snapshot.rows]
    # An asset is renewed with one of its own kind, whose lives pass at the same pace.
    worth = worth * scale.age_model.pace(snapshot.lives)
    premium, worth = premium[life].astype(np.float32), worth[life].astype(np.float32)
    failure_cdf = scale.failure_cdf(snapshot.forecast, np.zeros(len(life)))
    waiting_costs = timing.waiting_costs(scale.times, failure_cdf, premium, worth)
    return np.where(snapshot.down, 0, timing.best_time(scale.times, waiting_costs, premium))


def _stale_notes(snapshot: Snapshot, clock: Clock, gap: float) -> list[str]:
    is_stale = (clock.since(snapshot.time) > STALE_GAPS * gap) & ~snapshot.down
    if not is_stale.any():
        return []
    names = listing(snapshot.lives.units[is_stale].tolist())
    return [f"stale, so their answers count from a reading well before the latest: {names}"]


def _renewal(prediction: rul.Prediction, best_periods: float) -> Renewal:
    if best_periods == np.inf:
        periods = None
    else:
        periods = int(best_periods) if best_periods.is_integer() else round(best_periods, 6)
    return Renewal(
        asset=prediction.unit,
        time=prediction.time,
        rul=prediction.rul,
        low=prediction.low,
        high=prediction.high,
        risk=prediction.risk,
        due=periods,
        status=prediction.status,
        note=prediction.note,
        component=prediction.component,
    )
