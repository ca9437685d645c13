"""The maintenance log: when each asset failed or was renewed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, read_table
from maintlog.io.spreadsheets.zones import Zone
from maintlog.rul.data.lives import LastEvent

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
_CORRECTIVE = "corrective"  # A failure, logged with its repair.
_CODES = {
    **dict.fromkeys(("failure", "failed"), "failure"),
    **dict.fromkeys(("preventive", "repair", "repaired", "renewal", "renewed"), "preventive"),
    _CORRECTIVE: _CORRECTIVE,
}


class Events(NamedTuple):
    """Ends of lives, in order of time.

    Attributes:
        origin: What to call the log in a message.
        assets: Whose each event is.
        time: As in the file; dates are seconds since 1970.
        failure: Whether the life ended in one.
        repaired: Whether the log says that the asset was made good at that time.
        lines: Each event's line in the log.
    """

    origin: str
    assets: np.ndarray
    time: np.ndarray
    failure: np.ndarray
    repaired: np.ndarray
    lines: np.ndarray

    def until(self, moment: float) -> "Events":
        """What was known then."""
        return Events(self.origin, *(column[self.time <= moment] for column in self[1:]))

    def latest(self) -> dict[str, LastEvent]:
        """Each asset's last event."""
        rows = zip(self.assets, self.time.tolist(), self.repaired.tolist(), strict=True)
        return {asset: LastEvent(time, down=not repaired) for asset, time, repaired in rows}


def read_events(
    source: Source, kinds: Mapping[str, str], dated: bool, zone: Zone | None = None
) -> Events:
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
    time, has_dates, _ = table.times("time", zone=zone, dated=dated)
    if has_dates != dated:
        ours, theirs = ("dates", "numbers") if has_dates else ("numbers", "dates")
        raise InputError(f"{table.path}: its times are {ours}, but the readings' are {theirs}")
    known = _CODES | {code.casefold(): meaning for code, meaning in kinds.items()}
    # An asset's entries at one time, such as a failure and its repair, are one event.
    meanings: dict[tuple[float, str], set[str]] = {}
    lines: dict[tuple[float, str], int] = {}
    for row, (asset, code) in enumerate(zip(table.text("asset"), table.text("kind"), strict=True)):
        if not asset:
            raise table.refuse(row, "asset is empty")
        if code.casefold() not in known:
            if not code:
                raise table.refuse(row, "kind is empty")
            example = f"{code}=ignore"
            raise table.refuse(
                row,
                f"kind {code!r} is not failure or preventive; say what it means, as in "
                f"--kind {example!r}",
            )
        if (meaning := known[code.casefold()]) != "ignore":
            key = time[row], asset
            meanings.setdefault(key, set()).add(meaning)
            lines.setdefault(key, table.lines[row])
    keys = sorted(meanings)
    return Events(
        origin=table.path,
        assets=np.array([asset for _, asset in keys], object),
        time=np.array([moment for moment, _ in keys], float),
        failure=np.array([meanings[key] != {"preventive"} for key in keys], bool),
        repaired=np.array([meanings[key] != {"failure"} for key in keys], bool),
        lines=np.array([lines[key] for key in keys], int),
    )
