"""Advantage actor-critic for tasks that never end: windows are bootstrapped from the critic."""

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


@dataclasses.dataclass(frozen=True)
class ActorCritic(Settings):
    """Settings of the learner.

    Attributes:
        batch: Episodes played side by side.
        window: Steps of each that make one update.
        discount: Per step.
        trace: The λ of generalised advantage estimation.
        centre: Whether to take the mean error out of the rewards, which spares the critic learning
            a large constant. For episodes that share one instance.
        huber: Beyond this the critic's weighted error counts linearly. That steadies it, but
            makes it underrate rare large costs.
        entropy_weight: The weight of the entropy bonus at the start.
        entropy_decay: The fraction of it that is left at the end; it falls geometrically.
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
    import rlax  # Slow to import, and inference does not need it.

    def loss(decisions: Decision, steps: Step, progress: Array) -> tuple[Array, Metrics]:
        values = jax.lax.stop_gradient(decisions.value)
        discounts = config.discount * ~steps.terminated[:-1]
        offset = mesh.average(jnp.mean(steps.reward[:-1] + discounts * values[1:] - values[:-1]))
        advantages = jax.vmap(rlax.truncated_generalized_advantage_estimation, (1, 1, None, 1), 1)(
            steps.reward[:-1] - config.centre * offset, discounts, config.trace, values
        )
        # States of large value have noisy returns, and would drown the rest. A weight that
        # depends on the state alone leaves the best action in each state as it is.
        size = jnp.abs(values[:-1])
        weights = jax.lax.rsqrt(size + 0.1 * mesh.average(size.mean()) + 1e-2)
        scaled = advantages * weights
        scaled /= jnp.sqrt(mesh.average(jnp.mean(scaled**2))) + 1e-8
        value_loss = optax.huber_loss(
            weights * (values[:-1] + advantages - decisions.value[:-1]), delta=config.huber
        ).mean()
        entropy = decisions.entropy.mean()
        gain = (
            jnp.mean(scaled * decisions.log_prob[:-1])
            + config.entropy_weight * config.entropy_decay**progress * entropy
        )
        return value_loss - gain, {
            "reward": steps.reward.mean(),
            "entropy": entropy,
            "value_loss": value_loss,
        }

    return on_policy_learner(
        task, loss, choose_optimiser(optimiser, config.adam), config.batch, config.window
    )
