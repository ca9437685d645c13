"""Exchanges of segments, against cutting and joining lists."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import InputError, routing
from maintlog.core.keys import seed_key
from maintlog.routing.learned_gls.features import static_features
from maintlog.routing.learned_gls.scoring import segment_outcomes, tour_edges
from maintlog.routing.two_opt.instance import with_depots
from maintlog.routing.two_opt.segments import segment_actions, segment_exchanges

ENV = routing.TwoOpt()
CAPACITY = 20
LONGEST = 2


def routes(instance, tour):
    """The routes, without their order or directions."""
    parts = [tuple(part[1:]) for part in np.split(tour, np.flatnonzero(instance.depot[tour]))]
    return {min(part, part[::-1]) for part in parts if part}


def fits(instance, tour):
    return all(instance.demand[list(route)].sum() <= CAPACITY for route in routes(instance, tour))


def length(instance, tour):
    return np.linalg.norm(np.diff(instance.coords[tour], axis=0), axis=1).sum()


def exchanged(tour, edges):
    before, one, between, other, after = np.split(tour, np.sort(edges) + 1)
    return np.concatenate([before, other[::-1], between, one[::-1], after])


@jax.jit
def all_exchanges(instance):
    tour = ENV.initial_tour(instance, seed_key(0))
    edge, partner = jnp.indices((len(tour), len(tour))).reshape(2, -1)
    moves = segment_exchanges(instance, tour, edge, partner, LONGEST)
    static = static_features(instance, radial=True)
    costs = 3 * static.length
    outcomes = segment_outcomes(static, costs, tour_edges(static, costs, tour), moves)
    removed = jnp.stack(jnp.broadcast_arrays(edge, moves.forward, moves.backward, partner), -1)
    removed = removed.reshape(-1, 4)
    actions = jax.vmap(lambda edges: segment_actions(instance, tour, edges))(removed)
    gains = jnp.stack([outcomes.shortening.ravel(), outcomes.gain.ravel()], 1) * static.mean_edge
    return tour, removed, moves.allowed.ravel(), moves.steps.ravel(), actions, gains


def test_an_exchange_is_allowed_if_it_fits_and_every_step_of_it_is_a_feasible_move():
    random = np.random.default_rng(0)
    demand = np.append(0, random.integers(1, 10, 12))
    instance = with_depots(random.random((13, 2), np.float32), 7, demand, CAPACITY)
    tour, *exchanges = jax.device_get(all_exchanges(instance))
    route_of = instance.depot[tour].cumsum()
    forms = set()
    for edges, allowed, steps, actions, gains in zip(*exchanges, strict=True):
        edge, ahead, behind, partner = edges
        first, second, third, fourth = np.sort(edges)
        has_segments = (
            first >= 0
            and fourth < len(tour) - 1
            and route_of[edge] == route_of[ahead]
            and route_of[behind] == route_of[partner]
            and (behind > ahead + 1 or edge > partner + 1)
            and (first, third) != (second, fourth)
        )
        assert allowed == (has_segments and fits(instance, expected := exchanged(tour, edges)))
        if not allowed:
            continue
        assert (actions[steps:] == -1).all()
        played = tour.copy()
        for start, end in actions[:steps]:
            assert 0 < start < end < len(tour) - 1
            played[start : end + 1] = played[start : end + 1][::-1]
            assert fits(instance, played)
        assert routes(instance, played) == routes(instance, expected)
        shortening = length(instance, tour) - length(instance, played)
        assert gains == pytest.approx([shortening, 3 * shortening], abs=1e-4)
        forms.add((steps, actions[0, 0] == first + 1))
    assert len(forms) == 4  # Either move first, and either route split.


def test_segments_are_refused_for_the_tsp(tmp_path):
    with pytest.raises(InputError, match="segment is for the problem cvrp"):
        routing.train(tmp_path, "light", {"segment": 3})
