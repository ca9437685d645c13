"""Reads TSPLIB and VRPLIB files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, read_text
from maintlog.routing.problem.crews import ANYWHERE, Crews
from maintlog.routing.problem.metrics import MATRIX, METRICS
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS, MAX_STOPS, Stops

_NODE_SECTIONS = (
    *("NODE_COORD", "DISPLAY_DATA", "EDGE_WEIGHT", "DEMAND", "DEPOT", "SERVICE_TIME"),
    *("TIME_WINDOW", "PRIZE"),
)
_LIMITS = {
    "CAPACITY": "capacity",
    "VEHICLES": "vehicles",
    "SALESMEN": "salesmen",
    "DISTANCE": "shift",  # The classic sets count service times toward it.
    "VEHICLES_MAX_DURATION": "shift",
    "VEHICLES_MAX_DISTANCE": "max_distance",
}
_VEHICLE_TERMS = {
    "CAPACITY": "capacity",
    "VEHICLES_MAX_DURATION": "max_duration",
    "VEHICLES_MAX_DISTANCE": "max_distance",
    "VEHICLES_FIXED_COST": "fixed_cost",
    "VEHICLES_UNIT_DISTANCE_COST": "distance_cost",
}
"""Each is one number for all vehicles or, as a section, one for each."""
_VEHICLE_DEPOTS = "VEHICLES_DEPOT_SECTION"
_ALLOWED_CLIENTS = "VEHICLES_ALLOWED_CLIENTS_SECTION"
_CREW_KEYS = (
    *(_VEHICLE_DEPOTS, _ALLOWED_CLIENTS, "VEHICLES_FIXED_COST", "VEHICLES_UNIT_DISTANCE_COST"),
    *(f"{name}_SECTION" for name in _VEHICLE_TERMS),
)
"""With any of these, vehicles are more than a number of like ones."""
_KEYS = (
    *("NAME", "COMMENT", "TYPE", "DIMENSION", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT"),
    *("NODE_COORD_TYPE", "DISPLAY_DATA_TYPE", "SERVICE_TIME", "BEST_KNOWN", *_LIMITS, *_CREW_KEYS),
    *(f"{name}_SECTION" for name in _NODE_SECTIONS),
)
_KEYWORD = re.compile(r"^[ \t]*([A-Za-z][A-Za-z_0-9]*)[ \t]*:?(.*)$", re.MULTILINE)
_TYPES = re.compile(r"[AM]?TSP(TW)?|(A|D|C|MD|HF|SD|PC)*VRP(TW)?|OVRP")
_MAX_MEGABYTES = 400


def read_tsplib(path: PathLike) -> Stops:
    """Anything that the solver could not honour, such as fixed edges, is refused by name."""
    file = _File(path)
    kind = file.word("TYPE") or "TSP"
    if not _TYPES.fullmatch(kind):
        raise file.refuse(f"TYPE {kind} is not supported")
    metric = file.word("EDGE_WEIGHT_TYPE")
    if metric not in (*METRICS, MATRIX):
        raise file.refuse(f"EDGE_WEIGHT_TYPE {metric or 'is missing, or'} is not supported")
    count = _dimension(file, MAX_MATRIX_STOPS if metric == MATRIX else MAX_STOPS)
    ids, coords = _nodes(file, metric, count)
    depots = _depots(file, ids)
    (service,) = _columns(file, "SERVICE_TIME_SECTION", ids)
    (demand,) = _columns(file, "DEMAND_SECTION", ids)
    (prize,) = _columns(file, "PRIZE_SECTION", ids)
    if "SERVICE_TIME" in file.parts and service is None:
        service = file.number("SERVICE_TIME") * ~np.isin(np.arange(count), depots)
    if "CVRP" in kind and not kind.startswith("PC") and demand is None:
        raise file.refuse("DEMAND_SECTION is missing")
    earliest, latest = _columns(file, "TIME_WINDOW_SECTION", ids, 2)
    limits = _limits(file)
    crews = _crews(file, ids, depots, limits, is_open=kind == "OVRP")
    return Stops(
        name=file.text("NAME").strip().partition("\n")[0] or Path(path).stem,
        origin=str(path),
        ids=ids,
        metric=metric,
        coords=coords,
        matrix=_matrix(file, count) if metric == MATRIX else None,
        demand=demand,
        service=service,
        depot=depots if len(depots) > 1 else next(iter(depots), None),
        limits=({} if crews else limits) | {"speed": 1.0},
        earliest=earliest,
        latest=latest,
        # As in PyVRP's dialect, a customer without a prize must be served.
        prize=None if prize is None else np.where(prize == 0, np.inf, prize),
        crews=crews,
        allowed=_allowed(file, ids, len(crews)) if crews else None,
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

    def rows(self, name: str, count: int, width: int | None) -> dict[int, list[float]]:
        """A section with a line for each node or vehicle, of `width` numbers or of any number."""
        what, total = ("vehicle", "VEHICLES") if name in _CREW_KEYS else ("node", "DIMENSION")
        rows: dict[int, list[float]] = {}
        for line, (first, *rest) in self._lines(name):
            try:
                node = int(first)
                values = list(map(float, rest))
            except ValueError:
                values = None
            if values is None or width not in (None, len(values)):
                raise self.refuse(
                    f"line {line}: {name}: {what} {first} needs {width or 'only'} "
                    f"number{'s' * (width != 1)}, not {' '.join(rest)!r}"
                )
            if node in rows:
                raise self.refuse(f"line {line}: {what} {node} is listed twice")
            rows[node] = values
        if len(rows) != count:
            raise self.refuse(f"{total} is {count}, but {name} has {len(rows)} {what}s")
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


def _depots(file: _File, ids: list[int]) -> tuple[int, ...]:
    if "DEPOT_SECTION" not in file.parts:
        return ()
    nodes = file.flat("DEPOT_SECTION")
    return tuple(_positions(file, "DEPOT_SECTION", nodes[nodes >= 0], ids))  # It ends with -1.


def _positions(file: _File, section: str, nodes: Any, ids: list[int]) -> list[int]:
    if not (is_known := np.isin(nodes, ids)).all():
        raise file.refuse(f"{section}: {nodes[is_known.argmin()]:g} is not a node")
    return np.searchsorted(ids, nodes).tolist()


def _columns(file: _File, section: str, ids: Sequence[int], width: int = 1) -> list[Any]:
    """A section's columns in the order of `ids`, or a None for each if it is absent."""
    if section not in file.parts:
        return [None] * width
    return list(np.array(_ordered_rows(file, section, ids, width)).T)


