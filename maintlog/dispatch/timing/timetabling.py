"""Fits visits into engineers' calendars, by cheapest insertion and relocation.

Journeys and repairs go on only in working periods. So each round is timed on its engineer's own
clock, which counts those periods alone, and on which every duration is a plain shift. Dynamic
programming from both ends of a round then prices every insertion at once.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_MOST_PASSES = 6  # Over all visits. Later ones seldom move any.
_NEAREST_ROUNDS = 6  # Into which a visit is tried. Others pass too far from it.
_LEAST_GAIN = 1e-6  # As a share of the cost, so that rounding moves nothing.


class Visits(NamedTuple):
    """`J` visits to be made by `K` engineers, starting within `H` periods.

    Attributes:
        asset: `[J]`, where each is made.
        duration: `[J]`, in working periods.
        start_cost: `[J, H]`, of starting in each period; infinite where that is not allowed.
        engineer_cost: `[J, K]`, of being made by each; likewise.
        pause_cost: `[J]`, of each period for which it stands unfinished while its engineer is off.
        omission_cost: `[J]`, of not being made.
    """

    asset: np.ndarray
    duration: np.ndarray
    start_cost: np.ndarray
    engineer_cost: np.ndarray
    pause_cost: np.ndarray
    omission_cost: np.ndarray


class Logistics(NamedTuple):
    """`K` engineers among `M` assets.

    Attributes:
        location: `[K]`, the asset where each begins.
        working: For each, the rising periods in which they can travel or repair.
        travel: `[M, M]`, in working periods.
        site: `[M]`, the same number for assets in one place. A journey to another pays at least
            one period's toll.
        toll: The cost of a period's travel.
    """

    location: np.ndarray
    working: list[np.ndarray]
    travel: np.ndarray
    site: np.ndarray
    toll: float

    def fare(self, origin: np.ndarray | int, destination: np.ndarray | int) -> np.ndarray:
        """The toll of journeys."""
        is_elsewhere = self.site[origin] != self.site[destination]
        return self.toll * np.maximum(self.travel[origin, destination], is_elsewhere)


class Round:
    """One engineer's `N` visits in a fixed order, each at its best time.

    Attributes:
        engineer: Their position in the crew.
        order: The visits' indices.
        cost: Of their times, their engineer and the journeys.
    """

    def __init__(
        self, visits: Visits, logistics: Logistics, engineer: int, order: Iterable[int]
    ) -> None:
        self.order = list(order)
        self._visits, self._logistics, self.engineer = visits, logistics, engineer
        self._working = logistics.working[engineer]
        # The `W` ticks of the engineer's clock at which a visit may start.
        self._ticks = np.arange(np.searchsorted(self._working, visits.start_cost.shape[1]))
        self._places = np.append(logistics.location[engineer], visits.asset[self.order])
        self._journeys = logistics.travel[self._places[:-1], self._places[1:]]
        self._fares = logistics.fare(self._places[:-1], self._places[1:])
        self._costs = self._costs_by_tick(self.order)
        self._durations = visits.duration[self.order]
        self._before, self._after = self._forwards(), self._backwards()
        first_arrival = min(self._journeys[0], len(self._ticks)) if self.order else 0
        self.cost = float(self._after[0, first_arrival] + self._fares.sum())

    def changed(self, order: Iterable[int]) -> "Round":
        """The same engineer's round of other visits."""
        return Round(self._visits, self._logistics, self.engineer, order)

    def fare_to(self, asset: int) -> float:
        """The toll from the nearest place on the round."""
        return float(self._logistics.fare(self._places, asset).min())

    def cheapest_insertion(self, visit: int) -> tuple[float, int]:
        """What one more visit adds to the cost, and its position."""
        travel, fare = self._logistics.travel, self._logistics.fare
        asset, following = self._visits.asset[visit], self._places[1:]
        departure = self._ticks - travel[self._places, asset][:, None]
        onward = self._visits.duration[visit] + np.append(travel[asset, following], 0)
        next_arrival = np.minimum(self._ticks + onward[:, None], len(self._ticks))
        by_start = (
            np.where(departure < 0, np.inf, np.take_along_axis(self._before, departure.clip(0), 1))
            + self._costs_by_tick([visit])
            + np.take_along_axis(self._after, next_arrival, 1)
        )
        detour = fare(self._places, asset) + np.append(fare(asset, following) - self._fares, 0)
        totals = by_start.min(axis=1, initial=np.inf) + self._fares.sum() + detour
        return float(totals.min() - self.cost), int(totals.argmin())

    def starts(self) -> list[int]:
        """For each visit, the index of its first period among the engineer's working ones."""
        starts, free = [], 0
        for position, (journey, duration) in enumerate(
            zip(self._journeys, self._durations, strict=True)
        ):
            arrival = free + journey
            starts.append(int(arrival + self._from_start(position, self._after)[arrival:].argmin()))
            free = starts[-1] + duration
        return starts

    def _costs_by_tick(self, visits: list[int]) -> np.ndarray:
        """`[len(visits), W]`, of starting at each tick."""
        own, working = self._visits, self._working
        first_period = working[self._ticks]
        duration = own.duration[visits, None]
        last_tick = self._ticks + duration - 1
        pause = working.take(last_tick, mode="clip") - first_period - (duration - 1)
        cost = own.start_cost[visits][:, first_period] + own.pause_cost[visits, None] * pause
        cost += own.engineer_cost[visits, self.engineer, None]
        return np.where(last_tick < len(working), cost, np.inf)

    def _forwards(self) -> np.ndarray:
        """`[N + 1, W]`: the least cost of the first visits, if they must be over by each tick."""
        before = np.zeros((len(self.order) + 1, len(self._ticks)))
        for position, cost in enumerate(self._costs):
            by_start = _delayed(before[position], self._journeys[position]) + cost
            started_by = np.minimum.accumulate(by_start)
            before[position + 1] = _delayed(started_by, self._durations[position])
        return before

    def _backwards(self) -> np.ndarray:
        """`[N + 1, W + 1]`: the least cost of the visits from each on, by the tick of arrival.

        The last tick stands for any that is too late.
        """
        after = np.zeros((len(self.order) + 1, len(self._ticks) + 1))
        for position in reversed(range(len(self.order))):
            by_start = np.append(self._from_start(position, after), np.inf)
            after[position] = np.minimum.accumulate(by_start[::-1])[::-1]
        return after

    def _from_start(self, position: int, after: np.ndarray) -> np.ndarray:
        """`[W]`: the least cost of a visit and all that follow it, by its start."""
        onward = self._durations[position] + self._journeys[position + 1 : position + 2].sum()
        return self._costs[position] + after[position + 1].take(self._ticks + onward, mode="clip")


