"""The job of finding several routes, on which the cores work together.

In each round a large plan is cut anew into regions of whole routes, one for each core, and the
annealed regions are joined again. A small plan has a chain on each core, and near the end all go on
from the best. A large one ends with clusters of its routes, each annealed anew and kept if better.
"""

import enum
from typing import Any, NamedTuple

import numpy as np

from maintlog.routing.problem.definition import Problem
from maintlog.routing.solver import first_plans, neighbours, regions, route_search, ruin_recreate
from maintlog.routing.solver.annealing import Cooling, Round
from maintlog.routing.solver.encoding import EncodedProblem
from maintlog.routing.solver.plan import ABSENT
from maintlog.routing.solver.problem_data import FAVOURITES, NEVER, REQUIRED, Tuning
from maintlog.routing.solver.regions import Region
from maintlog.routing.solver.route_search import MAX_WEIGHT, Outcome, Score, Task

# Temperatures are in typical legs: between the mean leg and that to the third neighbour elsewhere.
_TYPICAL_RANK = 3
_START_TEMPERATURE = 1.6
_MIXED_FLEET_HEAT = 2  # Moves between unlike vehicles take larger steps.
# Longer routes start hotter, by this power of their stops over the usual number, up to a limit.
_USUAL_ROUTE, _LONG_ROUTE, _SIZE_EXPONENT = 10, 30, 0.4
_END_TEMPERATURE = 0.03
_BARRED_END_TEMPERATURE = 0.1  # Where stops are barred from vehicles, a plan freezes sooner.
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
# There, each round that a required stop stays out adds so many start temperatures to its cost. It
# then pushes out another, which may fit elsewhere (as with SISR's absence counters).
_URGENCY_RISE = 5
_URGENCY_DECAY = 0.95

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
_BARRED_COOLING_SECONDS = 6e-5  # Where stops are barred from vehicles, as iterations are slow.
_MAX_COOLINGS = 8
# With so few stops and seconds, and no rule but limits, shorter and hotter coolings do better.
_HURRIED_SECONDS = 0.5
_SMALL_STOPS, _SMALL_COOLING_SECONDS, _SMALL_HEAT = 130, 8e-6, 1.56

# A cooling freezes faults into a large plan here and there. So from this share of the effort on,
# clusters of its routes are annealed anew, a round each (as in Taillard and Voss's POPMUSIC).
_REFINING = 0.5
_REFINING_DEPTH = 0.85
_REFINING_TEMPERATURES = (0.8, 0.05)
_REFINING_ITERATIONS = 3  # Times the square of a cluster's stops, which sets its size.
_REFINING_HEAT = 0.63  # The cooling before it has less time, and starts cooler.
# With less time, a round is too short to anneal a cluster, or the clusters miss much of the plan.
_MIN_REFINING_SECONDS = 2
_REFINED_STOPS_PER_SECOND = 125

_REGION_STOPS = 70  # The fewest in a region, on average.
_REGION_ROUTES = 4
_LIKELY_VEHICLES = 4  # Of a stop's favourites.
_IDLE_SHARE = 0.15  # Of the used vehicles: so many idle ones are offered, and some of each kind.
_IDLE_OF_A_KIND = 2
_MAX_CHAINS = 64


class _Phase(enum.Enum):
    FIRST = "builds or repairs the plan"
    SQUEEZE = "looks for a feasible plan with every required stop"
    SOFT = "anneals with penalties that adapt"
    HARD = "anneals among feasible plans that leave required stops out"
    REFINE = "anneals clusters of the best plan's routes"


