"""The sizes by which a learner's inputs and rewards are divided, to bring them near 1."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Environment, PyTree, Step, Wrapper
from maintlog.railway.pomdp.problem import Problem

_PERIODS_OF_WEAR = 10  # A measurement is typically the sum of about this many periods' wear.


@dataclasses.dataclass(frozen=True)
class Units:
    """Orders of magnitude, which tell a learner nothing else about the model.

    Attributes:
        wear: Of one period's change in the measurement.
        reward: Of one period's cost.
    """

    wear: float
    reward: float

    @staticmethod
    def of(problem: Problem) -> "Units":
        typical_wear = np.median(problem.observation.deterioration.scale)
        typical_cost = np.abs(problem.reward).mean() or 1
        return Units(_order_of_magnitude(typical_wear), _order_of_magnitude(typical_cost))

    def squash(self, measurement: Array) -> Array:
        """A measurement as a network's input. `asinh` tames its heavy tail."""
        return jnp.arcsinh(measurement / (_PERIODS_OF_WEAR * self.wear))


class ScaledReward(Wrapper):
    """Divides an environment's whole reward by `unit`, with any cost that a variant has added."""

    def __init__(self, env: Environment, unit: float) -> None:
        super().__init__(env)
        self.unit = unit

    def step(self, params: PyTree, state: PyTree, action: Array, key: Array) -> Step:
        step = self.env.step(params, state, action, key)
        # XLA would multiply by a constant's reciprocal, which rounds otherwise than division does.
        unit = jax.lax.optimization_barrier(jnp.float32(self.unit))
        return step._replace(reward=step.reward / unit)


def _order_of_magnitude(size: float | np.floating) -> float:
    return float(10 ** np.floor(np.log10(size)))
