"""Reading and writing whole files."""

import contextlib
import functools
import math
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import charset_normalizer

from maintlog.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def read_bytes(path: PathLike, most_megabytes: int, most_rows: float = math.inf) -> bytes:
    """The file's content, unless it is over a limit. Rows are the lines after the first."""
    most = most_megabytes * 10**6
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe.
            if most_rows < size <= most:
                blocks = iter(functools.partial(file.read, 2**20), b"")
                if sum(block.count(b"\n") for block in blocks) - 1 > most_rows:
                    raise InputError(f"{path}: more than the limit of {most_rows:,} rows")
                file.seek(0)
            data = b"" if size > most else file.read(size or most + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if max(size, len(data)) > most:
        raise InputError(f"{path}: larger than the limit of {most_megabytes:,} MB")
    return data


def decode(data: bytes, path: PathLike) -> str:
    """Text in UTF-8, UTF-16 or Windows-1252, made `even`."""
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None:
        raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252")
    return even(str(match))


def even(text: str) -> str:
    """With accents composed and plain spaces, so that names which look alike match."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def read_text(path: PathLike, most_megabytes: int) -> str:
    return decode(read_bytes(path, most_megabytes), path)


def protect(targets: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Refuses to write over a file among `inputs`."""
    files = [one for one in inputs if isinstance(one, str | os.PathLike) and os.path.exists(one)]
    for target in filter(os.path.exists, targets):
        if any(os.path.samefile(file, target) for file in files):
            raise InputError(f"{target}: is an input of this command; write to another file")


def make_folder(path: PathLike) -> None:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be used as a folder: {error.strerror}") from error


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a file to write, which becomes `path` only once the block has succeeded."""
    target = Path(path)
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
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
