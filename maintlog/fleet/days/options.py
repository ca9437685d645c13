"""Checks the options of `plan` and `backtest` whose meaning depends on the crews' shifts."""

from maintlog.core.errors import InputError, check_range
from maintlog.fleet.inputs.territory import MOST_MONEY, Roadways
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.units import Amount

LOOK_AHEAD = 14
"""In days, by default."""

_MOST_DAYS = 366
_MOST_SHIFTS = 4096  # In one problem. Each has a cost for each job.


def choose_look_ahead(days: int | None, engineers: int) -> int:
    """Refuses one with too many shifts for a routing problem."""
    days = LOOK_AHEAD if days is None else days
    most = min(_MOST_DAYS, _MOST_SHIFTS // engineers)
    check_range(f"with {engineers} on shifts, the look-ahead in days", days, 1, most)
    return days


def refuse_with_shifts(
    travel_cost: Amount, policy: object, replay_lives: int | None, move_cost: float | None
) -> None:
    """Refuses what is only for crews that stay out, and a `move_cost` that makes no sense."""
    if units.quantity(travel_cost, "the travel cost").value:
        raise InputError("crews with shifts pay --distance-cost, and not --travel-cost")
    if policy != "scheduler":
        raise InputError("crews with shifts are planned by the route search; leave out --policy")
    if replay_lives is not None:
        raise InputError("--replay-lives is for crews without shifts; leave it out")
    check_range("the move cost", move_cost or 0, 0, MOST_MONEY)


def refuse_without_shifts(roadways: Roadways, **others: object) -> None:
    """Refuses any of the `roadways` but a speed, and any of these `others` that is given."""
    for name, value in (roadways._replace(speed=None)._asdict() | others).items():
        if value is not None:
            raise InputError(
                f"--{name.replace('_', '-')} is for working days here: give --crews with the "
                "columns shift_start and shift_end"
            )
