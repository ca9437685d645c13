"""Work that the user asks for: renewals that are pinned or held, and jobs of other kinds."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import listing
from maintlog.fleet.inputs.calendars import end_of, read_times, unknown_engineer
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.parts import label
from maintlog.fleet.orders.results import NOT_JOBS, REPAIR, Unassigned
from maintlog.io.spreadsheets.ids import ASSET_HEADINGS, COMPONENT_HEADINGS
from maintlog.io.spreadsheets.tables import Source, Table, read_table
from maintlog.routing.formats.times import amounts

_COLUMNS = {
    "asset": (*ASSET_HEADINGS, "site", "unit", "id"),
    "component": COMPONENT_HEADINGS,
    "kind": ("kind", "type", "work", "work type", "action"),
    "earliest": ("earliest", "earliest start", "not before", "from"),
    "latest": ("latest", "latest start", "not after", "due", "to"),
    "engineer": ("engineer", "technician", "crew", "assigned to"),
    "hours": ("hours", "duration"),
}
_MOST_JOBS = 4000
_MOST_HOURS = 1000  # Half a year of shifts.
_RENEWALS = ("renewal", "renew", "replacement", REPAIR, "preventive", "corrective", "pm", "cm")


class Request(NamedTuple):
    """One row of the jobs. Times are on the readings' clock.

    Attributes:
        asset: Its name in the sites.
        component: None for the whole asset; a renewal of an asset with components has one.
        action: `repair` for a renewal, and otherwise the kind as it was written.
        earliest: The job starts no sooner; `-inf` if that is not limited.
        until: It starts before this, which is the end of its `latest` day; or `inf`.
        engineer: The position in the crews of the one who must do it, if any.
        hours: How long it takes, if that is given.
    """

    asset: str
    component: str | None
    action: str
    earliest: float
    until: float
    engineer: int | None
    hours: float | None

    @property
    def label(self) -> str:
        """The asset's name, with that of any component."""
        return label(self.asset, self.component)

    @property
    def is_hold(self) -> bool:
        """Whether it only keeps a renewal from being made too soon, and does not ask for one."""
        return self.action == REPAIR and math.isfinite(self.earliest) and math.isinf(self.until)

    def as_expired(self) -> Unassigned:
        """What a plan lists once it is too late to start. The row then binds nothing."""
        reason = "its latest start has passed"
        return Unassigned(self.asset, reason, None, self.action, self.component)


def open_jobs(source: Source) -> Table:
    """The table, which may have no rows."""
    return read_table(
        source, _COLUMNS, ("asset", "kind"), _MOST_JOBS, measured=["hours"], may_be_empty=True
    )


def read_jobs(
    source: Source | None,
    assets: Mapping[str, Sequence[str]],
    engineers: Sequence[int | str],
    clock: Clock,
) -> list[Request]:
    """Reads the jobs. A renewal that names no component is one of each that the asset has.

    Args:
        source: The table, or None for no jobs.
        assets: The names of the assets that have each component. Without components the one key
            is empty.
        engineers: The crews' ids.
        clock: The readings'.

    Returns:
        The requests, of which at most one renews each asset or component.
    """
    if source is None or not len(table := open_jobs(source)):
        return []
    names, crew = table.text("asset"), list(map(str, engineers))
    earliest, until = _windows(table, clock)
    hours = amounts(table, "hours", "h", names, blank=np.nan)
    parts: dict[str, list[str]] = {}
    for component, owners in assets.items():
        for owner in owners:
            parts.setdefault(owner, []).append(component)

    requests: list[Request] = []
    renewal_rows: dict[tuple[str, str], int] = {}
    texts = (_texts(table, role) for role in ("component", "kind", "engineer"))
    for row, (asset, component, kind, engineer) in enumerate(zip(names, *texts, strict=True)):
        if cause := _fault(parts, crew, asset, component, kind, engineer, hours[row]):
            raise table.refuse(row, cause)
        is_renewal = kind.casefold() in _RENEWALS
        request = Request(
            asset=asset,
            component=None,
            action=REPAIR if is_renewal else kind,
            earliest=float(earliest[row]),
            until=float(until[row]),
            engineer=crew.index(engineer) if engineer else None,
            hours=None if np.isnan(hours[row]) else float(hours[row]),
        )
        for part in parts[asset] if is_renewal and not component else [component]:
            if is_renewal and (first := renewal_rows.setdefault((asset, part), row)) != row:
                raise table.refuse(row, f"the renewal of {asset!r} is also on {table.line(first)}")
            requests.append(request._replace(component=part or None))
    return requests


def _texts(table: Table, role: str) -> list[str]:
    return table.text(role) if role in table.columns else [""] * len(table)


def _windows(table: Table, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    earliest = np.fmax(read_times(table, "earliest", clock), -np.inf)
    latest = read_times(table, "latest", clock)
    # A job may start at the very time of day that is its latest, so that is over a second later.
    until = np.fmin(np.maximum(end_of(latest, clock), latest + clock.dated), np.inf)
    if (is_reversed := until <= earliest).any():
        raise table.refuse(is_reversed.argmax(), "latest is before earliest")
    return earliest, until


def _fault(
    parts: Mapping[str, Sequence[str]],
    crew: Sequence[str],
    asset: str,
    component: str,
    kind: str,
    engineer: str,
    hours: float,
) -> str | None:
    if asset not in parts:
        return f"unknown asset {asset!r}; the sites have {listing(list(parts))}"
    if component and component not in parts[asset]:
        return f"{asset!r} has no component {component!r} that is planned"
    if not kind or kind.casefold() in NOT_JOBS:
        return f"kind is {kind or 'empty'}; write renewal, or the name of other work"
    if engineer and engineer not in crew:
        return unknown_engineer(crew, engineer)
    if hours <= 0 or hours > _MOST_HOURS:
        return f"hours must be above 0 and at most {_MOST_HOURS:,}, not {hours:g}"
    return None
