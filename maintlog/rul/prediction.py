"""Each unit's remaining life and risk, as of its latest reading or of every one."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.io.spreadsheets.units import Amount, quantity
from maintlog.rul.data.lives import Lives, Schema, column_names
from maintlog.rul.data.present import Snapshot, at_every_row, at_present
from maintlog.rul.data.readings import Data, Layout
from maintlog.rul.distribution import Forecast
from maintlog.rul.model import Model, Models, read_for, restore_components

_DRIVERS = 3  # Few enough to read in one cell of a table.
_HORIZONS_IN_CAP = 10


@dataclasses.dataclass(frozen=True)
class Prediction:
    """One unit's forecast, in the time unit of the data.

    A length of life that equals the model's cap means at least that long.

    Attributes:
        unit: Its id.
        rul: The mean life left.
        low: The lower end of a 90% interval.
        high: Its upper end.
        capped: Whether the unit more likely than not lasts at least the cap.
        age: At the reading.
        last_reading: Its time, or its date.
        drivers: The sensors that most change the prediction, and by how much.
        note: What to know about this unit's data.
        time: That from which the life left counts.
        risk: The chance of failing within the horizon that was asked for.
        status: `working`, or `failed`, with no life left.
        component: That which is forecast; None where assets have none.
    """

    unit: str
    rul: float
    low: float
    high: float
    capped: bool
    age: float
    last_reading: float | str
    drivers: dict[str, float]
    note: str | None
    time: float | str
    risk: float
    status: str
    component: str | None = None


def predict(
    data: Data,
    model: Models,
    layout: Layout | None = None,
    *,
    within: Amount | None = None,
    every_row: bool = False,
) -> list[Prediction]:
    """Forecasts the remaining life of units in service.

    Args:
        data: Sensor readings, or a lifetime table whose `time` is each unit's age now. None if
            the `layout` has logs in their place.
        model: A trained model, one for each component, or the run directory.
        layout: What the file cannot say of itself.
        within: The horizon of `risk`, in the time unit or as `2d`; by default a tenth of the cap.
        every_row: Whether to answer at each reading, from it and earlier ones alone. Such
            answers have no drivers.

    Returns:
        A prediction for each unit, or each row, of each component in turn. A unit that has been
        renewed since its last reading is new.

    Raises:
        InputError: If the data is malformed, or lacks one of the model's inputs.
    """
    models = restore_components(model)
    shortest = min((one.problem for one in models.values()), key=lambda problem: problem.cap)
    within = choose_horizon(within, shortest.cap, shortest.schema)
    found: list[Prediction] = []
    for name, lives in read_for(models, data, layout).items():
        for snapshot in snapshots(models[name], lives, every_row):
            drivers = None if every_row else find_drivers(models[name], snapshot)
            found += describe(snapshot, snapshot.forecast, within, drivers)
    return found


def choose_horizon(within: Amount | None, cap: float, schema: Schema, period: float = 1) -> float:
    """In periods of so many time units: what was asked for, or else a round tenth of the cap."""
    if within is None:
        return float(f"{cap / period / _HORIZONS_IN_CAP:.1g}")
    asked = quantity(within, "--within")
    if asked.unit and not schema.time_unit:
        raise InputError(f"--within {within}: the times are not dates, so give a bare number")
    horizon = asked.to(schema.time_unit) / period if asked.unit else asked.value
    check_range("--within", horizon, 1e-9, 1e15)
    return horizon


def snapshots(model: Model, lives: Lives, every_row: bool) -> Iterator[Snapshot]:
    """The units at present, or at every row in as many parts as memory asks."""
    if every_row:
        yield from (at_every_row(model, batch) for batch in lives.batches())
    else:
        yield at_present(model, lives)


def describe(
    snapshot: Snapshot, forecast: Forecast, within: float, drivers: list[dict[str, float]] | None
) -> list[Prediction]:
    """The snapshot's rows, with its own `forecast` or one that has been moved on in time."""
    lives, rows, working = snapshot.lives, snapshot.rows, ~snapshot.down
    low, high = forecast.interval()
    shown = {time: lives.schema.show(time) for time in {*snapshot.time, *snapshot.last_reading}}
    fields_in_order = {
        "unit": lives.units[lives.life[rows]].tolist(),
        "rul": (forecast.rul * working).tolist(),
        "low": (low * working).tolist(),
        "high": (high * working).tolist(),
        "capped": ((forecast.quantile(0.5) >= forecast.cap) & working).tolist(),
        "age": lives.age[rows].tolist(),
        "last_reading": [shown[time] for time in snapshot.last_reading],
        "drivers": drivers or [{} for _ in rows],
        "note": snapshot.notes,
        "time": [shown[time] for time in snapshot.time],
        "risk": np.where(working, forecast.risk(within), 1).tolist(),
        "status": np.where(working, "working", "failed").tolist(),
        "component": [lives.component or None] * len(rows),
    }
    return [Prediction(*row) for row in zip(*fields_in_order.values(), strict=True)]


def find_drivers(model: Model, snapshot: Snapshot) -> list[dict[str, float]]:
    """For each row, the columns with the largest effects on its life."""
    inputs = snapshot.lives.schema.inputs
    columns = column_names(inputs)
    # A category's effect is the sum of its levels'.
    membership = np.array([[one.column == name for name in columns] for one in inputs], float)
    by_input = model.estimator.effects(model.weights, snapshot.lives, snapshot.rows)
    by_column = by_input @ membership.reshape(len(inputs), len(columns))
    by_column[snapshot.down] = 0
    strongest = np.argsort(-np.abs(by_column), axis=1, kind="stable")[:, :_DRIVERS]
    return [
        {columns[index]: float(effects[index]) for index in indices if effects[index]}
        for effects, indices in zip(by_column, strongest, strict=True)
    ]
