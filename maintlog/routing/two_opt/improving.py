"""Runs a 2-opt policy on instances in any units: a set of them, or a user's problem."""

from typing import Any

import numpy as np

from maintlog.core import evaluator
from maintlog.core.environment import Instances
from maintlog.core.errors import InputError, check_range
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.routing.formats.datasets import Dataset
from maintlog.routing.policies import load_policy
from maintlog.routing.problem import metrics
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.units import whole_loads
from maintlog.routing.two_opt.environment import TwoOpt
from maintlog.routing.two_opt.instance import Instance, most_routes, with_depots

_MOST_STOPS = 5_000


def search(
    policy: Policy,
    dataset: Dataset,
    steps: int,
    seed: int,
    on_progress: evaluator.OnProgress | None,
) -> tuple[np.ndarray, float]:
    """Each instance's best tour, with 0 for every visit to a depot; and the steps per second."""
    check_range("steps", steps, 0, 10**9)
    count = dataset.coords.shape[1]
    if count > _MOST_STOPS:
        raise InputError(f"a 2-opt policy is limited to {_MOST_STOPS:,} stops; the search is not")
    instances = _instances(dataset)
    played = evaluator.play(
        TwoOpt(),
        policy,
        Instances(instances, 0),
        episodes=len(dataset.coords),
        steps=steps,
        seed=seed,
        block=max(
            1, min(64 if policy.batched else 16, 4_000_000 // instances.coords.shape[1] ** 2)
        ),
        keep=lambda state: state.best_tour,
        on_progress=on_progress,
    )
    return np.where(played.kept < count, played.kept, 0), played.steps_per_second


def _instances(dataset: Dataset) -> Instance:
    coords: Any = _fit_unit_square(dataset.coords)
    if dataset.demand is None or dataset.capacity is None:
        return with_depots(coords, dataset.salesmen) if dataset.salesmen else Instance(coords)
    loads = [whole_loads(row, dataset.capacity) for row in dataset.demand]
    demand, capacity = (np.array(part, np.int32) for part in zip(*loads, strict=True))
    # Any two routes in a row hold a full load.
    by_load = 2 * int((demand.sum(axis=1) // capacity).max()) + 2
    routes = min(by_load, max(most_routes(len(row) - 1, row.max(), room) for row, room in loads))
    return with_depots(coords, routes, demand, capacity)  # type: ignore[arg-type]


def _fit_unit_square(coords: np.ndarray) -> np.ndarray:
    """Centres and scales each instance, keeping its shape, to span as `n` uniform points do."""
    low, high = coords.min(axis=1, keepdims=True), coords.max(axis=1, keepdims=True)
    span, nodes = (high - low).max(axis=2, keepdims=True), coords.shape[1]
    unit = (coords - (low + high) / 2) / np.where(span > 0, span, 1)
    return (0.5 + unit * nodes / (nodes + 1)).astype(np.float32)


def improve(
    problem: Problem,
    policy: Policy | PathLike,
    steps: int | None,
    chains: int,
    seed: int,
    on_progress: evaluator.OnProgress | None,
) -> Solution:
    """The best of `chains` runs of a policy, each from a random solution."""
    check_range("chains", chains, 1, 4096)
    stops, loaded = problem.stops, problem.capacity < np.inf
    points = None if stops.coords is None else metrics.embed(stops.metric, stops.coords)
    free = problem.vehicles >= len(stops) - 1 and problem.objective == "total"
    if (
        points is None
        or problem.shift < np.inf
        or not (problem.single or (free if loaded else problem.least))
    ):
        raise InputError(
            f"{stops.origin}: a 2-opt policy needs coordinates, and takes a TSP, a capacity, or "
            "salesmen with --objective total; leave out --policy to use the search"
        )
    if points[:, 2].any():  # Onto the plane that fits best.
        axes = np.linalg.eigh(np.cov(points.T, bias=True))[1]
        points = (points - points.mean(axis=0)) @ axes[:, ::-1]
    order = np.append(problem.depot, np.delete(np.arange(len(stops)), problem.depot))
    coords, demand = (
        np.stack([column[order]] * chains) for column in (points[:, :2], problem.demand)
    )
    dataset = (
        Dataset(coords, None, demand, problem.capacity)
        if loaded
        else Dataset(coords, salesmen=problem.vehicles if problem.least else None)
    )
    moves = max(2000, 5 * len(stops)) if steps is None else steps
    acting = load_policy(policy, dataset.kind)
    solutions = []
    for tour in search(acting, dataset, moves, seed, on_progress)[0]:
        tour = np.roll(tour, -tour.argmin())
        routes = [
            order[part[1:]] for part in np.split(tour, np.flatnonzero(tour == 0)) if len(part) > 1
        ]
        solutions.append(Solution(problem, routes, moves))
    return min(solutions, key=Solution.rank)
