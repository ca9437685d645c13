"""The optimal policy of one engineer, by value iteration over the moments when they are free.

Assets degrade independently, so an expectation is one small matrix along each axis of the value
array; no joint matrix is built. Everything is in float64, which a GPU does not shorten.
"""

import functools
import math
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.evaluator import OnProgress
from maintlog.dispatch.exact.chains import Chain, count_conditions, transition_matrix
from maintlog.dispatch.problem.network import Network

# Relative errors of the cost. Large tables stop sooner, as their lumped ages err by more anyway.
_FINE_ERROR = 2e-7
_COARSE_ERROR = 2e-5
_MOST_FINE_STATES = 2_000_000
_LEAST_COST_SHARE = 1e-4  # Of the first gap between the bounds, so that a cost of 0 converges too.
_TIE_MARGIN = 1e-9  # Another action must beat waiting by more, or ties would be needless trips.

# `relative_advantages` stops at this share of a period's cost. Where it pays to give an asset up
# that takes many hundreds of iterations, although the best picks settle long before.
_ADVANTAGE_ERROR = 5e-3
_MOST_ADVANTAGE_ITERATIONS = 150


class Optimum(NamedTuple):
    """The outcome of value iteration.

    Attributes:
        actions: `int8[M, joint conditions]`, the best pick at each location.
        cost: The expected discounted cost from the start.
        error: The most by which that differs from the optimum of the chains.
        iterations: How many were needed.
        compile_seconds: The time spent on compilation.
    """

    actions: np.ndarray
    cost: float
    error: float
    iterations: int
    compile_seconds: float


class _Span(NamedTuple):
    """Some periods in which assets are left alone.

    Attributes:
        transitions: Each asset's `[C, C]` matrix over the whole span.
        downtime: Each asset's `[C]` expected discounted downtime cost in it.
        discount: Over the whole span.
    """

    transitions: list[np.ndarray]
    downtime: list[np.ndarray]
    discount: PyTree


class _Repair(NamedTuple):
    """What the other assets do during a repair, and its cost with its own downtime."""

    span: _Span
    cost: float


class _Model(NamedTuple):
    """The semi-Markov decision process.

    Attributes:
        journeys: The stacked spans of the `J` distinct `(destination, periods)`, waits included.
        destinations: `[J]`, where each of those ends.
        journey_index: `[M, M]`, which of them leads from one asset to another.
        travel_costs: `[M, M]`, discounted.
        repairs: Each asset's preventive and corrective repair.
        discount: Per period.
    """

    journeys: _Span
    destinations: np.ndarray
    journey_index: np.ndarray
    travel_costs: np.ndarray
    repairs: list[tuple[_Repair, _Repair]]
    discount: float


def value_iteration(
    network: Network, chains: list[Chain], on_progress: OnProgress | None = None
) -> Optimum:
    """Iterates until the bounds on the cost from the start have all but met."""
    sizes = tuple(map(count_conditions, chains))
    gamma = network.discount
    start = int(network.locations()[0])
    with jax.enable_x64(True):
        model = jax.device_put(_make_model(network, chains))
        values = jnp.zeros((len(sizes), math.prod(sizes)))
        relative_error = _FINE_ERROR if values.size <= _MOST_FINE_STATES else _COARSE_ERROR
        started = time.perf_counter()
        update = _bellman_update.lower(model, values, start, sizes).compile()
        best_actions = _best_actions.lower(model, values, sizes).compile()
        compile_seconds = time.perf_counter() - started

        iterations = 0
        first_gap = None
        while True:
            values, bounds = update(model, values, start)
            iterations += 1
            low, high = (gamma * float(bound) / (1 - gamma) for bound in bounds)
            gap = high - low
            first_gap = first_gap or gap
            wanted_gap = 2 * relative_error * max(abs(high), _LEAST_COST_SHARE * first_gap)
            if gap <= wanted_gap:
                actions = np.asarray(best_actions(model, values))
                return Optimum(actions, (low + high) / 2, gap / 2, iterations, compile_seconds)
            if on_progress:
                # The gap shrinks geometrically.
                done = math.log(first_gap / gap) / math.log(max(first_gap / wanted_gap, 2))
                on_progress(max(0, done), {})


