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

_MOST_UNVISITED = 200_000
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
    """A network as it is, by a preset's name, or from a `.toml` file or a table of assets.

    `changes` replace its fields, as in `engineers=2`; None changes nothing. A table needs `speed`.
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
    start = [values["start"]] if isinstance(values.get("start"), str) else values.get("start", [])
    if isinstance(start, list) and len(start) > 1 and "engineers" in changes:
        start = [
            start[engineer % len(start)]
            for engineer in range(min(changes["engineers"], MOST_ASSETS))
        ]
    return validate(Network, {**values, "start": start, **changes}, origin)


def read_assets(source: Source, wearing: bool = True, visited: bool = True) -> list[Asset]:
    """Reads a table of assets.

    Args:
        source: The table.
        wearing: If not, it has sites and costs alone, and its assets never leave state 0.
        visited: If not, no travel is planned: it may be far longer, and need not price downtime.
    """
    required = ("asset", *["advance"] * wearing, "pm_cost", "cm_cost", *["downtime_cost"] * visited)
    table = read_table(source, _COLUMNS, required, MOST_ASSETS if visited else _MOST_UNVISITED)
    wanted = [name for name in _NUMBERS if wearing or name != "alert_state"]
    names, present = table.ids("asset"), [name for name in wanted if name in table.columns]
    rows = zip(
        names,
        table.text("advance") if wearing else ["0 0"] * len(names),
        table.numbers(*present, labels=names).tolist(),
        table.lines,
        strict=True,
    )
    return [
        validate(
            Asset,
            {
                "name": name,
                "advance": _chances(advance),
                "downtime_cost": 0.0,
                **dict(zip(present, numbers, strict=True)),
            },
            f"{table.path}: line {line}",
        )
        for name, advance, numbers, line in rows
    ]


def _chances(cell: str) -> list[float | str]:
    """Splits `0.1 0.3`, `[0.1, 0.3]` or `0,1; 0,3`. What is no number is left for validation."""
    text = cell.replace(",", " ") if "." in cell else re.sub(r",(?=\d)", ".", cell)
    return [
        float(word) if re.fullmatch(r"\d*\.?\d+([eE]-?\d+)?", word) else word
        for word in re.findall(r"[^\s;|,\[\]]+", text)
    ]
