"""From sensor readings to work orders."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError, check_range, check_seed, listing
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.dispatch.heuristics.alert_rule import alert_policy
from maintlog.dispatch.problem.status import read_status
from maintlog.dispatch.wear.recorded import Rule
from maintlog.fleet.backtesting import speed_note
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.crews import load_crew
from maintlog.fleet.inputs.history import check_history, check_period, split_period
from maintlog.fleet.inputs.sites import load_sites, staffed
from maintlog.fleet.inputs.situation import assess, match
from maintlog.fleet.orders.fitted import Fitted
from maintlog.fleet.orders.issuing import Strategy, make_orders
from maintlog.fleet.orders.results import Order, Plan
from maintlog.fleet.report.page import render
from maintlog.fleet.validation.results import better_rule, describe_defeat
from maintlog.fleet.validation.simulator import planning_policy
from maintlog.io.files import PathLike, protect, write_text
from maintlog.io.runs.lock import lock_folder
from maintlog.io.spreadsheets.output import write_table
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.survival.weibull import fit_age_model

_MOST_AHEAD = 2000


def plan(
    history: Source | rul.Lives,
    readings: Source | rul.Lives,
    sites: Source,
    out: PathLike,
    layout: rul.Layout | None = None,
    *,
    speed: float | None = None,
    engineers: int = 1,
    crews: Source | None = None,
    status: Source | None = None,
    as_of: str | float | None = None,
    look_ahead: int | None = None,
    travel_cost: float = 0.0,
    model: rul.Model | PathLike | None = None,
    policy: Policy | PathLike = "scheduler",
    cap: float | None = None,
    samples: int | None = None,
    title: str = "Maintenance plan",
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Plan:
    """Writes `orders.csv` and `report.html` in `out`, and keeps what it has learned there.

    Args:
        history: Sensor readings of past lives.
        readings: Those of the assets in service, whose ids are the sites'.
        sites: A table of assets with their places and costs.
        out: A folder.
        layout: For both sensor files. Its `period` may also be a number of their time units.
        speed: Distance per period. Without it every journey takes one.
        engineers: Their number, unless there are `crews`.
        crews: A table of `id`, `at` and `free_from`.
        status: A table of `asset` and `status`, for those that have failed or are under repair.
        as_of: Now; by default the latest reading. Nothing later is used.
        look_ahead: The periods that orders cover; by default a quarter of a life.
        travel_cost: For each period that an engineer travels.
        model: Of remaining life, in place of one trained on the history.
        policy: The dispatch policy that plans on the forecasts. If a simple rule beats it on the
            history, that rule makes the orders, and the first note says so.
        cap: Lengths of life are reported up to this, as in `rul.train`.
        samples: The training budget, as in `rul.train`.
        title: The report's.
        seed: Decides the training and the replay.
        on_progress: Is called while anything is being learned.
    """
    check_seed(seed)
    if look_ahead is not None:
        check_range("the look-ahead", look_ahead, 1, _MOST_AHEAD)
    table, page = Path(out, "orders.csv"), Path(out, "report.html")
    network, (layout, period) = load_sites(sites, speed, travel_cost), split_period(layout)
    protect([table, page], [history, readings, sites, crews, status, layout.events])
    given = None if model is None else rul.restore(model)
    past, current = _read(history, readings, layout, as_of, given)
    notes = [*past.remarks, *check_history(past, period), *current.remarks]
    if strangers := sorted(set(past.absent) & set(current.absent) - set(network.names)):
        notes.append(f"logged assets without readings or a site: {listing(strangers)}")
    notes += [*match(current, network.names), *speed_note(speed)]
    clock = Clock.of(current, as_of, period)
    crew = load_crew(crews, engineers, network, clock)
    said = {} if status is None else read_status(status, network)
    life = fit_age_model(past).mean_life()
    check_period(past, life, period)
    network = staffed(network, len(crew.ids), life / period)
    acting = planning_policy(policy, network)
    usual = max(life / period / 4, 2 * network.travel_times.max(), 10)
    ahead = look_ahead or min(round(usual), _MOST_AHEAD)

    with lock_folder(folder := Path(out, "fitted")):
        learning = part_of(on_progress, 0, 2)
        fitted = Fitted(folder, past, period, seed, given, learning, cap=cap, samples=samples)
        # Only now is it known which of the readings' columns are needed.
        current = fitted.model.read(readings, dataclasses.replace(layout.in_service(), until=as_of))
        lessons = fitted.lessons(network, acting, part_of(on_progress, 1, 2))
        scale, rates = (
            Timescale(lessons.age, period),
            np.array([lessons.cost_rates, lessons.worths]),
        )
        strategy = Strategy(acting, scale, (rates[0], rates[1]), Rule())
        notes += [*fitted.model.notes, *fitted.model.fault_notes(past)]
        if rule := better_rule(lessons.results):
            strategy = strategy._replace(
                policy=alert_policy(rule.policy), rule=lessons.rules[rule.policy]
            )
            notes.insert(0, f"{describe_defeat(rule)}, so these orders follow that rule")
        situation = assess(current, fitted.model, scale, network, said, clock, ahead)
        orders, down = make_orders(network, strategy, situation, crew, clock, ahead)
        made = Plan(
            orders=orders,
            assets=situation.assets,
            results=lessons.results,
            as_of=None if clock.now is None else clock.show(clock.now),
            time_unit=past.schema.time_unit or past.schema.time,
            look_ahead=ahead,
            **past.counts(),
            refitted=fitted.refitted,
            notes=list(dict.fromkeys([*notes, *situation.notes, *lessons.doubts])),
            report=str(page),
            policy=rule.policy if rule else "planner",
            down=down,
        )
        text = render(made, title, network, crew, clock, current, fitted.model, lessons.doubts)
        rows = [dataclasses.astuple(order) for order in made.orders]
        write_table(table, [field.name for field in dataclasses.fields(Order)], rows)
        write_text(page, text)
        fitted.clear_outdated(spared=model)
    return made


def _read(
    history: Source | rul.Lives,
    readings: Source | rul.Lives,
    layout: rul.Layout,
    as_of: str | float | None,
    model: rul.Model | None,
) -> tuple[rul.Lives, rul.Lives]:
    """`as_of` cuts the history too, unless its times are ages on a clock of their own."""
    if as_of is not None and any(isinstance(one, rul.Lives) for one in (history, readings)):
        raise InputError("as_of is for files and tables; read `Lives` with `Layout.until`")
    schema, cut = model.problem.schema if model else None, dataclasses.replace(layout, until=as_of)
    past = rul.read_lives(history, layout, schema)
    same = history is readings or (
        isinstance(history, str | os.PathLike)
        and isinstance(readings, str | os.PathLike)
        and Path(history).resolve() == Path(readings).resolve()
    )
    current = rul.read_lives(
        readings, cut.in_service(), schema or dataclasses.replace(past.schema, inputs=())
    )
    earlier_lives = layout.events is not None and set(past.units) & set(current.units)
    if as_of is not None and (same or earlier_lives or not past.schema.time_is_age):
        past = rul.read_lives(history, cut, schema)
    if same and past.failed.all() and not past.ends_given:
        raise InputError(
            f"{past.origin}: is both the history and the readings, but does not say which units "
            "have failed; give --events or --failed"
        )
    return past, current
