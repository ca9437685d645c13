"""Routes for a user's stops."""

from collections.abc import Sequence
from typing import Any, TypeAlias, Unpack

import numpy as np

from maintlog.core.errors import InputError, check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.sources import Source
from maintlog.routing.formats.loading import Inputs, load_problem
from maintlog.routing.formats.stop_sources import gather_stops
from maintlog.routing.problem.building import Fleet
from maintlog.routing.problem.crews import Crews
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.stops import Stops
from maintlog.routing.solver.batches import search_all

Given: TypeAlias = Stops | np.ndarray | Source


def solve(
    stops: Given | Sequence[Given],
    policy: Policy | PathLike | None = None,
    *,
    demand: np.ndarray | None = None,
    service: np.ndarray | None = None,
    earliest: np.ndarray | None = None,
    latest: np.ndarray | None = None,
    prize: np.ndarray | None = None,
    matrix: bool = False,
    lat_lon: bool = False,
    crews: Source | Crews | None = None,
    distances: Source | np.ndarray | None = None,
    durations: Source | np.ndarray | None = None,
    crew_costs: Source | np.ndarray | None = None,
    rounding: str | None = None,
    start_from: PathLike | Solution | None = None,
    seconds: float | None = None,
    iterations: int | None = None,
    steps: int | None = None,
    chains: int = 1,
    seed: int = 0,
    on_progress: OnProgress | None = None,
    **fleet: Unpack[Fleet],
) -> Any:
    """Finds near-optimal routes. On Ctrl-C the search returns the best so far.

    It serves as many as it can of the stops that have no prize, and then minimises the cost. Every
    plan is verified, apart from the search, before it is returned.

    One symmetric tour is annealed over 3-opt optima between double-bridge kicks. All else is
    annealed over string removals (Christiaens and Vanden Berghe) and 2-opt* moves.

    Args:
        stops: A table (a file, a data frame or a dict of columns), a benchmark file, `Stops`, or
            `[n, 2]` coordinates, whose ids are their positions. A batch is `[B, n, 2]`
            coordinates, or a list of the others.
        policy: A 2-opt policy's name or run directory, to use in place of the search.
        demand: `[n]` or `[B, n]`, for coordinates.
        service: `[n]` or `[B, n]`, the time spent at each stop, for coordinates.
        earliest: `[n]` or `[B, n]`, the earliest start of each service, for coordinates.
        latest: `[n]` or `[B, n]`, its latest start, for coordinates; infinite for none.
        prize: `[n]` or `[B, n]`, what leaving each stop out costs, for coordinates; infinite
            where it must be served.
        matrix: Whether a table, or an `[n, n]` or `[B, n, n]` array, holds distances.
        lat_lon: Whether an array holds latitudes and longitudes; distances are then in km.
        crews: A table with each crew's home, shift, break, skills, capacity and costs, or `Crews`.
        distances: By road: a square table with ids, rows of `from`, `to` and a value, or `[n, n]`.
        durations: Travel times in one of those forms, in place of a `speed`.
        crew_costs: What it costs that a crew serves a stop: rows of `stop`, `crew` and `cost`, or
            `[n, K]`.
        rounding: Of distances, in place of the format's own: `whole`, `dimacs` (cut to 0.1),
            `thousandths` or `exact`.
        start_from: An earlier `Solution`, or a file of one. Stops and crews may have changed.
        seconds: For each instance, on all cores. The default grows with its size.
        iterations: Of each chain, in place of `seconds`; the result then repeats exactly.
        steps: A policy's moves; by default 2,000, or five for each stop if that is more.
        chains: A policy's independent tries, of which the best is returned.
        seed: Decides all random choices.
        on_progress: Is called several times a second.
        **fleet: The `depot`'s id, or several; each route's `capacity`; the most `vehicles`, or
            `salesmen` who share the stops; the `objective`, `total` or `longest`; the `speed`, in
            distance per unit of time; the `shift`, the longest that a route may take; and its
            `max_distance`. The last three may be text with a unit, such as `50/h` or `8h`.

    Returns:
        A `Solution`, or a list of them for a batch.

    Raises:
        InputError: If the input is not valid, or the search ends with a plan that breaks a rule.
    """
    columns = {"demand": demand, "service": service, "prize": prize}
    columns |= {"earliest": earliest, "latest": latest}
    sources, is_batch = gather_stops(stops, columns, matrix, lat_lon)
    inputs = Inputs(matrix, crews, distances, durations, crew_costs, rounding, start_from)
    problems = [load_problem(source, inputs, dict(fleet)) for source in sources]
    effort: dict[str, Any] = {
        "seconds": seconds,
        "iterations": iterations,
        "steps": steps,
        "chains": chains,
    }
    solutions = solve_problems(problems, policy, **effort, seed=seed, on_progress=on_progress)
    return solutions if is_batch else solutions[0]


def solve_problems(
    problems: Sequence[Problem],
    policy: Policy | PathLike | None = None,
    *,
    seconds: float | None = None,
    iterations: int | None = None,
    steps: int | None = None,
    chains: int = 1,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> list[Solution]:
    """The rest of `solve`, once its inputs are read: a verified solution for each problem."""
    check_seed(seed)
    _check_effort(policy is not None, seconds, iterations, steps, chains)
    if policy is None:
        solutions = search_all(problems, seconds, iterations, seed, on_progress)
    else:
        from maintlog.routing.two_opt.improving import improve  # It imports Flax, which is slow.

        solutions = []
        for index, problem in enumerate(problems):
            progress = part_of(on_progress, index, len(problems))
            solutions.append(improve(problem, policy, steps, chains, seed, progress))
    for solution in solutions:
        if violations := solution.violations():
            raise InputError(
                f"{solution.problem.stops.origin}: no plan within the rules was found: in the best "
                f"one, {violations[0]}. Allow fewer salesmen, wider limits or more seconds"
            )
    return solutions


def _check_effort(
    has_policy: bool, seconds: float | None, iterations: int | None, steps: int | None, chains: int
) -> None:
    if seconds is not None and iterations is not None:
        raise InputError("give seconds or iterations, not both")
    if not has_policy and (steps is not None or chains != 1):
        raise InputError(
            "steps and chains are for a policy; the search takes seconds or iterations"
        )
    if has_policy and (seconds is not None or iterations is not None):
        raise InputError("seconds and iterations are for the search; a policy takes steps")
    if seconds is not None:
        check_range("seconds", seconds, 0.0001, 10**6)
    if iterations is not None:
        check_range("iterations", iterations, 1, 10**12)
