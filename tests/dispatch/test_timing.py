"""Timing costs, against closed forms and the classical best age of replacement."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from maintlog.dispatch.timing import renewal as timing

TIMES, PREMIUM = np.arange(1500.0), np.array(400.0)


def best_time(life, age, rate, xp=np):
    failure_cdf = xp.asarray(1 - life.sf(age + TIMES) / life.sf(age))
    waiting = timing.waiting_costs(TIMES, failure_cdf, PREMIUM, np.array(rate))
    return timing.best_time(TIMES, waiting, PREMIUM)


@pytest.mark.parametrize("xp", [np, jnp])
def test_wear_out_is_renewed_at_barlow_and_proschans_age(xp):
    life = stats.weibull_min(3, scale=130)
    best = optimize.minimize_scalar(
        lambda age: (100 + 400 * life.cdf(age)) / integrate.quad(life.sf, 0, age)[0],
        bounds=(1, 300),
    )
    for age in (0, 40, 100):
        assert best_time(life, age, best.fun, xp) == pytest.approx(max(best.x - age, 0), abs=0.6)


@pytest.mark.parametrize("shape", [0.6, 1])
def test_a_hazard_that_does_not_rise_is_never_renewed(shape):
    life = stats.weibull_min(shape, scale=60)
    assert [best_time(life, age, 500 / life.mean()) for age in (0, 1, 200)] == [np.inf] * 3


def test_waiting_costs_have_the_exponentials_closed_form():
    failure_cdf = 1 - np.exp(-TIMES / 50)
    found = timing.waiting_costs(TIMES, failure_cdf, PREMIUM, np.array(3.0))
    np.testing.assert_allclose(found, (400 - 3 * 50) * failure_cdf, rtol=1e-4)


@given(st.integers(0, 1000), st.floats(0.5, 30))
def test_the_index_says_when_no_wait_is_cheaper(seed, rate):
    hazards = np.random.default_rng(seed).exponential(0.03, (50, 30))
    failure_cdf, times = 1 - np.exp(hazards[:, :1] - hazards.cumsum(axis=1)), np.arange(30.0)
    waiting = timing.waiting_costs(times, failure_cdf, PREMIUM, np.array(rate))
    renews = timing.hazard_index(times, failure_cdf) >= rate / PREMIUM
    np.testing.assert_array_equal(renews, waiting.min(axis=1) >= 0)
