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

_MOST_PANELS = 12
_MOST_POINTS = 400


def plot_lives(
    path: PathLike, lives: Lives, model: Model, units: Sequence[str] | None = None
) -> None:
    """Predicted life by age, with its 90% interval: of `units`, or of the twelve most urgent."""
    current = lives.current
    if units:
        if absent := sorted(set(units) - set(lives.units)):
            raise InputError(f"{lives.origin}: has no unit {absent[0]!r}")
        shown = current[np.isin(lives.units[current], np.array(units, object))]
    else:
        shown = current[np.argsort(model.forecast(lives, lives.last[current]).rul)[:_MOST_PANELS]]
    across = min(len(shown), 4)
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
    """Predicted against observed risk, of the model and of age alone."""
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
    """Mean and deviation of the attention weights over each record's last 100 rows (Figure 3.4)."""
    estimator, lives = model.estimator, model.read(lives)
    if not isinstance(estimator, WindowModel) or not estimator.config.extractor.attention:
        raise InputError("this model has no attention layer; train with lstm-attention-paper")
    back = lives.last[lives.life] - np.arange(len(lives.age))
    rows = np.flatnonzero(back < 100)
    weights = estimator.attention(model.weights, lives, rows)
    steps = [weights[back[rows] == step] for step in range(back[rows].max() + 1)]
    extent = (0.5 - weights.shape[1], 0.5, -0.5, len(steps) - 0.5)
    with figure(path, 9, 4.5) as drawing:
        for axes, (title, summary) in zip(
            drawing.subplots(1, 2), (("mean", np.mean), ("standard deviation", np.std)), strict=True
        ):
            values = np.array([summary(step, axis=0) for step in steps])  # type: ignore[operator]
            drawing.colorbar(axes.imshow(values, aspect="auto", origin="lower", extent=extent))
            axes.set(title=title, xlabel="row in the window", ylabel="rows before the record's end")


def plot_shift(path: PathLike, source: Lives, target: Lives) -> None:
    """Histograms of the inputs that differ most, each fleet scaled to 0..1 (Figure 4.4)."""
    fleets = [Scaler.fit(lives.values, "minmax")(lives.values) for lives in (source, target)]
    levels = np.linspace(0.05, 0.95, 19)
    distance = np.abs(
        np.subtract(*(np.quantile(values, levels, axis=0) for values in fleets))
    ).mean(0)
    varying = np.flatnonzero(np.ptp(fleets[0], axis=0) * np.ptp(fleets[1], axis=0))
    with figure(path, 12, 7) as drawing:
        for panel, column in enumerate(varying[np.argsort(-distance[varying])][:_MOST_PANELS], 1):
            axes, one = drawing.add_subplot(3, 4, panel), source.schema.inputs[column]
            for values, label in zip(fleets, ("source", "target"), strict=True):
                axes.hist(values[:, column], 40, range=(0, 1), density=True, alpha=0.5, label=label)
            axes.set(title=" ".join(filter(None, (one.column, one.level))), yticks=[])
            if panel == 1:
                axes.legend()
