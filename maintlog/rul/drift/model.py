"""The drift networks: an ensemble on summaries of a unit's whole history."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.xla.blocks import in_blocks
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import LEVELS, LocationScale
from maintlog.rul.drift.config import DriftSettings
from maintlog.rul.features.conditions import Conditions, Matrix
from maintlog.rul.features.summaries import CLOCKS, WINDOWS, Histories, View, starts_late
from maintlog.rul.method import ANY, by_member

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

    config: DriftSettings
    cap: float
    fitted: Preparation
    module: nn.Module | None = None

    @property
    def member(self) -> nn.Module:
        return self.module or Member(self.config.widths)

    def with_needed_inputs(self) -> tuple[np.ndarray, "HistoryModel"]:
        """The places of the inputs that it needs, and a model that reads only those."""
        fitted = self.fitted
        needed = np.union1d(fitted.sensors, np.flatnonzero(fitted.conditions.telling)).astype(int)
        fitted = dataclasses.replace(
            fitted,
            conditions=fitted.conditions.select(needed),
            sensors=tuple(np.searchsorted(needed, fitted.sensors).tolist()),
        )
        return needed, dataclasses.replace(self, fitted=fitted)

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

    def fitted_shapes(self) -> dict[str, PyTree]:
        return {}

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> LocationScale:
        asked = np.full(len(rows), ANY) if out_of_fold is None else out_of_fold[lives.life[rows]]
        return self.distribution(weights, self.fitted.histories(lives), rows, asked)

    def distribution(
        self,
        weights: PyTree,
        histories: Histories,
        rows: np.ndarray,
        asked: np.ndarray,
        gain: float = 1.0,
    ) -> LocationScale:
        """At `rows`, by the `asked` members, as if the sensors moved `gain` times as far."""
        *outputs, late = self._over_rows(locate, weights, histories, rows, gain)
        location, scale = (self.cap * by_member(part, asked) for part in np.array(outputs, float))
        return LocationScale.of(location, scale, late.astype(int), weights["errors"], self.cap)

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        effects = np.zeros((len(rows), len(lives.schema.inputs)))
        found = self._over_rows(_effects, weights, self.fitted.histories(lives), rows)
        effects[:, self.fitted.sensors] = self.cap * found
        return effects

    def _over_rows(
        self,
        function: PyTree,
        weights: PyTree,
        histories: Histories,
        rows: np.ndarray,
        gain: float = 1.0,
    ) -> PyTree:
        def inputs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self.fitted.inputs(histories, histories.whole(rows), gain)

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
