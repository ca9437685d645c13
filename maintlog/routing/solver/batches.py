"""Shares the cores and the time among problems."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from maintlog.core.evaluator import OnProgress, part_of
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.metrics import MATRIX
from maintlog.routing.problem.rules import Rule
from maintlog.routing.problem.solution import Solution
from maintlog.routing.solver.annealing import Effort, anneal, cores
from maintlog.routing.solver.jobs import make_job

RULES: frozenset[Rule] = frozenset()
"""Those that the search honours. A problem with any other is refused."""

# The default time: a second for so many stops, within bounds.
_TOUR_STOPS_PER_SECOND = 200
_ROUTE_STOPS_PER_SECOND = 50
_MIN_SECONDS = 0.3
_MAX_SECONDS = 60
_TINY_STOPS = 10
_TINY_SECONDS = 0.05

_ITERATIONS_AFTER_INTERRUPT = 100  # The rest of a batch still gets routes.


def search_all(
    problems: Sequence[Problem],
    seconds: float | None,
    iterations: int | None,
    seed: int,
    on_progress: OnProgress | None,
) -> list[Solution]:
    """Like problems share the cores, one each. Any other has a chain on every core."""
    solutions: list[Solution] = []
    interrupted = False
    while (done := len(solutions)) < len(problems):
        if len(problems[done].stops) == 1:
            solutions.append(Solution(problems[done], []))
            continue
        group = _parallel_group(problems[done : done + cores()])
        seeds = np.random.default_rng([seed, done]).integers(2**31, size=cores()).tolist()
        progress = part_of(on_progress, done / len(group), len(problems) / len(group))
        group_iterations = _ITERATIONS_AFTER_INTERRUPT if interrupted else iterations
        found = _search_group(group, seconds, group_iterations, seeds, progress)
        interrupted = interrupted or found[0].interrupted
        solutions += [dataclasses.replace(solution, interrupted=interrupted) for solution in found]
    return solutions


def _parallel_group(problems: Sequence[Problem]) -> Sequence[Problem]:
    """A problem for each core if one compiled search serves them all, or else just the first."""
    forms = {(len(problem.stops), problem.single, problem.stops.metric) for problem in problems}
    # Which search takes a matrix depends on whether it is symmetric.
    alike = len(forms) == 1 and problems[0].stops.metric != MATRIX
    return problems if alike and len(problems) == cores() else problems[:1]


def _search_group(
    group: Sequence[Problem],
    seconds: float | None,
    iterations: int | None,
    seeds: Sequence[int],
    on_progress: OnProgress | None,
) -> list[Solution]:
    started = time.perf_counter()
    jobs = [make_job(problem) for problem in group]
    chains = len(seeds) // len(group)
    allowed = len(group) * (seconds or _default_seconds(group[0]))
    left = allowed - (time.perf_counter() - started)
    # Large problems take long to prepare; the search still gets half of the time.
    effort = Effort(max(left, (seconds or 0) / 2), iterations)
    annealed = anneal(jobs * chains, seeds, effort, on_progress)
    solutions = []
    for index, problem in enumerate(group):
        candidates = [
            Solution(problem, routes, annealed.iterations, annealed.interrupted)
            for routes in annealed.routes[index :: len(group)]
        ]
        solutions.append(min(candidates, key=Solution.rank) if chains > 1 else candidates[0])
    return solutions


def _default_seconds(problem: Problem) -> float:
    count = len(problem.stops)
    stops_per_second = _TOUR_STOPS_PER_SECOND if problem.single else _ROUTE_STOPS_PER_SECOND
    shortest = _TINY_SECONDS if count < _TINY_STOPS else _MIN_SECONDS
    return float(np.clip(count / stops_per_second, shortest, _MAX_SECONDS))
