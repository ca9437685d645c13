"""A researcher's own environment, module and optimiser."""

import json
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from maintlog import InputError, routing
from maintlog.core import Wrapper, rollout
from maintlog.core.keys import fold_rows, seed_key
from maintlog.routing.policies import make_trainable
from maintlog.routing.two_opt.variants import TrainingEpisodes

COORDS = np.random.default_rng(0).random((16, 8, 2))
INSTANCE = routing.Instance(jnp.asarray(COORDS[0], jnp.float32))
SMALL = {"nodes": 8, "horizon": 8, "cloning.share": 0, "policy_gradient.batch": 32}


class Toll(Wrapper):
    """Every action costs the same."""

    def __init__(self, env, toll):
        super().__init__(env)
        self.toll = toll

    def step(self, params, state, action, key):
        step = self.env.step(params, state, action, key)
        return step._replace(reward=step.reward - self.toll)


class LongMovesCost(Toll):
    """A move costs `toll` for each stop that it reverses beyond two."""

    def step(self, params, state, action, key):
        step = self.env.step(params, state, action, key)
        return step._replace(reward=step.reward - self.toll * (action[1] - action[0] - 1))


class EndsAfterThree(Wrapper):
    def step(self, params, state, action, key):
        step = self.env.step(params, state, action, key)
        return step._replace(terminated=step.state.steps == 3)


class ShortMoves(Wrapper):
    def mask(self, params, observation, picks, stage):
        near = (stage == 0) | (jnp.arange(len(observation.tour)) < picks[0] + 3)
        return near & self.env.mask(params, observation, picks, stage)


class TrafficState(NamedTuple):
    search: routing.Search
    key: jax.Array


class Traffic(Wrapper):
    """Its state is of another type and holds a key, and its observation shows more."""

    def reset(self, params, key):
        return TrafficState(self.env.reset(params, key), key)

    def step(self, params, state, action, key):
        step = self.env.step(params, state.search, action, key)
        delay = jax.random.poisson(key, 2.0)
        return step._replace(state=TrafficState(step.state, key), reward=step.reward - delay)

    def observe(self, params, state, level):
        return state.search._replace(extra=jax.random.uniform(state.key))


class BySpan(nnx.Module):
    """A move's logit is in proportion to the stops that it reverses."""

    def __init__(self):
        self.slope = nnx.Param(jnp.zeros(()))

    def __call__(self, instance, search):
        positions = jnp.arange(len(search.tour))
        return self.slope * (positions - positions[:, None]), jnp.zeros(())


class LinearEdges(nnx.Module):
    def __init__(self):
        self.kernel = nnx.Param(jnp.zeros((2, 9)))

    def __call__(self, features):
        return self.kernel @ features


def slope(workdir):
    (value,) = jax.tree.leaves(routing.restore(workdir, module=BySpan()).weights)
    return float(value)


@pytest.mark.slow
def test_evaluate_adds_a_variants_cost_to_the_length():
    def evaluate(coords, **options):
        return routing.evaluate(coords, ["best-improvement"], **options)[0]

    stock = evaluate(COORDS, steps=3)
    tolled = evaluate(COORDS, steps=9, env=EndsAfterThree(Toll(routing.TwoOpt(), 0.25)))
    assert stock.extra_cost == 0
    assert tolled.extra_cost == pytest.approx(0.75, abs=1e-5)
    assert tolled.cost == pytest.approx(stock.cost + 0.75, abs=1e-5)
    # Eight uniform points span 8/9 of the unit square, so a side of it is 900 here.
    line = np.c_[np.linspace(0, 800, 8), np.zeros(8)][None]
    far = evaluate(line, steps=3, env=Toll(routing.TwoOpt(), 0.25))
    assert far.extra_cost == pytest.approx(0.75 * 900, rel=1e-4)


@pytest.mark.parametrize("baseline", ["solver", "farthest-insertion"])
def test_a_baseline_that_cannot_pay_the_variants_cost_is_refused(baseline):
    with pytest.raises(InputError, match="cannot score it"):
        routing.evaluate(COORDS, [baseline], env=Toll(routing.TwoOpt(), 1))


@pytest.mark.parametrize("name", ["light", "guided-local-search"])
def test_stock_policies_obey_a_wrappers_mask_on_an_extended_observation(name):
    env = ShortMoves(Traffic(routing.TwoOpt()))
    policy = routing.load_policy(name, env=env)
    keys = fold_rows(seed_key(0), jnp.arange(4))
    play = jax.jit(lambda: rollout.from_start(env, policy, INSTANCE, keys, 30, lambda t: t.action))
    moves = np.asarray(play()).reshape(-1, 2)
    first, last = moves[moves[:, 0] >= 0].T
    assert set(last - first) == {1, 2}


