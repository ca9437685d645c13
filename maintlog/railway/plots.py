"""A section's measurements, beliefs and actions over time; and comparisons of policies."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.statistics import Comparison
from maintlog.io.figures import figure, plot_costs
from maintlog.io.files import PathLike
from maintlog.railway.advice import beliefs
from maintlog.railway.evaluation import Result
from maintlog.railway.logs import Log
from maintlog.railway.pomdp.problem import Problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_SECTIONS = 4
_REPAIR_MARKERS = "^sDo"


def plot_log(
    path: PathLike, log: Log, problem: Problem, sections: Sequence[str] | None = None
) -> None:
    """Draws sections' measurements and repairs over time, each above the filter's beliefs.

    Args:
        path: A `.png` or `.svg` file.
        log: From `read_log` or `simulate`.
        problem: The model that gives the beliefs.
        sections: Their names; by default the four that are now believed to be in the worst state.

    Raises:
        InputError: If the log lacks one of `sections`, or the file cannot be written.
    """
    absent = set(sections or ()) - set(log.sections)
    if absent:
        raise InputError(f"the log has no section {min(absent)!r}")
    belief = beliefs(log, problem)
    if sections:
        shown = [log.sections.index(name) for name in sections]
    else:
        expected_state = belief[log.last_rows] @ np.arange(problem.states)
        shown = np.argsort(-expected_state, kind="stable")[:_DEFAULT_SECTIONS].tolist()

    with figure(path, width=10, height=0.5 + 2.6 * len(shown)) as drawing:
        panels = drawing.subplots(2 * len(shown), 1, height_ratios=[2, 1] * len(shown))
        for section, (above, below) in zip(shown, panels.reshape(-1, 2), strict=True):
            rows = slice(log.starts[section], log.starts[section + 1])
            time = log.time[rows].astype("datetime64[s]") if log.dated else log.time[rows]
            _draw_measurements(above, time, log.measurement[rows], log.action[rows], problem)
            _draw_beliefs(below, time, belief[rows])
            below.sharex(above)
            above.set_title(f"section {log.sections[section]}")
            above.tick_params(labelbottom=False)
        repair_handles, _ = panels[0].get_legend_handles_labels()
        state_handles, _ = panels[1].get_legend_handles_labels()
        handles = repair_handles + state_handles
        drawing.legend(handles=handles, loc="outside right upper", frameon=False)


def plot_results(path: PathLike, results: Sequence[Result]) -> None:
    """Draws each policy's mean cost, which is minus its reward, with the 95% interval.

    Args:
        path: A `.png` or `.svg` file.
        results: From `evaluate`.
    """
    costs = [
        Comparison(
            policy=result.policy,
            cost=-result.reward,
            ci95=result.ci95,
            difference=-result.difference,
            difference_ci95=result.difference_ci95,
            steps_per_second=result.steps_per_second,
        )
        for result in results
    ]
    plot_costs(path, [result.policy for result in results], costs)


def _draw_measurements(
    axes: "Axes", time: np.ndarray, measurement: np.ndarray, action: np.ndarray, problem: Problem
) -> None:
    """A line of measurements, with a marker on each that a repair followed."""
    axes.plot(time, measurement, ".-", color="black", linewidth=0.8, markersize=3)
    markers = itertools.cycle(_REPAIR_MARKERS)
    for number, name in enumerate(problem.actions[1:], start=1):
        taken = action == number
        axes.plot(time[taken], measurement[taken], next(markers), label=name)
    axes.set_ylabel("measurement")


def _draw_beliefs(axes: "Axes", time: np.ndarray, belief: np.ndarray) -> None:
    """Stacks the `[rows, S]` probabilities, from yellow for the best state to red for the worst."""
    import matplotlib  # Slow to import.

    states = belief.shape[1]
    colours = matplotlib.colormaps["YlOrRd"](np.linspace(0.05, 0.95, states))
    labels = [f"state {state}" for state in range(states)]
    axes.stackplot(time, belief.T, colors=colours, labels=labels)
    axes.set(ylabel="belief", ylim=(0, 1))
