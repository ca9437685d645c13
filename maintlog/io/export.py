"""Small copies of trained weights, for sharing."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run


def export(source: PathLike, target: PathLike) -> None:
    """Copies a run's newest weights, in float16, into a new directory for inference only."""
    run, folder = Run(source), Path(target)
    if folder.exists():
        raise InputError(f"{target}: already exists")
    parts, clock = run.load("weights")

    def halve(array: np.ndarray) -> np.ndarray:
        fits = array.dtype == np.float32 and np.all(np.abs(array) <= np.finfo(np.float16).max)
        return array.astype(np.float16) if fits else array

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "run")).mkdir()
        for name in ("run.json", "config.toml"):
            shutil.copy(run.path / name, draft)
        Run(draft).save(
            {"weights": {name: halve(array) for name, array in parts["weights"].items()}}, clock
        )
        for marker in draft.glob("checkpoints/*/commit_success.txt"):
            marker.write_text("")  # Orbax puts the absolute path there, which is not for sharing.
        draft.rename(folder)
