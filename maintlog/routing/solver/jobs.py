"""Turns a problem into a job for one of the two searches."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.geometry import straight
from maintlog.routing.problem import metrics
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS, MAX_STOPS
from maintlog.routing.problem.units import whole_loads
from maintlog.routing.solver import neighbours, plan, route_search, tour_search
from maintlog.routing.solver.problem_data import Landscape

# A search is compiled for each of these sizes. Its speed does not depend on the padding.
_MATRIX_SIZES = (256, 1280, MAX_MATRIX_STOPS)
_POINT_SIZES = (MAX_MATRIX_STOPS, MAX_STOPS)
_STRING, _REMOVED = 10, 10  # The most stops removed in a row, and the mean in a step.


class Heat(NamedTuple):
    """The temperature at the start and at the end. With less than `seconds` it starts cooler."""

    hot: float
    cold: float
    seconds: float


class Job(NamedTuple):
    """A search and its inputs.

    Attributes:
        first: `seed -> state`.
        routes: Those of a state's best plan, as positions in the stops, without the depot.
    """

    search: Callable[..., dict[str, Any]]
    landscape: Landscape
    rules: plan.Rules | None
    first: Callable[[int], dict[str, np.ndarray]]
    heat: Heat
    routes: Callable[[Mapping[str, np.ndarray]], list[np.ndarray]]


class _Ground:
    """Whole distances between the stops in `order`, which has the depot last."""

    def __init__(self, problem: Problem) -> None:
        stops, self.count = problem.stops, len(problem.stops)
        self.order = np.append(np.delete(np.arange(self.count), problem.depot), problem.depot)
        limited, points = problem.shift < np.inf, None
        if self.count > _MATRIX_SIZES[2 if limited else 1] and stops.coords is not None:
            points = metrics.embed(stops.metric, stops.coords[self.order])
        if points is None and self.count > MAX_MATRIX_STOPS:
            raise InputError(
                f"{stops.origin}: {stops.metric} is limited to {MAX_MATRIX_STOPS:,} stops"
            )
        self.size = min(
            size
            for size in (_MATRIX_SIZES if points is None else _POINT_SIZES)
            if size >= self.count
        )
        if points is None:
            lengths = _tamed(stops.between(self.order[:, None], self.order))
            self.symmetric, longest = bool(np.array_equal(lengths, lengths.T)), lengths.max()
        else:
            self.symmetric, longest = True, float(np.linalg.norm(np.ptp(points, axis=0)))
        self.one_tour = problem.single and self.symmetric and self.count >= tour_search.LEAST_STOPS
        self.service = problem.service[self.order] * (problem.speed or 0) * (not problem.single)
        # Sums of a move's edges, or of a whole route's, must fit in 32 bits.
        self.scale = (2**25 if self.one_tour else 2**29 / (self.count + 1)) / (
            longest + self.service.max() or 1
        )
        if limited or stops.whole:
            self.scale = 10 ** np.floor(np.log10(self.scale))
        self.matrix = self.points = None
        if points is None:
            self.matrix = (
                self.up(lengths) if limited else np.rint(lengths * self.scale).astype(np.int32)
            )
        else:
            self.points = ((points - points.mean(axis=0)) * self.scale).astype(np.float32)

    def up(self, lengths: np.ndarray) -> np.ndarray:
        return np.ceil(lengths * self.scale * (1 - 1e-13)).astype(np.int32)

    def distance(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        if self.points is not None:
            return straight(self.points[start], self.points[end]).astype(np.int32) + 1
        assert self.matrix is not None
        return self.matrix.take(start * self.count + end)

    def padded(self, array: np.ndarray, width: int = 1) -> np.ndarray:
        whole = np.zeros(self.size * width, np.float32 if array.dtype.kind == "f" else np.int32)
        whole[: array.size] = array.ravel()
        return whole

    def landscape(self, lists: np.ndarray) -> Landscape:
        matrix, points = self.matrix, self.points
        parts: Any = (
            None if matrix is None else self.padded(matrix, self.size),
            None if points is None else self.padded(points, 3),
            self.padded(lists, lists.shape[1]),
        )
        return Landscape(np.int32(self.count), *parts)  # type: ignore[arg-type]


def _tamed(lengths: np.ndarray) -> np.ndarray:
    """A huge number that stands for "no way" is lowered, as it would drown all other distances."""
    usual = lengths.max(where=lengths < lengths.max(), initial=0)
    return np.minimum(lengths, 2 * len(lengths) * usual) if usual else lengths


def make_job(problem: Problem) -> Job:
    """For a problem with at least one stop besides the depot."""
    ground = _Ground(problem)
    return _tour_job(ground) if ground.one_tour else _fleet_job(ground, problem)


def _tour_job(ground: _Ground) -> Job:
    pool = neighbours.pools(ground.count, ground.points, 16)
    lists = neighbours.all_round(pool, ground.distance, tour_search.NEIGHBOURS)
    tour = neighbours.first_tour(lists, ground.distance, ground.count - 1)
    leg = float(np.mean(ground.distance(np.arange(ground.count), lists[:, 2])))

    def routes(state: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        best = state["best"][: ground.count]
        return [ground.order[np.roll(best, -best.argmax())[1:]]]

    first = functools.partial(tour_search.first_state, tour, ground.size)
    return Job(
        search=tour_search.search,
        landscape=ground.landscape(lists),
        rules=None,
        first=first,
        heat=Heat(2 * leg, 0.05 * leg, ground.count / 2000),
        routes=routes,
    )


def _fleet_job(ground: _Ground, problem: Problem) -> Job:
    depot, nodes = ground.count - 1, np.arange(ground.count)
    pool = neighbours.pools(ground.count, ground.points, plan.NEIGHBOURS + 1)
    lengths = (ground.distance(nodes[:, None], pool) + ground.distance(pool, nodes[:, None])) / 2
    lengths[(pool == depot) | (pool == nodes[:, None])] = np.inf
    near = neighbours.nearest(pool, lengths, plan.NEIGHBOURS - 1)
    lists = np.pad(np.c_[nodes, near], ((0, 0), (0, plan.NEIGHBOURS - 1 - near.shape[1])), "edge")
    demand, capacity = whole_loads(problem.demand[ground.order], problem.capacity)
    service = ground.up(ground.service)
    margin = 1 + 1e-13 if ground.points is None else 1 - 1e-4  # A chord is shorter than its arc.
    shift = int(
        min(
            problem.shift * (problem.speed or 1) * ground.scale * margin - service[depot],
            plan.NEVER,
        )
    )
    tour = neighbours.first_tour(lists, ground.distance, depot)[1:]
    start = _first_plan(ground, problem, tour, (demand, capacity), (service, shift))
    legs = [ground.distance(np.append(depot, route), np.append(route, depot)) for route in start]
    mean_leg = sum(float(own.sum()) for own in legs) / (depot + len(start)) + 1
    string = int(np.clip(depot // len(start), 1, _STRING))
    whole = {
        "capacity": capacity,
        "shift": shift,
        "vehicles": problem.vehicles,
        "least": problem.min_stops,
        "string": string,
        "strings": min(round(4 * _REMOVED / (1 + string) - 1), plan.MOST_REMOVED // string, 10),
    }
    rules: Any = {
        "demand": ground.padded(demand),
        "service": ground.padded(service),
        "symmetric": np.bool_(ground.symmetric),
        "balance": np.bool_(problem.objective == "longest"),
        "load_price": np.float32(mean_leg / (demand.mean() or 1)),
        "stop_price": np.float32(2 * mean_leg),
        **{name: np.int32(value) for name, value in whole.items()},
    }
    rules = plan.Rules(**rules)
    leg = float(np.sqrt(mean_leg * np.mean(ground.distance(nodes, lists[:, 3]))))

    def routes(state: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        links = state["next" if state["record"] == plan.NEVER else "best"]
        return [ground.order[route] for route in plan.read_routes(links, depot, int(state["open"]))]

    first = functools.partial(plan.first_state, start, legs, rules, ground.size)
    return Job(
        search=route_search.search,
        landscape=ground.landscape(lists),
        rules=rules,
        first=first,
        heat=Heat(leg, 0.05 * leg, ground.count / 200),
        routes=routes,
    )


def _first_plan(
    ground: _Ground,
    problem: Problem,
    tour: np.ndarray,
    load: tuple[np.ndarray, int],
    time: tuple[np.ndarray, int],
) -> list[np.ndarray]:
    """Cuts the tour wherever a limit is reached, or evenly if the number of routes is settled."""
    (demand, capacity), (service, shift), depot = load, time, np.array(ground.count - 1)
    there, onward, home = (
        ground.distance(*pair).tolist()
        for pair in ((depot, tour), (np.append(depot, tour[:-1]), tour), (tour, depot))
    )
    cuts, carried, spent = [], 0, 0
    for index, (amount, work) in enumerate(
        zip(demand[tour].tolist(), service[tour].tolist(), strict=True)
    ):
        carried, spent = carried + amount, spent + onward[index] + work
        if index and (carried > capacity or spent + home[index] > shift):
            cuts.append(index)
            carried, spent = amount, there[index] + work
    if problem.min_stops or problem.objective == "longest" or len(cuts) >= problem.vehicles:
        return np.array_split(tour, problem.vehicles)
    return np.split(tour, cuts)
