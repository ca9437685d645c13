"""When to renew each asset, where there is no travel to plan."""

import dataclasses
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError, check_range, check_seed, listing
from maintlog.core.evaluator import OnProgress
from maintlog.dispatch.problem.network_files import read_assets
from maintlog.dispatch.timing import renewal as timing
from maintlog.fleet.forecasts.records import Curves, find_grades, grade, record
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.clock import STALE, Clock
from maintlog.fleet.inputs.history import MOST_PERIODS, check_history, held_out, split_period
from maintlog.fleet.inputs.situation import match
from maintlog.fleet.validation.completion import WholeLives, complete
from maintlog.fleet.validation.renewal_reward import (
    Economics,
    Trials,
    cost_ratios,
    try_ages,
    try_alerts,
)
from maintlog.fleet.validation.results import describe_completion, unseen_share, widened
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.data.present import Snapshot
from maintlog.rul.prediction import choose_horizon, describe, snapshots
from maintlog.rul.survival.weibull import fit_age_model

_LEAST_STEPS = 40  # In a mean life. If it has fewer periods, they are divided.
_MOST_STEPS_WATCHED = 5_000_000
_COSTS = ("pm_cost", "cm_cost", "downtime_cost", "pm_time", "cm_time")


@dataclasses.dataclass(frozen=True)
class Renewal:
    """One asset at one reading. Lengths of life are in the readings' time unit.

    Attributes:
        time: That of the reading, from which all else counts.
        rul: The mean life left, up to the cap, with its 90% interval from `low` to `high`.
        risk: The chance of failing within the horizon.
        due: The periods until the best renewal: 0 is now, and None means that none pays.
        status: `working`, or `failed`, which is due now.
        note: What to know about this asset's data.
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


@dataclasses.dataclass(frozen=True)
class PolicyCost:
    """The long-run cost per period of all the assets in service, and its 95% half-width."""

    policy: str
    cost: float
    ci95: float | None


@dataclasses.dataclass(frozen=True)
class Due:
    """When to renew each asset.

    Attributes:
        results: What these answers (`planner`) and simple rules would have cost on the history.
        within: The horizon of the risks, in periods.
        cap: A length of life equal to this means at least that long.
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


