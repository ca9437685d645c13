"""Life curves, calibration, attention maps, and the shift between two fleets."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.figures import figure
from maintlog.io.files import PathLike
from maintlog.rul.data.lives import Lives
from maintlog.rul.model import Model
from maintlog.rul.windowed.model import Scaler, WindowModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from maintlog.rul.validation import Validation

_MOST_ACROSS, _MOST_DOWN = 4, 3
_MOST_PANELS = _MOST_ACROSS * _MOST_DOWN
_MOST_POINTS = 400  # Of a life's curve, which is about a panel's width in pixels.
_ATTENTION_ROWS = 100  # As in Figure 3.4.
_COMPARED_QUANTILES = np.linspace(0.05, 0.95, 19)
_BINS = 40


def plot_lives(
    path: PathLike, lives: Lives, model: Model, units: Sequence[str] | None = None
) -> None:
    """Draws predicted life against age, with its 90% interval, in a panel for each unit.

    Args:
        path: The picture to write.
        lives: As `model.read` gives them. Each unit's latest life is drawn.
        model: A trained model.
        units: The ids of those to draw; by default the twelve with the least life left.

    Raises:
        InputError: If the data lacks one of `units`.
    """
    current = lives.current
    if units:
        if absent := sorted(set(units) - set(lives.units)):
            raise InputError(f"{lives.origin}: has no unit {absent[0]!r}")
        shown = current[np.isin(lives.units[current], np.array(units, object))]
    else:
        life_left = model.forecast(lives, lives.last[current]).rul
        shown = current[np.argsort(life_left)[:_MOST_PANELS]]
    across = min(len(shown), _MOST_ACROSS)
    down = math.ceil(len(shown) / across)
    with figure(path, 1 + 2.8 * across, 0.6 + 2.2 * down) as drawing:
        for panel, life in enumerate(shown, 1):
            axes = drawing.add_subplot(down, across, panel)
            draw_life(axes, lives.take(np.array([life])), model)
            axes.set_title(lives.units[life])
        schema = lives.schema
        drawing.supxlabel(f"age ({schema.time_unit or schema.time})")
        drawing.supylabel("remaining life, with 90% interval")
        if len(shown) < len(current):
            drawing.suptitle(f"{len(shown)} of {len(current):,} units")


def draw_life(axes: "Axes", life: Lives, model: Model) -> None:
    """The curve of one life."""
    rows = np.unique(np.linspace(0, len(life.age) - 1, _MOST_POINTS).astype(int))
    forecast, age = model.forecast(life, rows), life.age[rows]
    axes.fill_between(age, *forecast.interval(), alpha=0.25, linewidth=0)
    axes.plot(age, forecast.rul, marker="o", markevery=[-1], markersize=3)
    axes.axhline(forecast.cap, color="grey", linewidth=0.5, linestyle=":")
    if not np.isnan(life.label).all():
        axes.plot(age, life.label[rows], color="black", linewidth=0.7)
    axes.set_ylim(0, 1.05 * forecast.cap)


def plot_calibration(path: PathLike, validation: "Validation") -> None:
    """Draws predicted against observed risk, of the model and of age alone.

    Args:
        path: The picture to write.
        validation: From `validate`.
    """
    curves = {"the model": validation.calibration, "age alone": validation.baseline.calibration}
    with figure(path, 5, 5) as drawing:
        axes = drawing.add_subplot()
        for label, bins in curves.items():
            risks = np.array([(one.predicted, one.observed) for one in bins])
            axes.plot(*risks.T, marker="o", markersize=4, label=label, clip_on=False)
        top = min(1.05 * max(axes.dataLim.x1, axes.dataLim.y1, 1e-6), 1)
        axes.plot([0, top], [0, top], color="grey", linewidth=0.7, linestyle=":")
        # Square roots spread out the many small risks.
        scale = (lambda risk: np.sqrt(np.maximum(risk, 0)), np.square)
        axes.set_xscale("function", functions=scale)
        axes.set_yscale("function", functions=scale)
        ticks = [float(f"{top * share**2:.1g}") for share in (0, 0.2, 0.4, 0.6, 0.8)]
        axes.set(xticks=ticks, yticks=ticks, xlim=(0, top), ylim=(0, top))
        axes.set_xlabel(f"predicted risk of failing within {validation.within:,g}")
        axes.set_ylabel("share that failed (Kaplan-Meier)")
        axes.legend()


def plot_attention(path: PathLike, lives: Lives, model: Model) -> None:
    """Draws the mean and deviation of the attention weights, as in thesis Figure 3.4.

    Args:
        path: The picture to write.
        lives: The last 100 rows of each are used.
        model: One with an attention layer, such as `lstm-attention-paper`.

    Raises:
        InputError: If the model has no such layer.
    """
    estimator, lives = model.estimator, model.read(lives)
    if not isinstance(estimator, WindowModel) or not estimator.has_attention:
        raise InputError("this model has no attention layer; train with lstm-attention-paper")
    before_end = lives.last[lives.life] - np.arange(len(lives.age))
    rows = np.flatnonzero(before_end < _ATTENTION_ROWS)
    weights = estimator.attention(model.weights, lives, rows)
    by_step = [weights[before_end[rows] == step] for step in np.unique(before_end[rows])]
    maps = {
        "mean": [step.mean(axis=0) for step in by_step],
        "standard deviation": [step.std(axis=0) for step in by_step],
    }
    extent = (0.5 - weights.shape[1], 0.5, -0.5, len(by_step) - 0.5)
    with figure(path, 9, 4.5) as drawing:
        for axes, (title, values) in zip(drawing.subplots(1, 2), maps.items(), strict=True):
            drawing.colorbar(axes.imshow(values, aspect="auto", origin="lower", extent=extent))
            axes.set(title=title, xlabel="row in the window", ylabel="rows before the record's end")


def plot_shift(path: PathLike, source: Lives, target: Lives) -> None:
    """Draws histograms of the twelve inputs that differ most, as in thesis Figure 4.4.

    Each fleet is scaled to 0..1, and inputs are ranked by the Wasserstein distance between them.

    Args:
        path: The picture to write.
        source: One fleet.
        target: Another, read with the source's `schema`.
    """
    in_source = Scaler.fit(source.values, "minmax")(source.values)
    in_target = Scaler.fit(target.values, "minmax")(target.values)
    source_quantiles = np.quantile(in_source, _COMPARED_QUANTILES, axis=0)
    target_quantiles = np.quantile(in_target, _COMPARED_QUANTILES, axis=0)
    distance = np.abs(source_quantiles - target_quantiles).mean(axis=0)
    varying = np.flatnonzero(np.ptp(in_source, axis=0) * np.ptp(in_target, axis=0))
    shown = varying[np.argsort(-distance[varying])][:_MOST_PANELS]
    with figure(path, 12, 7) as drawing:
        for panel, column in enumerate(shown, 1):
            axes = drawing.add_subplot(_MOST_DOWN, _MOST_ACROSS, panel)
            for label, scaled in (("source", in_source), ("target", in_target)):
                values = scaled[:, column]
                axes.hist(values, _BINS, range=(0, 1), density=True, alpha=0.5, label=label)
            one = source.schema.inputs[column]
            axes.set(title=f"{one.column} {one.level}" if one.level else one.column, yticks=[])
            if panel == 1:
                axes.legend()
