"""Reading and writing whole files. Every failure is an `InputError` that names the file."""

import contextlib
import math
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

import charset_normalizer

from maintlog.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_MEGABYTE = 10**6
_BLOCK_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bytes(path: PathLike, most_megabytes: int, most_rows: float = math.inf) -> bytes:
    """The file's content. One over a limit is refused before it is held in memory.

    Rows are the lines after the first.
    """
    most_bytes = most_megabytes * _MEGABYTE
    too_large = InputError(f"{path}: larger than the limit of {most_megabytes:,} MB")
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > most_bytes:
                raise too_large
            # A row takes at least a byte, so the rows of a small file need no counting.
            if size > most_rows and _count_lines(file) - 1 > most_rows:
                raise InputError(f"{path}: more than the limit of {most_rows:,} rows")
            # A pipe has a size of 0, and is read to just past the limit.
            data = file.read(size or most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(data) > most_bytes:
        raise too_large
    return data


def _count_lines(file: BinaryIO) -> int:
    """Reads through the file in blocks, and rewinds it."""
    lines = 0
    while block := file.read(_BLOCK_BYTES):
        lines += block.count(b"\n")
    file.seek(0)
    return lines


def decode(data: bytes, path: PathLike) -> str:
    """Normalised text from UTF-8, UTF-16 or Windows-1252. `path` is for the message."""
    # The threshold lets through text that looks nothing like a language, as tables of numbers do.
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252")
    return normalise_text(str(match))


def normalise_text(text: str) -> str:
    """With accents composed and plain spaces, so that names which look alike match."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def read_text(path: PathLike, most_megabytes: int) -> str:
    """The file's text, as `decode` gives it."""
    return decode(read_bytes(path, most_megabytes), path)


def protect(targets: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Refuses to write over a file among `inputs`. Those that are not paths are passed over."""
    input_paths = [source for source in inputs if isinstance(source, str | os.PathLike)]
    input_files = list(filter(os.path.exists, input_paths))
    for target in filter(os.path.exists, targets):
        if any(os.path.samefile(file, target) for file in input_files):
            raise InputError(f"{target}: is an input of this command; write to another file")


def make_folder(path: PathLike) -> None:
    """Makes the folder and its parents, where they do not exist yet."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be used as a folder: {error.strerror}") from error


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """An atomic write: yields a file that becomes `path` only once the block has succeeded."""
    target = Path(path)
    # It keeps the suffix, from which some writers take the format.
    draft = target.with_name(f".{os.getpid()}.draft.{target.name}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_text(path: PathLike, text: str) -> None:
    """Writes UTF-8 atomically, with the line ends as they are."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
