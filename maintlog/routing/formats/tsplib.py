"""Reads TSPLIB and VRPLIB files."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, read_text
from maintlog.routing.problem.metrics import MATRIX, METRICS
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS, MAX_STOPS, Stops

_SECTIONS = ("NODE_COORD", "DISPLAY_DATA", "EDGE_WEIGHT", "DEMAND", "DEPOT", "SERVICE_TIME")
_LIMITS = {
    "CAPACITY": "capacity",
    "VEHICLES": "vehicles",
    "SALESMEN": "salesmen",
    "DISTANCE": "shift",
    "VEHICLES_MAX_DISTANCE": "shift",
}
_KEYS = (
    *("NAME", "COMMENT", "TYPE", "DIMENSION", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT"),
    *("NODE_COORD_TYPE", "DISPLAY_DATA_TYPE", "SERVICE_TIME", "BEST_KNOWN", *_LIMITS),
    *(f"{name}_SECTION" for name in _SECTIONS),
)
_KEYWORD = re.compile(r"^[ \t]*([A-Za-z][A-Za-z_0-9]*)[ \t]*:?(.*)$", re.MULTILINE)
_TYPES = ("TSP", "ATSP", "CVRP", "ACVRP", "DCVRP", "MTSP")
_MAX_MEGABYTES = 400


def read_tsplib(path: PathLike) -> Stops:
    """Anything that the solver could not honour, such as time windows, is refused by name."""
    file = _File(path)
    kind = file.word("TYPE") or "TSP"
    if kind not in _TYPES:
        raise file.refuse(f"TYPE {kind} is not supported")
    metric = file.word("EDGE_WEIGHT_TYPE")
    if metric not in (*METRICS, MATRIX):
        raise file.refuse(f"EDGE_WEIGHT_TYPE {metric or 'is missing, or'} is not supported")
    count = _dimension(file, MAX_MATRIX_STOPS if metric == MATRIX else MAX_STOPS)
    ids, coords = _nodes(file, metric, count)
    depot = _depot(file, ids)
    service = _column(file, "SERVICE_TIME_SECTION", ids)
    demand = _column(file, "DEMAND_SECTION", ids)
    if "SERVICE_TIME" in file.parts and service is None:
        service = file.number("SERVICE_TIME") * (np.arange(count) != depot)
    if kind.endswith("VRP") and demand is None:
        raise file.refuse("DEMAND_SECTION is missing")
    limits = {name: file.number(key) for key, name in _LIMITS.items() if key in file.parts}
    return Stops(
        name=file.text("NAME").strip().partition("\n")[0] or Path(path).stem,
        origin=str(path),
        ids=ids,
        metric=metric,
        coords=coords,
        matrix=_matrix(file, count) if metric == MATRIX else None,
        demand=demand,
        service=service,
        depot=depot,
        limits=limits | {"speed": 1.0},
    )


class _File:
    """`parts` has each keyword's line, and all the text up to the next keyword."""

    def __init__(self, path: PathLike) -> None:
        text = read_text(path, _MAX_MEGABYTES).replace("\r\n", "\n").replace("\r", "\n")
        self.path = path
        self.parts: dict[str, tuple[int, str]] = {}
        keywords = list(_KEYWORD.finditer(text))
        ends = [keyword.start() for keyword in keywords[1:]] + [len(text)]
        line = 1
        counted_to = 0
        for keyword, end in zip(keywords, ends, strict=False):
            line += text.count("\n", counted_to, keyword.start())
            counted_to = keyword.start()
            name = keyword[1].upper()
            if name == "EOF":
                break
            if name not in _KEYS:
                raise self.refuse(f"line {line}: {name} is not supported")
            if name in self.parts and name != "COMMENT":
                raise self.refuse(f"line {line}: {name} is given twice")
            self.parts[name] = line, text[keyword.start(2) : end]

    def refuse(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def text(self, name: str) -> str:
        _, text = self.parts.get(name, (0, ""))
        return text

    def word(self, name: str) -> str:
        """The first word of a part in capitals, or an empty string."""
        words = self.text(name).upper().split()
        return words[0] if words else ""

    def number(self, name: str) -> float:
        if len(numbers := self.flat(name)) != 1:
            raise self.refuse(f"line {self.parts[name][0]}: {name} must be one number")
        return float(numbers[0])

    def flat(self, name: str) -> np.ndarray:
        """All the numbers of a part, wherever its lines break."""
        numbers = [np.zeros(0)]
        for line, words in self._lines(name):
            try:
                numbers.append(np.array(words, float))
            except ValueError as error:
                raise self.refuse(f"line {line}: {name}: {error}") from None
        return np.concatenate(numbers)

    def rows(self, name: str, count: int, width: int) -> dict[int, list[float]]:
        """A section with a line for each node."""
        rows: dict[int, list[float]] = {}
        for line, (first, *rest) in self._lines(name):
            try:
                node = int(first)
                values = list(map(float, rest))
            except ValueError:
                values = []
            if len(values) != width:
                raise self.refuse(
                    f"line {line}: {name}: node {first} needs {width} "
                    f"number{'s' * (width > 1)}, not {' '.join(rest)!r}"
                )
            if node in rows:
                raise self.refuse(f"line {line}: node {node} is listed twice")
            rows[node] = values
        if len(rows) != count:
            raise self.refuse(f"DIMENSION is {count}, but {name} has {len(rows)} nodes")
        return rows

    def _lines(self, name: str) -> Iterator[tuple[int, list[str]]]:
        if name not in self.parts:
            raise self.refuse(f"{name} is missing")
        first, text = self.parts[name]
        numbered = enumerate(map(str.split, text.split("\n")), first)
        return ((line, words) for line, words in numbered if words)


def _dimension(file: _File, limit: int) -> int:
    count = file.number("DIMENSION")
    if not count.is_integer() or not 1 <= count <= limit:
        raise file.refuse(f"DIMENSION is {count:,g}; the limit is {limit:,} stops")
    return int(count)


def _nodes(file: _File, metric: str, count: int) -> tuple[list[int], np.ndarray | None]:
    """The ids and coordinates. Beside a matrix these are optional, and only drawn."""
    section = "NODE_COORD_SECTION"
    if metric == MATRIX and section not in file.parts:
        section = "DISPLAY_DATA_SECTION"
        if section not in file.parts:
            return list(range(1, count + 1)), None
    rows = file.rows(section, count, 3 if metric.endswith("3D") else 2)
    ids = sorted(rows)
    return ids, np.array([rows[node] for node in ids])


def _depot(file: _File, ids: list[int]) -> int | None:
    if "DEPOT_SECTION" not in file.parts:
        return None
    depots = [node for node in file.flat("DEPOT_SECTION") if node >= 0]  # It ends with -1.
    if len(depots) > 1:
        raise file.refuse(f"DEPOT_SECTION has {len(depots)} depots; only one is supported")
    if depots and depots[0] not in ids:
        raise file.refuse(f"the depot {depots[0]:g} is not a node")
    return ids.index(depots[0]) if depots else None


def _column(file: _File, section: str, ids: list[int]) -> np.ndarray | None:
    if section not in file.parts:
        return None
    rows = file.rows(section, len(ids), 1)
    if absent := [node for node in ids if node not in rows]:
        raise file.refuse(f"{section} has no node {absent[0]}")
    return np.array([rows[node][0] for node in ids])


def _matrix(file: _File, count: int) -> np.ndarray:
    layout = file.word("EDGE_WEIGHT_FORMAT")
    numbers = file.flat("EDGE_WEIGHT_SECTION")
    given = np.ones((count, count), bool)
    if triangle := re.fullmatch(r"(UPPER|LOWER)(_DIAG)?_(ROW|COL)", layout):
        side, with_diagonal, order = triangle.groups()
        given = np.triu(given, 0 if with_diagonal else 1)
        # One triangle by columns is the other by rows.
        if (side == "UPPER") != (order == "ROW"):
            given = given.T
    elif layout != "FULL_MATRIX":
        raise file.refuse(f"EDGE_WEIGHT_FORMAT {layout or 'is missing, or'} is not supported")
    if len(numbers) != given.sum():
        raise file.refuse(
            f"EDGE_WEIGHT_SECTION has {len(numbers):,} numbers, but {layout} needs {given.sum():,}"
        )
    matrix = np.zeros(given.shape)
    matrix[given] = numbers
    return np.where(given, matrix, matrix.T)
