"""Networks from presets, TOML files and tables of assets."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.dispatch.problem.components import Component
from maintlog.dispatch.problem.network import MOST_ASSETS, Asset, Network
from maintlog.dispatch.problem.presets import PRESETS, preset
from maintlog.io.config import as_dict, read_toml, validate
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.columns import Columns
from maintlog.io.spreadsheets.ids import ASSET_HEADINGS, COMPONENT_HEADINGS
from maintlog.io.spreadsheets.tables import Source, Table, named, read_table

_MOST_UNVISITED = 200_000  # Assets in a table for which no travel is planned.
_NO_WEAR = "0 0"
_NUMBERS = (
    "pm_cost",
    "cm_cost",
    "downtime_cost",
    "alert_state",
    "pm_time",
    "cm_time",
    "x",
    "y",
    "lat",
    "lon",
)
_COSTS = ("pm_cost", "cm_cost", "downtime_cost")
_TIMES = ("pm_time", "cm_time")
_AXES = ("x", "y")
_COLUMNS = {
    **named(*_NUMBERS, "advance"),
    "asset": ("asset", "asset id", "id", "name", *ASSET_HEADINGS, "unit", "unit id", "engine"),
    "component": COMPONENT_HEADINGS,
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude", "lng", "long"),
}


def load_network(source: Network | PathLike, **changes: Any) -> Network:
    """Reads a network, and checks it.

    Args:
        source: A network, one of `PRESETS`, a `.toml` file or a table of assets.
        **changes: Replace fields of `Network`, as in `engineers=2`; None changes nothing. A table
            needs `speed`. A list of starts is cut or repeated to fit a new crew.

    Returns:
        The network.

    Raises:
        InputError: If there is no such file or preset, or the network is faulty.
    """
    changes = {name: value for name, value in changes.items() if value is not None}
    origin = "the network" if isinstance(source, Network) else str(source)
    if origin.upper() in PRESETS:
        source = preset(origin.upper())
    if isinstance(source, Network):
        if not changes:
            return source
        values = as_dict(source)
    elif not Path(source).exists():
        raise InputError(f"{source}: no such file or preset; the presets are {', '.join(PRESETS)}")
    elif Path(source).suffix.lower() == ".toml":
        values = read_toml(source)
    else:
        values = {"assets": read_assets(source)}
        if "speed" not in changes:
            raise InputError(
                f"{source}: a table of assets needs --speed, the distance covered in a period"
            )
    start = _starts(values.get("start", []), changes.get("engineers"))
    return validate(Network, {**values, "start": start, **changes}, origin)


def read_assets(
    source: Source,
    wearing: bool = True,
    visited: bool = True,
    period: str = "",
    length: str = "",
    component: Component | None = None,
) -> list[Asset]:
    """Reads a table of assets.

    Args:
        source: The table.
        wearing: If not, it has sites and costs alone, and its assets never leave state 0.
        visited: If not, no travel is planned: it may be far longer, and need not price downtime.
        period: A period's length, such as `1d`, to which times and rates in headings are converted.
            Where it is not known, they must agree.
        length: The unit to which `x` and `y` are converted; by default that of `x`.
        component: That whose rows to read, where assets have components.

    Returns:
        An asset for each row.
    """
    required = ["asset", "advance", "pm_cost", "cm_cost", "downtime_cost"]
    if not wearing:
        required.remove("advance")
    table = open_assets(source, required, MOST_ASSETS) if visited else open_unvisited(source)
    return assets_in(own_rows(table, component), wearing, period, length)


def open_unvisited(source: Source, more: Columns | None = None) -> Table:
    """A table of assets for which no travel is planned."""
    return open_assets(source, ("asset", "pm_cost", "cm_cost"), _MOST_UNVISITED, more)


def open_assets(
    source: Source, required: Sequence[str], most_rows: int, more: Columns | None = None
) -> Table:
    """A table of assets, which may have `more` columns than the usual ones."""
    more = more or {}
    measured = (*_COSTS, *_TIMES, *_AXES, *more)
    return read_table(source, {**_COLUMNS, **more}, required, most_rows, measured=measured)


def own_rows(table: Table, component: Component | None) -> Table:
    """Those of a component, of which there must be some."""
    if component and not len(table := component.rows(table)):
        raise InputError(f"{table.path}: has no row for the component {component.name!r}")
    return table


def assets_in(table: Table, wearing: bool, period: str, length: str) -> list[Asset]:
    """An asset for each row. The arguments are as for `read_assets`."""
    number_columns = [name for name in _NUMBERS if wearing or name != "alert_state"]
    table.owners("asset")  # Refuses one asset in two spellings.
    names = table.ids("asset")
    chains = table.text("advance") if wearing else [_NO_WEAR] * len(names)
    present = [column for column in number_columns if column in table.columns]
    columns = dict(zip(present, table.numbers(*present, labels=names).T, strict=True))
    numbers = np.column_stack(list(_converted(table, columns, period, length).values())).tolist()
    assets = []
    for name, chain, row, line in zip(names, chains, numbers, table.lines, strict=True):
        fields = {"name": name, "advance": _chances(chain), "downtime_cost": 0.0}
        fields.update(zip(present, row, strict=True))
        assets.append(validate(Asset, fields, f"{table.path}: line {line}"))
    return assets


def _converted(
    table: Table, columns: dict[str, np.ndarray], period: str, length: str
) -> dict[str, np.ndarray]:
    """In single units of one currency, in whole periods, and in one unit of length."""
    stated = {name: units.terms(table.unit(name)) or {} for name in columns}
    currencies = [terms["money"].currency for terms in stated.values() if "money" in terms]
    currency = currencies[0].upper() if currencies else ""
    timed = {name: terms["time"].size for name, terms in stated.items() if "time" in terms}
    if timed and not period:
        headings = " and ".join(map(table.heading, timed))
        if len(set(timed.values())) > 1:
            raise InputError(
                f"{table.path}: {headings} are in different units of time, and the length of a "
                "period is not known; give them all in periods"
            )
        period = units.show_seconds(max(timed.values()))
        table.note(f"a period is taken to be {period}, as in {headings}")
    length = length or next((table.unit(name) for name in _AXES if stated.get(name)), "")
    targets = {"pm_cost": currency, "cm_cost": currency, "downtime_cost": f"{currency}/{period}"}
    targets |= dict.fromkeys(_TIMES, period) | dict.fromkeys(_AXES, length)

    converted = dict(columns)
    for name in (name for name in targets if stated.get(name)):
        factor = table.conversion(name, targets[name].removesuffix("/"))
        converted[name] = columns[name] * factor
        if name in _TIMES and factor != 1 and (converted[name].round(9) % 1).any():
            table.note(f"{table.heading(name)} is rounded up to whole periods")
            converted[name] = np.ceil(converted[name].round(9))
    return converted


def _starts(start: Any, engineers: int | None) -> Any:
    """A network's `start` as a list, fitted to a new crew. A fault is left for validation."""
    if isinstance(start, str):
        return [start]
    if isinstance(start, list) and len(start) > 1 and engineers is not None:
        return [start[engineer % len(start)] for engineer in range(min(engineers, MOST_ASSETS))]
    return start


def _chances(cell: str) -> list[float | str]:
    """Splits `0.1 0.3`, `[0.1, 0.3]` or `0,1; 0,3`. What is no number is left for validation."""
    has_decimal_points = "." in cell
    text = cell.replace(",", " ") if has_decimal_points else re.sub(r",(?=\d)", ".", cell)
    words = re.findall(r"[^\s;|,\[\]]+", text)
    return [float(word) if re.fullmatch(r"\d*\.?\d+([eE]-?\d+)?", word) else word for word in words]
