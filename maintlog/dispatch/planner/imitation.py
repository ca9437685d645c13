"""Teaches the planner exact solutions of small busy networks, and keeps what it does on others.

Actor-critic learns little where the engineer is overloaded: returns are noisy there, and a sharp
policy seldom tries the picks that it has given up. An exact solution prices every pick.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from maintlog.agents.actor import MASKED
from maintlog.agents.optimiser import choose_optimiser
from maintlog.agents.supervised import padded, sample_examples, supervised
from maintlog.core.environment import PyTree
from maintlog.core.keys import fold_each
from maintlog.core.learner import Learner
from maintlog.dispatch.planner.config import Planning
from maintlog.dispatch.planner.demonstrations import (
    Demonstrations,
    own_demonstrations,
    solved_demonstrations,
)
from maintlog.dispatch.planner.task import generated_task

# The planner's own decisions get smaller batches: they have many assets, which makes them slow, and
# it starts out agreeing with them.
_OWN_BATCH_DIVISOR = 3


def imitation(
    module: nn.Module,
    weights: PyTree,
    config: Planning,
    optimiser: optax.GradientTransformation | None,
) -> Learner:
    """Solves and plays the networks, which takes minutes, and gives the learner of those decisions.

    Args:
        module: The planner's network. Its critic is left as it is.
        weights: Those that training starts from, whose decisions are to be kept.
        config: Its `imitation` has the settings, and `networks` is the size of a kept group.
        optimiser: One of optax's, in place of the config's.
    """
    settings = config.imitation
    solved = [
        padded(solved_demonstrations(module, weights, assets, networks))
        for assets, networks in settings.solved
    ]
    own = []
    for assets, engineers in settings.kept:
        task = generated_task(module, None, config.horizon, config.networks, assets, engineers)
        own.append(padded(own_demonstrations(module, weights, task, config.networks)))

    def mean_divergence(weights: PyTree, groups: PyTree, keys: Array, temperature: float) -> Array:
        divergences = []
        for number, group in enumerate(groups):
            batch: Demonstrations = sample_examples(group, fold_each(keys, number))
            logits, _ = module.apply(weights, batch.inputs)
            divergences.append(_divergence(logits, batch.scores, temperature))
        return jnp.mean(jnp.stack(divergences))

    def loss(weights: PyTree, data: PyTree, keys: Array) -> Array:
        solved, own = data
        own_keys = keys[::_OWN_BATCH_DIVISOR]
        from_solved = mean_divergence(weights, solved, keys, settings.temperature)
        from_own = mean_divergence(weights, own, own_keys, temperature=1.0)
        return from_solved + settings.kept_weight * from_own

    descent = choose_optimiser(optimiser, settings.adam)
    return supervised(loss, (solved, own), descent, settings.batch)


def _divergence(logits: Array, scores: Array, temperature: float) -> Array:
    """The mean symmetric Kullback-Leibler divergence between the policy and a softmax of `scores`.

    One direction charges each pick by what it costs. The other still has a gradient where the
    policy is sure of a wrong pick.
    """
    allowed = scores > MASKED
    log_probs = jax.nn.log_softmax(jnp.where(allowed, logits, MASKED))
    log_targets = jax.nn.log_softmax(jnp.where(allowed, scores / temperature, MASKED))
    terms = (jnp.exp(log_probs) - jnp.exp(log_targets)) * (log_probs - log_targets)
    return jnp.sum(terms, axis=1, where=allowed).mean() / 2
