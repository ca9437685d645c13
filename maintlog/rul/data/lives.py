"""Sensor readings, cut into lives."""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from maintlog.core.errors import listing
from maintlog.io.spreadsheets import dates
from maintlog.io.spreadsheets.zones import Zone

NO_ROW = -1
"""Stands for the index of a row where there is none."""
LARGE = 20_000_000
"""The number of values beyond which readings are large, and are held in single precision."""

WHOLE = ""
"""Stands for the name of the component where assets have none."""

ALARMS, ATTRIBUTES = "alarms", "attributes"
"""The tables, besides the sensor file, that an input may come from."""

Item = TypeVar("Item")

_BATCH_ROWS = 100_000  # Their survival curves take some tens of megabytes.
# Lives of unknown age are left out of the age model if the others have so many of the failures.
_LEAST_KNOWN_FAILURES, _LEAST_KNOWN_SHARE = 10, 1 / 3
_GAPS_IN_A_LIFETIME = 100
_DIGEST_LENGTH = 16


class Components(dict[str, Item]):
    """A dict by the name of the component, of `Lives` or of models.

    Where assets have no components, its one key is the empty string.
    """


@dataclasses.dataclass(frozen=True)
class Input:
    """A numeric column, or the 0/1 indicator of one `level` of a categorical one.

    Its `log` is `ALARMS` or `ATTRIBUTES`, unless it is in the sensor file.
    """

    column: str
    level: str | None = None
    log: str | None = None


def column_names(inputs: Iterable[Input]) -> list[str]:
    """The headings that these inputs come from, each once."""
    return list(dict.fromkeys(one.column for one in inputs))


@dataclasses.dataclass(frozen=True)
class Schema:
    """How a file was read, so that later files are read alike.

    Attributes:
        unit: The heading of the units' column.
        time: That of the times.
        inputs: The columns of `Lives.values`.
        time_unit: Such as `1d` for dated readings; empty where times are numbers.
        averaged: Whether dated readings are averaged to `time_unit`.
        time_is_age: Whether time 0 is when a unit was new. Otherwise its age counts from its
            first reading, until the log of events says better.
        entry: For a lifetime table, the heading of the ages at entry, or empty if it has none.
            None for sensor readings.
        timeline: Where there were only logs, the spacing and the phase of the rows that stood in
            for readings, on the logs' clock.
        zone: The time zone that this file's readings state, in which times are shown. It is not
            kept with a model.
    """

    unit: str
    time: str
    inputs: tuple[Input, ...]
    time_unit: str = ""
    averaged: bool = False
    time_is_age: bool = True
    entry: str | None = None
    timeline: tuple[float, float] | None = None
    zone: Zone | None = dataclasses.field(default=None, compare=False)

    @property
    def step(self) -> float:
        """The length of the time unit on the file's clock: in seconds, or 1 for numbers."""
        return dates.parse_period(self.time_unit) if self.time_unit else 1.0

    @property
    def has_alarms(self) -> bool:
        """Whether any input is counted from a log of alarms."""
        return any(one.log == ALARMS for one in self.inputs)

    def inputs_at(self, indices: Iterable[int]) -> tuple[Input, ...]:
        """The inputs with these indices."""
        return tuple(self.inputs[index] for index in indices)

    def show(self, time: float) -> str | float:
        """A time on the file's clock, as a date or a number."""
        return dates.show(time, self.zone) if self.time_unit else round(float(time), 9)


class LastEvent(NamedTuple):
    """An asset's latest entry in the log. It is `down` after a failure with no logged repair."""

    time: float
    down: bool


