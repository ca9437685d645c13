"""A network of assets as users describe it, with every check on it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le, Len, MinLen
from pydantic import Discriminator, Strict, Tag

from maintlog.core.geometry import great_circle, straight
from maintlog.core.settings import Positive, Settings
from maintlog.dispatch.wear import sojourns
from maintlog.dispatch.wear.sojourns import Distribution

MOST_ASSETS = 5_000  # Their travel times take 100 MB, for each episode that is being played.

_MOST_PERIODS = 100_000
_TRAVEL_DECIMALS = 9  # Rounding to these keeps 0.3 / 0.1 from becoming 4 periods.

Cost = Annotated[float, Strict(), Ge(0), Le(1e12)]
Duration = Annotated[int, Ge(1), Le(_MOST_PERIODS)]
Advance = Annotated[
    Annotated[float, Strict(), Ge(0), Le(1), Tag("probability")]
    | Annotated[Distribution, Tag("distribution")],
    Discriminator(
        lambda value: "distribution" if isinstance(value, dict | Distribution) else "probability"
    ),
]


@dataclasses.dataclass(frozen=True)
class Asset(Settings):
    """One asset. State 0 is new, and state `len(advance)` is failed.

    Attributes:
        name: Unique in its network.
        advance: For each state but the last, the chance per period of moving on, or the
            `Distribution` of the stay.
        pm_cost: The cost of a preventive repair.
        cm_cost: The cost of a corrective repair.
        downtime_cost: The cost of each period spent failed or under repair.
        alert_state: Reaching this state raises the alert.
        pm_time: The periods that a preventive repair takes.
        cm_time: The periods that a corrective repair takes.
        x: With `y`, its place on a plane, for a network with a `speed`.
        y: In the same unit as `x`.
        lat: With `lon`, its place on the globe instead, in degrees north.
        lon: In degrees east.
    """

    name: Annotated[str, MinLen(1)]
    advance: Annotated[tuple[Advance, ...], Len(2, 100)]
    pm_cost: Cost
    cm_cost: Cost
    downtime_cost: Cost
    alert_state: int = 1
    pm_time: Duration = 1
    cm_time: Duration = 1
    x: float | None = None
    y: float | None = None
    lat: Annotated[float, Ge(-90), Le(90)] | None = None
    lon: Annotated[float, Ge(-180), Le(360)] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.alert_state < len(self.advance):
            raise ValueError(
                f"alert_state of {self.name!r} must be from 1 to {len(self.advance) - 1}, "
                "between new and failed"
            )

    def hidden_stays(self) -> list[np.ndarray]:
        """Describes the wear as it is.

        Returns:
            For each state before failure, the chance of leaving it by the periods spent there. The
            last entry of each array holds for all later ages.
        """
        return [sojourns.hazards(sojourn) for sojourn in self.advance]

    def observed_stays(self) -> list[np.ndarray]:
        """Describes the wear as it is seen.

        Returns:
            Two arrays like those of `hidden_stays`: for being healthy, and for being in alert.
        """
        hidden = self.hidden_stays()
        healthy = sojourns.in_series(hidden[: self.alert_state])
        alert = sojourns.in_series(hidden[self.alert_state :])
        return [healthy, alert]


@dataclasses.dataclass(frozen=True)
class Network(Settings):
    """Assets, the travel between them, and the engineers.

    Attributes:
        assets: From 1 to 5,000. Their order is that of all arrays.
        travel: `[from][to]`, in whole periods. Or give `speed`, and each asset's coordinates.
        speed: Distance per period: km for `lat` and `lon`. Travel is rounded up.
        discount: The discount factor per period.
        engineers: The size of the crew.
        start: Where the engineers begin: one asset's name for all, or one each. By default the
            first asset.
        travel_cost: The cost of each period that an engineer spends travelling.
    """

    assets: Annotated[tuple[Asset, ...], Len(1, MOST_ASSETS)]
    travel: tuple[tuple[Annotated[int, Ge(0), Le(_MOST_PERIODS)], ...], ...] | None = None
    speed: Positive | None = None
    discount: Annotated[float, Gt(0), Le(0.9999)] = 0.99
    engineers: Annotated[int, Ge(1), Le(MOST_ASSETS)] = 1
    start: tuple[str, ...] = ()
    travel_cost: Cost = 0.0

    def __post_init__(self) -> None:
        for index, name in enumerate(self.names):
            if self.positions[name] != index:
                raise ValueError(f"two assets are named {name!r}")
        if len(self.start) not in (0, 1, self.engineers):
            raise ValueError(f"start names {len(self.start)} assets for {self.engineers} engineers")
        if unknown := [name for name in self.start if name not in self.positions]:
            raise ValueError(f"start: unknown asset {unknown[0]!r}")
        if (self.travel is None) == (self.speed is None):
            raise ValueError("give either a travel matrix, or a speed and each asset's coordinates")
        for index, periods in enumerate(self.travel_times.diagonal()):
            if periods:
                raise ValueError(
                    f"travel[{index}][{index}] must be 0: it is from an asset to itself"
                )

    @functools.cached_property
    def names(self) -> list[str]:
        """The `M` assets' names, in order."""
        return [asset.name for asset in self.assets]

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        """Each asset's index, by its name."""
        return {name: index for index, name in enumerate(self.names)}

    @functools.cached_property
    def travel_times(self) -> np.ndarray:
        """`int32[M, M]`, the periods from one asset to another: at least one for any move."""
        periods = self._travel_at_speed() if self.travel is None else self._square(self.travel)
        is_move = 1 - np.eye(len(self.assets))
        return np.maximum(periods, is_move).astype(np.int32)

    def locations(self, at: Sequence[str] | None = None) -> np.ndarray:
        """Places the engineers.

        Args:
            at: Assets' names, which are repeated to fill the crew. By default `start`.

        Returns:
            `int32[K]`, the index of each engineer's asset.
        """
        places = [self.positions[name] for name in at or self.start] or [0]
        return np.resize(np.array(places, np.int32), self.engineers)

    def _square(self, travel: Sequence[Sequence[int]]) -> np.ndarray:
        assets = len(self.assets)
        if len(travel) != assets:
            raise ValueError(f"travel has {len(travel)} rows for {assets} assets")
        for index, row in enumerate(travel):
            if len(row) != assets:
                raise ValueError(
                    f"travel is ragged: travel[{index}] has {len(row)} entries for {assets} assets"
                )
        return np.array(travel)

    def _travel_at_speed(self) -> np.ndarray:
        periods = np.ceil((self._distances() / self.speed).round(_TRAVEL_DECIMALS))
        if not periods.max() <= _MOST_PERIODS:
            raise ValueError(
                f"at this speed a journey passes the limit of {_MOST_PERIODS:,} periods"
            )
        return periods

    def _distances(self) -> np.ndarray:
        axes = ("lat", "lon") if self.assets[0].lat is not None else ("x", "y")
        for asset in self.assets:
            if any(getattr(asset, axis) is None for axis in axes):
                raise ValueError(
                    f"asset {asset.name!r} needs {' and '.join(axes)} to go with speed"
                )
        points = np.array([[getattr(asset, axis) for axis in axes] for asset in self.assets], float)
        distance = straight if axes == ("x", "y") else great_circle
        return distance(points[:, None], points)
