"""What each engineer could do at each site in a day with no other work."""

from typing import NamedTuple

import numpy as np

from maintlog.fleet.inputs.territory import Territory

_LEAST_DAILY_HOURS = 2  # With less time on site, a job is not worth spreading over several days.
_SLACK = 1e-6  # Hours. It keeps a job that just fits from failing by a rounding.


class Reach(NamedTuple):
    """Each field is `[M, K]`, for parts and engineers. Nobody has time where they lack the skill.

    Attributes:
        round_trip: The distance from home to the site, and on to the route's end.
        driving: Its hours.
        unbroken: The longest job that fits without a pause.
        stretches: `[M, K, 2, 2]`: when work on a longer job begins and ends, before the break and
            after it. Either may be of no length.
    """

    round_trip: np.ndarray
    driving: np.ndarray
    unbroken: np.ndarray
    stretches: np.ndarray

    @staticmethod
    def of(territory: Territory) -> "Reach":
        """Within shifts, breaks and opening hours."""
        crews, parts = territory.crews, territory.parts
        site = parts.place[:, None]
        round_trip = territory.distance(crews.start, site) + territory.distance(site, crews.end)
        outward, back = territory.hours(crews.start, site), territory.hours(site, crews.end)
        driving = outward + back
        can_go = territory.skilled & np.isfinite(driving) & (round_trip <= crews.max_distance)
        outward, back = np.where(can_go, outward, 0), np.where(can_go, back, 0)

        begin = np.maximum(crews.shift_start + outward, parts.opens[:, None])
        leave_by = np.minimum(crews.shift_end, begin - outward + crews.max_duration) - back
        finish = np.minimum(leave_by, parts.closes[:, None])

        def before_break(break_start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            end = np.minimum(np.minimum(break_start, leave_by - crews.break_length), finish)
            return begin, np.maximum(end, begin)

        def after_break(break_start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rested = np.maximum(crews.shift_start + outward, break_start) + crews.break_length
            resumed = np.maximum(rested, begin)
            return resumed, np.maximum(finish, resumed)

        extremes = np.array([before_break(crews.break_latest), after_break(crews.break_earliest)])
        middle = np.minimum((crews.break_earliest + crews.break_latest) / 2, crews.shift_end)
        stretches = np.array([before_break(middle), after_break(middle)]) * can_go
        return Reach(
            round_trip=round_trip,
            driving=driving,
            unbroken=np.diff(extremes, axis=1).max(axis=(0, 1)) * can_go,
            stretches=stretches.transpose(2, 3, 0, 1),
        )

    def take(self, parts: np.ndarray) -> "Reach":
        """That of `J` jobs, at these parts."""
        return Reach._make(table[parts] for table in self)

    @property
    def daily(self) -> np.ndarray:
        """The hours of a day on a long job; 0 where they are too few to be worth the drive."""
        hours = np.diff(self.stretches).sum(axis=(2, 3))
        return np.where(hours >= _LEAST_DAILY_HOURS, hours, 0)

    def fits(self, hours: np.ndarray) -> np.ndarray:
        """Whether jobs of `[M]` hours could be done in one go."""
        return hours[:, None] <= self.unbroken + _SLACK

    def is_long(self, hours: np.ndarray) -> np.ndarray:
        """`bool[M]`: whether they can be done, but only with pauses."""
        return np.logical_and(~self.fits(hours).any(axis=1), self.daily.any(axis=1))

    def may_take(self, hours: np.ndarray) -> np.ndarray:
        """Who could do them, in one go or else with pauses."""
        return np.where(self.is_long(hours)[:, None], self.daily > 0, self.fits(hours))

    def first_stretch(self, hours: np.ndarray) -> np.ndarray:
        """`[M]`: a job's hours; or of a long one, as many as all who may take it can do at once."""
        shortest = self.unbroken.min(axis=1, where=self.daily > 0, initial=np.inf)
        return np.where(self.is_long(hours), shortest - _SLACK, hours)

    def further_days(self, hours: np.ndarray) -> np.ndarray:
        """The working days that they take after their first."""
        daily = self.daily
        days = np.ceil(hours[:, None] / np.where(daily > 0, daily, np.inf) - _SLACK)
        return np.where(self.is_long(hours)[:, None], np.maximum(days - 1, 0), 0).astype(np.int32)
