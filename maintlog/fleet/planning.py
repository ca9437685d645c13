"""From sensor readings to work orders."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from maintlog import rul
from maintlog.core.errors import InputError, check_range, check_seed, listing
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.dispatch.problem.status import read_status
from maintlog.dispatch.wear.recorded import Rule
from maintlog.fleet.days.options import refuse_with_shifts, refuse_without_shifts
from maintlog.fleet.days.planning import WorkingDays
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.history import (
    check_history,
    first,
    read_history,
    read_in_service,
    split_period,
)
from maintlog.fleet.inputs.sites import component, load_components, period_length
from maintlog.fleet.inputs.situation import assess, match_readings
from maintlog.fleet.inputs.territory import Roadways, has_shifts
from maintlog.fleet.orders.changes import LastPlan
from maintlog.fleet.orders.files import REPORT, protect_outputs, write_outputs
from maintlog.fleet.orders.fitted import FittedFolder
from maintlog.fleet.orders.projection import Outlook
from maintlog.fleet.orders.results import Plan
from maintlog.fleet.orders.rounds import MOST_LOOK_AHEAD, Rounds
from maintlog.fleet.report.charts import Evidence
from maintlog.fleet.report.page import render
from maintlog.fleet.validation.results import better_rule, describe_defeat
from maintlog.io.files import PathLike
from maintlog.io.runs.lock import lock_folder
from maintlog.io.spreadsheets.tables import Source
from maintlog.io.spreadsheets.units import Amount
from maintlog.rul.data.lives import total_counts
from maintlog.rul.data.readings import Data
from maintlog.rul.model import Models, read_for


def plan(
    history: Data,
    readings: Data,
    sites: Source,
    out: PathLike,
    layout: rul.Layout | None = None,
    *,
    speed: Amount | None = None,
    engineers: int = 1,
    crews: Source | None = None,
    status: Source | None = None,
    leave: Source | None = None,
    jobs: Source | None = None,
    as_of: str | float | None = None,
    look_ahead: int | None = None,
    travel_cost: Amount = 0.0,
    distances: Source | None = None,
    durations: Source | None = None,
    distance_cost: Amount | None = None,
    move_cost: float | None = None,
    model: Models | None = None,
    policy: Policy | PathLike = "scheduler",
    replay_lives: int | None = None,
    cap: float | None = None,
    samples: int | None = None,
    title: str = "Maintenance plan",
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Plan:
    """Forecasts each asset's life, and schedules the engineers' journeys and repairs.

    The scheduler minimises the visits' timing costs and a toll on travel. It first plays a short
    replay of the history: if a simple rule beats it there, that rule makes the orders, and the
    first note says so. docs/fleet.md gives the equations.

    Where the `crews` have shifts, the look-ahead is instead one routing problem with a vehicle for
    each engineer and working day, and nothing is backtested; see docs/days.md.

    Args:
        history: Sensor readings of past lives, or a lifetime table; None to go by logs alone.
        readings: Those of the assets in service, whose ids are the sites'; likewise None.
        sites: A table of assets with their places and costs. It may have a row for each
            `component`, as may `status`.
        out: The folder for `orders.csv`, `report.html`, the calendars, and `fitted/`, which keeps
            what was learned. A plan that is there is the one to start from.
        layout: For both sensor files. Its `period` may also be a number of their time units.
        speed: Distance per period. Without it every journey takes one.
        engineers: Their number, unless there are `crews`.
        crews: A table of `id`, `at`, `free_from` and `days`; or of homes, shifts and skills.
        status: A table of `asset` and `status`, for those that have failed or are under repair.
        leave: A table of `id` or `all`, `from` and `to`.
        jobs: A table of `asset`, `kind`, `earliest` and `latest`, which pins, holds or adds work.
        as_of: Now; by default the latest reading. Nothing later is used.
        look_ahead: The periods that orders cover; by default a quarter of a life. With shifts it
            is in days, and 14 by default.
        travel_cost: For each period that an engineer travels.
        distances: By road, between sites and homes. It and the next three are for shifts.
        durations: Travel times, in place of a `speed`.
        distance_cost: For each unit of distance.
        move_cost: What moving a near job must gain; by default 4% of a renewal's cost.
        model: Of remaining life, or its run, in place of one trained on the history.
        policy: The dispatch policy that plans on the forecasts: a name, a run or a `Policy`.
        replay_lives: About how many each policy plays in that replay, up to 20,000; by default
            1,500. A larger crew plays fewer.
        cap: Lengths of life are reported up to this, as in `rul.train`.
        samples: The training budget, as in `rul.train`.
        title: The report's.
        seed: Decides the training and the backtest.
        on_progress: Is called while anything is being learned.

    Returns:
        The orders, each asset's health, and what each policy is expected to cost.
    """
    # All that can be refused is read before anything is trained.
    check_seed(seed)
    if look_ahead is not None:
        check_range("the look-ahead", look_ahead, 1, MOST_LOOK_AHEAD)
    layout, period = split_period(layout)
    inputs = [
        history,
        readings,
        sites,
        crews,
        status,
        leave,
        jobs,
        distances,
        durations,
        *layout.logs,
    ]
    protect_outputs(out, inputs)
    given_models = None if model is None else rul.restore_components(model)
    past, current = _read_lives(history, readings, layout, as_of, given_models)
    names, schema = list(past), first(past).schema
    clock, length = Clock.of(first(current), as_of, period), period_length(schema, period)
    notes = [
        note
        for name in names
        for note in (
            *past[name].remarks,
            *check_history(past[name], period),
            *current[name].remarks,
        )
    ]
    roadways = Roadways(speed, distances, durations, distance_cost)
    terms: dict[str, Any] = {"crews": crews, "leave": leave, "jobs": jobs, "look_ahead": look_ahead}
    logistics: WorkingDays | Rounds
    if has_shifts(crews):
        refuse_with_shifts(travel_cost, policy, replay_lives, move_cost)
        logistics = WorkingDays(
            sites, names, clock, length, roadways, **terms, move_cost=move_cost, seed=seed
        )
    else:
        refuse_without_shifts(roadways, move_cost=move_cost)
        networks = load_components(sites, speed, travel_cost, length, names)
        terms |= {"engineers": engineers, "policy": policy, "replay_lives": replay_lives}
        logistics = Rounds(networks, past, clock, **terms, speed=speed)
    clock, look_ahead, reported = logistics.clock, logistics.look_ahead, {}
    for name, own in logistics.sites.items():
        notes += _match_sites(past[name], current[name], own.names)
        reported[name] = {} if status is None else read_status(status, own, component(name, names))
    notes += logistics.notes
    protect_outputs(out, inputs, logistics.engineers)

    folder = Path(out, "fitted")
    with lock_folder(folder):
        last = LastPlan.read(out)
        fitted = FittedFolder(folder, past, seed)
        models = given_models or fitted.models(cap, samples, part_of(on_progress, 0, 2))
        for name, lives in past.items():
            notes += [*lives.about(models[name].notes), *models[name].fault_notes(lives)]
        # Only now is it known which of the readings' columns are needed.
        current = read_for(models, readings, dataclasses.replace(layout.in_service(), until=as_of))
        calibrations = logistics.calibrate(fitted, models, part_of(on_progress, 1, 2))
        results, cost_notes = calibrations[0].results, calibrations[0].notes

        if winner := better_rule(results):
            notes.insert(0, f"{describe_defeat(winner)}, so these orders follow that rule")
        outlooks = []
        for name, calibration in zip(names, calibrations, strict=True):
            scale, assets = (
                Timescale(calibration.age_model, clock.period),
                logistics.sites[name].names,
            )
            situation = assess(
                current[name], models[name], scale, assets, reported[name], clock, look_ahead
            )
            rule = calibration.rules[winner.policy] if winner else Rule()
            outlooks.append(Outlook(situation, scale, calibration.rates, rule))
            notes += situation.notes
        issued = logistics.issue(outlooks, last, winner.policy if winner else None)

        made = Plan(
            orders=issued.record.orders,
            assets=[health for outlook in outlooks for health in outlook.situation.assets],
            results=results or calibrations[0].theory,
            as_of=None if clock.now is None else clock.show(clock.now),
            time_unit=schema.time_unit or schema.time,
            look_ahead=look_ahead,
            **total_counts(past.values()),
            refitted=fitted.refitted,
            notes=list(dict.fromkeys([*notes, *issued.notes, *cost_notes])),
            report=str(Path(out, REPORT)),
            policy=winner.policy if winner else "planner",
            down=issued.down,
            routes=list(issued.routes),
            unassigned=issued.unassigned,
            changes=issued.changes,
            days_off=issued.days_off,
        )
        evidence = [
            Evidence(current[name], models[name], outlook.situation, outlook.scale)
            for name, outlook in zip(names, outlooks, strict=True)
        ]
        ids, on_shifts = logistics.engineers, isinstance(logistics, WorkingDays)
        page = render(made, title, clock, ids, logistics.places, evidence, cost_notes, on_shifts)
        write_outputs(out, made, page, ids, clock)
        issued.record.write(out)
        fitted.clear_outdated(given_model=model)
    return made


def _read_lives(
    history: Data,
    readings: Data,
    layout: rul.Layout,
    as_of: str | float | None,
    models: rul.Components[rul.Model] | None,
) -> tuple[rul.Components[rul.Lives], rul.Components[rul.Lives]]:
    """The past lives, and the present ones without their sensors."""
    is_read = [isinstance(data, rul.Lives | rul.Components) for data in (history, readings)]
    if as_of is not None and any(is_read):
        raise InputError("as_of is for files and tables; read `Lives` with `Layout.until`")
    until_now = dataclasses.replace(layout, until=as_of)
    past = read_history(history, layout, models)
    current = read_in_service(readings, until_now, past)

    # `as_of` cuts the history too, unless its times are ages on a clock of their own.
    one_source = _is_one_source(history, readings)
    one_log = layout.has_events and bool(set(first(past).units) & set(first(current).units))
    if as_of is not None and (one_source or one_log or not first(past).schema.time_is_age):
        past = read_history(history, until_now, models)
    if one_source and first(past).failed.all() and not first(past).ends_given:
        raise InputError(
            f"{first(past).origin}: is both the history and the readings, but does not say which "
            "units have failed; give --events or --failed"
        )
    return past, current


def _is_one_source(history: object, readings: object) -> bool:
    if isinstance(history, str | os.PathLike) and isinstance(readings, str | os.PathLike):
        return Path(history).resolve() == Path(readings).resolve()
    return history is readings


def _match_sites(past: rul.Lives, current: rul.Lives, sites: list[str]) -> list[str]:
    """Refuses lives that give no plan for these sites, and returns the notes on them."""
    notes = []
    only_logged = (set(past.absent) & set(current.absent)) - set(sites)
    if only_logged:
        notes.append(f"logged assets without readings or a site: {listing(sorted(only_logged))}")
    return notes + match_readings(current, sites)
