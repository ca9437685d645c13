"""Behaviour cloning (thesis equation 6.11), on demonstrations made as they are needed."""

import dataclasses

import jax.numpy as jnp
import optax
from jax import Array

from maintlog.agents.actor import Decision
from maintlog.agents.on_policy import Task, on_policy_learner
from maintlog.agents.optimiser import Adam, choose_optimiser
from maintlog.core import mesh
from maintlog.core.environment import Step
from maintlog.core.learner import Metrics, Phase
from maintlog.core.policy import Policy
from maintlog.core.settings import Fraction, Settings, Size


@dataclasses.dataclass(frozen=True)
class Cloning(Settings):
    """Settings of the cloning phase.

    Attributes:
        share: The fraction of the run's budget spent on cloning.
        batch: Episodes that the teacher plays in parallel.
        window: Steps of each that make one update.
        adam: The optimiser.
    """

    share: Fraction = 0.0
    batch: Size = 128
    window: Size = 4
    adam: Adam = Adam()


def cloning(
    task: Task,
    teacher: Policy,
    config: Cloning,
    optimiser: optax.GradientTransformation | None = None,
) -> Phase:
    """Maximises the likelihood of a teacher's actions.

    A negative pick stands for something that only the teacher can do, such as a restart. It is
    played, but not learned.

    Args:
        task: The actor, and its environment.
        teacher: A policy that needs no memory.
        config: The settings.
        optimiser: One of optax's, in place of `config.adam`.

    Returns:
        A phase that takes `config.share` of the budget.
    """

    def loss(decisions: Decision, steps: Step, progress: Array) -> tuple[Array, Metrics]:
        learned = jnp.all(decisions.action >= 0, axis=-1)
        count = jnp.maximum(mesh.average(learned.sum(dtype=float)), 1e-6)
        log_likelihood = jnp.sum(decisions.log_prob * learned) / count
        return -log_likelihood, {"entropy": decisions.entropy.mean()}

    descent = choose_optimiser(optimiser, config.adam)
    learner = on_policy_learner(task, loss, descent, config.batch, config.window, teacher)
    return Phase(learner, config.share)
