"""Sets of instances of one size, for evaluation."""

import re
import zipfile
import zlib
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.io.files import PathLike
from maintlog.routing.problem.stops import MOST_STOPS, as_numbers
from maintlog.routing.two_opt.instance import LEAST_STOPS, MOST_DEMAND, standard_capacity

_MOST_BYTES = 10**9
_STANDARD = 10_000


class Dataset(NamedTuple):
    """With `demand` or `salesmen`, each instance's first node is its depot.

    Attributes:
        coords: `[instances, n, 2]`.
        reference: The best known costs, if any.
        demand: `[instances, n]`, for the CVRP.
        capacity: Of all its vehicles.
        salesmen: For the mTSP.
    """

    coords: np.ndarray
    reference: np.ndarray | None = None
    demand: np.ndarray | None = None
    capacity: float | None = None
    salesmen: int | None = None

    @property
    def kind(self) -> str:
        return "cvrp" if self.demand is not None else "mtsp" if self.salesmen else "tsp"

    def head(self, count: int | None) -> "Dataset":
        rows = {name: getattr(self, name) for name in ("coords", "reference", "demand")}
        return self._replace(
            **{name: array[:count] for name, array in rows.items() if array is not None}
        )


def load_dataset(source: Dataset | np.ndarray | PathLike, salesmen: int | None = None) -> Dataset:
    """From arrays, an `.npz` file with the fields of `Dataset`, or a name.

    `tsp100` and `cvrp50` are the standard 10,000 test instances of their size (Kool et al., 2019).
    `mtsp100` is drawn as a TSP with one more node, and has two salesmen by default.
    """
    origin = "the instances"
    if isinstance(source, str) and (named := re.fullmatch(r"(tsp|mtsp|cvrp)(\d+)", source)):
        check_range("the size of a standard set", int(named[2]), 1, 1000)
        origin, source = source, _standard(named[1], int(named[2]))
    elif isinstance(source, str) or hasattr(source, "__fspath__"):
        origin, source = str(source), _read(str(source))
    dataset = source if isinstance(source, Dataset) else Dataset(source)
    if salesmen is not None and salesmen != dataset.salesmen:
        dataset = dataset._replace(salesmen=salesmen, reference=None)
    return _checked(dataset, origin)


def _standard(kind: str, size: int) -> Dataset:
    random = np.random.RandomState(1234)
    if kind != "cvrp":
        depot = kind == "mtsp"
        return Dataset(
            random.uniform(size=(_STANDARD, size + depot, 2)), salesmen=2 if depot else None
        )
    depots, customers = (random.uniform(size=(_STANDARD, count, 2)) for count in (1, size))
    demand = np.pad(random.randint(1, MOST_DEMAND + 1, (_STANDARD, size)), ((0, 0), (1, 0)))
    return Dataset(np.concatenate([depots, customers], 1), None, demand, standard_capacity(size))


def _checked(dataset: Dataset, origin: str) -> Dataset:
    def require(sound: object, cause: str) -> None:
        if not np.all(sound):  # type: ignore[call-overload]
            raise InputError(f"{origin}: {cause}")

    coords, reference, demand, capacity, salesmen = (
        None if value is None else as_numbers(value, name, origin)
        for name, value in dataset._asdict().items()
    )
    assert coords is not None
    shape = f"coords must have the shape [instances, stops, 2], not {list(coords.shape)}"
    require(coords.ndim == 3 and coords.shape[2] == 2 and coords.size, shape)
    require(coords.shape[1] <= MOST_STOPS, f"more than the limit of {MOST_STOPS:,} stops")
    require(np.abs(coords) < 1e14, "a coordinate is not finite, or beyond 1e14")
    if reference is not None:
        sound = reference.shape == coords.shape[:1] and np.isfinite(reference) & (reference > 0)
        require(sound, "reference must hold one positive cost for each instance")
    if demand is not None:
        require(salesmen is None, "has demands, so it takes no salesmen")
        require(demand.shape == coords.shape[:2], "demand must have the shape [instances, stops]")
        require(
            capacity is not None
            and capacity.size
            and (capacity == capacity.flat[0]) & (capacity > 0),
            "needs one positive capacity",
        )
        assert capacity is not None
        require(
            (demand >= 0) & (demand <= capacity.flat[0]) & np.isfinite(demand),
            "a demand is negative or above the capacity",
        )
        require(demand[:, 0] == 0, "the first node is the depot, and must have no demand")
    if salesmen is not None:
        most = (coords.shape[1] - 1) // LEAST_STOPS
        require(salesmen.size == 1 and 1 <= salesmen <= most, f"salesmen must be from 1 to {most}")
    return Dataset(
        coords,
        reference,
        demand,
        None if demand is None or capacity is None else float(capacity.flat[0]),
        None if salesmen is None else int(salesmen.flat[0]),
    )


def _read(path: str) -> Dataset:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > _MOST_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {_MOST_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}; give an .npz file or a name such as tsp100"
        ) from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as an .npz file: {error}") from error
    if "coords" not in arrays:
        raise InputError(f"{path}: has no array named coords")
    return Dataset(**{name: arrays[name] for name in Dataset._fields if name in arrays})
