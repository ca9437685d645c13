"""Trains an NNX module on dispatch with a set-up cost: python examples/set_up_cost.py WORKDIR"""

import sys

from flax import nnx

from maintlog import core, dispatch


class SetUpCost(core.Wrapper):
    def step(self, params, state, action, key):
        step = self.env.step(params, state, action, key)
        return step._replace(reward=step.reward - 5.0 * step.info.begun.any())


class Quantiles(nnx.Module):
    def __init__(self, rngs):  # Two assets make 20 features and 3 actions, of 5 quantiles each.
        self.hidden, self.out = nnx.Linear(20, 64, rngs=rngs), nnx.Linear(64, 5 * 3, rngs=rngs)

    def __call__(self, observation):
        return self.out(nnx.relu(self.hidden(dispatch.features(observation)))).reshape(5, 3)


network, env, module = "M2-Q2Q3-C3", SetUpCost(dispatch.Maintenance()), Quantiles(nnx.Rngs(0))

if __name__ == "__main__":
    dispatch.train(network, sys.argv[1], "qrdqn", samples=400_000, module=module, env=env)
    policy = dispatch.restore(sys.argv[1], network, module)
    for result in dispatch.evaluate(network, [policy, "greedy"], env=env, episodes=1000):
        print(f"{result.policy}: {result.cost:.1f} ± {result.ci95:.1f}, set-up {result.other:.1f}")
