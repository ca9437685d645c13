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
        batch: Episodes played side by side.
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
        if starts[:1] != [0] or any(a >= b for a, b in itertools.pairwise([*starts, 1])):
            raise ValueError("windows must start at progress 0 and rise, staying below 1")


def policy_gradient(
    task: Task,
    config: PolicyGradient,
    share: float = 1.0,
    optimiser: optax.GradientTransformation | None = None,
) -> list[Phase]:
    """One phase for each window length, which together take `share` of the budget."""
    import rlax  # Slow to import, and inference does not need it.

    def loss(decisions: Decision, steps: Step, progress: Array) -> tuple[Array, Metrics]:
        window, _, stages = decisions.action.shape
        returns = jax.vmap(rlax.discounted_returns, (1, 1, None), 1)(
            jnp.minimum(steps.reward, config.max_reward), config.discount * ~steps.terminated, 0.0
        )
        centred = returns - mesh.average(returns.mean())
        errors = centred / (jnp.sqrt(mesh.average(jnp.mean(centred**2))) + 1e-6) - decisions.value
        gain = jnp.mean(decisions.log_prob * jax.lax.stop_gradient(errors))
        entropy, value_loss = decisions.entropy.mean(), jnp.mean(errors**2)
        # Equation 5.24 sums the entropy over the window, where the other terms are means.
        bonus = config.entropy_weight * config.entropy_decay**progress * window * entropy
        metrics = {"reward": steps.reward.mean(), "entropy": entropy, "value_loss": value_loss}
        return config.value_weight * value_loss - (gain + bonus) / stages, metrics

    ends = [start for start, _ in config.windows[1:]] + [1.0]
    return [
        Phase(
            on_policy_learner(
                task, loss, choose_optimiser(optimiser, config.adam), config.batch, window
            ),
            share * (end - start),
            (start, end),
        )
        for (start, window), end in zip(config.windows, ends, strict=True)
    ]
