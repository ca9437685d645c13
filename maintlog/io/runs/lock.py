"""Gives a directory to one run, and to no other."""

import contextlib
import json
import platform
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from maintlog.core.errors import InputError
from maintlog.io.config import as_dict, first_difference, read_toml
from maintlog.io.files import PathLike, make_folder, write_text
from maintlog.io.runs.directory import FORMAT, Identity, Run

_PACKAGES = ("maintlog", "jax", "flax", "optax", "rlax", "orbax-checkpoint", "numpy")


def lock_folder(folder: Path) -> contextlib.AbstractContextManager:
    """Makes the folder if need be, and keeps other processes from working in it."""
    make_folder(folder)
    try:
        return filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"{folder}: another process is working in this directory") from error
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from error


@contextlib.contextmanager
def lock_run(path: PathLike, identity: Identity, config: Any) -> Iterator[Run]:
    """Holds a directory for one run: a new or empty one, or one that this same run has used."""
    folder = Path(path)
    manifest = folder / "run.json"
    settings = folder / "config.toml"
    if not manifest.exists() and any(folder.glob("[!.]*")):
        raise InputError(f"{path}: not empty, and not a run directory")
    with lock_folder(folder):
        # A run that stopped before its first update holds nothing to keep.
        if not manifest.exists() or Run(folder).is_empty():
            versions = {name: metadata.version(name) for name in _PACKAGES}
            versions["python"] = platform.python_version()
            described = {"format": FORMAT, **as_dict(identity), "versions": versions}
            write_text(manifest, json.dumps(described, indent=1) + "\n")
            write_text(settings, tomli_w.dumps(as_dict(config)))
        run = Run(folder, identity.domain)
        _check_same(path, as_dict(run.identity), as_dict(identity))
        _check_same(path, _stored_settings(run, type(config)), as_dict(config))
        yield run


def _stored_settings(run: Run, kind: type) -> dict[str, Any]:
    """The run's config, in which a setting that is newer than the run has its default."""
    try:
        return as_dict(run.config([kind]))
    except InputError:  # It is of another method, which the comparison will name.
        return read_toml(run.path / "config.toml")


def _check_same(path: PathLike, old: dict[str, Any], new: dict[str, Any]) -> None:
    if difference := first_difference(old, new):
        raise InputError(
            f"{path}: holds a run with a different config: {difference}. "
            "Use a new --workdir; --start-from begins with another run's weights"
        )
