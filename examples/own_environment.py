"""Your own environment under a stock learner: how many spare parts to order.

python examples/own_environment.py runs/spares
maintlog custom evaluate --import examples/own_environment.py --policy runs/spares always-1
"""

import dataclasses
import sys

import jax
import jax.numpy as jnp

import maintlog
from maintlog import custom
from maintlog.core import Environment, Step

SHELF = 5


@dataclasses.dataclass(frozen=True)
class Spares(Environment):
    """The state is the stock, and an action tops it up. Two machines may each need a part."""

    chance: float = 0.5
    shortage_cost: float = 1.0
    holding_cost: float = 0.1
    horizon: int = 20

    def reset(self, params, key):
        return jnp.int32(0)

    def step(self, params, stock, action, key):
        left = stock + action[0] - jax.random.bernoulli(key, self.chance, (2,)).sum()
        cost = jnp.where(left < 0, -self.shortage_cost, self.holding_cost) * left
        return Step(jnp.maximum(left, 0), -cost, terminated=False, truncated=False)

    def mask(self, params, stock, picks, stage):
        return stock + jnp.arange(SHELF) < SHELF


def main(workdir):
    custom.train(Spares(), workdir, samples=2_000_000)
    results = custom.evaluate(Spares(), [workdir, "always-1"])
    for result in results:
        print(f"{result.policy}: {result.cost:.2f} ± {result.ci95:.2f}")
    return results


if __name__ == "__main__":
    maintlog.configure()
    main(sys.argv[1])
