"""Each learner on a probe so small that the right answer is known."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.stats

from maintlog.agents.actor import Actor, sample_stages
from maintlog.agents.actor_critic import ActorCritic, actor_critic
from maintlog.agents.cloning import Cloning, cloning
from maintlog.agents.evolution import Evolution, evolution
from maintlog.agents.on_policy import Task
from maintlog.agents.optimiser import Adam, choose_optimiser
from maintlog.agents.policy_gradient import PolicyGradient, policy_gradient
from maintlog.agents.qrdqn import QRDQN, n_step_returns, qrdqn
from maintlog.agents.supervised import supervised
from maintlog.core.environment import Step
from maintlog.core.keys import seed_key
from maintlog.core.learner import Phase
from maintlog.core.loop import Budget, Clock, train
from maintlog.core.policy import Policy


@dataclasses.dataclass(frozen=True)
class Patience:
    """In state 0, action 0 pays 1; action 1 pays nothing but leads to state 1, which pays 4.

    Action 2 would pay 100, and is masked. The state is `(place, period)`.
    """

    terminal: bool = False

    def reset(self, params, key):
        return jnp.int32(0), jnp.int32(0)

    def step(self, params, state, action, key):
        place, period = state
        reward = jnp.where(place == 1, 4.0, jnp.array([1.0, 0.0, 100.0])[action[0]])
        after = ((place == 0) & (action[0] == 1)).astype(jnp.int32), period + 1
        return Step(after, reward, (place == 1) & self.terminal, period >= 7)

    def observe(self, params, state, level):
        return state[0]

    def reveal(self, params, level):
        return params

    def stages(self, params):
        return 1

    def mask(self, params, observation, picks, stage):
        return jnp.array([True, True, False])


def decide(weights, params, memory, place, keys, forced):
    logits = weights["logits"][place]
    mask = Patience().mask(params, place, None, 0)[None].repeat(len(place), 0)
    return sample_stages(
        1, lambda *_: logits, lambda *_: mask, keys, forced, weights["values"][place]
    ), memory


TASK = Task(Actor(decide), Patience(), lambda key: jnp.zeros(()))
TABLES = {"logits": np.zeros((2, 3), "f"), "values": np.zeros(2, "f")}


def trained(phases, weights, samples):
    *_, last = train(phases, weights, seed_key(0), Budget(samples), Clock())
    return jax.device_get(last.state.weights)


def q_learner(env, **settings):
    config = QRDQN(
        8,
        128,
        4000,
        epsilon_start=1,
        epsilon_end=1,
        target_period=10,
        adam=Adam(0.05, 0.02),
        **settings,
    )
    return qrdqn(env, jnp.zeros(()), lambda table, place: table[place], config, discount=0.5)


@pytest.mark.parametrize(
    ("terminal", "values"),
    [(False, [[1 + 4 / 3, 8 / 3], [16 / 3] * 2]), (True, [[2, 2], [4, 4]])],
    ids=["bootstraps through truncation", "stops at termination"],
)
def test_qrdqn_finds_the_optimal_values(terminal, values):
    start = np.zeros((2, 5, 3), "f") + np.float32([0, 0, 50])
    table = trained(
        [Phase(q_learner(Patience(terminal), n_steps=1, n_step_weight=0))], start, 16_000
    )
    np.testing.assert_allclose(table.mean(axis=1)[:, :2], values, atol=0.02)


def test_n_step_returns_stop_where_an_episode_ends():
    rewards, discounts = jnp.array([1.0, 2, 4, 8]), jnp.full(4, 0.5)
    assert n_step_returns(rewards, discounts, jnp.zeros(4, bool)) == (4, 1 / 16, 3)
    assert n_step_returns(rewards, discounts, jnp.arange(4) == 1) == (2, 1 / 4, 1)


@pytest.mark.parametrize(("discount", "best"), [(0.99, 1), (0.1, 0)])
@pytest.mark.parametrize("method", ["policy gradient", "actor-critic"])
def test_gradient_learners_wait_for_a_reward_when_it_pays(method, discount, best):
    shared = {"batch": 32, "discount": discount, "adam": Adam(0.05)}
    if method == "actor-critic":
        phases = [Phase(actor_critic(TASK, ActorCritic(window=8, **shared)))]
    else:
        phases = policy_gradient(
            TASK, PolicyGradient(windows=((0, 4), (0.5, 8)), max_reward=10, **shared)
        )
    assert jax.nn.softmax(trained(phases, TABLES, 60_000)["logits"][0, :2])[best] > 0.9


def test_cloning_learns_the_teachers_frequencies_and_skips_negative_picks():
    def act(weights, params, memory, place, key):
        return jax.random.choice(
            key, jnp.array([-1, 0, 1]), (1,), p=jnp.array([0.2, 0.6, 0.2])
        ), memory

    phase = cloning(TASK, Policy("teacher", act), Cloning(1, 64, 4, Adam(0.05, 0.02)))
    assert jax.nn.softmax(trained([phase], TABLES, 100_000)["logits"][0, :2])[0] == pytest.approx(
        0.75, abs=0.015
    )


@pytest.mark.parametrize("method", ["qrdqn", "policy gradient"])
def test_one_device_and_two_learn_the_same(method):
    if method == "qrdqn":
        learner, start = q_learner(Patience(), centring=0.1), np.zeros((2, 5, 3), "f")
    else:
        (phase,) = policy_gradient(TASK, PolicyGradient(batch=16, adam=Adam(0.05, l2=0.5)))
        learner, start = phase.learner, TABLES
    results = [
        trained([Phase(dataclasses.replace(learner, devices=count))], start, 20 * learner.samples)
        for count in (1, 2)
    ]
    chex.assert_trees_all_close(*results, atol=1e-4)
    assert np.abs(jax.tree.leaves(results[0])[0]).max() > 0.05


def test_evolution_strategies_find_the_newsvendors_quantile_without_a_gradient():
    def cost(weights, key):
        stock = jnp.round(10 * weights["stock"])
        demand = jax.random.poisson(key, 20.0, (16,))
        return jnp.mean(jnp.maximum(stock - demand, 0) + 4 * jnp.maximum(demand - stock, 0))

    learner = evolution(cost, 1, Evolution(adam=Adam(0.05, 0.05)))
    weights = trained([Phase(learner)], {"stock": np.float32(0)}, 300 * learner.samples)
    assert round(10 * float(weights["stock"])) == scipy.stats.poisson(20).ppf(4 / 5)


OPTIMISERS = {
    "with a schedule": optax.adamw(optax.cosine_decay_schedule(0.3, 200), weight_decay=0),
    "that reads the loss": optax.polyak_sgd(),
    "with a line search": optax.lbfgs(),
    "that accumulates": optax.MultiSteps(optax.sgd(0.1), 2).gradient_transformation(),
}


@pytest.mark.parametrize("kind", OPTIMISERS)
def test_any_optax_optimiser_solves_least_squares(kind):
    inputs = np.random.default_rng(0).normal(size=(100, 3)).astype("f")
    truth = np.float32([1, -2, 3])

    def loss(weights, data, keys):
        rows = jax.vmap(lambda key: jax.random.choice(key, data))(keys)
        return jnp.mean((rows @ weights - rows @ truth) ** 2)

    optimiser = choose_optimiser(OPTIMISERS[kind], default=Adam(1e-9))
    learner = supervised(loss, inputs, optimiser, 64)
    assert learner.devices == 2
    weights = trained([Phase(learner)], np.zeros(3, "f"), 200 * 64)
    np.testing.assert_allclose(weights, truth, atol=0.02)
