"""Turns a table's sensor columns into numbers."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets.columns import plain
from maintlog.io.spreadsheets.numerals import MISSING
from maintlog.io.spreadsheets.tables import Table
from maintlog.rul.data.lives import LARGE, Input, column_names

MOST_INPUTS = 500

_MOST_LEVELS = 20  # Text with more values is a name or a remark, and no category.
_LARGEST_VALUE = 1e30  # Well within float32.
_NO_LEVEL = {*MISSING, "#n/a"} - {"-", "?", "none"}  # Those three may well name a category.


def find_inputs(
    table: Table, ignore: Sequence[str], units: int
) -> tuple[tuple[Input, ...], list[str]]:
    """An input for each numeric column and for each level of a categorical one, and notes."""
    inputs, notes = [], []
    ignored = {locate(table, column) for column in ignore}
    for place in table.others():
        if place in ignored:
            continue
        if not (heading := table.header[place]) or plain(heading) == "unnamed0":
            continue  # The row numbers that pandas and R write.
        if table.is_numeric(place):
            inputs.append(Input(heading))
            continue
        levels, _ = _levels(table, place)
        names_the_units = 2 < len(levels) == units
        if len(levels) > _MOST_LEVELS or names_the_units:
            notes.append(f"{heading} is not used: it is text with {len(levels):,} different values")
        else:
            inputs += [Input(heading, level) for level in sorted(levels)]
            if alike := _spelt_alike(levels):
                notes.append(f"{heading}: {alike[0]!r} and {alike[1]!r} count as different values")
    if len(inputs) > MOST_INPUTS:
        raise InputError(f"{table.path}: more than the limit of {MOST_INPUTS} sensors and levels")
    return tuple(inputs), notes


def read_inputs(
    table: Table, inputs: Sequence[Input], order: np.ndarray | None = None
) -> tuple[np.ndarray, list[str]]:
    """`[rows, inputs]`, NaN where a value is missing, and notes. Rows are in `order`."""
    places = {one.column: locate(table, one.column) for one in inputs}
    numeric = [index for index, one in enumerate(inputs) if one.level is None]
    headings = [inputs[index].column for index in numeric]
    single = len(table) * len(inputs) > LARGE
    numbers = table.readings(*map(places.__getitem__, headings), order=order, single=single)
    check_size(table, numbers, headings, order)
    for one in inputs:
        table.use(places[one.column], "input" if one.level is None else "category")
    if len(numeric) == len(inputs):
        return numbers, []
    values, notes = np.full((len(table), len(inputs)), np.nan, numbers.dtype), []
    values[:, numeric] = numbers
    for column in column_names(one for one in inputs if one.level is not None):
        levels, codes = _levels(table, places[column])
        codes = codes if order is None else codes[order]
        indicators = {one.level: index for index, one in enumerate(inputs) if one.column == column}
        for code, level in enumerate(levels):
            if level in indicators:
                cells = np.ix_(codes == code, list(indicators.values()))
                values[cells] = [known == level for known in indicators]
        if unknown := [level for level in levels if level not in indicators]:
            notes.append(f"{column}: {unknown[0]!r} is new to the model, and counts as missing")
    return values, notes


def check_size(
    table: Table, numbers: np.ndarray, headings: Sequence[str], order: np.ndarray | None = None
) -> None:
    """Refuses a number that a model could not hold."""
    largest = np.fmax(np.fmax.reduce(numbers), -np.fmin.reduce(numbers))
    for column in np.flatnonzero(largest > _LARGEST_VALUE).tolist():
        row = np.nanargmax(np.abs(numbers[:, column]))
        cause = f"{headings[column]} is beyond 1e30"
        raise table.refuse(row if order is None else order[row], cause)


def locate(table: Table, column: str) -> int:
    """The position of the column with that heading, or else with one much like it."""
    for form in (str, plain):
        places = [place for place, name in enumerate(table.header) if form(name) == form(column)]
        if len(places) > 1:
            raise InputError(f"{table.path}: two columns are named {column!r}")
        if places:
            return places[0]
    raise InputError(f"{table.path}: the column {column!r} is missing from the header")


def _spelt_alike(levels: list[str]) -> tuple[str, str] | None:
    """Two levels that differ only in punctuation or in width, as a slip in typing would."""
    by_letters: dict[str, str] = {}
    for level in levels:
        letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", level)))
        if letters and by_letters.setdefault(letters, level) != level:
            return by_letters[letters], level
    return None


def _levels(table: Table, place: int) -> tuple[list[str], np.ndarray]:
    """A column's values in lower case, and each row's index among them, or -1."""
    spellings, codes = table.codes(place)
    folded = [spelling.casefold() for spelling in spellings]
    levels = {level: code for code, level in enumerate(sorted(set(folded) - _NO_LEVEL))}
    return list(levels), np.array([levels.get(level, -1) for level in folded])[codes]
