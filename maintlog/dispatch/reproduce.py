"""The thesis's Table 7.2, as published and as measured here."""

from collections.abc import Sequence
from pathlib import Path

from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.dispatch.evaluation import evaluate
from maintlog.dispatch.exact.chains import choose_chains
from maintlog.dispatch.exact.value_iteration import value_iteration
from maintlog.dispatch.problem.presets import PRESETS, preset
from maintlog.io.files import PathLike
from maintlog.io.published import Row, chosen
from maintlog.io.runs.directory import Run

_OPTIMUM = "optimum (L3)"
_AGENT = "qrdqn-paper"
_HEURISTICS = ("greedy", "reactive", "tmh")
_METHODS = (_OPTIMUM, _AGENT, *_HEURISTICS)

PUBLISHED = {
    network: dict(zip(_METHODS, costs, strict=True))
    for network, costs in zip(
        PRESETS,
        [
            (16.36, 16.365, 16.365, 103.361, 16.365),
            (123.91, 124.96, 182.233, 124.96, 124.96),
            (32.72, 32.804, 32.804, 51.736, 32.804),
            (4.73, 8.806, 16.61, 40.018, 8.806),
            (47.582, 47.408, 179.75, 47.408, 47.408),
            (9.461, 14.513, 32.818, 20.127, 14.513),
            (21.23, 25.139, 30.9, 154.074, 25.221),
            (190.275, 202.311, 306.366, 283.619, 235.746),
            (39.55, 46.995, 56.692, 82.419, 46.757),
            (79.976, 92.654, 112.304, 306.278, 111.591),
            (432.44, 470.625, 526.248, 718.158, 634.828),
            (96.166, 106.525, 112.306, 173.682, 111.865),
            (None, 176.642, 231.498, 396.714, 214.435),
            (None, 711.188, 741.568, 1053.663, 989.006),
            (None, 159.527, 168.064, 231.742, 181.077),
            (None, 347.5, 379.799, 473.647, 379.669),
        ],
        strict=True,
    )
}


def reproduce_table(
    table: str = "7.2",
    runs: PathLike = "runs",
    *,
    only: Sequence[str] | None = None,
    episodes: int = 4096,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> list[Row]:
    """Solves and simulates each of the thesis's networks, beside its published costs.

    Args:
        table: The thesis's table, which must be `7.2`.
        runs: The folder in which a trained agent is looked for, as `NETWORK-qrdqn-paper`.
        only: Keeps the networks whose names start with one of these.
        episodes: For each simulated cost.
        seed: Decides the random numbers.
        on_progress: Is told the fraction done after each network.

    Returns:
        Five rows for each network: the L3 optimum, the agent, Greedy, Reactive and TMH. An agent
        that has not been trained has no cost, but the command that trains it.

    Raises:
        InputError: If there is no such table, or `only` names no network.
    """
    if table != "7.2":
        raise InputError(f"{table}: the table of dispatch is 7.2")
    names = chosen(list(PRESETS), only)
    rows = []
    for index, name in enumerate(names):
        rows += _network_rows(name, Path(runs, f"{name}-{_AGENT}"), episodes, seed)
        if on_progress:
            on_progress((index + 1) / len(names), {})
    return rows


def _network_rows(name: str, workdir: Path, episodes: int, seed: int) -> list[Row]:
    network = preset(name)
    published = PUBLISHED[name]

    def simulated(method: str, policy: PathLike, samples: int | None = None) -> Row:
        (result,) = evaluate(network, [policy], episodes=episodes, seed=seed)
        return Row(f"{name} {method}", published[method], result.cost, result.ci95, samples)

    optimum = value_iteration(network, choose_chains(network, "full"))
    optimum_row = Row(f"{name} {_OPTIMUM}", published[_OPTIMUM], optimum.cost)
    if workdir.exists():
        _, clock = Run(workdir, "dispatch").load("weights")
        agent_row = simulated(_AGENT, workdir, clock.samples)
    else:
        command = f"maintlog dispatch train {name} --config {_AGENT} --workdir {workdir}"
        agent_row = Row(f"{name} {_AGENT}", published[_AGENT], None, command=command)
    return [optimum_row, agent_row, *(simulated(method, method) for method in _HEURISTICS)]
