"""The time zone that a column of times states."""

from typing import NamedTuple

import numpy as np

# Not IST, AST or CST, each of which names several zones.
_NAMES_BY_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3: "BRT",
    0: "Z UTC GMT WET",
    1: "CET MEZ BST WEST",
    2: "CEST MESZ EET SAST",
    3: "EEST MSK",
    8: "AWST SGT HKT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS = {name: hours for hours, names in _NAMES_BY_HOURS.items() for name in names.split()}


def offsets_of(names: set[str]) -> dict[str, float]:
    """The seconds by which each known one of these zones is ahead of UTC."""
    hours = _HOURS | ({"CST": -6} if "CDT" in names else {})
    return {name: 3600.0 * hours[name] for name in names if name in hours}


class Zone(NamedTuple):
    """Offsets from UTC in seconds: `offsets[i + 1]` holds from the time `changes[i]` on."""

    changes: tuple[float, ...]
    offsets: tuple[float, ...]

    @staticmethod
    def of(times: np.ndarray, offsets: np.ndarray) -> "Zone | None":
        """From times in UTC and their offsets, NaN where not stated. None stands for UTC."""
        stated = ~np.isnan(offsets)
        if not offsets[stated].any():
            return None
        order = np.argsort(times[stated], kind="stable")
        times, offsets = times[stated][order], offsets[stated][order]
        changed = np.flatnonzero(np.diff(offsets)) + 1
        return Zone(tuple(times[changed].tolist()), tuple(offsets[np.r_[0, changed]].tolist()))

    def offset(self, time: np.ndarray | float) -> np.ndarray:
        """At each time in UTC."""
        return np.array(self.offsets)[np.searchsorted(self.changes, time, side="right")]

    def from_local(self, time: np.ndarray) -> np.ndarray:
        """The times in UTC at which this zone's clocks show `time`."""
        local_changes = np.add(self.changes, self.offsets[1:])
        return time - np.array(self.offsets)[np.searchsorted(local_changes, time, side="right")]


def local(time: np.ndarray, zone: Zone | None) -> np.ndarray:
    """What the zone's clocks show at these times in UTC."""
    return time + zone.offset(time) if zone else time