class _Chain(NamedTuple):
    """A plan under way, as in an `Outcome`."""

    successors: np.ndarray
    routes: np.ndarray
    weights: np.ndarray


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
        self.regions: list[Region] = []
        self.has_met = False
        self.coolings = 1
        self.is_divisible = not problem.min_stops and problem.objective != "longest"
        parts = encoded.customers // _REGION_STOPS
        self.useful_cores = parts if self.is_divisible and parts > 1 else _MAX_CHAINS
        self.is_plain = self.is_divisible and not problem.rules()
        self.is_small = self.is_plain and encoded.customers <= _SMALL_STOPS
        self.has_bars = problem.allowed is not None
        self.urgency = np.zeros(encoded.customers)
        self.phase: _Phase | None = None
        self.phase_began = 0.0
        self._calibrate()

    def tasks(self, cores: int, this_round: Round) -> list[Task]:
        self._choose_phase(this_round)
        if self.phase == _Phase.REFINE:
            return self._refining_tasks(cores, this_round)
        if not self.has_met and this_round.begin >= _MEETING:
            self.has_met = True
            if self._coolings(this_round) > 1 or len(self.chains) > 1 or self.urgency.any():
                self._meet()
        self._update_urgency()
        # With bars, coolings end far apart, so many of them gain more than a few longer ones.
        restarts = self.has_bars and not self.has_met and self._coolings(this_round) > 1
        may_divide = self.phase == _Phase.HARD or (self.phase == _Phase.SOFT and not restarts)
        self.regions = self._divide(cores) if may_divide else []
        if self.regions:
            pairs = [(self.chains[0], region) for region in self.regions]
        else:
            chains = [self.chains[core % len(self.chains)] for core in range(cores)]
            pairs = [(chain, Region(self.stops, self._offered(chain))) for chain in chains]
        return [self._task(chain, region, this_round) for chain, region in pairs]

    def gather(self, outcomes: list[Outcome]) -> None:
        if self.phase == _Phase.REFINE:
            self._keep_better_clusters(outcomes)
            return
        outcomes = [one._replace(weights=_next_weights(one)) for one in outcomes]
        if self.regions:
            outcomes = [self._join(outcomes)]
        outcomes = sorted(outcomes, key=lambda one: self._rank(one.score))
        self.chains = [_Chain(one.successors, one.routes, one.weights) for one in outcomes]
        if (rank := self._rank(outcomes[0].score)) < self.best_rank and rank[0] < NEVER:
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
        refines = self._will_refine(this_round)
        if self.has_met:
            shares = np.interp(progress, [_MEETING, 1], [_MEETING_DEPTH, 1])
        else:
            end, depth = (_REFINING, _REFINING_DEPTH) if refines else (_MEETING, _MEETING_DEPTH)
            cooled = np.interp(progress, [self.phase_began, end], [0, self._coolings(this_round)])
            shares = np.minimum(cooled - np.floor(cooled[0]), 1) * depth
        heat = _SMALL_HEAT if self._is_hurried(this_round) else _REFINING_HEAT if refines else 1
        cooling = self.cooling._replace(start=heat * self.cooling.start)
        return [cooling.at(share, seconds) for share in shares]

    def _coolings(self, this_round: Round) -> int:
        has_costs = self.encoded.rules.vehicles.fixed_cost is not None
        needed = _BARRED_COOLING_SECONDS if self.has_bars else _COOLING_SECONDS
        needed = _COSTED_COOLING_SECONDS if has_costs else needed
        needed = _SMALL_COOLING_SECONDS if self._is_hurried(this_round) else needed
        seconds = this_round.seconds * (
            _REFINING / _MEETING if self._will_refine(this_round) else 1
        )
        return int(np.clip(seconds / (needed * len(self.stops) ** 2), 1, _MAX_COOLINGS))

    def _will_refine(self, this_round: Round) -> bool:
        needed = max(_MIN_REFINING_SECONDS, len(self.stops) / _REFINED_STOPS_PER_SECOND)
        has_clusters = self.is_plain and not self.is_small and self.route_size <= _LONG_ROUTE
        return has_clusters and this_round.seconds >= needed and self.best_rank[0] == 0

    def _is_hurried(self, this_round: Round) -> bool:
        return self.is_small and this_round.seconds < _HURRIED_SECONDS

    def _choose_phase(self, this_round: Round) -> None:
        missing, progress = self.best_rank[0], this_round.begin
        is_few = missing <= max(_FEW_STOPS, _FEW_SHARE * len(self.stops))
        if self.phase is None:
            phase = _Phase.FIRST
        elif progress >= _REFINING and self._will_refine(this_round):
            phase = _Phase.REFINE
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

    def _update_urgency(self) -> None:
        prize = self.encoded.rules.prize
        is_missing = self.chains[0].routes[self.stops] < 0
        is_missing &= prize is None or prize[self.stops] == REQUIRED
        self.urgency = _URGENCY_DECAY * self.urgency + _URGENCY_RISE * is_missing
        self.urgency *= self.phase == _Phase.HARD and not self.has_met

    def _refining_tasks(self, cores: int, this_round: Round) -> list[Task]:
        assert self.best is not None
        routes = np.full(len(self.stops), ABSENT)
        for vehicle, stops in self._routes_of(self.best).items():
            routes[stops] = vehicle
        chain = _Chain(self.best, routes, self.chains[0].weights)
        size = np.sqrt(this_round.iterations / _REFINING_ITERATIONS)
        clusters = regions.clusters(routes, cores, size, self.encoded.scaled.distance, self.random)
        idle = self.random.permutation(self.vehicles[~self._is_used(chain)])
        self.regions = [
            Region(stops, np.append(vehicles, idle[core : core + 1]))
            for core, (stops, vehicles) in enumerate(clusters)
        ]
        return [self._task(chain, region, this_round) for region in self.regions]

    def _keep_better_clusters(self, outcomes: list[Outcome]) -> None:
        assert self.best is not None
        best = self.best.copy()
        is_changed = np.zeros(len(best), bool)
        for region, outcome in zip(self.regions, outcomes, strict=True):
            nodes = np.append(region.stops, self.first_depot + region.vehicles)
            if not is_changed[nodes].any():
                is_changed[nodes] = (best[nodes] != outcome.best[nodes]).any()
                best[nodes] = outcome.best[nodes]
        self.best = best

    def _task(self, chain: _Chain, region: Region, this_round: Round) -> Task:
        temperatures = self._temperatures(this_round)
        iterations, weights, tuning = this_round.iterations, chain.weights, self.tuning
        if self.phase == _Phase.FIRST:
            iterations = _FIRST_ITERATIONS + _FIRST_ITERATIONS_PER_STOP * len(self.stops)
            temperatures = [self.cooling.end] * 2
        elif self.phase == _Phase.SQUEEZE:
            tuning = tuning._replace(missing_cost=np.float32(_FORCED * tuning.missing_cost))
            weights = np.minimum(weights, _FIRST_WEIGHT)
        if self.phase == _Phase.REFINE:
            temperatures = [self.leg * share for share in _REFINING_TEMPERATURES]
            tuning = tuning._replace(weight_drift=np.float32(_MAX_DRIFT))
        elif self.phase != _Phase.SOFT:
            tuning = tuning._replace(weight_drift=np.float32(0))
        tuning = tuning._replace(urgency=self.encoded.scaled.pad(self.cooling.start * self.urgency))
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
            sag=np.float32(self.phase == _Phase.REFINE),
        )

    def _divide(self, cores: int) -> list[Region]:
        """A region for each core, or none if the plan is too small."""
        chain = self.chains[0]
        used = np.flatnonzero(self._is_used(chain))
        is_large = len(used) >= cores * _REGION_ROUTES and len(self.stops) >= cores * _REGION_STOPS
        if cores == 1 or not (self.is_divisible and is_large):
            return []
        idle = self.random.permutation(np.setdiff1d(self._offered(chain), used))
        whole, distance = Region(self.stops, used), self.encoded.scaled.distance
        parts = regions.bisect(whole, self._likely_routes(chain), cores, distance, self.random)
        return [
            Region(stops, np.append(vehicles, idle[core::cores]))
            for core, (stops, vehicles) in enumerate(parts)
        ]

    def _likely_routes(self, chain: _Chain) -> np.ndarray:
        """A stop that is left out counts as on a route that suits it, to go to the same region."""
        routes, favourites = chain.routes[self.stops], self.encoded.rules.favourites
        if favourites is None:
            return routes
        ranks = self.random.integers(_LIKELY_VEHICLES, size=len(routes))
        suited = favourites[self.stops * FAVOURITES + ranks]
        return np.where((routes < 0) & self._is_used(chain)[suited], suited, routes)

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
        score = Score(*np.array([one.score for one in outcomes], np.int64).sum(axis=0))
        weights = np.exp(np.mean(np.log([one.weights for one in outcomes]), axis=0))
        return Outcome(
            best, score, successors, routes, weights, sum(one.broken for one in outcomes)
        )

    def _meet(self) -> None:
        if self.best is not None:
            best = self._chain_of(self._routes_of(self.best))
            self.chains = [best._replace(weights=self.chains[0].weights)]

    def _rank(self, score: Score) -> tuple[int, int, float]:
        missing, longest, travel, charges = map(int, score)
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
        self.leg, self.route_size = leg, route_size
        hottest = (
            _START_TEMPERATURE
            * leg
            * (min(route_size, _LONG_ROUTE) / _USUAL_ROUTE) ** _SIZE_EXPONENT
        )
        hottest *= _MIXED_FLEET_HEAT if encoded.kinds.any() else 1
        coldest = leg * (_BARRED_END_TEMPERATURE if self.has_bars else _END_TEMPERATURE)
        self.cooling = Cooling(hottest, coldest, len(self.stops) / _STOPS_PER_SECOND)
        has_short_strings = self.is_plain and route_size <= _LONG_ROUTE
        tuning: tuple[Any, ...] = (
            *np.array(ruin_recreate.string_limits(route_size, has_short_strings), np.int32),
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
