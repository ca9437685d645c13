"""Plays a 2-opt policy on a set of instances in any units."""

from typing import Any, NamedTuple

import numpy as np

from maintlog.core import evaluator
from maintlog.core.environment import Environment, Instances
from maintlog.core.errors import InputError, check_range
from maintlog.core.policy import Policy
from maintlog.routing.formats.datasets import Dataset
from maintlog.routing.problem.units import whole_loads
from maintlog.routing.two_opt.environment import TwoOpt
from maintlog.routing.two_opt.instance import Instance, max_routes, with_depots
from maintlog.routing.two_opt.variants import Scored

_MAX_STOPS = 5_000  # Policies keep several `[n, n]` tables.
# The episodes that a core plays at a time. A batched policy gains from large matrix products.
_BLOCK = 16
_BATCHED_BLOCK = 64
_MAX_BLOCK_EDGES = 4_000_000  # Bounds the memory of a block's tables.


class Played(NamedTuple):
    """The outcome for `B` instances.

    Attributes:
        tours: `[B, n]`, the best tours, with 0 for every visit to a depot.
        extra_costs: `[B]`, what a variant charged beyond the tour's length, in the set's units.
        steps_per_second: Of all episodes together, without compilation.
    """

    tours: np.ndarray
    extra_costs: np.ndarray
    steps_per_second: float


def play(
    policy: Policy,
    dataset: Dataset,
    steps: int,
    seed: int,
    on_progress: evaluator.OnProgress | None,
    env: Environment | None = None,
) -> Played:
    """Gives the policy `steps` moves on each instance, in `env` or else in the stock `TwoOpt`."""
    check_range("steps", steps, 0, 10**9)
    episodes, stops, _ = dataset.coords.shape
    if stops > _MAX_STOPS:
        raise InputError(f"a 2-opt policy is limited to {_MAX_STOPS:,} stops; the search is not")
    coords, scales = _normalise(dataset.coords)
    instances = _make_instances(dataset, coords)
    block = _BATCHED_BLOCK if policy.batched else _BLOCK
    block = min(block, _MAX_BLOCK_EDGES // instances.coords.shape[1] ** 2)

    def keep(state: Any) -> tuple[Any, Any]:
        return state.best_tour, None if env is None else state.extra_cost

    played = evaluator.play(
        TwoOpt() if env is None else Scored(env),
        policy,
        Instances(instances, 0),
        episodes=episodes,
        steps=steps,
        seed=seed,
        block=max(1, block),
        keep=keep,
        on_progress=on_progress,
    )
    tours, extra_costs = played.kept
    if extra_costs is None:
        extra_costs = np.zeros(episodes)
    elif dataset.coords.min() < 0 or dataset.coords.max() > 1:
        # Rewards are in sides of the unit square, which is not this set's unit.
        extra_costs = extra_costs * scales
    return Played(np.where(tours < stops, tours, 0), extra_costs, played.steps_per_second)


def _normalise(coords: np.ndarray) -> tuple[Any, np.ndarray]:
    """Centres and scales each instance, keeping its shape, to span as `n` uniform points do.

    Returns:
        `float32[B, n, 2]` points in the unit square, and `[B]` lengths of its side in old units.
    """
    nodes = coords.shape[1]
    low = coords.min(axis=1, keepdims=True)
    high = coords.max(axis=1, keepdims=True)
    span = (high - low).max(axis=2, keepdims=True)
    span = np.where(span > 0, span, 1)
    centred = (coords - (low + high) / 2) / span
    normalised = 0.5 + centred * nodes / (nodes + 1)
    return normalised.astype(np.float32), span.ravel() * (nodes + 1) / nodes


def _make_instances(dataset: Dataset, coords: Any) -> Instance:
    """A batch of instances on the normalised `coords`, with enough depots for any of them."""
    if dataset.demand is None or dataset.capacity is None:
        return with_depots(coords, dataset.salesmen) if dataset.salesmen else Instance(coords)
    loads = [whole_loads(row, dataset.capacity) for row in dataset.demand]
    demand, capacity = (np.array(column, np.int32) for column in zip(*loads, strict=True))
    # Any two routes in a row of an initial solution hold a full load.
    by_total_demand = 2 * int((demand.sum(axis=1) // capacity).max()) + 2
    by_largest_demand = max(max_routes(len(row) - 1, row.max(), limit) for row, limit in loads)
    return with_depots(coords, min(by_total_demand, by_largest_demand), demand, capacity)
