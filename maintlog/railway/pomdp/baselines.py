"""Policies that need no training: the MDP's, QMDP, thresholds and fixed actions."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.keys import unrolled
from maintlog.core.policy import Policy
from maintlog.railway.pomdp.belief import Model, Seen
from maintlog.railway.pomdp.problem import Problem
from maintlog.railway.pomdp.values import action_values


def mdp(problem: Problem) -> Policy:
    """The optimum for one who sees the condition: a bound that no real policy reaches."""

    def act(
        best: Array, params: PyTree, memory: PyTree, seen: Seen, key: Array
    ) -> tuple[Array, PyTree]:
        return best[seen.time, seen.condition][None], memory

    return Policy(
        "mdp", act, weights=action_values(problem).argmax(axis=1).astype(np.int32), level=Level.FULL
    )


def qmdp(problem: Problem, name: str = "qmdp", values: np.ndarray | None = None) -> Policy:
    """Weighs the MDP's action `values` by the belief, which is its memory.

    It carries its own model, which need not be that of the track.
    """
    values = action_values(problem) if values is None else values

    def act(
        weights: PyTree, params: PyTree, belief: Array, seen: Seen, key: Array
    ) -> tuple[Array, Array]:
        model, table = weights
        belief = model.update(belief, seen)
        worth = sum(
            chance * column for chance, column in zip(belief, table[seen.time].T, strict=True)
        )
        return jnp.argmax(jnp.asarray(worth))[None], belief

    # Only differences between actions count, and those keep more digits in float32.
    weights = Model.of(problem), (values - values.max(axis=1, keepdims=True)).astype(np.float32)
    return Policy(
        name, act, start=lambda weights, params, seen: weights[0].start(), weights=weights
    )


def threshold(name: str, levels: Sequence[float]) -> Policy:
    """Takes action `a` where the measurement is below `a` of the `levels`."""

    def act(
        levels: Array, params: PyTree, memory: PyTree, seen: Seen, key: Array
    ) -> tuple[Array, PyTree]:
        return jnp.sum(seen.measurement < levels)[None], memory

    return Policy(name, act, weights=np.array(levels, np.float32))


def exploring(policy: Policy, chance: float, actions: int) -> Policy:
    """With this chance, any action at random in place of the policy's."""

    def wander(action: Array, key: Array) -> Array:
        luck = jax.random.uniform(jax.random.fold_in(unrolled(key), 1), (2,))
        return jnp.where(luck[0] < chance, jnp.int32(luck[1] * actions), action)

    def act(*arguments: PyTree) -> tuple[Array, PyTree]:
        action, memory = policy.act(*arguments)
        return (jax.vmap(wander) if policy.batched else wander)(action, arguments[-1]), memory

    return dataclasses.replace(policy, act=act)
