"""The default model: an ensemble of small networks on summaries of a unit's whole history."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.blocks import in_blocks
from maintlog.core.environment import PyTree
from maintlog.rul.conditions import Conditions, Matrix
from maintlog.rul.distribution import LEVELS, Forecast
from maintlog.rul.history_config import HistoryConfig
from maintlog.rul.lives import Lives
from maintlog.rul.method import ANY
from maintlog.rul.summaries import CLOCKS, WINDOWS, Histories, View, starts_late

BLOCK = 2048


class Member(nn.Module):
    """Maps `[B, 7, S]` summaries and `[B, 6]` clocks to `[B, 2]`: a location and a log-scale."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, sensors: Array, clocks: Array) -> Array:
        hidden = jnp.concatenate([sensors.reshape(len(clocks), -1), clocks], axis=1)
        for width in self.widths:
            hidden = nn.Dense(width)(hidden)
            hidden *= 0.5 + 0.5 * jnp.tanh(hidden)
        return nn.Dense(2, kernel_init=nn.initializers.zeros)(hidden)


@dataclasses.dataclass(frozen=True)
class Preparation:
    """What was found in the data before training.

    Attributes:
        span: A typical life's length.
        conditions: Of the fleet that the model is for.
        sensors: The inputs that the networks see. The others only tell the condition.
        mixing: `[S, S]`, which whitens and scales those.
        oldest: The largest of each clock in training. Larger ones are held there.
    """

    span: float
    conditions: Conditions
    sensors: tuple[int, ...]
    mixing: Matrix
    oldest: tuple[float, ...]

    def histories(self, lives: Lives) -> Histories:
        scores = self.conditions.standardise(lives.values, np.array(self.sensors, int))
        return Histories(lives, scores, self.span)

    def inputs(
        self, histories: Histories, view: View, gains: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The networks' inputs, with the sensors' summaries multiplied by `gains`."""
        mixing = np.array(self.mixing, np.float32).reshape((len(self.sensors),) * 2)
        clocks = np.minimum(histories.clocks(view), self.oldest)
        return np.arcsinh(np.float32(gains) * histories.sensors(view) @ mixing), clocks.astype(
            np.float32
        )


@dataclasses.dataclass(frozen=True)
class HistoryModel:
    """An `Estimator`. A user's `module` stands in for `Member`."""

    config: HistoryConfig
    cap: float
    fitted: Preparation
    module: nn.Module | None = None

    @property
    def member(self) -> nn.Module:
        return self.module or Member(self.config.widths)

    def initial_weights(self, key: Array) -> PyTree:
        blank = jnp.zeros((1, 2 + len(WINDOWS), len(self.fitted.sensors))), jnp.zeros((1, CLOCKS))
        keys = jax.random.split(key, self.config.members)
        members = jax.vmap(lambda key: self.member.init(key, *blank))(keys)
        trust = jnp.zeros((2, len(self.fitted.sensors)))
        return {"members": members, "trust": trust, "errors": jnp.zeros((2, len(LEVELS)))}

    def members(
        self, weights: PyTree, sensors: Array, clocks: Array, noise: Array | float = 0.0
    ) -> tuple[Array, Array]:
        """Each member's location and scale, `[members, B]`, as fractions of the cap.

        `trust` turns each sensor's level and its drifts up or down, against the `noise`.
        """
        gates = 2 * jax.nn.sigmoid(2 * weights["trust"])[np.minimum(np.arange(sensors.shape[1]), 1)]
        outputs: PyTree = jax.vmap(self.member.apply, (0, None, None))(
            weights["members"], gates * sensors + noise, clocks
        )
        return 0.7 + outputs[..., 0], 0.005 + jax.nn.softplus(outputs[..., 1] - 1)

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, judges: np.ndarray | None = None
    ) -> Forecast:
        *outputs, late = self._over_rows(locate, weights, lives, rows)
        asked = np.full(len(rows), ANY) if judges is None else judges[lives.life[rows]]
        location, scale = (
            self.cap * np.where(asked < 0, part.mean(axis=1), part[np.arange(len(rows)), asked])
            for part in np.array(outputs, float)
        )
        return Forecast.of(location, scale, late.astype(int), weights["errors"], self.cap)

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        effects = np.zeros((len(rows), len(lives.schema.inputs)))
        effects[:, self.fitted.sensors] = self.cap * self._over_rows(_effects, weights, lives, rows)
        return effects

    def _over_rows(
        self, function: PyTree, weights: PyTree, lives: Lives, rows: np.ndarray
    ) -> PyTree:
        histories = self.fitted.histories(lives)

        def inputs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self.fitted.inputs(histories, histories.whole(rows))

        return in_blocks(functools.partial(function, self, weights), inputs, rows, BLOCK)


@functools.partial(jax.jit, static_argnums=0)
def locate(model: HistoryModel, weights: PyTree, sensors: Array, clocks: Array) -> PyTree:
    """`[B, members]` locations and scales, and whether each history starts late."""
    location, scale = model.members(weights, sensors, clocks)
    return location.T, scale.T, starts_late(clocks)  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnums=0)
def _effects(model: HistoryModel, weights: PyTree, sensors: Array, clocks: Array) -> Array:
    """Integrated gradients of the location, from a unit of this age with a new one's readings."""
    slopes = jax.grad(lambda at: locate(model, weights, at, clocks)[0].mean(axis=1).sum())
    along = jax.lax.map(lambda share: slopes(share * sensors), (jnp.arange(4) + 0.5) / 4)
    return jnp.sum(along.mean(axis=0) * sensors, axis=1)
