"""Turns a problem into a job for one of the two searches."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.units import ROUNDING_SLACK, whole_loads
from maintlog.routing.solver import neighbours, plan, route_search, ruin_recreate, tour_search
from maintlog.routing.solver.problem_data import ProblemData
from maintlog.routing.solver.scaling import ScaledDistances

Fetch: TypeAlias = Callable[[str], np.ndarray]
"""Gives the variable of that name in a search's last state."""

# Temperatures are in typical edges, those to a stop's third nearest neighbour.
_TYPICAL_RANK = 3
_TOUR_START_TEMPERATURE = 2
_END_TEMPERATURE = 0.05
# A search needs a second for so many stops to gain from its full start temperature.
_TOUR_STOPS_PER_SECOND = 2000
_ROUTE_STOPS_PER_SECOND = 200

_TOUR_POOL = 16  # The nearest stops, from which a tour's neighbour lists are chosen.
_CHORD_MARGIN = 1e-4  # Points measure the chord, which is shorter than the great circle's arc.


class Cooling(NamedTuple):
    """The first and the last temperature. With less time than `seconds` it starts cooler."""

    start: float
    end: float
    seconds: float


class Job(NamedTuple):
    """A search and its inputs.

    Attributes:
        search: `(state, data, rules, iterations, temperature) -> state`.
        data: The distances and neighbours.
        rules: The limits, where there are several routes.
        initial_state: `seed -> state`.
        cooling: The annealing schedule.
        routes: Those of a state's best plan, as positions in the stops, without the depot.
    """

    search: Callable[..., dict[str, Any]]
    data: ProblemData
    rules: plan.Rules | None
    initial_state: Callable[[int], dict[str, np.ndarray]]
    cooling: Cooling
    routes: Callable[[Fetch], list[np.ndarray]]


class _Limits(NamedTuple):
    """In whole units. The shift leaves out the service at the depot."""

    demand: np.ndarray
    capacity: int
    shift: int


def make_job(problem: Problem) -> Job:
    """For a problem with at least one stop besides the depot."""
    scaled = ScaledDistances(problem)
    return _tour_job(scaled) if scaled.one_tour else _route_job(scaled, problem)


def _tour_job(scaled: ScaledDistances) -> Job:
    pool = neighbours.candidate_pools(scaled.count, scaled.points, _TOUR_POOL)
    lists = neighbours.in_all_directions(pool, scaled.distance, tour_search.NEIGHBOURS)
    tour = neighbours.nearest_neighbour_tour(lists, scaled.distance, scaled.depot)
    edge = _mean_distance_to(scaled, lists[:, _TYPICAL_RANK - 1])

    def routes(fetch: Fetch) -> list[np.ndarray]:
        best = fetch("best")[: scaled.count]
        depot_first = np.roll(best, -best.argmax())
        return [scaled.order[depot_first[1:]]]

    return Job(
        search=tour_search.search,
        data=scaled.problem_data(lists),
        rules=None,
        initial_state=functools.partial(tour_search.initial_state, tour, scaled.size),
        cooling=Cooling(
            start=_TOUR_START_TEMPERATURE * edge,
            end=_END_TEMPERATURE * edge,
            seconds=scaled.count / _TOUR_STOPS_PER_SECOND,
        ),
        routes=routes,
    )


def _route_job(scaled: ScaledDistances, problem: Problem) -> Job:
    depot = scaled.depot
    pool = neighbours.candidate_pools(scaled.count, scaled.points, plan.NEIGHBOURS + 1)
    lists = neighbours.nearest_customers(pool, scaled.distance, plan.NEIGHBOURS)
    limits = _whole_limits(scaled, problem)
    giant_tour = neighbours.nearest_neighbour_tour(lists, scaled.distance, depot)[1:]
    initial = _initial_routes(scaled, problem, limits, giant_tour)
    legs = [scaled.distance(np.append(depot, route), np.append(route, depot)) for route in initial]
    customers = len(giant_tour)
    mean_leg = sum(float(lengths.sum()) for lengths in legs) / (customers + len(initial)) + 1
    rules = _rules(scaled, problem, limits, mean_leg, customers // len(initial))
    # Long legs to the depot count too, by a geometric mean.
    edge = float(np.sqrt(mean_leg * _mean_distance_to(scaled, lists[:, _TYPICAL_RANK])))

    def routes(fetch: Fetch) -> list[np.ndarray]:
        found_feasible = fetch("best_longest") != plan.NEVER
        successors = fetch("best" if found_feasible else "next")
        found = plan.read_routes(successors, depot, int(fetch("open_routes")))
        return [scaled.order[route] for route in found]

    return Job(
        search=route_search.search,
        data=scaled.problem_data(lists),
        rules=rules,
        initial_state=functools.partial(plan.initial_state, initial, legs, rules, scaled.size),
        cooling=Cooling(edge, _END_TEMPERATURE * edge, scaled.count / _ROUTE_STOPS_PER_SECOND),
        routes=routes,
    )


def _mean_distance_to(scaled: ScaledDistances, neighbour: np.ndarray) -> float:
    return float(np.mean(scaled.distance(np.arange(scaled.count), neighbour)))


def _whole_limits(scaled: ScaledDistances, problem: Problem) -> _Limits:
    demand, capacity = whole_loads(problem.demand[scaled.order], problem.capacity)
    margin = 1 + ROUNDING_SLACK if scaled.points is None else 1 - _CHORD_MARGIN
    shift = problem.shift * (problem.speed or 1) * scaled.scale * margin
    return _Limits(demand, capacity, int(min(shift - scaled.service[scaled.depot], plan.NEVER)))


def _rules(
    scaled: ScaledDistances, problem: Problem, limits: _Limits, mean_leg: float, route_size: int
) -> plan.Rules:
    string_length, strings = ruin_recreate.string_limits(route_size)
    fields: dict[str, Any] = {
        "demand": scaled.pad(limits.demand),
        "service": scaled.pad(scaled.service),
        "capacity": np.int32(limits.capacity),
        "shift": np.int32(limits.shift),
        "vehicles": np.int32(problem.vehicles),
        "min_stops": np.int32(problem.min_stops),
        "minimise_longest": np.bool_(problem.objective == "longest"),
        "symmetric": np.bool_(scaled.symmetric),
        "max_string_length": np.int32(string_length),
        "max_strings": np.int32(strings),
        "load_penalty": np.float32(mean_leg / (limits.demand.mean() or 1)),
        "stop_penalty": np.float32(2 * mean_leg),
    }
    return plan.Rules(**fields)


def _initial_routes(
    scaled: ScaledDistances, problem: Problem, limits: _Limits, tour: np.ndarray
) -> list[np.ndarray]:
    """Cuts the tour wherever a limit is reached, or evenly if the number of routes is settled."""
    depot = np.array(scaled.depot)
    from_depot = scaled.distance(depot, tour).tolist()
    from_previous = scaled.distance(np.append(depot, tour[:-1]), tour).tolist()
    to_depot = scaled.distance(tour, depot).tolist()
    demand = limits.demand[tour].tolist()
    service = scaled.service[tour].tolist()
    cuts = []
    load = time = 0
    for index in range(len(tour)):
        load += demand[index]
        time += from_previous[index] + service[index]
        if index and (load > limits.capacity or time + to_depot[index] > limits.shift):
            cuts.append(index)
            load = demand[index]
            time = from_depot[index] + service[index]
    if problem.min_stops or problem.objective == "longest" or len(cuts) >= problem.vehicles:
        return np.array_split(tour, problem.vehicles)
    return np.split(tour, cuts)
