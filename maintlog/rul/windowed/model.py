"""A model of the thesis: scaling, windows, and its networks put together."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.keys import fold_each, ordinary
from maintlog.core.xla.blocks import in_blocks
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import LEVELS, LocationScale
from maintlog.rul.features.matrices import Vector
from maintlog.rul.method import Estimator, check_module_output
from maintlog.rul.windowed import alignment
from maintlog.rul.windowed.config import WindowConfig
from maintlog.rul.windowed.network import Features, Output

BLOCK = 256
"""Windows in each call of a network."""

# Are folded into a window's key. The extractor's layers fold in their own small numbers.
_REGRESSION_STREAM = 100
_MODULE_STREAM = 400
_LARGEST_INPUT = 1e6  # Keeps a wild reading from overflowing in float32.


@dataclasses.dataclass(frozen=True)
class Scaler:
    """Maps each input to `(value - offset) / span`, and a missing one to its `mean` first."""

    offset: Vector
    span: Vector
    mean: Vector

    @staticmethod
    def fit(values: np.ndarray, scaling: str) -> "Scaler":
        """To the `[N, q]` values of one fleet, with `scaling` as in `WindowConfig`."""
        with warnings.catch_warnings(action="ignore"):  # Of columns without any value.
            low = np.nan_to_num(np.nanmin(values, axis=0))
            high = np.nan_to_num(np.nanmax(values, axis=0))
            mean = np.nan_to_num(np.nanmean(values, axis=0, dtype=float))
            deviation = np.nan_to_num(np.nanstd(values, axis=0, dtype=float))
        offset, span = (low, high - low) if scaling == "minmax" else (mean, deviation)
        span = np.where(high > low, span, 1)
        return Scaler(tuple(offset.tolist()), tuple(span.tolist()), tuple(mean.tolist()))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(values), self.mean, values)
        scaled = (filled - self.offset) / self.span
        return np.clip(scaled, -_LARGEST_INPUT, _LARGEST_INPUT).astype(np.float32)


def window_rows(rows: Array | np.ndarray, first: Array | np.ndarray, window: int) -> Array:
    """`[window, B]` rows that end at `rows`. A short history repeats its `first` row."""
    earlier = rows + np.arange(1 - window, 1)[:, None]
    # A maximum that keeps NumPy's arrays on the host, and also works on traced ones.
    return earlier + (first - earlier) * (earlier < first)


@dataclasses.dataclass(frozen=True)
class WindowModel(Estimator):
    """A model of thesis chapter 3 or 4: a feature extractor on a window, then a regression head.

    Its interval comes from the errors on a held-out tenth of the lives.

    Your own `module=`, Linen or NNX, stands in for the feature extractor. The regression head, and
    DANN's domain classifier, are put on top of it. It is called as `module(windows, keys)`, and
    keeps no state but its parameters.

    - `windows` is time-major, `float32[T, B, q]`: the last `T = config.window` scaled readings of
      all `q` inputs, oldest first. With TCA, `q` is its 20 components.
    - `keys` is `[B]` ordinary JAX keys in training, one for each window, and else None. Training
      also seeds Flax's `dropout` stream, whose draws, unlike those from `keys`, depend on the
      number of devices.
    - It returns `[B, d]` features, of any width `d`.

    Attributes:
        config: The architecture and the training.
        cap: Remaining life is predicted up to this, in the time unit.
        fitted: The scaler of the fleet that the model is for.
        module: Your own network as one of Linen, or None for `config.extractor`.
    """

    config: WindowConfig
    cap: float
    fitted: Scaler
    module: nn.Module | None = None

    @property
    def extractor(self) -> nn.Module:
        """The network that turns windows into features."""
        return self.module or Features(self.config.extractor)

    @property
    def has_attention(self) -> bool:
        """Whether the extractor is the built-in one, with an attention layer."""
        return self.module is None and self.config.extractor.attention > 0

    def features(self, weights: PyTree, windows: Array, keys: Array | None = None) -> Array:
        """Runs the extractor.

        Args:
            weights: As from `initial_weights`.
            windows: `[T, B, q]` scaled readings.
            keys: `[B]`, for dropout; None outside training.

        Returns:
            `[B, d]` features.
        """
        streams = None
        if self.module is not None and keys is not None:
            keys = ordinary(keys)
            streams = {"dropout": jax.random.fold_in(keys[0], _MODULE_STREAM)}
        features: Any = self.extractor.apply(weights["features"], windows, keys, rngs=streams)
        check_module_output(features, (windows.shape[1], None))
        return features

    def regress(self, weights: PyTree, features: Array, keys: Array | None = None) -> Array:
        """Runs the regression head.

        Args:
            weights: As from `initial_weights`.
            features: `[B, d]`.
            keys: `[B]`, for dropout; None outside training.

        Returns:
            `[B]`, the remaining life as a fraction of the cap.
        """
        if keys is not None:
            keys = fold_each(keys, _REGRESSION_STREAM)
        fraction: Any = Output(self.config.regression).apply(weights["regression"], features, keys)
        return fraction

    def initial_weights(self, key: Array) -> PyTree:
        """Fresh `features` and heads, with blank `errors` and, for TCA, blank `components`."""
        config = self.config
        extractor_key, regression_key, adversary_key = jax.random.split(key, 3)
        weights: PyTree = {"errors": jnp.zeros((1, len(LEVELS)))}
        inputs = len(self.fitted.span)
        if config.adaptation == "tca":
            weights["components"] = {
                "landmarks": jnp.zeros((alignment.LANDMARKS, inputs)),
                "directions": jnp.zeros((alignment.LANDMARKS, alignment.COMPONENTS)),
            }
            inputs = alignment.COMPONENTS

        windows = jnp.zeros((config.window, 1, inputs))
        variables = self.extractor.init(extractor_key, windows, None)
        weights["features"] = {"params": variables.get("params", {})}
        features = self.features(weights, windows)
        weights["regression"] = Output(config.regression).init(regression_key, features, None)
        if config.adaptation == "dann":
            weights["adversary"] = Output(config.adversary).init(adversary_key, features, None)
        return weights

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> LocationScale:
        """The forecasts at `[R]` `rows`. There is one network, so `out_of_fold` is not needed."""
        predicted = self._over_windows(predict_life, weights, lives, rows)
        rul = np.clip(predicted.astype(float), 0, self.cap)
        return LocationScale(
            location=rul,
            scale=np.ones(len(rows)),
            group=np.zeros_like(rows),
            errors=weights["errors"],
            cap=self.cap,
            rul=rul,
        )

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[R, inputs]`: each input's integrated gradient at `[R]` `rows`, in the time unit."""
        return self._over_windows(_integrated_gradients, weights, lives, rows, with_baseline=True)

    def attention(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[R, window]`: the attention weights at `[R]` `rows`, the oldest reading first."""
        return self._over_windows(_attention, weights, lives, rows)

    def _over_windows(
        self,
        function: Callable[..., Array],
        weights: PyTree,
        lives: Lives,
        rows: np.ndarray,
        with_baseline: bool = False,
    ) -> np.ndarray:
        """Calls `function` on `[B, T, q]` windows and, if asked, their lives' first readings."""
        first = lives.starts[lives.life]

        def inputs(block: np.ndarray) -> tuple[np.ndarray, ...]:
            in_window = window_rows(block, first[block], self.config.window).T
            windows = self.fitted(lives.values[in_window])
            if with_baseline:
                return windows, self.fitted(lives.values[first[block], None])
            return (windows,)

        return in_blocks(functools.partial(function, self, weights), inputs, rows, BLOCK)


@functools.partial(jax.jit, static_argnums=0)
def predict_life(model: WindowModel, weights: PyTree, windows: Array) -> Array:
    """`[B]`: the unclipped remaining life after `[B, T, q]` windows, in the time unit."""
    if "components" in weights:
        windows = alignment.project(weights["components"], windows)
    features = model.features(weights, windows.swapaxes(0, 1))
    return model.cap * model.regress(weights, features)


@functools.partial(jax.jit, static_argnums=0)
def _integrated_gradients(
    model: WindowModel, weights: PyTree, windows: Array, baseline: Array
) -> Array:
    """`[B, q]`, by one step of the midpoint rule."""
    midpoint = (windows + baseline) / 2
    gradients = jax.grad(lambda windows: predict_life(model, weights, windows).sum())(midpoint)
    return jnp.sum(gradients * (windows - baseline), axis=1)


@functools.partial(jax.jit, static_argnums=0)
def _attention(model: WindowModel, weights: PyTree, windows: Array) -> Array:
    _, sown = Features(model.config.extractor).apply(
        weights["features"], windows.swapaxes(0, 1), None, mutable="intermediates"
    )
    return sown["intermediates"]["attention"][0]
