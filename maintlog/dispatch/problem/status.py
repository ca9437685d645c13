"""The present state of a network, from a planner's table."""

from collections.abc import Mapping
from typing import Protocol, TypeAlias

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.dispatch.problem.components import Component
from maintlog.dispatch.problem.network import MOST_ASSETS, Network
from maintlog.dispatch.wear.degradation import ALERT, FAILED, HEALTHY, STATUSES
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.ids import ASSET_HEADINGS, COMPONENT_HEADINGS
from maintlog.io.spreadsheets.tables import Source, Table, read_table

Status: TypeAlias = Mapping[str, tuple[str, int]]
"""Each asset's name, with its status and the periods that it has been in it."""

_MOST_PERIODS = 10**9
_MOST_LISTED = 6  # Names in one message.
_COLUMNS = {
    "asset": ("asset", "id", "name", *ASSET_HEADINGS, "unit"),
    "component": COMPONENT_HEADINGS,
    "status": ("status", "state"),
    "periods": ("periods", "age"),
}


class Named(Protocol):
    """Assets that are known by name, as those of a `Network` are."""

    @property
    def names(self) -> list[str]:
        """In order."""

    @property
    def positions(self) -> dict[str, int]:
        """Each one's index, by its name."""


def open_status(source: Source) -> Table:
    """The table, which may have no rows."""
    return read_table(source, _COLUMNS, ("asset", "status"), MOST_ASSETS, may_be_empty=True)


def read_status(path: Source, network: Named, component: Component | None = None) -> Status:
    """Reads `asset`, `status` and `periods`. Only an alert must have its periods."""
    table = open_status(path)
    if component and len(table):
        table = component.rows(table)
        if len(component.among) > 1:
            _check_parts_named(table)
    names = table.ids("asset")
    ages = np.full(len(names), np.nan)
    if "periods" in table.columns:
        ages = table.numbers("periods", labels=names, blank=np.nan)[:, 0]
    status = {}
    rows = zip(names, table.text("status"), ages, strict=True)
    for row, (name, word, periods) in enumerate(rows):
        if np.isnan(periods) and word.casefold() == STATUSES[ALERT]:
            raise table.refuse(row, f"periods of {name!r} is empty; an alert needs its age")
        if fault := _fault(network, name, word, np.nan_to_num(periods)):
            raise table.refuse(row, fault)
        status[name] = word, int(np.nan_to_num(periods))
    return status


def status_arrays(status: Status | PathLike, network: Network) -> tuple[np.ndarray, np.ndarray]:
    """`int32[M]` statuses and periods. Every asset must be listed: none is taken to be healthy."""
    origin = "the status"
    if not isinstance(status, Mapping):
        origin = str(status)
        status = read_status(status, network)
    codes = np.full(len(network.assets), HEALTHY, np.int32)
    ages = np.zeros(len(network.assets), np.int32)
    for name, (word, periods) in status.items():
        if fault := _fault(network, name, word, periods):
            raise InputError(f"{origin}: {fault}")
        asset = network.positions[name]
        codes[asset] = STATUSES.index(word.casefold())
        ages[asset] = periods
    if missing := [name for name in network.names if name not in status]:
        names = listing(missing, _MOST_LISTED)
        raise InputError(f"{origin}: no status for {names}; list every asset")
    return codes, ages


def unknown_asset(network: Named, name: str) -> str:
    """The message for a name that is not in the network."""
    return f"unknown asset {name!r}; the network has {listing(network.names, _MOST_LISTED)}"


def _check_parts_named(table: Table) -> None:
    named = table.text("component") if "component" in table.columns else [""] * len(table)
    for row, (word, component) in enumerate(zip(table.text("status"), named, strict=True)):
        if not component and word.casefold() in STATUSES[FAILED:]:
            raise table.refuse(row, f"say in a column `component` which part is {word}")


def _fault(network: Named, name: str, word: str, periods: float) -> str | None:
    if name not in network.positions:
        return unknown_asset(network, name)
    if word.casefold() not in STATUSES:
        return f"status of {name!r} must be one of {', '.join(STATUSES)}, not {word!r}"
    if not 0 <= periods <= _MOST_PERIODS or periods % 1:
        return (
            f"periods of {name!r} must be a whole number "
            f"from 0 to {_MOST_PERIODS:,}, not {periods:g}"
        )
    return None
