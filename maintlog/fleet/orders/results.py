"""What `plan` returns."""

import dataclasses

from maintlog.fleet.inputs.parts import label
from maintlog.fleet.inputs.situation import Health
from maintlog.fleet.validation.results import Result


@dataclasses.dataclass(frozen=True)
class Order:
    """One engineer's next piece of work; a row of `orders.csv`.

    Attributes:
        engineer: Their id in the crews, or their number from 1.
        asset: Where to go, or to be.
        action: `travel` to the asset, `repair` it, or `wait` there.
        start: A date or a time on the readings' clock; where they have none, the time from now.
        reason: Why, in words.
        period: The start, in periods from now.
        periods: How long it takes; 0 for a short journey that fits into the period of its repair.
        component: That which is repaired, where assets have any.
    """

    engineer: int | str
    asset: str
    action: str
    start: str | float
    reason: str
    period: int
    periods: int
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
        orders: By time. Each engineer has one for now.
        assets: The health of each site's asset, in order of name; or of each component's in turn.
        results: What the planner and simple rules are expected to cost; empty if too few assets
            have failed to tell.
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
    """

    orders: list[Order]
    assets: list[Health]
    results: list[Result]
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
