"""Compares 2-opt policies and baselines on a set of instances."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from maintlog.core import mesh
from maintlog.core.errors import InputError, check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.geometry import straight
from maintlog.core.policy import Policy
from maintlog.core.statistics import Comparison, compare
from maintlog.io.files import PathLike
from maintlog.routing.baselines.insertion import INSERTIONS, insert
from maintlog.routing.formats.datasets import Dataset, load_dataset
from maintlog.routing.policies import load_policy
from maintlog.routing.solving import solve
from maintlog.routing.two_opt.improving import search

SOLVER = "solver"


@dataclasses.dataclass(frozen=True)
class Result(Comparison):
    """`cost` is the mean best length; `gap_percent` is its excess over the references' mean."""

    gap_percent: float | None


def evaluate(
    dataset: Dataset | np.ndarray | PathLike,
    policies: Sequence[Policy | PathLike] = ("light",),
    *,
    steps: int = 1000,
    seconds: float | None = None,
    first: int | None = None,
    salesmen: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> list[Result]:
    """Gives each policy `steps` moves from the same random solutions.

    Args:
        dataset: See `load_dataset`.
        policies: Built-in names, run directories or policies; also `solver` and the insertions.
        steps: Moves on each instance.
        seconds: What `solver` gets for each instance, on all cores.
        first: Use only the first so many instances.
        salesmen: Makes it an mTSP, with each instance's first node for its depot.
        seed: Decides the first solutions and the sampled moves.
        on_progress: Is called about twice a second.
    """
    dataset = load_dataset(dataset, salesmen)
    if first is not None:
        check_range("first", first, 1, len(dataset.coords))
    dataset, results, costs = dataset.head(first), [], []
    loaded = [
        one if one in (SOLVER, *INSERTIONS) else load_policy(one, dataset.kind) for one in policies
    ]
    if dataset.kind != "tsp" and any(one in INSERTIONS for one in policies):
        raise InputError("the insertion baselines are for the TSP")
    for index, policy in enumerate(loaded):
        own, speed = measure(
            policy, dataset, steps, seconds, seed, part_of(on_progress, index, len(loaded))
        )
        costs.append(own)
        gap = (
            None
            if dataset.reference is None
            else float(100 * (own.mean() / dataset.reference.mean() - 1))
        )
        name = policy.name if isinstance(policy, Policy) else str(policy)
        results.append(Result(**vars(compare(name, own, costs[0], speed)), gap_percent=gap))
    return results


def measure(
    policy: Policy | PathLike,
    dataset: Dataset,
    steps: int,
    seconds: float | None,
    seed: int,
    on_progress: OnProgress | None,
) -> tuple[np.ndarray, float]:
    """Each instance's cost, and the steps, insertions or iterations per second."""
    if policy == SOLVER:
        return _solve(dataset, seconds, seed, on_progress)
    if isinstance(policy, Policy):
        tours, speed = search(policy, dataset, steps, seed, on_progress)
    else:
        check_seed(seed)
        insert(str(policy), dataset.coords[:1], seed)  # Compiles it.
        started, tours = time.perf_counter(), insert(str(policy), dataset.coords, seed)
        speed = tours.size / (time.perf_counter() - started)
    visited = np.take_along_axis(dataset.coords, tours[..., None], axis=1)
    return straight(visited, np.roll(visited, -1, axis=1)).sum(axis=1), speed


def _solve(
    dataset: Dataset, seconds: float | None, seed: int, on_progress: OnProgress | None
) -> tuple[np.ndarray, float]:
    def solve_rows(rows: np.ndarray) -> np.ndarray:
        solutions = solve(
            dataset.coords[rows],
            demand=None if dataset.demand is None else dataset.demand[rows],
            seconds=seconds,
            seed=seed,
            on_progress=on_progress,
            capacity=dataset.capacity,
            salesmen=dataset.salesmen,
            depot=0,
            objective="total",
        )
        if solutions[-1].interrupted:
            raise KeyboardInterrupt
        return np.array([(one.cost, one.iterations) for one in solutions])

    started = time.perf_counter()
    costs, iterations = mesh.by_process(solve_rows, len(dataset.coords)).T
    return costs, float(iterations.sum()) / (time.perf_counter() - started)
