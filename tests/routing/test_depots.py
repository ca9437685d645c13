"""The masks of the mTSP and the CVRP, against trying each move."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maintlog import routing
from maintlog.core import rollout
from maintlog.core.environment import Instances
from maintlog.core.keys import fold_rows, seed_key
from maintlog.routing.two_opt.instance import make_instance

ENV = routing.TwoOpt()


def make(kind, key):
    return make_instance(kind, jax.random.uniform(key, (11, 2)), 3, jax.random.fold_in(key, 1))


def feasible(instance, tour):
    depot = instance.depot[tour]
    if not (depot[0] and depot[-1]) or sorted(tour) != list(range(len(tour))):
        return False
    routes = [part[1:] for part in np.split(tour, np.flatnonzero(depot))[1:-1]]
    if instance.demand is None:
        return min(map(len, routes)) >= 2
    return max(instance.demand[route].sum() for route in routes) <= instance.capacity


@functools.partial(jax.jit, static_argnums=0)
def wander(kind, key):
    """The moves allowed after each of some random ones."""
    instance = make(kind, key)

    def step(state, key):
        allowed = ENV.moves(instance, state)
        move = jnp.stack(
            jnp.divmod(jax.random.categorical(key, jnp.log(allowed.ravel())), len(allowed))
        )
        return ENV.step(instance, state, move, key).state, (state.tour, allowed)

    return instance, jax.lax.scan(step, ENV.reset(instance, key), jax.random.split(key, 12))[1]


@pytest.mark.parametrize("kind", ["mtsp", "cvrp"])
@given(st.integers(0, 10**6))
def test_a_mask_allows_exactly_the_feasible_moves(kind, seed):
    instance, (tours, masks) = jax.device_get(wander(kind, seed_key(seed)))
    assert all(feasible(instance, tour) for tour in tours)
    tour, expected = tours[-1], np.zeros_like(masks[-1])
    for first, last in itertools.combinations(range(len(tour)), 2):
        moved = np.concatenate([tour[:first], tour[first : last + 1][::-1], tour[last + 1 :]])
        # Equation 5.30 lets the mTSP pick customers alone.
        picked = kind == "cvrp" or not instance.depot[tour[[first, last]]].any()
        expected[first, last] = picked and feasible(instance, moved)
    np.testing.assert_array_equal(masks[-1], expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [("mtsp", "light"), ("cvrp", "light"), ("cvrp", "guided-local-search"), ("mtsp", "paper")],
)
def test_shipped_policies_visit_feasible_solutions_only(kind, name):
    policy = routing.load_policy(name, kind)

    @jax.jit
    def play(weights):
        keys = fold_rows(seed_key(0), jnp.arange(8))
        instances = Instances(jax.vmap(functools.partial(make, kind))(keys), 0)
        first, acting = rollout.reset(ENV, instances, keys), policy.with_weights(weights)
        return instances.params, rollout.rollout(ENV, acting, instances, first, keys, 80)[1].step

    instances, steps = jax.device_get(play(policy.weights))
    for row in range(8):
        instance = jax.tree.map(lambda leaf, row=row: leaf[row], instances)
        assert all(feasible(instance, tour) for tour in steps.state.tour[:, row])
    assert steps.state.best_length[-1].mean() < 0.85 * steps.state.best_length[0].mean()
