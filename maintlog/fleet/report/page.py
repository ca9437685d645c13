"""The plan as one self-contained page with no scripts, which the `templates` lay out."""

import datetime
import math
from collections.abc import Sequence

import jinja2

from maintlog.fleet.inputs.clock import Clock, rough
from maintlog.fleet.inputs.situation import Health
from maintlog.fleet.orders.changes import day_of, job_id
from maintlog.fleet.orders.reasons import chance, engineer_name
from maintlog.fleet.orders.results import Order, Plan
from maintlog.fleet.report import charts, maps, schedule, wording

_MOST_OPEN = 40  # Assets that are shown at once, and so printed. The others are folded away.
_MOST_CHARTED = 2000  # Each asset's charts take about 2 kB.
_MOST_EXPLAINED = 8  # Jobs of a day, whose reasons still leave its routes on one screen.
_HIGH_RISK, _SOME_RISK = 0.5, 0.05


def render(
    plan: Plan,
    title: str,
    clock: Clock,
    engineers: Sequence[int | str],
    places: maps.Places,
    evidence: Sequence[charts.Evidence],
    cost_notes: list[str],
    on_shifts: bool = False,
) -> str:
    """The page's HTML, with users' text escaped.

    Args:
        plan: What is shown.
        title: The page's.
        clock: The readings'.
        engineers: The crews' ids.
        places: Of the assets.
        evidence: For each component.
        cost_notes: Those of the plan's notes that are shown beside the costs.
        on_shifts: Whether the plan is of routes for each day.
    """
    first_jobs = {order.label: order for order in reversed(plan.orders) if order.is_job}
    by_urgency = sorted(plan.assets, key=lambda health: _urgency(health, first_jobs))
    charted = {health.label for health in by_urgency[:_MOST_CHARTED]}
    risk_lines: dict[str, str] = {}
    pasts: dict[str, charts.Past] = {}
    for own in evidence:
        risk_lines |= charts.risk_lines(own, plan.look_ahead, charted)
        pasts |= charts.pasts(own, charted)
    days = schedule.days(plan, _today(plan)) if on_shifts else []
    # Where a rule made the orders, the first note says so, and heads the page.
    notes = plan.notes if plan.policy == "planner" else plan.notes[1:]
    return _template().render(
        plan=plan,
        title=title,
        clock=clock,
        colours={engineer: position for position, engineer in enumerate(engineers)},
        days=days,
        is_busy=any(day.jobs > _MOST_EXPLAINED for day in days),
        weeks=schedule.weeks(days),
        rounds=schedule.rounds(plan, engineers),
        absences=schedule.absences(plan, clock),
        map=maps.Map(places, (point for route in plan.routes for point in route.path)),
        by_urgency=by_urgency,
        anchors={health.label: f"a{rank}" for rank, health in enumerate(by_urgency)},
        first_jobs=first_jobs,
        assignees={job_id(order): order.engineer for order in plan.orders},
        risk_lines=risk_lines,
        pasts=pasts,
        caps={own.readings.component: own.model.problem.cap for own in evidence},
        data_notes=[note for note in notes if note not in cost_notes],
        cost_notes=cost_notes,
    )


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("maintlog.fleet.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = (wording.figure, wording.when, wording.long_date, wording.time_of_day, wording.sentence)
    filters = (*words, wording.with_day_names, day_of, rough, chance, engineer_name, risk_level)
    templates.filters |= {function.__name__: function for function in filters}
    templates.globals |= {
        "map_size": maps.SIZE,
        "chart_size": charts.SIZE,
        "most_open": _MOST_OPEN,
        "most_charted": _MOST_CHARTED,
    }
    return templates.get_template("page.html")


def risk_level(health: Health) -> str:
    """The name of an asset's colour."""
    if health.risk is None:
        return "unknown"
    if health.status == "failed":
        return "failed"
    return "high" if health.risk >= _HIGH_RISK else "some" if health.risk >= _SOME_RISK else "low"


def _urgency(health: Health, first_jobs: dict[str, Order]) -> tuple[bool, bool, float, float]:
    """What is down, then what has a job, and within each by risk."""
    life_left = math.inf if health.rul is None else health.rul
    has_job = health.label in first_jobs
    return health.status != "failed", not has_job, -round(health.risk or 0, 2), life_left


def _today(plan: Plan) -> datetime.date:
    return datetime.date.fromisoformat(str(day_of(plan.as_of or "")))
