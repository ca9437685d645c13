"""Other route solvers. Each maps whole distances, demands and a capacity to routes from node 0."""

import time

import numpy as np


def lkh(matrix, demand, capacity, seconds):
    """It has no time limit, so it makes one run, and more if that leaves time for them."""
    import elkai

    problem, started = elkai.DistanceMatrix(matrix.tolist()), time.perf_counter()
    tours = [problem.solve_tsp(runs=1)]
    if (runs := min(int(seconds / (time.perf_counter() - started)) - 1, 100)) > 0:
        tours.append(problem.solve_tsp(runs=runs))
    return [min(tours, key=lambda tour: matrix[tour[:-1], tour[1:]].sum())[1:-1]]


def hgs(matrix, demand, capacity, seconds, coords):
    import hygese

    problem = {"distance_matrix": matrix, "demands": demand, "vehicle_capacity": capacity}
    problem |= {"x_coordinates": coords[:, 0], "y_coordinates": coords[:, 1], "depot": 0}
    solver = hygese.Solver(hygese.AlgorithmParameters(timeLimit=seconds), verbose=False)
    return solver.solve_cvrp(problem, rounding=False).routes


def pyvrp(matrix, demand, capacity, seconds):
    import pyvrp as peer

    loads = [[] if demand is None else [int(demand[node])] for node in range(len(matrix))]
    fleet = peer.VehicleType(1) if demand is None else peer.VehicleType(len(matrix), [capacity])
    problem = peer.ProblemData(
        [peer.Location(0, 0) for _ in matrix],
        [peer.Client(node, delivery=loads[node]) for node in range(1, len(matrix))],
        [peer.Depot(0)],
        [fleet],
        [matrix],
        [0 * matrix],
    )
    best = peer.solve(problem, peer.stop.MaxRuntime(seconds), collect_stats=False).best
    return [[visit.idx + 1 for visit in route if visit.is_client()] for route in best.routes()]


def pyvrp_model(problem):
    """Any of the benchmarks' problems: PyVRP's data, each crew's vehicle type, and the scale."""
    import pyvrp as peer

    crews, customers = problem.crews, problem.customers()
    scale = round(1 / (problem.stops.step or 1e-3))
    places = np.arange(len(problem.stops))
    matrix = np.rint(scale * problem.stops.between(places[:, None], places)).astype(np.int64)

    def whole(**values):
        return {name: round(scale * value) for name, value in values.items() if value < np.inf}

    clients = [
        peer.Client(
            stop,
            delivery=[round(scale * problem.demand[stop])],
            required=bool(np.isinf(problem.prize[stop])),
            **whole(service_duration=problem.service[stop], prize=problem.prize[stop]),
            **whole(tw_early=problem.earliest[stop], tw_late=problem.latest[stop]),
        )
        for stop in customers
    ]
    allowed = (
        np.ones((len(places), len(crews)), bool) if problem.allowed is None else problem.allowed
    )
    masks, profile = np.unique(allowed[customers].T, axis=0, return_inverse=True)
    distances = [matrix.copy() for _ in masks]
    for table, mask in zip(distances, masks, strict=True):  # As PyVRP's own reader bars a stop.
        table[customers[~mask]] = table[:, customers[~mask]] = peer.constants.MAX_VALUE
        np.fill_diagonal(table, 0)
    terms = np.c_[crews.kinds(), profile]
    _, firsts, kinds = np.unique(terms, axis=0, return_index=True, return_inverse=True)
    depots = problem.depots.tolist()
    fleet = [
        peer.VehicleType(
            int(count),
            [round(scale * min(crews.capacity[crew], problem.demand.sum()))],
            *(depots.index(crews.start[crew]), depots.index(crews.end[crew])),
            unit_distance_cost=round(crews.distance_cost[crew]),
            profile=int(profile[crew]),
            **whole(fixed_cost=crews.fixed_cost[crew], shift_duration=crews.max_duration[crew]),
            **whole(tw_early=crews.shift_start[crew], tw_late=crews.shift_end[crew]),
        )
        for crew, count in zip(firsts, np.bincount(kinds), strict=True)
    ]
    locations = [peer.Location(0, 0) for _ in places]
    homes = [peer.Depot(depot) for depot in depots]
    return peer.ProblemData(locations, clients, homes, fleet, distances, distances), kinds, scale


def pyvrp_cost(solution, scale):
    import pyvrp as peer

    cost = peer.CostEvaluator([0], 0, 0).cost(solution)
    return cost / scale if solution.is_feasible() else np.nan


def pyvrp_rich(problem, seconds):
    """The cost of PyVRP's plan, or NaN if it is infeasible."""
    import pyvrp as peer

    data, _, scale = pyvrp_model(problem)
    best = peer.solve(data, peer.stop.MaxRuntime(seconds), collect_stats=False).best
    return pyvrp_cost(best, scale)


def pyvrp_price(problem, plan):
    """Likewise for a plan of maintlog's."""
    import pyvrp as peer

    data, kinds, scale = pyvrp_model(problem)
    routes = [
        peer.Route(data, np.searchsorted(problem.customers(), route).tolist(), int(kinds[crew]))
        for crew, route in enumerate(plan)
        if len(route)
    ]
    return pyvrp_cost(peer.Solution(data, routes), scale)


SOLVERS = {"LKH": lkh, "HGS": hgs, "PyVRP": pyvrp}


def run(name, seconds, stops):
    """The cost in the instance's own distances, NaN without a feasible plan, and the time taken."""
    nodes, capacity = np.arange(len(stops)), int(stops.limits.get("capacity", 0))
    exact = stops.between(nodes[:, None], nodes)
    matrix = np.rint(exact * (1 if stops.whole else 1e4)).astype(np.int64)
    demand = None if stops.demand is None else stops.demand.astype(np.int64)
    more = [stops.coords] * (name == "HGS")
    started = time.perf_counter()
    routes = SOLVERS[name](matrix, demand, capacity, seconds, *more)
    used = time.perf_counter() - started
    if not routes or (capacity and max(demand[route].sum() for route in routes) > capacity):
        return np.nan, used
    assert sorted(stop for route in routes for stop in route) == list(nodes[1:])
    return sum(exact[[0, *route], [*route, 0]].sum() for route in routes), used
