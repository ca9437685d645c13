"""Finds the weights that come with the package."""

from pathlib import Path

from maintlog.io.files import PathLike

SHIPPED = ("light", "paper")

_WEIGHTS = Path(__file__).parent / "weights"


def locate_run(source: PathLike, kind: str) -> PathLike:
    """A run directory. A shipped name gives its weights for that kind of problem, or the TSP's."""
    if source not in SHIPPED:
        return source
    for_kind = _WEIGHTS / f"{source}-{kind}"
    return for_kind if for_kind.exists() else _WEIGHTS / source
