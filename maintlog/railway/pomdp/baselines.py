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
from maintlog.railway.pomdp.values import action_values, advantages_by_model

ABOVE_ANY_MEASUREMENT = 1.0

_EXPLORATION_STREAM = 1  # Keeps exploration's draws apart from those of the policy that it wraps.


class _QmdpWeights(NamedTuple):
    """Both lead with the models. Advantages keep more digits in float32 than values do."""

    models: Model
    advantages: Array | np.ndarray


def mdp(problem: Problem) -> Policy:
    """The optimum for one who sees the condition: a bound that no real policy reaches.

    Of a posterior it also sees which model is true. Where that is not shown, it plans on the mean.
    """

    def act(
        best_actions: Array, params: PyTree, memory: PyTree, observation: Seen, key: Array
    ) -> tuple[Array, PyTree]:
        model = getattr(observation, "model", None)  # A variant may have its own type.
        by_state = best_actions[0 if model is None else 1 + model, observation.time]
        return by_state[observation.condition][None], memory

    plans = [action_values(model).argmax(axis=1) for model in (problem, *problem.models())]
    best_actions = np.array(plans, np.int32)
    return Policy("mdp", act, weights=best_actions, level=Level.FULL)


def qmdp(problem: Problem, name: str = "qmdp") -> Policy:
    """QMDP (Littman et al., 1995): the MDP's action values, weighted by the belief.

    It carries its own models, which need not include that of the track. Each has its own belief,
    and the action with the best mean value over them is taken. The models keep equal weights, as
    one section adds little to the log that gave them.
    """

    def start(weights: _QmdpWeights, params: PyTree, observation: Seen) -> Array:
        return jax.vmap(Model.start)(weights.models)

    def act(
        weights: _QmdpWeights, params: PyTree, beliefs: Array, observation: Seen, key: Array
    ) -> tuple[Array, Array]:
        def under_one(model: Model, advantages: Array, belief: Array) -> tuple[Array, Array]:
            belief = model.update(belief, observation)
            by_state = advantages[observation.time].T
            terms = (probability * row for probability, row in zip(belief, by_state, strict=True))
            return jnp.asarray(sum(terms)), belief

        expected, beliefs = jax.vmap(under_one)(
            weights.models, jnp.asarray(weights.advantages), beliefs
        )
        return jnp.argmax(expected.sum(axis=0))[None], beliefs

    weights = _QmdpWeights(Model.stacked(problem), advantages_by_model(problem))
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
