"""Arcieri et al.'s Table 1, as published and as measured here."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.statistics import interval
from maintlog.io.files import PathLike
from maintlog.io.published import Row, chosen, data_folder
from maintlog.io.runs.directory import Run
from maintlog.railway.evaluation import evaluate

PUBLISHED = {"mdp": -13_405.0, "qmdp": -14_374.0, "sac-paper": -16_918.0, "recurrent": None}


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
    """The paper prints no model. `problem` holds it, by default `arcieri-means.json` in `data`.

    Learners are looked for in `runs/rail-CONFIG-SEED`, for `seeds` seeds from `seed` on.
    """
    check_range("seeds", seeds, 1, 1000)
    if table != "rail":
        raise InputError(f"{table}: the table of the railway paper is named rail")
    problem = problem or data_folder(data, "railway") / "arcieri-means.json"
    if not Path(problem).is_file():
        raise InputError(
            f"{problem}: is missing. The paper's model is not part of maintlog; "
            "give it with --problem"
        )
    rows, cases = [], chosen(list(PUBLISHED), only)
    for index, case in enumerate(cases):
        learned = (
            {}
            if case.endswith("mdp")
            else {Path(runs, f"rail-{case}-{one}"): one for one in range(seed, seed + seeds)}
        )
        if missing := [folder for folder in learned if not folder.exists()]:
            options = f"--problem {problem} --config {case} --seed {learned[missing[0]]}"
            options += f" --workdir {missing[0]}"
            rows.append(Row(case, PUBLISHED[case], None, command=f"maintlog rail train {options}"))
            continue
        policies: Sequence[PathLike] = list(learned) or [case]
        results = evaluate(
            problem,
            policies,
            episodes=episodes,
            seed=seed,
            on_progress=part_of(on_progress, index, len(cases)),
        )
        mean, ci95 = interval(np.array([one.reward for one in results]))
        samples = Run(policies[0]).load()[1].samples if learned else 0
        rows.append(Row(case, PUBLISHED[case], mean, ci95 or results[0].ci95, samples))
    return rows
