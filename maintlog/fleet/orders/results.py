"""What `plan` returns."""

import dataclasses

from maintlog.fleet.inputs.situation import Health
from maintlog.fleet.validation.results import Result


@dataclasses.dataclass(frozen=True)
class Order:
    """`action` is `travel` to `asset`, `repair` it, or `wait` there.

    Attributes:
        start: A date or a time on the readings' clock; where they have none, the time from now.
        period: The same, in periods from now.
        periods: How long it takes.
    """

    engineer: int | str
    asset: str
    action: str
    start: str | float
    reason: str
    period: int
    periods: int


@dataclasses.dataclass(frozen=True)
class Down:
    """An asset that has failed: when its repair starts, if within the look-ahead, and why then."""

    asset: str
    start: str | float | None
    reason: str


@dataclasses.dataclass(frozen=True)
class Plan:
    """What to do, and why.

    Attributes:
        results: What the planner and simple rules are expected to cost.
        as_of: Now, where the readings share a clock.
        look_ahead: In periods.
        refitted: Whether anything had to be learned anew.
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
