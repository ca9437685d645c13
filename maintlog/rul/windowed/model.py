"""A model of the thesis: scaling, windows, and its networks put together."""

import dataclasses
import functools
import warnings

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.keys import fold_each
from maintlog.core.xla.blocks import in_blocks
from maintlog.rul.data.lives import Lives
from maintlog.rul.distribution import LEVELS, LocationScale
from maintlog.rul.windowed import alignment
from maintlog.rul.windowed.config import WindowConfig
from maintlog.rul.windowed.network import Features, Output

BLOCK = 256


@dataclasses.dataclass(frozen=True)
class Scaler:
    """Maps each input to `(value - offset) / span`, and a missing one to its `mean`."""

    offset: tuple[float, ...]
    span: tuple[float, ...]
    mean: tuple[float, ...]

    @staticmethod
    def fit(values: np.ndarray, scaling: str) -> "Scaler":
        with warnings.catch_warnings(action="ignore"):  # Of columns without any value.
            low, high, mean, spread = (
                np.nan_to_num(summary(values, axis=0))
                for summary in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)
            )
        offset, span = (low, high - low) if scaling == "minmax" else (mean, spread)
        return Scaler(
            *(tuple(row.tolist()) for row in (offset, np.where(high > low, span, 1), mean))
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(values), self.mean, values)
        return np.clip((filled - self.offset) / self.span, -1e6, 1e6).astype(np.float32)


def window_rows(rows: Array | np.ndarray, first: Array | np.ndarray, window: int) -> Array:
    """`[window, B]` rows that end at `rows`. A short history repeats its `first` row."""
    earlier = rows + np.arange(1 - window, 1)[:, None]
    return earlier + (first - earlier) * (earlier < first)


@dataclasses.dataclass(frozen=True)
class WindowModel:
    """An `Estimator`. A user's `module` stands in for the feature extractor; see `Features`."""

    config: WindowConfig
    cap: float
    fitted: Scaler
    module: nn.Module | None = None

    def features(self, weights: PyTree, windows: Array, keys: Array | None = None) -> Array:
        return (self.module or Features(self.config.extractor)).apply(  # type: ignore[return-value]
            weights["features"], windows, keys
        )

    def regress(self, weights: PyTree, features: Array, keys: Array | None = None) -> Array:
        """Remaining life as a fraction of the cap."""
        keys = None if keys is None else fold_each(keys, 100)
        return Output(self.config.regression).apply(weights["regression"], features, keys)  # type: ignore[return-value]

    def initial_weights(self, key: Array) -> PyTree:
        config, keys, inputs = self.config, jax.random.split(key, 3), len(self.fitted.span)
        weights: PyTree = {"errors": jnp.zeros((1, len(LEVELS)))}
        if config.adaptation == "tca":
            weights["components"] = {
                "landmarks": jnp.zeros((alignment.LANDMARKS, inputs)),
                "directions": jnp.zeros((alignment.LANDMARKS, alignment.COMPONENTS)),
            }
            inputs = alignment.COMPONENTS
        found, variables = (self.module or Features(config.extractor)).init_with_output(
            keys[0], jnp.zeros((config.window, 1, inputs)), None
        )
        weights["features"] = {"params": variables.get("params", {})}
        weights["regression"] = Output(config.regression).init(keys[1], found, None)
        if config.adaptation == "dann":
            weights["adversary"] = Output(config.adversary).init(keys[2], found, None)
        return weights

    def fitted_shapes(self) -> dict[str, PyTree]:
        return {}

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> LocationScale:
        location = self._over_windows(locate, weights, lives, rows).astype(float)
        point = np.clip(location, 0, self.cap)
        return LocationScale(
            point, np.ones(len(rows)), 0 * rows, weights["errors"], self.cap, point
        )

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        return self._over_windows(_effects, weights, lives, rows)

    def attention(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[rows, window]` attention weights, the oldest reading first."""
        return self._over_windows(_attention, weights, lives, rows)

    def _over_windows(
        self, function: PyTree, weights: PyTree, lives: Lives, rows: np.ndarray
    ) -> PyTree:
        first = lives.starts[lives.life]

        def inputs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            windows = lives.values[window_rows(rows, first[rows], self.config.window).T]
            return self.fitted(windows), self.fitted(lives.values[first[rows], None])

        return in_blocks(functools.partial(function, self, weights), inputs, rows, BLOCK)


@functools.partial(jax.jit, static_argnums=0)
def locate(model: WindowModel, weights: PyTree, windows: Array, new: Array | None = None) -> Array:
    """Remaining life after `[B, T, q]` windows."""
    if "components" in weights:
        windows = alignment.project(weights["components"], windows)
    return model.cap * model.regress(weights, model.features(weights, windows.swapaxes(0, 1)))


@functools.partial(jax.jit, static_argnums=0)
def _effects(model: WindowModel, weights: PyTree, windows: Array, new: Array) -> Array:
    """Gradients half-way between the first reading and the window, times their difference."""
    slopes = jax.grad(lambda at: locate(model, weights, at).sum())((windows + new) / 2)
    return jnp.sum(slopes * (windows - new), axis=1)


@functools.partial(jax.jit, static_argnums=0)
def _attention(model: WindowModel, weights: PyTree, windows: Array, new: Array) -> Array:
    _, sown = Features(model.config.extractor).apply(
        weights["features"], windows.swapaxes(0, 1), None, mutable="intermediates"
    )
    return sown["intermediates"]["attention"][0]
