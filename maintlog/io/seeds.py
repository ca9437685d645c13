"""Trains one config under several seeds."""

import dataclasses
import json
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from maintlog.core.errors import InputError, check_range
from maintlog.core.evaluator import OnProgress
from maintlog.core.loop import Clock
from maintlog.core.parallel import map_seeds
from maintlog.io.files import PathLike
from maintlog.io.runs.training import Trained

Figures: TypeAlias = dict[str, float]
Score: TypeAlias = Callable[[str], Figures]
"""Maps a finished run's directory to figures by name."""

_MOST_SEEDS = 1000
_SETTLED = 0.9  # Metrics are averaged over the part of the log that follows this share of it.


@dataclasses.dataclass(frozen=True)
class Seeds:
    """The runs of one config.

    Attributes:
        runs: Each seed's totals.
        figures: Each seed's metrics over the last tenth of its training, and its score.
        mean: Of the figures, over the seeds.
        spread: Their standard deviation.
    """

    runs: list[Trained]
    figures: list[Figures]
    mean: Figures
    spread: Figures


def no_score(workdir: str) -> Figures:
    """Adds nothing to a run's training metrics."""
    return {}


def train_seeds(
    train: Callable[..., Trained],
    workdir: PathLike,
    seeds: int,
    *,
    seed: int = 0,
    score: Score = no_score,
    on_progress: OnProgress | None = None,
) -> Seeds:
    """Trains several seeds: side by side on several devices, or vmapped on one accelerator.

    Args:
        train: Is called as `train(workdir/seed-K, seed=K, on_progress=...)`. Bind the other
            arguments of a domain's `train` with `functools.partial`.
        workdir: The folder of all runs.
        seeds: How many, from 2 to 1,000.
        seed: The first of them.
        score: Maps a finished run's directory to more figures, such as its policy's cost.
        on_progress: Is told the fraction done.

    Returns:
        The runs, with their figures.
    """
    check_range("seeds", seeds, 2, _MOST_SEEDS)
    refuse_single_run(workdir, "several seeds need")

    def train_one(index: int, on_progress: OnProgress) -> Trained:
        folder = Path(workdir, f"seed-{seed + index}")
        return train(folder, seed=seed + index, on_progress=on_progress)

    runs = map_seeds(train_one, seeds, on_progress)
    figures = [run_figures(run, score) for run in runs]
    return Seeds(runs, figures, *summarise(figures))


def refuse_single_run(workdir: PathLike, who_needs: str) -> None:
    """A folder of runs must not be a run directory itself."""
    if Path(workdir, "run.json").exists():
        raise InputError(f"{workdir}: holds a single run; {who_needs} another --workdir")


def run_figures(run: Trained, score: Score) -> Figures:
    """A run's score, and the means of its last metrics, as `train_NAME`."""
    lines = Path(run.workdir, "metrics.jsonl").read_bytes().splitlines()
    rows = [json.loads(line) for line in lines[int(_SETTLED * len(lines)) :]]
    rows = [row for row in rows if row["phase"] == rows[-1]["phase"]]
    names = [name for name in rows[0] if name not in dataclasses.asdict(Clock())]
    metrics = {f"train_{name}": statistics.fmean(row[name] for row in rows) for name in names}
    return score(run.workdir) | metrics


def summarise(figures: Sequence[Figures]) -> tuple[Figures, Figures]:
    """The means and the standard deviations of runs' figures. Without enough runs, none."""
    columns = {name: [run[name] for run in figures] for name in (figures[0] if figures else ())}
    means = {name: statistics.fmean(column) for name, column in columns.items()}
    if len(figures) < 2:
        return means, {}
    return means, {name: statistics.stdev(column) for name, column in columns.items()}
