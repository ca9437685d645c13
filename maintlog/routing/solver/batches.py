"""Shares the cores and the time among problems."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from maintlog.core.evaluator import OnProgress, part_of
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.solution import Solution
from maintlog.routing.solver import annealing
from maintlog.routing.solver.annealing import Effort, Job
from maintlog.routing.solver.route_job import RouteJob
from maintlog.routing.solver.tour_job import TourJob, is_one_tour

# The default time: a second for so many stops, within bounds.
_TOUR_STOPS_PER_SECOND = 200
_ROUTE_STOPS_PER_SECOND = 100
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
    """Like problems share the cores, one each. Any other has all the cores that it can use."""
    solutions: list[Solution] = []
    interrupted = False
    while (done := len(solutions)) < len(problems):
        if not len(problems[done].customers()):
            solutions.append(Solution(problems[done], []))
            continue
        started = time.perf_counter()
        random = np.random.default_rng([seed, done])
        jobs = _parallel_jobs(problems[done : done + annealing.cores()], random)
        group = problems[done : done + len(jobs)]
        allowed = len(jobs) * (seconds or _default_seconds(group[0]))
        # Large problems take long to prepare; the search still gets half of the time.
        left = max(allowed - (time.perf_counter() - started), (seconds or 0) / 2)
        effort = Effort(left, iterations)
        progress = part_of(on_progress, done / len(jobs), len(problems) / len(jobs))
        for solution in _run(group, jobs, effort, progress, interrupted):
            problem = solution.problem
            if is_one_tour(problem) and np.isinf(solution.distance):  # It has a closed road.
                job = RouteJob(dataclasses.replace(problem, initial=solution.plan), random)
                (solution,) = _run([problem], [job], effort, None, solution.interrupted)
            solutions.append(solution)
        interrupted = solutions[-1].interrupted
    return solutions


def _parallel_jobs(problems: Sequence[Problem], random: np.random.Generator) -> list[Job]:
    """A job for each core if one compiled search serves them all, or else just the first."""

    def make_job(problem: Problem) -> Job:
        return (TourJob if is_one_tour(problem) else RouteJob)(problem, random)

    first = make_job(problems[0])
    sizes = {(len(problem.stops), len(problem.customers())) for problem in problems}
    fills_cores = len(problems) == annealing.cores() == annealing.affordable_cores(first)
    if not fills_cores or len(sizes) > 1:
        return [first]
    jobs = [first, *map(make_job, problems[1:])]
    return jobs if all(annealing.form(job) == annealing.form(first) for job in jobs) else [first]


def _run(
    group: Sequence[Problem],
    jobs: Sequence[Job],
    effort: Effort,
    on_progress: OnProgress | None,
    was_interrupted: bool,
) -> list[Solution]:
    if was_interrupted:
        effort = Effort(effort.seconds, _ITERATIONS_AFTER_INTERRUPT)
    cores_each = min(annealing.affordable_cores(jobs[0]) // len(jobs), jobs[0].useful_cores)
    iterations, interrupted = annealing.anneal(jobs, cores_each, effort, on_progress)
    return [
        Solution(problem, job.plan(), iterations, was_interrupted or interrupted)
        for problem, job in zip(group, jobs, strict=True)
    ]


def _default_seconds(problem: Problem) -> float:
    count = len(problem.stops)
    stops_per_second = _TOUR_STOPS_PER_SECOND if problem.single else _ROUTE_STOPS_PER_SECOND
    shortest = _TINY_SECONDS if count < _TINY_STOPS else _MIN_SECONDS
    return float(np.clip(count / stops_per_second, shortest, _MAX_SECONDS))
