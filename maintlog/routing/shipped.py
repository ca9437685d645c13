"""Finds the weights that come with the package."""

import math
from pathlib import Path

from maintlog.io.config import read_toml
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run

SHIPPED = ("light", "paper")

_WEIGHTS = Path(__file__).parent / "weights"


def locate_run(source: PathLike, kind: str, nodes: int | None = None) -> PathLike:
    """A run directory, or the weights that a shipped name stands for.

    Those are the ones for that kind of problem, or else the TSP's. Of several, it is the one whose
    training size is nearest to `nodes` by ratio, and without `nodes` the smallest.
    """
    if source not in SHIPPED:
        return source
    runs = [Run(path) for path in sorted(_WEIGHTS.glob(f"{source}*"))]

    def of_kind(wanted: str) -> list[Path]:
        return [run.path for run in runs if run.identity.problem["kind"] == wanted]

    def misfit(path: Path) -> float:
        return abs(math.log(training_size(path) / (nodes or 1)))

    return min(of_kind(kind) or of_kind("tsp"), key=misfit)


def training_size(run: PathLike) -> int:
    """The stops of the instances that a run was trained on."""
    return read_toml(Path(run, "config.toml"))["nodes"]
