"""The files that `plan` writes: `orders.csv`, `report.html`, and the engineers' calendars."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.orders.changes import job_id
from maintlog.fleet.orders.ics import calendar_files, protect_calendars, write_calendars
from maintlog.fleet.orders.results import Order, Plan
from maintlog.io.files import PathLike, protect, protect_unrelated, write_text
from maintlog.io.spreadsheets.output import write_table

ORDERS, REPORT = "orders.csv", "report.html"

# New columns go last, as programs may read the first ones by position.
_COLUMNS = (
    *("engineer", "asset", "action", "start", "reason", "period", "periods"),
    *("component", "order", "end", "priority", "saving"),
)
# What every version's outputs have had, also once a spreadsheet has saved them again.
_ORDERS_MARKS = [rf"\A.*\b{heading}\b" for heading in ("engineer", "asset", "action", "reason")]
_REPORT_MARKS = ['<meta name="generator" content="maintlog">|<h2>Do now</h2>']


def protect_outputs(
    folder: PathLike, inputs: Iterable[object], engineers: Sequence[int | str] = ()
) -> None:
    """Refuses to write over any of the `inputs`, or over a file that is not an earlier output."""
    orders, report = Path(folder, ORDERS), Path(folder, REPORT)
    protect([orders, report], inputs)
    protect_unrelated(orders, _ORDERS_MARKS)
    protect_unrelated(report, _REPORT_MARKS)
    protect_calendars(calendar_files(folder, engineers))


def write_outputs(
    folder: PathLike, plan: Plan, page: str, engineers: Sequence[int | str], clock: Clock
) -> None:
    """Writes them all. `page` is the report's HTML."""
    has_components = any(health.component for health in plan.assets)
    headings = [name for name in _COLUMNS if has_components or name != "component"]
    rows = [[getattr(job, name) for name in headings] for job in whole_jobs(plan.orders)]
    write_table(Path(folder, ORDERS), headings, rows)
    write_calendars(folder, engineers, plan.orders, clock)
    write_text(Path(folder, REPORT), page)


def whole_jobs(orders: Sequence[Order]) -> list[Order]:
    """The orders, with the stretches of a long job joined into one."""
    joined: dict[str | int, Order] = {}
    for position, order in enumerate(orders):
        key = job_id(order) or position
        first = joined.get(key, order)
        periods = order.period + order.periods - first.period
        joined[key] = dataclasses.replace(
            first, order=job_id(order) or None, end=order.end, periods=periods
        )
    return list(joined.values())