@dataclasses.dataclass(frozen=True)
class Lives:
    """`N` rows of readings in `L` lives, ordered by life and then by time.

    `read_lives` makes them. A life runs from a unit's start or renewal to its failure, or else it
    is censored. `len` gives `L`.

    Attributes:
        origin: What to call the data in a message.
        schema: How it was read, with the names of the inputs.
        units: `[L]`, whose life each is.
        starts: `[L + 1]`: life `i` has the rows from `starts[i]` up to `starts[i + 1]`.
        time: `[N]`, as in the file; dates are seconds since 1970.
        age: `[N]`, in the time unit.
        values: `[N, inputs]`, NaN where missing.
        label: `[N]`, the file's own RUL column, NaN where it has none.
        end: `[L]`, the age at failure or, for a censored life, when it was last known to run.
        failed: `bool[L]`, whether that end is a failure.
        age_known: `bool[L]`: False where age counts from the first reading.
        renewed: `[L]`, the time of the event that ended the life, or NaN.
        ends_given: Whether the data says how lives ended. If not, none has failed; but C-MAPSS
            text, which does not say, is run to failure where it is learned from.
        remarks: What the user should know about how the columns were understood.
        absent: Assets in the log that have no readings.
        unwatched: The number of logged failures without readings before them.
        last_events: By asset, with or without readings.
        component: That whose lives these are; empty for whole assets.
        visits: By asset, the rising times of the logged work on any of its components.
    """

    origin: str
    schema: Schema
    units: np.ndarray
    starts: np.ndarray
    time: np.ndarray
    age: np.ndarray
    values: np.ndarray
    label: np.ndarray
    end: np.ndarray
    failed: np.ndarray
    age_known: np.ndarray
    renewed: np.ndarray
    ends_given: bool = False
    remarks: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    unwatched: int = 0
    last_events: Mapping[str, LastEvent] = dataclasses.field(default_factory=dict)
    component: str = WHOLE
    visits: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.units)

    @property
    def notes(self) -> list[str]:
        """All that the user should know about how the data was understood."""
        notes = list(self.remarks)
        if self.unwatched:
            notes += self.about(
                [f"{self.unwatched:,} logged failures have no readings before them"]
            )
        if self.absent:
            notes.append(f"logged assets without readings: {listing(self.absent)}")
        return notes

    def about(self, notes: Iterable[str]) -> list[str]:
        """Makes clear which component some remarks are on.

        Args:
            notes: The remarks.

        Returns:
            Each after the component's name, if there is one.
        """
        return [f"{self.component}: {note}" if self.component else note for note in notes]

    @property
    def life(self) -> np.ndarray:
        """`[N]`, each row's life."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @property
    def first(self) -> np.ndarray:
        """`[L]`, each life's first row."""
        return self.starts[:-1]

    @property
    def last(self) -> np.ndarray:
        """`[L]`, each life's last row."""
        return self.starts[1:] - 1

    @property
    def current(self) -> np.ndarray:
        """The index of each unit's latest life."""
        return np.flatnonzero(np.append(self.units[1:] != self.units[:-1], True))

    @property
    def remaining(self) -> np.ndarray:
        """`[N]`, the time to the end of the life: for a censored one, a lower bound."""
        return self.end[self.life] - self.age

    @property
    def entry(self) -> np.ndarray:
        """`[L]`, the age from which each life was watched."""
        return self.age[self.first]

    @property
    def gap(self) -> float:
        """The usual time from one reading to the next.

        A lifetime table has no readings, and takes a hundredth of its oldest age.
        """
        if self.schema.entry is not None:
            return float(self.end.max()) / _GAPS_IN_A_LIFETIME or 1.0
        gaps = np.diff(self.age)[np.diff(self.life) == 0]
        return float(np.median(gaps)) if len(gaps) else 1.0

    @property
    def delay(self) -> float:
        """The mean time by which failures are recorded late: half a gap if readings find them."""
        found_by_reading = self.failed & (self.end == self.age[self.last])
        mostly_logged = 2 * found_by_reading.sum() <= self.failed.sum()
        return 0.0 if mostly_logged or self.schema.entry is not None else self.gap / 2

    def varying(self) -> np.ndarray:
        """`bool[inputs]`: the sensors. The others are attributes, which stay through a life."""
        low = np.fmin.reduceat(self.values, self.first)
        high = np.fmax.reduceat(self.values, self.first)
        return np.any(high > low, axis=0)

    def latest(self, where: np.ndarray) -> np.ndarray:
        """Looks back from each row, within its life.

        Args:
            where: `bool[N]`, the rows to look for.

        Returns:
            `[N]`, the latest such row up to each, or -1.
        """
        rows = np.maximum.accumulate(np.where(where, np.arange(len(where)), NO_ROW))
        return np.where(rows >= self.starts[self.life], rows, NO_ROW)

    def batches(self) -> Iterator["Lives"]:
        """Successive whole lives, few enough at a time that all their forecasts fit in memory."""
        edges = np.flatnonzero(np.diff(self.first // _BATCH_ROWS)) + 1
        return map(self.take, np.split(np.arange(len(self)), edges))

    def replace(self, **changes: Any) -> "Lives":
        """A copy, with the attributes that are named in `changes` replaced."""
        return dataclasses.replace(self, **changes)

    def take(self, chosen: np.ndarray) -> "Lives":
        """Selects lives, as for a split into training and test data.

        Args:
            chosen: `[K]`, indices of lives.

        Returns:
            Those `K` lives, in that order.
        """
        lengths = np.diff(self.starts)[chosen]
        starts = np.append(0, lengths.cumsum())
        shift = np.repeat(self.starts[chosen] - starts[:-1], lengths)
        rows = np.arange(starts[-1]) + shift
        by_life = ("units", "end", "failed", "age_known", "renewed")
        by_row = ("time", "age", "values", "label")
        return self.replace(
            starts=starts,
            **{name: getattr(self, name)[chosen] for name in by_life},
            **{name: getattr(self, name)[rows] for name in by_row},
        )

    def of_known_age(self) -> "Lives":
        """The lives whose age is known; or all, if too few of those have failed."""
        needed = max(_LEAST_KNOWN_FAILURES, _LEAST_KNOWN_SHARE * self.failed.sum())
        if self.age_known.all() or np.sum(self.failed & self.age_known) < needed:
            return self
        return self.take(np.flatnonzero(self.age_known))

    def select(self, inputs: tuple[Input, ...]) -> "Lives":
        """Selects columns.

        Args:
            inputs: Some of `schema.inputs`.

        Returns:
            The same lives with only those inputs, in that order.
        """
        if inputs == self.schema.inputs:
            return self
        columns = [self.schema.inputs.index(one) for one in inputs]
        schema = dataclasses.replace(self.schema, inputs=inputs)
        return self.replace(schema=schema, values=self.values[:, columns])

    def canonical(self) -> "Lives":
        """In an order that depends on the readings alone, not on names, rows or `end`.

        Readings that are large have no room to be copied for that, and stay as they are.
        """
        if self.values.size > LARGE:
            return self
        by_first_row = np.array(self.fingerprints(1))
        return self.take(np.lexsort((np.diff(self.starts), by_first_row)))

    def fingerprints(self, rows: int) -> list[str]:
        """Digests that stay the same as a life goes on.

        Args:
            rows: How many of each life's first readings count.

        Returns:
            One digest for each life.
        """
        stops = np.minimum(self.first + rows, self.starts[1:])
        spans = zip(self.first, stops, strict=True)
        return [digest(self.values[start:stop]) for start, stop in spans]

    def digest(self) -> str:
        """Tells this data from any other that would train another model."""
        return digest(self.starts, self.age, self.values, self.end, self.failed, self.age_known)

    def counts(self) -> dict[str, int]:
        """The numbers of `lives`, of `failures` among them, and of `censored` ones."""
        failures = int(self.failed.sum())
        return {"lives": len(self), "failures": failures, "censored": len(self) - failures}


def total_counts(components: Iterable[Lives]) -> dict[str, int]:
    """The `Lives.counts` of all components together."""
    counts = [lives.counts() for lives in components]
    return {name: sum(own[name] for own in counts) for name in counts[0]}


def stratified_folds(failed: np.ndarray, folds: int, generator: np.random.Generator) -> np.ndarray:
    """A random fold for each life or unit, with the failed ones shared out evenly."""
    shuffled = generator.permutation(len(failed))
    failed_last = shuffled[np.argsort(failed[shuffled], kind="stable")]
    return np.argsort(failed_last) % folds


def digest(*arrays: np.ndarray) -> str:
    """A short hash of the values, to the precision of float32."""
    found = hashlib.sha256()
    for array in arrays:
        for start in range(0, len(array), _BATCH_ROWS):
            rows = array[start : start + _BATCH_ROWS].astype(np.float32)
            found.update(np.nan_to_num(rows, nan=np.inf).tobytes())
    return found.hexdigest()[:_DIGEST_LENGTH]
