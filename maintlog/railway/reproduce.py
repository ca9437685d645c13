"""Arcieri et al.'s Table 1, as published and as measured here."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.statistics import interval
from maintlog.io.config import read_toml
from maintlog.io.files import PathLike
from maintlog.io.published import Row, chosen, data_folder
from maintlog.io.runs.directory import Run
from maintlog.railway.evaluation import Result, evaluate

PUBLISHED = {
    "mdp": -13_405.0,
    "qmdp": -14_374.0,
    "sac-paper": -16_918.0,
    "sac": None,
    "recurrent": None,
}

_NEEDING_NO_TRAINING = ("mdp", "qmdp")
_MOST_SEEDS = 1000


def reproduce_table(
    table: str = "rail",
    data: PathLike = "data",
    runs: PathLike = "runs",
    *,
    problem: PathLike | None = None,
    only: Sequence[str] | None = None,
    episodes: int = 20_000,
    seeds: int = 1,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> list[Row]:
    """Measures Arcieri et al.'s Table 1: the mean total rewards of the MDP, QMDP and SAC.

    The last rows have our own SAC and the recurrent learner, which the paper lacks. Nothing is
    trained here.

    Args:
        table: Its name, which is `rail`.
        data: The folder with `arcieri-means.json`, directly or in `railway/`.
        runs: The folder with the learners' run directories, named `rail-CONFIG-SEED`.
        problem: The file with the paper's model, in place of the one in `data`. The paper prints
            no parameters, and maintlog does not ship them.
        only: The rows to measure, each by the start of its name; by default all.
        episodes: How many each policy plays.
        seeds: How many runs of each learner to average.
        seed: That of the first of those runs, and of the evaluation.
        on_progress: Is told the fraction done.

    Returns:
        A row for each policy. Where a run is missing, the row has the command that trains it.

    Raises:
        InputError: If the model's file is missing, `table` or `only` names nothing, or a run named
            after `sac-paper` has other settings.
    """
    check_range("seeds", seeds, 1, _MOST_SEEDS)
    if table != "rail":
        raise InputError(f"{table}: the table of the railway paper is named rail")
    problem = problem or data_folder(data, "railway") / "arcieri-means.json"
    if not Path(problem).is_file():
        raise InputError(
            f"{problem}: is missing. The paper's model is not part of maintlog; "
            "give it with --problem"
        )
    cases = chosen(list(PUBLISHED), only)

    def measure(case: str, policies: Sequence[PathLike]) -> list[Result]:
        progress = part_of(on_progress, cases.index(case), len(cases))
        return evaluate(problem, policies, episodes=episodes, seed=seed, on_progress=progress)

    def make_row(case: str) -> Row:
        if case in _NEEDING_NO_TRAINING:
            return _measured_row(case, measure(case, [case]), samples=0)
        workdirs = []
        for run_seed in range(seed, seed + seeds):
            workdir = Path(runs, f"rail-{case}-{run_seed}")
            if not workdir.exists():
                flags = f"--problem {problem} --config {case} --seed {run_seed} --workdir {workdir}"
                return Row(case, PUBLISHED[case], None, command=f"maintlog rail train {flags}")
            if case == "sac-paper":
                _check_papers_settings(workdir)
            workdirs.append(workdir)
        results = measure(case, workdirs)
        _, clock = Run(workdirs[0]).load()
        return _measured_row(case, results, clock.samples)

    return [make_row(case) for case in cases]


def _check_papers_settings(workdir: Path) -> None:
    """Refuses a run of `sac` under the paper's name, which is how version 0.1.0 named them."""
    recorded = read_toml(Run(workdir, "railway").path / "config.toml")
    if not recorded.get("unscaled"):
        own_name = workdir.name.replace("sac-paper", "sac")
        raise InputError(
            f"{workdir}: does not have the paper's settings; if it is a run of `sac`, "
            f"rename it to {own_name}"
        )


def _measured_row(case: str, results: Sequence[Result], samples: int) -> Row:
    """The interval is over the seeds if there are several, and else over the episodes."""
    mean, ci95_of_seeds = interval(np.array([result.reward for result in results]))
    return Row(case, PUBLISHED[case], mean, ci95_of_seeds or results[0].ci95, samples)
