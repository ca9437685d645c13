"""A researcher's own environment, module and optimiser."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from maintlog import InputError, dispatch
from maintlog.core import Environment, Wrapper
from maintlog.dispatch.planner.training import PlannerMethod

STOCK = dispatch.Maintenance()
NETWORK = dispatch.load_network("M2-Q2Q3-C1", discount=0.9)
ONE_MACHINE = dispatch.load_network("M1-Q1-C1", discount=0.9)
DISCOUNTED_PERIODS = 0.9 / (1 - 0.9)
DISCOUNT_AT_FAILURE = np.prod([0.9 * p / (1 - 0.9 * (1 - p)) for p in (0.2, 0.3)])
SMALL_QRDQN = {"model.widths": [32], "model.quantiles": 3, "learner.batch": 64}


@dataclasses.dataclass
class Charge(Wrapper):
    """Charges for each preventive repair, in the reward and perhaps in the ledger too."""

    env: Environment
    charge: float
    in_ledger: bool = False

    def step(self, params, state, action, key):
        step = self.env.step(params, state, action, key)
        charge = self.charge * jnp.sum(step.info.begun & (state.full.status != dispatch.FAILED))
        ledger = step.info._replace(preventive=step.info.preventive + self.in_ledger * charge)
        return step._replace(reward=step.reward - charge, info=ledger)


class Calls(NamedTuple):
    inner: dispatch.State
    key: jax.Array
    count: jax.Array


WithCalls = NamedTuple(
    "WithCalls", [*dispatch.Observation.__annotations__.items(), ("calls", jax.Array)]
)


class CallOuts(Wrapper):
    """Poisson calls, drawn from a key in the state, which cost 1 each and are seen in `extra`."""

    def reset(self, params, key):
        return Calls(self.env.reset(params, key), key, jnp.int32(0))

    def step(self, params, state, action, key):
        step = self.env.step(params, state.inner, action, key)
        kept_key, draw_key = jax.random.split(state.key)
        count = jax.random.poisson(draw_key, 2.0)
        return step._replace(state=Calls(step.state, kept_key, count), reward=step.reward - count)

    def observe(self, params, state, level):
        return self.env.observe(params, state.inner, level)._replace(extra=state.count)


class CallOutsInOwnField(CallOuts):
    def observe(self, params, state, level):
        return WithCalls(*self.env.observe(params, state.inner, level), state.count)


class BusyLines(CallOuts):
    """Calls cost nothing, but a repair that begins just after three or more of them costs 20."""

    def step(self, params, state, action, key):
        step = super().step(params, state, action, key)
        charge = 20.0 * (step.info.begun.any() & (state.count >= 3))
        return step._replace(reward=-step.info.cost - charge)


class EndsAtFailure(Wrapper):
    def step(self, params, state, action, key):
        step = self.env.step(params, state, action, key)
        return step._replace(terminated=jnp.any(state.full.status == dispatch.FAILED))


class LinearPlanner(nnx.Module):
    def __init__(self, rngs):
        self.layer = nnx.Linear(len(dispatch.ASSET_FEATURES), 3, rngs=rngs)

    def __call__(self, inputs):
        travel, repair, value = jnp.moveaxis(self.layer(inputs.rows), -1, 0)
        repair_here = jnp.sum(repair * inputs.here, axis=1, keepdims=True)
        return jnp.concatenate([travel, repair_here], axis=1), value.sum(axis=1)


def with_dearer_prevention(network, charge):
    assets = (dataclasses.replace(one, pm_cost=one.pm_cost + charge) for one in network.assets)
    return dataclasses.replace(network, assets=tuple(assets))


@pytest.mark.parametrize("in_ledger", [False, True])
def test_a_charge_costs_what_the_same_price_in_the_network_does(in_ledger):
    env = Charge(STOCK, 3.0, in_ledger)
    (charged,) = dispatch.evaluate(NETWORK, ["greedy:T"], env=env, episodes=2000, bound=True)
    (priced,) = dispatch.evaluate(with_dearer_prevention(NETWORK, 3.0), ["greedy:T"], episodes=2000)
    assert (charged.cost, charged.cost_p95) == pytest.approx((priced.cost, priced.cost_p95), 1e-5)
    parts = (priced.preventive, 0) if in_ledger else (0, priced.preventive)
    assert (charged.preventive, charged.other) == pytest.approx(parts, abs=1e-4)
    assert charged.refined_cost == pytest.approx(charged.cost, abs=1.5 * charged.ci95)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["planner", "scheduler", "tmh", "greedy"])
def test_stock_policies_ignore_what_is_added_and_poisson_draws_have_their_mean(policy):
    (stock,) = dispatch.evaluate(NETWORK, [policy], episodes=64)
    (varied,) = dispatch.evaluate(NETWORK, [policy], env=CallOutsInOwnField(STOCK), episodes=64)
    assert varied.cost - varied.other == pytest.approx(stock.cost, rel=1e-5)
    assert varied.availability == stock.availability
    # The standard error is 0.37.
    assert varied.other == pytest.approx(2 * DISCOUNTED_PERIODS, abs=1.1)


def test_an_episode_costs_nothing_after_it_terminates():
    (result,) = dispatch.evaluate(
        ONE_MACHINE, ["reactive"], env=EndsAtFailure(STOCK), episodes=20_000, bound=True
    )
    one_repair = 0.9 * DISCOUNT_AT_FAILURE * (9 + 1)
    assert result.cost == pytest.approx(one_repair, abs=1.5 * result.ci95)
    assert result.refined_cost == pytest.approx(one_repair, abs=1.5 * result.refined_ci95)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "overrides", "samples"),
    [("qrdqn", SMALL_QRDQN, 200_000), ("planner", {"learner.batch": 16}, 100_000)],
)
def test_a_learner_gives_up_prevention_when_a_variant_makes_it_dear(
    tmp_path, config, overrides, samples
):
    results = []
    for charge in (0.0, 30.0):
        workdir, env = tmp_path / str(charge), Charge(STOCK, charge)
        dispatch.train(ONE_MACHINE, workdir, config, overrides, env=env, samples=samples)
        results += dispatch.evaluate(ONE_MACHINE, [workdir], env=Charge(STOCK, 1.0), episodes=64)
    free, dear = results
    assert free.corrective == 0 < free.other
    assert dear.other == 0 < dear.downtime


@pytest.mark.slow
def test_qrdqn_learns_from_an_added_observation_and_then_needs_it(tmp_path):
    env = BusyLines(STOCK)
    dispatch.train(ONE_MACHINE, tmp_path, "qrdqn", SMALL_QRDQN, env=env, samples=300_000)
    trained, greedy = dispatch.evaluate(ONE_MACHINE, [tmp_path, "greedy"], env=env, episodes=500)
    assert trained.other < 0.1 * greedy.other
    # A policy that cannot see the calls does best by never repairing.
    assert trained.cost < 0.8 * DISCOUNT_AT_FAILURE * DISCOUNTED_PERIODS
    with pytest.raises(InputError, match=r"trained on BusyLines.*env="):
        dispatch.restore(tmp_path, ONE_MACHINE)
    with pytest.raises(InputError, match="BusyLines"):
        dispatch.train(ONE_MACHINE, tmp_path, "qrdqn", SMALL_QRDQN, samples=300_000)


@pytest.mark.slow
def test_the_planner_trains_on_generated_networks_in_a_variant_with_its_own_state(tmp_path):
    tiny = {"networks": 4, "generated": [[6, 3, 2]], "learner.window": 4}
    dispatch.train(None, tmp_path, overrides=tiny, env=CallOuts(STOCK), samples=16)
    shipped, trained = (dispatch.restore(run, NETWORK).weights for run in ("planner", tmp_path))
    assert 0 < optax.tree.norm(optax.tree.sub(trained, shipped), ord="inf") < 1e-2


@pytest.mark.slow
def test_the_planner_takes_an_nnx_module_and_an_optimiser(tmp_path):
    module = LinearPlanner(nnx.Rngs(0))
    # One step of this optimiser moves every weight that has a gradient by exactly its rate.
    options = {"module": module, "optimiser": optax.sign_sgd(0.25), "samples": 64 * 32}
    dispatch.train(NETWORK, tmp_path, "planner", **options)
    _, kernel = jax.tree.leaves(dispatch.restore(tmp_path, NETWORK, module).weights)
    assert np.abs(kernel - module.layer.kernel[...]).max() == pytest.approx(0.25)
    with pytest.raises(InputError, match=r"trained with LinearPlanner.*not PlannerNetwork"):
        dispatch.restore(tmp_path, NETWORK, dispatch.PlannerNetwork())


@pytest.mark.slow
def test_qrdqn_takes_an_optimiser(tmp_path):
    kernels = []
    for rate in (0.0, 0.25):
        options = {"optimiser": optax.sign_sgd(rate), "samples": 64}
        dispatch.train(NETWORK, tmp_path / str(rate), "qrdqn", SMALL_QRDQN, **options)
        kernels.append(jax.tree.leaves(dispatch.restore(tmp_path / str(rate), NETWORK).weights)[-1])
    assert np.abs(kernels[1] - kernels[0]).max() == pytest.approx(0.25)


def test_a_module_with_the_wrong_outputs_is_refused_before_anything_is_written(tmp_path):
    class NoRepair(nn.Module):
        @nn.compact
        def __call__(self, inputs):
            return nn.Dense(1)(inputs.rows)[..., 0], inputs.crew[:, 0]

    class NoQuantiles(nn.Module):
        @nn.compact
        def __call__(self, observation):
            return nn.Dense(3)(dispatch.features(observation))

    with pytest.raises(InputError, match=r"\[B, M \+ 1\] logits"):
        dispatch.train(NETWORK, tmp_path / "run", "planner", module=NoRepair())
    with pytest.raises(InputError, match=r"NoQuantiles must return .*\[quantiles, 3\]"):
        dispatch.train(NETWORK, tmp_path / "run", "qrdqn", module=NoQuantiles())
    assert not (tmp_path / "run").exists()


def test_a_faulty_variant_is_refused_with_its_cause():
    class NoLedger(Wrapper):
        def step(self, params, state, action, key):
            return self.env.step(params, state, action, key)._replace(info=())

    class RewardByAsset(Wrapper):
        def step(self, params, state, action, key):
            step = self.env.step(params, state, action, key)
            return step._replace(reward=-step.info.by_asset)

    faults = [
        (NoLedger(STOCK), "NoLedger: the info of a step .* lacks preventive"),
        (RewardByAsset(STOCK), "the reward must be a scalar"),
        (NoLedger, "expected an instance"),
    ]
    for env, message in faults:
        with pytest.raises(InputError, match=message):
            dispatch.evaluate(NETWORK, ["greedy"], env=env, episodes=2)


def test_the_planners_features_are_where_their_names_say():
    assets = tuple(dispatch.Asset(name, (0.1, 0.25), 1, 9, 1) for name in "abc")
    network = dispatch.Network(assets, ((0, 1, 2), (1, 0, 1), (2, 1, 0)))
    shown = []

    class Spy(nn.Module):
        def __call__(self, inputs):
            jax.debug.callback(shown.append, inputs)
            return jnp.zeros((len(inputs.rows), inputs.rows.shape[1] + 1)), inputs.crew[:, 0]

    policy = PlannerMethod(dispatch.Planning(), network, Spy(), None).restored("spy", {})
    status = {"a": ("healthy", 0), "b": ("failed", 1), "c": ("alert", 0)}
    dispatch.next_orders(network, status, policy)
    jax.effects_barrier()
    inputs = shown[-1]
    assert inputs.rows.shape == (1, 3, 43)
    expected = {
        "is_here": [1, 0, 0],
        "risk_0": [0, 1, 0],
        "risk_1": [0, 1, 0.25],
        "arrival_risk": [0, 1, 1 - 0.75**2],
    }
    for name, column in expected.items():
        np.testing.assert_allclose(inputs.feature(name)[0], column, atol=1e-6)