def due(
    history: Source | rul.Lives,
    readings: Source | rul.Lives,
    layout: rul.Layout | None = None,
    *,
    pm_cost: float | None = None,
    cm_cost: float | None = None,
    sites: Source | None = None,
    within: float | None = None,
    every_row: bool = False,
    model: rul.Model | PathLike | None = None,
    cap: float | None = None,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Due:
    """Finds the time at which each asset's renewal costs least, by `dispatch.timing`.

    Args:
        history: Sensor readings of past lives, or a lifetime table.
        readings: Those of the assets in service.
        layout: For both. Its `period` may also be a number of their time units.
        pm_cost: Of a renewal; with `cm_cost`, unless there are `sites`.
        cm_cost: Of a failure and its repair.
        sites: A table of each asset's costs, and perhaps its downtime and repair times.
        within: The horizon of the risks, in periods; by default about a tenth of the cap.
        every_row: Whether to answer at each reading, from it and earlier ones alone.
        model: Of remaining life, in place of one trained on the history.
        cap: Lengths of life are reported up to this, as in `rul.train`.
        samples: The training budget, as in `rul.train`.
        seed: Decides the training, and how censored lives are continued.
        on_progress: Is called during training.
    """
    check_seed(seed)
    layout, period = split_period(layout)
    given = None if model is None else rul.restore(model)
    past = rul.read_lives(history, layout, given.problem.schema if given else None)
    notes = [*past.remarks, *check_history(past, period)]
    choose_horizon(within, 1)
    # The readings and costs are checked before anything is trained.
    bare = dataclasses.replace(past.schema, inputs=())
    units = rul.read_lives(readings, layout.in_service(), bare)
    names, costs = _read_costs(pm_cost, cm_cost, sites, units)
    notes += match(units, names)

    trained = given or rul.fit(past, cap=cap, samples=samples, seed=seed, on_progress=on_progress)
    current = trained.read(readings, layout.in_service())
    current = current.take(np.flatnonzero(np.isin(current.units, np.array(names, object))))
    notes += [*trained.notes, *trained.fault_notes(past)]
    notes += [*current.remarks, *trained.fault_notes(current)]

    lives, out_of_fold = held_out(trained, past, period)
    scale = _timescale(lives, period)
    records, sample = record(trained, lives, out_of_fold, scale)
    grades = find_grades(sample, scale)
    whole = complete(grade(records, grades), grades, scale, seed)
    economics = Economics(whole, grades, scale)
    renewal, premium = timing.repair_costs(costs)
    worth = economics.rates(renewal, premium)[1]

    within = choose_horizon(within, trained.problem.cap / period)
    places = {name: place for place, name in enumerate(names)}
    assets: list[Renewal] = []
    for snapshot in snapshots(trained, current, every_row):
        site = [places[unit] for unit in snapshot.lives.units]
        best = _best_times(snapshot, scale, premium[site], worth[site]) * scale.period / period
        predictions = describe(snapshot, snapshot.forecast, within * period, None)
        assets += map(_renewal, predictions, best.tolist())
        if not every_row:
            notes += _stale_note(snapshot, Clock.of(units, None, period), units.gap)

    served = [places[unit] for unit in current.units[current.current]]
    results = _compare(economics, whole, grades, scale, renewal[served], premium[served])
    unseen, failures = unseen_share([whole]), int(lives.failed.sum())
    steps = period / scale.period
    return Due(
        assets=assets,
        results=[
            PolicyCost(name, steps * cost, widened(steps * ci95, steps * cost, unseen, failures))
            for name, (cost, ci95) in results.items()
        ],
        within=within,
        cap=trained.problem.cap,
        time_unit=past.schema.time_unit or past.schema.time,
        **past.counts(),
        notes=list(dict.fromkeys([*notes, *describe_completion(lives.counts(), unseen)])),
    )


def _read_costs(
    pm_cost: float | None, cm_cost: float | None, sites: Source | None, units: rul.Lives
) -> tuple[list[str], SimpleNamespace]:
    """The assets' names, and their `_COSTS` as columns."""
    if sites is not None and pm_cost is None and cm_cost is None:
        assets = read_assets(sites, wearing=False, visited=False)
        columns = {name: np.array([getattr(one, name) for one in assets], float) for name in _COSTS}
        return [one.name for one in assets], SimpleNamespace(**columns)
    if sites is not None or pm_cost is None or cm_cost is None:
        raise InputError("give either --pm-cost and --cm-cost, or --sites")
    check_range("--pm-cost", pm_cost, 0, 1e12)
    check_range("--cm-cost", cm_cost, 0, 1e12)
    names = units.units[units.current].tolist()
    rows = np.outer([pm_cost, cm_cost, 0, 0, 0], np.ones(len(names)))
    return names, SimpleNamespace(**dict(zip(_COSTS, rows, strict=True)))


def _timescale(lives: rul.Lives, period: float) -> Timescale:
    """In steps of a period, or of as many or as small a part as the length of the lives asks."""
    age = fit_age_model(lives)
    life, watched = age.mean_life() / period, np.sum(lives.end - lives.entry) / period
    if life < _LEAST_STEPS:
        return Timescale(age, period / np.ceil(_LEAST_STEPS / life))
    return Timescale(age, period * np.ceil(max(life / MOST_PERIODS, watched / _MOST_STEPS_WATCHED)))


def _best_times(
    snapshot: Snapshot, scale: Timescale, premium: np.ndarray, worth: np.ndarray
) -> np.ndarray:
    """`[R]` steps until each row's best renewal, from each life's `premium` and `worth`."""
    life = snapshot.lives.life[snapshot.rows]
    worth = worth * scale.age.pace(snapshot.lives)
    premium, worth = premium[life].astype(np.float32), worth[life].astype(np.float32)
    curves = scale.failure_cdf(snapshot.forecast, np.zeros(len(life)))
    waiting = timing.waiting_costs(scale.times, curves, premium, worth)
    return np.where(snapshot.down, 0, timing.best_time(scale.times, waiting, premium))


def _stale_note(snapshot: Snapshot, clock: Clock, gap: float) -> list[str]:
    stale = (clock.since(snapshot.time) > STALE * gap) & ~snapshot.down
    cause = "stale, so their answers count from a reading well before the latest"
    return [f"{cause}: {listing(snapshot.lives.units[stale].tolist())}"] * bool(stale.any())


def _renewal(one: rul.Prediction, best: float) -> Renewal:
    periods = None if best == np.inf else int(best) if best.is_integer() else round(best, 6)
    return Renewal(
        one.unit, one.time, one.rul, one.low, one.high, one.risk, periods, one.status, one.note
    )


def _compare(
    economics: Economics,
    lives: WholeLives,
    grades: Curves,
    scale: Timescale,
    renewal: np.ndarray,
    premium: np.ndarray,
) -> dict[str, Sequence[float]]:
    """Each policy's cost per step and its half-width. A rule has each asset's best threshold."""
    premium, ratios, which = cost_ratios(renewal, premium)
    ages, alerts = try_ages(lives, scale), try_alerts(lives, grades)
    policies: dict[str, tuple[Trials, Callable[[float], Any]]] = {
        "planner": (economics.trials, economics.threshold),
        "reactive": (ages, lambda ratio: -1),
        "age-based": (ages, lambda ratio: ages.rates(ratio).argmin()),
        "on-alert": (alerts, lambda ratio: alerts.rates(ratio).argmin()),
    }
    found: dict[str, Sequence[float]] = {}
    for name, (trials, choose) in policies.items():
        cost, deviations = 0.0, np.zeros(len(lives.lengths))
        for ratio, stake in zip(ratios, np.bincount(which, premium), strict=True):
            threshold = choose(ratio)
            cost += stake * trials.rates(ratio)[threshold]
            deviations += stake * trials.deviations(ratio, threshold)
        found[name] = (
            float(cost),
            1.96 * float(np.linalg.norm(np.bincount(lives.source, deviations))),
        )
    return found
