"""Optimisers, on schedules that follow the run's progress."""

import dataclasses

import jax.numpy as jnp
import optax
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.settings import Fraction, NonNegative, Positive, Settings


@dataclasses.dataclass(frozen=True)
class Adam(Settings):
    """Adam's settings.

    Attributes:
        learning_rate: The rate at the start.
        decay: The fraction of it that is left at the end; it falls geometrically.
        l2: An L2 penalty, added to the gradient as PyTorch's `weight_decay` is.
        max_norm: Gradients are clipped to this global norm; 0 leaves them.
    """

    learning_rate: Positive = 1e-3
    decay: Fraction = 1.0
    l2: NonNegative = 0.0
    max_norm: NonNegative = 0.0

    def init(self, weights: PyTree) -> optax.OptState:
        return self._direction().init(weights)

    def step(
        self, weights: PyTree, state: optax.OptState, grads: PyTree, progress: Array
    ) -> tuple[PyTree, optax.OptState]:
        """The weights and the optimiser's state after one step down `grads`."""
        direction, state = self._direction().update(grads, state, weights)
        rate = self.learning_rate * self.decay**progress
        return optax.tree.add_scale(weights, -rate, direction), state

    def _direction(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.clip_by_global_norm(self.max_norm) if self.max_norm else optax.identity(),
            optax.add_decayed_weights(self.l2) if self.l2 else optax.identity(),
            optax.scale_by_adam(),
        )


@dataclasses.dataclass(frozen=True)
class Sgd(Settings):
    """Plain gradient descent, whose rate drops to a tenth half-way through."""

    learning_rate: Positive = 0.01
    max_norm: Positive = 1.0

    def init(self, weights: PyTree) -> optax.OptState:
        return ()

    def step(
        self, weights: PyTree, state: optax.OptState, grads: PyTree, progress: Array
    ) -> tuple[PyTree, optax.OptState]:
        clipped, _ = optax.clip_by_global_norm(self.max_norm).update(grads, optax.EmptyState())
        rate = self.learning_rate * jnp.where(progress < 0.5, 1.0, 0.1)
        return optax.tree.add_scale(weights, -rate, clipped), state
