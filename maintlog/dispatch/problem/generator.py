"""Varied random networks, padded to one shape, on which the general planner is trained.

Ranges are drawn from log-uniformly. They are wide, so that users' networks fall inside them.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from maintlog.core.environment import PyTree
from maintlog.dispatch.problem.environment import Params, make_params
from maintlog.dispatch.problem.network import Asset, Network
from maintlog.dispatch.wear.hidden_chain import HiddenChain


class Family(NamedTuple):
    """The ranges that set one family of networks apart.

    Attributes:
        adjacent_share: Of networks in which every journey takes one period, as in the thesis.
        longest_journey: In the other networks.
        quick_share: Of networks in which every repair takes one period.
        same_costs_share: Of networks in which all assets have the same costs, by design.
        memoryless_share: Of assets with one healthy state. The others have two, and so age.
        load: The work that the assets ask for, over the time that the crew has.
        warning: The mean periods from an alert to the failure.
        most_kinds: Of wear, and of costs, in one network.
    """

    adjacent_share: float
    longest_journey: tuple[float, float]
    quick_share: float
    same_costs_share: float
    memoryless_share: float
    load: tuple[float, float]
    warning: tuple[float, float]
    most_kinds: int


VARIED = Family(
    adjacent_share=0.25,
    longest_journey=(2, 16),
    quick_share=0.0,
    same_costs_share=0.0,
    memoryless_share=0.9,
    load=(0.15, 3.0),
    warning=(3, 40),
    most_kinds=6,
)
"""Any layout, from idle to overloaded."""

BUSY = Family(
    adjacent_share=0.7,
    longest_journey=(2, 4),
    quick_share=0.7,
    same_costs_share=0.3,
    memoryless_share=1.0,
    load=(0.9, 2.4),
    warning=(3, 24),
    most_kinds=4,
)
"""One site with more work than time. Visits are short there, so that a cheap asset is often worth
one that it would not be elsewhere. Only about one in a thousand of `VARIED` is like this."""

# The layout.
_CLUSTERED_SHARE = 0.5
_CLUSTERS = (2, 7)
_CLUSTER_SPREAD = (0.02, 0.15)  # Of the unit square.

# Wear.
_TYPICAL_REPAIR = 2
_LIFE_FACTOR = (0.6, 1.7)  # An asset's life, over the network's typical one.
_LEAST_HEALTHY_PERIODS = 3.0
_ALERT_STATES = (1, 2, 3, 3, 4, 5, 6, 9)
_MOST_ADVANCE_CHANCE = 0.95

# Costs.
_FREE_PM_SHARE = 0.15
_PM_COST = (0.5, 6)
_FAILURE_PREMIUM = (0.5, 40)
_DOWNTIME_COST = (0.3, 15)
_PM_TIMES = (1, 1, 1, 2, 2, 3)
_EXTRA_CM_TIMES = (0, 0, 1, 2, 3)
_USUAL_DISCOUNT = 0.99
_USUAL_DISCOUNT_SHARE = 0.7
_DISCOUNT_RATE = (0.001, 0.04)
_FREE_TRAVEL_SHARE = 0.8
_TRAVEL_COST = (0.03, 1.0)

# The sizes to which every network's tables are brought.
_STATES = 12
_HEALTHY_AGES = 6
_ALERT_AGES = 64


def random_network(
    rng: np.random.Generator, count: int, engineers: int, family: Family = VARIED
) -> Network:
    """A network of `count` assets, with a few kinds of wear and of costs mixed among them."""
    travel = _random_travel(rng, count, family)
    mean_journey = travel.sum() / max(count * (count - 1), 1)
    load = _log_uniform(rng, family.load)
    typical_life = count * (mean_journey + _TYPICAL_REPAIR) / (engineers * load)
    kinds = int(rng.integers(1, family.most_kinds + 1))
    alert_chains = [_random_alert_chain(rng, family) for _ in range(kinds)]
    cost_kinds = [_random_costs(rng) for _ in range(kinds)]
    if _happens(rng, family.same_costs_share):
        cost_kinds = cost_kinds[:1] * kinds
    if _happens(rng, family.quick_share):
        cost_kinds = [costs | {"pm_time": 1, "cm_time": 1} for costs in cost_kinds]

    assets = []
    for number in range(count):
        alert_chain = alert_chains[rng.integers(kinds)]
        healthy_chain = _random_healthy_chain(rng, family, typical_life, alert_chain)
        costs = cost_kinds[rng.integers(kinds)]
        advance = (*healthy_chain, *alert_chain)
        assets.append(Asset(str(number), advance, alert_state=len(healthy_chain), **costs))

    has_usual_discount = rng.random() < _USUAL_DISCOUNT_SHARE
    discount = _USUAL_DISCOUNT if has_usual_discount else 1 - _log_uniform(rng, _DISCOUNT_RATE)
    travel_cost = 0.0 if rng.random() < _FREE_TRAVEL_SHARE else _log_uniform(rng, _TRAVEL_COST)
    return Network(
        tuple(assets),
        tuple(map(tuple, travel.tolist())),
        discount=discount,
        engineers=engineers,
        travel_cost=travel_cost,
    )


def random_pool(size: int, assets: int, engineers: int) -> tuple[Params, np.ndarray]:
    """That many networks' arrays, stacked, and each one's own number of engineers.

    With several engineers the last asset is always padding, where those not needed can stay.
    """
    rng = np.random.default_rng([assets, engineers])
    most_assets = assets if engineers == 1 else assets - 1
    crews = rng.integers(min(2, engineers), engineers + 1, size, np.int32)
    counts = rng.integers(assets // 3, most_assets + 1, size)
    pool = []
    for count, crew in zip(counts.tolist(), crews.tolist(), strict=True):
        params = make_params(random_network(rng, count, crew))
        pool.append(_padded(params, assets, engineers))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *pool), crews


def _happens(rng: np.random.Generator, chance: float) -> bool:
    """Draws no number for what cannot happen, so that it leaves a family's networks as they are."""
    return chance > 0 and rng.random() < chance


