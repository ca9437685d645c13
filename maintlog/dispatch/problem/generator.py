"""Varied random networks, padded to one shape, on which the general planner is trained."""

import jax
import numpy as np

from maintlog.core.environment import PyTree
from maintlog.dispatch.problem.environment import Params, make_params
from maintlog.dispatch.problem.network import Asset, Network

_STATES, _HEALTHY_AGES, _ALERT_AGES = 12, 6, 64


def random_network(rng: np.random.Generator, count: int, engineers: int) -> Network:
    """Of any layout, wear and costs, and from nearly idle to overloaded."""
    travel = _travel(rng, count)
    visit = travel.sum() / max(count * (count - 1), 1) + 2
    cycle = count * visit / (engineers * _between(rng, 0.15, 3.0))
    kinds = int(rng.integers(1, 7))
    wear, costs = [_wear(rng) for _ in range(kinds)], [_costs(rng) for _ in range(kinds)]
    assets = []
    for number in range(count):
        after = wear[rng.integers(kinds)]
        healthy = max(
            cycle * _between(rng, 0.6, 1.7) - sum(1 / chance for chance in after) / 2, 3.0
        )
        before = (1 / healthy,) if rng.random() < 0.9 else (2 / healthy,) * 2
        assets.append(
            Asset(
                str(number),
                (*before, *after),
                alert_state=len(before),
                **costs[rng.integers(kinds)],
            )
        )
    return Network(
        tuple(assets),
        tuple(map(tuple, travel.tolist())),
        discount=0.99 if rng.random() < 0.7 else 1 - _between(rng, 0.001, 0.04),
        engineers=engineers,
        travel_cost=0.0 if rng.random() < 0.8 else _between(rng, 0.03, 1.0),
    )


def random_pool(size: int, assets: int, engineers: int) -> tuple[Params, np.ndarray]:
    """That many networks' arrays, stacked, and each one's own number of engineers.

    With several engineers the last asset is always padding, where those not needed can stay.
    """
    rng = np.random.default_rng([assets, engineers])
    crews = rng.integers(min(2, engineers), engineers + 1, size, np.int32)
    counts = rng.integers(assets // 3, assets + (engineers == 1), size)
    networks = (
        random_network(rng, *shape) for shape in zip(counts.tolist(), crews.tolist(), strict=True)
    )
    padded = [_padded(make_params(network), assets, engineers) for network in networks]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *padded), crews


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _travel(rng: np.random.Generator, count: int) -> np.ndarray:
    points = rng.random((count, 2))
    if rng.random() < 0.5:
        centres = rng.random((rng.integers(2, 7), 2))
        points = centres[rng.integers(len(centres), size=count)] + rng.normal(
            0, _between(rng, 0.02, 0.15), (count, 2)
        )
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    longest = 1 if rng.random() < 0.25 else _between(rng, 2, 16)
    return np.ceil(distances / max(distances.max(), 1e-9) * longest).astype(int)


def _wear(rng: np.random.Generator) -> tuple[float, ...]:
    """The chain from the alert on. Many quick states make a failure that is well foretold."""
    states = int(rng.choice([1, 2, 3, 3, 4, 5, 6, 9]))
    return (min(0.95, states / _between(rng, 3, 40)),) * states


def _costs(rng: np.random.Generator) -> PyTree:
    pm_cost = 0.0 if rng.random() < 0.15 else _between(rng, 0.5, 6)
    pm_time = int(rng.choice([1, 1, 1, 2, 2, 3]))
    return {
        "pm_cost": pm_cost,
        "cm_cost": pm_cost + _between(rng, 0.5, 40),
        "downtime_cost": _between(rng, 0.3, 15),
        "pm_time": pm_time,
        "cm_time": pm_time + int(rng.choice([0, 0, 1, 2, 3])),
    }


def _padded(params: Params, assets: int, engineers: int) -> Params:
    """Adds assets that never wear and cost nothing, and brings every table to one size."""
    count, chain = len(params.travel), params.degradation

    def grow(array: PyTree, *sizes: int, fill: int = 0) -> np.ndarray:
        for axis, size in enumerate(sizes, 1):
            array = array.take(np.minimum(np.arange(size), array.shape[axis] - 1), axis)
        return np.pad(
            array, [(0, assets - count)] + [(0, 0)] * (array.ndim - 1), constant_values=fill
        )

    columns: PyTree = {
        name: grow(getattr(params, name)) for name in ("pm_cost", "cm_cost", "downtime_cost")
    }
    columns |= {name: grow(getattr(params, name), fill=1) for name in ("pm_time", "cm_time")}
    columns |= {
        "travel": grow(params.travel, assets, fill=1),
        "start": np.zeros(engineers, np.int32),
    }
    degradation = type(chain)(
        grow(chain.hazards, _STATES, 1),
        grow(chain.alert_state, fill=1),
        grow(chain.failed_state, fill=2),
        grow(chain.healthy_hazards, _HEALTHY_AGES),
        grow(chain.alert_hazards, _ALERT_AGES),
        jax.tree.map(grow, chain.residual),
    )
    return params._replace(**columns, degradation=degradation)
