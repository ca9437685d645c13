"""The planner's decisions: engineers choose in turn, each scored by the same network."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.actor import Actor, Decision, pick
from maintlog.core.environment import Instances, Level, PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import fold_each
from maintlog.dispatch.planner.inputs import Inputs, make_inputs
from maintlog.dispatch.planner.static_features import StaticFeatures
from maintlog.dispatch.problem.environment import Observation, after_pick, allowed_picks


def planner_actor(module: nn.Module, *, learning: bool) -> Actor:
    """An actor whose context is `StaticFeatures`, shared or batched.

    While `learning` it samples its picks and values the state. Otherwise it picks the best.
    """
    # Computing these small layers again is cheaper than storing them for the gradient.
    apply: PyTree = jax.checkpoint(module.apply, prevent_cse=False)

    def decide(
        weights: PyTree,
        static: StaticFeatures,
        memory: PyTree,
        observation: Observation,
        keys: Array,
        forced: Array | None,
    ) -> tuple[Decision, PyTree]:
        networks = Instances(static, 0 if static.unit.ndim else None)

        def batch_inputs(current: Observation, engineer: Array) -> Inputs:
            return networks.map(lambda static, row: make_inputs(static, row, engineer), current)

        def turn(current: Observation, engineer: Array) -> tuple[Observation, PyTree]:
            inputs = batch_inputs(current, engineer)
            logits, _ = apply(weights, inputs)
            mask = pick_mask(current, inputs, engineer)
            if forced is not None:
                given = forced[:, engineer]
            elif learning:
                given = None
            else:
                given = jnp.argmax(jnp.where(mask, logits, -jnp.inf), axis=1)
            picks, log_prob, entropy = jax.vmap(pick)(
                logits, mask, fold_each(keys, engineer), given
            )

            def start(static: StaticFeatures, row: Observation, chosen: Array) -> Observation:
                return after_pick(static.exact, row, engineer, chosen)

            return networks.map(start, current, picks), (picks, log_prob, entropy)

        engineers = jnp.arange(observation.busy.shape[1])
        _, (picks, log_probs, entropies) = jax.lax.scan(turn, observation, engineers)
        value = jnp.zeros(len(keys))
        if learning:
            _, value = apply(weights, batch_inputs(observation, jnp.int32(0)))
        return Decision(picks.T, log_probs.sum(axis=0), entropies.sum(axis=0), value), memory

    return Actor(decide, level=Level.MODEL)


def check_outputs(inputs: Inputs, outputs: PyTree) -> None:
    """Refuses a researcher's module unless it has returned what `PlannerNetwork` does."""
    import chex  # Slow to import, and the built-in network does not need it.

    batch, assets = inputs.present.shape
    expected = jnp.zeros((batch, assets + 1)), jnp.zeros(batch)
    try:
        chex.assert_trees_all_equal_structs(outputs, expected)
        chex.assert_trees_all_equal_shapes(outputs, expected)
    except AssertionError as error:
        raise InputError(
            "module: a planner's must return a tuple of [B, M + 1] logits and [B] values; "
            f"for B = {batch} and M = {assets} it gave {jax.tree.map(jnp.shape, outputs)}"
        ) from error


def pick_mask(observation: Observation, inputs: Inputs, engineer: Array) -> Array:
    """`bool[B, M + 1]`: the allowed picks, without journeys to assets that do not count."""
    allowed = jax.vmap(allowed_picks, (0, None))(observation, engineer)
    counts = jnp.pad(inputs.present, ((0, 0), (0, 1)), constant_values=True)
    return allowed & counts
