"""Historians' long tables, with a row for each unit, time and tag, as a row for each scan."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets.columns import plain, position
from maintlog.io.spreadsheets.dates import SECONDS, Times
from maintlog.io.spreadsheets.headers import OWN_NAMES
from maintlog.io.spreadsheets.tables import Table
from maintlog.io.spreadsheets.units import show_seconds
from maintlog.io.spreadsheets.zones import local
from maintlog.rul.data.inputs import MOST_INPUTS, check_size
from maintlog.rul.data.lives import Input, Schema

ROLES = {
    "tag": (
        *("tag", "tag name", "tag id", "sensor", "sensor name", "sensor id", "signal"),
        *("signal name", "parameter", "variable", "metric", "channel", "point", "point name"),
        *("attribute", "measurement", "name"),
    ),
    "value": ("value", "reading", "tag value", "sensor value", "measured value", "val"),
    "quality": ("quality", "status", "data quality"),
}
"""The usual headings of a long table's own columns."""

# As in `WT01.oil_temp`, and `WT01_oil_temp`.
_TAGS_WITH_UNITS = (r"^(.+)[./:\\][^./:\\]+$", r"^([A-Za-z-]+\d+)_.+$")
_BAD_QUALITY = r"(?i)^bad"
_MOST_CELLS = 250_000_000  # As many as the largest wide file has.
_USUAL_STEPS = np.array(
    [
        *(count * SECONDS[unit] for unit in ("s", "min") for count in (1, 2, 5, 10, 15, 20, 30)),
        *(count * SECONDS["h"] for count in (1, 2, 3, 4, 6, 8, 12, 24)),
    ]
)
_STEP_TOLERANCE = 0.1
_EARLY_SHARES = (0, 0.05, 0.25, 0.5)  # Of a step, by which a scan may begin before it is due.
_GRAINS_IN_A_STEP = 24  # A daily scan is dated to the hour.


class Scans(NamedTuple):
    """`S` sets of readings that were taken at about one time, in order of unit and time.

    Attributes:
        scan: `[rows]`, the one that each row of the table is in.
        time: `[S]`.
        inputs: One for each tag.
        values: `[S, inputs]`, the mean of each tag's readings, or NaN.
    """

    scan: np.ndarray
    time: np.ndarray
    inputs: tuple[Input, ...]
    values: np.ndarray


def is_long(table: Table, schema: Schema | None) -> bool:
    """Whether it has tags and values, unless the model took the values for a sensor of its own."""
    if not {"tag", "value"} <= table.columns.keys() or not table.is_numeric("value"):
        return False
    if schema and Input(table.heading("value")) in schema.inputs:
        return False
    # A wide table may well have each unit's name, beside a sensor that is called `value`.
    heading = plain(table.heading("tag"))
    return heading != "name" or "unit" not in table.columns or _has_several_tags(table)


def with_units(table: Table) -> Table:
    """Without a column of units, they are the tags' beginnings, or else the names of the files."""
    if "unit" in table.columns and table.heading("unit") not in OWN_NAMES:
        return table
    tags, tag = table.codes("tag")
    forms = (form for form in _TAGS_WITH_UNITS if all(re.match(form, one) for one in tags))
    form = next(forms, None)
    if "unit" in table.columns and (form is None or _files_overlap(table, tag == tag[0])):
        return table
    if form is None:
        raise InputError(
            f"{table.path}: has no column of units, and not all tags begin with one, as "
            "WT01.oil_temp does; name the column with --unit"
        )
    table.note(f"each {table.heading('tag')} is read as a unit and a sensor, as in {tags[0]!r}")
    if "unit" in table.columns:
        table = dataclasses.replace(table, ignored=table.ignored | {table.columns["unit"]})
    return table.without("unit").with_column("unit", table.series("tag").str.extract(form))


def read_scans(
    table: Table,
    names: np.ndarray,
    unit: np.ndarray,
    times: Times,
    ignore: tuple[str, ...],
    schema: Schema | None,
) -> Scans:
    """Gathers each unit's tags. `unit` has each row's index among the `names`."""
    tags, tag = _read_tags(table, names, unit)
    value = table.readings("value")[:, 0]
    check_size(table, value[:, None], [table.heading("value")])
    if "quality" in table.columns:
        is_bad = table.series("quality").str.contains(_BAD_QUALITY).to_numpy()
        if is_bad.any():
            value[is_bad] = np.nan
            table.note(f"{is_bad.sum():,} readings of bad quality are read as missing")
        elif not table.series("quality").str.contains("(?i)^good").any():
            table.without("quality")

    given = ~np.isnan(value)
    if schema is None:
        has_numbers = np.bincount(tag[given], minlength=len(tags)) > 0
        left_out = {position(tags, name) for name in ignore} | set(np.flatnonzero(~has_numbers))
        inputs = tuple(Input(name) for index, name in enumerate(tags) if index not in left_out)
    else:
        inputs = schema.inputs
    column_of_tag = np.full(len(tags), -1)
    for column, one in enumerate(inputs):
        if (index := position(tags, one.column)) is None:
            raise InputError(f"{table.path}: no row has the tag {one.column!r}")
        column_of_tag[index] = column
    if schema is None and len(inputs) < len(tags):
        table.note(f"unused tags: {listing(np.array(tags)[column_of_tag < 0].tolist())}")

    scan, time = _gather(table, unit, tag, times)
    if len(inputs) > MOST_INPUTS or len(time) * len(inputs) > _MOST_CELLS:
        raise InputError(
            f"{table.path}: {len(inputs):,} tags at {len(time):,} times are over the limits of "
            f"{MOST_INPUTS} and {_MOST_CELLS:,} in all. Like sensors must share a tag's name"
        )
    given &= column_of_tag[tag] >= 0
    cell = (scan * len(inputs) + column_of_tag[tag])[given]
    values = np.bincount(cell, value[given], len(time) * len(inputs)).astype(float, copy=False)
    with np.errstate(invalid="ignore"):
        values /= np.bincount(cell, minlength=len(values))
    return Scans(scan, time, inputs, values.reshape(len(time), len(inputs)))


