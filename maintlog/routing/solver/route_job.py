"""The job of finding several routes, on which the cores work together.

In each round a large plan is cut anew into regions of whole routes, one for each core, and the
annealed regions are joined again. A small plan has a chain on each core, and near the end all go on
from the best.
"""

import enum
from typing import Any, NamedTuple

import numpy as np

from maintlog.routing.problem.definition import Problem
from maintlog.routing.solver import first_plans, neighbours, route_search, ruin_recreate
from maintlog.routing.solver.annealing import Cooling, Round
from maintlog.routing.solver.encoding import EncodedProblem
from maintlog.routing.solver.plan import ABSENT
from maintlog.routing.solver.problem_data import NEVER, Tuning
from maintlog.routing.solver.route_search import MAX_WEIGHT, Outcome, Task

# Temperatures are in typical legs: between the mean leg and that to the third neighbour elsewhere.
_TYPICAL_RANK = 3
_START_TEMPERATURE = 1.6
_MIXED_FLEET_HEAT = 2  # Moves between unlike vehicles take larger steps.
# Longer routes start hotter, by this power of their stops over the usual number, up to a limit.
_USUAL_ROUTE, _LONG_ROUTE, _SIZE_EXPONENT = 10, 30, 0.4
_END_TEMPERATURE = 0.03
_STOPS_PER_SECOND = 200.0  # It needs a core-second for so many to gain from its start temperature.

# Vidal's weights in the proximity of two stops, for the least waiting and the least time warp.
_WAIT_WEIGHT = 0.2
_WARP_WEIGHT = 1.0
_TIME_PENALTY = 3.0  # For each unit of time beyond a limit, in units of distance.
_MISSING_LEGS = 8  # A required stop is worth so many of the longest legs, and all prizes.
_FORCED = 1000  # So many times more, where no penalty is to push it out.

# The first round builds or repairs the plan under hard limits, with so many iterations in all.
_FIRST_ITERATIONS = 200
_FIRST_ITERATIONS_PER_STOP = 3
# If few required stops are then left out, they are forced in, and the search has so much of its
# effort to make that feasible. Where it cannot, it goes on under hard limits.
_FEW_STOPS, _FEW_SHARE = 5, 0.05
_SQUEEZE_UNTIL = 0.3
_LAST_REHEATING = 0.5  # A phase that begins before this has a cooling of its own.

# Weights that swing faster than a plan can settle would heat it, so large plans' drift slowly.
_FIRST_WEIGHT = 10
_MAX_DRIFT = 2e-3
_DRIFT_STOPS = 130  # Beyond so many, the drift falls with their square.
_MIN_DRIFT = 3e-5
_RISE = 1.5  # Of a weight, after a round that found no feasible plan.

# When so much of the effort is spent, the temperature has come so far, and all go on from the best.
_MEETING = 0.85
_MEETING_DEPTH = 0.75
_COOLING_SECONDS = 2e-5  # Times the square of the stops. With more time it cools several times.
_COSTED_COOLING_SECONDS = 3e-4  # Where vehicles have costs, as their mix settles slowly.
_MAX_COOLINGS = 8
# With so few stops and seconds, and no rule but limits, shorter and hotter coolings do better.
_HURRIED_SECONDS = 0.5
_SMALL_STOPS, _SMALL_COOLING_SECONDS, _SMALL_HEAT = 130, 8e-6, 1.56

_REGION_STOPS = 70  # The fewest in a region, on average.
_REGION_ROUTES = 4
_IDLE_SHARE = 0.15  # Of the used vehicles: so many idle ones are offered, and some of each kind.
_IDLE_OF_A_KIND = 2
_MAX_CHAINS = 64


class _Phase(enum.Enum):
    FIRST = "builds or repairs the plan"
    SQUEEZE = "looks for a feasible plan with every required stop"
    SOFT = "anneals with penalties that adapt"
    HARD = "anneals among feasible plans that leave required stops out"


class _Chain(NamedTuple):
    """A plan under way, as in an `Outcome`."""

    successors: np.ndarray
    routes: np.ndarray
    weights: np.ndarray


