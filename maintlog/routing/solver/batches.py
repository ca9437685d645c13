"""Shares the cores and the time among problems."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from maintlog.core.evaluator import OnProgress, part_of
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.metrics import MATRIX
from maintlog.routing.problem.solution import Solution
from maintlog.routing.solver.annealing import Effort, anneal, cores
from maintlog.routing.solver.jobs import make_job


def default_seconds(problem: Problem) -> float:
    count = len(problem.stops)
    return float(np.clip(count / (200 if problem.single else 50), 0.05 if count < 10 else 0.3, 60))


def search_all(
    problems: Sequence[Problem],
    seconds: float | None,
    iterations: int | None,
    seed: int,
    on_progress: OnProgress | None,
) -> list[Solution]:
    """Like problems share the cores, one each. Any other has a chain on every core."""
    solutions: list[Solution] = []
    while len(solutions) < len(problems):
        started, group = time.perf_counter(), problems[len(solutions) :][: cores()]
        if len(group[0].stops) == 1:
            solutions.append(Solution(group[0], []))
            continue
        alike = (
            len(group) == cores()
            and len({(len(one.stops), one.single, one.stops.metric) for one in group}) == 1
        )
        group = group if alike and group[0].stops.metric != MATRIX else group[:1]
        jobs, copies = [make_job(one) for one in group], cores() // len(group)
        left = len(group) * (seconds or default_seconds(group[0])) - (time.perf_counter() - started)
        stopped = bool(solutions) and solutions[-1].interrupted
        seeds = np.random.default_rng([seed, len(solutions)]).integers(2**31, size=cores()).tolist()
        progress = part_of(on_progress, len(solutions) / len(group), len(problems) / len(group))
        # Large problems take long to prepare; the search still gets half of the time.
        effort = Effort(max(left, (seconds or 0) / 2), 100 if stopped else iterations)
        annealed = anneal(jobs * copies, seeds, effort, progress)
        for index, problem in enumerate(group):
            chains = [
                Solution(problem, routes, annealed.iterations)
                for routes in annealed.routes[index :: len(group)]
            ]
            best = min(chains, key=Solution.rank) if copies > 1 else chains[0]
            solutions.append(dataclasses.replace(best, interrupted=stopped or annealed.interrupted))
    return solutions
