"""Networks from presets, TOML files and tables of assets."""

import re
from pathlib import Path
from typing import Any

from maintlog.core.errors import InputError
from maintlog.dispatch.problem.network import MOST_ASSETS, Asset, Network
from maintlog.dispatch.problem.presets import PRESETS, preset
from maintlog.io.config import as_dict, read_toml, validate
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source, named, read_table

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
_COLUMNS = {
    **named(*_NUMBERS, "advance"),
    "asset": ("asset", "asset id", "id", "name", "unit"),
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


def read_assets(source: Source, wearing: bool = True, visited: bool = True) -> list[Asset]:
    """Reads a table of assets.

    Args:
        source: The table.
        wearing: If not, it has sites and costs alone, and its assets never leave state 0.
        visited: If not, no travel is planned: it may be far longer, and need not price downtime.

    Returns:
        An asset for each row.
    """
    required = ["asset", "advance", "pm_cost", "cm_cost", "downtime_cost"]
    number_columns = list(_NUMBERS)
    if not wearing:
        required.remove("advance")
        number_columns.remove("alert_state")
    if not visited:
        required.remove("downtime_cost")
    table = read_table(source, _COLUMNS, required, MOST_ASSETS if visited else _MOST_UNVISITED)

    names = table.ids("asset")
    chains = table.text("advance") if wearing else [_NO_WEAR] * len(names)
    present = [column for column in number_columns if column in table.columns]
    numbers = table.numbers(*present, labels=names).tolist()
    assets = []
    for name, chain, row, line in zip(names, chains, numbers, table.lines, strict=True):
        fields = {"name": name, "advance": _chances(chain), "downtime_cost": 0.0}
        fields.update(zip(present, row, strict=True))
        assets.append(validate(Asset, fields, f"{table.path}: line {line}"))
    return assets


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
