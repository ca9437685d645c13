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


def read_tsplib(path: PathLike) -> Stops:
    """Anything that the solver could not honour, such as time windows, is refused by name."""
    file = _File(path)
    kind, metric = file.word("TYPE") or "TSP", file.word("EDGE_WEIGHT_TYPE")
    if kind not in ("TSP", "ATSP", "CVRP", "ACVRP", "DCVRP", "MTSP"):
        raise file.refuse(f"TYPE {kind} is not supported")
    if metric not in (*METRICS, MATRIX):
        raise file.refuse(f"EDGE_WEIGHT_TYPE {metric or 'is missing, or'} is not supported")
    most = MAX_MATRIX_STOPS if metric == MATRIX else MAX_STOPS
    if not (count := file.number("DIMENSION")).is_integer() or not 1 <= count <= most:
        raise file.refuse(f"DIMENSION is {count:,g}; the limit is {most:,} stops")
    count, ids = int(count), list(range(1, int(count) + 1))
    drawn = next(
        (name for name in ("NODE_COORD_SECTION", "DISPLAY_DATA_SECTION") if name in file.parts), ""
    )
    coords = None
    if metric != MATRIX or drawn:
        section = drawn if metric == MATRIX else "NODE_COORD_SECTION"
        rows = file.rows(section, count, 3 if metric.endswith("3D") else 2)
        ids = sorted(rows)
        coords = np.array([rows[node] for node in ids])

    def column(section: str) -> np.ndarray | None:
        if section not in file.parts:
            return None
        rows = file.rows(section, count, 1)
        if absent := [node for node in ids if node not in rows]:
            raise file.refuse(f"{section} has no node {absent[0]}")
        return np.array([rows[node][0] for node in ids])

    depots = (
        [node for node in file.flat("DEPOT_SECTION") if node >= 0]
        if "DEPOT_SECTION" in file.parts
        else []
    )
    if len(depots) > 1:
        raise file.refuse(f"DEPOT_SECTION has {len(depots)} depots; only one is supported")
    if depots and depots[0] not in ids:
        raise file.refuse(f"the depot {depots[0]:g} is not a node")
    service, demand = column("SERVICE_TIME_SECTION"), column("DEMAND_SECTION")
    depot = ids.index(depots[0]) if depots else None
    if "SERVICE_TIME" in file.parts and service is None:
        service = file.number("SERVICE_TIME") * (np.arange(count) != depot)
    if kind.endswith("VRP") and demand is None:
        raise file.refuse("DEMAND_SECTION is missing")
    limits = {name: file.number(key) for key, name in _LIMITS.items() if key in file.parts}
    return Stops(
        name=file.parts.get("NAME", (0, ""))[1].strip().partition("\n")[0] or Path(path).stem,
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
        text = read_text(path, 400).replace("\r\n", "\n").replace("\r", "\n")
        self.path, self.parts = path, dict[str, tuple[int, str]]()
        found, line, position = list(_KEYWORD.finditer(text)), 1, 0
        for match, end in zip(
            found, [*(one.start() for one in found[1:]), len(text)], strict=False
        ):
            line, position = line + text.count("\n", position, match.start()), match.start()
            if (name := match[1].upper()) == "EOF":
                break
            if name not in _KEYS:
                raise self.refuse(f"line {line}: {name} is not supported")
            if name in self.parts and name != "COMMENT":
                raise self.refuse(f"line {line}: {name} is given twice")
            self.parts[name] = line, text[match.start(2) : end]

    def refuse(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def word(self, name: str) -> str:
        return "".join(self.parts.get(name, (0, ""))[1].upper().split()[:1])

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
                node, values = int(first), list(map(float, rest))
            except ValueError:
                values = []
            if len(values) != width:
                raise self.refuse(
                    f"line {line}: {name}: node {first} needs {width} "
                    f"number{'s' * (width > 1)}, not {' '.join(rest)!r}"
                )
            if rows.setdefault(node, values) is not values:
                raise self.refuse(f"line {line}: node {node} is listed twice")
        if len(rows) != count:
            raise self.refuse(f"DIMENSION is {count}, but {name} has {len(rows)} nodes")
        return rows

    def _lines(self, name: str) -> Iterator[tuple[int, list[str]]]:
        if name not in self.parts:
            raise self.refuse(f"{name} is missing")
        first, text = self.parts[name]
        numbered = enumerate(map(str.split, text.split("\n")), first)
        return ((line, words) for line, words in numbered if words)


def _matrix(file: _File, count: int) -> np.ndarray:
    layout, numbers = file.word("EDGE_WEIGHT_FORMAT"), file.flat("EDGE_WEIGHT_SECTION")
    given = np.ones((count, count), bool)
    if triangle := re.fullmatch(r"(UPPER|LOWER)(_DIAG)?_(ROW|COL)", layout):
        # One triangle by columns is the other by rows.
        given = np.triu(given, 0 if triangle[2] else 1)
        given = given if (triangle[1] == "UPPER") == (triangle[3] == "ROW") else given.T
    elif layout != "FULL_MATRIX":
        raise file.refuse(f"EDGE_WEIGHT_FORMAT {layout or 'is missing, or'} is not supported")
    if len(numbers) != given.sum():
        raise file.refuse(
            f"EDGE_WEIGHT_SECTION has {len(numbers):,} numbers, but {layout} needs {given.sum():,}"
        )
    matrix = np.zeros(given.shape)
    matrix[given] = numbers
    return np.where(given, matrix, matrix.T)
