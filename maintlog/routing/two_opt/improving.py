"""Solves a user's problem with a 2-opt policy."""

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.routing.formats.datasets import Dataset
from maintlog.routing.policies import load_policy
from maintlog.routing.problem import metrics
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.solution import Solution
from maintlog.routing.two_opt.environment import TwoOpt
from maintlog.routing.two_opt.playing import play

_MAX_CHAINS = 4096
# The default number of moves is the thesis's on TSPLIB, or more for large problems.
_MIN_DEFAULT_STEPS = 2000
_DEFAULT_STEPS_PER_STOP = 5


def improve(
    problem: Problem,
    policy: Policy | PathLike,
    steps: int | None,
    chains: int,
    seed: int,
    on_progress: OnProgress | None,
) -> Solution:
    """The best of `chains` runs of a policy, each from a random solution."""
    check_range("chains", chains, 1, _MAX_CHAINS)
    if steps is None:
        steps = max(_MIN_DEFAULT_STEPS, _DEFAULT_STEPS_PER_STOP * len(problem.stops))
    depot_first = np.append(problem.depot, problem.customers())
    dataset = _as_dataset(problem, depot_first, chains)
    policy = load_policy(policy, dataset.kind, nodes=len(depot_first), env=TwoOpt())
    solutions = [
        Solution(problem, [depot_first[route] for route in _split_at_depot(tour)], steps)
        for tour in play(policy, dataset, steps, seed, on_progress).tours
    ]
    return min(solutions, key=Solution.rank)


def _as_dataset(problem: Problem, order: np.ndarray, copies: int) -> Dataset:
    """A set that holds the problem `copies` times, with its stops in that `order`."""
    stops = problem.stops
    if rules := sorted(problem.rules()):
        raise InputError(
            f"{stops.origin}: a 2-opt policy knows nothing of {', '.join(rules)}; "
            "leave out --policy to use the search"
        )
    points = None if stops.coords is None else metrics.embed(stops.metric, stops.coords)
    if points is None or not _is_tsp_mtsp_or_cvrp(problem):
        raise InputError(
            f"{stops.origin}: a 2-opt policy needs coordinates, and takes a TSP, a capacity, or "
            "salesmen with --objective total; leave out --policy to use the search"
        )
    coords = np.stack([_onto_plane(points)[order]] * copies)
    if problem.capacity < np.inf:
        demand = np.stack([problem.demand[order]] * copies)
        return Dataset(coords, demand=demand, capacity=problem.capacity)
    return Dataset(coords, salesmen=problem.vehicles if problem.min_stops else None)


def _is_tsp_mtsp_or_cvrp(problem: Problem) -> bool:
    if problem.shift < np.inf:
        return False
    if problem.capacity < np.inf:
        fleet_is_unlimited = problem.vehicles >= len(problem.stops) - 1
        return fleet_is_unlimited and problem.objective == "total"
    return problem.single or problem.min_stops > 0


def _onto_plane(points: np.ndarray) -> np.ndarray:
    """`[n, 2]`: points in space, projected onto their first two principal axes."""
    if points[:, 2].any():
        _, axes = np.linalg.eigh(np.cov(points.T, bias=True))
        points = (points - points.mean(axis=0)) @ axes[:, ::-1]
    return points[:, :2]


def _split_at_depot(tour: np.ndarray) -> list[np.ndarray]:
    """The routes of a giant tour in which 0 is the depot, without that and without empty ones."""
    tour = np.roll(tour, -tour.argmin())
    rings = np.split(tour, np.flatnonzero(tour == 0))
    return [ring[1:] for ring in rings if len(ring) > 1]
