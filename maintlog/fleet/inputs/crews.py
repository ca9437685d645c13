"""Where the engineers are, and when they are free."""

import dataclasses
from typing import NamedTuple

import numpy as np
import polars as pl

from maintlog.core.errors import check_range
from maintlog.dispatch import Network
from maintlog.dispatch.heuristics.scheduler import MOST_ENGINEERS
from maintlog.dispatch.problem.status import unknown_asset
from maintlog.fleet.inputs.clock import Clock
from maintlog.io.spreadsheets.tables import Source, read_table

_COLUMNS = {
    "id": ("id", "engineer", "crew", "name"),
    "at": ("at", "asset", "location"),
    "free_from": ("free from", "available from"),
}


class Crew(NamedTuple):
    """`[K]`: each engineer's id, the index of their asset, and the periods until they are free."""

    ids: list[int] | list[str]
    location: np.ndarray
    busy: np.ndarray


def load_crew(source: Source | None, engineers: int, sites: Network, clock: Clock) -> Crew:
    """From a table; or without one, that many engineers who are free at the most central site."""
    if source is None:
        check_range("engineers", engineers, 1, MOST_ENGINEERS)
        centre = np.full(engineers, sites.travel_times.sum(axis=1).argmin(), np.int32)
        return Crew(list(range(1, engineers + 1)), centre, np.zeros(engineers, np.int32))
    table = read_table(source, _COLUMNS, ("id", "at"), MOST_ENGINEERS)
    for row, name in enumerate(table.text("at")):
        if name not in sites.positions:
            raise table.refuse(row, f"at: {unknown_asset(sites, name)}")
    busy = np.zeros(len(table), np.int32)
    given = table.series("free_from") != "" if "free_from" in table.columns else pl.Series([False])
    if given.any():
        rows = given.to_numpy()
        filled = dataclasses.replace(
            table, cells=table.cells.filter(given), lines=table.lines[rows]
        )
        times, dated = filled.times("free_from")
        if dated != clock.dated:
            kind = "a date" if clock.dated else "a number"
            raise filled.refuse(0, f"free_from must be {kind}, as the readings' times are")
        busy[rows] = clock.periods_until(times)
    location = np.array([sites.positions[name] for name in table.text("at")], np.int32)
    return Crew(table.ids("id"), location, busy)
