"""The settings of the light policy, and the instances that it trains on."""

import dataclasses
import math
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import Array

from maintlog.agents.evolution import Evolution
from maintlog.core.keys import unrolled
from maintlog.core.settings import Count, Size
from maintlog.routing.learned_gls.network import EdgeNetwork
from maintlog.routing.two_opt.config import InstanceConfig
from maintlog.routing.two_opt.instance import Instance, make_instance

_CLUSTERS = 8
# A cluster's standard deviation on each axis. Most are tight, as in TSPLIB's drilling problems.
_MIN_SPREAD = 0.005
_SPREAD_RANGE = 0.08


@dataclasses.dataclass(frozen=True)
class LightConfig(InstanceConfig):
    """Settings of the light policy: guided local search with learned edge penalties.

    Evolution strategies minimise the mean log of the best tour's length, over the last two thirds
    of an episode. A variant's extra cost so far counts as length.

    Attributes:
        problem: `tsp`, `mtsp` or `cvrp`.
        nodes: The stops of a TSP, or the customers where there is a depot.
        salesmen: The routes of an mTSP.
        method: Marks a config file as one of these.
        samples: The budget where none is given. A sample is one move of one instance.
        horizon: Moves in an episode.
        width: The hidden units of `EdgeNetwork`.
        evolution: The learner's settings.
        segment: For the CVRP, the most stops that a move relocates, or swaps with as many others.
            Such a move takes two or four steps. By default there are only 2-opt and 2-opt* moves.
    """

    method: Literal["light"] = "light"
    samples: Count = 40_000_000
    horizon: Count = 1000
    width: Size = 4
    evolution: Evolution = Evolution()
    segment: Annotated[int, Ge(1), Le(16)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.segment is not None and self.problem != "cvrp":
            raise ValueError("segment is for the problem cvrp")

    def network(self) -> EdgeNetwork:
        """Makes the built-in network.

        Returns:
            The module, without weights.
        """
        return EdgeNetwork(self.width)

    def generate(self, key: Array) -> Instance:
        """Draws a training instance: half are uniform, a quarter clustered, a quarter on a grid.

        Args:
            key: Decides the instance.

        Returns:
            One instance, in or near the unit square.
        """
        keys = jax.random.split(unrolled(key), 7)
        uniform = jax.random.uniform(keys[0], (self.points, 2))
        clusters = jax.random.uniform(keys[1], (_CLUSTERS, 4))
        clustered = _clustered_points(self.points, clusters, keys[2], keys[3])
        grid_extent = 0.5 + clusters[0, :2] / 2
        on_grid = _grid_points(self.points, keys[4]) * grid_extent
        quarter = jax.random.randint(keys[5], (), 0, 4)
        coords = jnp.select([quarter < 2, quarter == 2], [uniform, clustered], on_grid)
        return make_instance(self.problem, coords, self.salesmen, keys[6])


def _clustered_points(count: int, clusters: Array, choice_key: Array, noise_key: Array) -> Array:
    """A Gaussian mixture. Each row of `clusters` has a centre, and two numbers for its spread."""
    cluster = clusters[jax.random.randint(choice_key, (count,), 0, len(clusters))]
    spread = _MIN_SPREAD + _SPREAD_RANGE * cluster[:, 2:] ** 2
    return cluster[:, :2] + spread * jax.random.normal(noise_key, (count, 2))


def _grid_points(count: int, key: Array) -> Array:
    """About half of the points of a square grid."""
    side = math.isqrt(2 * count)
    cells = jax.random.permutation(key, side * (side + 1))[:count]
    return jnp.stack(jnp.divmod(cells, side), -1) / side
