"""Routes for a user's stops."""

import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Any, TypeAlias, Unpack

import numpy as np

from maintlog.core.errors import InputError, check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.routing.metrics import GREAT_CIRCLE, MATRIX, STRAIGHT
from maintlog.routing.problem import Fleet, Problem, pose
from maintlog.routing.solution import Solution
from maintlog.routing.solver.annealing import Effort, anneal, cores
from maintlog.routing.solver.jobs import make_job
from maintlog.routing.stop_files import read_stops
from maintlog.routing.stops import Stops, as_numbers

Given: TypeAlias = Stops | np.ndarray | PathLike


def solve(
    stops: Given | Sequence[Given],
    policy: Policy | PathLike | None = None,
    *,
    demand: np.ndarray | None = None,
    service: np.ndarray | None = None,
    matrix: bool = False,
    lat_lon: bool = False,
    seconds: float | None = None,
    iterations: int | None = None,
    steps: int | None = None,
    chains: int = 1,
    seed: int = 0,
    on_progress: OnProgress | None = None,
    **fleet: Unpack[Fleet],
) -> Any:
    """A `Solution`, or a list of them for a batch. On Ctrl-C it returns the best so far.

    Args:
        stops: A file, `Stops`, or `[n, 2]` coordinates, whose ids are their positions. A batch
            is `[B, n, 2]` coordinates, or a list of files or `Stops`.
        policy: A 2-opt policy's name or run directory, to use in place of the search.
        demand: `[n]` or `[B, n]`, for coordinates.
        service: Likewise, the time spent at each stop.
        matrix: Whether a table, or an `[n, n]` or `[B, n, n]` array, holds distances.
        lat_lon: Whether an array holds latitudes and longitudes; distances are then in km.
        seconds: For each instance, on all cores. The default grows with its size.
        iterations: Of each chain, in place of `seconds`; the result then repeats exactly.
        steps: A policy's moves; by default 2,000, or five for each stop if that is more.
        chains: A policy's independent tries, of which the best is returned.
        seed: Decides all random choices.
        on_progress: Is called several times a second.
        fleet: `depot`, `capacity`, `vehicles`, `salesmen`, `objective`, `speed` and `shift`.
    """
    check_seed(seed)
    if seconds is not None and iterations is not None:
        raise InputError("give seconds or iterations, not both")
    if policy is None and (steps is not None or chains != 1):
        raise InputError(
            "steps and chains are for a policy; the search takes seconds or iterations"
        )
    if policy is not None and (seconds, iterations) != (None, None):
        raise InputError("seconds and iterations are for the search; a policy takes steps")
    if seconds is not None:
        check_range("seconds", seconds, 0.0001, 10**6)
    if iterations is not None:
        check_range("iterations", iterations, 1, 10**12)
    found, is_batch = _gather(stops, {"demand": demand, "service": service}, matrix, lat_lon)
    problems = [pose(one, **fleet) for one in found]
    if policy is None:
        solutions = search_all(problems, seconds, iterations, seed, on_progress)
    else:
        from maintlog.routing.improving import improve  # It imports Flax, which is slow.

        solutions = [
            improve(
                problem, policy, steps, chains, seed, part_of(on_progress, index, len(problems))
            )
            for index, problem in enumerate(problems)
        ]
    for solution in solutions:
        if fault := solution.problem.fault(solution.visits):
            raise InputError(
                f"{solution.problem.stops.origin}: no plan within the limits was found, so they "
                f"are probably impossible: the search ended with {fault}. Allow more vehicles, "
                "a longer shift or more seconds"
            )
    return solutions if is_batch else solutions[0]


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


def _gather(
    given: Any, columns: dict[str, Any], matrix: bool, lat_lon: bool
) -> tuple[list[Stops], bool]:
    """The instances, and whether they were given as a batch."""
    named = Stops | str | os.PathLike
    listed = (
        isinstance(given, list | tuple)
        and bool(given)
        and all(isinstance(one, named) for one in given)
    )
    if listed or isinstance(given, named):
        if lat_lon or any(column is not None for column in columns.values()):
            raise InputError(
                "demand, service and lat_lon are for arrays; a file has its own columns"
            )
        return [
            one if isinstance(one, Stops) else read_stops(one, matrix)
            for one in (given if listed else [given])
        ], listed
    array = as_numbers(given, "the stops", "solve")
    if (
        array.ndim not in (2, 3)
        or array.shape[-1] != (array.shape[-2] if matrix else 2)
        or not array.size
    ):
        shape = "stops, stops" if matrix else "stops, 2"
        raise InputError(
            f"the stops must have the shape [{shape}] or [instances, {shape}], "
            f"not {list(array.shape)}"
        )
    batch, rows = array.reshape(-1, *array.shape[-2:]), {}
    for name, column in columns.items():
        if column is not None:
            values = as_numbers(column, name, "solve")
            if values.shape not in (batch.shape[:2], batch.shape[1:2]):
                raise InputError(
                    f"{name} must have one number for each stop, not the shape {list(values.shape)}"
                )
            rows[name] = np.broadcast_to(values, batch.shape[:2])
    metric, ids = (
        MATRIX if matrix else GREAT_CIRCLE if lat_lon else STRAIGHT,
        list(range(batch.shape[1])),
    )
    found = []
    for index, one in enumerate(batch):
        name = f"instance {index}" if array.ndim == 3 else "the stops"
        own: dict[str, Any] = (
            {"matrix": one, "limits": {"speed": 1.0}} if matrix else {"coords": one}
        )
        found.append(
            Stops(
                name,
                name,
                ids,
                metric,
                **own,
                **{key: values[index] for key, values in rows.items()},
            )
        )
    return found, array.ndim == 3
