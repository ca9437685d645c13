"""Optimisers: the configs' own, whose schedules follow the run's progress, or any of optax's."""

import abc
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.settings import Fraction, NonNegative, Positive, Settings

_SGD_DROP_AT, _SGD_DROP_TO = 0.5, 0.1


class Objective(NamedTuple):
    """The loss behind a gradient, for optimisers that read it or search along a line.

    Attributes:
        value: The loss on this device's share of the batch.
        function: `weights -> loss`, on that same share.
    """

    value: Array
    function: Callable[[PyTree], Array]


class Optimiser(abc.ABC):
    """What learners ask of an optimiser."""

    @abc.abstractmethod
    def init(self, weights: PyTree) -> optax.OptState:
        """The optimiser's first state, for weights of these shapes."""

    @abc.abstractmethod
    def step(
        self,
        weights: PyTree,
        state: optax.OptState,
        grads: PyTree,
        progress: Array,
        objective: Objective | None = None,
    ) -> tuple[PyTree, optax.OptState]:
        """One step downhill.

        Args:
            weights: Where the gradient was taken.
            state: From `init` or the last step.
            grads: The gradient, the same on all devices.
            progress: From 0 to 1 over the run.
            objective: The loss, where the learner has one.

        Returns:
            The next weights and state.
        """


@dataclasses.dataclass(frozen=True)
class Adam(Settings, Optimiser):
    """Adam (Kingma and Ba, 2015), with a learning rate that falls geometrically.

    Attributes:
        learning_rate: The rate at the start.
        decay: The fraction of it that is left at the end.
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
        self,
        weights: PyTree,
        state: optax.OptState,
        grads: PyTree,
        progress: Array,
        objective: Objective | None = None,
    ) -> tuple[PyTree, optax.OptState]:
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
class Sgd(Settings, Optimiser):
    """Plain gradient descent, whose rate drops to a tenth half-way through.

    Attributes:
        learning_rate: The rate at the start.
        max_norm: Gradients are clipped to this global norm.
    """

    learning_rate: Positive = 0.01
    max_norm: Positive = 1.0

    def init(self, weights: PyTree) -> optax.OptState:
        return ()

    def step(
        self,
        weights: PyTree,
        state: optax.OptState,
        grads: PyTree,
        progress: Array,
        objective: Objective | None = None,
    ) -> tuple[PyTree, optax.OptState]:
        clipped, _ = optax.clip_by_global_norm(self.max_norm).update(grads, optax.EmptyState())
        rate = self.learning_rate * jnp.where(progress < _SGD_DROP_AT, 1.0, _SGD_DROP_TO)
        return optax.tree.add_scale(weights, -rate, clipped), state


class _FromOptax(Optimiser):
    """Its schedules count gradient steps, as optax's do, and ignore the run's progress."""

    def __init__(self, transformation: optax.GradientTransformation) -> None:
        self._transformation = optax.with_extra_args_support(transformation)

    def init(self, weights: PyTree) -> optax.OptState:
        return self._transformation.init(weights)

    def step(
        self,
        weights: PyTree,
        state: optax.OptState,
        grads: PyTree,
        progress: Array,
        objective: Objective | None = None,
    ) -> tuple[PyTree, optax.OptState]:
        extra = {}
        if objective is not None:
            value, function = mesh.average(objective.value), _over_devices(objective.function)
            extra = {"value": value, "grad": grads, "value_fn": function}
        updates, state = self._transformation.update(grads, state, weights, **extra)
        return optax.apply_updates(weights, updates), state


def differentiate(loss: Callable[[PyTree], Array], weights: PyTree) -> tuple[Objective, PyTree]:
    """The loss at `weights` as an `Objective`, and this device's gradient of it."""
    value, grads = jax.value_and_grad(loss)(weights)
    return Objective(value, loss), grads


def choose_optimiser(own: optax.GradientTransformation | None, default: Optimiser) -> Optimiser:
    """The optimiser that a learner is to use.

    Args:
        own: Any of optax's, or None. One that needs the loss, such as L-BFGS, is given it.
        default: The config's.

    Returns:
        `own` behind the `Optimiser` interface if there is one, and else `default`.
    """
    return default if own is None else _FromOptax(own)


def _over_devices(loss: Callable[[PyTree], Array]) -> Callable[[PyTree], Array]:
    """The mean of the devices' losses, with the mean of their gradients as its own."""

    @jax.custom_jvp
    def mean_loss(weights: PyTree) -> Array:
        return mesh.average(loss(weights))

    @mean_loss.defjvp
    def along(primals: tuple[PyTree], tangents: tuple[PyTree]) -> tuple[Array, Array]:
        value, grads = mesh.average(jax.value_and_grad(loss)(*primals))
        return value, optax.tree.vdot(grads, *tangents)

    return mean_loss
