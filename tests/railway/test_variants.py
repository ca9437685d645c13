"""A researcher's own environment, network and optimiser."""

import dataclasses
import runpy
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from flax import nnx

from maintlog import InputError, railway
from maintlog.core import Wrapper
from maintlog.io.runs.directory import Run

PROBLEM = dataclasses.replace(railway.load_problem(None), horizon=4, discount=0.9)
TRACK = railway.Track.of(PROBLEM)
DISCOUNTED_PERIODS = 1 + 0.9 + 0.9**2 + 0.9**3
FINE = 20_000.0
TINY = {"width": 2, "learner.batch": 2}


class Orders(Wrapper):
    """Each period an inspector orders a random action, and fines any other."""

    def __init__(self, env, fine=FINE):
        super().__init__(env)
        self.fine = fine

    def order(self, key):
        return jax.nn.one_hot(jax.random.randint(jax.random.fold_in(key, 7), (), 0, 3), 3)

    def reset(self, params, key):
        return self.env.reset(params, key)._replace(extra=self.order(key))

    def step(self, params, state, action, key):
        step = self.env.step(params, state, action, key)
        return step._replace(
            state=step.state._replace(extra=self.order(key)),
            reward=step.reward - self.fine * (1 - state.extra[action[0]]),
        )


class WithTraffic(NamedTuple):
    measurement: Any
    previous: Any
    last_action: Any
    time: Any
    condition: Any
    trains: Any


class Traffic(Wrapper):
    """Has a state and an observation of its own types, keeps a key, and charges 7 for each work."""

    def reset(self, params, key):
        return {"track": self.env.reset(params, key), "key": key}

    def step(self, params, state, action, key):
        step = self.env.step(params, state["track"], action, key)
        reward = step.reward - 7 * (action[0] > 0)
        return step._replace(state={"track": step.state, "key": key}, reward=reward, info=())

    def observe(self, params, state, level):
        seen = self.env.observe(params, state["track"], level)
        return WithTraffic(*seen[:5], trains=jax.random.poisson(state["key"], 3.0))


class Reflex(nnx.Module):
    """For the recurrent learner, without memory."""

    def __init__(self, rngs):
        self.layer = nnx.Linear(11, 4, rngs=rngs)

    def __call__(self, inputs, state):
        outputs = self.layer(inputs)
        return outputs[:, 1:], outputs[:, 0], ()


class Latest(nnx.Module):
    """For SAC, on the newest input alone."""

    def __init__(self, rngs):
        self.layer = nnx.Linear(5, 3, rngs=rngs)

    def __call__(self, windows):
        return self.layer(windows[-1])


class TooFewActions(nn.Module):
    @nn.compact
    def __call__(self, inputs, state=None):
        outputs = nn.Dense(2)(inputs)
        return outputs[-1] if inputs.ndim == 3 else (outputs, outputs[:, 0], ())


def weights(workdir):
    return Run(workdir).load("weights")[0]["weights"]


@pytest.fixture(scope="module")
def stock_run(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("stock")
    railway.train(PROBLEM, workdir, overrides=TINY, samples=100)
    return workdir


def test_a_variant_is_scored_by_its_own_discounted_returns():
    policies = ["always-nothing", "always-tamping"]
    stock = railway.evaluate(PROBLEM, policies, episodes=200)
    idle, busy = railway.evaluate(PROBLEM, policies, episodes=200, env=Traffic(TRACK))
    assert idle.reward == pytest.approx(stock[0].raw_reward)
    assert busy.reward == pytest.approx(stock[1].raw_reward - 7 * DISCOUNTED_PERIODS)
    assert (busy.reward, busy.stderr) == pytest.approx((busy.raw_reward, busy.raw_stderr))
    assert busy.difference == pytest.approx(busy.reward - idle.reward)


@pytest.mark.slow
def test_stock_policies_ignore_what_a_variant_adds_to_the_observation(stock_run):
    policies = ["mdp", "qmdp", "threshold", stock_run]
    stock = railway.evaluate(PROBLEM, policies, episodes=200)
    extended = railway.evaluate(PROBLEM, policies, episodes=200, env=Orders(TRACK, fine=0))
    assert [one.reward for one in extended] == pytest.approx([one.raw_reward for one in stock])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "changes", "kind", "samples"),
    [
        ("recurrent", {"learner.batch": 64}, Reflex, 40_000),
        ("sac", {"learner.batch": 8, "learner.capacity": 200}, Latest, 400),
    ],
)
def test_a_learner_reads_a_variants_observation_and_avoids_its_cost(
    tmp_path, config, changes, kind, samples
):
    env, module = Orders(TRACK), kind(nnx.Rngs(0))
    own = {"module": module, "env": env, "optimiser": optax.adam(0.05)}
    railway.train(PROBLEM, tmp_path, config, changes, samples=samples, **own)
    policy = railway.restore(tmp_path, PROBLEM, module, env=env)
    (fined,) = railway.evaluate(PROBLEM, [policy], episodes=200, env=env)
    (spared,) = railway.evaluate(PROBLEM, [policy], episodes=200, env=Orders(TRACK, fine=0))
    # A policy that is blind to the order, or to the fine, disobeys two times in three.
    share_disobeyed = (spared.reward - fined.reward) / (FINE * DISCOUNTED_PERIODS)
    assert share_disobeyed < 0.05

    with pytest.raises(InputError, match="3 extra features, but the observation has 0"):
        railway.evaluate(PROBLEM, [policy], episodes=2)
    with pytest.raises(InputError, match="3 extra features, but the observation has 1"):
        railway.restore(tmp_path, module=module, env=Traffic(TRACK))
    with pytest.raises(InputError, match=f"trained with {kind.__name__}.*not TooFewActions"):
        railway.restore(tmp_path, module=TooFewActions())


