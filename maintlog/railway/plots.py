"""A section's measurements, beliefs and actions over time; and comparisons of policies."""

from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.statistics import Comparison
from maintlog.io.figures import figure, plot_costs
from maintlog.io.files import PathLike
from maintlog.railway.advice import beliefs
from maintlog.railway.evaluation import Result
from maintlog.railway.logs import Log
from maintlog.railway.pomdp.problem import Problem

_MOST_PANELS = 4


def plot_log(
    path: PathLike, log: Log, problem: Problem, sections: Sequence[str] | None = None
) -> None:
    """Draws `sections`, or the four that are now believed to be in the worst state."""
    import matplotlib

    if absent := sorted(set(sections or ()) - set(log.sections)):
        raise InputError(f"the log has no section {absent[0]!r}")
    belief = beliefs(log, problem)
    worst = np.argsort(-belief[log.starts[1:] - 1] @ np.arange(problem.states), kind="stable")
    shown = [log.sections.index(name) for name in sections] if sections else worst[:_MOST_PANELS]
    colours = matplotlib.colormaps["YlOrRd"](np.linspace(0.05, 0.95, problem.states))
    with figure(path, 10, 0.5 + 2.6 * len(shown)) as drawing:
        grid = drawing.subplots(2 * len(shown), 1, height_ratios=[2, 1] * len(shown)).reshape(-1, 2)
        for section, (above, below) in zip(shown, grid, strict=True):
            rows = np.arange(*log.starts[section : section + 2])
            time = log.time[rows].astype("datetime64[s]") if log.dated else log.time[rows]
            above.plot(
                time, log.measurement[rows], ".-", color="black", linewidth=0.8, markersize=3
            )
            for action, name in list(enumerate(problem.actions))[1:]:
                done = log.action[rows] == action
                above.plot(
                    time[done], log.measurement[rows][done], "^sDo"[(action - 1) % 4], label=name
                )
            labels = [f"state {state}" for state in range(problem.states)]
            below.stackplot(time, belief[rows].T, colors=colours, labels=labels)
            below.sharex(above)
            above.set(title=f"section {log.sections[section]}", ylabel="measurement")
            above.tick_params(labelbottom=False)
            below.set(ylabel="belief", ylim=(0, 1))
        handles = [handle for axes in grid[0] for handle in axes.get_legend_handles_labels()[0]]
        drawing.legend(handles=handles, loc="outside right upper", frameon=False)


def plot_results(path: PathLike, results: Sequence[Result]) -> None:
    """Draws each policy's mean cost."""
    costs = [Comparison(one.policy, -one.reward, one.ci95, 0, None, 0) for one in results]
    plot_costs(path, [one.policy for one in results], costs)
