"""A table with a row for each asset, of what never changes: its model, its site, its size."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import listing
from maintlog.io.spreadsheets.columns import position
from maintlog.io.spreadsheets.ids import refuse_lookalikes
from maintlog.io.spreadsheets.tables import MOST_ROWS, Source, read_table
from maintlog.rul.data.cutting import Readings
from maintlog.rul.data.headings import LOGGED_ASSET_NAMES
from maintlog.rul.data.inputs import find_inputs, read_inputs
from maintlog.rul.data.lives import ATTRIBUTES, Input


class Attributes(NamedTuple):
    """Those of `U` assets.

    Attributes:
        origin: What to call the table in a message.
        assets: `[U]`, their ids.
        inputs: The columns of `values`.
        values: `[U, inputs]`, NaN where missing.
        notes: On the columns.
    """

    origin: str
    assets: list[str]
    inputs: tuple[Input, ...]
    values: np.ndarray
    notes: list[str]

    def at(self, readings: Readings) -> tuple[np.ndarray, list[str]]:
        """`[N, inputs]`, and a note on any units that the table lacks."""
        refuse_lookalikes(self.origin, self.assets, readings.origin, readings.names)
        row_of = {asset: row for row, asset in enumerate(self.assets)}
        padded = np.vstack([self.values, np.full(len(self.inputs), np.nan)])
        rows = np.array([row_of.get(name, -1) for name in readings.names])
        lacking = readings.names[rows < 0].tolist()
        notes = [f"{self.origin}: has no row for {listing(lacking)}"] if lacking else []
        return padded[rows[readings.unit]], notes


def read_attributes(
    source: Source, ignore: Sequence[str], inputs: tuple[Input, ...] | None
) -> Attributes:
    """Reads a model's `inputs`, or else all columns that are not in `ignore`."""
    table = read_table(source, {"asset": LOGGED_ASSET_NAMES}, ["asset"], MOST_ROWS)
    assets = table.ids("asset")
    notes: list[str] = []
    if inputs is None:
        ignored = [heading for heading in ignore if position(table.header, heading) is not None]
        found, notes = find_inputs(table, ignored, len(table))
        inputs = tuple(dataclasses.replace(one, log=ATTRIBUTES) for one in found)
    values, more_notes = read_inputs(table, inputs)
    return Attributes(table.path, assets, inputs, values, notes + more_notes)