def _files_overlap(table: Table, rows: np.ndarray) -> bool:
    """Whether these rows of one tag cover the same time in several files, as those of units do."""
    own = table.where(rows)
    by_time = own.part[np.argsort(own.times("time").values, kind="stable")]
    return bool(np.count_nonzero(np.diff(by_time.astype(int))) >= 2 * len(set(by_time)) - 1 > 1)


def _has_several_tags(table: Table) -> bool:
    """Whether a unit's rows differ in their tag, as they would not in its name."""
    return table.distinct("unit", "tag") > table.distinct("unit")


def _read_tags(table: Table, names: np.ndarray, unit: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The sensors in the order of the file, without their unit's name; and each row's."""
    spellings, spelling = table.codes("tag")
    if not spellings[0]:
        raise table.refuse(spelling.argmin(), f"{table.heading('tag')} is empty")
    _, first_rows = np.unique(spelling, return_index=True)
    indices: dict[str, int] = {}
    tags: list[str] = []
    tag_of_spelling = np.zeros(len(spellings), int)
    for row in np.sort(first_rows):
        own_name = re.escape(names[unit[row]])
        tag = re.sub(rf"(?i)^(?:.*[\W_])?{own_name}[\W_]+(?=.)", "", spellings[spelling[row]])
        if tag.casefold() not in indices:
            indices[tag.casefold()] = len(tags)
            tags.append(tag)
        tag_of_spelling[spelling[row]] = indices[tag.casefold()]
    return tags, tag_of_spelling[spelling]


def _gather(
    table: Table, unit: np.ndarray, tag: np.ndarray, times: Times
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scan, and each scan's time. Staggered readings are put on their usual step."""
    by_sensor = np.lexsort((times.values, tag, unit))
    same_sensor = (np.diff(unit[by_sensor]) == 0) & (np.diff(tag[by_sensor]) == 0)
    gaps = np.diff(times.values[by_sensor])[same_sensor]
    gaps = gaps[gaps > 0]

    order = np.lexsort((times.values, unit))
    time, next_unit = times.values[order], np.diff(unit[order], prepend=-1) != 0

    def openings(slots: np.ndarray) -> np.ndarray:
        return next_unit | (np.diff(slots, prepend=np.nan) != 0)

    def looseness(slots: np.ndarray) -> tuple[int, float]:
        """The best slots make the fewest scans, and then the shortest."""
        opens = openings(slots)
        return opens.sum(), np.diff(time)[~opens[1:]].sum()

    opens = openings(time)
    # Where no tag is read twice, a unit has one scan.
    step = float(np.median(gaps)) if len(gaps) else float(np.ptp(time))
    gaps_of_any_tag = np.diff(time)[(opens & ~next_unit)[1:]]
    if len(gaps_of_any_tag) and np.mean(gaps_of_any_tag < (1 - _STEP_TOLERANCE) * step) > 0.25:
        step, grain = _round_step(step) if times.dated else (step, 0)
        clock = local(time, times.zone)
        slots = min((np.floor(clock / step + early) for early in _EARLY_SHARES), key=looseness)
        opens = openings(slots) if len(gaps) else next_unit
        if times.dated:  # Or a scan that is due at an event would fall just after it.
            time = time + np.maximum(clock // grain * grain, slots * step) - clock
        length = show_seconds(step) if times.dated else f"{step:g}"
        table.note(f"tags that are read at staggered times are gathered in steps of {length}")
    scan = np.empty(len(order), int)
    scan[order] = opens.cumsum() - 1
    return scan, time[opens]


def _round_step(step: float) -> tuple[float, float]:
    """The round length of time that a usual gap stands for, and that to which scans are dated."""
    if step > (1 + _STEP_TOLERANCE) * SECONDS["d"]:
        return round(step / SECONDS["d"]) * SECONDS["d"], SECONDS["h"]
    nearest = float(_USUAL_STEPS[np.abs(np.log(_USUAL_STEPS / step)).argmin()])
    if step < (1 - _STEP_TOLERANCE) * nearest < 1:
        return step, step
    return nearest, nearest if nearest <= SECONDS["h"] else nearest / _GRAINS_IN_A_STEP
