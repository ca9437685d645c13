"""Sets of instances of one size, for evaluation."""

import os
import re
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.io.files import PathLike
from maintlog.routing.problem.standard import MAX_DEMAND, MIN_SALESMAN_STOPS, standard_capacity
from maintlog.routing.problem.stops import MAX_COORDINATE, MAX_STOPS, Stops, as_numbers

_MAX_BYTES = 10**9
# The standard sets are those that Kool et al. (2019) draw.
_STANDARD_INSTANCES = 10_000
_STANDARD_SEED = 1234
_MAX_STANDARD_SIZE = 1000
_DEFAULT_SALESMEN = 2


class Dataset(NamedTuple):
    """`B` instances of `n` nodes. With `demand` or `salesmen`, each one's first node is its depot.

    Attributes:
        coords: `[B, n, 2]`, in any unit.
        reference: `[B]`, the best known costs, if any.
        demand: `[B, n]`, for the CVRP.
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
        """`tsp`, `mtsp` or `cvrp`."""
        if self.demand is not None:
            return "cvrp"
        return "mtsp" if self.salesmen else "tsp"

    def head(self, count: int | None) -> "Dataset":
        """Shortens the set.

        Args:
            count: How many instances to keep. None keeps all.

        Returns:
            A set of the first ones.
        """
        arrays = {name: getattr(self, name) for name in ("coords", "reference", "demand")}
        kept = {name: array[:count] for name, array in arrays.items() if array is not None}
        return self._replace(**kept)

    def stops(self, index: int) -> Stops:
        """One instance, in the form that `solve` takes.

        Args:
            index: Its position in the set.

        Returns:
            Stops whose ids are their positions, with the set's capacity or salesmen as limits.
        """
        name = f"instance {index}"
        limits = {"capacity": self.capacity, "salesmen": self.salesmen}
        return Stops(
            name=name,
            origin=name,
            ids=list(range(self.coords.shape[1])),
            coords=self.coords[index],
            demand=None if self.demand is None else self.demand[index],
            depot=0,
            limits={limit: value for limit, value in limits.items() if value is not None},
        )


def load_dataset(source: Dataset | np.ndarray | PathLike, salesmen: int | None = None) -> Dataset:
    """Reads or draws a set of instances, and checks it.

    Args:
        source: A `Dataset`, `[B, n, 2]` coordinates, an `.npz` file with the fields of `Dataset`,
            or a name. `tsp100` and `cvrp50` are the standard 10,000 test instances of their size
            (Kool et al., 2019). `mtsp100` is drawn as a TSP with one more node, for two salesmen.
        salesmen: Makes it an mTSP with so many. References for another number are dropped.

    Returns:
        The set, in float64.

    Raises:
        InputError: If the file cannot be read, or an array has the wrong shape or values.
    """
    origin = str(source) if isinstance(source, str | os.PathLike) else "the instances"
    if isinstance(source, str) and (name := re.fullmatch(r"(tsp|mtsp|cvrp)(\d+)", source)):
        dataset = _standard_set(name[1], int(name[2]))
    elif isinstance(source, str | os.PathLike):
        dataset = _read(origin)
    else:
        dataset = source if isinstance(source, Dataset) else Dataset(source)
    if salesmen is not None and salesmen != dataset.salesmen:
        dataset = dataset._replace(salesmen=salesmen, reference=None)
    return _validate(dataset, origin)


def _standard_set(kind: str, size: int) -> Dataset:
    check_range("the size of a standard set", size, 1, _MAX_STANDARD_SIZE)
    random = np.random.RandomState(_STANDARD_SEED)

    def points(count: int) -> np.ndarray:
        return random.uniform(size=(_STANDARD_INSTANCES, count, 2))

    if kind == "tsp":
        return Dataset(points(size))
    if kind == "mtsp":
        return Dataset(points(size + 1), salesmen=_DEFAULT_SALESMEN)
    depots = points(1)
    coords = np.concatenate([depots, points(size)], axis=1)
    demand = random.randint(1, MAX_DEMAND + 1, (_STANDARD_INSTANCES, size))
    demand = np.pad(demand, ((0, 0), (1, 0)))
    return Dataset(coords, demand=demand, capacity=standard_capacity(size))


def _validate(dataset: Dataset, origin: str) -> Dataset:
    def require(is_valid: Any, cause: str) -> None:
        if not np.all(is_valid):
            raise InputError(f"{origin}: {cause}")

    coords, reference, demand, capacities, crew = (
        None if value is None else as_numbers(value, name, origin)
        for name, value in dataset._asdict().items()
    )
    assert coords is not None
    require(
        coords.ndim == 3 and coords.shape[2] == 2 and coords.size,
        f"coords must have the shape [instances, stops, 2], not {list(coords.shape)}",
    )
    instances, nodes, _ = coords.shape
    require(nodes <= MAX_STOPS, f"more than the limit of {MAX_STOPS:,} stops")
    require(np.abs(coords) < MAX_COORDINATE, "a coordinate is not finite, or beyond 1e14")
    if reference is not None:
        is_valid = reference.shape == (instances,) and np.isfinite(reference) & (reference > 0)
        require(is_valid, "reference must hold one positive cost for each instance")
    capacity = salesmen = None
    if demand is not None:
        require(crew is None, "has demands, so it takes no salesmen")
        require(demand.shape == (instances, nodes), "demand must have the shape [instances, stops]")
        distinct = np.unique([] if capacities is None else capacities)
        require(len(distinct) == 1 and distinct > 0, "needs one positive capacity")
        capacity = float(distinct[0])
        fits = (demand >= 0) & (demand <= capacity) & np.isfinite(demand)
        require(fits, "a demand is negative or above the capacity")
        require(demand[:, 0] == 0, "the first node is the depot, and must have no demand")
    if crew is not None:
        limit = (nodes - 1) // MIN_SALESMAN_STOPS
        require(crew.size == 1 and 1 <= crew <= limit, f"salesmen must be from 1 to {limit}")
        salesmen = int(crew.flat[0])
    return Dataset(coords, reference, demand, capacity, salesmen)


def _read(path: str) -> Dataset:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > _MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {_MAX_BYTES:,} bytes")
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
