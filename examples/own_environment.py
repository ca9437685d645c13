"""Your own environment under a stock learner: how many spare parts to order.

python examples/own_environment.py
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

import maintlog
from maintlog.agents.optimiser import Adam
from maintlog.agents.qrdqn import QRDQN, q_policy, qrdqn
from maintlog.core import evaluator, loop
from maintlog.core.environment import Instances, Step
from maintlog.core.keys import seed_key
from maintlog.core.learner import Phase

SHELF = 5


class Spares:
    """The state is the stock, and an action tops it up. Two machines may each need a part."""

    def reset(self, params, key):
        return jnp.int32(0)

    def step(self, params, stock, action, key):
        left = stock + action[0] - jax.random.bernoulli(key, params["chance"], (2,)).sum()
        cost = jnp.where(left < 0, -params["shortage"], params["holding"]) * left
        return Step(jnp.maximum(left, 0), -cost, jnp.bool_(False), jnp.bool_(False))

    def observe(self, params, stock, level):
        return stock

    def reveal(self, params, level):
        return None

    def stages(self, params):
        return 1

    def mask(self, params, stock, picks, stage):
        return stock + jnp.arange(SHELF) < SHELF


def main():
    env, params = Spares(), {"chance": 0.5, "shortage": 1.0, "holding": 0.1}
    network = nn.Dense(SHELF)

    def quantiles(weights, stock):
        return network.apply(weights, jax.nn.one_hot(stock, SHELF))[None]

    config = QRDQN(16, 64, n_steps=1, epsilon_start=1.0, target_period=50, adam=Adam(0.02, 0.1))
    phases = [Phase(qrdqn(env, params, quantiles, config, discount=0.5))]
    weights, budget = network.init(seed_key(0), jnp.zeros(SHELF)), loop.Budget(samples=40_000)
    *_, report = loop.train(phases, weights, seed_key(0), budget, loop.Clock())
    policy = q_policy("learned", env, quantiles, jax.device_get(report.state.weights))
    played = evaluator.play(
        env, policy, Instances(params, None), episodes=256, steps=100, seed=1, block=256
    )
    print(f"cost for each period: {(cost := -played.totals.mean() / 100):.3f}")
    return cost


if __name__ == "__main__":
    maintlog.configure()
    main()
