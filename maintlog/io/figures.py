"""Figures, drawn without a display and saved whole."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from maintlog.io.files import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,  # Users' ids may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_DOTS_PER_INCH = 130


@contextlib.contextmanager
def figure(path: PathLike, width: float, height: float) -> Iterator["Figure"]:
    """A figure, sized in inches, which is saved to `path` when the block ends."""
    import matplotlib  # Slow to import.
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        drawing = Figure((width, height), dpi=_DOTS_PER_INCH, layout="constrained")
        yield drawing
        with replacing(path) as draft:
            drawing.savefig(draft)


def draw_costs(axes: "Axes", labels: Sequence[str], results: Sequence[Any]) -> None:
    """The `cost` of each result, with its `ci95`, the first at the top."""
    rows = range(len(results))
    costs = [result.cost for result in results]
    errors = [result.ci95 or 0 for result in results]
    axes.errorbar(costs, rows, xerr=errors, fmt="o", color="black", markersize=3, capsize=3)
    axes.set_yticks(rows, labels)
    axes.set(xlabel="mean cost, with 95% interval", ylim=(len(results) - 0.5, -0.5))


def plot_costs(path: PathLike, labels: Sequence[str], results: Sequence[Any]) -> None:
    """`draw_costs` as a figure of its own."""
    with figure(path, width=7, height=1 + 0.4 * len(results)) as drawing:
        draw_costs(drawing.add_subplot(), labels, results)
