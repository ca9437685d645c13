"""The planner's decisions: engineers choose in turn, each scored by the same network."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.actor import Actor, Decision, pick
from maintlog.core.environment import Instances, Level, PyTree
from maintlog.core.keys import fold_each
from maintlog.dispatch.planner.inputs import Briefing, Inputs, make_inputs
from maintlog.dispatch.problem.environment import Observation, after_pick, allowed


def planner_actor(module: nn.Module, *, learning: bool) -> Actor:
    """Its context is a `Briefing`, shared or batched. Unless `learning`, it picks the best."""
    # Computing these small layers again is cheaper than storing them for the gradient.
    apply: PyTree = jax.checkpoint(module.apply, prevent_cse=False)

    def decide(
        weights: PyTree,
        briefing: Briefing,
        memory: PyTree,
        observation: Observation,
        keys: Array,
        forced: Array | None,
    ) -> tuple[Decision, PyTree]:
        briefings = Instances(briefing, 0 if briefing.unit.ndim else None)

        def inputs_of(seen: Observation, engineer: Array) -> Inputs:
            return briefings.map(lambda briefing, one: make_inputs(briefing, one, engineer), seen)

        def turn(seen: Observation, engineer: Array) -> tuple[Observation, PyTree]:
            inputs = inputs_of(seen, engineer)
            logits = apply(weights, inputs)[0]
            mask = jax.vmap(allowed, (0, None))(seen, engineer) & jnp.pad(
                inputs.present, ((0, 0), (0, 1)), constant_values=True
            )
            given = None if learning else jnp.argmax(jnp.where(mask, logits, -jnp.inf), axis=1)
            terms = jax.vmap(pick)(
                logits,
                mask,
                fold_each(keys, engineer),
                given if forced is None else forced[:, engineer],
            )
            return briefings.map(
                lambda briefing, one, chosen: after_pick(briefing.exact, one, engineer, chosen),
                seen,
                terms[0],
            ), terms

        _, (picks, log_probs, entropies) = jax.lax.scan(
            turn, observation, jnp.arange(observation.busy.shape[1])
        )
        value = jnp.zeros(len(keys))
        if learning:
            value = apply(weights, inputs_of(observation, jnp.int32(0)))[1]
        return Decision(picks.T, log_probs.sum(axis=0), entropies.sum(axis=0), value), memory

    return Actor(decide, level=Level.MODEL)
