"""Policy gradient with a learned baseline (thesis Algorithm 1)."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import optax
from jax import Array

from maintlog.agents.actor import Decision
from maintlog.agents.on_policy import Task, on_policy_learner
from maintlog.agents.optimiser import Adam, choose_optimiser
from maintlog.core import mesh
from maintlog.core.environment import Step
from maintlog.core.learner import Metrics, Phase
from maintlog.core.settings import Count, Fraction, NonNegative, Positive, Settings, Size


@dataclasses.dataclass(frozen=True)
class PolicyGradient(Settings):
    """Settings of Algorithm 1.

    Attributes:
        batch: Episodes played in parallel.
        windows: `(progress, steps)` pairs: from that progress on, an update follows every
            `steps` steps, and returns look no further (the thesis's episode lengths).
        discount: Per step.
        max_reward: Rewards are clipped to this.
        value_weight: The weight of the critic's squared error.
        entropy_weight: The weight of the entropy bonus at the start.
        entropy_decay: The fraction of it that is left at the end; it falls geometrically.
        adam: The optimiser.
    """

    batch: Size = 128
    windows: tuple[tuple[Fraction, Count], ...] = ((0.0, 8),)
    discount: Fraction = 0.99
    max_reward: Positive = 1.0
    value_weight: NonNegative = 0.5
    entropy_weight: NonNegative = 0.0045
    entropy_decay: Fraction = 1.0
    adam: Adam = Adam()

    def __post_init__(self) -> None:
        starts = [start for start, _ in self.windows]
        rising = all(start < end for start, end in itertools.pairwise([*starts, 1]))
        if starts[:1] != [0] or not rising:
            raise ValueError("windows must start at progress 0 and rise, staying below 1")


def policy_gradient(
    task: Task,
    config: PolicyGradient,
    share: float = 1.0,
    optimiser: optax.GradientTransformation | None = None,
) -> list[Phase]:
    """REINFORCE on normalised returns, with a learned baseline (thesis equation 5.24).

    Args:
        task: The actor, whose decisions carry the baseline, and its environment.
        config: The settings.
        share: The fraction of the run's budget that it gets.
        optimiser: One of optax's, in place of `config.adam`.

    Returns:
        One phase for each length of window.
    """
    import rlax  # Slow to import, and inference does not need it.

    discounted_returns = jax.vmap(rlax.discounted_returns, in_axes=(1, 1, None), out_axes=1)

    def loss(decisions: Decision, steps: Step, progress: Array) -> tuple[Array, Metrics]:
        window, _, stages = decisions.action.shape
        rewards = jnp.minimum(steps.reward, config.max_reward)
        returns = discounted_returns(rewards, config.discount * ~steps.terminated, 0.0)
        centred = returns - mesh.average(returns.mean())
        deviation = jnp.sqrt(mesh.average(jnp.mean(centred**2)))
        advantages = centred / (deviation + 1e-6) - decisions.value
        policy_gain = jnp.mean(decisions.log_prob * jax.lax.stop_gradient(advantages))
        value_loss = jnp.mean(advantages**2)
        entropy = decisions.entropy.mean()
        # Equation 5.24 sums the entropy over the window, where the other terms are means.
        entropy_bonus = config.entropy_weight * config.entropy_decay**progress * window * entropy
        metrics = {"reward": steps.reward.mean(), "entropy": entropy, "value_loss": value_loss}
        return config.value_weight * value_loss - (policy_gain + entropy_bonus) / stages, metrics

    descent = choose_optimiser(optimiser, config.adam)
    ends = [start for start, _ in config.windows[1:]] + [1.0]
    phases = []
    for (start, window), end in zip(config.windows, ends, strict=True):
        learner = on_policy_learner(task, loss, descent, config.batch, window)
        phases.append(Phase(learner, share * (end - start), (start, end)))
    return phases
