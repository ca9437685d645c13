"""What `plan` returns."""

import dataclasses

from maintlog.fleet.inputs.parts import label
from maintlog.fleet.inputs.situation import Health
from maintlog.fleet.validation.results import PolicyCost, Result

REPAIR = "repair"
"""The action that renews an asset, whether or not it has failed."""
TRAVEL, WAIT = NOT_JOBS = ("travel", "wait")
"""The actions that are no work at an asset."""
DOWN, URGENT, PLANNED = 1, 2, 3
"""The priorities."""


@dataclasses.dataclass(frozen=True)
class Order:
    """One engineer's next piece of work; a row of `orders.csv`.

    Attributes:
        engineer: Their id in the crews, or their number from 1.
        asset: Where to go, or to be.
        action: `travel` to the asset, `repair` it, or `wait` there; or the kind of work that was
            asked for. All but `travel` and `wait` are jobs. Crews with shifts get only jobs.
        start: A date or a time on the readings' clock; where they have none, the time from now.
            With shifts it is ISO, to the minute, on the crews' own clocks.
        reason: Why, in words.
        period: The start, in periods from now. With shifts it is in days from today.
        periods: How long it takes; 0 for a short journey that fits into the period of its repair.
        component: That which is repaired, where assets have any.
        order: A job's id, which lasts from plan to plan. A job that is longer than a shift has an
            order for each stretch of work, and those after the first end in `/2`, `/3` and so on.
        end: When it is finished, in the form of `start`.
        priority: A job's: 1 if the asset is down, 2 if it was asked for or is overdue, else 3.
        saving: What a job is expected to save, against leaving the asset until it fails. For an
            asset that is down, it is the downtime in the rest of the look-ahead.
        origin: The asset from which a journey sets out.
    """

    engineer: int | str
    asset: str
    action: str
    start: str | float
    reason: str
    period: int
    periods: int
    component: str | None = None
    order: str | None = None
    end: str | float | None = None
    priority: int | None = None
    saving: float | None = None
    origin: str | None = None

    @property
    def label(self) -> str:
        """The asset's name, with that of any component."""
        return label(self.asset, self.component)

    @property
    def is_job(self) -> bool:
        """Whether it is work at the asset."""
        return self.action not in NOT_JOBS


@dataclasses.dataclass(frozen=True)
class Route:
    """One engineer's working day. Times are as in `Order`.

    Attributes:
        engineer: Their id in the crews.
        day: Its ISO date.
        start: When they set out.
        end: When they are back or, if they need not return, finish.
        distance: Driven, in the unit of the sites or the roads.
        orders: The ids of the day's orders, in turn.
        path: The x and y, or the longitude and latitude, of the start, each order's asset and any
            end. It is empty where there is no map.
        break_start: None if the day has no break.
        break_end: When that break is over.
    """

    engineer: int | str
    day: str
    start: str
    end: str
    distance: float
    orders: list[str]
    path: list[list[float]]
    break_start: str | None = None
    break_end: str | None = None


@dataclasses.dataclass(frozen=True)
class DayOff:
    """A day of the look-ahead on which an engineer is not at work.

    Attributes:
        engineer: Their id in the crews.
        day: Its ISO date.
        reason: `leave` or `day off`.
    """

    engineer: int | str
    day: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Unassigned:
    """A job that is due, or was asked for, but is not in the plan.

    Attributes:
        asset: Where it is.
        reason: Why it is left out, in words.
        cost: What its delay until after the look-ahead is expected to cost; None if unknown.
        action: As in `Order`.
        component: As in `Order`.
    """

    asset: str
    reason: str
    cost: float | None = None
    action: str = REPAIR
    component: str | None = None

    @property
    def label(self) -> str:
        """The asset's name, with that of any component."""
        return label(self.asset, self.component)


@dataclasses.dataclass(frozen=True)
class Change:
    """A job that is new, is gone, or has another day or engineer than in the last plan.

    Attributes:
        order: Its id.
        asset: Where it is.
        was: Its start in the last plan; None if it is new.
        now: Its start in this one; None if it is gone.
        reason: Why, in words.
        component: As in `Order`.
    """

    order: str
    asset: str
    was: str | float | None
    now: str | float | None
    reason: str
    component: str | None = None

    @property
    def label(self) -> str:
        """The asset's name, with that of any component."""
        return label(self.asset, self.component)


@dataclasses.dataclass(frozen=True)
class Down:
    """An asset that has failed.

    Attributes:
        asset: Its name.
        start: That of its repair, as in `Order`; None if no engineer gets to it.
        reason: What holds up the repair.
        component: That which has failed, where assets have any.
    """

    asset: str
    start: str | float | None
    reason: str
    component: str | None = None

    @property
    def label(self) -> str:
        """The asset's name, with that of any component."""
        return label(self.asset, self.component)


@dataclasses.dataclass(frozen=True)
class Plan:
    """What to do, and why.

    Attributes:
        orders: By time. Without shifts, each engineer has one for now.
        assets: The health of each site's asset, in order of name; or of each component's in turn.
        results: What the planner and simple rules are expected to cost; empty if too few assets
            have failed to tell. With shifts they come from renewal theory, and not from a replay.
        as_of: Now, where the readings share a clock.
        time_unit: That of the lengths of life.
        look_ahead: The periods that the orders cover.
        lives: How many the history has.
        failures: How many of them ended in a failure.
        censored: How many did not.
        refitted: Whether anything had to be learned anew.
        notes: What to know about the data and the results.
        report: The path of `report.html`; `orders.csv` is beside it.
        policy: Which of the `results` made the orders: `planner`, or a rule that beat it.
        down: The assets that have failed, the first to be repaired first.
        routes: With shifts, each engineer's days that have any work, by day.
        unassigned: The jobs that could not be fitted in, the dearest first.
        changes: Against the last plan in the same folder; empty if there was none.
        days_off: Where times are dates, those of each engineer.
    """

    orders: list[Order]
    assets: list[Health]
    results: list[Result] | list[PolicyCost]
    as_of: str | float | None
    time_unit: str
    look_ahead: int
    lives: int
    failures: int
    censored: int
    refitted: bool
    notes: list[str]
    report: str
    policy: str
    down: list[Down]
    routes: list[Route] = dataclasses.field(default_factory=list)
    unassigned: list[Unassigned] = dataclasses.field(default_factory=list)
    changes: list[Change] = dataclasses.field(default_factory=list)
    days_off: list[DayOff] = dataclasses.field(default_factory=list)
