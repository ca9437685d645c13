"""Trains your own Flax module as a dispatcher, restores it, and compares it with the heuristics.

python examples/own_dispatch_network.py runs/own-dispatcher
"""

import sys

import flax.linen as nn

import maintlog
from maintlog import dispatch


class GatedQuantiles(nn.Module):
    """Maps one `dispatch.Observation` to `[quantiles, actions]` returns."""

    width: int = 64
    quantiles: int = 5

    @nn.compact
    def __call__(self, observation):
        actions = len(observation.status) + 1
        hidden = nn.glu(nn.Dense(2 * self.width)(dispatch.features(observation)))
        return nn.Dense(self.quantiles * actions)(nn.relu(hidden)).reshape(self.quantiles, actions)


def main(workdir):
    network, module = dispatch.load_network("M2-Q2Q3-C2"), GatedQuantiles()
    dispatch.train(network, workdir, "qrdqn", samples=400_000, module=module)
    policy = dispatch.restore(workdir, network, module=module)
    results = dispatch.evaluate(network, [policy, "greedy", "reactive"], episodes=1000)
    for result in results:
        print(f"{result.policy}: {result.cost:.1f} ± {result.ci95:.1f}")
    return results


if __name__ == "__main__":
    maintlog.configure()
    main(sys.argv[1])
