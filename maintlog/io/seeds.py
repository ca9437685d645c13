"""Trains one config under several seeds."""

import dataclasses
import json
import statistics
from collections.abc import Callable
from pathlib import Path

from maintlog.core.errors import InputError, check_range
from maintlog.core.evaluator import OnProgress
from maintlog.core.loop import Clock
from maintlog.core.parallel import parallel_map
from maintlog.io.files import PathLike
from maintlog.io.runs.training import Trained


@dataclasses.dataclass(frozen=True)
class Seeds:
    """Each run's `figures`, and their `mean` and standard deviation, `spread`, over the seeds."""

    runs: list[Trained]
    figures: list[dict[str, float]]
    mean: dict[str, float]
    spread: dict[str, float]


def train_seeds(
    train: Callable[..., Trained],
    workdir: PathLike,
    seeds: int,
    *,
    seed: int = 0,
    score: Callable[[str], dict[str, float]] = lambda workdir: {},
    on_progress: OnProgress | None = None,
) -> Seeds:
    """Calls `train(workdir/seed-K, seed=K, on_progress=...)` for `seeds` seeds from `seed` on.

    The seeds train side by side. On a CPU, vmapping them does not pay (`benchmarks/seeds.py`).
    A run's figures are its metrics over the last tenth of its training, and what `score` adds.
    """
    check_range("seeds", seeds, 2, 1000)
    if Path(workdir, "run.json").exists():
        raise InputError(f"{workdir}: holds a single run; several seeds need another --workdir")

    def one(index: int, on_progress: OnProgress) -> Trained:
        own = seed + index
        return train(Path(workdir, f"seed-{own}"), seed=own, on_progress=on_progress)

    trained = parallel_map(one, seeds, on_progress)
    figures = [score(run.workdir) | _last_metrics(run.workdir) for run in trained]
    mean, spread = (
        {name: summary([own[name] for own in figures]) for name in figures[0]}
        for summary in (statistics.fmean, statistics.stdev)
    )
    return Seeds(trained, figures, mean, spread)


def _last_metrics(workdir: str) -> dict[str, float]:
    rows = list(map(json.loads, Path(workdir, "metrics.jsonl").read_bytes().splitlines()))
    last = [row for row in rows[len(rows) * 9 // 10 :] if row["phase"] == rows[-1]["phase"]]
    names = [name for name in last[0] if name not in dataclasses.asdict(Clock())]
    return {f"train_{name}": statistics.fmean(row[name] for row in last) for name in names}
