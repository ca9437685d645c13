"""A log of alarm codes, as a count of each code at each reading."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.io.spreadsheets.ids import natural
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, read_table
from maintlog.rul.data.cutting import Readings
from maintlog.rul.data.headings import LOGGED_ASSET_NAMES, TIME_NAMES
from maintlog.rul.data.lives import ALARMS, Input
from maintlog.rul.data.work_orders import LogClock

_MOST_CODES = 100  # The rarer ones could hardly be told from chance, and each is an input.
_PREFIX = "alarm "  # Of an input's name, before the code.
_ROLES = {
    "asset": LOGGED_ASSET_NAMES,
    "time": TIME_NAMES,
    "time of day": ("time of day",),
    "code": (
        *("code", "alarm", "alarm code", "alarm id", "error", "error code", "error id", "fault"),
        *("fault code", "event code", "event", "type", "message"),
    ),
}


class Alarms(NamedTuple):
    """`A` alarms.

    Attributes:
        origin: What to call the log in a message.
        assets: The distinct ids.
        asset: `[A]`, indices of those.
        time: `[A]`, as in the file; dates are seconds since 1970.
        codes: The distinct codes.
        code: `[A]`, indices of those.
    """

    origin: str
    assets: np.ndarray
    asset: np.ndarray
    time: np.ndarray
    codes: np.ndarray
    code: np.ndarray

    def inputs(self) -> tuple[tuple[Input, ...], list[str]]:
        """One for each code, or for the most frequent of very many; and a note if so."""
        by_frequency = np.argsort(-np.bincount(self.code, minlength=len(self.codes)), kind="stable")
        kept = sorted(self.codes[by_frequency[:_MOST_CODES]], key=natural)
        inputs = tuple(Input(_PREFIX + code, log=ALARMS) for code in kept)
        if rare := len(self.codes) - len(kept):
            return inputs, [f"{self.origin}: its {rare:,} rarest codes are not used"]
        return inputs, []

    def counts(self, readings: Readings, inputs: Sequence[Input]) -> np.ndarray:
        """`[N, inputs]`: the alarms since the reading before, or a usual gap before the first."""
        counts = np.zeros((len(readings.time), len(inputs)))
        column_of = {one.column: column for column, one in enumerate(inputs)}
        column = np.array([column_of.get(_PREFIX + code, -1) for code in self.codes], int)
        gaps = np.diff(readings.time)[np.diff(readings.unit) == 0]
        gap = np.median(gaps) if len(gaps) else np.inf

        wanted = np.flatnonzero(column[self.code] >= 0)
        wanted = wanted[np.argsort(self.asset[wanted], kind="stable")]
        starts = np.searchsorted(self.asset[wanted], np.arange(1, len(self.assets)))
        of_asset = dict(zip(self.assets, np.split(wanted, starts), strict=False))
        for name, rows in readings.by_unit():
            own, times = of_asset.get(name, wanted[:0]), readings.time[rows]
            own = own[(times[0] - gap < self.time[own]) & (self.time[own] <= times[-1])]
            row = np.searchsorted(times, self.time[own])
            np.add.at(counts[rows], (row, column[self.code[own]]), 1)
        return counts


def read_alarms(source: Source, clock: LogClock) -> tuple[Alarms, LogClock]:
    """Reads `asset`, `time` and `code`, and returns what is then known of the `clock`."""
    table = read_table(source, _ROLES, ["asset", "time", "code"], MOST_ROWS, may_be_empty=True)
    if not len(table):
        names, indices = np.zeros(0, object), np.zeros(0, int)
        return Alarms(table.path, names, indices, np.zeros(0), names, indices), clock
    time, clock = clock.read(table, "time", "time of day")
    return Alarms(table.path, *table.owners("asset"), time, *table.owners("code")), clock