def _ordered_rows(
    file: _File, section: str, ids: Sequence[int], width: int | None
) -> list[list[float]]:
    rows = file.rows(section, len(ids), width)
    if absent := [number for number in ids if number not in rows]:
        raise file.refuse(f"{section} has no line for {absent[0]}")
    return [rows[number] for number in ids]


def _limits(file: _File) -> dict[str, float]:
    """Where two keywords limit the same thing, both hold."""
    limits: dict[str, float] = {}
    for key, name in _LIMITS.items():
        if key in file.parts:
            limits[name] = min(file.number(key), limits.get(name, np.inf))
    return limits


def _crews(
    file: _File, ids: list[int], depots: tuple[int, ...], limits: dict[str, float], is_open: bool
) -> Crews | None:
    """The vehicles one by one, unless a number of like ones says it all."""
    if not is_open and file.parts.keys().isdisjoint(_CREW_KEYS):
        return None
    count = float(limits.get("vehicles", max(len(ids) - 1, 1)))
    if not count.is_integer() or not 1 <= count <= MAX_STOPS:
        raise file.refuse(f"VEHICLES is {count:,g}; the limit is {MAX_STOPS:,}")
    numbers = range(1, int(count) + 1)
    terms: dict[str, Any] = {}
    for key, name in _VEHICLE_TERMS.items():
        if f"{key}_SECTION" in file.parts:
            (terms[name],) = _columns(file, f"{key}_SECTION", numbers)
        elif key in file.parts:
            terms[name] = file.number(key)
    shift = limits.get("shift", np.inf)
    terms["max_duration"] = np.minimum(terms.get("max_duration", np.inf), shift)
    start: Any = np.resize(depots or (0,), len(numbers))
    if _VEHICLE_DEPOTS in file.parts:
        (homes,) = _columns(file, _VEHICLE_DEPOTS, numbers)
        start = _positions(file, _VEHICLE_DEPOTS, homes, ids)
    try:
        return Crews(numbers, start, ANYWHERE if is_open else start, **terms)
    except InputError as error:
        raise file.refuse(str(error)) from None


def _allowed(file: _File, ids: list[int], vehicles: int) -> np.ndarray | None:
    if _ALLOWED_CLIENTS not in file.parts:
        return None
    allowed = np.zeros((len(ids), vehicles), bool)
    rows = _ordered_rows(file, _ALLOWED_CLIENTS, range(1, vehicles + 1), None)
    for vehicle, clients in enumerate(rows):
        allowed[_positions(file, _ALLOWED_CLIENTS, clients, ids), vehicle] = True
    return allowed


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
