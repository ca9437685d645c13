import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import InputError, dispatch
from maintlog.core.keys import seed_key
from maintlog.dispatch import Asset, Distribution, Network
from maintlog.dispatch.exact.chains import choose_chains
from maintlog.dispatch.exact.value_iteration import value_iteration
from maintlog.dispatch.reproduce import PUBLISHED


def optimum(network, information):
    network = dispatch.load_network(network)
    return value_iteration(network, choose_chains(network, information)).cost


def brute_force(network):
    """Value iteration, a period at a time, over `(states, location, periods busy, repairing)`."""
    assets, gamma = network.assets, network.discount
    lasts = [len(asset.advance) for asset in assets]
    states = list(
        itertools.product(
            itertools.product(*(range(last + 1) for last in lasts)),
            range(len(assets)),
            range(3),
            (False, True),
        )
    )
    index, actions = {state: number for number, state in enumerate(states)}, len(assets) + 1
    costs, moves = np.zeros((actions, len(states))), np.zeros((actions, len(states), len(states)))
    for state, action in itertools.product(states, range(actions)):
        wear, place, busy, repairing = state
        cost = 0
        if not busy:
            repairing, own = action == len(assets), assets[place]
            if repairing:
                cost, busy = (
                    (own.cm_cost, own.cm_time)
                    if wear[place] == lasts[place]
                    else (own.pm_cost, own.pm_time)
                )
            else:
                place, busy = action, network.travel[place][action]
        cost += network.travel_cost * (busy and not repairing)
        outcomes = []
        for number, asset in enumerate(assets):
            mended, failed = repairing and number == place, wear[number] == lasts[number]
            cost += asset.downtime_cost * (mended or failed)
            chance = 0 if mended or failed else asset.advance[wear[number]]
            stays = 0 if mended else wear[number]
            outcomes.append([(stays, 1 - chance), (stays + (chance > 0), chance)])
        costs[action, index[state]] = cost
        for outcome in itertools.product(*outcomes):
            after, chances = zip(*outcome, strict=True)
            moves[
                action, index[state], index[after, place, max(busy - 1, 0), repairing and busy > 1]
            ] += np.prod(chances)
    values = np.zeros(len(states))
    for _ in range(250):
        values = (costs + gamma * moves @ values).min(axis=0)
    return gamma * values[index[(0,) * len(assets), 0, 0, False]]


@pytest.mark.parametrize("seed", range(4))
def test_full_information_agrees_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    assets = tuple(
        Asset(
            name,
            tuple(rng.uniform(0.1, 0.8, states)),
            *rng.uniform(0, [2, 9, 4]),
            1,
            *rng.integers(1, 4, 2).tolist(),
        )
        for name, states in (("a", 2), ("b", 3))
    )
    network = Network(assets, ((0, 3), (seed % 2 + 1, 0)), discount=0.9, travel_cost=0.3 * seed)
    assert optimum(network, "full") == pytest.approx(brute_force(network), rel=1e-6)


def test_the_published_optima_are_found():
    for name in ("M1-Q4-C1", "M2-Q2Q3-C2", "M4-Q2Q3-C1", "M4-Q2Q3-C3"):
        assert optimum(name, "full") == pytest.approx(PUBLISHED[name]["optimum (L3)"], abs=0.01)


@pytest.mark.slow
def test_the_reference_optima_are_found(reference, data):
    for name in dispatch.PRESETS[:9]:
        assert optimum(name, "alerts") == pytest.approx(reference[name]["optimum_alerts"], rel=1e-3)
    assert optimum("M6-Q2Q3Q4-C", "full") == pytest.approx(
        reference["M6-Q2Q3Q4-C"]["optimum_full"], abs=0.01
    )
    uneven = [optimum(data / "dispatch" / "uneven-3.toml", kind) for kind in ("full", "alerts")]
    assert uneven == pytest.approx([115.646, 117.156], abs=1e-3)


def test_saved_policies_cost_what_was_computed(tmp_path):
    assets = (
        Asset("a", (0.2, 0.3, Distribution(shape=2.0, scale=4.0)), 1, 8, 2, cm_time=3),
        Asset(
            "b", (Distribution(pmf=(0, 0.5, 0.5)), 0.2, 0.4, 0.4), 2, 9, 1, 2, pm_time=2, cm_time=2
        ),
    )
    network = Network(assets, ((0, 2), (1, 0)), discount=0.95, start=("b",), travel_cost=0.2)
    solved = [
        dispatch.solve(network, tmp_path / kind, information=kind) for kind in ("alerts", "full")
    ]
    results = dispatch.evaluate(
        network, [one.workdir for one in solved], episodes=50_000, bound=True
    )
    assert results[0].lower_bound < solved[0].cost > solved[1].cost
    for one, result in zip(solved, results, strict=True):
        assert result.cost == pytest.approx(one.cost, abs=1.5 * result.ci95)
    assert results[0].refined_cost == pytest.approx(
        solved[0].cost, abs=1.5 * results[0].refined_ci95
    )
    assert results[1].refined_cost is None
    assert dispatch.solve(network, tmp_path / "alerts") == solved[0]
    status = {"a": ("healthy", 3), "b": ("failed", 1)}
    assert dispatch.next_orders(network, status, tmp_path / "alerts") == [
        dispatch.Order(1, "repair", "b", 2)
    ]
    with pytest.raises(InputError, match="needs hidden states"):
        dispatch.next_orders(network, status, tmp_path / "full")


def test_forecasts_match_simulated_failures():
    network = Network(
        (Asset("a", (0.3, 0.5, Distribution(shape=3.0, scale=4.0), 0.6), 1, 2, 1, 2),), ((0,),)
    )
    chain = jax.tree.map(jnp.asarray, dispatch.make_params(network).degradation)

    def life(key):
        def period(wear, key):
            return chain.advance(wear, False, key), chain.status(wear)[0] == dispatch.FAILED

        return jax.lax.scan(period, chain.new(key), jax.random.split(key, 25))[1]

    failed = jax.jit(jax.vmap(life))(jax.random.split(seed_key(0), 40_000)).mean(axis=0)
    np.testing.assert_allclose(chain.forecasts(24)[0, 0], failed, atol=0.008)


@pytest.mark.parametrize("count", [9, 1000])
def test_a_network_too_large_is_refused_before_anything_is_written(tmp_path, count):
    assets = tuple(
        Asset(str(number), (0.1, 0.2, 0.2, 0.2), 1, 2, 1, x=number, y=0) for number in range(count)
    )
    with pytest.raises(InputError, match=r"would not fit in memory.*dispatch train"):
        dispatch.solve(Network(assets, speed=1), tmp_path / "run")
    assert not (tmp_path / "run").exists()
