"""Compares 2-opt policies on a set of instances."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import check_range
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.core.statistics import Comparison, compare
from maintlog.io.files import PathLike
from maintlog.routing.datasets import Dataset, load_dataset
from maintlog.routing.policies import load_policy
from maintlog.routing.search import search
from maintlog.routing.stops import leg_lengths


@dataclasses.dataclass(frozen=True)
class Result(Comparison):
    """`cost` is the mean best length; `gap_percent` is its excess over the references' mean."""

    gap_percent: float | None


def evaluate(
    dataset: Dataset | np.ndarray | PathLike,
    policies: Sequence[Policy | PathLike] = ("paper",),
    *,
    steps: int = 1000,
    first: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> list[Result]:
    """Gives each policy `steps` moves from the same random tours.

    Args:
        dataset: See `load_dataset`.
        policies: Built-in names, run directories or policies.
        steps: Moves on each instance.
        first: Use only the first so many instances.
        seed: Decides the first tours and the sampled moves.
        on_progress: Is called about twice a second.
    """
    coords, reference = load_dataset(dataset)
    if first is not None:
        check_range("first", first, 1, len(coords))
    coords, results, costs = coords[:first], [], []
    for index, policy in enumerate([load_policy(source) for source in policies]):
        tours, speed = search(
            policy, coords, steps, seed, part_of(on_progress, index, len(policies))
        )
        costs.append(leg_lengths(coords, tours).sum(axis=1))
        gap = (
            None
            if reference is None
            else float(100 * (costs[-1].mean() / reference[:first].mean() - 1))
        )
        results.append(
            Result(**vars(compare(policy.name, costs[-1], costs[0], speed)), gap_percent=gap)
        )
    return results
