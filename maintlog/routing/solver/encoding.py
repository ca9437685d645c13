"""Puts a problem's rules into whole numbers for the route search.

Every rounding is to the safe side, so that a plan that is feasible in whole numbers is so in fact.
Times are measured in the distance that takes as long.
"""

from typing import Any

import numpy as np

from maintlog.core.xla.sequential import power_of_two_above
from maintlog.routing.problem.crews import ANYWHERE
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.rules import Rule
from maintlog.routing.problem.units import ROUNDING_SLACK, round_up, whole_loads
from maintlog.routing.solver import scaling
from maintlog.routing.solver.problem_data import (
    BARRED,
    FAVOURITES,
    NEVER,
    REQUIRED,
    Rules,
    Vehicles,
)
from maintlog.routing.solver.scaling import ScaledDistances, greatest_finite

# A route's times, and all of a plan's distances or charges, must fit in 32 bits with room to spare.
_MAX_ROUTE_TIME = 2**28
_MAX_CHARGES = 2**30
_CLOSED_FACTOR = 2  # A closed road is so many times as long as the longest open one.
_MIN_FLEET_SIZE = 64  # With a cost for each pair, the vehicles are padded to this times 4**k.


class EncodedProblem:
    """A problem with at least one customer, in the route search's numbers.

    Attributes:
        order: Each place's position in the problem's stops: the customers, and then the depots.
        customers: Their number.
        scaled: The distances between the places, and to one more at which open routes end.
        durations: Likewise the times, if they have a table of their own.
        longest_leg: The greatest distance on an open road.
        fleet_size: The number that the vehicles are padded to.
        kinds: `[K]`, a number for each vehicle, which it shares with those just like it.
        rules: For the search.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.applies = problem.rules()
        crews = problem.crews
        self.order = np.append(scaling.customers_by_place(problem), problem.depots)
        self.customers = len(self.order) - len(problem.depots)
        self.is_scheduled = not self.applies.isdisjoint({Rule.WINDOWS, Rule.BREAKS})
        self.has_duration = problem.objective == "longest" or np.isfinite(crews.max_duration).any()
        self.is_timed = self.is_scheduled or self.has_duration
        self.has_pairs = problem.allowed is not None or problem.crew_costs is not None
        self.origin = crews.shift_start.min()
        self._scale_roads()
        self.fleet_size = (
            _MIN_FLEET_SIZE if self.has_pairs else power_of_two_above(self.scaled.size)
        )
        while self.fleet_size < len(crews):
            self.fleet_size *= 4
        self.kinds = _kinds(problem)
        self.rules = self._rules()

    def _scale_roads(self) -> None:
        problem, order = self.problem, self.order
        limits = {Rule.WINDOWS, Rule.BREAKS, Rule.MAX_DISTANCE}
        has_limits = bool(self.applies & limits) or np.isfinite(problem.crews.max_duration).any()
        lengths = scaling.Lengths(
            problem.stops, order, has_limits or Rule.DURATIONS in self.applies
        )
        longest = slowest = lengths.longest or 1
        self.speed = problem.speed or 1
        times = None
        if problem.stops.durations is not None:
            assert lengths.table is not None
            times = problem.travel(order[:, None], order)
            lengths.table[np.isinf(times)] = np.inf
            self.speed = scaling.power_of_ten_below(longest / (greatest_finite(times) or 1))
            slowest = max(longest, greatest_finite(times) * self.speed)
        self.symmetric = lengths.symmetric
        has_service = self.is_timed and problem.timed
        self.service = problem.service[order] * has_service

        closed_length = _CLOSED_FACTOR * slowest
        leg = closed_length if Rule.CLOSED_ROADS in self.applies else slowest
        crews = problem.crews
        opening = max(problem.earliest.max(), crews.shift_start.max(), crews.break_earliest.max())
        standing = opening - self.origin + crews.break_length.max()
        horizon = (len(order) + 1) * (leg + self.service.max() * self.speed) + standing * self.speed
        self.scale = _MAX_ROUTE_TIME / horizon
        if has_limits or problem.stops.step:
            self.scale = scaling.power_of_ten_below(self.scale)
        self.longest_leg = longest * self.scale
        self.closed_length = int((slowest + closed_length) / 2 * self.scale)
        self.scaled = self._with_open_end(lengths.scaled(self.scale, closed_length))
        self.durations = None
        if times is not None and self.is_timed:
            whole = round_up(np.minimum(times * self.speed, closed_length) * self.scale)
            self.durations = self._with_open_end(ScaledDistances(len(whole), whole))

    def _with_open_end(self, scaled: ScaledDistances) -> ScaledDistances:
        if scaled.matrix is None or Rule.OPEN_ROUTES not in self.applies:
            return scaled
        return ScaledDistances(scaled.count + 1, np.pad(scaled.matrix, (0, 1)))

    def _rules(self) -> Rules:
        problem, crews, pad = self.problem, self.problem.crews, self.scaled.pad
        demand, capacity = whole_loads(problem.demand[self.order], crews.capacity)
        place = np.argsort(self.order)
        ends = np.where(crews.end == ANYWHERE, len(place), place[crews.end])
        vehicles = {"start": place[crews.start], "end": ends, "capacity": capacity}
        rules: dict[str, Any] = {"demand": pad(demand), "symmetric": np.bool_(self.symmetric)}
        if self.is_timed:
            service = self._time_up(self.service)
            if self.is_scheduled:
                window = problem.earliest[self.order], problem.latest[self.order]
                earliest, latest, service = self._task(*window, service)
                rules |= {"earliest": pad(earliest), "latest": pad(latest)}
                vehicles["shift_start"] = self._time_up(crews.shift_start - self.origin)
                vehicles["shift_end"] = self._time_down(crews.shift_end - self.origin)
            rules["service"] = pad(service)
        if self.has_duration:
            vehicles["max_duration"] = self._time_down(crews.max_duration)
        if Rule.BREAKS in self.applies:
            has_break = crews.break_length > 0
            window = (
                crews.break_earliest * has_break,
                np.where(has_break, crews.break_latest, np.inf),
            )
            task = self._task(*window, self._time_up(crews.break_length))
            vehicles |= zip(("break_earliest", "break_latest", "break_length"), task, strict=True)
        if Rule.MAX_DISTANCE in self.applies:
            vehicles["max_length"] = self._time_down(crews.max_distance / self.speed)
        if Rule.CLOSED_ROADS in self.applies:
            rules["closed_length"] = np.int32(self.closed_length)
        if problem.min_stops:
            rules["min_stops"] = np.int32(problem.min_stops)
        if problem.objective == "longest":
            rules["minimise_longest"] = np.bool_(True)
        self._add_costs(rules, vehicles)
        return Rules(self._vehicles(vehicles), **rules)

    def _add_costs(self, rules: dict[str, Any], vehicles: dict[str, np.ndarray]) -> None:
        """A cost becomes the distance that costs as much in the dearest vehicle."""
        problem, crews = self.problem, self.problem.crews
        customers = self.order[: self.customers]
        dearest = crews.distance_cost.max() or 1
        prize = problem.prize[customers]
        pair_costs = np.zeros((len(customers), 1))
        if problem.crew_costs is not None:
            # What a stop costs whatever becomes of it is left out, so that no charge is negative.
            anyway = np.minimum(problem.crew_costs[customers].min(axis=1), prize)
            pair_costs = problem.crew_costs[customers] - anyway[:, None]
            prize = prize - anyway
        is_required = np.isinf(prize)
        prize = np.where(is_required, 0, prize)
        total = np.maximum(prize, pair_costs.max(axis=1)).sum() + crews.fixed_cost.sum()
        quantum = total / _MAX_CHARGES or 1
        rules["charge_unit"] = np.float32(quantum * self.scale / dearest)

        def charges(costs: np.ndarray) -> np.ndarray:
            return np.rint(costs / quantum).astype(np.int32)

        if Rule.VEHICLE_COSTS in self.applies:
            vehicles["fixed_cost"] = charges(crews.fixed_cost)
            vehicles["unit_cost"] = crews.distance_cost / dearest
        if Rule.PRIZES in self.applies:
            rules["prize"] = self.scaled.pad(np.where(is_required, REQUIRED, charges(prize)))
        if self.has_pairs:
            table = np.full((len(customers), self.fleet_size), BARRED, np.int32)
            allowed = True if problem.allowed is None else problem.allowed[customers]
            table[:, : len(crews)] = np.where(allowed, charges(pair_costs), BARRED)
            rules["pair_costs"] = self.scaled.pad(table, self.fleet_size)
            favourites = self._favourites(table[:, : len(crews)], rules["charge_unit"], vehicles)
            rules["favourites"] = self.scaled.pad(favourites, FAVOURITES)

    def _favourites(
        self, pair_costs: np.ndarray, charge_unit: float, vehicles: dict[str, np.ndarray]
    ) -> np.ndarray:
        """Each stop's allowed vehicles in a cycle, by the cost of the pair and of the way there."""
        stops = np.arange(self.customers)[:, None]
        costs = charge_unit * pair_costs + self.scaled.distance(vehicles["start"], stops)
        ranked = np.argsort(np.where(pair_costs == BARRED, np.inf, costs), axis=1)
        allowed = np.maximum((pair_costs != BARRED).sum(axis=1, keepdims=True), 1)
        return np.take_along_axis(ranked, np.arange(FAVOURITES) % allowed, axis=1)

    def _vehicles(self, fields: dict[str, np.ndarray]) -> Vehicles:
        """With single numbers if all are alike."""
        is_mixed = self.kinds.any()

        def encode(values: np.ndarray) -> Any:
            values = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
            return np.resize(values, self.fleet_size) if is_mixed else values[0]

        return Vehicles(**{name: encode(values) for name, values in fields.items()})

    def _task(
        self, earliest: np.ndarray, latest: np.ndarray, length: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A window that holds no whole number opens a unit early, and its task takes one more."""
        opens = self._time_up(np.maximum(earliest - self.origin, 0))
        shuts = self._time_down(latest - self.origin)
        return np.minimum(opens, shuts), shuts, length + (opens > shuts)

    def _time_up(self, times: np.ndarray) -> np.ndarray:
        return round_up(times * self.speed * self.scale)

    def _time_down(self, times: np.ndarray) -> np.ndarray:
        scaled = times * self.speed * self.scale * (1 + ROUNDING_SLACK)
        return np.floor(np.clip(scaled, -1, NEVER)).astype(np.int32)


def _kinds(problem: Problem) -> np.ndarray:
    kinds = problem.crews.kinds()
    tables = [table for table in (problem.allowed, problem.crew_costs) if table is not None]
    if not tables:
        return kinds
    first: dict[bytes, int] = {}
    columns = np.vstack([kinds, *tables]).T
    return np.array([first.setdefault(one.tobytes(), crew) for crew, one in enumerate(columns)])
