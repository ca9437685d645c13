"""The drift networks: an ensemble on summaries of a unit's whole history."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.xla.blocks import in_blocks
from maintlog.rul.data import large
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import LEVELS, LocationScale
from maintlog.rul.drift.config import DriftSettings
from maintlog.rul.drift.network import Member
from maintlog.rul.features.conditions import Conditions
from maintlog.rul.features.matrices import Matrix, Vector
from maintlog.rul.features.summaries import (
    SUMMARIES,
    TIME_FEATURES,
    Histories,
    Segments,
    starts_late,
)
from maintlog.rul.method import Estimator, check_module_output, members_at, select_member

BLOCK = 2048
"""Rows in each call of a network."""
INPUT_GATES = "trust"
"""The name under which checkpoints store the logits of the input gates."""

# As fractions of the cap. A network whose outputs are zero starts near the usual label.
_LOCATION_OFFSET = 0.7
_LEAST_SCALE = 0.005
_INTEGRATION_STEPS = 4  # Of the midpoint rule; enough to rank the sensors.


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """How readings become the networks' inputs. Runs store these names.

    Attributes:
        span: A typical life's length.
        conditions: Of the fleet that the model is for.
        sensors: The inputs that the networks see. The others only identify the condition.
        mixing: `[S, S]`, which whitens and scales those.
        oldest: The largest of each time feature in training. Larger ones are clipped to it.
    """

    span: float
    conditions: Conditions
    sensors: tuple[int, ...]
    mixing: Matrix
    oldest: Vector

    def histories(self, lives: Lives) -> Histories:
        """Of the standardised sensors."""
        scores = self.conditions.standardise(lives.values, np.array(self.sensors, int))
        return Histories(lives, scores, self.span)

    def inputs(
        self, histories: Histories, segments: Segments, gains: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The networks' summaries and time features, with the sensors multiplied by `gains`."""
        sensors = len(self.sensors)
        mixing = np.array(self.mixing, np.float32).reshape(sensors, sensors)
        whitened = np.float32(gains) * histories.summaries(segments) @ mixing
        time_features = np.minimum(histories.time_features(segments), self.oldest)
        return np.arcsinh(whitened), time_features.astype(np.float32)

    def inputs_at(self, lives: Lives, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `inputs` of the histories up to `[R]` `rows`, as they were recorded."""

        def of_batch(batch: Lives, own: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            histories = self.histories(batch)
            return self.inputs(histories, histories.as_recorded(own))

        return large.at_rows(lives, rows, of_batch)


@dataclasses.dataclass(frozen=True)
class HistoryModel(Estimator):
    """The drift networks: the `history` model, and a part of the default one.

    Each member of a cross-validation ensemble gives a location and a scale of the capped remaining
    life. They are trained by the censored normal likelihood, and the distribution of the
    standardised error is then taken from the lives that each member never saw.

    Your own `module=`, Linen or NNX, stands in for each member. It is called as
    `module(summaries, time_features)`, with no random key, and keeps no state but its parameters.

    - `summaries` is `float32[B, 7, S]`, for the `S` sensors that were found informative,
      standardised and whitened. Along the middle axis are the unit's early baseline, and the drift
      from it of the mean over its whole history and over its last 0.4, 0.2, 0.1, 0.05 and 0.02 of
      a typical life. `S` depends on the data. An NNX module, which fixes its shapes when it is
      made, can pool over that axis.
    - `time_features` is `float32[B, 6]`: the age and the time observed, in typical lives, half the
      logarithm of each, the age at entry, and whether the age is known.
    - It returns `[B, 2]`. As fractions of the cap, the location is `0.7 + output[:, 0]` and the
      scale is `0.005 + softplus(output[:, 1] - 1)`.

    The members of a Linen module start from different weights, and those of an NNX module all from
    its own. The default model has drift networks only where most lives are watched from new.

    Attributes:
        config: A `HistoryConfig`, or the `SurvivalConfig` of the model that it is part of.
        cap: Remaining life is predicted up to this, in the time unit.
        fitted: The operating conditions, sensors and scales that were found in the data.
        module: Your own network as one of Linen, or None for the built-in perceptron.
    """

    config: DriftSettings
    cap: float
    fitted: Preprocessing
    module: nn.Module | None = None

    @property
    def network(self) -> nn.Module:
        """The architecture of each member."""
        return self.module or Member(self.config.widths)

    def with_needed_inputs(self) -> tuple[np.ndarray, "HistoryModel"]:
        """Drops the inputs that are neither sensors nor identify the operating condition.

        Returns:
            The indices of the inputs that are left, and a model that reads only those.
        """
        sensors, conditions = self.fitted.sensors, self.fitted.conditions
        needed = np.union1d(sensors, np.flatnonzero(conditions.telling)).astype(int)
        fitted = dataclasses.replace(
            self.fitted,
            conditions=conditions.select(needed),
            sensors=tuple(np.searchsorted(needed, sensors).tolist()),
        )
        return needed, dataclasses.replace(self, fitted=fitted)

    def initial_weights(self, key: Array) -> PyTree:
        """Fresh `members`, neutral input gates, and blank `errors` for early and late entry."""
        sensors = len(self.fitted.sensors)
        return {
            "members": _initial_members(self.network, self.config.members, sensors, key),
            INPUT_GATES: jnp.zeros((2, sensors)),
            "errors": jnp.zeros((2, len(LEVELS))),
        }

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> LocationScale:
        """The forecasts at `[R]` `rows`, by each life's `out_of_fold` member or the mean of all."""
        member = members_at(lives, rows, out_of_fold)
        return self.distribution(weights, self.fitted.histories(lives), rows, member)

    def distribution(
        self,
        weights: PyTree,
        histories: Histories,
        rows: np.ndarray,
        member: np.ndarray,
        gain: float = 1.0,
    ) -> LocationScale:
        """`forecast`, from running sums that several calls can share.

        Args:
            weights: Of a finished training.
            histories: From `fitted.histories`.
            rows: `[R]`, indices of readings.
            member: `[R]`, the member to ask at each, or -1 for the mean of all.
            gain: Forecasts as if the sensors had moved this many times as far.

        Returns:
            `R` forecasts.
        """
        outputs = self._over_rows(run_ensemble, weights, histories, rows, gain)
        return self._calibrated(weights, outputs, member)

    def distribution_from(
        self, weights: PyTree, inputs: tuple[np.ndarray, np.ndarray], member: np.ndarray
    ) -> LocationScale:
        """`forecast`, from inputs that have been made beforehand.

        Args:
            weights: Of a finished training.
            inputs: From `fitted.inputs_at`, for `R` rows.
            member: `[R]`, the member to ask at each, or -1 for the mean of all.

        Returns:
            `R` forecasts.
        """
        summaries, time_features = inputs
        outputs = in_blocks(
            functools.partial(run_ensemble, self.network, weights),
            lambda block: (summaries[block], time_features[block]),
            np.arange(len(member)),
            BLOCK,
        )
        return self._calibrated(weights, outputs, member)

    def _calibrated(self, weights: PyTree, outputs: PyTree, member: np.ndarray) -> LocationScale:
        location = self.cap * select_member(outputs.location.astype(float), member)
        scale = self.cap * select_member(outputs.scale.astype(float), member)
        group = outputs.late_entry.astype(int)
        return LocationScale.of(location, scale, group, weights["errors"], self.cap)

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[R, inputs]`: each sensor's integrated gradient at `[R]` `rows`, in the time unit."""
        histories = self.fitted.histories(lives)
        attributions = self._over_rows(_integrated_gradients, weights, histories, rows)
        effects = np.zeros((len(rows), len(lives.schema.inputs)))
        effects[:, self.fitted.sensors] = self.cap * attributions
        return effects

    def _over_rows(
        self,
        function: Callable[..., PyTree],
        weights: PyTree,
        histories: Histories,
        rows: np.ndarray,
        gain: float = 1.0,
    ) -> PyTree:
        def inputs(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self.fitted.inputs(histories, histories.as_recorded(block), gain)

        return in_blocks(functools.partial(function, self.network, weights), inputs, rows, BLOCK)


def run_members(
    network: nn.Module,
    weights: PyTree,
    summaries: Array,
    time_features: Array,
    noise: Array | float = 0.0,
) -> tuple[Array, Array]:
    """Runs all members on one batch.

    Two learned gates for each sensor, one for its baseline and one for all its drifts, turn it up
    or down against the `noise`.

    Args:
        network: The architecture of each member.
        weights: As from `HistoryModel.initial_weights`.
        summaries: `[B, 7, S]`.
        time_features: `[B, 6]`.
        noise: Is added to the gated summaries in training.

    Returns:
        The locations and the scales, `[members, B]` each, as fractions of the cap.
    """
    gate_of_summary = np.minimum(np.arange(SUMMARIES), 1)
    gates = 2 * jax.nn.sigmoid(2 * weights[INPUT_GATES])[gate_of_summary]

    apply_each: Any = jax.vmap(network.apply, (0, None, None))
    outputs = apply_each(weights["members"], gates * summaries + noise, time_features)
    location = _LOCATION_OFFSET + outputs[..., 0]
    scale = _LEAST_SCALE + jax.nn.softplus(outputs[..., 1] - 1)
    return location, scale


class EnsembleOutputs(NamedTuple):
    """`[B, members]` locations and scales, and `bool[B]` whether each history starts late."""

    location: Array
    scale: Array
    late_entry: Array


@functools.partial(jax.jit, static_argnums=0)
def run_ensemble(
    network: nn.Module, weights: PyTree, summaries: Array, time_features: Array
) -> EnsembleOutputs:
    """`run_members` with the batch first, as `in_blocks` needs it."""
    location, scale = run_members(network, weights, summaries, time_features)
    return EnsembleOutputs(location.T, scale.T, starts_late(time_features))  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _initial_members(network: nn.Module, members: int, sensors: int, key: Array) -> PyTree:
    summaries = jnp.zeros((1, SUMMARIES, sensors))
    time_features = jnp.zeros((1, TIME_FEATURES))

    def initial_member(key: Array) -> PyTree:
        output: Any
        output, variables = network.init_with_output(key, summaries, time_features)
        check_module_output(output, (1, 2))
        return variables

    return jax.vmap(initial_member)(jax.random.split(key, members))


@functools.partial(jax.jit, static_argnums=0)
def _integrated_gradients(
    network: nn.Module, weights: PyTree, summaries: Array, time_features: Array
) -> Array:
    """`[B, S]`, of the mean location, from a unit of this age with a new one's readings."""

    def total_location(summaries: Array) -> Array:
        return run_ensemble(network, weights, summaries, time_features).location.mean(axis=1).sum()

    midpoints = (jnp.arange(_INTEGRATION_STEPS) + 0.5) / _INTEGRATION_STEPS
    gradients = jax.lax.map(lambda share: jax.grad(total_location)(share * summaries), midpoints)
    return jnp.sum(gradients.mean(axis=0) * summaries, axis=1)
