"""A problem of your own under a stock learner: inspecting a k-out-of-4 system.

The POMDP is that of Bhustali and Andriotis (arXiv 2603.11884). Four components are each new, worn
or failed, and the system needs `k` that work. In each step each is left, replaced or inspected.

python examples/k_out_of_n.py runs/k-out-of-n K [MINUTES]
"""

import dataclasses
import itertools
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import maintlog
from maintlog import custom
from maintlog.core import Environment, Step, unrolled

LEAVE, REPLACE, INSPECT = range(3)
NEW, WORN, FAILED = range(3)
START = np.float32([0.6, 0.4, 0.0])
MOBILISATION_COST, FAILURE_COST = 4.0, 750.0
SARSOP = {1: 50.41, 2: 138.59, 3: 303.93, 4: 747.54}  # The best published costs.

# New to worn, worn to failed, the costs of replacing and inspecting, and the accuracies p and r.
COMPONENTS = [
    (0.18, 0.13, 50, 5, 0.80, 0.95),
    (0.28, 0.22, 30, 3, 0.85, 0.90),
    (0.21, 0.15, 80, 8, 0.90, 0.98),
    (0.28, 0.22, 90, 4, 0.90, 1.00),
]


class Model(NamedTuple):
    """One component's tables, by action."""

    cost: np.ndarray
    transition: np.ndarray  # [action, condition, next condition]
    reading: np.ndarray  # [action, next condition, reading]


def component_model(wear, failure, replace_cost, inspect_cost, p, r):
    ageing = np.array([[1 - wear, wear, 0], [0, 1 - failure, failure], [0, 0, 1]])
    renewal = r * np.eye(3)[NEW] + (1 - r) * np.eye(3)
    inspection = [[p, 1 - p, 0], [(1 - p) / 2, p, (1 - p) / 2], [0, 1 - r, r]]
    silence = np.full((3, 3), 1 / 3)
    return Model(
        cost=np.float32([0, replace_cost, inspect_cost]),
        transition=np.float32([ageing, renewal @ ageing, ageing]),
        reading=np.float32([silence, silence, inspection]),
    )


MODELS = jax.tree.map(
    lambda *tables: np.stack(tables), *itertools.starmap(component_model, COMPONENTS)
)


def update_belief(model, belief, action, uniform):
    """Draws a component's reading from its predicted distribution, and applies Bayes's rule."""
    predicted = jnp.sum(belief[:, None] * model.transition[action], axis=0)
    joint = predicted[:, None] * model.reading[action]
    chances = joint.sum(axis=0)
    reading = jnp.sum(uniform * chances.sum() >= jnp.cumsum(chances)[:-1])
    return joint[:, reading] / chances[reading]


@dataclasses.dataclass(frozen=True)
class KOutOfFour(Environment):
    """The belief MDP. A state is `[4, 3]` beliefs, and a step pays its expected cost."""

    k: int
    horizon: int = 20
    discount: float = 0.8

    def reset(self, params, key):
        return jnp.tile(START, (4, 1))

    def step(self, params, beliefs, actions, key):
        cost = jnp.asarray(MODELS.cost)[jnp.arange(4), actions].sum()
        cost += MOBILISATION_COST * jnp.any(actions != LEAVE)
        cost += FAILURE_COST * self.chance_of_failure(beliefs)
        uniforms = jax.random.uniform(unrolled(key), (4,))
        beliefs = jax.vmap(update_belief)(MODELS, beliefs, actions, uniforms)
        return Step(beliefs, -cost, terminated=False, truncated=False)

    def stages(self, params):
        return 4  # An action has a pick for each component.

    def mask(self, params, beliefs, picks, stage):
        return jnp.ones(3, bool)

    def chance_of_failure(self, beliefs):
        """That fewer than `k` components work."""
        working = jnp.eye(5)[0]  # The distribution of their number.
        for failed in beliefs[:, FAILED]:
            working = failed * working + (1 - failed) * jnp.roll(working, 1)
        return working[: self.k].sum()


def main(workdir, k, minutes=2.0):
    env = KOutOfFour(k)
    custom.train(env, workdir, minutes=minutes)
    results = custom.evaluate(env, [workdir, "always-0"], episodes=200_000)
    for result in results:
        print(f"{result.policy}: {result.cost:.2f} ± {result.ci95:.2f}; SARSOP {SARSOP[k]}")
    return results


if __name__ == "__main__":
    maintlog.configure()
    main(sys.argv[1], int(sys.argv[2]), *map(float, sys.argv[3:]))
