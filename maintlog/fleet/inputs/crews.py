"""Where the engineers are, and when they are free."""

from typing import NamedTuple

import numpy as np

from maintlog.core.errors import check_range
from maintlog.dispatch import Network
from maintlog.dispatch.heuristics.scheduler import MOST_ENGINEERS
from maintlog.dispatch.problem.status import unknown_asset
from maintlog.fleet.inputs.calendars import read_times
from maintlog.fleet.inputs.clock import Clock
from maintlog.io.spreadsheets.tables import Source, Table, read_table

_COLUMNS = {
    "id": ("id", "engineer", "crew", "name"),
    "at": ("at", "asset", "location"),
    "free_from": ("free from", "available from"),
}


class Crew(NamedTuple):
    """`K` engineers.

    Attributes:
        ids: Their names, or their numbers from 1.
        location: `int32[K]`, the index of the asset where each stands.
        busy: `int32[K]`, the periods until each is free.
    """

    ids: list[int] | list[str]
    location: np.ndarray
    busy: np.ndarray


def open_crews(source: Source) -> Table:
    """The table, as yet without its sites."""
    return read_table(source, _COLUMNS, ("id", "at"), MOST_ENGINEERS)


def load_crew(source: Source | None, engineers: int, sites: Network, clock: Clock) -> Crew:
    """From a table; or without one, that many engineers who are free at the most central site."""
    if source is None:
        check_range("engineers", engineers, 1, MOST_ENGINEERS)
        most_central = sites.travel_times.sum(axis=1).argmin()
        return Crew(
            ids=list(range(1, engineers + 1)),
            location=np.full(engineers, most_central, np.int32),
            busy=np.zeros(engineers, np.int32),
        )
    table = open_crews(source)
    places = table.text("at")
    for row, name in enumerate(places):
        if name not in sites.positions:
            raise table.refuse(row, f"at: {unknown_asset(sites, name)}")
    location = np.array([sites.positions[name] for name in places], np.int32)
    return Crew(table.ids("id"), location, _periods_until_free(table, clock))


def _periods_until_free(table: Table, clock: Clock) -> np.ndarray:
    """`int32[K]`. An engineer without a `free_from` is free now."""
    busy = np.zeros(len(table), np.int32)
    times = read_times(table, "free_from", clock)
    given = ~np.isnan(times)
    busy[given] = clock.periods_until(times[given])
    return busy
