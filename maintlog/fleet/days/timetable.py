"""Each engineer's visits on each day, and the time that they leave for more."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maintlog.fleet.days.roster import Roster
from maintlog.fleet.inputs.territory import Territory, take_crews
from maintlog.routing.problem.crews import Crews

MINUTE = 1 / 60
"""In hours. Times are given to this."""

_ROUNDING = 1e-6  # Hours.


class Shift(NamedTuple):
    """One engineer's day. They sort by day."""

    day: int
    engineer: int


class Visit(NamedTuple):
    """Work at one site. Times are hours from the midnight of its shift's day.

    Attributes:
        job: Its index in the workload.
        place: Its site's, in the territory.
        start: Of the work.
        end: Of the work.
        order: The id that it already has, as that of a job under way; else empty.
    """

    job: int
    place: int
    start: float
    end: float
    order: str = ""


@dataclasses.dataclass
class Timetable:
    """Visits are added to each shift in order of time.

    Attributes:
        territory: Its crews are the engineers.
        roster: It goes on past the look-ahead, for long jobs.
        now: In hours from today's midnight. No further journey begins sooner.
        visits: By shift.
        breaks: When each begins, where the route search has settled that.
    """

    territory: Territory
    roster: Roster
    now: float
    visits: dict[Shift, list[Visit]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )
    breaks: dict[Shift, float] = dataclasses.field(default_factory=dict)

    def path(self, shift: Shift) -> np.ndarray:
        """The places of its start, its visits and its end."""
        crews, sites = self.territory.crews, [visit.place for visit in self.visits[shift]]
        return np.array([crews.start[shift.engineer], *sites, crews.end[shift.engineer]])

    def span(self, shift: Shift) -> tuple[float, float]:
        """When a shift with visits sets out, and when it ends."""
        path, visits = self.path(shift), self.visits[shift]
        driving = self.territory.hours(path[:-1], path[1:])
        leaves, returns = visits[0].start - driving[0], visits[-1].end + driving[-1]
        if (rest := self.break_start(shift)) is not None:
            length = self.territory.crews.break_length[shift.engineer]
            if rest < visits[0].start:
                leaves = min(leaves - length, rest)
            elif rest > visits[-1].start:
                returns = max(returns, rest) + length
        return max(leaves, self.roster.start[shift]), returns

    def break_start(self, shift: Shift) -> float | None:
        """As the search has put it, or else in the first pause between visits that is so long."""
        if shift in self.breaks:
            return self.breaks[shift]
        crews = self.territory.crews
        length, earliest = crews.break_length[shift.engineer], crews.break_earliest[shift.engineer]
        for before, after in itertools.pairwise(self.visits[shift] if length else ()):
            driving = self.territory.hours(np.array(before.place), np.array(after.place))
            start = max(before.end, earliest)
            if max(start, before.end + driving) + length <= after.start + MINUTE:
                return start
        return None

    def distance(self, shift: Shift) -> float:
        """Of its whole route."""
        path = self.path(shift)
        return float(self.territory.distance(path[:-1], path[1:]).sum())

    def spare_hours(self, days: int) -> np.ndarray:
        """`[days, K]`: the time in each shift that is neither work, driving nor the break."""
        roster = self.roster
        spare = (roster.end - roster.start - self.territory.crews.break_length)[:days]
        spare[0] -= np.maximum(self.now - roster.start[0], 0)
        for shift, visits in self.visits.items():
            if visits and shift.day < days:
                path = self.path(shift)
                spare[shift] -= self.territory.hours(path[:-1], path[1:]).sum()
                spare[shift] -= sum(visit.end - visit.start for visit in visits)
        return spare

    def remainders(self, days: int, tolls: np.ndarray) -> tuple[list[Shift], Crews | None]:
        """The shifts that have time left. Each goes on from its last visit, as a vehicle."""
        shifts = list(map(Shift._make, np.argwhere(self.roster.is_working[:days]).tolist()))
        terms = {shift: self._remainder(shift) for shift in shifts}
        shifts = [shift for shift in shifts if terms[shift]["shift_start"] < self.roster.end[shift]]
        if not shifts:
            return [], None
        engineers = np.array([shift.engineer for shift in shifts])
        fields = {name: [terms[shift][name] for shift in shifts] for name in terms[shifts[0]]}
        return shifts, take_crews(
            self.territory.crews, engineers, **fields, distance_cost=tolls[engineers]
        )

    def stretches(
        self, daily: np.ndarray, hours: float, first: Shift, not_before: float, taken: set[Shift]
    ) -> list[tuple[Shift, float, float]]:
        """When a long job would be worked on, in the engineer's free days from `first` on.

        Args:
            daily: `[2, 2]`, the two stretches of a day at its site, as `Reach` has them.
            hours: Of work.
            first: No earlier shift is used.
            not_before: The earliest start in that shift.
            taken: Shifts that are kept for other work.

        Returns:
            Each stretch's shift, start and end; nothing if the roster ends first.
        """
        found = []
        for shift in self._whole_free_shifts(first):
            for start, end in daily.tolist() if shift not in taken else ():
                start = max(start, not_before) if shift == first else start
                if end - start >= min(hours, MINUTE):
                    found.append((shift, start, min(end, start + hours)))
                    hours -= end - start
                if hours <= _ROUNDING:
                    return found
        return []

    def _whole_free_shifts(self, first: Shift) -> Iterator[Shift]:
        crews, roster, engineer = self.territory.crews, self.roster, first.engineer
        is_whole = roster.start[:, engineer] == crews.shift_start[engineer]
        is_whole &= roster.end[:, engineer] == crews.shift_end[engineer]
        is_whole[0] &= self.now <= crews.shift_start[engineer]
        shifts = (Shift(day, engineer) for day in np.flatnonzero(is_whole).tolist())
        return (shift for shift in shifts if shift >= first and not self.visits[shift])

    def _remainder(self, shift: Shift) -> dict[str, float]:
        """Its fields of `Crews`."""
        crews, engineer, visits = self.territory.crews, shift.engineer, self.visits[shift]
        path, end = self.path(shift)[:-1], self.roster.end[shift]
        start = max(self.roster.start[shift], 0 if shift.day else self.now)
        start = max(start, visits[-1].end) if visits else start
        on_duty = start - self.span(shift)[0] if visits else 0
        driven = self.territory.distance(path[:-1], path[1:]).sum() if visits else 0
        length = crews.break_length[engineer]
        has_break = start <= crews.break_latest[engineer] and self.break_start(shift) is None
        has_break &= max(start, crews.break_earliest[engineer]) + length <= end
        return {
            "start": path[-1],
            "shift_start": start,
            "shift_end": end,
            "break_length": length * has_break,
            "max_duration": max(crews.max_duration[engineer] - on_duty, 0),
            "max_distance": max(crews.max_distance[engineer] - driven, 0),
            "fixed_cost": 0 if visits else crews.fixed_cost[engineer],
        }
