"""Policies that need no training: the MDP's, QMDP, thresholds and fixed actions."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.keys import unrolled
from maintlog.core.policy import Policy
from maintlog.railway.pomdp.belief import Model, Seen
from maintlog.railway.pomdp.problem import Problem
from maintlog.railway.pomdp.values import action_values, advantages

ABOVE_ANY_MEASUREMENT = 1.0

_EXPLORATION_STREAM = 1  # Keeps exploration's draws apart from those of the policy that it wraps.


class _QmdpWeights(NamedTuple):
    """`advantages` is `[time, action, state]`. They keep more digits in float32 than values do."""

    model: Model
    advantages: Array | np.ndarray


def mdp(problem: Problem) -> Policy:
    """The optimum for one who sees the condition: a bound that no real policy reaches."""

    def act(
        best_actions: Array, params: PyTree, memory: PyTree, observation: Seen, key: Array
    ) -> tuple[Array, PyTree]:
        return best_actions[observation.time, observation.condition][None], memory

    best_actions = action_values(problem).argmax(axis=1).astype(np.int32)
    return Policy("mdp", act, weights=best_actions, level=Level.FULL)


def qmdp(problem: Problem, name: str = "qmdp") -> Policy:
    """QMDP (Littman et al., 1995): the MDP's action values, weighted by the belief.

    Its memory is the belief. It carries its own model, which need not be that of the track.
    """

    def start(weights: _QmdpWeights, params: PyTree, observation: Seen) -> Array:
        return weights.model.start()

    def act(
        weights: _QmdpWeights, params: PyTree, belief: Array, observation: Seen, key: Array
    ) -> tuple[Array, Array]:
        belief = weights.model.update(belief, observation)
        by_state = weights.advantages[observation.time].T
        expected = sum(probability * row for probability, row in zip(belief, by_state, strict=True))
        return jnp.argmax(jnp.asarray(expected))[None], belief

    weights = _QmdpWeights(Model.of(problem), advantages(action_values(problem)))
    return Policy(name, act, start=start, weights=weights)


def threshold(name: str, levels: Sequence[float]) -> Policy:
    """Takes action `a` where the measurement is below `a` of the `levels`."""

    def act(
        levels: Array, params: PyTree, memory: PyTree, observation: Seen, key: Array
    ) -> tuple[Array, PyTree]:
        return jnp.sum(observation.measurement < levels)[None], memory

    return Policy(name, act, weights=np.array(levels, np.float32))


def always(name: str, action: int) -> Policy:
    """Takes one action in every period."""
    return threshold(name, [ABOVE_ANY_MEASUREMENT] * action)


def epsilon_greedy(policy: Policy, epsilon: float, actions: int) -> Policy:
    """With probability `epsilon`, takes a uniformly random action in place of the policy's."""

    def explore_one(action: Array, key: Array) -> Array:
        key = jax.random.fold_in(unrolled(key), _EXPLORATION_STREAM)
        uniforms = jax.random.uniform(key, (2,))
        return jnp.where(uniforms[0] < epsilon, jnp.int32(uniforms[1] * actions), action)

    explore = jax.vmap(explore_one) if policy.batched else explore_one

    def act(
        weights: PyTree, context: PyTree, memory: PyTree, observation: Seen, key: Array
    ) -> tuple[Array, PyTree]:
        action, memory = policy.act(weights, context, memory, observation, key)
        return explore(action, key), memory

    return dataclasses.replace(policy, act=act)
