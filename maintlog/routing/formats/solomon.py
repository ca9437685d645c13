"""Reads Solomon's format for routes with time windows, which Gehring and Homberger use too."""

import re
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.routing.problem.stops import Stops

_LAYOUT = re.compile(
    r"\A(?P<name>.*?)^\s*VEHICLES?\s+NUMBER\s+CAPACITY\s+(?P<vehicles>\d+)\s+(?P<capacity>[\d.]+)"
    r"\s+CUSTOMERS?\s+CUST[^\n]*\n",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_HEAD_CHARACTERS = 2000  # Enough to hold all that comes before the customers.
_COLUMNS = ("number", "x", "y", "demand", "ready time", "due date", "service time")


def is_solomon(text: str) -> bool:
    """Whether a file's text begins as that format does."""
    return _LAYOUT.match(text[:_HEAD_CHARACTERS]) is not None


def read_solomon(path: PathLike, text: str) -> Stops:
    """The first customer is the depot. The format names no rounding, so distances have none."""
    head = _LAYOUT.match(text[:_HEAD_CHARACTERS])
    assert head
    first_line = head[0].count("\n") + 1
    lines = enumerate(text[head.end() :].split("\n"), first_line)
    rows: dict[int, list[float]] = {}
    for line, words in ((line, text.split()) for line, text in lines if text.strip()):
        try:
            number, values = int(words[0]), list(map(float, words[1:]))
        except ValueError:
            values = []
        if len(values) != len(_COLUMNS) - 1:
            raise InputError(f"{path}: line {line}: a customer needs {', '.join(_COLUMNS)}")
        if number in rows:
            raise InputError(f"{path}: line {line}: customer {number} is listed twice")
        rows[number] = values
    x, y, demand, earliest, latest, service = np.reshape([*rows.values()], (-1, 6)).T
    return Stops(
        name=head["name"].strip().partition("\n")[0] or Path(path).stem,
        origin=str(path),
        ids=list(rows),
        coords=np.column_stack([x, y]),
        demand=demand,
        service=service,
        earliest=earliest,
        latest=latest,
        depot=0,
        limits={"vehicles": int(head["vehicles"]), "capacity": float(head["capacity"]), "speed": 1},
    )