def test_clipping_a_large_gain_leaves_the_extra_cost_whole():
    env = TrainingEpisodes(Toll(routing.TwoOpt(), 0.1), horizon=1, max_gain=0.01)
    state = env.reset(INSTANCE, seed_key(0))
    gains = np.triu(routing.move_gains(INSTANCE.coords, state.tour), 1)
    best = jnp.array(np.unravel_index(gains.argmax(), gains.shape))
    step = env.step(INSTANCE, state, best, seed_key(0))
    assert gains.max() > 0.1 + 0.01  # So that even the net reward is above the limit.
    assert step.reward == pytest.approx(0.01 - 0.1, abs=1e-5)
    assert step.truncated


def test_the_light_policys_loss_counts_the_extra_cost():
    # A triangle has one tour, so the cost after `t` steps is its length and `t` tolls.
    class Triangles(routing.LightConfig):
        def generate(self, key):
            return routing.Instance(jnp.array([[0, 0], [0.3, 0], [0, 0.4]]))

    trainable = make_trainable(Triangles(horizon=6), None, Toll(routing.TwoOpt(), 0.5))
    weights = trainable.initial_weights(seed_key(0))
    loss = jax.jit(trainable.episode_loss)(weights, seed_key(0))
    assert loss == pytest.approx(100 * np.log(1.2 + 0.5 * np.arange(3, 7)).mean(), rel=1e-5)


@pytest.mark.slow
def test_policy_gradient_learns_a_variants_cost_with_an_nnx_module_and_an_optimiser(tmp_path):
    own = {"module": BySpan(), "optimiser": optax.adam(0.1), "samples": 8000}
    for name, toll in (("charged", 0.3), ("paid", -0.3)):
        env = LongMovesCost(routing.TwoOpt(), toll)
        routing.train(tmp_path / name, "tsp20", SMALL, env=env, **own)
    # The config's own learning rate would move the slope by less than 0.1.
    assert slope(tmp_path / "charged") < -0.5 < 0.5 < slope(tmp_path / "paid")
    with pytest.raises(InputError, match="trained with BySpan"):
        routing.restore(tmp_path / "paid", module=LinearEdges())
    with pytest.raises(InputError, match="env"):
        routing.train(tmp_path / "paid", "tsp20", SMALL, **own)


@pytest.mark.slow
def test_the_light_policy_takes_an_nnx_module_and_an_optimiser(tmp_path):
    def shift_by_one(updates, params):
        return jax.tree.map(jnp.ones_like, updates)

    changes = {"nodes": 8, "horizon": 5, "evolution.pairs": 2}
    own = {"module": LinearEdges(), "optimiser": optax.stateless(shift_by_one)}
    trained = routing.train(tmp_path, "light", changes, samples=60, **own)
    weights = routing.restore(tmp_path, module=LinearEdges()).weights
    (kernel,) = jax.tree.leaves(weights["edges"])
    chex.assert_trees_all_close(kernel, np.full((2, 9), trained.updates, "f"))


OWN_CODE = """
import jax.numpy as jnp
from flax import nnx

from maintlog import routing
from maintlog.core import Wrapper


class Tolled(Wrapper):
    def step(self, params, state, action, key):
        step = self.env.step(params, state, action, key)
        return step._replace(reward=step.reward - 0.5)

    def observe(self, params, state, level):
        return state._replace(extra=jnp.ones(3))


class Reader(nnx.Module):
    def __init__(self, rngs):
        self.critic = nnx.Linear(3, 1, rngs=rngs)

    def __call__(self, instance, search):
        return routing.move_gains(instance.coords, search.tour), self.critic(search.extra + 0)[0]


tolled = Tolled(routing.TwoOpt())
"""


@pytest.mark.slow
def test_the_command_trains_and_evaluates_imported_code(command, answer, tmp_path):
    (tmp_path / "my_routing.py").write_text(OWN_CODE)
    own = "--import my_routing.py"
    settings = " ".join(f"--set {key}={value}" for key, value in SMALL.items())
    answer(
        f"route train {own} --module Reader --env tolled --config tsp20 {settings} "
        "--samples 256 --workdir run"
    )
    assert json.loads((tmp_path / "run" / "run.json").read_text())["env"].startswith("Tolled(")
    evaluate = "route evaluate tsp8 --first 4 --steps 6 --policy run"
    (result,) = answer(f"{evaluate} {own} --env tolled")["results"]
    assert result["extra_cost"] == pytest.approx(3, abs=1e-4)
    for line, advice in ((evaluate, "--import"), (f"{evaluate} {own}", "--env")):
        status, _, errors = command(line)
        assert status == 2
        assert advice in errors
