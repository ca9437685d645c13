"""Reads logs of failures and of work: plain ones, and the lists of SAP, Maximo and ERPNext."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets.columns import plain
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.io.spreadsheets.ids import COMPONENT_HEADINGS
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, Table, read_table
from maintlog.io.spreadsheets.zones import Zone
from maintlog.rul.data.events import CORRECTIVE, FAILURE, PREVENTIVE, RENEWAL, REPAIR, Entry
from maintlog.rul.data.headings import LOGGED_ASSET_NAMES, TIME_NAMES

MOST_COMPONENTS = 50
"""Each has a model of its own."""

_IGNORE = "ignore"
_MEANINGS = (FAILURE, CORRECTIVE, REPAIR, PREVENTIVE, _IGNORE)
_CODES = {
    **dict.fromkeys(("failure", "failed", "breakdown"), FAILURE),
    **dict.fromkeys(("corrective", "cm", "em"), CORRECTIVE),
    **dict.fromkeys(("repair", "repaired"), REPAIR),
    **dict.fromkeys(("renewal", "renewed"), RENEWAL),
    **dict.fromkeys(("preventive", "pm"), PREVENTIVE),
}
# Under these headings of its times, a list with no kinds is one of failures.
_FAILURE_TIMES = ("failure date", "failure time", "failed at")
_ROLES = {
    "asset": LOGGED_ASSET_NAMES,
    "component": COMPONENT_HEADINGS,
    "time": (
        *("malfunct start", "malfunction start", *_FAILURE_TIMES, "faildate", "reportdate"),
        *("reported date", *TIME_NAMES, "actual start", "actstart", "start", "start date"),
    ),
    "time of day": ("start malfn (t)", "start malfn t", "malfunction start time", "start time"),
    "finish": (
        *("actual finish", "actfinish", "actual finish date", "completion date", "malfunct end"),
        *("malfunction end", "finish", "finished", "repaired at"),
    ),
    "finish time of day": ("actual finish time", "act finish time", "finish time", "malfn end (t)"),
    "kind": ("kind", "worktype", "order type", "type", "event"),
    "breakdown": ("breakdown",),
    "status": ("repair status", "system status", "status"),
}
# A status is one or more words, as in SAP's `REL PRC DLFL`.
_CANCELLED = {"dlfl", "dlt", "ncmp", "can", "canceled", "cancelled", "deleted"}
_OPEN = {
    *("crtd", "rel", "osno", "nopr", "wappr", "appr", "wsch", "wmatl", "wpcond", "inprg"),
    *("pending", "open", "planned", "scheduled", "draft", "progress"),
}
_DONE = {"teco", "clsd", "cnf", "noco", "comp", "close", "closed", "completed"}


class LogClock(NamedTuple):
    """What all times of one run share. `dated` is None until the first table has shown it."""

    dated: bool | None = None
    zone: Zone | None = None

    def read(
        self, table: Table, role: str, clock: str, blank: bool = False
    ) -> tuple[np.ndarray, "LogClock"]:
        """A column of times, with any time of day in the column `clock`; and what is now known."""
        if role not in table.columns or not len(table):
            return np.full(len(table), np.nan), self
        found = table.times(role, clock=clock, blank=blank, zone=self.zone, dated=self.dated)
        if np.isnan(found.values).all():
            return found.values, self
        if self.dated is None:
            return found.values, LogClock(found.dated, found.zone)
        if found.dated != self.dated:
            ours, theirs = ("dates", "numbers") if found.dated else ("numbers", "dates")
            raise InputError(
                f"{table.path}: its times are {ours}, but the readings' or the other logs' are "
                f"{theirs}"
            )
        return found.values, self


def read_entries(
    source: Source, meaning: str | None, kinds: Mapping[str, str], clock: LogClock
) -> tuple[list[Entry], LogClock]:
    """Reads one log, without its cancelled orders and its work that is yet to be done.

    Args:
        source: The table.
        meaning: That of all its rows, `FAILURE` or `RENEWAL`; or None if each says its own.
        kinds: What the log's own codes mean.
        clock: That of the tables read so far.
    """
    for code, given in kinds.items():
        if given not in _MEANINGS:
            raise InputError(f"the kind {code!r} must mean {', '.join(_MEANINGS)}, not {given!r}")
    table = _open(source, meaning)
    if not len(table):
        return [], clock
    is_order_list = bool({"finish", "status", "breakdown"} & table.columns.keys())
    if "status" in table.columns:
        table = _leave_out(table, _has_status(table, _CANCELLED), "cancelled")
    if is_order_list:
        table = _leave_out(table, np.array(table.text("asset")) == "", "of no asset")
    if not len(table):
        return [], clock

    meanings = _read_meanings(table, meaning, kinds)
    table, meanings = table.where(meanings != _IGNORE), meanings[meanings != _IGNORE]
    if not len(table):
        return [], clock
    names, asset = table.owners("asset")
    start, clock = clock.read(table, "time", "time of day", blank=is_order_list)
    finish, clock = clock.read(table, "finish", "finish time of day", blank=True)
    time, finish, meanings = _settle_times(table, start, finish, meanings, bool(clock.dated))

    _leave_out(table, np.isnan(time), "not yet done")
    components = table.text("component") if "component" in table.columns else [""] * len(table)
    columns = time.tolist(), meanings, finish.tolist(), names[asset], components, table.lines
    entries = map(Entry, *columns)
    return [entry for entry in entries if not np.isnan(entry.time)], clock


def _open(source: Source, meaning: str | None) -> Table:
    roles = dict(_ROLES)
    if meaning == FAILURE:
        roles["component"] = (*COMPONENT_HEADINGS, "failure")
    table = read_table(
        source,
        roles,
        ["asset", "time"],
        MOST_ROWS,
        instead=[["asset", "finish"]],
        may_be_empty=True,
    )
    if "component" in table.columns and plain(table.heading("component")) == "failure":
        # Under this heading there may also be yes and no, or a description.
        if table.has_flags("component"):
            return table.with_role("breakdown", table.columns["component"]).without("component")
        if table.distinct("component") > MOST_COMPONENTS:
            return table.without("component")
    return table


def _has_status(table: Table, words: set[str]) -> np.ndarray:
    """`bool[rows]`."""
    if "status" not in table.columns:
        return np.zeros(len(table), bool)
    statuses, codes = table.codes("status")
    found = [not words.isdisjoint(re.findall(r"\w+", status.casefold())) for status in statuses]
    return np.array(found, bool)[codes]


def _leave_out(table: Table, rows: np.ndarray, cause: str) -> Table:
    if rows.any():
        first = table.line(rows.argmax())
        table.note(f"rows that are left out as {cause}: {rows.sum():,}, first on {first}")
    return table.where(~rows)


def _read_meanings(table: Table, meaning: str | None, kinds: Mapping[str, str]) -> np.ndarray:
    """`[rows]`. A mark of a breakdown makes a failure of any row that is not ignored."""
    given = {code.casefold(): meant for code, meant in kinds.items()}
    if meaning and not given:
        table = table.without("kind")
    has_kinds = "kind" in table.columns
    codes = table.text("kind") if has_kinds else [""] * len(table)
    meanings = np.array([(_CODES | given).get(code.casefold(), "") for code in codes], object)
    marked = table.flags("breakdown") if "breakdown" in table.columns else None
    if meaning:
        unwanted = meanings == _IGNORE
        if meaning == FAILURE and marked is not None:
            unwanted |= ~marked
        return np.where(unwanted, _IGNORE, meaning).astype(object)

    if marked is not None:
        others = {codes[row] for row in np.flatnonzero(~marked & (meanings != _IGNORE))}
        unknown = ~marked & (meanings == "")
        if len(others) == 1 and unknown.any():
            which = f", which are all {listing(sorted(others))}," if has_kinds else ""
            table.note(f"rows that are no breakdown{which} are taken for preventive renewals")
            meanings[unknown] = PREVENTIVE
        meanings[marked & ~np.isin(meanings, [_IGNORE, CORRECTIVE])] = FAILURE
    elif not has_kinds:
        heading = table.heading("time") if "time" in table.columns else ""
        if plain(heading) not in map(plain, _FAILURE_TIMES):
            raise InputError(
                f"{table.path}: has no column of kinds; name it with --column kind=HEADING, or "
                "give a log of one kind as --failures or --renewals"
            )
        meanings[:] = FAILURE

    for row in np.flatnonzero(meanings == "")[:1]:
        if not codes[row]:
            raise table.refuse(row, "kind is empty")
        example = f"{codes[row]}=ignore"
        raise table.refuse(
            row,
            f"kind {codes[row]!r} is not failure or preventive; say what it means, as in "
            f"--kind {example!r}",
        )
    return meanings


def _settle_times(
    table: Table, start: np.ndarray, finish: np.ndarray, meanings: np.ndarray, dated: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's time, finish and meaning as in an `Entry`. Work that is not done has no time."""
    is_failure = np.isin(meanings, [FAILURE, CORRECTIVE])
    if "finish" in table.columns:
        finish = np.where(np.isnan(finish) & _has_status(table, _DONE), start, finish)
        # An order with a time of its own for the failure is no mere repair of an earlier one.
        meanings = np.where(is_failure & ~np.isnan(start), FAILURE, meanings)
        meanings = np.where(is_failure & np.isnan(start), CORRECTIVE, meanings)
    else:
        is_open = _has_status(table, _OPEN) & ~_has_status(table, _DONE)
        finish = np.where(is_open | (meanings == FAILURE), np.nan, start)
    # A finish with no time of day comes before a failure of that same day.
    backwards = is_failure & (finish <= start - SECONDS["d"] if dated else finish < start)
    if backwards.any():
        cause = f"{table.heading('finish')} is before {table.heading('time')}"
        raise table.refuse(backwards.argmax(), cause)
    finish = np.where(is_failure & (finish < start), start, finish)
    return np.where(is_failure & ~np.isnan(start), start, finish), finish, meanings
