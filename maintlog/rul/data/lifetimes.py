"""Lifetime tables: a row for each unit, with its age at failure or when it was last seen."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from maintlog.io.spreadsheets.tables import Table
from maintlog.rul.data.inputs import find_inputs, read_inputs
from maintlog.rul.data.lives import Lives, Schema

LENGTH_NAMES = ("duration", "lifetime", "life")
ENTRY_NAMES = ("entry", "entry age", "entry time", "age at entry")


def read_lifetimes(
    table: Table, failed: np.ndarray | None, ignore: Sequence[str], schema: Schema | None
) -> Lives:
    """Each unit gets a row at its entry and one at its `time`, both with its attributes.

    Units without ids are numbered from 1, in the order of the table.
    """
    end = table.numbers("time")[:, 0]
    entry = np.zeros(len(table))
    if "entry" in table.columns:
        entry = table.numbers("entry", blank=0)[:, 0]
    if (negative := np.minimum(entry, end) < 0).any():
        raise table.refuse(negative.argmax(), "an age is negative")
    if (late := entry > end).any():
        cause = f"{table.heading('entry')} is later than {table.heading('time')}"
        raise table.refuse(late.argmax(), f"{cause}; both are ages, counted from when it was new")

    def heading(name: str) -> str:
        return table.heading(name) if name in table.columns else ""

    notes: list[str] = []
    if schema is None:
        inputs, notes = find_inputs(table, ignore, len(table))
        schema = Schema(heading("unit"), heading("time"), inputs)
    attributes, more_notes = read_inputs(table, schema.inputs)
    names = table.ids("unit") if heading("unit") else [str(row + 1) for row in range(len(table))]

    has_row = np.c_[entry < end, np.ones(len(table), bool)]
    age = np.c_[entry, end][has_row]
    counts = has_row.sum(axis=1)
    return Lives(
        origin=table.path,
        schema=dataclasses.replace(schema, entry=heading("entry")),
        units=np.array(names, object),
        starts=np.append(0, counts.cumsum()),
        time=age,
        age=age,
        values=np.repeat(attributes, counts, axis=0),
        label=np.full(len(age), np.nan),
        end=end,
        failed=np.zeros(len(table), bool) if failed is None else failed,
        age_known=np.ones(len(table), bool),
        renewed=np.full(len(table), np.nan),
        ends_given=failed is not None,
        remarks=(*notes, *more_notes),
    )
