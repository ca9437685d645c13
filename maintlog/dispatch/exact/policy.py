"""A policy that is a table over every asset's condition, and the choice of those conditions.

What is known of an asset is a state, hidden or observed, and the periods spent in it. High ages
are lumped together, so that each asset has a short chain of conditions, the last being failed.
"""

import dataclasses
import math
from typing import Literal, TypeAlias

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.core.settings import Settings
from maintlog.dispatch.problem.environment import Observation, Params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.wear import sojourns

Chains: TypeAlias = list[list[np.ndarray]]
"""For each asset, the hazards of each of its states before failure."""

# From fine to coarse, with the most table entries that each may take. Large networks get the
# coarser lumps, to be solved in a minute; the coarsest may take all that the memory allows.
_LUMPS = (
    (1e-5, 1e6),
    (1e-4, 1e6),
    (1e-3, 2e6),
    (3e-3, 4e6),
    (1e-2, 1e7),
    (2e-2, 1e7),
    (3e-2, math.inf),
)
_MOST_BYTES = 5e9
_MOST_CONDITIONS = 2_000


@dataclasses.dataclass(frozen=True)
class Exact(Settings):
    """The config that `dispatch solve` saves. `ages` counts each asset's conditions by state."""

    method: Literal["exact"] = "exact"
    information: Literal["alerts", "full"] = "alerts"
    ages: tuple[tuple[int, ...], ...] = ()

    def module(self) -> None:
        return None

    def initial_weights(self, network: Network, module: nn.Module | None, key: Array) -> PyTree:
        return {
            "actions": jnp.zeros(
                (len(self.ages), math.prod(sum(ages) + 1 for ages in self.ages)), jnp.int8
            )
        }

    def policy(
        self, name: str, network: Network, module: nn.Module | None, weights: PyTree
    ) -> Policy:
        states = 2 + max(map(len, self.ages))
        ages = np.array([[*own, *[1] * (states - len(own))] for own in self.ages])
        sizes = np.array([sum(own) + 1 for own in self.ages])
        firsts = np.minimum(ages.cumsum(axis=1) - ages, sizes[:, None] - 1)
        strides = sizes.prod() // sizes.cumprod()

        def act(
            weights: PyTree, params: Params, memory: PyTree, seen: Observation, key: Array
        ) -> tuple[Array, PyTree]:
            state, age = seen.wear if self.information == "full" else (seen.status, seen.periods)
            where = jnp.arange(len(state)), state
            conditions = jnp.asarray(firsts)[where] + jnp.minimum(age, jnp.asarray(ages)[where] - 1)
            pick = weights["actions"][seen.location, jnp.sum(conditions * strides)].astype(
                jnp.int32
            )
            return jnp.where(seen.busy == 0, pick, seen.location), memory

        return Policy(
            name,
            act,
            weights=weights,
            level=Level.FULL if self.information == "full" else Level.MODEL,
        )


def choose_chains(network: Network, information: str) -> Chains:
    """The finest chains that can be solved in reasonable time, or a refusal."""
    count = len(network.assets)
    journeys = sum(len(np.unique(np.maximum(column, 1))) for column in network.travel_times.T)
    # Five float64 arrays over locations, and one over journeys.
    most = _MOST_BYTES / (8 * (5 + journeys / count))
    if count * 3**count <= most:
        stays = [
            asset.hidden_stays() if information == "full" else asset.observed_stays()
            for asset in network.assets
        ]
        for tolerance, entries in _LUMPS:
            chains = [[sojourns.shorten(stay, tolerance) for stay in own] for own in stays]
            sizes = [sum(map(len, own)) + 1 for own in chains]
            if count * math.prod(sizes) <= min(entries, most) and max(sizes) <= _MOST_CONDITIONS:
                return chains
    raise InputError(
        f"an exact solution of these {count} assets would not fit in memory "
        f"(the limit is {_MOST_BYTES / 1e9:.0f} GB, and {_MOST_CONDITIONS:,} conditions an asset); "
        "use dispatch train"
    )
