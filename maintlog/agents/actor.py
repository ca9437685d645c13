"""A stochastic policy that can account for its choices, as gradient learners need."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.keys import fold_each, unrolled
from maintlog.core.policy import Policy, Prepare, Start, keep_params, no_memory

# Its exponential is exactly 0, and unlike -inf it keeps entropies and gradients finite.
MASKED = -1e9


class Decision(NamedTuple):
    """A batch of choices, with what a gradient learner needs of them.

    Attributes:
        action: `int32[B, stages]`.
        log_prob: `[B]`, of the whole action.
        entropy: `[B]`, summed over the stages.
        value: `[B]`, the critic's estimate of the return.
    """

    action: Array
    log_prob: Array
    entropy: Array
    value: Array


Decide: TypeAlias = Callable[
    [PyTree, PyTree, PyTree, PyTree, Array, Array | None], tuple[Decision, PyTree]
]
"""`(weights, context, memory, observation, keys, forced) -> (decision, memory)` on a batch."""


@dataclasses.dataclass(frozen=True)
class Actor:
    """The functions of a batched `Policy`, with `decide` in place of `act`, and no weights yet.

    Attributes:
        decide: `(weights, context, memory, observation, keys, forced) -> (Decision, memory)`.
            Where `forced` is not None it is the action, and nothing is sampled.
        prepare: `(weights, params) -> context`.
        start: `(weights, context, observation) -> memory`.
        level: What `params` and observations show to it.
    """

    decide: Decide
    prepare: Prepare = keep_params
    start: Start = no_memory
    level: Level = Level.OBSERVED

    def policy(self, name: str, weights: PyTree) -> Policy:
        """The policy that samples from this actor."""

        def act(
            weights: PyTree, context: PyTree, memory: PyTree, observation: PyTree, keys: Array
        ) -> tuple[Array, PyTree]:
            decision, memory = self.decide(weights, context, memory, observation, keys, None)
            return decision.action, memory

        return Policy(name, act, self.prepare, self.start, weights, self.level, batched=True)


def sample_stages(
    stages: int,
    logits: Callable[[Array, int], Array],
    mask: Callable[[Array, int], Array],
    keys: Array,
    forced: Array | None,
    value: Array,
) -> Decision:
    """Samples an action stage by stage, each from a masked softmax (thesis equation 5.13).

    Args:
        stages: The number of picks in an action.
        logits: Maps the picks so far, `[B, stages]`, and the stage to `[B, choices]`.
        mask: Maps the same to `bool[B, choices]`. A masked pick never occurs.
        keys: `[B]`.
        forced: `int32[B, stages]`, an action to account for in place of a sampled one; or None.
        value: `[B]`, which is passed on.

    Returns:
        The action, with its log-probability and entropy.
    """
    picks = jnp.zeros((len(keys), stages), jnp.int32) if forced is None else forced
    log_prob = entropy = jnp.zeros(len(keys))
    for stage in range(stages):
        forced_pick = None if forced is None else forced[:, stage]
        chosen, stage_log_prob, stage_entropy = jax.vmap(pick)(
            logits(picks, stage), mask(picks, stage), fold_each(keys, stage), forced_pick
        )
        picks = picks.at[:, stage].set(chosen)
        log_prob += stage_log_prob
        entropy += stage_entropy
    return Decision(picks, log_prob, entropy, value)


def pick(
    logits: Array, mask: Array, key: Array, forced: Array | None = None
) -> tuple[Array, Array, Array]:
    """One pick of one episode, its log-probability, and the entropy. Masked picks never occur."""
    log_probs = jax.nn.log_softmax(jnp.where(mask, logits, MASKED))
    chosen = jax.random.categorical(unrolled(key), log_probs) if forced is None else forced
    log_prob = jnp.sum(log_probs * jax.nn.one_hot(chosen, len(logits)))
    entropy = -jnp.sum(jnp.exp(log_probs) * log_probs)
    return chosen, log_prob, entropy
