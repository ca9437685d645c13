import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maintlog import dispatch
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.dispatch import ALERT, FAILED, HEALTHY, REPAIRING, Asset, Distribution, Network
from maintlog.dispatch.wear import sojourns

# Both assets alert after one period and fail after one more.
CLOCKWORK = (
    Asset("a", (1.0, 1.0), 1, 10, 100, pm_time=2),
    Asset("b", (1.0, 1.0), 2, 20, 1000, cm_time=3),
)
REPAIR = 2


def script(network, actions):
    env, params = dispatch.Maintenance(), jax.tree.map(jnp.asarray, dispatch.make_params(network))
    state, step, history = env.reset(params, seed_key(0)), jax.jit(env.step), []
    for action in actions:
        state, reward, *_ = step(params, state, jnp.array(action), seed_key(0))
        history.append((-reward.item(), state.full.status.tolist()))
    return history


def test_a_worked_example_of_repairs_travel_and_downtime():
    network = Network(CLOCKWORK, ((0, 2), (5, 0)), travel_cost=0.5)
    assert script(network, [[0], [REPAIR], [1], [1], [REPAIR], [REPAIR], [0], [0], [1]]) == [
        (0, [ALERT, ALERT]),
        (1 + 100, [REPAIRING, FAILED]),
        (100 + 1000, [HEALTHY, FAILED]),  # The order to travel is ignored: the repair goes on.
        (1000.5, [ALERT, FAILED]),
        (1000.5, [FAILED, FAILED]),  # Still on the road.
        (20 + 1100, [FAILED, REPAIRING]),
        (1100, [FAILED, REPAIRING]),
        (1100, [FAILED, HEALTHY]),
        (100, [FAILED, ALERT]),
    ]


def test_two_engineers_never_repair_one_asset():
    network = Network(CLOCKWORK, ((0, 1), (1, 0)), engineers=2)
    assert [cost for cost, _ in script(network, [[REPAIR, REPAIR], [0, REPAIR], [0, 0]])] == [
        101,
        100,
        1000,
    ]
    env, params = dispatch.Maintenance(), jax.tree.map(jnp.asarray, dispatch.make_params(network))
    seen = env.reset(params, seed_key(0)).full
    assert env.mask(params, seen, jnp.array([REPAIR, 0]), 1).tolist() == [True, True, False]
    assert env.mask(params, seen, jnp.array([1, 0]), 1).tolist() == [True, True, True]


def test_an_unattended_asset_costs_what_its_lifetime_implies():
    gamma, ages = 0.9, np.arange(1, 200)
    stays = (0.3, Distribution(shape=2.5, scale=4.0), Distribution(pmf=(0, 0.25, 0.75)))
    weibull = np.exp(-(((ages - 1) / 4) ** 2.5)) - np.exp(-((ages / 4) ** 2.5))
    at_failure = (
        0.3
        * gamma
        / (1 - 0.7 * gamma)
        * (weibull @ gamma**ages)
        * (0.25 * gamma**2 + 0.75 * gamma**3)
    )
    idle = Policy("idle", lambda weights, params, memory, seen, key: (seen.location, memory))
    network = Network((Asset("a", stays, 1, 1, 2, alert_state=2),), ((0,),), discount=gamma)
    (result,) = dispatch.evaluate(network, [idle], episodes=40_000, bound=True)
    expected = gamma * at_failure * 2 / (1 - gamma)
    assert result.cost == pytest.approx(expected, abs=1.5 * result.ci95)
    assert result.refined_cost == pytest.approx(expected, abs=1.5 * result.refined_ci95)
    assert (result.downtime, result.utilisation) == (pytest.approx(result.cost), 0)
    assert result.availability == pytest.approx((1 / 0.3 + weibull @ ages + 2.75) / 150, rel=0.01)


@given(st.lists(st.floats(0.05, 1), min_size=1, max_size=5), st.sampled_from([1e-4, 3e-2]))
def test_stays_in_series_add_their_moments_and_lumping_keeps_the_mean(chances, tolerance):
    stay = sojourns.in_series([sojourns.hazards(chance) for chance in chances])
    mean, variance = sum(1 / p for p in chances), sum((1 - p) / p**2 for p in chances)
    assert sojourns.moments(stay) == pytest.approx((mean, variance), rel=1e-5, abs=1e-5)
    assert sojourns.moments(sojourns.shorten(stay, tolerance))[0] == pytest.approx(mean, rel=1e-6)