def test_an_optimiser_replaces_the_configs_and_an_nnx_modules_critics_start_apart(tmp_path):
    module, frozen = Latest(nnx.Rngs(0)), optax.set_to_zero()
    run = (PROBLEM, tmp_path, "sac", {"learner.capacity": 2})
    railway.train(*run, samples=8, module=module, env=Orders(TRACK), optimiser=frozen)
    actor, *critics = (array for _, array in sorted(weights(tmp_path).items()) if array.ndim == 2)
    np.testing.assert_array_equal(actor, module.layer.kernel[...])
    assert not np.array_equal(*critics)
    with pytest.raises(InputError, match="optimiser"):
        railway.train(*run, samples=8, module=module, env=Orders(TRACK))
    with pytest.raises(InputError, match="env"):
        railway.train(*run, samples=8, module=module, env=Orders(TRACK, 1.0), optimiser=frozen)


@pytest.mark.slow
def test_a_variant_with_its_own_types_and_a_key_in_its_state_is_trained_on(tmp_path, stock_run):
    railway.train(PROBLEM, tmp_path, overrides=TINY, samples=100, env=Traffic(TRACK))
    first_layer = "params.Dense_0.kernel"
    assert len(weights(tmp_path)[first_layer]) == len(weights(stock_run)[first_layer]) + 1
    with pytest.raises(InputError, match="1 extra features"):
        railway.advise(railway.simulate(PROBLEM, sections=1), policy=tmp_path)


@pytest.mark.parametrize("config", ["recurrent", "sac"])
def test_a_module_of_the_wrong_shape_is_refused_before_anything_is_written(tmp_path, config):
    with pytest.raises(AssertionError, match="assert_shape"):
        railway.train(PROBLEM, tmp_path / "run", config, samples=1, module=TooFewActions())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Traffic, "expected an instance of an environment"),
        (Traffic(railway.Track(9, 3)), "has horizon 9, but the problem has 4"),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(env, message):
    with pytest.raises(InputError, match=message):
        railway.evaluate(PROBLEM, env=env)


@pytest.mark.slow
def test_the_command_trains_and_restores_the_examples_code(command, answer):
    own = "--import own_track.py --env Closures"
    answer(f"rail train {own} --module GatedMemory --set learner.batch=2 --samples 1 --workdir run")
    results = answer(f"rail evaluate {own} --policy run always-tamping --episodes 400")["results"]
    # The first period is open, and 70% of the other 49.
    surcharges = 1000 * (1 + 0.7 * 49)
    expected = railway.exact_reward(railway.load_problem(None), always=1) - surcharges
    assert results[1]["reward"] == pytest.approx(expected, abs=3 * results[1]["stderr"])
    status, _, errors = command("rail evaluate --policy run")
    assert status
    assert "GatedMemory(width=16)" in errors


@pytest.mark.slow
def test_the_example_beats_the_policies_that_ignore_closures(root, tmp_path):
    qmdp, threshold, learned = runpy.run_path(str(root / "examples" / "own_track.py"))["main"](
        tmp_path
    )
    assert learned.reward - learned.ci95 > max(qmdp.reward, threshold.reward)
