"""NASA's C-MAPSS turbofan data: its layout, and its download."""

import hashlib
import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, replacing

HEADER = (
    *("unit", "cycle"),
    *(f"setting_{number}" for number in range(1, 4)),
    *(f"sensor_{number}" for number in range(1, 22)),
)
SUBSETS = ("FD001", "FD002", "FD003", "FD004")
URLS = (
    "https://data.nasa.gov/docs/legacy/CMAPSSData.zip",
    "https://zenodo.org/records/15346912/files/CMAPSSData.zip",
)
SHA256 = {
    "train_FD001.txt": "963b5e22825b34d8b21c69e1aeb4af3e647050eb672ee8834ba4b5d91d2de0f8",
    "train_FD002.txt": "dac6c4dbc4e7c1bdeb5747da3d313d05c395bb99801b44a002b26a2ba13d788f",
    "train_FD003.txt": "2abbe9968cc5e8eb091980f51b20f62bb4127336d3482cb52071d53bf23329e2",
    "train_FD004.txt": "27ef6160b6a1dcb2613a88de9c239f763b223f02cdc41dc5cdedc5dc189b6218",
    "test_FD001.txt": "3cda7109ce17bafb5443f2ac926cfcf88154b941b8c4cf95eb55d1ddd6f52851",
    "test_FD002.txt": "de7b5bf7e998a985c378488480528b7c02cff1406a46740def362dda8d9b4e02",
    "test_FD003.txt": "299babd63c8d987cef079c4a425429f33b3a34797d803bbe2ad48c29dbd0d790",
    "test_FD004.txt": "1dc675fff0624bac10786927c6715b37d1297657137400d2b1a3138d777a3ba5",
    "RUL_FD001.txt": "a19c8ec94931949d0485bdc35118206e9c81c4547b422efb9cf86f4ceddbceca",
    "RUL_FD002.txt": "c851dd96a6ea6998d3c4a8f834d3c8013aa90e93a6ed950dc826ad0655b2906b",
    "RUL_FD003.txt": "df1e0566306b174a2de41c67a3e7a51877889598b78643fc3e5685259091b7cb",
    "RUL_FD004.txt": "196b836b85a95ac7fdbbf29c5fdf1657382eafa445644d114ffaaf50dc2975e1",
}

_MOST_BYTES = 50_000_000  # Of the archive and of each file in it; several times their size.
_TIMEOUT_SECONDS = 30


def subset_of(origin: str) -> str:
    """The subset that a file's name mentions, if any."""
    found = re.search("FD00[1-4]", Path(origin).name.upper())
    return found[0] if found else ""


def download(folder: PathLike, urls: Sequence[str] = URLS) -> list[str]:
    """Fetches those of C-MAPSS's twelve files that a folder lacks, and checks their hashes.

    Args:
        folder: Where they are kept. It is made if need be.
        urls: Addresses of `CMAPSSData.zip`, which are tried in turn.

    Returns:
        The paths of all twelve files.

    Raises:
        InputError: If the folder has another file under one of their names.
        OSError: If no address gives the right files.
    """
    paths = {name: Path(folder, name) for name in SHA256}
    for name, path in paths.items():
        if path.exists() and not _genuine(name, path.read_bytes()):
            raise InputError(
                f"{path}: exists, and is not NASA's file; move it or use another folder"
            )
    if missing := [name for name, path in paths.items() if not path.exists()]:
        contents = _fetch(missing, urls)
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            with replacing(paths[name]) as draft:
                draft.write_bytes(content)
    return [str(path) for path in paths.values()]


def _fetch(names: list[str], urls: Sequence[str]) -> dict[str, bytes]:
    """These files, from the first address that has them all as NASA published them."""
    from http.client import HTTPException  # Slow to import.
    from urllib.request import urlopen

    failures = []
    for url in urls:
        try:
            with urlopen(url, timeout=_TIMEOUT_SECONDS) as reply:
                archive = zipfile.ZipFile(io.BytesIO(reply.read(_MOST_BYTES)))
            contents = {name: archive.open(name).read(_MOST_BYTES) for name in names}
            if wrong := [name for name in names if not _genuine(name, contents[name])]:
                raise ValueError(f"{wrong[0]} has the wrong hash")
            return contents
        except (OSError, KeyError, ValueError, zipfile.BadZipFile, HTTPException) as error:
            failures.append(f"{url}: {error}")
    raise OSError(f"C-MAPSS could not be downloaded: {'; '.join(failures)}")


def _genuine(name: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256[name]
