"""Reading and writing whole files. Every failure is an `InputError` that names the file."""

import contextlib
import glob
import gzip
import math
import os
import re
import unicodedata
import zlib
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from maintlog.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_MEGABYTE = 10**6
_MOST_OWN_MEGABYTES = 2000
_BLOCK_BYTES = 2**23


def read_bytes(path: PathLike, most_megabytes: int) -> bytes:
    """The file's content. One over the limit is refused before it is held in memory."""
    return b"".join(_blocks(path, most_megabytes, math.inf))


def text_blocks(path: PathLike, most_megabytes: int, most_rows: float) -> Iterator[str]:
    """The text of a file of any size, some megabytes of whole lines at a time.

    Rows are the lines after the first.
    """
    blocks = _blocks(path, most_megabytes, most_rows)
    for block in blocks:
        # UTF-16, with its zero bytes, cannot be cut at the byte of a line end.
        yield decode(block + b"".join(blocks) if b"\0" in block else block, path)


def _blocks(path: PathLike, most_megabytes: int, most_rows: float) -> Generator[bytes]:
    """Each ends with a line. A `.gz` file is unpacked, and the limits hold for what it holds."""
    bytes_left = most_megabytes * _MEGABYTE
    too_large = InputError(f"{path}: larger than the limit of {most_megabytes:,} MB")
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # That of a pipe is 0.
            if size > bytes_left:
                raise too_large
            is_packed = str(path).lower().endswith(".gz")
            # A row takes at least a byte, so the rows of a small file need no counting.
            if size > most_rows and not is_packed and _count_lines(file) - 1 > most_rows:
                raise InputError(f"{path}: more than the limit of {most_rows:,} rows")
            stream = gzip.GzipFile(fileobj=file) if is_packed else file
            while block := stream.read(_BLOCK_BYTES) + stream.readline(bytes_left + 1):
                bytes_left -= len(block)
                if bytes_left < 0:
                    raise too_large
                yield block
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _count_lines(file: BinaryIO) -> int:
    """Reads through the file in blocks, and rewinds it."""
    lines = 0
    while block := file.read(_BLOCK_BYTES):
        lines += block.count(b"\n")
    file.seek(0)
    return lines


def decode(data: bytes, path: PathLike) -> str:
    """Normalised text from UTF-8, UTF-16 or Windows-1252. `path` is for the message."""
    if data.isascii():
        return data.decode()  # Most files are, and the import takes a tenth of a second.
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None:
        raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252")
    return normalise_text(text)


def normalise_text(text: str) -> str:
    """With accents composed and plain spaces, so that names which look alike match."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def read_text(path: PathLike, most_megabytes: int) -> str:
    """The file's text, as `decode` gives it."""
    return decode(read_bytes(path, most_megabytes), path)


def protect(targets: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Refuses to write over a file among `inputs`. Those that are not paths are passed over.

    An input may also be a pattern, or a folder of tables.
    """
    input_paths = [source for source in inputs if isinstance(source, str | os.PathLike)]
    input_files = [file for path in input_paths for file in _files_of(str(path))]
    for target in filter(os.path.exists, targets):
        if any(os.path.samefile(file, target) for file in filter(os.path.exists, input_files)):
            raise InputError(f"{target}: is an input of this command; write to another file")


def _files_of(path: str) -> list[str]:
    """The file itself, or all that a pattern matches or a folder holds, unless that is a run."""
    if os.path.isdir(path) and not os.path.exists(os.path.join(path, "run.json")):
        return glob.glob(os.path.join(glob.escape(path), "**"), recursive=True)
    return [path] if os.path.exists(path) else glob.glob(path, recursive=True)


def protect_unrelated(target: PathLike, marks: Iterable[str]) -> None:
    """Refuses to replace a file that lacks any of the `marks`, patterns that ours would match."""
    if os.path.exists(target):
        with contextlib.closing(_blocks(target, _MOST_OWN_MEGABYTES, math.inf)) as blocks:
            start = decode(next(blocks, b""), target)
        if start and not all(re.search(mark, start) for mark in marks):
            raise InputError(
                f"{target}: was not written by maintlog, and would be replaced; move it, or write "
                "to another folder"
            )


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