def relative_advantages(network: Network, chains: list[Chain]) -> Array:
    """`[M, M + 1, joint conditions]`: what each pick at each location costs above the best one.

    The unit is the optimal policy's cost for a period, so that a policy whose picks average 0.01
    is about 1% above the optimum. They are rough, and quick to find for many networks: those with
    chains of the same lengths share a few compiled programs.
    """
    model = _make_model(network, chains)
    assets, journeys = len(chains), len(model.destinations)
    round_count = assets * 2 ** math.ceil(math.log2(journeys / assets))
    repeated = np.arange(round_count) % journeys
    model = model._replace(
        journeys=jax.tree.map(lambda leaf: leaf[repeated], model.journeys),
        destinations=model.destinations[repeated],
    )
    return _relative_advantages(model, tuple(map(count_conditions, chains)))


def _make_model(network: Network, chains: list[Chain]) -> _Model:
    gamma = network.discount
    matrices = [transition_matrix(chain) for chain in chains]
    span = functools.cache(functools.partial(_make_span, network, matrices))

    def annuity(periods: np.ndarray | int) -> np.ndarray:
        return (1 - gamma ** np.asarray(periods, float)) / (1 - gamma)

    def repair(cost: float, periods: int, downtime_cost: float) -> _Repair:
        return _Repair(span(periods), cost + downtime_cost * float(annuity(periods)))

    travel = network.travel_times
    durations = np.maximum(travel, 1)  # A wait takes a period.
    pairs = np.stack(np.broadcast_arrays(np.arange(len(travel)), durations), -1).reshape(-1, 2)
    distinct_pairs, journey_index = np.unique(pairs, axis=0, return_inverse=True)
    destinations, distinct_durations = distinct_pairs.T
    spans = [span(int(periods)) for periods in distinct_durations]
    repairs = [
        (
            repair(asset.pm_cost, asset.pm_time, asset.downtime_cost),
            repair(asset.cm_cost, asset.cm_time, asset.downtime_cost),
        )
        for asset in network.assets
    ]
    return _Model(
        journeys=jax.tree.map(lambda *leaves: np.stack(leaves), *spans),
        destinations=destinations,
        journey_index=journey_index.reshape(travel.shape),
        travel_costs=network.travel_cost * annuity(travel),
        repairs=repairs,
        discount=gamma,
    )


def _make_span(network: Network, matrices: list[np.ndarray], periods: int) -> _Span:
    gamma = network.discount
    transitions = [np.linalg.matrix_power(matrix, periods) for matrix in matrices]
    downtime = []
    for asset, matrix, transition in zip(network.assets, matrices, transitions, strict=True):
        # The sum of (γP)^k over the periods, on the failed condition.
        identity = np.eye(len(matrix))
        failed_column = (identity - gamma**periods * transition)[:, -1]
        periods_failed = np.linalg.solve(identity - gamma * matrix, failed_column)
        downtime.append(asset.downtime_cost * periods_failed)
    return _Span(transitions, downtime, np.float64(gamma**periods))


def _backup(span: _Span, values: Array, assets: list[int]) -> Array:
    """The cost of `span` and of `values` after it, both flat over the conditions of `assets`."""
    downtime = jnp.zeros(1)
    for asset in reversed(assets):
        # Each product takes the last axis and puts its result first, so the axes come full circle.
        values = span.transitions[asset] @ values.reshape(-1, len(span.downtime[asset])).T
        downtime = (span.downtime[asset][:, None] + downtime).ravel()
    return downtime + span.discount * values.ravel()


def _advantage(model: _Model, action_value: Array, value: Array, discount: Array) -> Array:
    """An action's cost less the state's value, per discounted period that the action takes.

    Dividing by the duration gives all actions one discount, as bounds on the value require.
    """
    return (action_value - value) * ((1 - model.discount) / (1 - discount))


