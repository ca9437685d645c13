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
from maintlog.dispatch.exact.policy import Chains
from maintlog.dispatch.problem.network import Network

_FINE_ERROR, _COARSE_ERROR, _MOST_FINE_STATES = 2e-7, 2e-5, 2_000_000


class Optimum(NamedTuple):
    """`actions` is `[locations, conditions]`. `cost` is within `error` of the chains' optimum."""

    actions: np.ndarray
    cost: float
    error: float
    iterations: int
    compile_seconds: float


class _Span(NamedTuple):
    """Some periods in which assets are left alone: each one's transitions and downtime cost."""

    moves: list[np.ndarray]
    downtime: list[np.ndarray]
    discount: PyTree


class _Model(NamedTuple):
    """`journeys` stacks a span for each distinct `(destination, periods)`, waits included."""

    journeys: _Span
    destinations: np.ndarray
    journey_of: np.ndarray
    travel_costs: np.ndarray
    repairs: list[list[tuple[_Span, float]]]
    discount: float


def value_iteration(
    network: Network, chains: Chains, on_progress: OnProgress | None = None
) -> Optimum:
    """Iterates until the bounds on the cost from the start have all but met."""
    sizes, gamma = tuple(sum(map(len, own)) + 1 for own in chains), network.discount
    start = int(network.locations()[0])
    with jax.enable_x64(True):
        model = jax.device_put(_model(network, chains))
        values, first, iterations = jnp.zeros((len(sizes), math.prod(sizes))), None, 0
        started = time.perf_counter()
        improve = _improve.lower(model, values, start, sizes).compile()
        choose = _actions.lower(model, values, sizes).compile()
        compiling = time.perf_counter() - started
        while True:
            values, bounds = improve(model, values, start)
            low, high = (gamma * float(bound) / (1 - gamma) for bound in bounds)
            iterations, first = iterations + 1, first or high - low
            goal = (_FINE_ERROR if values.size <= _MOST_FINE_STATES else _COARSE_ERROR) * max(
                abs(high), 1e-4 * first
            )
            if high - low <= 2 * goal:
                actions = np.asarray(choose(model, values))
                return Optimum(actions, (low + high) / 2, (high - low) / 2, iterations, compiling)
            if on_progress:
                on_progress(
                    max(0, math.log(first / (high - low)) / math.log(max(first / goal / 2, 2))), {}
                )


def _model(network: Network, chains: Chains) -> _Model:
    gamma, matrices = network.discount, [_matrix(own) for own in chains]

    @functools.cache
    def span(periods: int) -> _Span:
        moves, downtime = [np.linalg.matrix_power(matrix, periods) for matrix in matrices], []
        for asset, matrix, move in zip(network.assets, matrices, moves, strict=True):
            # The sum of (γP)^k over the periods, on the failed condition.
            same = np.eye(len(matrix))
            downtime.append(
                asset.downtime_cost
                * np.linalg.solve(same - gamma * matrix, (same - gamma**periods * move)[:, -1])
            )
        return _Span(moves, downtime, np.float64(gamma**periods))

    def annuity(periods: np.ndarray | int) -> np.ndarray:
        return (1 - gamma ** np.asarray(periods, float)) / (1 - gamma)

    travel = network.travel_times
    pairs = np.stack(np.broadcast_arrays(np.arange(len(travel)), np.maximum(travel, 1)), -1)
    distinct, journey_of = np.unique(pairs.reshape(-1, 2), axis=0, return_inverse=True)
    journeys = jax.tree.map(
        lambda *leaves: np.stack(leaves), *(span(int(periods)) for periods in distinct[:, 1])
    )
    repairs = [
        [
            (span(periods), cost + asset.downtime_cost * float(annuity(periods)))
            for cost, periods in ((asset.pm_cost, asset.pm_time), (asset.cm_cost, asset.cm_time))
        ]
        for asset in network.assets
    ]
    return _Model(
        journeys,
        distinct[:, 0],
        journey_of.reshape(travel.shape),
        network.travel_cost * annuity(travel),
        repairs,
        gamma,
    )


def _matrix(stays: list[np.ndarray]) -> np.ndarray:
    matrix, first = np.zeros((sum(map(len, stays)) + 1,) * 2), 0
    for hazards in stays:
        ages, following = np.arange(first, first + len(hazards)), first + len(hazards)
        matrix[ages, following] = hazards
        matrix[ages, np.minimum(ages + 1, following - 1)] = 1 - hazards
        first = following
    matrix[-1, -1] = 1
    return matrix


def _after(span: _Span, values: Array, assets: list[int]) -> Array:
    """The cost of `span` and of `values` after it, both flat over the conditions of `assets`."""
    downtime = jnp.zeros(1)
    for asset in reversed(assets):
        # Each product takes the last axis and puts its result first, so the axes come full circle.
        values = span.moves[asset] @ values.reshape(-1, len(span.downtime[asset])).T
        downtime = (span.downtime[asset][:, None] + downtime).ravel()
    return downtime + span.discount * values.ravel()


def _gains(model: _Model, values: Array, sizes: tuple[int, ...]) -> list[list[Array]]:
    """By location and action: the action's cost less the value, per discounted period it takes.

    Dividing by the duration gives all actions one discount, as bounds on the value require.
    """
    assets = list(range(len(sizes)))
    arrived = jax.lax.map(
        lambda journey: _after(journey[0], values[journey[1]], assets),
        (model.journeys, model.destinations),
    )
    gains = []
    for here in assets:

        def gain(cost: Array, discount: Array, here: int = here) -> Array:
            return (cost - values[here]) * ((1 - model.discount) / (1 - discount))

        journeys = model.journey_of[here]
        moves = [
            gain(
                arrived[journeys[to]] + model.travel_costs[here, to],
                model.journeys.discount[journeys[to]],
            )
            for to in assets
        ]
        shape = (math.prod(sizes[:here]), sizes[here], -1)
        renewed, others = values[here].reshape(shape)[:, 0], assets[:here] + assets[here + 1 :]
        preventive, corrective = (
            gain(
                jnp.repeat(
                    (cost + _after(span, renewed, others)).reshape(shape[0], 1, -1),
                    sizes[here],
                    axis=1,
                ).ravel(),
                span.discount,
            ).reshape(shape)
            for span, cost in model.repairs[here]
        )
        failed = jnp.arange(sizes[here])[:, None] == sizes[here] - 1
        gains.append([*moves, jnp.where(failed, corrective, preventive).ravel()])
    return gains


@functools.partial(jax.jit, static_argnums=3, donate_argnums=1)
def _improve(
    model: _Model, values: Array, start: int, sizes: tuple[int, ...]
) -> tuple[Array, tuple[Array, Array]]:
    """Values relative to the start's, and bounds on the start's cost per period (MacQueen's)."""
    change = jnp.stack([functools.reduce(jnp.minimum, row) for row in _gains(model, values, sizes)])
    return values + change - change[start, 0], (change.min(), change.max())


@functools.partial(jax.jit, static_argnums=2)
def _actions(model: _Model, values: Array, sizes: tuple[int, ...]) -> Array:
    rows = []
    for here, gains in enumerate(_gains(model, values, sizes)):
        # Another action must beat waiting by more than rounding, or ties would be needless trips.
        best, action = gains[here] - 1e-9 * jnp.abs(gains[here]), jnp.int8(here)
        for pick, gain in enumerate(gains):
            action, best = jnp.where(gain < best, jnp.int8(pick), action), jnp.minimum(gain, best)
        rows.append(action)
    return jnp.stack(rows)
