"""Small copies of trained weights, for sharing."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import COMPONENTS, Run, component_runs


def export(source: PathLike, target: PathLike) -> None:
    """Copies a run's newest weights, in float16, into a new directory for inference only.

    Args:
        source: A run directory.
        target: The directory to make. It appears only whole.

    Raises:
        InputError: If `target` exists, or `source` has no checkpoint.
    """
    parts = component_runs(source)
    runs = [Run(path) for path in parts or [Path(source)]]
    folder = Path(target)
    if folder.exists():
        raise InputError(f"{target}: already exists")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "run")
        for run in runs:
            _copy_weights(run, draft / run.path.name if parts else draft)
        if parts:
            shutil.copy(Path(source, COMPONENTS), draft)
        draft.rename(folder)


def _copy_weights(run: Run, folder: Path) -> None:
    parts, clock = run.load("weights")

    def halve(array: np.ndarray) -> np.ndarray:
        fits = array.dtype == np.float32 and np.all(np.abs(array) <= np.finfo(np.float16).max)
        return array.astype(np.float16) if fits else array

    folder.mkdir(parents=True)
    for name in ("run.json", "config.toml"):
        shutil.copy(run.path / name, folder)
    weights = {name: halve(array) for name, array in parts["weights"].items()}
    Run(folder).save({"weights": weights}, clock)
    for marker in folder.glob("checkpoints/*/commit_success.txt"):
        marker.write_text("")  # Orbax puts the absolute path there, which is not for sharing.
