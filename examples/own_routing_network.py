"""Trains your own Flax module as a 2-opt policy, restores it, and compares it with an expert.

python examples/own_routing_network.py runs/own-router
"""

import sys

import flax.linen as nn
import jax.numpy as jnp

import maintlog
from maintlog import routing


class MoveScorer(nn.Module):
    """Maps one instance and its `routing.Search` to `[n, n]` logits of moves, and a value."""

    width: int = 8

    @nn.compact
    def __call__(self, instance, search):
        gains = 10 * routing.move_gains(instance.coords, search.tour)
        hidden = nn.tanh(nn.Dense(self.width)(gains[..., None]))
        logits = nn.Dense(1, kernel_init=nn.initializers.zeros)(hidden)[..., 0]
        value = nn.Dense(1)(jnp.stack([search.length, search.best_length]) / len(search.tour))
        return logits, value[0]


def main(workdir):
    module = MoveScorer()
    faster = {"cloning.adam.learning_rate": 0.02, "cloning.batch": 16, "policy_gradient.batch": 16}
    routing.train(workdir, "tsp20", faster, samples=100_000, module=module)
    policy = routing.restore(workdir, module=module)
    results = routing.evaluate("tsp20", [policy, "best-improvement"], steps=300, first=128)
    for result in results:
        print(f"{result.policy}: {result.cost:.3f} ({result.difference:+.3f})")
    return results


if __name__ == "__main__":
    maintlog.configure()
    main(sys.argv[1])
