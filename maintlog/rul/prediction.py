"""Each unit's remaining life, as of its latest reading."""

import dataclasses

import numpy as np

from maintlog.io import dates
from maintlog.io.files import PathLike
from maintlog.io.tables import Source
from maintlog.rul.lives import Lives
from maintlog.rul.model import Model, restore
from maintlog.rul.readings import Layout

_DRIVERS = 3


@dataclasses.dataclass(frozen=True)
class Prediction:
    """In the time unit of the data. A value equal to the model's cap means at least that long.

    Attributes:
        low: With `high`, a 90% interval.
        capped: Whether the unit more likely than not lasts at least the cap.
        last_reading: Its time, or its date.
        drivers: The sensors that most change the prediction, and by how much.
        note: What to know about this unit's data.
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


def predict(
    data: Source | Lives, model: Model | PathLike, layout: Layout | None = None
) -> list[Prediction]:
    """One prediction for every unit. A unit renewed since its last reading is taken to be new."""
    model = restore(model)
    read = model.read(data, layout)
    lives, rows = present(read)
    forecast = model.forecast(lives, rows)
    low, high = forecast.interval()
    capped = forecast.quantile(0.5) >= forecast.cap
    columns = list(dict.fromkeys(one.column for one in lives.schema.inputs))
    belongs = np.array(
        [[one.column == name for name in columns] for one in lives.schema.inputs], float
    )
    effects = model.estimator.effects(model.weights, lives, rows) @ belongs.reshape(
        len(belongs), len(columns)
    )
    strongest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :_DRIVERS]
    unseen = ~np.logical_or.reduceat(~np.isnan(lives.values), lives.starts[:-1])
    show = dates.show if lives.schema.time_unit else float

    def note(index: int, life: int) -> str | None:
        if not np.isnan(read.renewed[life]):
            return f"renewed at {show(read.renewed[life])}, with no readings since"
        blank = dict.fromkeys(
            lives.schema.inputs[one].column for one in np.flatnonzero(unseen[life])
        )
        return f"no values of {', '.join(blank)}" if blank else None

    return [
        Prediction(
            unit=lives.units[life],
            rul=float(forecast.rul[index]),
            low=float(low[index]),
            high=float(high[index]),
            capped=bool(capped[index]),
            age=float(lives.age[rows[index]]),
            last_reading=show(read.time[read.last[life]]),
            drivers={
                columns[one]: float(effects[index, one])
                for one in strongest[index]
                if effects[index, one]
            },
            note=note(index, life),
        )
        for index, life in enumerate(lives.current)
    ]


def present(lives: Lives) -> tuple[Lives, np.ndarray]:
    """The lives and each unit's latest row. A life that the log has ended is blank and new."""
    current = lives.current
    over = current[~np.isnan(lives.renewed[current])]
    if len(over):
        blank = np.isin(lives.life, over)
        lives = lives.replace(
            values=np.where(blank[:, None], np.nan, lives.values),
            age=np.where(blank, 0, lives.age),
            age_known=lives.age_known | np.isin(np.arange(len(lives)), over),
        )
    return lives, lives.starts[current + 1] - 1
