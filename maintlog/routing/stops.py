"""One instance from a user's file: TSPLIB, or a table of x and y."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, read_text
from maintlog.io.tables import read_table

MOST_STOPS = 20_000

_COLUMNS = {"id": ("stop", "node", "name", "asset"), "x": (), "y": ()}
_TSPLIB_SUFFIXES = (".tsp", ".atsp", ".vrp")


@dataclasses.dataclass(frozen=True)
class Stops:
    """Points to visit.

    Attributes:
        ids: The file's own: numbers in TSPLIB, text in a table.
        coords: `float64[n, 2]`, in the file's units.
        rounded: Whether each edge is rounded to a whole number, as TSPLIB's EUC_2D is.
        others: A table's other columns, as `(heading, cells)`.
    """

    name: str
    ids: list[int] | list[str]
    coords: np.ndarray
    rounded: bool = False
    others: tuple[tuple[str, list[str]], ...] = ()

    def legs(self, tour: np.ndarray) -> np.ndarray:
        """The distance from each stop of `tour` to the next, and from the last to the first."""
        lengths = leg_lengths(self.coords, tour)
        return np.floor(lengths + 0.5).astype(np.int64) if self.rounded else lengths


def leg_lengths(coords: np.ndarray, tours: np.ndarray) -> np.ndarray:
    """`float64[..., n]`, from `[..., n, 2]` coordinates and `[..., n]` closed tours."""
    visited = np.take_along_axis(np.asarray(coords, np.float64), tours[..., None], axis=-2)
    return np.hypot(*np.moveaxis(np.roll(visited, -1, axis=-2) - visited, -1, 0))


def check_coords(coords: object, axes: int, origin: PathLike) -> np.ndarray:
    """`coords` as finite `float64[..., n, 2]` with that many axes."""
    array = np.asarray(coords)
    if (
        array.dtype.kind not in "fiu"
        or array.ndim != axes
        or array.shape[-1] != 2
        or not array.size
    ):
        shape = "[instances, stops, 2]" if axes == 3 else "[stops, 2]"
        raise InputError(
            f"{origin}: coordinates must be numbers of shape {shape}, "
            f"not {array.dtype}{list(array.shape)}"
        )
    if array.shape[-2] > MOST_STOPS:
        raise InputError(f"{origin}: more than the limit of {MOST_STOPS:,} stops")
    if not np.all(np.abs(array) < 1e14):
        raise InputError(f"{origin}: a coordinate is not finite, or beyond 1e14")
    return array.astype(np.float64)


def read_stops(path: PathLike) -> Stops:
    """Reads TSPLIB from a `.tsp` file, and a table from any other."""
    stops = (
        _read_tsplib(path) if Path(path).suffix.lower() in _TSPLIB_SUFFIXES else _read_table(path)
    )
    check_coords(stops.coords, 2, path)
    return stops


def _read_table(path: PathLike) -> Stops:
    table = read_table(path, _COLUMNS, ("x", "y"), MOST_STOPS)
    ids = (
        table.ids("id")
        if "id" in table.columns
        else [str(row + 1) for row in range(len(table.rows))]
    )
    others = tuple(
        (heading, [row[column] for row in table.rows])
        for column, heading in enumerate(table.header)
        if column not in table.columns.values()
    )
    return Stops(Path(path).stem, ids, table.numbers("x", "y", labels=ids), others=others)


def _read_tsplib(path: PathLike) -> Stops:
    header: dict[str, str] = {}
    sections: dict[str, list[tuple[int, str]]] = {}
    section = None
    for number, line in enumerate(map(str.strip, read_text(path, 20).splitlines()), 1):
        if line.upper() == "EOF":
            break
        if keyword := re.fullmatch(r"([A-Za-z_]+)\s*(?::\s*(.*))?", line):
            name = keyword[1].upper()
            header[name] = keyword[2] or ""
            section = sections.setdefault(name, []) if name.endswith("_SECTION") else None
        elif line and section is not None:
            section.append((number, line))
    for name, supported in (("TYPE", "TSP"), ("EDGE_WEIGHT_TYPE", "EUC_2D")):
        if (given := header.get(name, "").upper().split()[:1]) != [supported]:
            raise InputError(
                f"{path}: {name} is {''.join(given) or 'missing'}; only {supported} is supported"
            )
    if unknown := sections.keys() - {"NODE_COORD_SECTION", "DISPLAY_DATA_SECTION"}:
        raise InputError(f"{path}: {min(unknown)} is not supported")
    points: dict[int, tuple[float, float]] = {}
    for number, line in sections.get("NODE_COORD_SECTION", []):
        try:
            node, x, y = line.split()
            if int(node) in points:
                raise InputError(f"node {node} is listed twice")
            points[int(node)] = float(x), float(y)
        except ValueError as error:
            cause = (
                error
                if isinstance(error, InputError)
                else f"expected a node, x and y, not {line!r}"
            )
            raise InputError(f"{path}: line {number}: {cause}") from None
    if header.get("DIMENSION", "").lstrip("0") != str(len(points)):
        raise InputError(
            f"{path}: DIMENSION is {header.get('DIMENSION', 'missing')}, "
            f"but NODE_COORD_SECTION has {len(points)} nodes"
        )
    return Stops(
        header.get("NAME") or Path(path).stem,
        list(points),
        np.array(list(points.values())),
        rounded=True,
    )
