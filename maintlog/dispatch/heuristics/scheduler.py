"""The scheduler: keeps a timed round of the most urgent assets for each engineer.

It minimises the sum of the visits' timing costs and a toll on travel, many visits ahead. That
pays where failures are foretold long before, and journeys are long. An asset whose renewal does not
pay is not visited until it fails.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.errors import check_range
from maintlog.core.policy import Policy
from maintlog.core.xla.rows import first_max
from maintlog.dispatch.heuristics.ranking import serve
from maintlog.dispatch.heuristics.rounds import Rounds, first_rounds, improve, review, timetable
from maintlog.dispatch.heuristics.visit_costs import (
    NOT_DUE,
    VisitCosts,
    choose_strides,
    choose_visits,
    visit_costs,
)
from maintlog.dispatch.problem.environment import Observation, Params
from maintlog.dispatch.problem.network import Network

MOST_ENGINEERS = 50
MARGIN = 3
"""Strides by which an engineer arrives before the repair, in case it comes forward."""

# The work of a period grows with the visits that are planned, times the tries.
_MOST_VISITS = 150
_FIRST_TRIES_PER_ENTRY = 4
_TRIES_PER_ENGINEER = 2  # In each later period, and as many again for the crew as a whole.


def scheduler_policy(name: str, network: Network) -> Policy:
    """In each period it tries other orders of the rounds, and starts what is due."""
    check_range("the scheduler's engineers", network.engineers, 1, MOST_ENGINEERS)
    visits_each = choose_visits(network)
    stride, far_stride = choose_strides(network, visits_each)

    def prepare(weights: PyTree, params: Params) -> VisitCosts:
        return visit_costs(params, stride, far_stride)

    return Policy(name, _act, prepare, _Start(visits_each), level=Level.MODEL)


def for_new_fleet(policy: Policy) -> Policy:
    """A scheduler without its first search, which a fleet that starts new has no need of.

    That saves compiling the search twice. Any other policy is returned as it is.
    """
    if not isinstance(policy.start, _Start):
        return policy
    return dataclasses.replace(policy, start=dataclasses.replace(policy.start, searches=False))


@dataclasses.dataclass(frozen=True)
class _Start:
    """Deals out the first rounds, of `visits_each`, and `searches` at length for better ones."""

    visits_each: int
    searches: bool = True

    def __call__(self, weights: PyTree, costs: VisitCosts, observation: Observation) -> Rounds:
        visits = min(self.visits_each * len(observation.busy), _MOST_VISITS)
        rounds = review(costs, observation, first_rounds(costs, observation, visits))
        if not self.searches:
            return rounds
        return improve(costs, observation, rounds, _FIRST_TRIES_PER_ENTRY * len(rounds.tour))


def _act(
    weights: PyTree, costs: VisitCosts, rounds: Rounds, observation: Observation, key: Array
) -> tuple[Array, Rounds]:
    assets = len(observation.status)
    here = observation.location
    rounds = review(costs, observation, rounds)
    rounds = improve(costs, observation, rounds, _TRIES_PER_ENGINEER * (len(here) + 1))

    asset, start = _first_visits(costs, observation, rounds)
    journey = costs.params.travel[here, asset]
    is_time = start <= jnp.where(journey == 0, 0, journey + MARGIN * costs.stride)
    is_due = jnp.append(rounds.due, NOT_DUE)[jnp.minimum(asset, assets)] < NOT_DUE
    return serve(asset, here, assets, is_time & is_due & (observation.busy == 0)), rounds


def _first_visits(
    costs: VisitCosts, observation: Observation, rounds: Rounds
) -> tuple[Array, Array]:
    """`[K]`: each engineer's next asset, `M` or more if their round is empty, and its start."""
    assets = len(observation.status)
    tour = rounds.tour
    unchanged = jnp.arange(len(tour))[:, None]
    starts, _ = timetable(costs, observation, rounds.due, tour, unchanged)
    engineer_entries = assets + jnp.arange(len(observation.busy))
    positions = jax.vmap(first_max)(tour == engineer_entries[:, None]) + 1
    return jnp.append(tour, assets)[positions], starts[:, 0][positions]
