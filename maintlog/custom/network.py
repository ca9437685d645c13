"""The networks of a researcher's problem, and the scales of their inputs and outputs.

The scales come from episodes of the random policy, so that a problem learns alike in any units.
"""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.layers import Dense
from maintlog.core import rollout
from maintlog.core.environment import PyTree, flat_features
from maintlog.core.keys import fold_rows, seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.compiling import quick_jit
from maintlog.custom.baselines import best_allowed, random_policy
from maintlog.custom.problem import FiniteHorizon, Problem, Timed, timed_observation

_PROBE_EPISODES, _PROBE_STEPS = 32, 128
_CONSTANT = 1e-6  # An input whose deviation is a smaller share of its size than this is not scaled.


class Perceptron(nn.Module):
    """ReLU layers, and a linear one that starts at zero."""

    widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        for width in self.widths:
            inputs = nn.relu(Dense(width)(inputs))
        return Dense(self.outputs, kernel_init=nn.initializers.zeros)(inputs)


@dataclasses.dataclass(frozen=True)
class Network:
    """A researcher's module, or else a `Perceptron` on the standardised observation.

    Attributes:
        own: Maps one observation, and the share of the horizon that is left, to the outputs.
        built_in: Serves where there is no `own`.
        split: Makes the outputs from a flat vector of the `built_in`.
    """

    problem: Problem
    own: nn.Module | None
    built_in: Perceptron
    split: Callable[[Array], PyTree]

    def initial_weights(self, key: Array) -> PyTree:
        observations = jax.tree.map(
            lambda leaf: jax.lax.collapse(leaf, 0, 2), _probe(self.problem).observation
        )
        if self.own is not None:
            first = jax.tree.map(lambda leaf: leaf[0], observations)
            return self.own.init(key, *self._inputs(first))
        features = jax.vmap(self._features)(observations)
        mean, deviation = features.mean(axis=0), features.std(axis=0)
        deviation = jnp.where(deviation > _CONSTANT * jnp.abs(mean), deviation, 1)
        return dict(self.built_in.init(key, mean), inputs={"mean": mean, "deviation": deviation})

    def __call__(self, weights: PyTree, observations: Timed) -> PyTree:
        """The outputs for a batch."""
        if self.own is not None:
            own = self.own
            return jax.vmap(lambda timed: own.apply(weights, *self._inputs(timed)))(observations)
        scales = jax.lax.stop_gradient(weights["inputs"])
        scores = (jax.vmap(self._features)(observations) - scales["mean"]) / scales["deviation"]
        # A trained policy may go where the random one never did; the arcsinh keeps that in range.
        outputs: PyTree = self.built_in.apply({"params": weights["params"]}, jnp.arcsinh(scores))
        return jax.vmap(self.split)(outputs)

    def for_one(self, weights: PyTree, observation: Timed) -> PyTree:
        """The outputs for one episode."""
        outputs = self(weights, jax.tree.map(lambda leaf: leaf[None], observation))
        return jax.tree.map(lambda leaf: leaf[0], outputs)

    def greedy_policy(
        self, name: str, weights: PyTree, scores: Callable[[PyTree], Array]
    ) -> Policy:
        """Takes the best picks by the `[stages, choices]` `scores` of the outputs."""

        def start(weights: PyTree, params: PyTree, observation: PyTree) -> Array:
            return jnp.int32(0)

        def act(
            weights: PyTree, params: PyTree, time: Array, observation: PyTree, key: Array
        ) -> tuple[Array, Array]:
            outputs = self.for_one(weights, timed_observation(observation, time))
            return best_allowed(self.problem.env, params, observation, scores(outputs)), time + 1

        return Policy(name, act, start=start, weights=weights)

    def _inputs(self, observation: Timed) -> tuple[PyTree, Array]:
        return observation.inner, jnp.maximum(1 - observation.time / self.problem.horizon, 0)

    def _features(self, observation: Timed) -> Array:
        return flat_features(self._inputs(observation))


def reward_scale(problem: Problem) -> float:
    """The factor that brings the random policy's rewards to a root mean square of 1."""
    size = float(quick_jit(lambda: jnp.sqrt(jnp.mean(_probe(problem).step.reward ** 2)))())
    return 1 / size if size > 0 else 1.0


def _probe(problem: Problem) -> rollout.Transition:
    env = FiniteHorizon(problem, restart=True)
    policy = random_policy(env, (problem.stages, problem.choices))
    keys = fold_rows(seed_key(0), jnp.arange(_PROBE_EPISODES))
    return rollout.from_start(env, policy, problem.params, keys, _PROBE_STEPS)
