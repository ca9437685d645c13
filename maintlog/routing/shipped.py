"""Finds the weights that come with the package."""

import math
from pathlib import Path

from maintlog.io.config import read_toml
from maintlog.io.files import PathLike

SHIPPED = ("light", "paper")

_WEIGHTS = Path(__file__).parent / "weights"


def locate_run(source: PathLike, kind: str, nodes: int | None = None) -> PathLike:
    """A run directory, or the weights that a shipped name stands for.

    Those are the ones for that kind of problem, or else the TSP's. Of several, it is the one whose
    training size is nearest to `nodes` by ratio, and without `nodes` the smallest.
    """
    if source not in SHIPPED:
        return source
    configs = {run: read_toml(run / "config.toml") for run in sorted(_WEIGHTS.glob(f"{source}*"))}

    def sizes(problem: str) -> dict[Path, int]:
        return {run: one["nodes"] for run, one in configs.items() if one["problem"] == problem}

    trained_on = sizes(kind) or sizes("tsp")
    return min(trained_on, key=lambda run: abs(math.log(trained_on[run] / (nodes or 1))))
