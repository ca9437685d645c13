"""Trains every combination of some config values, each in a run directory of its own."""

import dataclasses
import hashlib
import itertools
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from maintlog.core.errors import DivergedError, InputError, check_range
from maintlog.core.evaluator import OnProgress
from maintlog.core.parallel import map_seeds
from maintlog.io.files import PathLike
from maintlog.io.runs.training import Trained
from maintlog.io.seeds import Score, no_score, refuse_single_run, run_figures, summarise

_MOST_RUNS = 1000
_LONGEST_NAME, _DIGEST_LENGTH = 80, 8


@dataclasses.dataclass(frozen=True)
class Trial:
    """One combination of a sweep.

    Attributes:
        values: By config key.
        workdir: Its folder, which holds a run directory `seed-K` for each seed.
        runs: The totals of the runs that finished.
        diverged: How many did not, as their loss or weights stopped being finite.
        mean: Of the finished runs' figures; see `train_seeds`.
        spread: Their standard deviation; empty with fewer than two.
    """

    values: dict[str, Any]
    workdir: str
    runs: list[Trained]
    diverged: int
    mean: dict[str, float]
    spread: dict[str, float]


def train_sweep(
    train: Callable[..., Trained],
    workdir: PathLike,
    values: Mapping[str, Sequence[Any]],
    *,
    overrides: Mapping[str, Any] | None = None,
    seeds: int = 1,
    seed: int = 0,
    score: Score = no_score,
    on_progress: OnProgress | None = None,
) -> list[Trial]:
    """Trains a grid of configs, in parallel on the devices.

    A run's folder is named after its values. So the same call resumes a sweep, and a call with
    more values trains only what is new. A run that diverges does not stop the others.

    Args:
        train: Is called as `train(folder, overrides=..., seed=..., on_progress=...)`. Bind the
            other arguments of a domain's `train` with `functools.partial`.
        workdir: The folder of all runs.
        values: For each config key, such as `learner.batch`, the values to try.
        overrides: Changes to the config that all runs share.
        seeds: How many to train for each combination.
        seed: The first of them.
        score: Maps a finished run's directory to more figures, such as its policy's cost.
        on_progress: Is told the fraction done.

    Returns:
        A trial for each combination, with the last key's values changing fastest.

    Raises:
        InputError: If a key has no values or a repeated one, or there are over 1,000 runs.
    """
    shared = dict(overrides or {})
    _check_grid(values, shared, seeds)
    refuse_single_run(workdir, "a sweep needs")
    grid = [
        dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())
    ]
    folders = [Path(workdir, _folder_name(chosen)) for chosen in grid]

    def train_one(index: int, on_progress: OnProgress) -> Trained | None:
        trial, offset = divmod(index, seeds)
        folder = folders[trial] / f"seed-{seed + offset}"
        changes = shared | grid[trial]
        try:
            return train(folder, overrides=changes, seed=seed + offset, on_progress=on_progress)
        except DivergedError:
            return None

    outcomes = map_seeds(train_one, len(grid) * seeds, on_progress)
    trials = []
    for index, (chosen, folder) in enumerate(zip(grid, folders, strict=True)):
        runs = [run for run in outcomes[index * seeds : (index + 1) * seeds] if run is not None]
        mean, spread = summarise([run_figures(run, score) for run in runs])
        trials.append(Trial(chosen, str(folder), runs, seeds - len(runs), mean, spread))
    return trials


def _check_grid(values: Mapping[str, Sequence[Any]], shared: Mapping[str, Any], seeds: int) -> None:
    if not values:
        raise InputError("a sweep needs at least one key")
    for key, tried in values.items():
        if key in shared:
            raise InputError(f"{key}: is both set and swept")
        if isinstance(tried, str) or not tried or len(set(map(_as_text, tried))) < len(tried):
            raise InputError(f"{key}: a sweep needs a list of values, each given once")
    check_range("seeds", seeds, 1, _MOST_RUNS)
    runs = seeds * math.prod(len(tried) for tried in values.values())
    check_range("the runs of a sweep", runs, 1, _MOST_RUNS)


def _folder_name(values: dict[str, Any]) -> str:
    """`a=1,b=2`. Where a file system would change or confuse that, a digest keeps names apart."""
    exact = ",".join(f"{key}={_as_text(values[key])}" for key in sorted(values))
    safe = re.sub(r"[^a-z0-9_.,=+-]+", "_", exact.lower())[:_LONGEST_NAME]
    if safe == exact:
        return exact
    return f"{safe}-{hashlib.sha256(exact.encode()).hexdigest()[:_DIGEST_LENGTH]}"


def _as_text(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=str)
