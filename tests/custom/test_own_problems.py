"""The stock learners on a researcher's environment, against dynamic programming."""

import dataclasses
import runpy
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from scipy.stats import poisson

from maintlog import InputError, custom
from maintlog.core import Environment, Step

WORN_OUT = 6


class Wear(NamedTuple):
    level: jax.Array
    key: jax.Array


@dataclasses.dataclass(frozen=True)
class Shocks(Environment):
    """Wear grows by Poisson shocks, drawn from a key in the state. Action 1 renews."""

    unit: float = 1.0
    horizon: int = 12
    discount: float = 0.9

    def reset(self, params, key):
        return Wear(jnp.int32(0), key)

    def step(self, params, state, action, key):
        kept, used = jax.random.split(state.key)
        level = jnp.where(action[0] == 1, 0, state.level) + jax.random.poisson(used, 1.0)
        level = jnp.minimum(level, WORN_OUT)
        cost = action[0] + 10.0 * (level == WORN_OUT)
        return Step(Wear(level, kept), -self.unit * cost, False, False)

    def mask(self, params, state, picks, stage):
        return jnp.ones(2, bool)


def exact_cost(choose):
    """By backward induction; `choose` maps the `[action, level]` costs to each level's."""
    levels = np.arange(WORN_OUT + 1)
    ageing = poisson.pmf(levels - levels[:, None], 1.0)
    ageing[:, -1] += 1 - ageing.sum(axis=1)
    cost = np.zeros(len(levels))
    for _ in range(Shocks.horizon):
        waiting = ageing @ (10 * (levels == WORN_OUT) + Shocks.discount * cost)
        cost = choose(np.stack([waiting, np.full_like(waiting, 1 + waiting[0])]))
    return cost[0]


OPTIMUM = exact_cost(lambda costs: costs.min(axis=0))


class Heads(nnx.Module):
    def __init__(self, rngs):
        self.table = nnx.Embed(WORN_OUT + 1, 3, rngs=rngs)

    def __call__(self, state, time_left):
        outputs = self.table(state.level)
        return outputs[None, :2], time_left * outputs[2]


class OtherHeads(Heads):
    pass


def test_constant_and_random_policies_cost_what_dynamic_programming_says():
    never, random = custom.evaluate(Shocks(), ["always-0", "random"], episodes=20_000)
    assert never.cost == pytest.approx(exact_cost(lambda costs: costs[0]), abs=2 * never.ci95)
    assert random.cost == pytest.approx(
        exact_cost(lambda costs: costs.mean(0)), abs=2 * random.ci95
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "samples", "unit"), [("actor-critic", 2 * 10**6, 1e4), ("qrdqn", 200_000, 1e-3)]
)
def test_each_learner_nears_the_optimum_in_any_units(tmp_path, config, samples, unit):
    custom.train(Shocks(unit), tmp_path, config, samples=samples)
    (result,) = custom.evaluate(Shocks(unit), [tmp_path], episodes=20_000)
    assert result.cost / unit == pytest.approx(OPTIMUM, rel=0.05)


def test_an_nnx_module_trains_with_optax_and_resumes_with_its_keys(tmp_path):
    class Stopped(Exception):
        pass

    def stop(fraction, metrics):
        assert fraction < 1
        raise Stopped

    def train(folder, module=Heads, rate=0.05, **options):
        own = {"module": module(nnx.Rngs(0)), "optimiser": optax.rmsprop(rate)}
        return custom.train(Shocks(), tmp_path / folder, samples=400_000, **own, **options)

    def restore(folder, module=Heads):
        return custom.restore(tmp_path / folder, Shocks(), module=module(nnx.Rngs(1)))

    train("whole")
    with pytest.raises(Stopped):
        train("broken", on_progress=stop)
    with pytest.raises(InputError, match="optimiser"):
        train("broken", rate=0.01)
    with pytest.raises(InputError, match="module"):
        train("broken", OtherHeads)
    train("broken")
    chex.assert_trees_all_equal(restore("whole").weights, restore("broken").weights)

    (result,) = custom.evaluate(Shocks(), [restore("whole")], episodes=20_000)
    assert result.cost < 1.15 * OPTIMUM
    with pytest.raises(InputError, match="not OtherHeads"):
        restore("whole", OtherHeads)


def test_nothing_is_earned_after_an_episode_terminates():
    class Coin(Environment):
        def reset(self, params, key):
            return jnp.int32(0)

        def step(self, params, state, action, key):
            return Step(state, -1.0, jax.random.bernoulli(key, params["heads"]), False)

        def mask(self, params, state, picks, stage):
            return jnp.ones(1, bool)

    (result,) = custom.evaluate(Coin(), ["random"], params={"heads": 0.25}, horizon=80)
    assert result.cost == pytest.approx(4, abs=2 * result.ci95)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda step: tuple(step), r"must return a maintlog\.core\.Step"),
        (lambda step: step._replace(reward=jnp.zeros(2)), "must be scalars"),
        (lambda step: step._replace(state=step.state._replace(level=0.5)), "same shapes and types"),
    ],
)
def test_a_faulty_environment_is_refused_before_anything_is_written(tmp_path, change, cause):
    class Faulty(Shocks):
        def step(self, *arguments):
            return change(super().step(*arguments))

    with pytest.raises(InputError, match=cause):
        custom.train(Faulty(), tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_the_command_trains_and_restores_only_with_the_users_code(answer, command):
    code = "--import own_environment.py"
    answer(f"custom train {code} --env Spares --samples 2e6 --workdir spares")
    (result,) = answer(f"custom evaluate {code} --policy spares")["results"]
    # The best stock is two, of which one is left on average.
    assert result["cost"] == pytest.approx(20 * 0.1, abs=0.03)
    status, _, errors = command("custom evaluate --policy spares")
    assert status == 2
    assert "--import" in errors


@pytest.fixture(scope="module")
def k_out_of_n(root):
    return runpy.run_path(str(root / "examples" / "k_out_of_n.py"))


@pytest.mark.parametrize(("k", "published"), [(1, 222.2), (2, 640.8), (3, 1231.8), (4, 2039.3)])
def test_doing_nothing_on_k_out_of_four_costs_what_is_published(k_out_of_n, k, published):
    (result,) = custom.evaluate(k_out_of_n["KOutOfFour"](k), ["always-0"], episodes=2)
    assert result.cost == pytest.approx(published, abs=0.051)


@pytest.mark.slow
def test_k_out_of_four_is_learned_to_within_3_percent_of_sarsop(k_out_of_n, tmp_path):
    env = k_out_of_n["KOutOfFour"](3)
    custom.train(env, tmp_path)
    (result,) = custom.evaluate(env, [tmp_path], episodes=100_000)
    assert result.cost == pytest.approx(k_out_of_n["SARSOP"][3], rel=0.03)
