"""The 2-opt environment (thesis sections 5.4 and 5.8), for the TSP, mTSP and CVRP."""

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, PyTree, Step
from maintlog.core.keys import ordinary, unrolled
from maintlog.core.xla.rows import resample_if
from maintlog.routing.two_opt import depots
from maintlog.routing.two_opt.instance import Instance

STAY = (-1, -1)
"""An action that leaves the tour as it is."""
RESTART = (-2, -2)
"""An action that replaces the tour by a new initial one. The best tour is kept."""

# Below this relative gain a tour may be the best one again, summed in another order.
_MIN_RELATIVE_GAIN = 1e-6


class Search(NamedTuple):
    """The state of `TwoOpt`, all of which is observed.

    A variant's observation may be this, or its own `NamedTuple` with these fields and more.

    Attributes:
        tour: `int32[n]`, the current permutation of the nodes.
        length: Its length, a scalar.
        best_tour: `int32[n]`, the shortest tour of the episode so far.
        best_length: Its length.
        steps: The actions taken so far, an `int32` scalar.
        extra: Any arrays that a variant adds. `TwoOpt.step` carries them along. The built-in
            policies ignore them, and your own module can read them.
    """

    tour: Array
    length: Array
    best_tour: Array
    best_length: Array
    steps: Array
    extra: PyTree = None


def tour_length(coords: Array, tour: Array) -> Array:
    """The length of the closed tour (equation 5.1)."""
    stops = coords[tour]
    return jnp.linalg.norm(stops - jnp.roll(stops, 1, axis=0), axis=-1).sum()


def allowed_moves(env: Environment, instance: Instance, search: Search) -> Array:
    """`bool[n, n]`: whether `env.mask` allows the move `(i, j)`.

    Policies call this and not `env.moves`, which a wrapper would pass on past its own `mask`.
    """
    picks = jnp.arange(len(search.tour))[:, None].repeat(2, axis=1)
    second_picks = jax.vmap(lambda picks: env.mask(instance, search, picks, 1))(picks)
    first_picks = env.mask(instance, search, picks[0], 0)
    return first_picks[:, None] & second_picks


@dataclasses.dataclass(frozen=True)
class TwoOpt(Environment):
    """Local search by 2-opt moves, as a Markov decision process (thesis section 5.4).

    Its `params` are an `Instance` and its state is a `Search`. An action `(i, j)`, with `i < j`,
    reverses the tour from position `i` to position `j`. The action `(-1, -1)` leaves the tour as it
    is, and `(-2, -2)` draws a new one. The reward is the shortening of the best tour so far
    (equation 5.4). Policies obey `mask`, so a subclass or a `Wrapper` can add rules of its own.

    Attributes:
        horizon: The steps after which an episode is truncated. It never terminates.
    """

    horizon: int = 200

    def initial_tour(self, params: Instance, key: Array) -> Array:
        """Draws a feasible tour, for a reset or a restart.

        Args:
            params: The instance.
            key: Decides the tour.

        Returns:
            `int32[n]`, a permutation of the nodes.
        """
        key = unrolled(key)
        if params.depot is not None:
            return depots.initial_tour(params, key)
        return jax.random.permutation(key, len(params.coords))

    def reset(self, params: Instance, key: Array) -> Search:
        """Starts an episode.

        Args:
            params: One instance, without a batch axis.
            key: Decides the initial tour.

        Returns:
            A state whose current and best tours are both the initial one.
        """
        chex.assert_rank(params.coords, 2)
        per_node = [column for column in (params.depot, params.demand) if column is not None]
        chex.assert_shape(per_node, (len(params.coords),))
        tour = self.initial_tour(params, key)
        length = tour_length(params.coords, tour)
        return Search(tour, length, tour, length, jnp.int32(0))

    def step(self, params: Instance, state: Search, action: Array, key: Array) -> Step:
        """Makes a move, without checking it against `mask`.

        Args:
            params: The instance.
            state: The state before the move.
            action: `int32[2]`, the first and last positions of the segment to reverse.
            key: Decides the new tour of a restart.

        Returns:
            The next state, and as reward the decrease in `best_length`.
        """
        chex.assert_shape(state.tour, (len(params.coords),))
        chex.assert_shape(jnp.asarray(action), (2,))
        first, last = action
        positions = jnp.arange(len(state.tour))
        in_segment = (positions >= first) & (positions <= last)
        tour = state.tour[jnp.where(in_segment, first + last - positions, positions)]

        def restart(key: Array, _: Array) -> Array:
            return self.initial_tour(params, ordinary(key))

        tour = resample_if(first == RESTART[0], restart, unrolled(key), tour)
        length = tour_length(params.coords, tour)
        is_best = length < state.best_length * (1 - _MIN_RELATIVE_GAIN)
        next_state = state._replace(
            tour=tour,
            length=length,
            best_tour=jnp.where(is_best, tour, state.best_tour),
            best_length=jnp.where(is_best, length, state.best_length),
            steps=state.steps + 1,
        )
        return Step(
            next_state,
            reward=state.best_length - next_state.best_length,
            terminated=jnp.bool_(False),
            truncated=next_state.steps >= self.horizon,
        )

    def mask(
        self, params: Instance, observation: Search, picks: Array, stage: int | Array
    ) -> Array:
        """The positions that may be picked, so that the tour stays feasible.

        Args:
            params: The instance.
            observation: The current state.
            picks: `int32[2]`. At stage 1, `picks[0]` is the segment's first position.
            stage: 0 for the segment's first position, and 1 for its last.

        Returns:
            `bool[n]`.
        """
        if params.depot is None:
            positions = jnp.arange(len(observation.tour))
            return jnp.where(stage == 0, positions < positions[-1], positions > picks[0])
        loads = depots.route_loads(params, observation.tour)
        as_column = loads.at((slice(None), None))
        first_picks = depots.may_reverse(params, as_column, loads).any(axis=1)
        second_picks = depots.may_reverse(params, loads.at(picks[0]), loads)
        return jnp.where(stage == 0, first_picks, second_picks)

    def moves(self, params: Instance, observation: Search) -> Array:
        """Both stages of `mask` as one table.

        Args:
            params: The instance.
            observation: The current state.

        Returns:
            `bool[n, n]`, whether the move `(i, j)` is allowed.
        """
        return allowed_moves(self, params, observation)

    def stages(self, params: Instance) -> int:
        """The number of picks in an action.

        Args:
            params: The instance.

        Returns:
            2, for the two ends of a segment.
        """
        return 2
