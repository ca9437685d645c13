"""Advantage actor-critic, on short windows whose returns are bootstrapped from the critic."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jax import Array

from maintlog.agents.actor import Decision
from maintlog.agents.on_policy import Task, on_policy_learner
from maintlog.agents.optimiser import Adam, choose_optimiser
from maintlog.core import mesh
from maintlog.core.environment import Step
from maintlog.core.learner import Learner, Metrics
from maintlog.core.settings import Fraction, NonNegative, Positive, Settings, Size

# A state's weight is the inverse root of its value's size, plus this share of the mean size and a
# floor, so that states of value 0 do not take over.
_MEAN_SIZE_SHARE, _LEAST_SIZE = 0.1, 1e-2


@dataclasses.dataclass(frozen=True)
class ActorCritic(Settings):
    """Settings of advantage actor-critic.

    Attributes:
        batch: Episodes played in parallel.
        window: Steps of each that make one update.
        discount: Per step.
        trace: The λ of generalised advantage estimation.
        centre: Whether to take the mean error out of the rewards, which spares the critic learning
            a large constant. For episodes that share one instance.
        huber: Beyond this the critic's weighted error counts linearly. That steadies it, but
            makes it underrate rare large costs.
        entropy_weight: The weight of the entropy bonus at the start.
        entropy_decay: The fraction of it that is left at the end; it falls geometrically.
        adam: The optimiser.
    """

    batch: Size = 64
    window: Size = 32
    discount: Fraction = 0.98
    trace: Fraction = 0.7
    centre: bool = False
    huber: Positive = 1.0
    entropy_weight: NonNegative = 0.01
    entropy_decay: Fraction = 0.1
    adam: Adam = Adam()

    def __post_init__(self) -> None:
        if self.window < 2:
            raise ValueError("window must be at least 2")


def actor_critic(
    task: Task, config: ActorCritic, optimiser: optax.GradientTransformation | None = None
) -> Learner:
    """Actor-critic with generalised advantage estimation (Schulman et al., 2016).

    The last step of each window serves only to bootstrap from.

    Args:
        task: The actor, whose decisions carry the critic's values, and its environment.
        config: The settings.
        optimiser: One of optax's, in place of `config.adam`.

    Returns:
        A learner whose metrics are `loss`, `reward`, `entropy` and `value_loss`.
    """
    import rlax  # Slow to import, and inference does not need it.

    estimate_advantages = jax.vmap(
        rlax.truncated_generalized_advantage_estimation, in_axes=(1, 1, None, 1), out_axes=1
    )

    def loss(decisions: Decision, steps: Step, progress: Array) -> tuple[Array, Metrics]:
        values = jax.lax.stop_gradient(decisions.value)
        v_tm1, v_t = values[:-1], values[1:]
        rewards = steps.reward[:-1]
        discounts = config.discount * ~steps.terminated[:-1]
        if config.centre:
            rewards -= mesh.average(jnp.mean(rewards + discounts * v_t - v_tm1))
        advantages = estimate_advantages(rewards, discounts, config.trace, values)

        # States of large value have noisy returns, and would drown the rest. A weight that
        # depends on the state alone leaves the best action in each state as it is.
        size = jnp.abs(v_tm1)
        mean_size = mesh.average(size.mean())
        state_weights = jax.lax.rsqrt(size + _MEAN_SIZE_SHARE * mean_size + _LEAST_SIZE)
        normalised = advantages * state_weights
        normalised /= jnp.sqrt(mesh.average(jnp.mean(normalised**2))) + 1e-8

        value_errors = v_tm1 + advantages - decisions.value[:-1]
        value_loss = optax.huber_loss(state_weights * value_errors, delta=config.huber).mean()
        policy_gain = jnp.mean(normalised * decisions.log_prob[:-1])
        entropy = decisions.entropy.mean()
        entropy_bonus = config.entropy_weight * config.entropy_decay**progress * entropy
        metrics = {"reward": steps.reward.mean(), "entropy": entropy, "value_loss": value_loss}
        return value_loss - (policy_gain + entropy_bonus), metrics

    descent = choose_optimiser(optimiser, config.adam)
    return on_policy_learner(task, loss, descent, config.batch, config.window)
