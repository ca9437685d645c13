"""The maintenance log: when each asset failed or was renewed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.tables import MOST_ROWS, Source, read_table

UNIT_NAMES = (
    *("unit", "asset", "unit id", "asset id", "unit number", "unit nr", "engine", "engine id"),
    *("machine", "machine id", "equipment", "equipment id", "turbine", "turbine id", "device"),
    *("device id", "serial number", "serial", "data no", "id"),
)
TIME_NAMES = (
    *("time", "cycle", "cycles", "time cycles", "time in cycles", "timestamp", "datetime", "date"),
    *("age", "hours", "day", "period", "step", "t"),
)

_MEANINGS = ("failure", "preventive", "ignore")
_CODES = {
    "failure": "failure",
    "failed": "failure",
    "corrective": "failure",
    "preventive": "preventive",
}


class Events(NamedTuple):
    """Ends of lives, in order of time."""

    assets: np.ndarray
    time: np.ndarray
    failure: np.ndarray

    def until(self, moment: float) -> "Events":
        return Events(*(column[self.time <= moment] for column in self))


def read_events(source: Source, kinds: Mapping[str, str], dated: bool) -> Events:
    """Reads `asset`, `time` and `kind`. `kinds` gives the meaning of the log's own codes."""
    for code, meaning in kinds.items():
        if meaning not in _MEANINGS:
            raise InputError(f"the kind {code!r} must mean {', '.join(_MEANINGS)}, not {meaning!r}")
    columns = {
        "asset": ("asset", *UNIT_NAMES),
        "time": TIME_NAMES,
        "kind": ("kind", "type", "event"),
    }
    table = read_table(source, columns, list(columns), MOST_ROWS)
    time, has_dates = table.times("time")
    if has_dates != dated:
        ours, theirs = ("dates", "numbers") if has_dates else ("numbers", "dates")
        raise InputError(f"{table.path}: its times are {ours}, but the readings' are {theirs}")
    known = _CODES | {code.casefold(): meaning for code, meaning in kinds.items()}
    ends: dict[tuple[float, str], bool] = {}
    for row, (asset, code) in enumerate(zip(table.text("asset"), table.text("kind"), strict=True)):
        if not asset:
            raise table.refuse(row, "asset is empty")
        if code.casefold() not in known:
            raise table.refuse(
                row,
                f"kind {code!r} is not failure or preventive; say what it means, as in "
                f"--kind '{code}=ignore'",
            )
        if (meaning := known[code.casefold()]) != "ignore":
            key = time[row], asset
            ends[key] = ends.get(key, False) or meaning == "failure"
    keys = sorted(ends)
    return Events(
        np.array([asset for _, asset in keys], object),
        np.array([moment for moment, _ in keys], float),
        np.array([ends[key] for key in keys], bool),
    )
