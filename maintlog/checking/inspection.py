"""Shows how any input files would be read, and what is in them, without training anything."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from maintlog import dispatch, railway, routing, rul
from maintlog.checking.recognition import Kind, recognise
from maintlog.core.errors import InputError, listing
from maintlog.dispatch.problem import status
from maintlog.dispatch.problem.components import Component
from maintlog.dispatch.problem.network_files import read_assets
from maintlog.fleet.inputs import calendars, crews, jobs, territory
from maintlog.fleet.inputs.clock import STALE_GAPS
from maintlog.fleet.inputs.sites import period_length
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.columns import reading, unaccounted
from maintlog.io.spreadsheets.ids import ASSET_HEADINGS, COMPONENT_HEADINGS, refuse_lookalikes
from maintlog.io.spreadsheets.tables import Source, Table, describe, first_rows
from maintlog.railway.logs import logged_actions
from maintlog.railway.pomdp.costs import load_costs
from maintlog.routing.formats.road_tables import read_roads
from maintlog.rul.data.alarms import read_alarms
from maintlog.rul.data.attributes import read_attributes
from maintlog.rul.data.checks import check_training_data
from maintlog.rul.data.faults import describe_faults, find_faults, find_limits
from maintlog.rul.data.lives import column_names
from maintlog.rul.data.work_orders import LogClock

Findings: TypeAlias = dict[str, Any]

_LOGS = (Kind.EVENTS, Kind.FAILURES, Kind.RENEWALS, Kind.ALARMS, Kind.ATTRIBUTES)


@dataclasses.dataclass(frozen=True)
class Checked:
    """One file.

    Attributes:
        file: Its name.
        kind: What it was taken for, such as `readings`, `events`, `sites` or `stops`.
        used: The role of each heading that was used.
        unused: The other headings.
        found: What it holds. For readings: `units`, `lives`, `failures`, `censored`, `rows`,
            `first`, `last`, `step`, `inputs`, `missing`, `gaps` and `faults`, with the lives of any
            `components` apart.
    """

    file: str
    kind: str
    used: dict[str, str]
    unused: list[str]
    found: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Check:
    """What `check` has found.

    Attributes:
        files: A `Checked` for each, and then for the logs of the layout.
        notes: What a run on them would remark on, or refuse to learn from.
    """

    files: list[Checked]
    notes: list[str]


def check(files: Source | Sequence[Source], layout: rul.Layout | None = None) -> Check:
    """Reads inputs as the other calls would. Each one's kind is told from its headings.

    Logs among them cut the readings among them into lives, and sites are matched with those.

    Args:
        files: One or more files, folders, patterns or data frames.
        layout: For the readings. It may name logs, whose kind is then not in doubt.

    Returns:
        The reading of each file's columns, and the lives, gaps and faults that were found.

    Raises:
        InputError: For the first file that cannot be read, as any other call would.
    """
    sources: list[Any] = list(files) if isinstance(files, list | tuple) else [files]
    given = [(source, recognise(source, len(sources) > 1)) for source in sources]
    layout = layout or rul.Layout()
    given += [(log, kind) for kind in _LOGS if (log := getattr(layout, kind)) is not None]
    layout = _with_logs(layout, given)
    notes: list[str] = []
    found: dict[int, Findings] = {}
    with reading() as account:
        fleets = []
        for index, (source, kind) in enumerate(given):
            if kind == Kind.READINGS:
                fleets.append(rul.read_components(source, layout))
                found[index] = _of_fleet(fleets[-1], notes)
        if not fleets and layout.has_events:
            index = next(index for index, (_, kind) in enumerate(given) if kind in _LOGS[:3])
            fleets.append(rul.read_components(None, layout))
            found[index] = _of_fleet(fleets[-1], notes)
        watched = [next(iter(fleet.values())) for fleet in fleets]
        for index, (source, kind) in enumerate(given):
            if kind == Kind.SITES:
                found[index] = _of_sites(source, watched, notes)
            elif kind in _READERS and not (fleets and kind in _LOGS):
                found[index] = _READERS[kind](source)

    tables = {table.file: table for table in account.tables}
    checked = []
    for index, (source, kind) in enumerate(given):
        table = tables.get(describe(source))
        used, unused = (table.used, table.unused) if table else ({}, [])
        checked.append(Checked(describe(source), kind.value, used, unused, found.get(index, {})))
    remarks = [f"{table.file}: {remark}" for table in account.tables for remark in table.remarks]
    return Check(checked, list(dict.fromkeys([*remarks, *notes])))


def _with_logs(layout: rul.Layout, given: list[tuple[Source, Kind]]) -> rul.Layout:
    logs: dict[str, Any] = {}
    for source, kind in given:
        if kind in _LOGS and logs.setdefault(kind.value, source) is not source:
            raise InputError(
                f"{describe(logs[kind.value])} and {describe(source)} both look like {kind.value}; "
                "say what each is, with --events, --failures, --renewals, --alarms or --attributes"
            )
    return dataclasses.replace(layout, **logs)


def _of_fleet(components: "rul.Components[rul.Lives]", notes: list[str]) -> Findings:
    """The findings on the readings, which all components share, and the lives of each."""
    for name, lives in components.items():
        notes += lives.notes
        try:
            check_training_data(lives)
        except InputError as error:
            notes.append(f"not to be learned from{f' for {name}' if name else ''}: {error}")
    lives = next(iter(components.values()))
    schema = lives.schema
    found: Findings = {"units": len(set(lives.units))}
    counts = {name: one.counts() for name, one in components.items()}
    found |= {key: sum(one[key] for one in counts.values()) for key in lives.counts()}
    if lives.component:
        found["components"] = counts
    found["inputs"] = column_names(schema.inputs)
    if schema.entry is not None:
        return found

    faults = find_faults(lives, find_limits(lives))
    if description := describe_faults(lives, faults):
        notes.append(f"{lives.origin}: {description}")
    step = round(lives.gap * schema.step, 3)
    return found | {
        "rows": len(lives.time),
        "first": schema.show(lives.time.min()),
        "last": schema.show(lives.time.max()),
        "step": units.show_seconds(step) if schema.time_unit else lives.gap,
        "missing": int(np.isnan(lives.values).sum()),
        "gaps": _count_gaps(lives, notes),
        "faults": int(faults.sum()),
    }


def _count_gaps(lives: rul.Lives, notes: list[str]) -> int:
    """The silences within a life after which a reading would be stale. The longest is noted."""
    silences = np.diff(lives.age) * (np.diff(lives.life) == 0)
    gaps = int(np.sum(silences > STALE_GAPS * lives.gap))
    if gaps:
        row = silences.argmax()
        start, end = map(lives.schema.show, lives.time[row : row + 2])
        unit = lives.units[lives.life[row]]
        notes.append(f"{lives.origin}: the longest gap is that of {unit}, from {start} to {end}")
    return gaps


def _of_sites(source: Source, watched: list[rul.Lives], notes: list[str]) -> Findings:
    period = period_length(watched[0].schema, 1) if watched else ""
    with unaccounted():
        table = first_rows(
            source,
            {"asset": ASSET_HEADINGS, "component": COMPONENT_HEADINGS, "pm_hours": ["pm hours"]},
        )
    parts = table.codes("component")[0] if table and "component" in table.columns else [""]
    assets = [
        asset
        for part in parts
        for asset in read_assets(source, False, False, period, component=Component(part, parts))
    ]
    if table and "pm_hours" in table.columns:
        _of_columns(territory.open_sites(source))
    names = list(dict.fromkeys(asset.name for asset in assets))
    for lives in watched:
        refuse_lookalikes(lives.origin, lives.units, describe(source), names)
    with_readings = {unit for lives in watched for unit in lives.units}
    if watched and (unwatched := [name for name in names if name not in with_readings]):
        notes.append(f"sites with no readings: {listing(unwatched)}")
    return {"assets": len(names)}


def _of_track_log(source: Source) -> Findings:
    log = railway.read_log(source, logged_actions(source))
    return {"sections": len(log.sections), "rows": len(log.time), "actions": list(log.actions)}


def _of_columns(table: Table) -> Findings:
    """For a table whose cells mean nothing without the sites or the stops that they name."""
    for role, place in table.columns.items():
        table.use(place, role)
    return {"rows": len(table)}


_READERS: dict[Kind, Callable[[Any], Findings]] = {
    Kind.ALARMS: lambda source: {"rows": len(read_alarms(source, LogClock())[0].time)},
    Kind.ATTRIBUTES: lambda source: {"assets": len(read_attributes(source, (), None).assets)},
    Kind.ASSETS: lambda source: {"assets": len(read_assets(source))},
    Kind.NETWORK: lambda source: {"assets": len(dispatch.load_network(source).assets)},
    Kind.STATUS: lambda source: _of_columns(status.open_status(source)),
    Kind.CREWS: lambda source: _of_columns(crews.open_crews(source)),
    Kind.ROUTE_CREWS: lambda source: _of_columns(territory.open_shifts(source)),
    Kind.LEAVE: lambda source: _of_columns(calendars.open_leave(source)),
    Kind.JOBS: lambda source: _of_columns(jobs.open_jobs(source)),
    Kind.STOPS: lambda source: {"stops": len(routing.read_stops(source))},
    Kind.MATRIX: lambda source: {"stops": len(routing.read_stops(source, matrix=True))},
    Kind.DISTANCES: lambda source: {"stops": len(read_roads(source, "distance").ids)},
    Kind.DURATIONS: lambda source: {"stops": len(read_roads(source, "duration").ids)},
    Kind.TRACK_LOG: _of_track_log,
    Kind.TRACK_COSTS: lambda source: {"actions": list(load_costs(source).actions)},
    Kind.PROBLEM: lambda source: {"actions": list(railway.load_problem(source).actions)},
}