class Timetable:
    """A round for each engineer. A visit that is in none is left out.

    It begins with the given `orders` of visits, but for those that cannot be timed.

    Attributes:
        rounds: By engineer.
    """

    def __init__(self, visits: Visits, logistics: Logistics, orders: Iterable[list[int]]) -> None:
        self._visits = visits
        rounds = [Round(visits, logistics, *own) for own in enumerate(orders)]
        self.rounds = [own if own.cost < np.inf else own.changed([]) for own in rounds]

    def improve(self, sequence: list[int]) -> None:
        """Inserts or moves the visits in that `sequence`, again and again while any move pays."""
        for _ in range(_MOST_PASSES):
            moved = [self._relocate(visit) for visit in sequence]
            if not any(moved):
                break

    @property
    def left_out(self) -> list[int]:
        """The visits that nobody makes."""
        made = {visit for own in self.rounds for visit in own.order}
        return [visit for visit in range(len(self._visits.asset)) if visit not in made]

    @property
    def cost(self) -> float:
        """Of the rounds, and of what is left out."""
        omitted = self._visits.omission_cost[self.left_out].sum()
        return sum(own.cost for own in self.rounds) + float(omitted)

    def _relocate(self, visit: int) -> bool:
        """Puts a visit where it costs least, and says whether that is anywhere new."""
        rounds, omission = list(self.rounds), self._visits.omission_cost[visit]
        present_cost = omission
        for engineer, own in enumerate(rounds):
            if visit in own.order:
                rounds[engineer] = own.changed(other for other in own.order if other != visit)
                present_cost = own.cost - rounds[engineer].cost
        insertions = {
            engineer: rounds[engineer].cheapest_insertion(visit)
            for engineer in self._candidates(visit)
        }
        engineer = min(insertions, key=insertions.__getitem__)
        added_cost, position = insertions[engineer]
        least_gain = _LEAST_GAIN * (1 + abs(present_cost))
        if not min(added_cost, omission) < present_cost - least_gain:
            return False
        if added_cost <= omission:
            order = rounds[engineer].order
            rounds[engineer] = rounds[engineer].changed(
                [*order[:position], visit, *order[position:]]
            )
        self.rounds = rounds
        return True

    def _candidates(self, visit: int) -> list[int]:
        """The engineers to try: first those whom it prefers, and among equals the nearest."""
        engineers = range(len(self.rounds))
        if len(engineers) <= _NEAREST_ROUNDS:
            return list(engineers)
        fares = [own.fare_to(self._visits.asset[visit]) for own in self.rounds]
        return np.lexsort([fares, self._visits.engineer_cost[visit]])[:_NEAREST_ROUNDS].tolist()


def _delayed(by_tick: np.ndarray, ticks: int) -> np.ndarray:
    """Shifted so many ticks later, with infinities before."""
    ticks = min(ticks, len(by_tick))
    return np.append(np.full(ticks, np.inf), by_tick[: len(by_tick) - ticks])
