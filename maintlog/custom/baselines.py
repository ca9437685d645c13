"""Policies for any environment that need no training."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, PyTree
from maintlog.core.keys import unrolled
from maintlog.core.policy import Policy


def best_allowed(env: Environment, params: PyTree, observation: PyTree, scores: Array) -> Array:
    """The action whose picks have the highest of `[stages, choices]` scores that masks allow."""
    picks = jnp.zeros(len(scores), jnp.int32)
    for stage, stage_scores in enumerate(scores):
        allowed = env.mask(params, observation, picks, stage)
        picks = picks.at[stage].set(jnp.argmax(jnp.where(allowed, stage_scores, -jnp.inf)))
    return picks


def random_policy(env: Environment, shape: tuple[int, int]) -> Policy:
    """Makes each allowed pick equally likely. `shape` is `(stages, choices)`."""
    return _scoring_policy("random", env, lambda key: jax.random.uniform(unrolled(key), shape))


def constant_policy(env: Environment, shape: tuple[int, int], pick: int) -> Policy:
    """Makes `pick` at every stage, or where that is masked the first pick that is allowed."""
    scores = jnp.zeros(shape).at[:, pick].set(1)
    return _scoring_policy(f"always-{pick}", env, lambda key: scores)


def _scoring_policy(name: str, env: Environment, score: Callable[[Array], Array]) -> Policy:
    def act(
        weights: PyTree, params: PyTree, memory: PyTree, observation: PyTree, key: Array
    ) -> tuple[Array, PyTree]:
        return best_allowed(env, params, observation, score(key)), memory

    return Policy(name, act)
