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

_METHODS = ("optimum (L3)", "qrdqn-paper", "greedy", "reactive", "tmh")
_TRAIN = "maintlog dispatch train {} --config qrdqn-paper"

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
    """Solves and simulates each network. The agent is looked for in `runs/NETWORK-qrdqn-paper`.

    `only` keeps the networks whose names start with one of these.
    """
    if table != "7.2":
        raise InputError(f"{table}: the table of dispatch is 7.2")
    names = chosen(list(PRESETS), only)
    rows = []
    for index, name in enumerate(names):
        network = preset(name)
        published = PUBLISHED[name]
        workdir = Path(runs, f"{name}-qrdqn-paper")
        optimum = value_iteration(network, choose_chains(network, "full")).cost
        rows.append(Row(f"{name} {_METHODS[0]}", published[_METHODS[0]], optimum))
        for method in _METHODS[1:]:
            case, learned = (f"{name} {method}", published[method]), method == "qrdqn-paper"
            if learned and not workdir.exists():
                rows.append(Row(*case, None, command=f"{_TRAIN.format(name)} --workdir {workdir}"))
                continue
            (result,) = evaluate(
                network, [workdir if learned else method], episodes=episodes, seed=seed
            )
            rows.append(
                Row(
                    *case,
                    result.cost,
                    result.ci95,
                    Run(workdir).load("weights")[1].samples if learned else None,
                )
            )
        if on_progress:
            on_progress((index + 1) / len(names), {})
    return rows
