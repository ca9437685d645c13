"""Plans and tours to start from, made on the host."""

from typing import Any

import numpy as np

from maintlog.routing.solver.encoding import EncodedProblem
from maintlog.routing.solver.neighbours import Distance
from maintlog.routing.solver.problem_data import NEVER

_SAVINGS_NEIGHBOURS = 40


def nearest_neighbour_tour(neighbours: np.ndarray, distance: Distance, start: int) -> np.ndarray:
    """Always on to the nearest stop that is left, which is usually among the `neighbours`."""
    lists = neighbours.tolist()
    unvisited = np.ones(len(lists), bool)
    tour = [start]
    for _ in range(len(lists) - 1):
        here = tour[-1]
        unvisited[here] = False
        following = next((stop for stop in lists[here] if unvisited[stop]), None)
        if following is None:
            rest = np.flatnonzero(unvisited)
            following = int(rest[distance(np.array(here), rest).argmin()])
        tour.append(following)
    return np.array(tour)


def patched_assignment(matrix: np.ndarray) -> np.ndarray:
    """Karp's tour: solves the assignment problem, and joins its cycles where that costs least."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    costs = matrix.astype(float)
    np.fill_diagonal(costs, np.inf)
    stops, successors = linear_sum_assignment(costs)
    while True:
        tour = [0]
        while successors[tour[-1]]:
            tour.append(successors[tour[-1]])
        if len(tour) == len(stops):
            return np.array(tour)
        inside, outside = np.array(tour)[:, None], np.delete(stops, tour)
        legs = costs[stops, successors]
        added = costs[inside, successors[outside]] + costs[outside, successors[inside]]
        row, column = divmod((added - legs[inside] - legs[outside]).argmin(), len(outside))
        a, b = tour[row], outside[column]
        successors[a], successors[b] = successors[b], successors[a]


def first_routes(encoded: EncodedProblem, neighbours: np.ndarray) -> list[np.ndarray]:
    """Vehicle `k`'s stops at index `k`. They may break rules, or leave stops out."""
    problem, rules = encoded.problem, encoded.rules
    if problem.initial is not None:
        place = np.argsort(encoded.order)
        return [place[route] for route in problem.initial]
    if problem.min_stops or problem.objective == "longest":
        tour = nearest_neighbour_tour(neighbours, encoded.scaled.distance, 0)
        return np.array_split(tour, problem.vehicles)
    others = rules.earliest, rules.prize, rules.pair_costs, rules.closed_length, encoded.durations
    if encoded.kinds.any() or any(rule is not None for rule in others):
        return []
    routes = sorted(_savings(encoded, neighbours), key=len, reverse=True)
    return [np.array(route) for route in routes[: problem.vehicles]]


def _savings(encoded: EncodedProblem, neighbours: np.ndarray) -> list[list[int]]:
    """Clarke and Wright's routes for like vehicles: joins routes' ends, by falling savings."""
    rules, vehicle, distance = encoded.rules, encoded.rules.vehicles, encoded.scaled.distance
    stops = np.arange(encoded.customers)
    outward, homeward = distance(vehicle.start, stops), distance(stops, vehicle.end)
    may_reverse = bool(rules.symmetric and vehicle.start == vehicle.end)
    near = neighbours[:, 1 : 1 + _SAVINGS_NEIGHBOURS]
    savings = (homeward[:, None] + outward[near] - distance(stops[:, None], near)).ravel()
    ranked = np.argsort(-savings, kind="stable")
    pairs = ranked // near.shape[1], near.ravel()[ranked], savings[ranked]

    service = np.zeros_like(rules.demand) if rules.service is None else rules.service
    capacity = int(vehicle.capacity)
    max_length = int(NEVER if vehicle.max_length is None else vehicle.max_length)
    max_time = int(NEVER if vehicle.max_duration is None else vehicle.max_duration)
    max_time -= int(service[vehicle.start])
    # Each route is kept under both of its end stops: its stops, load, length and service.
    totals = (values[stops].tolist() for values in (rules.demand, outward + homeward, service))
    ends: dict[int, Any] = {
        stop: ([stop], *rest) for stop, *rest in zip(stops.tolist(), *totals, strict=True)
    }
    for a, b, saving in zip(*(values.tolist() for values in pairs), strict=True):
        if a not in ends or b not in ends or ends[a] is ends[b]:
            continue
        (head, *first), (tail, *second) = ends[a], ends[b]
        load = first[0] + second[0]
        length = first[1] + second[1] - saving
        standing = first[2] + second[2]
        if load > capacity or length > max_length or length + standing > max_time:
            continue
        if may_reverse or (head[-1] == a and tail[0] == b):
            route = (head if head[-1] == a else head[::-1]) + (tail if tail[0] == b else tail[::-1])
            del ends[a], ends[b]
            ends[route[0]] = ends[route[-1]] = (route, load, length, standing)
    return [route for stop, (route, *_) in ends.items() if route[0] == stop]