def _advantages(model: _Model, values: Array, sizes: tuple[int, ...]) -> list[list[Array]]:
    """By location and pick: the `_advantage` in each joint condition."""
    assets = list(range(len(sizes)))

    def journey_value(journey: tuple[_Span, Array]) -> Array:
        span, destination = journey
        return _backup(span, values[destination], assets)

    journey_values = jax.lax.map(journey_value, (model.journeys, model.destinations))
    by_location = []
    for here in assets:
        by_pick = []
        for destination in assets:
            journey = model.journey_index[here, destination]
            action_value = journey_values[journey] + model.travel_costs[here, destination]
            discount = model.journeys.discount[journey]
            by_pick.append(_advantage(model, action_value, values[here], discount))
        by_pick.append(_repair_advantage(model, values[here], sizes, here))
        by_location.append(by_pick)
    return by_location


def _repair_advantage(model: _Model, values: Array, sizes: tuple[int, ...], here: int) -> Array:
    """The `_advantage` of repairing the asset `here`, from the `values` at that location."""
    # The conditions of the assets before this one, its own, and those of the assets after it.
    shape = (math.prod(sizes[:here]), sizes[here], -1)
    renewed_values = values.reshape(shape)[:, 0]
    others = [asset for asset in range(len(sizes)) if asset != here]

    def advantage(repair: _Repair) -> Array:
        by_others = repair.cost + _backup(repair.span, renewed_values, others)
        action_value = jnp.repeat(by_others.reshape(shape[0], 1, -1), sizes[here], axis=1).ravel()
        return _advantage(model, action_value, values, repair.span.discount).reshape(shape)

    preventive, corrective = map(advantage, model.repairs[here])
    is_failed = jnp.arange(sizes[here])[:, None] == sizes[here] - 1
    return jnp.where(is_failed, corrective, preventive).ravel()


@functools.partial(jax.jit, static_argnums=3, donate_argnums=1)
def _bellman_update(
    model: _Model, values: Array, start: int, sizes: tuple[int, ...]
) -> tuple[Array, tuple[Array, Array]]:
    """Values relative to the start's, and bounds on the start's cost per period (MacQueen's)."""
    advantages = _advantages(model, values, sizes)
    change = jnp.stack([functools.reduce(jnp.minimum, by_pick) for by_pick in advantages])
    return values + change - change[start, 0], (change.min(), change.max())


@functools.partial(jax.jit, static_argnums=1)
def _relative_advantages(model: _Model, sizes: tuple[int, ...]) -> Array:
    def is_unsettled(carry: PyTree) -> Array:
        iterations, _, (low, high) = carry
        return (high - low > _ADVANTAGE_ERROR * high) & (iterations < _MOST_ADVANTAGE_ITERATIONS)

    def iterate(carry: PyTree) -> PyTree:
        iterations, values, _ = carry
        return iterations + 1, *_bellman_update(model, values, 0, sizes)

    start = 0, jnp.zeros((len(sizes), math.prod(sizes))), (jnp.zeros(()), jnp.ones(()))
    _, values, _ = jax.lax.while_loop(is_unsettled, iterate, start)
    advantages = jnp.array(_advantages(model, values, sizes))
    least = advantages.min(axis=1, keepdims=True)
    period_cost = least[0, 0, 0]  # Values are relative to this state's.
    return (advantages - least) / period_cost


@functools.partial(jax.jit, static_argnums=2)
def _best_actions(model: _Model, values: Array, sizes: tuple[int, ...]) -> Array:
    rows = []
    for here, by_pick in enumerate(_advantages(model, values, sizes)):
        action = jnp.int8(here)
        least = by_pick[here] - _TIE_MARGIN * jnp.abs(by_pick[here])
        for pick, advantage in enumerate(by_pick):
            action = jnp.where(advantage < least, jnp.int8(pick), action)
            least = jnp.minimum(advantage, least)
        rows.append(action)
    return jnp.stack(rows)
