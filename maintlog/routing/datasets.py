"""Sets of instances of one size, for evaluation."""

import re
import zipfile
import zlib
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.io.files import PathLike
from maintlog.routing.stops import check_coords

_MOST_BYTES = 10**9


class Dataset(NamedTuple):
    """`coords` is `[instances, n, 2]`; `reference` is the best known lengths, if any."""

    coords: np.ndarray
    reference: np.ndarray | None = None


def load_dataset(source: Dataset | np.ndarray | PathLike) -> Dataset:
    """From arrays, an `.npz` file of `coords` and perhaps `reference`, or a name like `tsp100`.

    A name gives the standard 10,000 test instances of that size (Kool et al., 2019).
    """
    origin = "the instances"
    if isinstance(source, str) and (named := re.fullmatch(r"tsp(\d+)", source)):
        check_range("the size of a standard set", int(named[1]), 1, 1000)
        return Dataset(np.random.RandomState(1234).uniform(size=(10_000, int(named[1]), 2)))
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        origin, source = str(source), _read(str(source))
    coords, reference = source if isinstance(source, Dataset) else Dataset(source)
    coords = check_coords(coords, 3, origin)
    if reference is not None:
        reference = np.asarray(reference)
        if (
            reference.dtype.kind not in "fiu"
            or reference.shape != coords.shape[:1]
            or not np.all(np.isfinite(reference) & (reference > 0))
        ):
            raise InputError(f"{origin}: reference must hold one positive length for each instance")
    return Dataset(coords, reference)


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
    if "demand" in arrays:
        raise InputError(f"{path}: has demands, but only the TSP is supported")
    if "coords" not in arrays:
        raise InputError(f"{path}: has no array named coords")
    return Dataset(arrays["coords"], arrays.get("reference"))
