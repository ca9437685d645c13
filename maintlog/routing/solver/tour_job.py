"""The job of finding one tour. Each core has a chain, and now and then all go on from the best."""

import numpy as np

from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.rules import Rule
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS
from maintlog.routing.solver import first_plans, neighbours, scaling, tour_search
from maintlog.routing.solver.annealing import Cooling, Round
from maintlog.routing.solver.scaling import ScaledDistances

# Temperatures are in typical edges, those to a stop's third nearest neighbour.
_TYPICAL_RANK = 3
_START_TEMPERATURE = 2.0
_END_TEMPERATURE = 0.05
_STOPS_PER_SECOND = 2000  # It needs a second for so many to gain from its start temperature.
_MEETINGS = (0.6, 0.8)  # The fractions of the effort at which the chains meet.
_MAX_CHAINS = 64
# An edge of so many times the mean length joins clusters. Uniform stops have hardly any such.
_LONG_EDGE = 5
_MAX_LONG_SHARE = 0.5  # Of the kicks, which go to long edges as their share of the tour does.

_POOL = 16  # The nearest stops, from which the neighbour lists are chosen.
_MAX_EDGE = 2**25  # Sums of a move's edges must fit in 32 bits.
_CLOSED_FACTOR = 8  # A closed road is so many times as long as the longest open one.
_PAIRING_FACTOR = 3  # No move of three edges can gain so many times the longest.


def is_one_tour(problem: Problem) -> bool:
    """Whether a `TourJob` can take the problem."""
    stops = problem.stops
    is_too_large_to_pair = 2 * len(stops) > MAX_MATRIX_STOPS
    if is_too_large_to_pair and stops.matrix is not None and (stops.matrix != stops.matrix.T).any():
        return False
    is_plain = problem.single and problem.rules() <= {Rule.CLOSED_ROADS, Rule.INITIAL}
    return is_plain and stops.durations is None and len(stops) >= tour_search.MIN_STOPS


class TourJob:
    """An `annealing.Job`. Its tour may have a closed road, where it finds no way round.

    An asymmetric problem becomes a symmetric one, in which each stop is a pair of nodes: one to
    arrive at and one to leave from (Jonker and Volgenant).
    """

    search = staticmethod(tour_search.search)
    useful_cores = _MAX_CHAINS

    def __init__(self, problem: Problem, random: np.random.Generator) -> None:
        self.random = random
        self.order = np.append(problem.customers(), problem.depot)
        count = len(self.order)
        lengths = scaling.Lengths(problem.stops, self.order, has_limits=False)
        has_closed_roads = Rule.CLOSED_ROADS in problem.rules()
        longest = (lengths.longest or 1) * (_CLOSED_FACTOR if has_closed_roads else 1)
        self.is_paired = not lengths.symmetric
        scale = _MAX_EDGE / longest / (_PAIRING_FACTOR**2 if self.is_paired else 1)
        if problem.stops.step:
            scale = scaling.power_of_ten_below(scale)
        scaled = lengths.scaled(scale, longest)
        stops = np.arange(count)
        if self.is_paired:
            assert scaled.matrix is not None
            self.scaled, lists = _paired(scaled.matrix)
            typical = scaled.distance(stops, lists[count:, _TYPICAL_RANK - 1])
        else:
            self.scaled = scaled
            pool = neighbours.candidate_pools(count, scaled.coords, _POOL)
            lists = neighbours.in_all_directions(pool, scaled.distance, tour_search.NEIGHBOURS)
            typical = scaled.distance(stops, lists[:, _TYPICAL_RANK - 1])
        if problem.initial:
            known = np.argsort(self.order)[problem.initial[0]]
            tour = np.append(known, np.setdiff1d(stops, known))
        elif self.is_paired:
            assert scaled.matrix is not None
            tour = first_plans.patched_assignment(scaled.matrix)
        else:
            tour = first_plans.nearest_neighbour_tour(lists, scaled.distance, count - 1)
        self.first = np.column_stack([tour, count + tour]).ravel() if self.is_paired else tour
        self.inputs = self.scaled.problem_data(lists), np.bool_(self.is_paired)
        edge = float(typical.mean())
        self.cooling = Cooling(
            _START_TEMPERATURE * edge, _END_TEMPERATURE * edge, count / _STOPS_PER_SECOND
        )
        self.states: list[dict[str, np.ndarray]] = []
        self.meetings = list(_MEETINGS)

    def tasks(self, cores: int, this_round: Round) -> list[tour_search.Task]:
        meets = cores > 1 and self.meetings and this_round.begin >= self.meetings[0]
        if meets:
            self.meetings.pop(0)
        if meets or not self.states:
            best, seeds = self._best(), self.random.integers(2**31, size=cores)
            self.states = [
                tour_search.initial_state(best, self.scaled.size, seed) for seed in seeds
            ]
        temperature = np.float32(self.cooling.at(this_round.begin, this_round.seconds))
        iterations = np.int32(this_round.iterations)
        return [
            tour_search.Task(state, iterations, temperature, *self._long_edges(state))
            for state in self.states
        ]

    def gather(self, outcomes: list[dict[str, np.ndarray]]) -> None:
        self.states = outcomes

    def plan(self) -> list[np.ndarray]:
        tour, count = self._best(), len(self.order)
        tour = np.roll(tour, -np.argmax(tour == count - 1))
        if self.is_paired:
            is_forward = tour[1] == 2 * count - 1
            tour = tour[::2] if is_forward else np.append(tour[0], tour[-2:0:-2])
        return [self.order[tour[1:]]]

    def _long_edges(self, state: dict[str, np.ndarray]) -> tuple[np.ndarray, np.float32]:
        """A sample of their ends, and their share of the tour's length."""
        tour = state["tour"][: self.scaled.count]
        following = np.roll(tour, -1)
        lengths = self.scaled.distance(tour, following)
        is_long = lengths > _LONG_EDGE * lengths.mean()
        ends = self.random.permutation(np.append(tour[is_long], following[is_long]))
        share = min(lengths[is_long].sum() / max(lengths.sum(), 1), _MAX_LONG_SHARE)
        return np.resize(ends, tour_search.LONG_ENDS), np.float32(share)

    def _best(self) -> np.ndarray:
        tours = [state["best"][: self.scaled.count] for state in self.states] or [self.first]
        return min(tours, key=lambda tour: self.scaled.distance(tour, np.roll(tour, -1)).sum())


def _paired(matrix: np.ndarray) -> tuple[ScaledDistances, np.ndarray]:
    """The distances between the nodes of arrival and then of departure, and their neighbours."""
    count = len(matrix)
    surcharge = _PAIRING_FACTOR * int(matrix.max()) + 1
    roads = matrix + surcharge
    np.fill_diagonal(roads, 0)
    barred = np.full_like(roads, _PAIRING_FACTOR * surcharge)
    lengths = np.where(roads > 0, roads, np.inf)
    pool = neighbours.candidate_pools(count, None, count)
    sources = neighbours.nearest(pool, lengths.T, tour_search.NEIGHBOURS)
    targets = neighbours.nearest(pool, lengths, tour_search.NEIGHBOURS)
    doubled = ScaledDistances(2 * count, np.block([[barred, roads.T], [roads, barred]]))
    return doubled, np.vstack([count + sources, targets])
