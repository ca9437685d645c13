"""Compares 2-opt policies and baselines on a set of instances."""

import dataclasses
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core import mesh
from maintlog.core.environment import Environment
from maintlog.core.errors import InputError, check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.geometry import straight
from maintlog.core.policy import Policy
from maintlog.core.statistics import Comparison, compare
from maintlog.io.files import PathLike
from maintlog.routing.baselines.insertion import INSERTIONS, insertion_tours
from maintlog.routing.formats.datasets import Dataset, load_dataset
from maintlog.routing.policies import load_policy
from maintlog.routing.solving import solve
from maintlog.routing.two_opt.environment import TwoOpt
from maintlog.routing.two_opt.playing import play

SOLVER = "solver"

_NOT_POLICIES = (SOLVER, *INSERTIONS)


@dataclasses.dataclass(frozen=True)
class Result(Comparison):
    """One policy's score on a set. Intervals are half-widths at 95%, and None from one instance.

    Attributes:
        policy: Its name.
        cost: The mean length of the best tours, plus `extra_cost`, in the set's units.
        ci95: The interval of `cost`.
        difference: The mean excess over the first policy, from the same initial solutions.
        difference_ci95: The interval of `difference`.
        steps_per_second: Moves, insertions or iterations, of all instances together.
        gap_percent: The excess of `cost` over the mean reference, if the set has references.
        extra_cost: The part of `cost` that a variant of the environment charged: the mean amount
            by which an episode's rewards fell short of the best tour's shortening.
    """

    gap_percent: float | None
    extra_cost: float = 0.0


class Measurement(NamedTuple):
    """Each instance's length and extra cost, and the steps, insertions or iterations a second."""

    lengths: np.ndarray
    steps_per_second: float
    extra_costs: np.ndarray | float = 0.0

    @property
    def costs(self) -> np.ndarray:
        return self.lengths + self.extra_costs


def evaluate(
    dataset: Dataset | np.ndarray | PathLike,
    policies: Sequence[Policy | PathLike] = ("light",),
    *,
    steps: int = 1000,
    seconds: float | None = None,
    first: int | None = None,
    salesmen: int | None = None,
    env: Environment | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> list[Result]:
    """Compares policies, each with `steps` moves from the same random solutions.

    An episode's cost is the length of its initial solution minus the sum of its rewards. In the
    stock environment that is the length of the best solution seen.

    Args:
        dataset: Anything that `load_dataset` takes.
        policies: Anything that `load_policy` takes, and the baselines `solver`,
            `nearest-insertion`, `random-insertion` and `farthest-insertion`.
        steps: Moves on each instance.
        seconds: What `solver` gets for each instance, on all cores.
        first: Use only the first so many instances.
        salesmen: Makes it an mTSP, with each instance's first node for its depot.
        env: A variant of `TwoOpt` to play in. It sees each instance scaled to the unit square, as
            in training. For a set that lies outside that square, its extra cost is scaled back.
        seed: Decides the initial solutions and the sampled moves.
        on_progress: Is called about twice a second.

    Returns:
        A result for each policy, in order.

    Raises:
        InputError: If the set or a policy cannot be loaded, or a baseline does not apply.
    """
    dataset = load_dataset(dataset, salesmen)
    if first is not None:
        check_range("first", first, 1, len(dataset.coords))
    dataset = dataset.head(first)
    contenders = [_load_contender(source, dataset, env) for source in policies]
    measurements = []
    for index, contender in enumerate(contenders):
        progress = part_of(on_progress, index, len(contenders))
        measurements.append(measure(contender, dataset, steps, seconds, seed, progress, env))
    return [
        _summarise(contender, measurement, measurements[0], dataset.reference)
        for contender, measurement in zip(contenders, measurements, strict=True)
    ]


def measure(
    contender: Policy | PathLike,
    dataset: Dataset,
    steps: int,
    seconds: float | None,
    seed: int,
    on_progress: OnProgress | None,
    env: Environment | None = None,
) -> Measurement:
    """Runs a policy, or the baseline of that name, on every instance."""
    if isinstance(contender, Policy):
        played = play(contender, dataset, steps, seed, on_progress, env)
        lengths = _tour_lengths(dataset.coords, played.tours)
        return Measurement(lengths, played.steps_per_second, played.extra_costs)
    if contender == SOLVER:
        return _measure_solver(dataset, seconds, seed, on_progress)
    return _measure_insertion(str(contender), dataset.coords, seed)


def _load_contender(
    source: Policy | PathLike, dataset: Dataset, env: Environment | None
) -> Policy | PathLike:
    """A policy, or the name of a baseline that applies."""
    if source not in _NOT_POLICIES:
        rules = TwoOpt() if env is None else env
        return load_policy(source, dataset.kind, nodes=dataset.coords.shape[1], env=rules)
    if env is not None:
        raise InputError(f"{source} makes no 2-opt moves, so your environment cannot score it")
    if source in INSERTIONS and dataset.kind != "tsp":
        raise InputError("the insertion baselines are for the TSP")
    return source


def _summarise(
    contender: Policy | PathLike,
    measurement: Measurement,
    baseline: Measurement,
    reference: np.ndarray | None,
) -> Result:
    name = contender.name if isinstance(contender, Policy) else str(contender)
    comparison = compare(name, measurement.costs, baseline.costs, measurement.steps_per_second)
    gap_percent = None
    if reference is not None:
        gap_percent = float(100 * (comparison.cost / reference.mean() - 1))
    extra_cost = float(np.mean(measurement.extra_costs))
    return Result(**vars(comparison), gap_percent=gap_percent, extra_cost=extra_cost)


def _tour_lengths(coords: np.ndarray, tours: np.ndarray) -> np.ndarray:
    """`[B]` lengths in float64, which do not depend on the environment's own sums."""
    visited = np.take_along_axis(coords, tours[..., None], axis=1)
    return straight(visited, np.roll(visited, -1, axis=1)).sum(axis=1)


def _measure_insertion(name: str, coords: np.ndarray, seed: int) -> Measurement:
    check_seed(seed)
    insertion_tours(name, coords[:1], seed)  # Compiles it, outside the timing.
    started = time.perf_counter()
    tours = insertion_tours(name, coords, seed)
    elapsed = time.perf_counter() - started
    return Measurement(_tour_lengths(coords, tours), tours.size / elapsed)


def _measure_solver(
    dataset: Dataset, seconds: float | None, seed: int, on_progress: OnProgress | None
) -> Measurement:
    def solve_rows(rows: np.ndarray) -> np.ndarray:
        stops = [dataset.stops(row) for row in rows]
        solutions = solve(stops, seconds=seconds, seed=seed, on_progress=on_progress)
        if solutions[-1].interrupted:
            raise KeyboardInterrupt
        return np.array([(solution.cost, solution.iterations) for solution in solutions])

    started = time.perf_counter()
    lengths, iterations = mesh.by_process(solve_rows, len(dataset.coords)).T
    return Measurement(lengths, float(iterations.sum()) / (time.perf_counter() - started))
