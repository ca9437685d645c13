"""The 2-opt environment (thesis sections 5.4 and 5.8), for the TSP, mTSP and CVRP."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Level, Step
from maintlog.core.keys import ordinary, unrolled
from maintlog.core.xla.rows import resample_if
from maintlog.routing.two_opt import depots
from maintlog.routing.two_opt.instance import Instance

STAY = (-1, -1)
"""An action that leaves the tour as it is."""
RESTART = (-2, -2)
"""An action that replaces the tour by a new initial one. The best tour is kept."""

# Below this relative gain a tour may be the best one again, summed in another order.
_ROUNDING = 1e-6


class Search(NamedTuple):
    """The state, all of which is observed. Tours are `int32[n]` permutations of the nodes."""

    tour: Array
    length: Array
    best_tour: Array
    best_length: Array
    steps: Array


def tour_length(coords: Array, tour: Array) -> Array:
    """The length of the closed tour (equation 5.1)."""
    stops = coords[tour]
    return jnp.linalg.norm(stops - jnp.roll(stops, 1, axis=0), axis=-1).sum()


@dataclasses.dataclass(frozen=True)
class TwoOpt:
    """An action `(i, j)`, with `i < j`, reverses the tour from position `i` to position `j`.

    The reward is the gain on the best tour so far (equation 5.4). Networks and experts take
    their moves from `mask` alone, so a subclass can add rules of its own.

    Attributes:
        horizon: The steps after which an episode is truncated.
    """

    horizon: int = 200

    def initial_tour(self, params: Instance, key: Array) -> Array:
        """A feasible tour, drawn at random."""
        key = unrolled(key)
        if params.depot is not None:
            return depots.initial_tour(params, key)
        return jax.random.permutation(key, len(params.coords))

    def mask(
        self, params: Instance, observation: Search, picks: Array, stage: int | Array
    ) -> Array:
        if params.depot is None:
            positions = jnp.arange(len(observation.tour))
            return jnp.where(stage == 0, positions < positions[-1], positions > picks[0])
        cuts = depots.cuts(params, observation.tour)
        firsts = depots.allowed(params, cuts.at((slice(None), None)), cuts).any(axis=1)
        return jnp.where(stage == 0, firsts, depots.allowed(params, cuts.at(picks[0]), cuts))

    def moves(self, params: Instance, observation: Search) -> Array:
        """`bool[n, n]`: whether `(i, j)` is allowed."""
        picks = jnp.arange(len(observation.tour))[:, None].repeat(2, axis=1)
        seconds = jax.vmap(lambda picks: self.mask(params, observation, picks, 1))(picks)
        return self.mask(params, observation, picks[0], 0)[:, None] & seconds

    def reset(self, params: Instance, key: Array) -> Search:
        tour = self.initial_tour(params, key)
        length = tour_length(params.coords, tour)
        return Search(tour, length, tour, length, jnp.int32(0))

    def step(self, params: Instance, state: Search, action: Array, key: Array) -> Step:
        first, last = action
        positions = jnp.arange(len(state.tour))
        inside = (positions >= first) & (positions <= last)
        tour = state.tour[jnp.where(inside, first + last - positions, positions)]
        restart = first == RESTART[0]
        tour = resample_if(
            restart, lambda key, _: self.initial_tour(params, ordinary(key)), unrolled(key), tour
        )
        length = tour_length(params.coords, tour)
        better = length < state.best_length * (1 - _ROUNDING)
        best_length = jnp.where(better, length, state.best_length)
        after = Search(
            tour, length, jnp.where(better, tour, state.best_tour), best_length, state.steps + 1
        )
        return Step(
            after, state.best_length - best_length, jnp.bool_(False), after.steps >= self.horizon
        )

    def observe(self, params: Instance, state: Search, level: Level) -> Search:
        return state

    def reveal(self, params: Instance, level: Level) -> Instance:
        return params

    def stages(self, params: Instance) -> int:
        return 2