def _log_uniform(rng: np.random.Generator, bounds: tuple[float, float]) -> float:
    low, high = bounds
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _random_travel(rng: np.random.Generator, count: int, family: Family) -> np.ndarray:
    """`[count, count]` periods between points that are spread evenly, or lie in clusters."""
    points = rng.random((count, 2))
    if rng.random() < _CLUSTERED_SHARE:
        centres = rng.random((rng.integers(*_CLUSTERS), 2))
        cluster = rng.integers(len(centres), size=count)
        offsets = rng.normal(0, _log_uniform(rng, _CLUSTER_SPREAD), (count, 2))
        points = centres[cluster] + offsets
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    is_adjacent = rng.random() < family.adjacent_share
    longest = 1 if is_adjacent else _log_uniform(rng, family.longest_journey)
    return np.ceil(distances / max(distances.max(), 1e-9) * longest).astype(int)


def _random_alert_chain(rng: np.random.Generator, family: Family) -> tuple[float, ...]:
    """The chain from the alert on. Many quick states make a failure that is well foretold."""
    states = int(rng.choice(_ALERT_STATES))
    chance = min(_MOST_ADVANCE_CHANCE, states / _log_uniform(rng, family.warning))
    return (chance,) * states


def _random_healthy_chain(
    rng: np.random.Generator, family: Family, typical_life: float, alert_chain: tuple[float, ...]
) -> tuple[float, ...]:
    """The chain up to the alert, for an asset that is repaired half-way through its warning."""
    life = typical_life * _log_uniform(rng, _LIFE_FACTOR)
    mean_warning = sum(1 / chance for chance in alert_chain)
    healthy_periods = max(life - mean_warning / 2, _LEAST_HEALTHY_PERIODS)
    states = 1 if rng.random() < family.memoryless_share else 2
    return (states / healthy_periods,) * states


def _random_costs(rng: np.random.Generator) -> dict[str, Any]:
    pm_cost = 0.0 if rng.random() < _FREE_PM_SHARE else _log_uniform(rng, _PM_COST)
    pm_time = int(rng.choice(_PM_TIMES))
    return {
        "pm_cost": pm_cost,
        "cm_cost": pm_cost + _log_uniform(rng, _FAILURE_PREMIUM),
        "downtime_cost": _log_uniform(rng, _DOWNTIME_COST),
        "pm_time": pm_time,
        "cm_time": pm_time + int(rng.choice(_EXTRA_CM_TIMES)),
    }


def _padded(params: Params, assets: int, engineers: int) -> Params:
    """Adds assets that never wear and cost nothing, and brings every table to one size."""
    added_assets = assets - len(params.travel)

    def pad(array: PyTree, *sizes: int, fill: int = 0) -> PyTree:
        """Adds rows of `fill`. Later axes are cut to `sizes`, or repeat their last entry."""
        for axis, size in enumerate(sizes, 1):
            array = array.take(np.minimum(np.arange(size), array.shape[axis] - 1), axis)
        widths = [(0, added_assets)] + [(0, 0)] * (array.ndim - 1)
        return np.pad(array, widths, constant_values=fill)

    chain = params.degradation
    start: PyTree = np.zeros(engineers, np.int32)
    return params._replace(
        travel=pad(params.travel, assets, fill=1),
        pm_cost=pad(params.pm_cost),
        cm_cost=pad(params.cm_cost),
        downtime_cost=pad(params.downtime_cost),
        pm_time=pad(params.pm_time, fill=1),
        cm_time=pad(params.cm_time, fill=1),
        start=start,
        degradation=HiddenChain(
            hazards=pad(chain.hazards, _STATES, 1),
            alert_state=pad(chain.alert_state, fill=1),
            failed_state=pad(chain.failed_state, fill=2),
            healthy_hazards=pad(chain.healthy_hazards, _HEALTHY_AGES),
            alert_hazards=pad(chain.alert_hazards, _ALERT_AGES),
            residual=jax.tree.map(pad, chain.residual),
        ),
    )
