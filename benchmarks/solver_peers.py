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


def or_tools(matrix, demand, capacity, seconds):
    from ortools.constraint_solver import pywrapcp, routing_enums_pb2

    vehicles = 1 if demand is None else int(1.15 * demand.sum() / capacity) + 2
    manager = pywrapcp.RoutingIndexManager(len(matrix), vehicles, 0)
    model = pywrapcp.RoutingModel(manager)
    model.SetArcCostEvaluatorOfAllVehicles(model.RegisterTransitMatrix(matrix.tolist()))
    if demand is not None:
        loads = model.RegisterUnaryTransitVector(demand.tolist())
        model.AddDimensionWithVehicleCapacity(loads, 0, [capacity] * vehicles, True, "load")
    settings = pywrapcp.DefaultRoutingSearchParameters()
    first = routing_enums_pb2.FirstSolutionStrategy
    settings.first_solution_strategy = first.PATH_CHEAPEST_ARC
    settings.local_search_metaheuristic = (
        routing_enums_pb2.LocalSearchMetaheuristic.GUIDED_LOCAL_SEARCH
    )
    settings.time_limit.FromMilliseconds(round(1000 * seconds))
    if (found := model.SolveWithParameters(settings)) is None:
        return None
    routes = [[] for _ in range(vehicles)]
    for vehicle, route in enumerate(routes):
        index = found.Value(model.NextVar(model.Start(vehicle)))
        while not model.IsEnd(index):
            route.append(manager.IndexToNode(index))
            index = found.Value(model.NextVar(index))
    return routes


SOLVERS = {"LKH": lkh, "HGS": hgs, "PyVRP": pyvrp, "OR-Tools": or_tools}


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