class _Region(NamedTuple):
    stops: np.ndarray
    vehicles: np.ndarray


class RouteJob:
    """An `annealing.Job`, for any problem with a customer."""

    search = staticmethod(route_search.search)

    def __init__(self, problem: Problem, random: np.random.Generator) -> None:
        self.random = random
        self.encoded = encoded = EncodedProblem(problem)
        self.first_depot = encoded.rules.first_depot
        self.stops = np.arange(encoded.customers)
        self.vehicles = np.arange(problem.vehicles)
        coords = encoded.scaled.coords
        pool = neighbours.candidate_pools(
            encoded.customers,
            None if coords is None else coords[: encoded.customers],
            ruin_recreate.NEIGHBOURS,
        )
        proximity: neighbours.Distance = self._proximity
        if encoded.rules.earliest is None:  # With windows, stops at one place are not alike.
            proximity = neighbours.spread_over_places(proximity, encoded.scaled.places(len(pool)))
        self.neighbours = neighbours.nearest_customers(pool, proximity, ruin_recreate.NEIGHBOURS)
        data = encoded.scaled.problem_data(self.neighbours)
        if encoded.durations is not None:
            data = data._replace(
                durations=encoded.scaled.pad(
                    np.asarray(encoded.durations.matrix), encoded.scaled.size
                )
            )
        self.inputs = data, encoded.rules

        self.chains = [
            self._chain_of(dict(enumerate(first_plans.first_routes(encoded, self.neighbours))))
        ]
        self.best: np.ndarray | None = None
        self.best_rank = (NEVER, NEVER, 0.0)
        self.regions: list[_Region] = []
        self.has_met = False
        self.coolings = 1
        self.is_divisible = not problem.min_stops and problem.objective != "longest"
        regions = encoded.customers // _REGION_STOPS
        self.useful_cores = regions if self.is_divisible and regions > 1 else _MAX_CHAINS
        is_plain = self.is_divisible and not problem.rules()
        self.is_small = is_plain and encoded.customers <= _SMALL_STOPS
        self.phase: _Phase | None = None
        self.phase_began = 0.0
        self._calibrate()

    def tasks(self, cores: int, this_round: Round) -> list[Task]:
        has_costs = self.encoded.rules.vehicles.fixed_cost is not None
        needed = _COSTED_COOLING_SECONDS if has_costs else _COOLING_SECONDS
        needed = _SMALL_COOLING_SECONDS if self._is_hurried(this_round) else needed
        affordable = this_round.seconds / (needed * len(self.stops) ** 2)
        self.coolings = int(np.clip(affordable, 1, _MAX_COOLINGS))
        self._choose_phase(this_round.begin)
        if not self.has_met and this_round.begin >= _MEETING:
            self.has_met = True
            if self.coolings > 1 or len(self.chains) > 1:
                self._meet()
        self.regions = self._divide(cores) if self.phase in (_Phase.SOFT, _Phase.HARD) else []
        if self.regions:
            pairs = [(self.chains[0], region) for region in self.regions]
        else:
            chains = [self.chains[core % len(self.chains)] for core in range(cores)]
            pairs = [(chain, _Region(self.stops, self._offered(chain))) for chain in chains]
        return [self._task(chain, region, this_round) for chain, region in pairs]

    def gather(self, outcomes: list[Outcome]) -> None:
        outcomes = [one._replace(weights=_next_weights(one)) for one in outcomes]
        if self.regions:
            outcomes = [self._join(outcomes)]
        outcomes = sorted(outcomes, key=self._rank)
        self.chains = [_Chain(one.successors, one.routes, one.weights) for one in outcomes]
        if (rank := self._rank(outcomes[0])) < self.best_rank and rank[0] < NEVER:
            self.best, self.best_rank = outcomes[0].best, rank
        if self.phase == _Phase.FIRST:
            self._calibrate()

    def plan(self) -> list[np.ndarray]:
        if self.best is None and not self.encoded.problem.min_stops:
            return []
        routes = self._routes_of(self.chains[0].successors if self.best is None else self.best)
        if not self.encoded.kinds.any():
            return [self.encoded.order[stops] for stops in routes.values()]
        return [self.encoded.order[routes.get(vehicle, [])] for vehicle in self.vehicles.tolist()]

    def _temperatures(self, this_round: Round) -> list[float]:
        """At the round's beginning and its end."""
        seconds = this_round.seconds * max(len(self.regions), 1)
        progress = np.array([this_round.begin, this_round.end])
        if self.has_met:
            shares = np.interp(progress, [_MEETING, 1], [_MEETING_DEPTH, 1])
        else:
            cooled = np.interp(progress, [self.phase_began, _MEETING], [0, self.coolings])
            shares = np.minimum(cooled - np.floor(cooled[0]), 1) * _MEETING_DEPTH
        heat = _SMALL_HEAT if self._is_hurried(this_round) else 1
        cooling = self.cooling._replace(start=heat * self.cooling.start)
        return [cooling.at(share, seconds) for share in shares]

    def _is_hurried(self, this_round: Round) -> bool:
        return self.is_small and this_round.seconds < _HURRIED_SECONDS

    def _choose_phase(self, progress: float) -> None:
        missing = self.best_rank[0]
        is_few = missing <= max(_FEW_STOPS, _FEW_SHARE * len(self.stops))
        if self.phase is None:
            phase = _Phase.FIRST
        elif not missing or not self.is_divisible:
            phase = _Phase.SOFT
        else:
            phase = _Phase.SQUEEZE if is_few and progress < _SQUEEZE_UNTIL else _Phase.HARD
        if phase == self.phase:
            return
        if self.phase == _Phase.SQUEEZE:
            self._meet()
        self.phase = phase
        if progress <= _LAST_REHEATING:
            self.phase_began = progress
        weight = MAX_WEIGHT if phase in (_Phase.FIRST, _Phase.HARD) else _FIRST_WEIGHT
        self.chains = [one._replace(weights=np.full(2, weight, np.float32)) for one in self.chains]

    def _task(self, chain: _Chain, region: _Region, this_round: Round) -> Task:
        temperatures = self._temperatures(this_round)
        iterations, weights, tuning = this_round.iterations, chain.weights, self.tuning
        if self.phase == _Phase.FIRST:
            iterations = _FIRST_ITERATIONS + _FIRST_ITERATIONS_PER_STOP * len(self.stops)
            temperatures = [self.cooling.end] * 2
        elif self.phase == _Phase.SQUEEZE:
            tuning = tuning._replace(missing_cost=np.float32(_FORCED * tuning.missing_cost))
            weights = np.minimum(weights, _FIRST_WEIGHT)
        if self.phase != _Phase.SOFT:
            tuning = tuning._replace(weight_drift=np.float32(0))
        vehicles = self.random.permutation(region.vehicles)
        room = self.encoded.fleet_size + ruin_recreate.ANCHORS
        return Task(
            successors=chain.successors,
            stops=self.encoded.scaled.pad(region.stops),
            stop_count=np.int32(len(region.stops)),
            vehicles=np.tile(vehicles.astype(np.int32), room // len(vehicles) + 1)[:room],
            vehicle_count=np.int32(len(vehicles)),
            customers=np.int32(len(self.stops)),
            iterations=np.int32(iterations),
            temperatures=np.array(temperatures, np.float32),
            weights=weights,
            longest=np.int32(self.best_rank[1]),
            seed=np.int32(self.random.integers(2**31)),
            tuning=tuning,
        )

    def _divide(self, cores: int) -> list[_Region]:
        """A region for each core, or none if the plan is too small."""
        chain = self.chains[0]
        used = np.flatnonzero(self._is_used(chain))
        is_large = len(used) >= cores * _REGION_ROUTES and len(self.stops) >= cores * _REGION_STOPS
        if cores == 1 or not (self.is_divisible and is_large):
            return []
        idle = self.random.permutation(np.setdiff1d(self._offered(chain), used))
        regions = self._bisect(_Region(self.stops, used), chain.routes, cores)
        return [
            _Region(stops, np.append(vehicles, idle[core::cores]))
            for core, (stops, vehicles) in enumerate(regions)
        ]

    def _bisect(self, region: _Region, routes: np.ndarray, parts: int) -> list[_Region]:
        """Parts the routes that lie nearer to one random stop from those nearer to another."""
        if parts == 1:
            return [region]
        stops, vehicles = region
        one, other = self.random.choice(stops, 2, replace=False)
        distance = self.encoded.scaled.distance
        side = distance(one, stops) - distance(other, stops)
        route = routes[stops]
        is_planned = route >= 0
        sizes = np.bincount(route[is_planned], minlength=len(self.vehicles))
        sums = np.bincount(route[is_planned], side[is_planned], len(self.vehicles))
        route_side = sums / np.maximum(sizes, 1)
        ranked = vehicles[np.argsort(route_side[vehicles])]
        near_parts = parts // 2
        planned_before = np.cumsum(sizes[ranked]) - sizes[ranked] / 2
        cut = np.searchsorted(planned_before, is_planned.sum() * near_parts / parts)
        cut = np.clip(cut, near_parts, len(ranked) - (parts - near_parts))
        is_near = np.where(is_planned, np.isin(route, ranked[:cut]), side < route_side[ranked[cut]])
        near, far = _Region(stops[is_near], ranked[:cut]), _Region(stops[~is_near], ranked[cut:])
        return self._bisect(near, routes, near_parts) + self._bisect(
            far, routes, parts - near_parts
        )

    def _join(self, outcomes: list[Outcome]) -> Outcome:
        """The outcome for the whole plan, from those of its regions."""
        whole = self.chains[0]
        best, successors, routes = (
            whole.successors.copy(),
            whole.successors.copy(),
            whole.routes.copy(),
        )
        for region, outcome in zip(self.regions, outcomes, strict=True):
            nodes = np.append(region.stops, self.first_depot + region.vehicles)
            best[nodes] = outcome.best[nodes]
            successors[nodes] = outcome.successors[nodes]
            routes[nodes] = outcome.routes[nodes]
        score = route_search.Score(*np.array([one.score for one in outcomes], np.int64).sum(axis=0))
        weights = np.exp(np.mean(np.log([one.weights for one in outcomes]), axis=0))
        return Outcome(
            best, score, successors, routes, weights, sum(one.broken for one in outcomes)
        )

    def _meet(self) -> None:
        if self.best is not None:
            best = self._chain_of(self._routes_of(self.best))
            self.chains = [best._replace(weights=self.chains[0].weights)]

    def _rank(self, outcome: Outcome) -> tuple[int, int, float]:
        missing, longest, travel, charges = map(int, outcome.score)
        return missing, longest, travel + float(self.encoded.rules.charge_unit) * charges

    def _is_used(self, chain: _Chain) -> np.ndarray:
        return chain.successors[self.first_depot + self.vehicles] < self.first_depot

    def _offered(self, chain: _Chain) -> np.ndarray:
        """The used vehicles and a few idle ones. More would crowd out the used ones' depots."""
        if self.phase == _Phase.FIRST or not self.is_divisible:
            return self.vehicles
        is_used = self._is_used(chain)
        idle = self.vehicles[~is_used]
        idle = idle[np.argsort(self.encoded.kinds[idle], kind="stable")]
        kinds = self.encoded.kinds[idle]
        rank_in_kind = np.arange(len(idle)) - np.searchsorted(kinds, kinds)
        share = _IDLE_SHARE * is_used.sum() / max(np.count_nonzero(rank_in_kind == 0), 1)
        return np.append(self.vehicles[is_used], idle[rank_in_kind < max(share, _IDLE_OF_A_KIND)])

    def _chain_of(self, routes: dict[int, Any]) -> _Chain:
        successors = np.arange(self.first_depot + self.encoded.fleet_size, dtype=np.int32)
        successors[: self.first_depot] = ABSENT
        route_of = np.full_like(successors, ABSENT)
        for vehicle, stops in routes.items():
            if len(stops):
                ring = np.append(self.first_depot + vehicle, stops)
                successors[ring] = np.roll(ring, -1)
                route_of[stops] = vehicle
        return _Chain(successors, route_of, np.full(2, MAX_WEIGHT, np.float32))

    def _routes_of(self, successors: np.ndarray) -> dict[int, list[int]]:
        """The stops of each vehicle that has any."""
        following = successors[: len(self.stops)].tolist()
        routes: dict[int, list[int]] = {}
        for vehicle, node in enumerate(successors[self.first_depot + self.vehicles].tolist()):
            while node < self.first_depot:
                routes.setdefault(vehicle, []).append(node)
                node = following[node]
        return routes

    def _proximity(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """How well two stops go together, in the better order."""
        rules, distance = self.encoded.rules, self.encoded.scaled.distance
        travel = (self.encoded.durations or self.encoded.scaled).distance

        def in_order(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            if rules.earliest is None:
                return distance(first, second)
            between = rules.service[first] + travel(first, second)
            wait = np.maximum(rules.earliest[second] - between - rules.latest[first], 0)
            warp = np.maximum(rules.earliest[first] + between - rules.latest[second], 0)
            return distance(first, second) + _WAIT_WEIGHT * wait + _WARP_WEIGHT * warp

        if rules.symmetric and rules.earliest is None:
            return in_order(one, other)
        return np.minimum(in_order(one, other), in_order(other, one))

    def _calibrate(self) -> None:
        """Sets the temperatures and the penalties by the legs of the plan in hand."""
        encoded, rules, chain = self.encoded, self.encoded.rules, self.chains[0]
        distance = encoded.scaled.distance
        near = distance(self.stops[:, None], self.neighbours)
        rank = np.minimum((near > 0).argmax(axis=1) - 1 + _TYPICAL_RANK, near.shape[1] - 1)
        near = near[self.stops, rank]
        near_leg = float(np.minimum(near, encoded.longest_leg).mean())
        planned = self.stops[chain.routes[self.stops] >= 0]
        mean_leg, route_size = near_leg + 1, 1.0
        if len(planned):
            used = np.flatnonzero(self._is_used(chain))
            starts, ends = (
                np.broadcast_to(place, encoded.fleet_size) for place in rules.vehicles[:2]
            )
            following = chain.successors[planned]
            following = np.where(
                following < self.first_depot, following, ends[chain.routes[planned]]
            )
            outward = distance(starts[used], chain.successors[self.first_depot + used])
            mean_leg = float(np.append(outward, distance(planned, following)).mean()) + 1
            route_size = len(planned) / len(used)
        leg = np.sqrt(mean_leg * near_leg)
        hottest = (
            _START_TEMPERATURE
            * leg
            * (min(route_size, _LONG_ROUTE) / _USUAL_ROUTE) ** _SIZE_EXPONENT
        )
        hottest *= _MIXED_FLEET_HEAT if encoded.kinds.any() else 1
        self.cooling = Cooling(hottest, _END_TEMPERATURE * leg, len(self.stops) / _STOPS_PER_SECOND)
        tuning: tuple[Any, ...] = (
            *np.array(ruin_recreate.string_limits(route_size), np.int32),
            np.float32(mean_leg / (rules.demand[self.stops].mean() or 1)),
            np.float32(_TIME_PENALTY),
            np.float32(2 * mean_leg),
            np.float32(self._missing_cost()),
            np.float32(
                np.clip(_MAX_DRIFT * (_DRIFT_STOPS / len(self.stops)) ** 2, _MIN_DRIFT, _MAX_DRIFT)
            ),
        )
        self.tuning = Tuning(*tuning)

    def _missing_cost(self) -> float:
        rules = self.encoded.rules
        dearest = [rules.vehicles.fixed_cost, rules.pair_costs]
        charges = sum(2.0 * np.max(values) for values in dearest if values is not None)
        if rules.prize is not None:
            charges += np.maximum(rules.prize, 0).sum()
        cost = _MISSING_LEGS * self.encoded.longest_leg + rules.charge_unit * max(charges, 0)
        return cost if rules.minimise_longest is None else cost * _FORCED


def _next_weights(outcome: Outcome) -> np.ndarray:
    is_too_light = (outcome.broken > 0) & (outcome.score.missing == NEVER)
    return np.minimum(
        outcome.weights * np.where(is_too_light, _RISE, 1), MAX_WEIGHT, dtype=np.float32
    )
