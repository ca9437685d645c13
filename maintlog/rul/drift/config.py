"""Settings of the drift networks."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Ge, Le, MaxLen

from maintlog.agents.optimiser import Adam
from maintlog.core.settings import Count, NonNegative, Settings, Size, Width


@dataclasses.dataclass(frozen=True)
class DriftSettings(Settings):
    """What `HistoryConfig` and `SurvivalConfig` share. Each documents it."""

    members: Annotated[int, Ge(2), Le(100)] = 8
    widths: Annotated[tuple[Width, ...], MaxLen(8)] = (48, 48)
    noise: NonNegative = 0.2
    stretch: Annotated[float, Ge(0), Le(3)] = 0.35
    batch: Size = 256
    samples: Count = 800_000
    adam: Adam = Adam(learning_rate=4e-3, decay=0.03, max_norm=1.0)


@dataclasses.dataclass(frozen=True)
class HistoryConfig(DriftSettings):
    """The drift networks alone: an ensemble on summaries of each unit's whole history.

    Attributes:
        members: Each is trained without its own fold of the lives, and calibrated on that fold.
        widths: Of each network's hidden layers.
        noise: The standard deviation of the noise added to the sensors' summaries in training.
        stretch: The most by which training slows time down or speeds it up, as a logarithm.
        batch: Examples in each gradient step.
        samples: The budget where none is given. All members learn from each sample.
        adam: The optimiser.
        method: Names this config in a TOML file.
    """

    method: Literal["history"] = "history"
