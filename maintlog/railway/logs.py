"""Logs of track measurements and the work done."""

import dataclasses
import heapq

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets import dates
from maintlog.io.spreadsheets.output import write_table
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, Table, read_table
from maintlog.railway.pomdp.belief import FIRST, Seen
from maintlog.railway.pomdp.problem import find_action

_COLUMNS = {
    "section": ("section", "section id", "segment", "track", "id"),
    "time": ("time", "date", "period", "step"),
    "measurement": ("measurement", "fractal value", "z"),
    "action": ("action",),
}


@dataclasses.dataclass(frozen=True)
class Log:
    """Rows in order of section and time. Section `i` has those from `starts[i]` to `starts[i + 1]`.

    `action` indexes `actions`, and is -1 on a last row without one. Dates are seconds since 1970.
    """

    actions: tuple[str, ...]
    sections: list[str]
    starts: np.ndarray
    time: np.ndarray
    measurement: np.ndarray
    action: np.ndarray
    dated: bool = False

    @property
    def section(self) -> np.ndarray:
        """Each row's."""
        return np.repeat(np.arange(len(self.sections)), np.diff(self.starts))

    def seen(self) -> Seen:
        """Each row as a policy would see it."""
        step = np.arange(len(self.time)) - self.starts[self.section]
        previous, last_action = (np.roll(column, 1) for column in (self.measurement, self.action))
        columns = self.measurement, previous * (step > 0), np.where(step, last_action, FIRST), step
        return Seen(*(column.astype(kind) for column, kind in zip(columns, "ffii", strict=True)))  # type: ignore[arg-type]

    def lanes(self) -> np.ndarray:
        """`[T, lanes]` rows, with whole sections end to end, for a scan. The padding is -1."""
        lengths = np.diff(self.starts)
        heap = [(0, lane) for lane in range(max(1, lengths.sum() // lengths.max()))]
        places = np.zeros((len(lengths), 2), int)
        for section in np.argsort(-lengths, kind="stable").tolist():
            places[section] = used, lane = heap[0]
            heapq.heapreplace(heap, (used + int(lengths[section]), lane))
        rows, numbers = np.full((max(heap)[0], len(heap)), -1), np.arange(len(self.time))
        offset, lane = places[self.section].T
        rows[offset + numbers - self.starts[self.section], lane] = numbers
        return rows

    def when(self, row: int) -> str | float:
        return dates.show(self.time[row]) if self.dated else float(self.time[row])

    def write(self, path: PathLike) -> None:
        _, first, same = np.unique(self.time, return_index=True, return_inverse=True)
        columns = (
            np.array(self.sections, object)[self.section],
            np.array([f"{self.when(row)}".removesuffix(".0") for row in first], object)[same],
            [float(f"{value:.7g}") for value in self.measurement.tolist()],
            np.array([*self.actions, ""], object)[self.action],
        )
        write_table(path, list(_COLUMNS), list(zip(*columns, strict=True)))


def read_log(source: Log | Source, actions: tuple[str, ...]) -> Log:
    """Reads `section`, `time`, `measurement`, and the `action` after it, by name or number."""
    if isinstance(source, Log):
        if len(source.actions) != len(actions):
            raise InputError(f"the log has {len(source.actions)} actions, not {len(actions)}")
        return source
    table = read_table(source, _COLUMNS, list(_COLUMNS), MOST_ROWS, most_megabytes=1000)
    (names, section), (time, dated) = table.owners("section"), table.times("time")
    order = np.lexsort((time, section))
    measurement = table.numbers("measurement", labels=names[section])[order, 0]
    section, time = section[order], time[order]
    last = np.append(section[1:] != section[:-1], True)

    def refuse(faults: np.ndarray, column: str, cause: str) -> None:
        if faults.any():
            row = int(order[faults.argmax()])
            owner, cell = names[section[faults.argmax()]], table.series(column)[row]
            raise table.refuse(row, f"section {owner!r}: {cause.format(repr(cell))}")

    refuse(measurement > 0, "measurement", "the measurement {} is positive; it must be 0 or less")
    refuse(measurement < -1e9, "measurement", "the measurement {} is beyond -1e9")
    action = _actions(table, actions)[order]
    refuse(
        action < -1,
        "action",
        f"the action {{}} is not one of {', '.join(actions).replace('{', '{{').replace('}', '}}')}",
    )
    refuse((action < 0) & ~last, "action", "the action is empty, which only a last row's may be")
    gaps = np.append(np.nan, np.where(last[:-1], np.nan, np.diff(time)))
    refuse(gaps == 0, "time", "the time {} is there twice")
    if len(given := gaps[~np.isnan(gaps)]):
        usual = (
            np.quantile(given, 0.5, method="lower") if dated or len(given) > 1 else min(given[0], 1)
        )
        refuse(
            abs(gaps / usual - 1) > 0.45,
            "time",
            "a gap or an uneven step in time before {}; start a new section there",
        )
    return Log(
        actions=actions,
        sections=list(names),
        starts=np.append(0, np.flatnonzero(last) + 1),
        time=time,
        measurement=measurement,
        action=action,
        dated=dated,
    )


def _actions(table: Table, actions: tuple[str, ...]) -> np.ndarray:
    """Each row's action: -1 if empty, -2 if unknown."""
    spellings, codes = table.codes("action")
    found = [find_action(actions, text) if text else -1 for text in spellings]
    return np.array([-2 if action is None else action for action in found])[codes]
