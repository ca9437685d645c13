"""Logs of track measurements and the work done."""

import dataclasses
import heapq

import numpy as np

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets import dates
from maintlog.io.spreadsheets.output import write_table
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, Table, read_table
from maintlog.io.spreadsheets.zones import Zone
from maintlog.railway.pomdp.belief import NO_ACTION, Seen
from maintlog.railway.pomdp.problem import MOST_ACTIONS, find_action

EMPTY_ACTION = -1
"""The action of a section's last row, where none has been taken yet."""
PADDING = -1
"""Fills the shorter columns of `Log.packed_rows`."""

_UNKNOWN_ACTION = -2
_COLUMNS = {
    "section": ("section", "section id", "segment", "track", "id"),
    "time": ("time", "date", "period", "step"),
    "measurement": ("measurement", "fractal value", "z"),
    "action": ("action",),
}
_MOST_MEGABYTES = 1000
_LEAST_MEASUREMENT = -1e9  # Much further, and the filter's squares would overflow float32.
# A step may differ from the usual one by this share: enough for months of unequal length and late
# inspections, but not for a missed one.
_STEP_TOLERANCE = 0.45


@dataclasses.dataclass(frozen=True)
class Log:
    """Measurements of sections of track, as `R` rows in order of section and time.

    Attributes:
        actions: The names of the actions.
        sections: The names of the sections.
        starts: `[sections + 1]`. Section `i` has the rows from `starts[i]` up to `starts[i + 1]`.
        time: `[R]` numbers, or dates as seconds since 1970.
        measurement: `[R]`, each at most 0.
        action: `[R]`, the index in `actions` of what was done after the measurement. It is -1 on a
            section's last row if nothing has been decided yet.
        dated: Whether the times are dates.
        zone: The time zone that they state, in which they are shown.
    """

    actions: tuple[str, ...]
    sections: list[str]
    starts: np.ndarray
    time: np.ndarray
    measurement: np.ndarray
    action: np.ndarray
    dated: bool = False
    zone: Zone | None = None

    @property
    def section(self) -> np.ndarray:
        """`[R]`, the index of each row's section."""
        return np.repeat(np.arange(len(self.sections)), np.diff(self.starts))

    @property
    def last_rows(self) -> np.ndarray:
        """`[sections]`, the row of each section's last measurement."""
        return self.starts[1:] - 1

    def observations(self) -> Seen:
        """Each row as a policy would see it.

        Returns:
            A `Seen` of `[R]` NumPy arrays, whose `time` counts from 0 in each section.
        """
        period = self._periods()
        has_previous = period > 0
        previous = np.roll(self.measurement, 1) * has_previous
        last_action = np.where(has_previous, np.roll(self.action, 1), NO_ACTION)
        columns: dict[str, PyTree] = {
            "measurement": self.measurement.astype(np.float32),
            "previous": previous.astype(np.float32),
            "last_action": last_action.astype(np.int32),
            "time": period.astype(np.int32),
        }
        return Seen(**columns)

    def packed_rows(self) -> np.ndarray:
        """Packs whole sections end to end into columns of similar length, for one scan over time.

        The longest section goes first, and each goes into the column that is shortest so far.

        Returns:
            `[T, columns]` numbers of rows, padded with -1.
        """
        lengths = np.diff(self.starts)
        columns = max(1, lengths.sum() // lengths.max())
        fill_heap = [(0, column) for column in range(columns)]
        offsets = np.zeros(len(lengths), int)
        assigned_columns = np.zeros(len(lengths), int)
        for section in np.argsort(-lengths, kind="stable").tolist():
            filled, column = fill_heap[0]
            offsets[section] = filled
            assigned_columns[section] = column
            heapq.heapreplace(fill_heap, (filled + int(lengths[section]), column))

        longest = max(filled for filled, _ in fill_heap)
        packed = np.full((longest, columns), PADDING)
        positions = offsets[self.section] + self._periods()
        packed[positions, assigned_columns[self.section]] = np.arange(len(self.time))
        return packed

    def when(self, row: int) -> str | float:
        """The time of a row, as it is shown to the user.

        Args:
            row: Its index.

        Returns:
            An ISO date if the log is dated, and else a number.
        """
        return dates.show(self.time[row], self.zone) if self.dated else float(self.time[row])

    def write(self, path: PathLike) -> None:
        """Saves the log as a table that `read_log` reads back.

        Args:
            path: A `.csv`, `.tsv` or `.xlsx` file.
        """
        # Sections mostly share their times, so each distinct one is formatted once.
        _, first_rows, time_codes = np.unique(self.time, return_index=True, return_inverse=True)
        distinct_times = [str(self.when(row)).removesuffix(".0") for row in first_rows]
        sections = np.array(self.sections, object)[self.section]
        times = np.array(distinct_times, object)[time_codes]
        measurements = [float(f"{value:.7g}") for value in self.measurement.tolist()]
        actions = np.array([*self.actions, ""], object)[self.action]  # `EMPTY_ACTION` is the last.
        rows = list(zip(sections, times, measurements, actions, strict=True))
        write_table(path, list(_COLUMNS), rows)

    def _periods(self) -> np.ndarray:
        """`[R]`, each row's position within its section."""
        return np.arange(len(self.time)) - self.starts[self.section]


def read_log(source: Log | Source, actions: tuple[str, ...]) -> Log:
    """Reads and checks a table of `section`, `time`, `measurement` and the `action` after it.

    Rows may be in any order. A section's times must be evenly spaced, and only its last action may
    be empty.

    Args:
        source: A file, columns by heading such as a data frame, or a log to return as it is.
        actions: The problem's actions. The table may give one by name, or by number from 0.

    Returns:
        The log, sorted by section and time.

    Raises:
        InputError: For a faulty row, with its line and its section.
    """
    if isinstance(source, Log):
        if len(source.actions) != len(actions):
            raise InputError(f"the log has {len(source.actions)} actions, not {len(actions)}")
        return source
    table = read_table(source, _COLUMNS, list(_COLUMNS), MOST_ROWS, most_megabytes=_MOST_MEGABYTES)
    names, section = table.owners("section")
    time, dated, zone = table.times("time")
    measurement = table.numbers("measurement", labels=names[section])[:, 0]
    order = np.lexsort((time, section))
    log = Log(
        actions=actions,
        sections=list(names),
        starts=np.append(0, np.cumsum(np.bincount(section))),
        time=time[order],
        measurement=measurement[order],
        action=_read_actions(table, actions)[order],
        dated=dated,
        zone=zone,
    )
    _check_rows(log, table, order)
    return log


def logged_actions(source: Source) -> tuple[str, ...]:
    """The actions that a log names, for want of a problem. Numbers stand for all up to them."""
    table = read_table(source, _COLUMNS, ["action"], MOST_ROWS, most_megabytes=_MOST_MEGABYTES)
    names = tuple(filter(None, table.codes("action")[0]))
    if names and all(name.isdecimal() and int(name) < MOST_ACTIONS for name in names):
        return tuple(map(str, range(max(map(int, names)) + 1)))
    return names


def _read_actions(table: Table, actions: tuple[str, ...]) -> np.ndarray:
    """Each row's action, or `EMPTY_ACTION`, or `_UNKNOWN_ACTION`."""

    def number(spelling: str) -> int:
        if not spelling:
            return EMPTY_ACTION
        action = find_action(actions, spelling)
        return _UNKNOWN_ACTION if action is None else action

    spellings, codes = table.codes("action")
    return np.array([number(spelling) for spelling in spellings])[codes]


def _check_rows(log: Log, table: Table, table_rows: np.ndarray) -> None:
    """Refuses the first faulty row. `table_rows` has the place in `table` of each of the log's."""

    def refuse_any(faulty: np.ndarray, column: str, cause: str) -> None:
        """In `cause`, the first `{}` stands for the cell."""
        if faulty.any():
            first = faulty.argmax()
            row = int(table_rows[first])
            name = log.sections[log.section[first]]
            cause = cause.replace("{}", repr(table.series(column)[row]), 1)
            raise table.refuse(row, f"section {name!r}: {cause}")

    positive = log.measurement > 0
    refuse_any(positive, "measurement", "the measurement {} is positive; it must be 0 or less")
    too_low = log.measurement < _LEAST_MEASUREMENT
    refuse_any(too_low, "measurement", "the measurement {} is beyond -1e9")

    unknown = log.action == _UNKNOWN_ACTION
    refuse_any(unknown, "action", "the action {} is not one of " + ", ".join(log.actions))
    missing = log.action == EMPTY_ACTION
    missing[log.last_rows] = False
    refuse_any(missing, "action", "the action is empty, which only a last row's may be")

    steps = np.diff(log.time, prepend=np.nan)
    steps[log.starts[:-1]] = np.nan  # A section's first row follows no other.
    refuse_any(steps == 0, "time", "the time {} is there twice")
    refuse_any(
        _are_uneven(steps, log.dated),
        "time",
        "a gap or an uneven step in time before {}; start a new section there",
    )


def _are_uneven(steps: np.ndarray, dated: bool) -> np.ndarray:
    """Which steps in time are far from the usual one. NaNs are not."""
    known = steps[~np.isnan(steps)]
    if not len(known):
        return np.zeros(len(steps), bool)
    usual = np.quantile(known, 0.5, method="lower")
    if len(known) == 1 and not dated:
        # A lone step has no others to be compared with, so numbers are taken to count periods.
        usual = min(usual, 1)
    return abs(steps / usual - 1) > _STEP_TOLERANCE
